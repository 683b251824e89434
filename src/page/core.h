/* The compaction core. Every change that moves items takes the same three steps:
 *
 *   1. One pass checks the line pointers and works out the new ones, off the page.
 *   2. The items move, in as few copies as their order allows.
 *   3. The new line pointers and bounds are stored.
 *
 * Only the first can fail. There are two rules for where items go, because PostgreSQL has two.
 * A call returns false if it refuses the page, and leaves the caller to find words for why.
 * The page's bounds must suit items, and slots must ascend and lie in the page. */
#ifndef TIDEPOOL_PAGE_CORE_H
#define TIDEPOOL_PAGE_CORE_H

#include "page/layout.h"

/* The first rule packs items against the special area in slot order. */
DECLARE_KERNEL(bool, tp_page_repack, void *page);
/* Likewise, and removes at least one slot. */
DECLARE_KERNEL(bool, tp_page_repack_without, void *page, const uint16_t *slots, size_t count);

/* Room that an item gives up; or, for a lone hole, less than none if it grows. */
struct hole {
    uint16_t position;
    int16_t bytes;
};

/* The second keeps their order: whatever starts at or below a hole slides up by its size. The holes
 * must run from the highest down, in bounds and apart. It can remove the slots of one or two of
 * them; 0 stands for none. */
DECLARE_KERNEL(bool, tp_page_slide, void *page, const struct hole *holes, size_t hole_count,
               unsigned removed_slot, unsigned other_removed_slot);

#endif
