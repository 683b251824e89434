/* A heap's two maps, kept through the pool. Every call is thread-safe and holds no page on return,
 * unless it says so. A map page that is absent or torn reads as zeros, which is always safe. */
#ifndef TIDEPOOL_ACCESS_MAPS_H
#define TIDEPOOL_ACCESS_MAPS_H

#include <tidepool/pool.h>

#define NO_BLOCK UINT32_MAX

/* Latches a map page exclusively, extending the fork to it and initializing it if need be. */
int tp_map_page_get(tide_rel *rel, tide_fork fork, uint32_t block, tide_buf *out);

/* ---- Truncation ---- */

/* The flags of a storage truncate record. */
#define TRUNCATE_HEAP 1U
#define TRUNCATE_VM   2U
#define TRUNCATE_FSM  4U

/* Prepares to cut a heap to `nblocks`: makes the map pages that stay forget the blocks that go.
 * Returns how many tails it filled in for tide_rel_truncate(), or a negative errno. */
int tp_maps_prepare_truncate(tide_rel *rel, uint32_t nblocks, unsigned flags, tide_tail tails[3]);

/* ---- The free space map: a hint, which is not logged ---- */

/* Notes a heap page's free bytes. Searches see a rise only after tp_fsm_summarize(). */
int tp_fsm_set(tide_rel *rel, uint32_t block, unsigned free_bytes);

struct free_space {
    uint32_t block;
    uint32_t bytes;
};

/* Likewise for many pages. Neighbours in the list that share a map page share its latch. */
int tp_fsm_set_many(tide_rel *rel, const struct free_space *pages, size_t count);

/* What the map has noted for a block, rounded down to its steps of 32 bytes. */
int tp_fsm_get(tide_rel *rel, uint32_t block, unsigned *free_bytes);

/* Brings the upper levels up to date for the heap's blocks from `first_block` on. */
int tp_fsm_summarize(tide_rel *rel, uint32_t first_block);

/* Finds a block of the heap noted as having `bytes` free, or gives NO_BLOCK. Successive searches
 * give different blocks where they can, to keep writers apart. */
int tp_fsm_search(tide_rel *rel, unsigned bytes, uint32_t *block);

#endif
