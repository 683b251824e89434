/* B-tree pages and tuples, and the records that change them, as PostgreSQL 18 lays them out. */
#ifndef TIDEPOOL_ACCESS_BTREE_FORMAT_H
#define TIDEPOOL_ACCESS_BTREE_FORMAT_H

#include "access/heap_format.h"

/* ---- Pages ---- */

#define BTREE_MAGIC      0x053162
#define BTREE_META_BLOCK 0U /* No link leads to it, so in a link it means none. */
#define BTREE_HIGH_KEY   1U /* The first slot of each page that has a right sibling. */

struct btree_special {
    uint32_t left, right;
    uint32_t level; /* Leaves are 0. */
    uint16_t flags;
    uint16_t vacuum_cycle;
};

#define BTREE_SPECIAL_START (TIDE_PAGE_BYTES - sizeof(struct btree_special))

enum {
    BTREE_LEAF = 0x001,
    BTREE_ROOT = 0x002,
    BTREE_DELETED = 0x004,
    BTREE_META = 0x008,
    BTREE_HALF_DEAD = 0x010,
    BTREE_HAS_GARBAGE = 0x040,
    BTREE_INCOMPLETE_SPLIT = 0x080,
    BTREE_HAS_FULL_XID = 0x100,
};

static inline struct btree_special *btree_special(const void *page)
{
    return (struct btree_special *)((char *)tide_page_head(page) + BTREE_SPECIAL_START);
}

static inline unsigned btree_first_data_slot(const void *page)
{
    return BTREE_HIGH_KEY + (btree_special(page)->right != BTREE_META_BLOCK);
}

struct __attribute__((packed)) btree_roots {
    uint32_t version;
    uint32_t root, level;
    uint32_t fast_root, fast_level;
    uint32_t deleted_pages;
};

/* Follows the metapage's header. */
struct btree_meta {
    uint32_t magic;
    struct btree_roots roots;
    double heap_tuples; /* Unused, and -1. */
    uint8_t can_deduplicate;
};

/* ---- Tuples ---- */

/* Then the key. A posting list is one key for several heap tuples: their TIDs follow the key, and
 * `tid` holds the list's offset and length instead. */
struct __attribute__((packed)) index_tuple {
    struct stored_tid tid;
    uint16_t info;
};

enum {
    INDEX_BYTES_BITS = 0x1FFF, /* In `info`. */
    INDEX_TID_IS_REUSED = 0x2000,

    POSTING_COUNT_BITS = 0x0FFF, /* In a reused tid.slot. */
    POSTING_FLAG = 0x2000,
};

/* A leaf's tuple, of either form. */
struct leaf_entry {
    struct index_tuple *tuple;
    struct stored_tid *tids;
    unsigned tid_count;
    unsigned key_bytes; /* With the tuple's header. */
};

/* False if the line pointer has no sound leaf tuple. */
static inline bool leaf_entry_read(const void *page, tide_lp lp, struct leaf_entry *out)
{
    struct index_tuple *tuple = tide_page_lp_item(page, lp, sizeof *tuple);
    if (UNLIKELY(!tuple))
        return false;
    if (LIKELY(!(tuple->info & INDEX_TID_IS_REUSED))) {
        *out = (struct leaf_entry){tuple, &tuple->tid, 1, tide_lp_bytes(lp)};
        return true;
    }
    uint32_t key_bytes = stored_tid_block(tuple->tid);
    unsigned count = tuple->tid.slot & POSTING_COUNT_BITS;
    if (!(tuple->tid.slot & POSTING_FLAG) || count < 2 || key_bytes < sizeof *tuple ||
        key_bytes + count * sizeof(struct stored_tid) > tide_lp_bytes(lp))
        return false;
    *out = (struct leaf_entry){tuple, (void *)((char *)tuple + key_bytes), count, key_bytes};
    return true;
}

/* ---- Records ---- */

enum {
    BTREE_INSERT_LEAF = 0x00,
    BTREE_INSERT_UPPER = 0x10,
    BTREE_INSERT_META = 0x20,
    BTREE_SPLIT_LEFT = 0x30, /* The side that gets the new item. */
    BTREE_SPLIT_RIGHT = 0x40,
    BTREE_INSERT_POSTING = 0x50,
    BTREE_DEDUPLICATE = 0x60,
    BTREE_DELETE = 0x70,
    BTREE_UNLINK = 0x80,
    BTREE_UNLINK_META = 0x90,
    BTREE_NEW_ROOT = 0xA0,
    BTREE_MARK_HALF_DEAD = 0xB0,
    BTREE_VACUUM = 0xC0,
    BTREE_REUSE_PAGE = 0xD0,
    BTREE_META_CLEANUP = 0xE0,
};

/* The data of a metapage's block. */
struct __attribute__((packed)) btree_meta_record {
    struct btree_roots roots;
    uint8_t can_deduplicate;
};

/* The left page's data is the new item, if it goes left or splits a posting list, then the new
 * high key. The right page's data is all its items, as they lie in the page. */
struct __attribute__((packed)) btree_split_record {
    uint32_t level;
    uint16_t first_right_slot;
    uint16_t new_slot;
    uint16_t posting_position; /* If not 0, where the new TID enters the list before new_slot. */
};

/* The block's data of a deduplication is an array of these. */
struct __attribute__((packed)) btree_merge {
    uint16_t first_slot;
    uint16_t count;
};

/* A vacuum record, and what follows the xid in a delete record. The block's data has the slots to
 * delete, the slots of posting lists that shrink, and for each of those a count and the positions
 * that it loses. All are uint16_t. */
struct __attribute__((packed)) btree_removal_record {
    uint16_t deleted_count;
    uint16_t shrunk_count;
};

struct __attribute__((packed)) btree_half_dead_record {
    uint16_t parent_slot;
    uint16_t padding;
    uint32_t leaf, left, right;
    uint32_t top_parent;
};

struct __attribute__((packed)) btree_unlink_record {
    uint32_t left, right;
    uint32_t level;
    uint32_t padding;
    uint64_t safe_xid;
    uint32_t leaf_left, leaf_right; /* Of the half-dead leaf below, if the page is not it. */
    uint32_t top_parent;
};

struct __attribute__((packed)) btree_new_root_record {
    uint32_t root;
    uint32_t level;
};

#endif
