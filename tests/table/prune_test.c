/* Pages built by hand, with tuples that our own transactions would not leave. */
#include "access/maps.h"
#include "access/xact_log.h"
#include "store/log.h"
#include "table/prune.h"
#include "tests/table/fixture.h"

enum {
    ANCIENT = 10,
    OLD = 20,
    ALSO_OLD = 21,
    FAILED = 30,
    CRASHED = 31,
    HORIZON = 100,
    RECENT = 110,
    RUNNING = 120,
};

#define HOT    TUPLE2_HOT_UPDATED
#define MEMBER TUPLE2_HEAP_ONLY

static tide_buf buf;
static struct prune_result result;

static void start_page(void)
{
    db_open();
    struct xact_log *xacts = tp_store_xacts(db.store);
    const uint32_t committed[] = {ANCIENT, OLD, ALSO_OLD, RECENT};
    for (size_t i = 0; i < LENGTH_OF(committed); i++)
        EXPECT_OK(tp_xact_log_set(xacts, committed[i], XACT_COMMITTED));
    EXPECT_OK(tp_xact_log_set(xacts, FAILED, XACT_ABORTED));
    EXPECT_OK(tide_buf_get(tide_table_rel(db.table), TIDE_FORK_MAIN, 0,
                           TIDE_LATCH_CLEANUP | TIDE_LATCH_EXTEND, &buf));
    EXPECT_OK(tide_page_init(buf.page, 0));
}

static struct tuple *add(uint32_t xmin, uint32_t xmax, unsigned flags2, unsigned next)
{
    tide_item item;
    EXPECT_OK(tide_page_reserve(buf.page, tide_page_slot_count(buf.page) + 1, 24, 0, &item));
    struct tuple_shape shape = {(uint16_t)flags2, xmax ? 0 : TUPLE_XMAX_INVALID, 24};
    *(struct tuple *)item.data = (struct tuple){xmin, xmax, 0, stored_tid_make(0, next), shape};
    return item.data;
}

static int prune_with(uint32_t freeze_min_age)
{
    struct relation relation = {tide_table_rel(db.table), TABLE_ID, db.store,
                                tp_store_xacts(db.store)};
    struct prune_rules rules = {HORIZON, HEAP2_PRUNE_VACUUM_SCAN, false, freeze_min_age};
    return tp_prune(&relation, &buf, &rules, &result);
}

/* A character for each slot: unused, dead, the digit that it redirects to, frozen, or normal. */
static void expect_slots(const char *expected)
{
    char slots[16] = {0};
    for (unsigned slot = 1; slot <= tide_page_slot_count(buf.page); slot++) {
        tide_lp lp = *tide_page_lp(buf.page, slot);
        const struct tuple *tuple = heap_lp_tuple(buf.page, lp);
        bool is_frozen = tuple && (tuple->shape.flags & TUPLE_XMIN_FROZEN) == TUPLE_XMIN_FROZEN;
        const char names[] = {'-', is_frozen ? 'f' : 'n', (char)('0' + tide_lp_position(lp)), 'd'};
        slots[slot - 1] = names[tide_lp_get_state(lp)];
    }
    ck_assert_str_eq(slots, expected);
}

static void finish(void)
{
    tide_buf_release(&buf);
    db_finish();
}

TEST(a_chain_may_run_to_lower_slots_and_end_in_an_aborted_update)
{
    start_page();
    add(FAILED, 0, MEMBER, 1);
    add(FAILED, FAILED, MEMBER | HOT, 1);
    add(ALSO_OLD, FAILED, MEMBER | HOT, 2);
    add(OLD, ALSO_OLD, MEMBER | HOT, 3);
    add(ANCIENT, OLD, HOT, 4);
    EXPECT_OK(prune_with(UINT32_MAX));
    expect_slots("--n-3");
    EXPECT(result.removed == 4 && result.live == 1 && result.dead_count == 0);
    EXPECT(result.visibility == VM_ALL_VISIBLE && result.oldest_xid == ALSO_OLD);

    EXPECT_OK(prune_with(0));
    const struct tuple *live = heap_tuple(buf.page, 3);
    EXPECT(live->xmax == NO_XID && !(live->shape.flags2 & HOT));
    EXPECT(result.visibility == VM_ALL_BITS && result.oldest_xid == HORIZON);
    finish();
}

TEST(a_chain_ends_at_a_slot_that_is_gone_or_holds_a_stranger)
{
    start_page();
    add(ANCIENT, OLD, HOT, 200);
    add(ANCIENT, RECENT, HOT, 65535);
    add(ANCIENT, OLD, HOT, 4);
    add(RUNNING, 0, MEMBER, 4);
    add(OLD, OLD, HOT, 5);
    add(OLD, 0, 0, 6);
    tide_page_set_redirect(buf.page, 6, 9);
    EXPECT_OK(prune_with(UINT32_MAX));
    expect_slots("dndndd");
    EXPECT(result.dead_count == 4 && result.lingering == 1 && result.visibility == 0);
    EXPECT_EQUAL(tide_page_head(buf.page)->prune_xid, RECENT);
    finish();
}

TEST(a_version_before_a_dead_one_goes_with_it)
{
    start_page();
    add(ANCIENT, RECENT, HOT, 2);
    add(RECENT, OLD, MEMBER | HOT, 3);
    add(OLD, RUNNING, MEMBER | HOT, 4);
    add(RUNNING, 0, MEMBER, 4);
    EXPECT_OK(prune_with(UINT32_MAX));
    expect_slots("3-nn");
    finish();
}

TEST(one_record_removes_the_dead_and_freezes_the_rest_with_shared_plans)
{
    start_page();
    add(ANCIENT, OLD, 0, 1);
    add(CRASHED, 0, 0, 2);
    add(ANCIENT, 0, 0, 3);
    add(ANCIENT, RECENT, 0, 4);
    add(OLD, CRASHED, 0, 5);
    add(RECENT, 0, 0, 6);
    add(OLD, 0, 0, 7);
    tide_buf_mark_dirty(&buf);
    tide_page_set_lsn(buf.page, 0);
    struct edit image;
    edit_start(&image, &(struct relation){.id = TABLE_ID, .store = db.store}, TIDE_WAL_GENERIC, 0,
               0, NULL, 0);
    (void)edit_add(&image, 0, TIDE_FORK_MAIN, &buf, NULL, 0);
    EXPECT_OK(tp_edit_log(&image)); /* So that the next record needs none. */

    tide_store_stats before, after;
    tide_store_get_stats(db.store, &before);
    EXPECT_OK(prune_with(HORIZON - ANCIENT - 1));
    tide_store_get_stats(db.store, &after);
    expect_slots("ddfffnf");
    EXPECT(result.frozen == 4 && result.oldest_xid == HORIZON);
    EXPECT_EQUAL(heap_tuple(buf.page, 4)->xmax, RECENT);
    EXPECT_EQUAL(after.records - before.records, 1);
    size_t headers = 24 + 20 + 2 + sizeof(struct prune_record);
    size_t two_plans = 4 + 2 * sizeof(struct freeze_plan);
    EXPECT_EQUAL(after.end_lsn - before.end_lsn, TIDE_PAGE_ALIGN(headers + two_plans + 6 + 8));
    finish();
}

TEST(a_locker_is_frozen_away_only_when_it_is_old)
{
    start_page();
    add(ANCIENT, OLD, 0, 1)->shape.flags = TUPLE_XMAX_LOCK_ONLY | TUPLE_XMAX_EXCLUSIVE;
    add(ANCIENT, RUNNING, 0, 2)->shape.flags = TUPLE_XMAX_LOCK_ONLY | TUPLE_XMAX_KEY_SHARE;
    EXPECT_OK(prune_with(0));
    expect_slots("ff");
    EXPECT(heap_tuple(buf.page, 1)->xmax == NO_XID && heap_tuple(buf.page, 2)->xmax == RUNNING);
    EXPECT(result.visibility == VM_ALL_VISIBLE && result.oldest_xid == HORIZON);
    finish();
}

TEST(what_a_multixact_hides_is_left_alone)
{
    start_page();
    add(ANCIENT, OLD, 0, 1)->shape.flags = TUPLE_XMAX_IS_MULTI | TUPLE_XMAX_LOCK_ONLY;
    EXPECT_OK(prune_with(0));
    EXPECT(heap_tuple(buf.page, 1)->xmax == OLD);
    EXPECT(result.visibility == VM_ALL_VISIBLE && result.oldest_xid == NO_XID);

    add(ANCIENT, OLD, HOT, 3)->shape.flags = TUPLE_XMAX_IS_MULTI;
    add(OLD, ALSO_OLD, MEMBER | HOT, 4);
    add(ALSO_OLD, 0, MEMBER, 4);
    EXPECT_OK(prune_with(0));
    expect_slots("ffnn");
    EXPECT(result.visibility == 0 && result.oldest_xid == NO_XID);
    finish();
}

TEST(a_page_that_cannot_be_judged_is_an_error_and_stays_as_it_was)
{
    start_page();
    add(ANCIENT, OLD, 0, 1);
    add(0U - 5, 0, 0, 2);
    EXPECT_ERROR(prune_with(0), -EBADMSG, "no entry for transaction 4294967291");
    *tide_page_lp(buf.page, 2) = tide_lp_make(TIDE_LP_NORMAL, 8184, 24);
    EXPECT_ERROR(prune_with(0), -EBADMSG, "block 0 of relation 1663/5/7: slot 2");
    expect_slots("nn");
    finish();
}
