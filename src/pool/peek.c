/* Optimistic reads: a frame's version serves as a sequence lock. */
#include "pool/buffer.h"

#define PEEK_BITS (VERSIONS | LIVE)

static ALWAYS_INLINE bool try_peek(const tide_pool *pool, uint64_t tag, uint32_t index,
                                   tide_peek *out)
{
    if (UNLIKELY(index == NO_FRAME))
        return false;
    const struct frame *frame = frame_at(pool, index);
    uint64_t state = frame_state(frame);
    RACE_POINT("peek");
    if (UNLIKELY(!frame_holds(frame, state, tag) || (state & EXCLUSIVE)))
        return false;
    out->page = frame_page(pool, index);
    out->frame_ = frame;
    out->version_ = state & PEEK_BITS;
    return true;
}

/* A shared latch does the waiting and the reading. */
static NEVER_INLINE int peek_slowly(tide_rel *rel, tide_fork fork, uint32_t block, tide_peek *out)
{
    tide_pool *pool = rel->pool;
    uint64_t tag = make_tag(rel->first_fork_id + fork, block);
    if (fork < TIDE_FORK_COUNT &&
        try_peek(pool, tag, tag_table_find(&pool->table, pool->frames, tag), out))
        return tp_count_hits(&pool->hits, 1);
    for (bool has_peeked = false; !has_peeked;) {
        tide_buf buf;
        out->page = NULL;
        int error = tide_buf_get(rel, fork, block, TIDE_LATCH_SHARED, &buf);
        if (error)
            return error;
        has_peeked = try_peek(pool, tag, index_of(pool, buf.frame_), out);
        tide_buf_release(&buf);
    }
    return 0;
}

int tide_buf_peek(tide_rel *rel, tide_fork fork, uint32_t block, tide_peek *out)
{
    assert_rel_open(rel);
    tide_pool *pool = rel->pool;
    uint64_t tag = make_tag(rel->first_fork_id + fork, block);
    if (UNLIKELY(fork >= TIDE_FORK_COUNT || !try_peek(pool, tag, locate(rel, fork, tag), out)))
        return peek_slowly(rel, fork, block, out);
    return try_count_hit(&pool->hits) ? 0 : tp_count_hits(&pool->hits, 1);
}

bool tide_peek_is_valid(const tide_peek *peek)
{
    page_fence(memory_order_acquire); /* Pairs with try_take() and install_page(). */
    return peek->page && (frame_state(peek->frame_) & PEEK_BITS) == peek->version_;
}
