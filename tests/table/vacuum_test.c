#include "tests/table/fixture.h"

#define ROWS      3000
#define ROW_BYTES 100
#define PER_PAGE  61
#define PAGES     ((ROWS + PER_PAGE - 1) / PER_PAGE)

static tide_tid tids[ROWS];
static tide_vacuum_stats stats;

static void load_table(void)
{
    db_open();
    load(ROWS, ROW_BYTES, tids);
}

TEST(vacuum_frees_slots_for_reuse_and_then_skips_clean_pages)
{
    load_table();
    delete_each(tids, ROWS, 3);
    stats = vacuum(false);
    EXPECT(stats.versions_removed == ROWS / 3 && stats.tids_freed == ROWS / 3);
    EXPECT(stats.rows_live == index_size() && index_size() == ROWS - ROWS / 3);
    EXPECT(stats.index_passes == 1 && stats.phase == TIDE_VACUUM_DONE);
    EXPECT_EQUAL(table_pages(), PAGES);

    db_crash(SIM_LOSE_ALL); /* Most of that is lost, and done again. */
    (void)vacuum(false);
    stats = vacuum(false);
    EXPECT(stats.pages_skipped == PAGES && stats.index_passes == 0);
    delete_each(&tids[100], 1, 1);
    stats = vacuum(false);
    EXPECT(stats.pages_scanned == 1 && stats.tids_freed == 1);

    load(ROWS / 3, ROW_BYTES, NULL);
    EXPECT_EQUAL(table_pages(), PAGES);
    db_finish();
}

TEST(the_frozen_horizon_moves_only_when_every_page_is_accounted_for)
{
    load_table();
    EXPECT_EQUAL(vacuum(false).frozen_xid, 3);
    load(1, ROW_BYTES, NULL);
    tide_vacuum_options options = vacuum_options(false);
    options.freeze_min_age = 0;
    EXPECT_OK(tide_vacuum(db.table, &options, &stats));
    EXPECT(stats.pages_skipped == PAGES - 1 && stats.versions_frozen > 0 && stats.frozen_xid == 3);

    tide_txn *open = begin();
    delete_each(tids, 10, 1);
    stats = vacuum(true);
    EXPECT(stats.frozen_xid == 5 && stats.versions_lingering == 10 && stats.tids_freed == 0);
    commit(open);
    stats = vacuum(true);
    EXPECT(stats.frozen_xid == 6 && stats.pages_scanned == 1 && stats.tids_freed == 10);
    db_finish();
}

static bool end_old_transaction(void *txn, const tide_vacuum_stats *so_far)
{
    if (so_far->pages_scanned > 0) {
        tide_txn_abort(*(tide_txn **)txn);
        *(tide_txn **)txn = NULL;
    }
    return true;
}

TEST(a_horizon_that_moves_during_a_vacuum_counts_only_for_the_next)
{
    db_open();
    for (int i = 0; i < 4; i++)
        load(ROWS, ROW_BYTES, tids);
    tide_txn *old = begin();
    delete_each(tids, ROWS, 1);
    tide_vacuum_options options = vacuum_options(true);
    options.progress = end_old_transaction;
    options.progress_context = &old;
    EXPECT_OK(tide_vacuum(db.table, &options, &stats));
    EXPECT(!old && stats.versions_lingering == ROWS && stats.versions_removed == 0);
    stats = vacuum(true);
    EXPECT(stats.versions_removed == ROWS && stats.versions_frozen == 0);
    EXPECT_EQUAL(count_rows(), 3 * ROWS);
    db_finish();
}

TEST(any_budget_is_enough)
{
    load_table();
    delete_each(tids, ROWS, 2);
    tide_vacuum_options options = vacuum_options(false);
    options.budget_bytes = 0;
    EXPECT_OK(tide_vacuum(db.table, &options, &stats));
    EXPECT(stats.index_passes == PAGES && stats.tids_freed == ROWS / 2);

    delete_each(tids + 1, ROWS - 1, 4);
    options.budget_bytes = 300;
    EXPECT_OK(tide_vacuum(db.table, &options, &stats));
    EXPECT(stats.index_passes > 1 && stats.index_passes < PAGES / 2);
    EXPECT(index_size() == ROWS / 4 && count_rows() == ROWS / 4);
    db_finish();
}

TEST(without_indexes_one_visit_frees_a_slot)
{
    load_table();
    delete_each(tids, ROWS, 1);
    EXPECT_OK(tide_vacuum(db.table, NULL, &stats));
    EXPECT(stats.index_passes == 0 && stats.versions_removed == ROWS && table_pages() == 0);
    db_finish();
}

static int refuse(void *context, const tide_tids *dead, tide_vacuum_run *run)
{
    (void)context, (void)dead, (void)run;
    return tide_fail(-ENOSPC, "the index is full");
}

TEST(no_slot_is_reused_until_every_index_has_dropped_it)
{
    load_table();
    delete_each(tids, ROWS, 2);
    tide_index indexes[] = {{refuse, NULL}, {index_remove, NULL}, {NULL, NULL}};
    tide_vacuum_options options = TIDE_VACUUM_OPTIONS_INIT;
    options.indexes = indexes;
    options.index_count = 3;
    EXPECT_ERROR(tide_vacuum(db.table, &options, NULL), -EINVAL, "index 2");
    options.index_count = 2;
    EXPECT_ERROR(tide_vacuum(db.table, &options, &stats), -ENOSPC, "index 0: the index is full");
    EXPECT_EQUAL(stats.tids_freed, 0);
    load(ROWS, 8, NULL);
    EXPECT_EQUAL(vacuum(false).tids_freed, ROWS / 2);
    db_finish();
}

static bool stop_in_phase(void *phase, const tide_vacuum_stats *progress)
{
    EXPECT_ERROR(tide_vacuum(db.table, NULL, NULL), -EBUSY, "already being vacuumed");
    return progress->phase != *(tide_vacuum_phase *)phase || progress->pages_scanned == 0;
}

TEST_ROUNDS(a_cancelled_vacuum_leaves_its_work_to_the_next, TIDE_VACUUM_DONE)
{
    load_table();
    delete_each(tids + PER_PAGE, ROWS - PER_PAGE, 1);
    tide_vacuum_phase phase = (tide_vacuum_phase)test_round;
    tide_vacuum_options options = vacuum_options(true);
    options.progress = stop_in_phase;
    options.progress_context = &phase;
    EXPECT_ERROR(tide_vacuum(db.table, &options, &stats), -ECANCELED, "cancelled");
    EXPECT(stats.phase == phase && stats.frozen_xid == 3 && table_pages() >= PAGES);
    (void)vacuum(true);
    EXPECT(table_pages() == 1 && index_size() == PER_PAGE && count_rows() == PER_PAGE);
    db_finish();
}

static bool unpin_in_time(void *buf, const tide_vacuum_stats *progress)
{
    static int waits;
    if (progress->pages_scanned == 0 && ++waits == 50)
        tide_buf_release(buf);
    return true;
}

TEST(a_pinned_page_is_skipped_or_if_need_be_awaited)
{
    load_table();
    delete_each(tids, 1, 1);
    tide_buf buf;
    EXPECT_OK(tide_buf_get(tide_table_rel(db.table), TIDE_FORK_MAIN, 0, TIDE_LATCH_PIN, &buf));
    tide_vacuum_options options = vacuum_options(false);
    options.freeze_min_age = 0;
    EXPECT_OK(tide_vacuum(db.table, &options, &stats));
    EXPECT(stats.pages_pinned == 1 && stats.tids_freed == 0 && stats.frozen_xid == 3);

    options = vacuum_options(true);
    options.progress = unpin_in_time;
    options.progress_context = &buf;
    EXPECT_OK(tide_vacuum(db.table, &options, &stats));
    EXPECT(stats.pages_pinned == 0 && stats.tids_freed == 1 && stats.frozen_xid == 5);
    db_finish();
}

static bool delete_before_freeing(void *context, const tide_vacuum_stats *progress)
{
    (void)context;
    if (progress->phase == TIDE_VACUUM_FREEING)
        delete_each(&tids[1], 1, 1);
    return true;
}

TEST(a_page_that_changes_between_the_visits_is_not_marked_all_visible)
{
    load_table();
    delete_each(tids, 1, 1);
    tide_vacuum_options options = vacuum_options(true);
    options.progress = delete_before_freeing;
    EXPECT_OK(tide_vacuum(db.table, &options, NULL));
    EXPECT_EQUAL(count_rows(), ROWS - 2);
    EXPECT_EQUAL(vacuum(false).tids_freed, 1);
    db_finish();
}

TEST(a_cut_tail_comes_back_clean_after_a_crash)
{
    load_table();
    delete_each(tids + 10 * PER_PAGE, ROWS - 10 * PER_PAGE, 1);
    tide_vacuum_options options = vacuum_options(true);
    options.no_truncate = true;
    EXPECT_OK(tide_vacuum(db.table, &options, &stats));
    EXPECT(stats.pages_truncated == 0 && table_pages() >= PAGES);
    tide_txn *txn = begin();
    tide_scan *scan;
    EXPECT_OK(tide_scan_begin(txn, db.table, &scan));
    EXPECT(vacuum(false).pages_truncated >= PAGES - 10 && table_pages() == 10);
    size_t count = 0;
    for (const tide_row *row = NULL; tide_scan_next(scan, &row) == 0 && row;)
        count++;
    EXPECT_EQUAL(count, 10 * PER_PAGE);
    tide_scan_end(scan);
    commit(txn);

    /* A stale bit in the map would hide the new pages' dead rows from vacuum. */
    db_crash(SIM_LOSE_ALL);
    EXPECT_EQUAL(table_pages(), 10);
    load(ROWS, ROW_BYTES, tids);
    delete_each(tids, ROWS, 1);
    EXPECT_EQUAL(vacuum(false).tids_freed, ROWS);
    db_finish();
}

static bool insert_during_truncation(void *tid, const tide_vacuum_stats *progress)
{
    static int calls;
    if (progress->phase == TIDE_VACUUM_TRUNCATING && ++calls == 2) {
        tide_txn *txn = begin();
        *(tide_tid *)tid = insert(txn, 7, 5000);
        commit(txn);
    }
    return true;
}

TEST(a_row_that_arrives_while_the_tail_is_checked_is_kept)
{
    db_open();
    load(300, 5000, tids);
    delete_each(tids, 300, 1);
    tide_tid tid = {0};
    tide_vacuum_options options = vacuum_options(false);
    options.progress = insert_during_truncation;
    options.progress_context = &tid;
    EXPECT_OK(tide_vacuum(db.table, &options, &stats));
    tide_txn *txn = begin();
    EXPECT(fetch(txn, tid) == 7 && table_pages() == tid.block + 1 && stats.pages_truncated > 0);
    commit(txn);
    db_finish();
}
