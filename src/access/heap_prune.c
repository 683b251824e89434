/* The action of a prune-and-freeze record. */
#include "access/actions.h"

struct slot_list {
    const loose_u16 *slots;
    size_t count;
};

struct pruning {
    const struct freeze_plan *plans;
    size_t plan_count;
    struct slot_list redirects; /* Pairs: a slot, then its target. */
    struct slot_list dead, unused, frozen;
};

static inline struct slot_list take_slots(struct fields *fields, size_t count)
{
    return (struct slot_list){(const void *)fields_skip(fields, count * sizeof(uint16_t)), count};
}

static inline bool read_pruning(const struct page_change *change, unsigned flags,
                                struct pruning *out)
{
    struct fields fields = block_fields(change);
    size_t frozen_count = 0;
    *out = (struct pruning){0};
    if (flags & PRUNE_HAS_PLANS) {
        out->plan_count = TAKE(&fields, uint16_t);
        (void)TAKE(&fields, uint16_t);
        out->plans = (const void *)fields_skip(&fields, out->plan_count * sizeof *out->plans);
        for (size_t i = 0; !fields.is_overrun && i < out->plan_count; i++)
            frozen_count += out->plans[i].count;
    }
    if (flags & PRUNE_HAS_REDIRECTS)
        out->redirects = take_slots(&fields, 2 * (size_t)TAKE(&fields, uint16_t));
    if (flags & PRUNE_HAS_DEAD)
        out->dead = take_slots(&fields, TAKE(&fields, uint16_t));
    if (flags & PRUNE_HAS_UNUSED)
        out->unused = take_slots(&fields, TAKE(&fields, uint16_t));
    out->frozen = take_slots(&fields, frozen_count);
    return fields_are_used_up(&fields);
}

static inline int check_slots(const void *page, struct slot_list list)
{
    for (size_t i = 0; i < list.count; i++) {
        if (UNLIKELY(!tide_page_has_slot(page, list.slots[i])))
            return fail_slot(list.slots[i]);
    }
    return 0;
}

static inline int check_pruning(const void *page, const struct pruning *pruning)
{
    for (size_t i = 0; i < pruning->frozen.count; i++) {
        if (UNLIKELY(!heap_tuple(page, pruning->frozen.slots[i])))
            return fail_slot(pruning->frozen.slots[i]);
    }
    int error = check_slots(page, pruning->redirects);
    if (!error)
        error = check_slots(page, pruning->dead);
    return error ? error : check_slots(page, pruning->unused);
}

static inline void set_slots(void *page, const struct pruning *pruning)
{
    const loose_u16 *pairs = pruning->redirects.slots;
    for (size_t i = 0; i < pruning->redirects.count; i += 2)
        tide_page_set_redirect(page, pairs[i], pairs[i + 1]);
    for (size_t i = 0; i < pruning->dead.count; i++)
        tide_page_set_dead(page, pruning->dead.slots[i]);
    for (size_t i = 0; i < pruning->unused.count; i++)
        tide_page_set_unused(page, pruning->unused.slots[i]);
}

static inline void freeze_tuples(void *page, const struct pruning *pruning)
{
    const loose_u16 *slot = pruning->frozen.slots;
    for (size_t i = 0; i < pruning->plan_count; i++) {
        struct freeze_plan plan = pruning->plans[i];
        for (const loose_u16 *end = slot + plan.count; slot < end; slot++) {
            /* Checked again, since on a damaged page a tuple may overlap the line pointers. */
            struct tuple *tuple = heap_lp_tuple(page, *tide_page_lp(page, *slot));
            if (UNLIKELY(!tuple))
                continue;
            tuple->xmax = plan.xmax;
            tuple->shape.flags2 = plan.flags2;
            tuple->shape.flags = plan.flags;
            if (UNLIKELY(plan.mover & (FREEZE_MOVER_COMMITTED | FREEZE_MOVER_ABORTED)))
                tuple->command = plan.mover & FREEZE_MOVER_ABORTED ? NO_XID : FROZEN_XID;
        }
    }
}

int tp_heap_prune(const struct page_change *change, void *page, const struct apply_options *options)
{
    unsigned flags = change->main[offsetof(struct prune_record, flags)];
    struct pruning pruning;
    if (UNLIKELY(!read_pruning(change, flags, &pruning)))
        return fail_length();
    int error = check_pruning(page, &pruning);
    if (UNLIKELY(error))
        return error;

    freeze_tuples(page, &pruning);
    if (pruning.redirects.count + pruning.dead.count + pruning.unused.count == 0)
        return 0;
    set_slots(page, &pruning);
    if (!(flags & PRUNE_MOVES_TUPLES))
        return tide_page_trim_slots(page);
    if (options->compact)
        return options->compact(options->compact_context, page);
    return tide_page_compact(page);
}
