/* Slotted pages in PostgreSQL 18's layout, for use with or without a pool.
 *
 *     | header | line pointers -> |    free gap    | <- items | special area |
 *     0        24                 lower            upper      special        8192
 *
 * An item is found by its slot, a number from 1 (PostgreSQL's offset number). The slot's line
 * pointer says where the item is, so items can move while their slots stay. Outside the free gap
 * and the padding after each item, every change gives the bytes that PostgreSQL's would.
 *
 * A page must be aligned to 8 bytes. These calls keep no state and take no lock. A call that fails
 * leaves the page unchanged: -EBADMSG means impossible bounds or line pointers, -ERANGE a slot that
 * the page lacks, and -ENOSPC too little room. Whatever a page holds, no call touches memory
 * outside it, unless its comment gives the caller a duty. */
#ifndef TIDEPOOL_PAGE_H
#define TIDEPOOL_PAGE_H

#include <tidepool/pool.h>

TIDE_BEGIN_API

/* ---- Layout ---- */

#define TIDE_PAGE_BYTES        8192U
#define TIDE_PAGE_HEADER_BYTES 24U
#define TIDE_PAGE_SIZE_VERSION (TIDE_PAGE_BYTES | 4U)
#define TIDE_PAGE_MAX_SLOTS    ((TIDE_PAGE_BYTES - TIDE_PAGE_HEADER_BYTES) / 4U)
#define TIDE_HEAP_MAX_SLOTS    291U /* As many as there can be tuples with no columns. */

/* The room that an item or special area of this size takes. */
#define TIDE_PAGE_ALIGN(bytes) (((bytes) + 7U) / 8U * 8U)

#define TIDE_PAGE_HAS_FREE_SLOTS 1U /* A hint: some slot may be unused. */
#define TIDE_PAGE_FULL           2U /* A hint: an update found no room. */
#define TIDE_PAGE_ALL_VISIBLE    4U /* Every tuple is visible to every transaction. */

typedef struct __attribute__((may_alias)) {
    uint32_t lsn_high, lsn_low;
    uint16_t checksum;
    uint16_t flags;
    uint16_t lower, upper, special;
    uint16_t size_version;
    uint32_t prune_xid;
} tide_page_header;

/* The header of a page, const or not. It is aligned, which a cast would not tell the compiler. */
static inline tide_page_header *tide_page_head(const void *page)
{
    return (tide_page_header *)__builtin_assume_aligned(page, 8);
}

static inline uint64_t tide_page_lsn(const void *page)
{
    return (uint64_t)tide_page_head(page)->lsn_high << 32 | tide_page_head(page)->lsn_low;
}

static inline void tide_page_set_lsn(void *page, uint64_t lsn)
{
    tide_page_head(page)->lsn_high = (uint32_t)(lsn >> 32);
    tide_page_head(page)->lsn_low = (uint32_t)lsn;
}

static inline bool tide_page_has_flag(const void *page, unsigned flag)
{
    return (tide_page_head(page)->flags & flag) != 0;
}

static inline void tide_page_set_flag(void *page, unsigned flag, bool is_set)
{
    tide_page_header *header = tide_page_head(page);
    header->flags = (uint16_t)(is_set ? header->flags | flag : header->flags & ~flag);
}

/* True until tide_page_init(), for a block that began as zeros. */
static inline bool tide_page_is_new(const void *page)
{
    return tide_page_head(page)->upper == 0;
}

/* The special area, or NULL if the page does not have one for `bytes` bytes. */
static inline void *tide_page_special(const void *page, size_t bytes)
{
    size_t start = tide_page_head(page)->special;
    bool matches = bytes <= TIDE_PAGE_BYTES && start + TIDE_PAGE_ALIGN(bytes) == TIDE_PAGE_BYTES;
    return matches ? (char *)tide_page_head(page) + start : NULL;
}

/* Makes an empty page, all zeros but for its header. -EINVAL if the special area cannot fit. */
int tide_page_init(void *page, size_t special_bytes);

/* ---- Line pointers ---- */

/* From the low bits up: the item's position in the page (15), the state (2), its size (15). */
typedef uint32_t __attribute__((may_alias)) tide_lp;

typedef enum {
    TIDE_LP_UNUSED,   /* Free for a new item. The whole line pointer is 0. */
    TIDE_LP_NORMAL,   /* Has an item. */
    TIDE_LP_REDIRECT, /* Has none; its position is the number of another slot. */
    TIDE_LP_DEAD,     /* Not yet free. Has an item if its size is not 0. */
} tide_lp_state;

static inline tide_lp tide_lp_make(tide_lp_state state, unsigned position, size_t bytes)
{
    return position | (uint32_t)state << 15 | (uint32_t)bytes << 17;
}

static inline unsigned tide_lp_position(tide_lp lp)
{
    return lp & 0x7fffU;
}

static inline tide_lp_state tide_lp_get_state(tide_lp lp)
{
    return (tide_lp_state)(lp >> 15 & 3U);
}

static inline unsigned tide_lp_bytes(tide_lp lp)
{
    return lp >> 17;
}

/* The highest slot. It is 0 if `lower` is impossible, so these slots always lie in the page. */
static inline unsigned tide_page_slot_count(const void *page)
{
    unsigned count = (tide_page_head(page)->lower - TIDE_PAGE_HEADER_BYTES) / 4U;
    return count <= TIDE_PAGE_MAX_SLOTS ? count : 0;
}

static inline bool tide_page_has_slot(const void *page, unsigned slot)
{
    return slot - 1U < tide_page_slot_count(page);
}

/* A slot's line pointer, to read or assign. The caller checks that the page has the slot. */
static inline tide_lp *tide_page_lp(const void *page, unsigned slot)
{
    return (tide_lp *)(tide_page_head(page) + 1) + slot - 1;
}

/* The item of one of this page's line pointers. NULL if it has none, or none that is aligned, lies
 * within the page, and has at least `least_bytes`. */
static inline void *tide_page_lp_item(const void *page, tide_lp lp, size_t least_bytes)
{
    unsigned position = tide_lp_position(lp);
    unsigned bytes = tide_lp_bytes(lp);
    bool is_valid = bytes != 0 && bytes >= least_bytes && position % 8U == 0 &&
                    position >= TIDE_PAGE_HEADER_BYTES && position + bytes <= TIDE_PAGE_BYTES;
    return is_valid ? (char *)tide_page_head(page) + position : NULL;
}

/* Likewise by slot, which may be any number. `bytes` gets the item's size, and may be NULL. */
static inline void *tide_page_get(const void *page, unsigned slot, size_t *bytes)
{
    tide_lp lp = tide_page_has_slot(page, slot) ? *tide_page_lp(page, slot) : 0;
    if (bytes)
        *bytes = tide_lp_bytes(lp);
    return tide_page_lp_item(page, lp, 1);
}

/* These three give up the slot's item, whose room comes back at the next tide_page_compact().
 * The caller checks that the page has the slot. */
static inline void tide_page_set_unused(void *page, unsigned slot)
{
    *tide_page_lp(page, slot) = tide_lp_make(TIDE_LP_UNUSED, 0, 0);
}

static inline void tide_page_set_dead(void *page, unsigned slot)
{
    *tide_page_lp(page, slot) = tide_lp_make(TIDE_LP_DEAD, 0, 0);
}

static inline void tide_page_set_redirect(void *page, unsigned slot, unsigned target_slot)
{
    *tide_page_lp(page, slot) = tide_lp_make(TIDE_LP_REDIRECT, target_slot & 0x7fffU, 0);
}

/* This one keeps the item, as an index does until it deletes it. */
static inline void tide_page_mark_dead(void *page, unsigned slot)
{
    *tide_page_lp(page, slot) |= tide_lp_make(TIDE_LP_DEAD, 0, 0);
}

/* ---- Free space ---- */

/* The free gap, less `new_slots` line pointers. With 0 this is PageGetExactFreeSpace, and with 1
 * PageGetFreeSpace: an item fits if TIDE_PAGE_ALIGN() of its size is no larger. */
static inline size_t tide_page_free_space(const void *page, unsigned new_slots)
{
    size_t taken = tide_page_head(page)->lower + new_slots * sizeof(tide_lp);
    size_t upper = tide_page_head(page)->upper;
    return upper > taken ? upper - taken : 0;
}

/* The room for one more tuple, which is 0 if a heap page has no slot left to give it. */
size_t tide_page_heap_free_space(const void *page);

/* ---- Adding and changing items ---- */

/* In place of a slot: the first unused one if TIDE_PAGE_HAS_FREE_SLOTS is set, or a new one. */
#define TIDE_ANY_SLOT 0U

/* Take the named slot, which must be unused, rather than move it and later slots up by one. */
#define TIDE_ADD_REUSE 1U
/* Give -ENOSPC rather than use a slot past TIDE_HEAP_MAX_SLOTS. */
#define TIDE_ADD_HEAP 2U

typedef struct {
    void *data;
    unsigned slot;
} tide_item;

/* Makes room for an item, which the caller then writes at out->data. `slot` may be one past the
 * last, to append. Also fails with -EEXIST (the slot to reuse is in use) or -EINVAL (no bytes). */
int tide_page_reserve(void *page, unsigned slot, size_t bytes, unsigned flags, tide_item *out);

/* Likewise, and copies the item in. `added_slot` may be NULL. This is PageAddItemExtended. */
int tide_page_add(void *page, unsigned slot, const void *item, size_t bytes, unsigned flags,
                  unsigned *added_slot);

/* Replaces a slot's item with one of any size from outside the page, keeping the slot's state.
 * Other items may move. -ENOENT if the slot has no item. This is PageIndexTupleOverwrite. */
int tide_page_overwrite(void *page, unsigned slot, const void *item, size_t bytes);

/* ---- Cleaning up ---- */

/* Packs the items against the special area in slot order, drops unused slots from the end, and
 * sets TIDE_PAGE_HAS_FREE_SLOTS if any are left. This is PageRepairFragmentation. */
int tide_page_compact(void *page);

/* Removes slots and their items; later slots move down. `slots` must ascend (-EINVAL) and have
 * items (-ENOENT). This is PageIndexMultiDelete, and for one slot PageIndexTupleDelete. */
int tide_page_delete(void *page, const uint16_t *slots, size_t count);

/* Likewise, but the slots become unused, so that the others keep their numbers. Only the page's
 * last slot is removed. This is PageIndexTupleDeleteNoCompact on each slot in turn. */
int tide_page_delete_keeping_slots(void *page, const uint16_t *slots, size_t count);

/* Drops unused slots from the end, except slot 1, and sets TIDE_PAGE_HAS_FREE_SLOTS if any are
 * left. No item moves. This is PageTruncateLinePointerArray. */
int tide_page_trim_slots(void *page);

/* ---- Checking ---- */

/* PostgreSQL's checksum of the page as block `block` of its fork, which is never 0. It leaves out
 * the header's own checksum field. */
uint16_t tide_page_checksum(const void *page, uint32_t block);

/* Stores that in the header, unless the page is new. */
void tide_page_seal(void *page, uint32_t block);

#define TIDE_VERIFY_CHECKSUM 1U
/* Each line pointer is possible, and no two items overlap. Leave this out for a page that keeps
 * other data below `lower`, as an index's metapage does. */
#define TIDE_VERIFY_ITEMS 2U

/* Checks the header, and what `flags` names. A page of zeros is valid. 0 or -EBADMSG. */
int tide_page_verify(const void *page, uint32_t block, unsigned flags);

/* The format for a pool of these pages, whose page_size must be TIDE_PAGE_BYTES. It gives the pool
 * each page's LSN, and checks the header of each page read, in any fork. With checksums it also
 * checks those, and seals each page written; without, it leaves the field alone. */
const tide_page_format *tide_page_slotted_format(bool has_checksums);

TIDE_END_API

#endif
