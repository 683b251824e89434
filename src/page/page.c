/* Making a page, and adding items to it. */
#include "page/layout.h"

#include <string.h>

int tide_page_init(void *page, size_t special_bytes)
{
    if (special_bytes > TIDE_PAGE_BYTES - TIDE_PAGE_HEADER_BYTES)
        return tide_fail(-EINVAL, "a special area of %zu bytes does not fit a page", special_bytes);
    uint16_t special = (uint16_t)(TIDE_PAGE_BYTES - TIDE_PAGE_ALIGN(special_bytes));
    memset(page, 0, TIDE_PAGE_BYTES);
    *tide_page_head(page) = (tide_page_header){
        .lower = TIDE_PAGE_HEADER_BYTES,
        .upper = special,
        .special = special,
        .size_version = TIDE_PAGE_SIZE_VERSION,
    };
    return 0;
}

/* The slot that TIDE_ANY_SLOT stands for. */
static unsigned any_slot(const void *page)
{
    return tide_page_has_flag(page, TIDE_PAGE_HAS_FREE_SLOTS) ? DISPATCH(tp_page_find_unused)(page)
                                                              : tide_page_slot_count(page) + 1;
}

size_t tide_page_heap_free_space(const void *page)
{
    unsigned count = tide_page_slot_count(page);
    if (count >= TIDE_HEAP_MAX_SLOTS && any_slot(page) > count)
        return 0;
    return tide_page_free_space(page, 1);
}

static ALWAYS_INLINE int reserve(void *page, unsigned wanted_slot, size_t bytes, unsigned flags,
                                 tide_item *out)
{
    tide_page_header *header = tide_page_head(page);
    if (!bounds_suit_items(header))
        return tp_page_fail_bounds(page);
    if (bytes == 0)
        return tide_fail(-EINVAL, "an item needs at least one byte");
    unsigned count = tide_page_slot_count(page);
    unsigned slot = wanted_slot == TIDE_ANY_SLOT ? any_slot(page) : wanted_slot;
    if (slot > count + 1)
        return tp_page_fail_no_slot(page, slot);

    tide_lp *lp = tide_page_lp(page, slot);
    bool reuses = slot <= count && (wanted_slot == TIDE_ANY_SLOT || flags & TIDE_ADD_REUSE);
    if (reuses && tide_lp_get_state(*lp) != TIDE_LP_UNUSED)
        return tide_fail(-EEXIST, "slot %u is in use", slot);
    if (flags & TIDE_ADD_HEAP && (reuses ? slot : count + 1) > TIDE_HEAP_MAX_SLOTS)
        return tide_fail(-ENOSPC, "a heap page has at most %u slots", TIDE_HEAP_MAX_SLOTS);
    size_t room = tide_page_free_space(page, !reuses) / ITEM_ALIGNMENT * ITEM_ALIGNMENT;
    if (bytes > room)
        return tide_fail(-ENOSPC, "the page has room for %zu bytes, not %zu", room, bytes);

    if (!reuses) {
        if (slot <= count)
            memmove(lp + 1, lp, (count + 1 - slot) * sizeof *lp);
        set_slot_count(page, count + 1);
        if (wanted_slot == TIDE_ANY_SLOT)
            tide_page_set_flag(page, TIDE_PAGE_HAS_FREE_SLOTS, false);
    }
    /* Clears the padding, which would otherwise keep bytes of deleted items. */
    memset((char *)page + header->upper - ITEM_ALIGNMENT, 0, ITEM_ALIGNMENT);
    header->upper = (uint16_t)(header->upper - TIDE_PAGE_ALIGN(bytes));
    *lp = tide_lp_make(TIDE_LP_NORMAL, header->upper, bytes);
    *out = (tide_item){(char *)page + header->upper, slot};
    return 0;
}

int tide_page_reserve(void *page, unsigned slot, size_t bytes, unsigned flags, tide_item *out)
{
    return reserve(page, slot, bytes, flags, out);
}

int tide_page_add(void *page, unsigned slot, const void *item, size_t bytes, unsigned flags,
                  unsigned *added_slot)
{
    tide_item added = {0};
    int result = reserve(page, slot, bytes, flags, &added);
    if (!added.data)
        return result;
    memcpy(added.data, item, bytes);
    if (added_slot)
        *added_slot = added.slot;
    return 0;
}
