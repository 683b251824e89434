/* Reading line pointers a vector at a time, and checking them on the way. Part of a kernel. */
#ifndef TIDEPOOL_PAGE_SLOTS_H
#define TIDEPOOL_PAGE_SLOTS_H

#include "page/lanes.h"
#include "page/layout.h"

/* Both bounds are aligned, so a sound item's distances from them are aligned and not negative. */
#define BAD_MARGIN_BITS (INT32_MIN | (ITEM_ALIGNMENT - 1))

/* LANES slots. */
struct slots {
    lanes stored_lp;
    lanes lp; /* 0 if unused. */
    lanes has_item;
    lanes position;
    lanes room; /* 0 without an item. */
};

struct reader {
    const uint32_t *lps;
    unsigned count;
    int32_t upper, special;
    lanes margins; /* The OR of every item's distances from those two. */
};

static ALWAYS_INLINE struct reader start_reading(const void *page)
{
    return (struct reader){
        .lps = tide_page_lp(page, 1),
        .count = tide_page_slot_count(page),
        .upper = tide_page_head(page)->upper,
        .special = tide_page_head(page)->special,
    };
}

static ALWAYS_INLINE struct slots read_slots(struct reader *reader, unsigned first)
{
    struct slots slots;
    lanes lp = lanes_load_part(reader->lps, first, reader->count);
    slots.stored_lp = lp;
    slots.lp = lp & ((lp & LP_STATE_MASK) != 0);
    lanes bytes = (lanes)((unsigned_lanes)slots.lp >> LP_BYTES_SHIFT);
    slots.room = (bytes + (ITEM_ALIGNMENT - 1)) & -ITEM_ALIGNMENT;
    slots.has_item = bytes > 0;
    slots.position = lp & LP_POSITION_MASK;
    reader->margins |= slots.has_item & ((slots.position - reader->upper) |
                                         (reader->special - slots.position - slots.room));
    return slots;
}

/* The lanes in which some item read so far was out of bounds. */
static ALWAYS_INLINE lanes out_of_bounds(const struct reader *reader)
{
    return (reader->margins & BAD_MARGIN_BITS) != 0;
}

/* The slots up to the last one in use. */
static ALWAYS_INLINE unsigned count_to_last_used(const void *page)
{
    unsigned count = tide_page_slot_count(page);
    if (LIKELY(count == 0 || *tide_page_lp(page, count) & LP_STATE_MASK))
        return count;
    for (unsigned first = roundup(count, LANES); first > 0;) {
        first -= LANES;
        lanes lp = lanes_load_part(tide_page_lp(page, 1), first, count);
        unsigned unused = lanes_bits((lp & LP_STATE_MASK) == 0);
        if (unused != ALL_LANES)
            return first + 32 - (unsigned)__builtin_clz(unused ^ ALL_LANES);
    }
    return 0;
}

#endif
