/* Blocks arrive in ascending order, so the store is three arrays that only grow at their ends:
 *
 *   records   One for each block added: its offsets, as a bitmap or a short list.
 *   groups    One for each 64 blocks: a bit for each, and where their records start. A group's
 *             records share one form and size, so counting bits finds a record.
 *   spans     Runs of consecutive groups. A gap is filled with empty groups while that is cheap,
 *             so most stores have one span, and a block's group is found by subtraction.
 *
 * A record holds each offset less one, which is called its index. */
#ifndef TIDEPOOL_TIDS_LAYOUT_H
#define TIDEPOOL_TIDS_LAYOUT_H

#include "base/isa.h"
#include "base/macros.h"

#include <tidepool/tids.h>

#define GROUP_BLOCKS   64U
#define RECORD_UNIT    4U  /* A group's records start at a multiple of this. */
#define MAX_LIST_BYTES 16U /* One vector, which may be read from any record. */

enum form {
    FORM_BITMAP,
    FORM_LIST_8,  /* Indexes of one byte, ascending; the last repeats to fill the record. */
    FORM_LIST_16, /* Likewise, of two bytes. */
};

struct shape {
    uint16_t form;
    uint16_t bytes;
};

struct group {
    uint64_t blocks;
    uint32_t start; /* In RECORD_UNITs. */
    struct shape shape;
};

struct span {
    uint32_t first_key; /* A group's key is block / GROUP_BLOCKS. */
    uint32_t first_group;
    uint32_t group_count;
};

/* Spares most lookups in a sparse store the search for a span. It shares the first spans' page. */
#define FILTER_KEYS 16384U

struct span_table {
    uint64_t filter[FILTER_KEYS / 64]; /* A bit for each key % FILTER_KEYS that has a block. */
    struct span spans[];
};

/* What decides a group's shape. */
struct extent {
    unsigned most_offsets;
    unsigned highest_offset;
};

struct tide_tids {
    uint8_t *records;
    struct group *groups;
    struct span_table *table;
    size_t budget_bytes;
    size_t mapped_bytes; /* One mapping, which starts at `table`. */

    struct contents {
        struct span first_span; /* A copy, which saves most lookups a load. */
        uint32_t span_count;
        uint32_t group_count;
        size_t record_bytes;
        uint64_t tid_count;
        uint64_t block_count;
        uint32_t last_block;
        struct extent last_extent; /* Of the last group. */
    } contents;
};

/* The last span that starts at or before the key, or else the first. There must be one. */
static ALWAYS_INLINE const struct span *nearest_span(const tide_tids *tids, uint32_t key)
{
    const struct span *span = tids->table->spans;
    for (uint32_t count = tids->contents.span_count; count > 1; count -= count / 2)
        span += span[count / 2].first_key <= key ? count / 2 : 0;
    return span;
}

static ALWAYS_INLINE uint8_t *nth_record(const tide_tids *tids, const struct group *group,
                                         size_t rank)
{
    return tids->records + (size_t)group->start * RECORD_UNIT + rank * group->shape.bytes;
}

/* Where the block's record is, or would be. */
static ALWAYS_INLINE uint8_t *block_record(const tide_tids *tids, const struct group *group,
                                           uint32_t block)
{
    uint64_t earlier = group->blocks & ((UINT64_C(1) << block % GROUP_BLOCKS) - 1);
    return nth_record(tids, group, (size_t)__builtin_popcountll(earlier));
}

DECLARE_KERNEL(bool, tp_tids_contains, const tide_tids *tids, uint32_t block, uint16_t offset);
DECLARE_KERNEL(size_t, tp_tids_contains_many, const tide_tids *tids, const uint32_t *blocks,
               const uint16_t *offsets, size_t count, bool *found);

#endif
