/* Getting and releasing pages. */
#include "pool/buffer.h"

#include "pool/load.h"

int tp_refuse_get(tide_rel *rel, tide_fork fork, tide_latch latch)
{
    int error = tp_relation_check(rel, fork);
    if (!error && latch < 32 && (latch & TIDE_LATCH_EXCLUSIVE))
        return tp_storage_check_writable(&rel->pool->storage);
    return error ? error : tide_fail(-EINVAL, "%#x is not a latch mode with its modifiers", latch);
}

static int ensure_in_range(tide_rel *rel, tide_fork fork, uint32_t block, tide_latch latch)
{
    uint32_t nblocks;
    int error = tide_rel_nblocks(rel, fork, &nblocks);
    if (error || block < nblocks)
        return error;
    if (!(latch & TIDE_LATCH_EXTEND))
        return tp_fail_block(-ERANGE, &rel->forks[fork], block, "is past the end of its fork");
    if (block == TIDE_MAX_BLOCKS)
        return tp_fail_block(-EFBIG, &rel->forks[fork], block,
                             "would pass the limit of a fork's size");
    return tide_rel_extend_to(rel, fork, block + 1);
}

int tp_get_patiently(tide_rel *rel, tide_fork fork_number, uint32_t block, tide_latch latch,
                     tide_buf *out)
{
    out->page = NULL;
    if (!is_allowed(rel, fork_number, latch))
        return tp_refuse_get(rel, fork_number, latch);
    tide_pool *pool = rel->pool;
    struct fork *fork = &rel->forks[fork_number];
    uint64_t tag = make_tag(fork->id, block);
    for (;;) {
        uint32_t index = tag_table_find(&pool->table, pool->frames, tag);
        if (try_hit(rel, fork_number, block, latch, index, out))
            return 1;
        uint64_t state = index == NO_FRAME ? 0 : frame_state(frame_at(pool, index));
        int result;
        if (state && frame_holds(frame_at(pool, index), state, tag)) {
            if ((result = tp_await_turn(frame_at(pool, index), state, latch, 0)))
                return tp_fail_block(result, fork, block, tp_latch_problem(result));
            continue;
        }
        if ((result = ensure_in_range(rel, fork_number, block, latch)))
            return result;
        result = tp_load(fork, block, mode_of(latch)->hold, latch & TIDE_LATCH_OVERWRITE, &index);
        if (result == 0)
            hand_out(pool, fork, block, latch, index, mode_of(latch)->hold, out);
        if (result != LOOK_AGAIN)
            return result;
    }
}

static NEVER_INLINE int get_slowly(tide_rel *rel, tide_fork fork, uint32_t block, tide_latch latch,
                                   tide_buf *out)
{
    int result = tp_get_patiently(rel, fork, block, latch, out);
    return result > 0 ? tp_count_hits(&rel->pool->hits, 1) : result;
}

int tide_buf_get(tide_rel *rel, tide_fork fork, uint32_t block, tide_latch latch, tide_buf *out)
{
    if (UNLIKELY(!is_allowed(rel, fork, latch) ||
                 !try_hit(rel, fork, block, latch,
                          locate(rel, fork, make_tag(rel->first_fork_id + fork, block)), out)))
        return get_slowly(rel, fork, block, latch, out);
    return try_count_hit(&rel->pool->hits) ? 0 : tp_count_hits(&rel->pool->hits, 1);
}

static NEVER_INLINE void finish_release(const tide_buf *buf, uint64_t flags)
{
    if (flags & SLEEPERS)
        tp_frame_wake(buf->frame_);
    if (!(flags & LIVE))
        tp_free_if_detached(buf->pool_, buf->frame_);
    else if (flags & STARVING)
        tp_frame_make_way();
}

static NEVER_INLINE void release_unfilled(const tide_buf *buf)
{
    tp_withdraw_unfilled(buf->pool_, buf->frame_);
    finish_release(buf, frame_let_go(buf->frame_, buf->hold_));
}

static inline bool is_counted(const tide_buf *buf)
{
    uint64_t hold = buf->hold_;
    return frame_state(buf->frame_) & (hold == ONE_PIN      ? PINS
                                       : hold == ONE_SHARER ? SHARERS
                                                            : hold);
}

void tide_buf_release(tide_buf *buf)
{
    if (UNLIKELY(!buf->page))
        return;
    assert(is_counted(buf) && "the page was released already, through a copy of the tide_buf");
    buf->page = NULL;
    if (UNLIKELY(frame_state(buf->frame_) & UNFILLED)) {
        release_unfilled(buf);
        return;
    }
    uint64_t flags = frame_let_go(buf->frame_, buf->hold_);
    if (UNLIKELY((flags & (LIVE | SLEEPERS)) != LIVE))
        finish_release(buf, flags);
}

void tide_buf_mark_dirty(tide_buf *buf)
{
    assert(buf->page && (buf->latch_ & TIDE_LATCH_EXCLUSIVE) &&
           "dirtying needs the exclusive latch");
    struct frame *frame = buf->frame_;
    uint64_t state;
    do
        state = frame_state(frame);
    while ((state & (LIVE | DIRTY)) == LIVE && !tide_pool_is_read_only(buf->pool_) &&
           !frame_swap(frame, state, (state | DIRTY) & ~UNFILLED));
    if ((state & UNFILLED) && (state & SLEEPERS))
        tp_frame_wake(frame);
}

bool tide_buf_is_current(const tide_buf *buf)
{
    assert(buf->page && "the page was released");
    /* In this order: once the fork has grown again, the page has long been detached. */
    const struct fork *fork = buf->fork_;
    return !fork->rel->is_dropped && buf->block < fork->files.nblocks &&
           (frame_state(buf->frame_) & LIVE);
}

tide_page_id tide_buf_id(const tide_buf *buf)
{
    assert(buf->page && "the page was released");
    return page_id(&((const struct fork *)buf->fork_)->files, buf->block);
}

tide_latch tide_buf_latch(const tide_buf *buf)
{
    return buf->latch_;
}
