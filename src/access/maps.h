/* A heap's two maps, kept through the pool. Every call is thread-safe and holds no page on return,
 * unless it says so. A map page that is absent or torn reads as zeros, which is always safe. */
#ifndef TIDEPOOL_ACCESS_MAPS_H
#define TIDEPOOL_ACCESS_MAPS_H

#include <tidepool/page.h>

#define NO_BLOCK UINT32_MAX

/* Latches a map page exclusively, extending the fork to it if need be. It may be all zeros. */
int tp_map_page_get(tide_rel *rel, tide_fork fork, uint32_t block, tide_buf *out);

/* ---- Truncation ---- */

/* The flags of a storage truncate record. */
#define TRUNCATE_HEAP 1U
#define TRUNCATE_VM   2U
#define TRUNCATE_FSM  4U

/* Prepares to cut a heap to `nblocks`: makes the map pages that stay forget the blocks that go.
 * Returns how many tails it filled in for tide_rel_truncate(), or a negative errno. */
int tp_maps_prepare_truncate(tide_rel *rel, uint32_t nblocks, unsigned flags, tide_tail tails[3]);

/* Each map's share of that. They return 1 if the fork has a tail to cut, 0 if not, or an error. */
int tp_vm_prepare_truncate(tide_rel *rel, uint32_t nblocks, tide_tail *tail);
int tp_fsm_prepare_truncate(tide_rel *rel, uint32_t nblocks, tide_tail *tail);

/* ---- The visibility map: two bits for each heap block, changed by log records ---- */

#define VM_ALL_VISIBLE 1U
#define VM_ALL_FROZEN  2U
#define VM_ALL_BITS    3U

#define VM_HEAP_BLOCKS_PER_PAGE ((TIDE_PAGE_BYTES - TIDE_PAGE_HEADER_BYTES) * 4)

static inline uint32_t vm_block_of(uint32_t heap_block)
{
    return heap_block / VM_HEAP_BLOCKS_PER_PAGE;
}

static inline uint8_t *vm_byte(const void *page, uint32_t heap_block)
{
    return (uint8_t *)(tide_page_head(page) + 1) + heap_block % VM_HEAP_BLOCKS_PER_PAGE / 4;
}

static inline unsigned vm_shift(uint32_t heap_block)
{
    return heap_block % 4 * 2;
}

static inline unsigned vm_bits(const void *page, uint32_t heap_block)
{
    return (unsigned)*vm_byte(page, heap_block) >> vm_shift(heap_block) & VM_ALL_BITS;
}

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

/* Brings the upper levels up to date. */
int tp_fsm_summarize(tide_rel *rel);

/* Finds a block of the heap noted as having `bytes` free, or gives NO_BLOCK. Successive searches
 * give different blocks where they can, to keep writers apart. */
int tp_fsm_search(tide_rel *rel, unsigned bytes, uint32_t *block);

#endif
