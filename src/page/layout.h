/* What the files of this layer share about a page's bounds and line pointers. */
#ifndef TIDEPOOL_PAGE_LAYOUT_H
#define TIDEPOOL_PAGE_LAYOUT_H

#include "base/error.h"
#include "base/isa.h"
#include "base/macros.h"

#include <tidepool/page.h>

#define ITEM_ALIGNMENT   8
#define MAX_ITEMS        (TIDE_PAGE_BYTES / ITEM_ALIGNMENT)
#define LP_POSITION_MASK 0x7fff
#define LP_STATE_MASK    0x18000
#define LP_STATE_SHIFT   15
#define LP_BYTES_SHIFT   17

static inline bool lp_has_item(tide_lp lp)
{
    return tide_lp_get_state(lp) != TIDE_LP_UNUSED && tide_lp_bytes(lp) != 0;
}

/* The bytes that the item takes, with its padding. */
static inline unsigned lp_room(tide_lp lp)
{
    return TIDE_PAGE_ALIGN(tide_lp_bytes(lp));
}

static inline bool lp_item_is_in_bounds(tide_lp lp, const tide_page_header *header)
{
    unsigned position = tide_lp_position(lp);
    return position >= header->upper && position % ITEM_ALIGNMENT == 0 &&
           position + lp_room(lp) <= header->special;
}

static inline void set_slot_count(void *page, unsigned count)
{
    tide_page_head(page)->lower = (uint16_t)(TIDE_PAGE_HEADER_BYTES + count * sizeof(tide_lp));
}

/* True of every page, whatever it keeps between its header and its special area. */
static inline bool bounds_are_ordered(const tide_page_header *header)
{
    return header->lower >= TIDE_PAGE_HEADER_BYTES && header->lower <= header->upper &&
           header->upper <= header->special && header->special <= TIDE_PAGE_BYTES &&
           header->special % ITEM_ALIGNMENT == 0;
}

/* True of a page of items. Given two tests of alignment, GCC would load both bounds at once, and
 * that load would stall on the last change's two stores. */
static inline bool bounds_suit_items(const tide_page_header *header)
{
    return bounds_are_ordered(header) && (header->lower * 2 | header->upper) % ITEM_ALIGNMENT == 0;
}

/* Each sets the last error and returns its code. */
int tp_page_fail_bounds(const void *page) __attribute__((cold));
int tp_page_fail_no_slot(const void *page, unsigned slot) __attribute__((cold));
int tp_page_fail_lp(const void *page, unsigned slot) __attribute__((cold));

/* 0, or why the slot has no item that can be deleted or replaced. The bounds must suit items. */
static inline int check_item(const void *page, unsigned slot)
{
    if (!tide_page_has_slot(page, slot))
        return tp_page_fail_no_slot(page, slot);
    tide_lp lp = *tide_page_lp(page, slot);
    if (!lp_has_item(lp))
        return tide_fail(-ENOENT, "slot %u has no item", slot);
    return lp_item_is_in_bounds(lp, tide_page_head(page)) ? 0 : tp_page_fail_lp(page, slot);
}

/* The first unused slot, or one past the last slot. */
DECLARE_KERNEL(unsigned, tp_page_find_unused, const void *page);

/* 0, or why the line pointers are impossible. The bounds must suit items. */
DECLARE_KERNEL(int, tp_page_check_items, const void *page);

/* The page's hash before the block number is mixed in. */
DECLARE_KERNEL(uint32_t, tp_page_hash, const void *page);

#endif
