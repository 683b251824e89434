/* Putting a page in a frame and taking it out. All of this needs pool->lock.
 *
 * Where it can, block N of a fork goes in the frame `home` + N. The table finds every page either
 * way, but a get can then fetch the slot, the frame and the page from memory all at once. */
#ifndef TIDEPOOL_POOL_RESIDENCY_H
#define TIDEPOOL_POOL_RESIDENCY_H

#include "pool/relation.h"

/* A few pages of a huge fork must not fault in a huge page each, so homes are used only among this
 * many times the frames in use. */
#define HOME_SPREAD 4

/* There must be a free frame. */
static inline uint32_t take_free_frame(tide_pool *pool, struct fork *fork, uint32_t block)
{
    uint32_t index = free_frames_lowest(&pool->free);
    if (fork->resident == 0)
        fork->home = index;
    uint64_t home = (uint64_t)fork->home + block;
    uint64_t reach = (uint64_t)pool->free.taken_count * (pool->is_overcommitted ? 1 : HOME_SPREAD);
    if (home < MIN(MAX(reach, pool->free.high_water), pool->frame_count) &&
        free_frames_has(&pool->free, (uint32_t)home))
        index = (uint32_t)home;
    free_frames_take(&pool->free, index);
    return index;
}

static inline bool is_home(const struct fork *fork, uint32_t block, uint32_t index)
{
    return (uint64_t)fork->home + block == index;
}

/* A wrong guess costs a get two needless fetches, and a right one saves it a wait. */
static inline void publish_home(struct fork *fork)
{
    _Atomic uint32_t *hint = &fork->rel->likely_home[fork->files.fork];
    uint32_t home = fork->at_home > fork->resident / 4 ? fork->home : NO_HOME;
    if (atomic_load_explicit(hint, memory_order_relaxed) != home)
        atomic_store_explicit(hint, home, memory_order_relaxed);
}

/* Makes a frame that was free or evicted live, with these further bits of state. */
static inline void install_page(tide_pool *pool, struct fork *fork, uint32_t block, uint32_t index,
                                uint64_t bits)
{
    struct frame *frame = frame_at(pool, index);
    uint64_t tag = make_tag(fork->id, block);
    /* Released: a peek that reads this tag must not then find the old page's state unchanged. */
    atomic_store_explicit(&frame->tag, tag, memory_order_release);
    /* Adding reads and writes in one step, so a frame's first use takes one page fault, not two. */
    atomic_fetch_add(&frame->state, LIVE | bits);
    page_fence(memory_order_release);
    atomic_store_explicit(&pool->owners[index], fork->id, memory_order_relaxed);
    tag_table_insert(&pool->table, tag, index);
    pool->resident++;
    fork->resident++;
    fork->at_home += is_home(fork, block, index);
    publish_home(fork);
}

/* Takes the page out of a live frame that is not in I/O, unless its state is no longer `seen`.
 * The frame stays taken, and its holders keep it. */
static ALWAYS_INLINE bool try_detach_page(tide_pool *pool, struct fork *fork, uint32_t index,
                                          uint64_t seen)
{
    struct frame *frame = frame_at(pool, index);
    if (!frame_swap(frame, seen, (seen & ~(LIVE | UNFILLED | DIRTY | USES)) + DETACH_VERSION))
        return false;
    if (UNLIKELY(seen & SLEEPERS))
        tp_frame_wake(frame);
    uint64_t tag = frame_tag(frame);
    tag_table_remove(&pool->table, pool->frames, tag, index);
    atomic_store_explicit(&pool->owners[index], 0, memory_order_relaxed);
    pool->resident--;
    fork->resident--;
    fork->at_home -= is_home(fork, tag_block(tag), index);
    return true;
}

#endif
