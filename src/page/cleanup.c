/* The calls that move items. Each checks its arguments, and hands the work to the core. */
#include "page/core.h"

#include <string.h>

/* Finds words for the core's refusal. */
__attribute__((cold)) static int explain_refusal(const void *page, const uint16_t *slots,
                                                 size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int result = check_item(page, slots[i]);
        if (result < 0)
            return result;
    }
    int result = DISPATCH(tp_page_check_items)(page);
    assert(result < 0);
    return result;
}

int tide_page_compact(void *page)
{
    if (!bounds_suit_items(tide_page_head(page)))
        return tp_page_fail_bounds(page);
    return DISPATCH(tp_page_repack)(page) ? 0 : explain_refusal(page, NULL, 0);
}

static ALWAYS_INLINE int check_deletion(const void *page, const uint16_t *slots, size_t count)
{
    if (!bounds_suit_items(tide_page_head(page)))
        return tp_page_fail_bounds(page);
    for (size_t i = 1; i < count; i++) {
        if (slots[i] <= slots[i - 1])
            return tide_fail(-EINVAL, "slots must ascend, but %u follows %u", slots[i],
                             slots[i - 1]);
    }
    if (count > 0 && (slots[0] == 0 || !tide_page_has_slot(page, slots[count - 1])))
        return tp_page_fail_no_slot(page, slots[0] == 0 ? 0 : slots[count - 1]);
    return 0;
}

/* Lists the slots' items from the highest down. On most pages that is nearly slot order. */
static ALWAYS_INLINE bool list_holes(const void *page, const uint16_t *slots, size_t count,
                                     struct hole *holes)
{
    for (size_t i = 0; i < count; i++) {
        tide_lp lp = *tide_page_lp(page, slots[i]);
        if (!lp_has_item(lp) || !lp_item_is_in_bounds(lp, tide_page_head(page)))
            return false;
        struct hole hole = {(uint16_t)tide_lp_position(lp), (int16_t)lp_room(lp)};
        size_t place = i;
        for (; place > 0 && holes[place - 1].position < hole.position; place--)
            holes[place] = holes[place - 1];
        holes[place] = hole;
    }
    for (size_t i = 1; i < count; i++) {
        if (holes[i].position + holes[i].bytes > holes[i - 1].position)
            return false;
    }
    return true;
}

static ALWAYS_INLINE bool slide_over(void *page, const uint16_t *slots, size_t count,
                                     unsigned removed_slot, unsigned other_removed_slot)
{
    struct hole holes[TIDE_PAGE_MAX_SLOTS];
    return list_holes(page, slots, count, holes) &&
           DISPATCH(tp_page_slide)(page, holes, count, removed_slot, other_removed_slot);
}

int tide_page_delete(void *page, const uint16_t *slots, size_t count)
{
    int result = check_deletion(page, slots, count);
    if (result < 0 || count == 0)
        return result;
    /* PostgreSQL deletes one or two items singly, which keeps the others' order. */
    bool is_done = count == 1   ? slide_over(page, slots, 1, slots[0], 0)
                   : count == 2 ? slide_over(page, slots, 2, slots[0], slots[1])
                                : DISPATCH(tp_page_repack_without)(page, slots, count);
    return is_done ? 0 : explain_refusal(page, slots, count);
}

int tide_page_delete_keeping_slots(void *page, const uint16_t *slots, size_t count)
{
    int result = check_deletion(page, slots, count);
    if (result < 0 || count == 0)
        return result;
    bool removes_last = slots[count - 1] == tide_page_slot_count(page);
    unsigned removed_slot = removes_last ? slots[count - 1] : 0;
    bool is_done = count == 1 ? slide_over(page, slots, 1, removed_slot, 0)
                              : slide_over(page, slots, count, removed_slot, 0);
    if (!is_done)
        return explain_refusal(page, slots, count);
    for (size_t i = 0; i < count - removes_last; i++)
        tide_page_set_unused(page, slots[i]);
    return 0;
}

int tide_page_overwrite(void *page, unsigned slot, const void *item, size_t bytes)
{
    if (!bounds_suit_items(tide_page_head(page)))
        return tp_page_fail_bounds(page);
    if (bytes == 0)
        return tide_fail(-EINVAL, "an item needs at least one byte");
    int result = check_item(page, slot);
    if (result < 0)
        return result;
    tide_lp *lp = tide_page_lp(page, slot);
    size_t room = lp_room(*lp) + tide_page_free_space(page, 0) / ITEM_ALIGNMENT * ITEM_ALIGNMENT;
    if (bytes > room)
        return tide_fail(-ENOSPC, "the page has room for %zu bytes, not %zu", room, bytes);

    struct hole hole = {(uint16_t)tide_lp_position(*lp),
                        (int16_t)((int)lp_room(*lp) - (int)TIDE_PAGE_ALIGN(bytes))};
    if (hole.bytes != 0 && !DISPATCH(tp_page_slide)(page, &hole, 1, 0, 0))
        return explain_refusal(page, NULL, 0);
    *lp = tide_lp_make(tide_lp_get_state(*lp), tide_lp_position(*lp), bytes);
    memcpy((char *)page + tide_lp_position(*lp), item, bytes);
    return 0;
}

int tide_page_trim_slots(void *page)
{
    if (!bounds_suit_items(tide_page_head(page)))
        return tp_page_fail_bounds(page);
    unsigned count = tide_page_slot_count(page);
    while (count > 1 && tide_lp_get_state(*tide_page_lp(page, count)) == TIDE_LP_UNUSED)
        count--;
    set_slot_count(page, count);
    tide_page_set_flag(page, TIDE_PAGE_HAS_FREE_SLOTS,
                       DISPATCH(tp_page_find_unused)(page) <= count);
    return 0;
}
