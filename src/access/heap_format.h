/* Heap tuples, and the records that change them, as PostgreSQL 18 lays them out.
 * Records are not aligned, so their structs are packed. */
#ifndef TIDEPOOL_ACCESS_HEAP_FORMAT_H
#define TIDEPOOL_ACCESS_HEAP_FORMAT_H

#include "access/xid.h"
#include "base/macros.h"

#include <tidepool/page.h>

/* ---- Tuples ---- */

struct __attribute__((packed)) stored_tid {
    uint16_t block_high, block_low;
    uint16_t slot;
};

static inline struct stored_tid stored_tid_make(uint32_t block, unsigned slot)
{
    return (struct stored_tid){(uint16_t)(block >> 16), (uint16_t)block, (uint16_t)slot};
}

static inline uint32_t stored_tid_block(struct stored_tid tid)
{
    return (uint32_t)tid.block_high << 16 | tid.block_low;
}

/* The part of a tuple's header that records carry. Redo works out the rest. */
struct __attribute__((packed)) tuple_shape {
    uint16_t flags2; /* TUPLE2_*, and the number of columns. */
    uint16_t flags;  /* TUPLE_* */
    uint8_t data_offset;
};

/* Then a null bitmap or padding, up to shape.data_offset. */
struct __attribute__((packed)) tuple {
    uint32_t xmin; /* Who inserted it. */
    uint32_t xmax; /* Who deleted, updated or locked it. */
    uint32_t command;
    struct stored_tid next; /* The newer version, or itself. */
    struct tuple_shape shape;
};

static_assert(sizeof(struct tuple) == 23, "PostgreSQL's layout");

#define MAX_TUPLE_BYTES (TIDE_PAGE_BYTES - TIDE_PAGE_ALIGN(TIDE_PAGE_HEADER_BYTES + 4))

enum {
    TUPLE_XMAX_KEY_SHARE = 0x0010,
    TUPLE_COMBO_COMMAND = 0x0020,
    TUPLE_XMAX_EXCLUSIVE = 0x0040,
    TUPLE_XMAX_LOCK_ONLY = 0x0080,
    TUPLE_XMIN_COMMITTED = 0x0100,
    TUPLE_XMIN_ABORTED = 0x0200,
    TUPLE_XMAX_COMMITTED = 0x0400,
    TUPLE_XMAX_INVALID = 0x0800,
    TUPLE_XMAX_IS_MULTI = 0x1000,
    TUPLE_UPDATED = 0x2000,
    TUPLE_MOVED = 0xC000, /* By the VACUUM FULL of releases before 9.0. */

    TUPLE_XMIN_FROZEN = TUPLE_XMIN_COMMITTED | TUPLE_XMIN_ABORTED,
    TUPLE_XMAX_BITS = TUPLE_XMAX_KEY_SHARE | TUPLE_XMAX_EXCLUSIVE | TUPLE_XMAX_LOCK_ONLY |
                      TUPLE_XMAX_COMMITTED | TUPLE_XMAX_INVALID | TUPLE_XMAX_IS_MULTI,

    TUPLE2_KEYS_UPDATED = 0x2000,
    TUPLE2_HOT_UPDATED = 0x4000, /* `next` is a heap-only tuple on this page. */
    TUPLE2_HEAP_ONLY = 0x8000,   /* No index points at it. */
};

static inline bool xmax_only_locks(unsigned flags)
{
    unsigned kind = flags & (TUPLE_XMAX_IS_MULTI | TUPLE_XMAX_KEY_SHARE | TUPLE_XMAX_EXCLUSIVE);
    return (flags & TUPLE_XMAX_LOCK_ONLY) != 0 || kind == TUPLE_XMAX_EXCLUSIVE;
}

/* The tuple of a line pointer, or NULL if it has no sound one. */
static inline struct tuple *heap_lp_tuple(const void *page, tide_lp lp)
{
    bool is_normal = tide_lp_get_state(lp) == TIDE_LP_NORMAL;
    return is_normal ? tide_page_lp_item(page, lp, sizeof(struct tuple)) : NULL;
}

/* Likewise by slot, which may be any number. */
static inline struct tuple *heap_tuple(const void *page, unsigned slot)
{
    return tide_page_has_slot(page, slot) ? heap_lp_tuple(page, *tide_page_lp(page, slot)) : NULL;
}

/* ---- Records ---- */

enum {
    HEAP_INSERT = 0x00,
    HEAP_DELETE = 0x10,
    HEAP_UPDATE = 0x20,
    HEAP_TRUNCATE = 0x30,
    HEAP_HOT_UPDATE = 0x40,
    HEAP_CONFIRM = 0x50,
    HEAP_LOCK = 0x60,
    HEAP_INPLACE = 0x70,

    HEAP2_REWRITE = 0x00,
    HEAP2_PRUNE_ON_ACCESS = 0x10,
    HEAP2_PRUNE_VACUUM_SCAN = 0x20,
    HEAP2_PRUNE_VACUUM_CLEANUP = 0x30,
    HEAP2_VISIBLE = 0x40,
    HEAP2_MULTI_INSERT = 0x50,
    HEAP2_LOCK_UPDATED = 0x60,
    HEAP2_NEW_CID = 0x70,

    HEAP_KIND_BITS = 0x70,
    HEAP_INIT_PAGE = 0x80,
};

/* Among the `flags` of the records below. */
enum {
    CLEARS_VISIBILITY = 0x01, /* Of the old page in an update; of the frozen bit in a lock. */
    UPDATE_CLEARS_NEW_VISIBILITY = 0x02,
    INSERT_SETS_ALL_FROZEN = 0x20,
    DELETE_KILLS_SPECULATIVE = 0x08,
    DELETE_MOVES_PARTITION = 0x10,
    UPDATE_KEEPS_PREFIX = 0x20,
    UPDATE_KEEPS_SUFFIX = 0x40,
};

/* What a new xmax means. */
enum {
    XMAX_IS_MULTI = 0x01,
    XMAX_LOCK_ONLY = 0x02,
    XMAX_EXCLUSIVE = 0x04,
    XMAX_KEY_SHARE = 0x08,
    XMAX_KEYS_UPDATED = 0x10,
};

/* A delete or a lock. */
struct __attribute__((packed)) xmax_record {
    uint32_t xmax;
    uint16_t slot;
    uint8_t meaning; /* XMAX_* */
    uint8_t flags;
};

/* The block's data is a tuple from its shape on. */
struct __attribute__((packed)) insert_record {
    uint16_t slot;
    uint8_t flags;
};

/* Then each tuple's slot, unless the page is new. The block's data has for each tuple, at an even
 * offset, a uint16_t count of the bytes after its shape, and the tuple from its shape on. */
struct __attribute__((packed)) multi_insert_record {
    uint8_t flags;
    uint8_t padding;
    uint16_t count;
};

/* Block 0 gets the new version, and block 1 has the old if that is another page. Block 0's data
 * has the uint16_t lengths of the prefix and suffix that it keeps of the old version's columns,
 * where the flags say so, then the rest of the tuple from its shape on. */
struct __attribute__((packed)) update_record {
    struct xmax_record old;
    uint32_t new_xmax;
    uint16_t new_slot;
};

/* Block 0 is the map's page, and block 1 the heap's. */
struct __attribute__((packed)) visible_record {
    uint32_t newest_xmin;
    uint8_t bits; /* VM_* */
};

/* The block's data has these parts, each if its flag is set: a count padded to 4 bytes and that
 * many freeze plans; a count and that many pairs of slots, for redirects; a count and slots, now
 * dead; a count and slots, now unused. Last come the slots of each plan in turn. */
struct __attribute__((packed)) prune_record {
    uint8_t reason;
    uint8_t flags;
    uint32_t newest_xid; /* Present only with PRUNE_HAS_NEWEST_XID. */
};

enum {
    PRUNE_MOVES_TUPLES = 0x04, /* It was made under the cleanup latch. */
    PRUNE_HAS_NEWEST_XID = 0x08,
    PRUNE_HAS_PLANS = 0x10,
    PRUNE_HAS_REDIRECTS = 0x20,
    PRUNE_HAS_DEAD = 0x40,
    PRUNE_HAS_UNUSED = 0x80,

    PRUNE_CHANGES_SLOTS = PRUNE_HAS_REDIRECTS | PRUNE_HAS_DEAD | PRUNE_HAS_UNUSED,
};

/* The header fields that a group of tuples gets. */
struct __attribute__((packed)) freeze_plan {
    uint32_t xmax;
    uint16_t flags2;
    uint16_t flags;
    uint8_t mover; /* FREEZE_MOVER_*, for a TUPLE_MOVED. */
    uint8_t padding;
    uint16_t count;
};

enum {
    FREEZE_MOVER_COMMITTED = 0x02,
    FREEZE_MOVER_ABORTED = 0x04,
};

#endif
