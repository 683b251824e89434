#include "pool/discard.h"

#include "pool/residency.h"

/* A miss in another thread waits for at most this many pages to be discarded. */
#define FRAMES_IN_A_TURN 16

struct discard {
    struct search search;
    uint64_t keep_if; /* Bits of state. */
    size_t kept;
    uint64_t kept_tag;
};

static void discard_frame(struct discard *discard, uint32_t index)
{
    tide_pool *pool = discard->search.pool;
    struct frame *frame = frame_at(pool, index);
    for (;;) {
        uint64_t state = frame_state(frame), tag = frame_tag(frame);
        struct fork *fork = state & LIVE ? search_match(&discard->search, tag) : NULL;
        if (!fork)
            return;
        if (UNLIKELY(state & IN_IO)) {
            lock_release(&pool->lock);
            tp_frame_await(frame, state, IN_IO);
            lock_acquire(&pool->lock);
        } else if (UNLIKELY(state & discard->keep_if)) {
            discard->kept++;
            discard->kept_tag = tag;
            return;
        } else if (try_detach_page(pool, fork, index, state)) {
            if (!(state & HOLDERS))
                free_frames_give(&pool->free, index);
            pool->counts.pages_dropped++;
            return;
        }
    }
}

static void discard_frames(struct search *search, const uint32_t *indexes, size_t count)
{
    tide_pool *pool = search->pool;
    /* Behind each detach's atomic instruction, the cache misses would come one by one. */
    for (size_t i = 0; i < count; i++) {
        tag_table_prefetch_both(&pool->table, frame_tag(frame_at(pool, indexes[i])));
        prefetch((const void *)&pool->owners[indexes[i]]);
        prefetch(&pool->free.taken[indexes[i] / 64]);
    }
    for (size_t i = 0; i < count; i++) {
        if (i % FRAMES_IN_A_TURN == FRAMES_IN_A_TURN - 1)
            lock_yield(&pool->lock);
        discard_frame(CONTAINER_OF(search, struct discard, search), indexes[i]);
    }
}

size_t tp_discard(tide_pool *pool, const struct target *targets, size_t count, bool is_gentle,
                  uint64_t *kept_tag)
{
    if (!count)
        return 0;
    struct discard discard = {
        .search = {pool, targets, count, pool->drop_path, discard_frames, targets, false, 0},
        .keep_if = is_gentle ? DIRTY | HOLDERS : 0,
    };
    lock_acquire(&pool->lock);
    tp_search(&discard.search);
    pool->counts.drops_by_scan += discard.search.has_scanned;
    pool->counts.drops_by_lookup += !discard.search.has_scanned;
    pool->counts.frames_visited += discard.search.frames_visited;
    lock_release(&pool->lock);
    if (kept_tag)
        *kept_tag = discard.kept_tag;
    return discard.kept;
}
