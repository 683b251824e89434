/* Each tuple is judged once, against one horizon, as the pass over the slots meets it. Most stand
 * alone, and are settled there and then. The rest form HOT chains, which are followed afterwards:
 * a chain's first slot, its root, is what indexes point at, so it can be redirected or marked dead,
 * but only vacuum may free it.
 *
 * Neighbours mostly come from one transaction, so the pass takes a run of like tuples at a time. */
#include "table/prune.h"

#include "access/maps.h"
#include "access/xact_log.h"
#include "base/error.h"

#include <string.h>

#define MAX_SLOTS TIDE_HEAP_MAX_SLOTS

enum verdict {
    SEEN_BY_ALL,
    SEEN_BY_SOME, /* Its insert has committed, but recently. */
    INSERTING,
    DELETING,
    UNKNOWN,   /* A multixact may have replaced it. */
    LINGERING, /* Its delete has committed, but recently. */
    DEAD,
    ABORTED,

    /* In `links`, beside a verdict: */
    VERDICT_BITS = 0x0f,
    UNCLAIMED = 0x10, /* It is heap-only, and no chain has come to it yet. */
    LEADS_ON = 0x20,  /* A HOT update of it has committed. */
};

/* Neighbouring slots whose tuples have the same ids and flags. */
struct run {
    uint16_t first, count;
};

/* What is known of the tuples that stay. An age is how far an id lies behind the horizon. */
struct tally {
    unsigned live, lingering;
    unsigned freezable_count, freezable_runs;
    int32_t freezable_age;
    int32_t stuck_age; /* Of ids that may not be frozen. */
    uint32_t prune_xid;
    bool is_hidden_from_some, has_recent_id, has_multixact;
};

struct slots {
    unsigned count;
    uint16_t at[MAX_SLOTS];
};

struct pruner {
    const void *page;
    struct xact_log *xacts;
    uint32_t horizon;
    bool has_no_index;
    int error;
    uint32_t cached_xid;
    int cached_status;
    struct prune_result *result;

    unsigned unclaimed_count;
    uint8_t links[MAX_SLOTS + 1]; /* 0 for a slot that is in no chain. */
    struct slots roots;           /* Of chains. */
    struct slots dead, unused;
    unsigned redirect_count;
    uint16_t redirects[MAX_SLOTS][2];
    struct run freezable[MAX_SLOTS];
};

static inline void add_slot(struct slots *slots, unsigned slot)
{
    slots->at[slots->count++] = (uint16_t)slot;
}

static inline int32_t age_of(const struct pruner *pruner, uint32_t xid)
{
    return (int32_t)(pruner->horizon - xid);
}

/* ---- Judging ---- */

static NEVER_INLINE int look_up_status(struct pruner *pruner, uint32_t xid)
{
    if (!xid_is_normal(xid))
        return xid == NO_XID ? XACT_ABORTED : XACT_COMMITTED;
    int status = tp_xact_log_get(pruner->xacts, xid);
    if (status < 0)
        pruner->error = status;
    if (status == XACT_COMMITTED || status == XACT_ABORTED)
        return status;
    return age_of(pruner, xid) > 0 ? XACT_ABORTED : XACT_IN_PROGRESS; /* It crashed, or runs. */
}

static ALWAYS_INLINE int status_of(struct pruner *pruner, uint32_t xid)
{
    if (xid != pruner->cached_xid) {
        pruner->cached_status = look_up_status(pruner, xid);
        pruner->cached_xid = xid;
    }
    return pruner->cached_status;
}

static ALWAYS_INLINE bool has_open_xmin(const struct tuple *tuple)
{
    return (tuple->shape.flags & TUPLE_XMIN_FROZEN) != TUPLE_XMIN_FROZEN &&
           xid_is_normal(tuple->xmin);
}

static ALWAYS_INLINE enum verdict judge(struct pruner *pruner, const struct tuple *tuple)
{
    unsigned flags = tuple->shape.flags;
    if (!(flags & TUPLE_XMIN_COMMITTED)) {
        if (flags & TUPLE_XMIN_ABORTED)
            return ABORTED;
        int status = status_of(pruner, tuple->xmin);
        if (status != XACT_COMMITTED)
            return status == XACT_ABORTED ? ABORTED : INSERTING;
    }
    if (!(flags & TUPLE_XMAX_INVALID) && !xmax_only_locks(flags)) {
        if (UNLIKELY(flags & TUPLE_XMAX_IS_MULTI))
            return UNKNOWN;
        int status = flags & TUPLE_XMAX_COMMITTED ? XACT_COMMITTED : status_of(pruner, tuple->xmax);
        if (status == XACT_COMMITTED)
            return age_of(pruner, tuple->xmax) > 0 ? DEAD : LINGERING;
        if (status == XACT_IN_PROGRESS)
            return DELETING;
    }
    return has_open_xmin(tuple) && age_of(pruner, tuple->xmin) <= 0 ? SEEN_BY_SOME : SEEN_BY_ALL;
}

/* ---- What becomes of a tuple ---- */

static ALWAYS_INLINE void keep(struct pruner *pruner, struct tally *tally, struct run run,
                               const struct tuple *tuple, enum verdict verdict, bool may_freeze)
{
    tally->live += verdict <= UNKNOWN && verdict != INSERTING ? run.count : 0;
    if (verdict != SEEN_BY_ALL) {
        tally->is_hidden_from_some = true;
        tally->lingering += verdict == LINGERING ? run.count : 0;
        if (verdict == DELETING || verdict == LINGERING)
            tally->prune_xid = xid_older(tally->prune_xid, tuple->xmax);
    }
    int32_t age = 0;
    if (has_open_xmin(tuple))
        age = age_of(pruner, tuple->xmin);
    if (tuple->xmax != NO_XID && (tuple->shape.flags & TUPLE_XMAX_IS_MULTI)) {
        tally->has_multixact = true;
    } else if (tuple->xmax != NO_XID) {
        tally->has_recent_id |= age_of(pruner, tuple->xmax) <= 0;
        age = MAX(age, age_of(pruner, tuple->xmax));
    }
    if (may_freeze) {
        pruner->freezable[tally->freezable_runs] = run;
        tally->freezable_runs += age > 0;
        tally->freezable_count += age > 0 ? run.count : 0;
        tally->freezable_age = MAX(tally->freezable_age, age);
    } else {
        tally->stuck_age = MAX(tally->stuck_age, age);
    }
}

/* The slot's row is gone. */
static ALWAYS_INLINE void retire_root(struct pruner *pruner, unsigned slot, bool is_already_dead)
{
    if (pruner->has_no_index) {
        add_slot(&pruner->unused, slot);
        return;
    }
    if (!is_already_dead)
        add_slot(&pruner->dead, slot);
    pruner->result->dead_slots[pruner->result->dead_count++] = (uint16_t)slot;
}

static ALWAYS_INLINE bool is_alike(const struct tuple *tuple, const struct tuple *other)
{
    return memcmp(tuple, other, offsetof(struct tuple, command)) == 0 &&
           memcmp(&tuple->shape, &other->shape, offsetof(struct tuple_shape, data_offset)) == 0;
}

static ALWAYS_INLINE struct run run_from(const void *page, unsigned first, unsigned slot_count,
                                         struct tuple model)
{
    const tide_lp *lp = tide_page_lp(page, first + 1), *end = tide_page_lp(page, slot_count + 1);
    for (; lp < end; lp++) {
        const struct tuple *tuple = heap_lp_tuple(page, *lp);
        if (!tuple || !is_alike(tuple, &model))
            break;
    }
    return (struct run){(uint16_t)first, (uint16_t)(lp - tide_page_lp(page, first))};
}

static ALWAYS_INLINE void note_chained(struct pruner *pruner, struct run run, unsigned flags2,
                                       enum verdict verdict)
{
    bool leads_on = (flags2 & TUPLE2_HOT_UPDATED) && (verdict == DEAD || verdict == LINGERING);
    bool is_member = flags2 & TUPLE2_HEAP_ONLY;
    unsigned link = verdict | (leads_on ? LEADS_ON : 0) | (is_member ? UNCLAIMED : 0);
    pruner->links[run.first] = (uint8_t)link;
    if (run.count > 1)
        memset(&pruner->links[run.first], (int)link, run.count);
    pruner->unclaimed_count += is_member ? run.count : 0;
    for (unsigned i = 0; !is_member && i < run.count; i++)
        add_slot(&pruner->roots, run.first + i);
}

/* Returns the first slot with an unsound tuple, or 0. */
static ALWAYS_INLINE unsigned judge_slots(struct pruner *pruner, struct tally *tally)
{
    const void *page = pruner->page;
    unsigned slot_count = tide_page_slot_count(page);
    for (unsigned slot = 1; slot <= slot_count; slot++) {
        tide_lp lp = *tide_page_lp(page, slot);
        if (tide_lp_get_state(lp) != TIDE_LP_NORMAL) {
            if (tide_lp_get_state(lp) == TIDE_LP_REDIRECT)
                add_slot(&pruner->roots, slot);
            else if (tide_lp_get_state(lp) == TIDE_LP_DEAD)
                retire_root(pruner, slot, true);
            continue;
        }
        const struct tuple *tuple = tide_page_lp_item(page, lp, sizeof *tuple);
        if (UNLIKELY(!tuple))
            return slot;
        enum verdict verdict = judge(pruner, tuple);
        bool is_chained = tuple->shape.flags2 & (TUPLE2_HEAP_ONLY | TUPLE2_HOT_UPDATED);
        if (!is_chained && verdict >= DEAD) {
            pruner->result->removed++;
            retire_root(pruner, slot, false);
            continue;
        }
        struct run run = run_from(page, slot, slot_count, *tuple);
        if (is_chained)
            note_chained(pruner, run, tuple->shape.flags2, verdict);
        else
            keep(pruner, tally, run, tuple, verdict, true);
        slot += run.count - 1U;
    }
    return 0;
}

/* ---- Chains ---- */

static inline const struct tuple *judged_tuple(const void *page, unsigned slot)
{
    return (const void *)((const char *)page + tide_lp_position(*tide_page_lp(page, slot)));
}

/* A link may be stale: its slot may have been trimmed away, freed, or given to another row. */
static inline bool is_unclaimed(const struct pruner *pruner, unsigned slot)
{
    return slot <= MAX_SLOTS && (pruner->links[slot] & UNCLAIMED);
}

static ALWAYS_INLINE void keep_chained(struct pruner *pruner, struct tally *tally, unsigned slot,
                                       bool may_freeze)
{
    keep(pruner, tally, (struct run){(uint16_t)slot, 1}, judged_tuple(pruner->page, slot),
         pruner->links[slot] & VERDICT_BITS, may_freeze);
}

/* A chain's heap-only members. */
struct chain {
    uint16_t *slots;
    unsigned length;
    unsigned dead_length; /* A version before a dead one is dead too, whatever its ids say. */
};

static ALWAYS_INLINE void claim(struct pruner *pruner, struct chain *chain, unsigned slot)
{
    unsigned link = pruner->links[slot];
    pruner->links[slot] = (uint8_t)(link - UNCLAIMED);
    chain->slots[chain->length++] = (uint16_t)slot;
    chain->dead_length = (link & VERDICT_BITS) >= DEAD ? chain->length : chain->dead_length;
}

/* Claims the versions that follow the one in `slot`. */
static ALWAYS_INLINE void follow(struct pruner *pruner, struct chain *chain, unsigned slot)
{
    const void *page = pruner->page;
    for (const struct tuple *tuple = judged_tuple(page, slot); pruner->links[slot] & LEADS_ON;) {
        uint32_t updater = tuple->xmax;
        slot = tuple->next.slot;
        if (!is_unclaimed(pruner, slot) || (tuple = judged_tuple(page, slot))->xmin != updater)
            break;
        claim(pruner, chain, slot);
    }
}

/* The members are listed where the dead among them belong: at the end of the unused slots. */
static ALWAYS_INLINE void prune_chain(struct pruner *pruner, struct tally *tally, unsigned root)
{
    struct chain chain = {.slots = &pruner->unused.at[pruner->unused.count]};
    tide_lp lp = *tide_page_lp(pruner->page, root);
    bool is_redirect = tide_lp_get_state(lp) == TIDE_LP_REDIRECT;
    if (!is_redirect) {
        follow(pruner, &chain, root);
    } else if (is_unclaimed(pruner, tide_lp_position(lp))) {
        claim(pruner, &chain, tide_lp_position(lp));
        follow(pruner, &chain, tide_lp_position(lp));
    }
    pruner->unclaimed_count -= chain.length;
    pruner->unused.count += chain.dead_length;

    bool loses_start = chain.dead_length > 0 || (pruner->links[root] & VERDICT_BITS) >= DEAD;
    pruner->result->removed += chain.dead_length + (loses_start && !is_redirect);
    if (!loses_start && !is_redirect) {
        keep_chained(pruner, tally, root, true);
    } else if (chain.dead_length == chain.length) {
        retire_root(pruner, root, false);
    } else if (loses_start) {
        pruner->redirects[pruner->redirect_count][0] = (uint16_t)root;
        pruner->redirects[pruner->redirect_count++][1] = chain.slots[chain.dead_length];
    }
    for (unsigned i = chain.dead_length; i < chain.length; i++)
        keep_chained(pruner, tally, chain.slots[i], true);
}

/* Members that no chain claimed follow an update that aborted, is still open, or hides in a
 * multixact. In the last case a frozen xmin would break the link to them. */
static ALWAYS_INLINE void prune_strays(struct pruner *pruner, struct tally *tally)
{
    for (unsigned slot = MAX_SLOTS; pruner->unclaimed_count > 0; slot--) {
        if (!is_unclaimed(pruner, slot))
            continue;
        pruner->unclaimed_count--;
        if ((pruner->links[slot] & VERDICT_BITS) == ABORTED) {
            add_slot(&pruner->unused, slot);
            pruner->result->removed++;
        } else {
            tally->is_hidden_from_some = true;
            keep_chained(pruner, tally, slot, false);
        }
    }
}

/* ---- The record ---- */

static struct freeze_plan plan_for(const struct pruner *pruner, const struct tuple *tuple)
{
    struct freeze_plan plan = {tuple->xmax, tuple->shape.flags2, tuple->shape.flags, 0, 0, 0};
    if (has_open_xmin(tuple) && age_of(pruner, tuple->xmin) > 0)
        plan.flags |= TUPLE_XMIN_FROZEN;
    /* The tuple stays, so an old xmax only locked it, or aborted. */
    if (plan.xmax != NO_XID && !(plan.flags & TUPLE_XMAX_IS_MULTI) &&
        age_of(pruner, plan.xmax) > 0) {
        plan.xmax = NO_XID;
        plan.flags = (uint16_t)((plan.flags & ~TUPLE_XMAX_BITS) | TUPLE_XMAX_INVALID);
        plan.flags2 &= (uint16_t) ~(TUPLE2_HOT_UPDATED | TUPLE2_KEYS_UPDATED);
    }
    return plan;
}

static unsigned find_plan(struct freeze_plan *plans, unsigned *plan_count, struct freeze_plan plan)
{
    unsigned index = 0;
    while (index < *plan_count &&
           (plans[index].xmax != plan.xmax || plans[index].flags2 != plan.flags2 ||
            plans[index].flags != plan.flags))
        index++;
    if (index == *plan_count)
        plans[(*plan_count)++] = plan;
    return index;
}

/* Writes each distinct plan once, and sorts the slots by plan. Returns the number of plans. */
static unsigned share_plans(const struct pruner *pruner, unsigned run_count,
                            struct freeze_plan *plans, uint16_t *sorted_slots)
{
    const struct run *runs = pruner->freezable;
    uint16_t plan_of[MAX_SLOTS];
    unsigned plan_count = 0;
    for (unsigned i = 0; i < run_count; i++) {
        const struct tuple *tuple = judged_tuple(pruner->page, runs[i].first);
        plan_of[i] = (uint16_t)find_plan(plans, &plan_count, plan_for(pruner, tuple));
        plans[plan_of[i]].count += runs[i].count;
    }
    uint16_t *ends[MAX_SLOTS];
    for (unsigned index = 0; index < plan_count; sorted_slots += plans[index++].count)
        ends[index] = sorted_slots;
    for (unsigned i = 0; i < run_count; i++) {
        uint16_t *slots = ends[plan_of[i]];
        for (unsigned step = 0; step < runs[i].count; step++)
            slots[step] = (uint16_t)(runs[i].first + step);
        ends[plan_of[i]] += runs[i].count;
    }
    return plan_count;
}

static uint16_t *append_list(uint16_t *end, const void *items, unsigned count, size_t item_bytes)
{
    if (count == 0)
        return end;
    *end = (uint16_t)count;
    return mempcpy(end + 1, items, count * item_bytes);
}

static int make_changes(const struct relation *relation, tide_buf *buf, const struct pruner *pruner,
                        unsigned kind, unsigned frozen_runs)
{
    unsigned frozen_count = pruner->result->frozen;
    /* Enough for counts, and for each slot a plan of its own and two mentions. */
    uint16_t data[5 + MAX_SLOTS * (sizeof(struct freeze_plan) / sizeof(uint16_t) + 2)];
    uint16_t frozen_slots[MAX_SLOTS];
    uint16_t *end = data;
    if (frozen_count > 0) {
        struct freeze_plan *plans = (struct freeze_plan *)&data[2];
        data[0] = (uint16_t)share_plans(pruner, frozen_runs, plans, frozen_slots);
        data[1] = 0;
        end = &data[2 + data[0] * sizeof *plans / sizeof *data];
    }
    end = append_list(end, pruner->redirects, pruner->redirect_count, sizeof *pruner->redirects);
    end = append_list(end, pruner->dead.at, pruner->dead.count, sizeof *end);
    end = append_list(end, pruner->unused.at, pruner->unused.count, sizeof *end);
    end = mempcpy(end, frozen_slots, frozen_count * sizeof *end);
    if (end == data)
        return 0;

    struct prune_record record = {
        .flags = (uint8_t)(PRUNE_MOVES_TUPLES | PRUNE_HAS_NEWEST_XID |
                           (frozen_count ? PRUNE_HAS_PLANS : 0) |
                           (pruner->redirect_count ? PRUNE_HAS_REDIRECTS : 0) |
                           (pruner->dead.count ? PRUNE_HAS_DEAD : 0) |
                           (pruner->unused.count ? PRUNE_HAS_UNUSED : 0)),
        .newest_xid = xid_round_down(pruner->horizon - 1),
    };
    struct edit edit;
    edit_start(&edit, relation, TIDE_WAL_HEAP2, kind, NO_XID, &record, sizeof record);
    (void)edit_add(&edit, 0, TIDE_FORK_MAIN, buf, data, (size_t)(end - data) * sizeof *data);
    return tp_edit_finish(&edit);
}

static void sum_up(const struct tally *tally, uint32_t horizon, struct prune_result *result)
{
    bool has_old_id = tally->freezable_count > result->frozen;
    int32_t age = MAX(tally->stuck_age, has_old_id ? tally->freezable_age : 0);
    result->live = tally->live;
    result->lingering = tally->lingering;
    result->oldest_xid = tally->has_multixact ? NO_XID : horizon - (uint32_t)age;
    if (tally->is_hidden_from_some)
        result->visibility = 0;
    else if (has_old_id || tally->has_recent_id || tally->has_multixact)
        result->visibility = VM_ALL_VISIBLE;
    else
        result->visibility = VM_ALL_BITS;
}

int tp_prune(const struct relation *relation, tide_buf *buf, const struct prune_rules *rules,
             struct prune_result *result)
{
    if (tide_page_slot_count(buf->page) > MAX_SLOTS || !tide_page_special(buf->page, 0))
        return tp_fail_at(tide_fail(-EBADMSG, "it is not a heap page"), relation, buf->block);

    /* The lists are left unset: they are most of its size. */
    struct pruner pruner;
    memset(&pruner, 0, offsetof(struct pruner, roots));
    pruner.page = buf->page;
    pruner.xacts = relation->xacts;
    pruner.horizon = rules->horizon;
    pruner.has_no_index = rules->has_no_index;
    pruner.cached_status = XACT_ABORTED;
    pruner.result = result;
    pruner.roots.count = pruner.dead.count = pruner.unused.count = 0;
    pruner.redirect_count = result->removed = result->dead_count = 0;

    struct tally tally = {0};
    unsigned bad_slot = judge_slots(&pruner, &tally);
    if (bad_slot)
        pruner.error = tide_fail(-EBADMSG, "slot %u has no sound tuple", bad_slot);
    if (pruner.error)
        return tp_fail_at(pruner.error, relation, buf->block);
    for (unsigned i = 0; i < pruner.roots.count; i++)
        prune_chain(&pruner, &tally, pruner.roots.at[i]);
    prune_strays(&pruner, &tally);

    bool should_freeze = rules->kind != HEAP2_PRUNE_ON_ACCESS &&
                         (uint32_t)tally.freezable_age > rules->freeze_min_age;
    result->frozen = should_freeze ? tally.freezable_count : 0;
    sum_up(&tally, rules->horizon, result);
    /* Hints: unless something else dirties the page, they may be lost. */
    tide_page_head(buf->page)->prune_xid = tally.prune_xid;
    tide_page_set_flag(buf->page, TIDE_PAGE_FULL, false);
    return make_changes(relation, buf, &pruner, rules->kind, tally.freezable_runs);
}
