/* Each tuple is judged once, against one horizon, as the pass over the slots meets it. Most stand
 * alone, and are settled there and then. The rest form HOT chains, which are followed afterwards:
 * a chain's first slot, its root, is what indexes point at, so it can be redirected or marked dead,
 * but only vacuum may free it. */
#include "table/prune.h"

#include "access/maps.h"
#include "access/xact_log.h"
#include "base/error.h"

#include <string.h>

#define MAX_SLOTS TIDE_HEAP_MAX_SLOTS

enum verdict {
    NOT_CHAINED, /* In `verdicts`: not a heap-only tuple, or one that has been dealt with. */
    SEEN_BY_ALL,
    SEEN_BY_SOME, /* Its insert has committed, but recently. */
    INSERTING,
    DELETING,
    UNKNOWN,   /* A multixact may have replaced it. */
    LINGERING, /* Its delete has committed, but recently. */
    DEAD,
    ABORTED,
};

/* What is known of the tuples that stay. An age is how far an id lies behind the horizon. */
struct tally {
    unsigned live, lingering;
    unsigned freezable_count;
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

    uint8_t verdicts[MAX_SLOTS + 1];
    struct slots roots, members; /* Of chains. */
    struct slots dead, unused;
    unsigned redirect_count;
    uint16_t redirects[MAX_SLOTS][2];
    uint16_t freezable[MAX_SLOTS];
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

static ALWAYS_INLINE void keep(struct pruner *pruner, struct tally *tally, unsigned slot,
                               const struct tuple *tuple, enum verdict verdict, bool may_freeze)
{
    tally->live += verdict <= UNKNOWN && verdict != INSERTING;
    if (verdict != SEEN_BY_ALL) {
        tally->is_hidden_from_some = true;
        tally->lingering += verdict == LINGERING;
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
        pruner->freezable[tally->freezable_count] = (uint16_t)slot;
        tally->freezable_count += age > 0;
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
        if (tuple->shape.flags2 & (TUPLE2_HEAP_ONLY | TUPLE2_HOT_UPDATED)) {
            pruner->verdicts[slot] = (uint8_t)verdict;
            add_slot(tuple->shape.flags2 & TUPLE2_HEAP_ONLY ? &pruner->members : &pruner->roots,
                     slot);
        } else if (verdict >= DEAD) {
            pruner->result->removed++;
            retire_root(pruner, slot, false);
        } else {
            keep(pruner, tally, slot, tuple, verdict, true);
        }
    }
    return 0;
}

/* ---- Chains ---- */

static inline const struct tuple *judged_tuple(const struct pruner *pruner, unsigned slot)
{
    return (const void *)((const char *)pruner->page +
                          tide_lp_position(*tide_page_lp(pruner->page, slot)));
}

/* A link may be stale: its slot may have been trimmed away, freed, or given to another row. */
static inline bool is_unclaimed_member(const struct pruner *pruner, unsigned slot)
{
    return slot <= MAX_SLOTS && pruner->verdicts[slot] != NOT_CHAINED &&
           (judged_tuple(pruner, slot)->shape.flags2 & TUPLE2_HEAP_ONLY);
}

/* The slot of the next version, or 0. Only a committed update leads anywhere. */
static inline unsigned successor(const struct pruner *pruner, unsigned slot, enum verdict verdict)
{
    const struct tuple *tuple = judged_tuple(pruner, slot);
    unsigned next = tuple->next.slot;
    bool is_linked =
        (verdict == DEAD || verdict == LINGERING) && (tuple->shape.flags2 & TUPLE2_HOT_UPDATED) &&
        is_unclaimed_member(pruner, next) && judged_tuple(pruner, next)->xmin == tuple->xmax;
    return is_linked ? next : 0;
}

static ALWAYS_INLINE void prune_chain(struct pruner *pruner, struct tally *tally, unsigned root)
{
    struct {
        uint16_t slot;
        uint8_t verdict;
    } chain[MAX_SLOTS];
    unsigned length = 0;
    unsigned dead_length = 0; /* A version before a dead one is dead too, whatever its ids say. */
    unsigned slot = root;
    tide_lp lp = *tide_page_lp(pruner->page, root);
    if (tide_lp_get_state(lp) == TIDE_LP_REDIRECT)
        slot = is_unclaimed_member(pruner, tide_lp_position(lp)) ? tide_lp_position(lp) : 0;
    while (slot != 0) {
        enum verdict verdict = pruner->verdicts[slot];
        pruner->verdicts[slot] = NOT_CHAINED;
        chain[length].slot = (uint16_t)slot;
        chain[length++].verdict = (uint8_t)verdict;
        dead_length = verdict >= DEAD ? length : dead_length;
        slot = successor(pruner, slot, verdict);
    }

    for (unsigned i = 0; i < dead_length; i++) {
        if (chain[i].slot != root)
            add_slot(&pruner->unused, chain[i].slot);
    }
    pruner->result->removed += dead_length;
    if (dead_length == length) {
        retire_root(pruner, root, false);
    } else if (dead_length > 0) {
        pruner->redirects[pruner->redirect_count][0] = (uint16_t)root;
        pruner->redirects[pruner->redirect_count++][1] = chain[dead_length].slot;
    }
    for (unsigned i = dead_length; i < length; i++)
        keep(pruner, tally, chain[i].slot, judged_tuple(pruner, chain[i].slot), chain[i].verdict,
             true);
}

/* Members that no chain claimed follow an update that aborted, is still open, or hides in a
 * multixact. In the last case a frozen xmin would break the link to them. */
static ALWAYS_INLINE void prune_strays(struct pruner *pruner, struct tally *tally)
{
    for (unsigned i = 0; i < pruner->members.count; i++) {
        unsigned slot = pruner->members.at[i];
        enum verdict verdict = pruner->verdicts[slot];
        if (verdict == ABORTED) {
            add_slot(&pruner->unused, slot);
            pruner->result->removed++;
        } else if (verdict != NOT_CHAINED) {
            tally->is_hidden_from_some = true;
            keep(pruner, tally, slot, judged_tuple(pruner, slot), verdict, false);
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

/* Writes each distinct plan once, and sorts the slots by plan. Returns the number of plans. */
static unsigned share_plans(const struct pruner *pruner, unsigned count, struct freeze_plan *plans,
                            uint16_t *sorted_slots)
{
    uint16_t plan_of[MAX_SLOTS];
    unsigned plan_count = 0;
    for (unsigned i = 0; i < count; i++) {
        struct freeze_plan plan = plan_for(pruner, judged_tuple(pruner, pruner->freezable[i]));
        unsigned index = 0;
        while (index < plan_count &&
               memcmp(&plans[index], &plan, offsetof(struct freeze_plan, mover)) != 0)
            index++;
        if (index == plan_count)
            plans[plan_count++] = plan;
        plans[index].count++;
        plan_of[i] = (uint16_t)index;
    }
    uint16_t next_place[MAX_SLOTS];
    for (unsigned index = 0, place = 0; index < plan_count; place += plans[index++].count)
        next_place[index] = (uint16_t)place;
    for (unsigned i = 0; i < count; i++)
        sorted_slots[next_place[plan_of[i]]++] = pruner->freezable[i];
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
                        unsigned kind, unsigned frozen_count)
{
    /* Enough for counts, and for each slot a plan of its own and two mentions. */
    uint16_t data[5 + MAX_SLOTS * (sizeof(struct freeze_plan) / sizeof(uint16_t) + 2)];
    uint16_t frozen_slots[MAX_SLOTS];
    uint16_t *end = data;
    if (frozen_count > 0) {
        struct freeze_plan *plans = (struct freeze_plan *)&data[2];
        data[0] = (uint16_t)share_plans(pruner, frozen_count, plans, frozen_slots);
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
    pruner.roots.count = pruner.members.count = pruner.dead.count = pruner.unused.count = 0;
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
    return make_changes(relation, buf, &pruner, rules->kind, result->frozen);
}
