#include "page/core.h"

#include "page/move.h"

/* Up to this many runs, a copy for each beats a widened copy for each item. */
#define FEW_RUNS 8

/* ---- Reading and writing line pointers ---- */

/* Holds -1 for each slot to remove and 0 for the others, until the new line pointers replace it. */
struct new_lps {
    _Alignas(CACHE_LINE) int32_t values[TIDE_PAGE_MAX_SLOTS + LANES];
};

/* LANES slots. */
struct slots {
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
    slots.lp = lp & ((lp & LP_STATE_MASK) != 0);
    lanes bytes = (lanes)((unsigned_lanes)slots.lp >> LP_BYTES_SHIFT);
    slots.room = (bytes + (ITEM_ALIGNMENT - 1)) & -ITEM_ALIGNMENT;
    slots.has_item = bytes > 0;
    slots.position = lp & LP_POSITION_MASK;
    reader->margins |= slots.has_item & ((slots.position - reader->upper) |
                                         (reader->special - slots.position - slots.room));
    return slots;
}

/* Both bounds are aligned, so a sound item's distances from them are aligned and not negative. */
static ALWAYS_INLINE bool items_were_in_bounds(const struct reader *reader)
{
    return lanes_bits((reader->margins & (INT32_MIN | (ITEM_ALIGNMENT - 1))) != 0) == 0;
}

static ALWAYS_INLINE void mark_removed(struct new_lps *lps, unsigned slot_count,
                                       const uint16_t *slots, size_t count)
{
    memset(lps->values, 0, roundup(slot_count, LANES) * sizeof(tide_lp));
    for (size_t i = 0; i < count; i++)
        lps->values[slots[i] - 1] = -1;
}

static ALWAYS_INLINE void store_layout(void *page, const struct new_lps *lps, unsigned slot_count,
                                       unsigned upper)
{
    memcpy(tide_page_lp(page, 1), lps->values, slot_count * sizeof(tide_lp));
    set_slot_count(page, slot_count);
    tide_page_head(page)->upper = (uint16_t)upper;
}

static ALWAYS_INLINE unsigned find_unused(const void *page)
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

unsigned KERNEL(tp_page_find_unused)(const void *page)
{
    return find_unused(page);
}

/* ---- Packing in slot order ---- */

struct plan {
    _Alignas(CACHE_LINE) struct move items[MAX_MOVES];
    unsigned item_count;
    unsigned upper;
    lanes widths; /* The OR of each item's room less one. */
};

/* Joins items that move together, and leaves out those at the top that stay. Items are in order if
 * none moves less far than the one before; then each run can move without harming the next. */
static ALWAYS_INLINE unsigned find_runs(const struct plan *plan, struct move *runs, bool *in_order)
{
    unsigned count = 0;
    lanes before = {0};
    lanes steps = {0};
    for (unsigned first = 0; first < plan->item_count; first += LANES) {
        lanes moves = lanes_load(plan->items + first);
        lanes shift = moves >> 16;
        lanes is_item = lanes_numbers() < (int32_t)(plan->item_count - first);
        lanes step = (shift - lanes_previous(shift, before)) & is_item;
        count += lanes_pack(runs + count, moves, lanes_bits(step != 0));
        steps |= step;
        before = shift;
    }
    runs[count].end = (uint16_t)plan->upper;
    *in_order = lanes_bits(steps) == 0;
    return count;
}

static ALWAYS_INLINE bool items_fit(const struct plan *plan, unsigned width)
{
    return lanes_bits(plan->widths >= (int32_t)width) == 0;
}

static ALWAYS_INLINE void move_items(char *page, const struct plan *plan)
{
    struct move runs[MAX_MOVES];
    bool in_order;
    unsigned run_count = find_runs(plan, runs, &in_order);
    bool by_runs = run_count <= FEW_RUNS || !items_fit(plan, MAX_WIDTH);
    if (by_runs && in_order) {
        move_exactly(page, page, runs, run_count);
        return;
    }

    struct scratch scratch;
    const tide_page_header *header = tide_page_head(page);
    memcpy(scratch.page + header->upper, page + header->upper, header->special - header->upper);
    if (by_runs)
        move_exactly(page, scratch.page, runs, run_count);
    else if (items_fit(plan, 32))
        move_widened(page, scratch.page, plan->items, plan->item_count, 32);
    else if (items_fit(plan, 64))
        move_widened(page, scratch.page, plan->items, plan->item_count, 64);
    else if (items_fit(plan, 128))
        move_widened(page, scratch.page, plan->items, plan->item_count, 128);
    else
        move_widened(page, scratch.page, plan->items, plan->item_count, MAX_WIDTH);
}

/* A running sum of the items' sizes gives every new position, so nothing is sorted. */
static ALWAYS_INLINE bool plan_packing(const void *page, bool removes_slots, struct new_lps *lps,
                                       struct plan *plan)
{
    struct reader reader = start_reading(page);
    lanes top = lanes_all(reader.special);
    lanes widths = {0};
    lanes removed_nothing = {0};
    unsigned kept = 0;
    unsigned items = 0;
    for (unsigned first = 0; first < reader.count; first += LANES) {
        struct slots slots = read_slots(&reader, first);
        lanes is_removed = removes_slots ? lanes_load(lps->values + first) : lanes_all(0);
        removed_nothing |= is_removed & ~slots.has_item;
        lanes stays = slots.has_item & ~is_removed;
        lanes room = slots.room & ~is_removed;
        lanes taken = lanes_running_sum(room);
        lanes position = top - taken;
        lanes shift = (position - slots.position) & stays;
        top -= lanes_last(taken);
        widths |= (room - 1) & stays;

        unsigned_lanes new_lp = (unsigned_lanes)slots.lp + (unsigned_lanes)shift;
        if (removes_slots)
            kept += lanes_pack(lps->values + kept, (lanes)new_lp, lanes_bits(~is_removed));
        else
            lanes_store(lps->values + first, (lanes)new_lp);
        lanes moves = (lanes)((unsigned_lanes)shift << 16) | (position + room);
        items += lanes_pack(plan->items + items, moves, lanes_bits(stays));
    }
    plan->item_count = items;
    plan->upper = (unsigned)top[0];
    plan->items[items].end = (uint16_t)plan->upper;
    plan->widths = widths;
    return items_were_in_bounds(&reader) && top[0] >= reader.upper && !lanes_bits(removed_nothing);
}

bool KERNEL(tp_page_repack)(void *page)
{
    struct new_lps lps;
    struct plan plan;
    if (!plan_packing(page, false, &lps, &plan))
        return false;
    move_items(page, &plan);

    unsigned count = tide_page_slot_count(page);
    while (count > 0 && lps.values[count - 1] == 0)
        count--;
    set_slot_count(page, count);
    tide_page_set_flag(page, TIDE_PAGE_HAS_FREE_SLOTS, find_unused(page) <= count);
    store_layout(page, &lps, count, plan.upper);
    return true;
}

bool KERNEL(tp_page_repack_without)(void *page, const uint16_t *slots, size_t count)
{
    struct new_lps lps;
    struct plan plan;
    unsigned slot_count = tide_page_slot_count(page);
    mark_removed(&lps, slot_count, slots, count);
    if (!plan_packing(page, true, &lps, &plan))
        return false;
    move_items(page, &plan);
    store_layout(page, &lps, slot_count - (unsigned)count, plan.upper);
    return true;
}

/* ---- Sliding over holes ---- */

static ALWAYS_INLINE bool plan_slide(const void *page, const struct slide *slide, size_t hole_count,
                                     struct new_lps *lps)
{
    struct reader reader = start_reading(page);
    unsigned kept = 0;
    for (unsigned first = 0; first < reader.count; first += LANES) {
        struct slots slots = read_slots(&reader, first);
        lanes shift = {0};
        for (const struct hole *hole = slide->holes; hole < slide->holes + hole_count; hole++)
            shift += (slots.position <= (int32_t)hole->position) & (int32_t)hole->bytes;
        unsigned_lanes new_lp = (unsigned_lanes)slots.lp + (unsigned_lanes)(shift & slots.has_item);
        lanes is_removed = lanes_load(lps->values + first);
        kept += lanes_pack(lps->values + kept, (lanes)new_lp, lanes_bits(~is_removed));
    }
    return items_were_in_bounds(&reader);
}

bool KERNEL(tp_page_slide)(void *page, const struct slide *slide)
{
    struct new_lps lps;
    unsigned slot_count = tide_page_slot_count(page);
    mark_removed(&lps, slot_count, slide->removed_slots, slide->removed_count);
    if (!plan_slide(page, slide, slide->hole_count, &lps))
        return false;

    struct move runs[MAX_MOVES];
    int shift = 0;
    for (size_t i = 0; i < slide->hole_count; i++) {
        shift += slide->holes[i].bytes;
        runs[i] = (struct move){(uint16_t)(slide->holes[i].position + shift), (int16_t)shift};
    }
    uint16_t upper = (uint16_t)(tide_page_head(page)->upper + shift);
    runs[slide->hole_count].end = upper;
    move_exactly(page, page, runs, slide->hole_count);
    store_layout(page, &lps, slot_count - (unsigned)slide->removed_count, upper);
    return true;
}
