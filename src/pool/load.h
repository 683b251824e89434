/* Misses: finding a frame for a block, reading it, and reading ahead. */
#ifndef TIDEPOOL_POOL_LOAD_H
#define TIDEPOOL_POOL_LOAD_H

#include "pool/relation.h"
#include "storage/transfer.h"

/* Not an error: the page is there after all, or the fork's size changed. Look again. */
#define LOOK_AGAIN 1

/* Loads a block that seemed absent, and leaves its frame with the state bits `hold`. */
int tp_load(struct fork *fork, uint32_t block, uint64_t hold, bool will_overwrite, uint32_t *index);

/* More at once would push each other out before they are used. */
static inline size_t preload_limit(const tide_pool *pool)
{
    return MIN(pool->frame_count / UNPROVEN_SHARE + 1, MAX_TRANSFER_PAGES);
}

/* Loads what it can of up to preload_limit() blocks, and returns how many it did. */
size_t tp_preload(struct fork *fork, const uint32_t *blocks, size_t count, bool are_misses);

/* Takes a page whose bytes never became valid out of the pool. Its holder still releases it. */
void tp_withdraw_unfilled(tide_pool *pool, struct frame *frame);

/* Frees the frame if it is detached and its last holder has gone. */
void tp_free_if_detached(tide_pool *pool, struct frame *frame);

#endif
