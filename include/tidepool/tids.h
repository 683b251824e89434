/* The dead-TID store: a compact set of row addresses, each a block and an offset in it.
 *
 * Vacuum fills it in one ascending pass over a table, asks it about every entry of every index,
 * and walks it to free the slots. It needs no pool. Any number of threads may use the calls that
 * take a const store at once, while no thread adds or resets. */
#ifndef TIDEPOOL_TIDS_H
#define TIDEPOOL_TIDS_H

#include <tidepool/base.h>

TIDE_BEGIN_API

typedef struct tide_tids tide_tids;

#define TIDE_TIDS_MAX_OFFSET 2048U
#define TIDE_TIDS_MAX_BUDGET ((size_t)16 << 30)

/* Makes an empty store that grows to `budget_bytes`, or TIDE_TIDS_MAX_BUDGET if that is less.
 * It reserves address space at once, but takes memory only as it fills. Fails with -ENOMEM. */
int tide_tids_create(size_t budget_bytes, tide_tids **out);

/* NULL is allowed. */
void tide_tids_destroy(tide_tids *tids);

/* Empties the store and gives its memory back. Any block may come next. */
void tide_tids_reset(tide_tids *tids);

/* Adds a block's offsets, in any order. Adding none does nothing. On failure the store is
 * unchanged: -EINVAL (the block is not past all those added, or an offset is not from 1 to
 * TIDE_TIDS_MAX_OFFSET) or -ENOSPC (over budget). An empty store takes any one block. */
int tide_tids_add(tide_tids *tids, uint32_t block, const uint16_t *offsets, size_t count);

/* Any block and any offset may be asked about. */
bool tide_tids_contains(const tide_tids *tids, uint32_t block, uint16_t offset);

/* Sets found[i] for each TID (blocks[i], offsets[i]), and returns how many were found. They may be
 * in any order: neighbours in one block share a search, and others overlap their cache misses. */
size_t tide_tids_contains_many(const tide_tids *tids, const uint32_t *blocks,
                               const uint16_t *offsets, size_t count, bool *found);

/* A walk over the blocks in order:
 *
 *     for (tide_tids_walk walk = TIDE_TIDS_WALK_INIT; tide_tids_next(tids, &walk);)
 *         use(walk.block, walk.offsets, walk.count);
 */
typedef struct {
    uint64_t from_block; /* The next step gives no block before this. Set it to skip ahead. */
    uint32_t block;
    uint32_t count;
    uint16_t offsets[TIDE_TIDS_MAX_OFFSET]; /* Ascending. */
} tide_tids_walk;

/* clang-format off */
#define TIDE_TIDS_WALK_INIT {0, 0, 0, {0}}
/* clang-format on */

/* False when no block is left. */
bool tide_tids_next(const tide_tids *tids, tide_tids_walk *walk);

/* How many TIDs it holds. */
uint64_t tide_tids_count(const tide_tids *tids);

/* The memory in use, which is what the budget limits. Rounding to the kernel's pages adds at most
 * four small ones. */
size_t tide_tids_bytes(const tide_tids *tids);

TIDE_END_API

#endif
