/* Passes over a page's line pointers that change nothing. */
#include "page/slots.h"

unsigned KERNEL(tp_page_find_unused)(const void *page)
{
    unsigned count = tide_page_slot_count(page);
    for (unsigned first = 0; first < count; first += LANES) {
        lanes lp = lanes_load_part(tide_page_lp(page, 1), first, count);
        unsigned unused = lanes_bits((lp & LP_STATE_MASK) == 0);
        if (unused)
            return first + (unsigned)__builtin_ctz(unused) + 1;
    }
    return count + 1;
}

/* An item's extent is its position << 16 | its end. Do these run down the page, none overlapping
 * the one before? */
static ALWAYS_INLINE bool extents_descend(const int32_t *extents, unsigned count)
{
    lanes before = lanes_all(TIDE_PAGE_BYTES);
    lanes gaps = {0};
    for (unsigned first = 0; first < count; first += LANES) {
        lanes extent = lanes_load_part((const uint32_t *)extents, first, count);
        gaps |= lanes_previous(extent >> 16, before) - (extent & UINT16_MAX);
        before = extent >> 16;
    }
    return lanes_bits(gaps) == 0;
}

/* Sorts by dropping each extent at its position and closing the gaps. Returns how many are left,
 * which is fewer if two shared a position. */
static ALWAYS_INLINE unsigned sort_extents(int32_t *extents, unsigned count)
{
    _Alignas(CACHE_LINE) int32_t by_position[MAX_ITEMS] = {0};
    for (unsigned i = 0; i < count; i++)
        by_position[MAX_ITEMS - 1 - ((unsigned)extents[i] >> 16) / ITEM_ALIGNMENT] = extents[i];
    unsigned sorted = 0;
    for (unsigned first = 0; first < MAX_ITEMS; first += LANES) {
        lanes extent = lanes_load(by_position + first);
        sorted += lanes_pack(extents + sorted, extent, lanes_bits(extent != 0));
    }
    return sorted;
}

int KERNEL(tp_page_check_items)(const void *page)
{
    int32_t extents[TIDE_PAGE_MAX_SLOTS + LANES];
    unsigned count = 0;
    struct reader reader = start_reading(page);
    for (unsigned first = 0; first < reader.count; first += LANES) {
        struct slots slots = read_slots(&reader, first);
        lanes state = (slots.lp & LP_STATE_MASK) >> LP_STATE_SHIFT;
        lanes has_bytes = slots.stored_lp >> LP_BYTES_SHIFT != 0;
        lanes has_no_target = (slots.position == 0) | (slots.position > (int32_t)reader.count);
        unsigned impossible =
            lanes_bits(out_of_bounds(&reader) | ((state == TIDE_LP_UNUSED) & has_bytes) |
                       ((state == TIDE_LP_NORMAL) & ~has_bytes) |
                       ((state == TIDE_LP_REDIRECT) & (has_bytes | has_no_target)));
        if (impossible)
            return tp_page_fail_lp(page, first + (unsigned)__builtin_ctz(impossible) + 1);
        lanes extent = slots.position << 16 | (slots.position + slots.room);
        count += lanes_pack(extents + count, extent, lanes_bits(slots.has_item));
    }
    if (extents_descend(extents, count) ||
        (sort_extents(extents, count) == count && extents_descend(extents, count)))
        return 0;
    return tide_fail(-EBADMSG, "items overlap");
}
