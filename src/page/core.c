#include "page/core.h"

#include "page/move.h"
#include "page/slots.h"

/* Up to this many runs, a copy for each beats a widened copy for each item. */
#define FEW_RUNS 8

/* Up to this many slots, a scalar pass is done before a vector's first results would be ready. */
#define FEW_SLOTS 10
static_assert(FEW_SLOTS <= 32, "that pass keeps a bit for each slot");

/* The pass asks for this much of the page for each slot, so a cold page arrives while it works. */
#define PREFETCH_BYTES_PER_SLOT 64

/* ---- Writing line pointers ---- */

struct new_lps {
    _Alignas(CACHE_LINE) int32_t values[TIDE_PAGE_MAX_SLOTS + LANES];
};

static ALWAYS_INLINE lanes shift_lps(struct slots slots, lanes shift)
{
    return (lanes)((unsigned_lanes)slots.lp + (unsigned_lanes)shift);
}

static ALWAYS_INLINE void store_layout(void *page, const struct new_lps *lps, unsigned slot_count,
                                       unsigned upper)
{
    unsigned first = 0;
    for (; first + LANES <= slot_count; first += LANES)
        lanes_store(tide_page_lp(page, first + 1), lanes_load(lps->values + first));
    lanes_store_first(tide_page_lp(page, first + 1), lanes_load(lps->values + first),
                      slot_count - first);
    set_slot_count(page, slot_count);
    tide_page_head(page)->upper = (uint16_t)upper;
}

/* ---- Packing in slot order ---- */

struct plan {
    struct new_lps lps;
    struct move items[TIDE_PAGE_MAX_SLOTS + LANES];
    /* Items that move together, without those at the top that stay. */
    struct move runs[MAX_ITEMS + LANES];
    unsigned item_count, run_count;
    unsigned upper;
    bool has_unused;  /* Only if no slot is removed. */
    bool is_in_order; /* No item moves less far than the one before, so no run harms the next. */
    lanes widths;     /* The OR of each item's room less one. */
};

static ALWAYS_INLINE void prefetch_items(const char *page, unsigned first_slot)
{
    unsigned depth = (first_slot + LANES) * PREFETCH_BYTES_PER_SLOT;
    if (depth > TIDE_PAGE_BYTES)
        return;
#pragma GCC unroll 16
    for (unsigned at = 0; at < LANES * PREFETCH_BYTES_PER_SLOT; at += CACHE_LINE)
        prefetch(page + TIDE_PAGE_BYTES - depth + at);
}

/* A running sum of the items' sizes gives every new position, so nothing is sorted. Slots to remove
 * are first marked in the array that the new line pointers then replace. */
static ALWAYS_INLINE bool place_items(const void *page, unsigned count,
                                      const uint16_t *removed_slots, size_t removed_count,
                                      struct plan *plan)
{
    struct reader reader = start_reading(page);
    reader.count = count;
    int32_t *lps = plan->lps.values;
    if (removed_count > 0)
        memset(lps, 0, roundup(reader.count, LANES) * sizeof *lps);
    for (size_t i = 0; i < removed_count; i++)
        lps[removed_slots[i] - 1] = -1;

    lanes top = lanes_all(reader.special);
    lanes widths = {0};
    lanes removed_nothing = {0};
    unsigned kept = 0;
    unsigned items = 0;
    unsigned used = 0;
    for (unsigned first = 0; first < reader.count; first += LANES) {
        prefetch_items(page, first);
        struct slots slots = read_slots(&reader, first);
        lanes is_removed = removed_count > 0 ? lanes_load(lps + first) : lanes_all(0);
        removed_nothing |= is_removed & ~slots.has_item;
        lanes stays = slots.has_item & ~is_removed;
        lanes room = slots.room & ~is_removed;
        lanes taken = lanes_running_sum(room);
        lanes position = top - taken;
        lanes shift = (position - slots.position) & stays;
        top -= lanes_last(taken);
        widths |= (room - 1) & stays;
        used += removed_count > 0 ? 0 : (unsigned)__builtin_popcount(lanes_bits(slots.lp != 0));

        if (removed_count > 0)
            kept += lanes_pack(lps + kept, shift_lps(slots, shift), lanes_bits(~is_removed));
        else
            lanes_store(lps + first, shift_lps(slots, shift));
        lanes moves = (lanes)((unsigned_lanes)shift << 16) | (position + room);
        items += lanes_pack(plan->items + items, moves, lanes_bits(stays));
    }
    plan->item_count = items;
    plan->upper = (unsigned)top[0];
    plan->widths = widths;
    plan->has_unused = used < count;
    return top[0] >= reader.upper && !lanes_bits(out_of_bounds(&reader) | removed_nothing);
}

static ALWAYS_INLINE void find_runs(struct plan *plan)
{
    unsigned count = 0;
    lanes before = {0};
    lanes steps = {0};
    for (unsigned first = 0; first < plan->item_count; first += LANES) {
        lanes moves = lanes_load(plan->items + first);
        lanes shift = moves >> 16;
        lanes is_item = lanes_numbers() < (int32_t)(plan->item_count - first);
        lanes step = (shift - lanes_previous(shift, before)) & is_item;
        count += lanes_pack(plan->runs + count, moves, lanes_bits(step != 0));
        steps |= step;
        before = shift;
    }
    plan->run_count = count;
    plan->is_in_order = lanes_bits(steps) == 0;
}

/* Does the work of both of those, a slot at a time. */
static ALWAYS_INLINE bool place_few_items(const void *page, unsigned count,
                                          const uint16_t *removed_slots, size_t removed_count,
                                          struct plan *plan)
{
    const tide_page_header header = *tide_page_head(page);
    unsigned removed = 0;
    for (size_t i = 0; i < removed_count; i++)
        removed |= 1U << (removed_slots[i] - 1);

    int32_t *new_lp = plan->lps.values;
    struct move *run = plan->runs;
    int top = header.special;
    int shift = 0;
    int steps = 0;
    int margins = 0;
    plan->has_unused = false;
    const tide_lp *end = tide_page_lp(page, count + 1);
    for (const tide_lp *old_lp = tide_page_lp(page, 1); old_lp < end; old_lp++, removed >>= 1) {
        tide_lp lp = *old_lp;
        if (!lp_has_item(lp)) {
            if (removed & 1)
                return false;
            bool is_unused = tide_lp_get_state(lp) == TIDE_LP_UNUSED;
            plan->has_unused |= is_unused;
            *new_lp++ = is_unused ? 0 : (int32_t)lp;
            continue;
        }
        int position = (int)tide_lp_position(lp);
        int item_end = position + (int)lp_room(lp);
        margins |= (position - header.upper) | (header.special - item_end);
        if (removed & 1)
            continue;
        if (top - item_end != shift) {
            steps |= top - item_end - shift;
            shift = top - item_end;
            *run++ = (struct move){(uint16_t)top, (int16_t)shift};
        }
        *new_lp++ = (int32_t)(lp + (unsigned)shift);
        top -= (int)lp_room(lp);
    }
    plan->run_count = (unsigned)(run - plan->runs);
    plan->upper = (unsigned)top;
    plan->is_in_order = steps >= 0;
    return top >= header.upper && !(margins & BAD_MARGIN_BITS);
}

static ALWAYS_INLINE bool items_fit(const struct plan *plan, unsigned width)
{
    return lanes_bits(plan->widths >= (int32_t)width) == 0;
}

static NEVER_INLINE void move_through_scratch(char *page, const struct plan *plan, bool by_runs)
{
    struct scratch scratch;
    fill_scratch(&scratch, page);
    if (by_runs)
        move_exactly(page, scratch.page, plan->runs, plan->run_count);
    else if (items_fit(plan, 16))
        move_widened(page, scratch.page, plan->items, plan->item_count, plan->upper, 16);
    else if (items_fit(plan, 32))
        move_widened(page, scratch.page, plan->items, plan->item_count, plan->upper, 32);
    else if (items_fit(plan, 64))
        move_widened(page, scratch.page, plan->items, plan->item_count, plan->upper, 64);
    else if (items_fit(plan, 128))
        move_widened(page, scratch.page, plan->items, plan->item_count, plan->upper, 128);
    else
        move_widened(page, scratch.page, plan->items, plan->item_count, plan->upper, MAX_WIDTH);
}

/* Steps 1 and 2. */
static ALWAYS_INLINE bool pack_items(char *page, unsigned count, const uint16_t *removed_slots,
                                     size_t removed_count, struct plan *plan)
{
    bool by_runs = true;
    if (count <= FEW_SLOTS) {
        if (!place_few_items(page, count, removed_slots, removed_count, plan))
            return false;
    } else {
        if (!place_items(page, count, removed_slots, removed_count, plan))
            return false;
        find_runs(plan);
        by_runs =
            plan->run_count <= FEW_RUNS || !items_fit(plan, MAX_WIDTH) || plan->upper < MAX_WIDTH;
    }
    plan->runs[plan->run_count].end = (uint16_t)plan->upper;
    if (by_runs && plan->is_in_order)
        move_exactly(page, page, plan->runs, plan->run_count);
    else
        move_through_scratch(page, plan, by_runs);
    return true;
}

static NEVER_INLINE bool repack(void *page, unsigned count)
{
    struct plan plan;
    if (!pack_items(page, count, NULL, 0, &plan))
        return false;
    tide_page_set_flag(page, TIDE_PAGE_HAS_FREE_SLOTS, plan.has_unused);
    store_layout(page, &plan.lps, count, plan.upper);
    return true;
}

/* A page with no slot in use needs no plan, nor the stack frame for one. */
bool KERNEL(tp_page_repack)(void *page)
{
    unsigned count = count_to_last_used(page);
    if (count > 0)
        return repack(page, count);
    tide_page_set_flag(page, TIDE_PAGE_HAS_FREE_SLOTS, false);
    set_slot_count(page, 0);
    tide_page_head(page)->upper = tide_page_head(page)->special;
    return true;
}

bool KERNEL(tp_page_repack_without)(void *page, const uint16_t *slots, size_t count)
{
    struct plan plan;
    /* Knowing that there are slots to remove spares the pass a test for each vector. */
    if (count == 0 || !pack_items(page, tide_page_slot_count(page), slots, count, &plan))
        return false;
    store_layout(page, &plan.lps, tide_page_slot_count(page) - (unsigned)count, plan.upper);
    return true;
}

/* ---- Sliding over holes ---- */

static ALWAYS_INLINE bool slide(char *page, const struct hole *holes, size_t hole_count,
                                unsigned removed_slot, unsigned other_removed_slot)
{
    struct new_lps lps;
    struct reader reader = start_reading(page);
    unsigned kept = 0;
    lanes numbers = lanes_numbers() + 1;
    for (unsigned first = 0; first < reader.count; first += LANES, numbers += (int32_t)LANES) {
        struct slots slots = read_slots(&reader, first);
        lanes shift = {0};
        for (const struct hole *hole = holes; hole < holes + hole_count; hole++)
            shift += (slots.position <= (int32_t)hole->position) & (int32_t)hole->bytes;
        unsigned stays = lanes_bits(numbers != (int32_t)removed_slot) &
                         lanes_bits(numbers != (int32_t)other_removed_slot);
        kept += lanes_pack(lps.values + kept, shift_lps(slots, shift & slots.has_item), stays);
    }
    if (lanes_bits(out_of_bounds(&reader)))
        return false;

    int shift = 0;
    for (size_t i = 0; i < hole_count; i++) {
        int start = i + 1 < hole_count ? holes[i + 1].position + holes[i + 1].bytes : reader.upper;
        shift += holes[i].bytes;
        size_t bytes = (size_t)(holes[i].position - start);
        if (LIKELY(shift > 0))
            copy_upwards(page + start + shift, page + start, bytes);
        else
            memmove(page + start + shift, page + start, bytes);
    }
    store_layout(page, &lps, reader.count - (removed_slot != 0) - (other_removed_slot != 0),
                 (unsigned)(reader.upper + shift));
    return true;
}

bool KERNEL(tp_page_slide)(void *page, const struct hole *holes, size_t hole_count,
                           unsigned removed_slot, unsigned other_removed_slot)
{
    if (LIKELY(hole_count == 1))
        return slide(page, holes, 1, removed_slot, 0);
    return slide(page, holes, hole_count, removed_slot, other_removed_slot);
}
