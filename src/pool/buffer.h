/* The steps of a hit, which single, batched and optimistic gets share. */
#ifndef TIDEPOOL_POOL_BUFFER_H
#define TIDEPOOL_POOL_BUFFER_H

#include "pool/latch.h"
#include "pool/relation.h"

static ALWAYS_INLINE bool is_allowed(const tide_rel *rel, tide_fork fork, tide_latch latch)
{
    assert_rel_open(rel);
    return fork < TIDE_FORK_COUNT && latch < 32 && (rel->allowed_latches >> latch & 1);
}

static ALWAYS_INLINE void hand_out(tide_pool *pool, struct fork *fork, uint32_t block,
                                   tide_latch latch, uint32_t index, uint64_t hold, tide_buf *out)
{
    out->page = frame_page(pool, index);
    out->block = block;
    out->latch_ = latch & LATCH_MODE;
    out->hold_ = hold;
    out->frame_ = frame_at(pool, index);
    out->fork_ = fork;
    out->pool_ = pool;
}

static ALWAYS_INLINE void prefetch_frame(const tide_pool *pool, size_t index)
{
    prefetch(frame_page(pool, index));
    prefetch(frame_at(pool, index));
}

/* The likely frame of a page. An atomic instruction holds back later loads, so the page's first
 * line is asked for before its latch; from its home, even before the table has answered. */
static ALWAYS_INLINE uint32_t locate(const tide_rel *rel, tide_fork fork, uint64_t tag)
{
    const tide_pool *pool = rel->pool;
    size_t home = (size_t)atomic_load_explicit(&rel->likely_home[fork], memory_order_relaxed) +
                  tag_block(tag);
    if (home < pool->frame_count)
        prefetch_frame(pool, home);
    uint32_t index = tag_table_guess(&pool->table, tag);
    if (LIKELY(index != NO_FRAME))
        prefetch(frame_page(pool, index));
    return index;
}

/* Where a page is likely to be, for a caller that knows which part of it to prefetch. It holds
 * nothing, so nothing may be read there. */
static ALWAYS_INLINE const char *likely_page(const tide_rel *rel, tide_fork fork, uint32_t block)
{
    uint32_t index = tag_table_guess(&rel->pool->table, make_tag(rel->first_fork_id + fork, block));
    return frame_page(rel->pool, index == NO_FRAME ? 0 : index);
}

static ALWAYS_INLINE bool try_hit(tide_rel *rel, tide_fork fork, uint32_t block, tide_latch latch,
                                  uint32_t index, tide_buf *out)
{
    if (UNLIKELY(index == NO_FRAME))
        return false;
    tide_pool *pool = rel->pool;
    struct frame *frame = frame_at(pool, index);
    RACE_POINT("hit");
    uint64_t state = frame_state(frame);
    if (UNLIKELY(frame_tag(frame) != make_tag(rel->first_fork_id + fork, block)))
        return false;
    uint64_t hold = try_take(frame, state, mode_of(latch), 0);
    if (UNLIKELY(!hold))
        return false;
    hand_out(pool, &rel->forks[fork], block, latch, index, hold, out);
    return true;
}

/* Says why a get is not allowed. */
int tp_refuse_get(tide_rel *rel, tide_fork fork, tide_latch latch);

/* A whole get, which may wait and read. Returns 1 for a hit, which it does not count, 0 for a miss,
 * or an error. */
int tp_get_patiently(tide_rel *rel, tide_fork fork_number, uint32_t block, tide_latch latch,
                     tide_buf *out);

#endif
