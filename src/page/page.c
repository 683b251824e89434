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

static ALWAYS_INLINE int reserve(void *page, unsigned slot, bool reuses, size_t bytes,
                                 unsigned flags, tide_item *out)
{
    tide_page_header *header = tide_page_head(page);
    unsigned lower = header->lower, upper = header->upper;
    tide_lp *lp = tide_page_lp(page, slot), *end = (tide_lp *)((char *)header + lower);
    if (reuses && tide_lp_get_state(*lp) != TIDE_LP_UNUSED)
        return tide_fail(-EEXIST, "slot %u is in use", slot);
    if (flags & TIDE_ADD_HEAP && (reuses ? lp : end) > tide_page_lp(page, TIDE_HEAP_MAX_SLOTS))
        return tide_fail(-ENOSPC, "a heap page has at most %u slots", TIDE_HEAP_MAX_SLOTS);
    size_t room = tide_page_free_space(page, !reuses) / ITEM_ALIGNMENT * ITEM_ALIGNMENT;
    if (bytes > room)
        return tide_fail(-ENOSPC, "the page has room for %zu bytes, not %zu", room, bytes);

    unsigned position = upper - (unsigned)TIDE_PAGE_ALIGN(bytes);
    header->upper = (uint16_t)position;
    /* Clears the padding, which would otherwise keep bytes of deleted items. */
    memset((char *)page + upper - ITEM_ALIGNMENT, 0, ITEM_ALIGNMENT);
    if (!reuses) {
        header->lower = (uint16_t)(lower + sizeof *lp);
        if (lp < end)
            memmove(lp + 1, lp, (size_t)(end - lp) * sizeof *lp);
    }
    *lp = tide_lp_make(TIDE_LP_NORMAL, position, bytes);
    *out = (tide_item){(char *)page + position, slot};
    return 0;
}

/* Each case gets its own copy of reserve(), without the tests that it does not need. */
static ALWAYS_INLINE int choose_and_reserve(void *page, unsigned wanted_slot, size_t bytes,
                                            unsigned flags, tide_item *out)
{
    if (!bounds_suit_items(tide_page_head(page)))
        return tp_page_fail_bounds(page);
    if (bytes == 0)
        return tide_fail(-EINVAL, "an item needs at least one byte");
    unsigned count = (tide_page_head(page)->lower - TIDE_PAGE_HEADER_BYTES) / 4;
    if (wanted_slot > count + 1)
        return tp_page_fail_no_slot(page, wanted_slot);
    if (wanted_slot != TIDE_ANY_SLOT) {
        return flags & TIDE_ADD_REUSE && wanted_slot <= count
                   ? reserve(page, wanted_slot, true, bytes, flags, out)
                   : reserve(page, wanted_slot, false, bytes, flags, out);
    }
    if (!tide_page_has_flag(page, TIDE_PAGE_HAS_FREE_SLOTS))
        return reserve(page, count + 1, false, bytes, flags, out);
    unsigned slot = DISPATCH(tp_page_find_unused)(page);
    int result = reserve(page, slot, slot <= count, bytes, flags, out);
    if (result == 0 && slot > count)
        tide_page_set_flag(page, TIDE_PAGE_HAS_FREE_SLOTS, false);
    return result;
}

int tide_page_reserve(void *page, unsigned slot, size_t bytes, unsigned flags, tide_item *out)
{
    return choose_and_reserve(page, slot, bytes, flags, out);
}

/* For the commonest sizes, two copies that may overlap take less time than a call. */
static ALWAYS_INLINE void copy_item(char *to, const char *from, size_t bytes)
{
    if (bytes >= 16 && bytes <= 32) {
        memcpy(to, from, 16);
        memcpy(to + bytes - 16, from + bytes - 16, 16);
    } else {
        memcpy(to, from, bytes);
    }
}

int tide_page_add(void *page, unsigned slot, const void *item, size_t bytes, unsigned flags,
                  unsigned *added_slot)
{
    tide_item added = {0};
    int result = choose_and_reserve(page, slot, bytes, flags, &added);
    if (!added.data)
        return result;
    if (added_slot)
        *added_slot = added.slot;
    copy_item(added.data, item, bytes);
    return 0;
}
