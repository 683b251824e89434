#include "tests/table/fixture.h"

#include <string.h>

TEST(a_transaction_sees_its_snapshot_and_its_own_changes)
{
    db_open();
    tide_tid tids[3];
    load(3, 20, tids);
    tide_txn *reader = begin();
    tide_txn *writer = begin();
    tide_tid added = insert(writer, 30, 20);
    tide_tid moved = tids[1];
    EXPECT_OK(update(writer, &tids[0], 10, 20, TIDE_UPDATE_SAME_KEYS));
    EXPECT_OK(update(writer, &moved, 11, 20, 0));
    EXPECT_OK(tide_row_delete(writer, db.table, tids[2]));
    EXPECT(same_tid(tids[0], (tide_tid){0, 1}) && !same_tid(moved, tids[1]));
    EXPECT(fetch(writer, tids[0]) == 10 && fetch(writer, moved) == 11);
    EXPECT(fetch(writer, tids[1]) == NO_ROW && fetch(writer, tids[2]) == NO_ROW);

    tide_txn *overlapping = begin();
    commit(writer);
    (void)vacuum(true);
    for (int i = 0; i < 3; i++)
        EXPECT(fetch(reader, tids[i]) == i && fetch(overlapping, tids[i]) == i);
    EXPECT(fetch(reader, added) == NO_ROW && fetch(overlapping, moved) == NO_ROW);
    EXPECT_ERROR(tide_tables_close(db.tables), -EBUSY, "2 transactions");
    commit(reader);
    commit(overlapping);

    tide_txn *later = begin();
    EXPECT(fetch(later, tids[0]) == 10 && fetch(later, added) == 30);
    const tide_tid nowhere[] = {{0, 0}, {0, 5}, {0, 60000}, {1, 1}, {UINT32_MAX, 1}};
    for (size_t i = 0; i < LENGTH_OF(nowhere); i++)
        EXPECT_ERROR(tide_row_delete(later, db.table, nowhere[i]), -ENOENT, "no row");
    commit(later);
    db_finish();
}

TEST(the_second_writer_of_a_row_gets_a_conflict)
{
    db_open();
    tide_tid tid;
    load(1, 8, &tid);
    tide_txn *first = begin(), *second = begin(), *third = begin();
    EXPECT_OK(update(first, &tid, 1, 8, TIDE_UPDATE_SAME_KEYS));
    EXPECT_ERROR(update(second, &tid, 2, 8, 0), -EAGAIN, "write conflict");
    tide_txn_abort(first);
    EXPECT_OK(update(second, &tid, 2, 8, TIDE_UPDATE_SAME_KEYS));
    commit(second);
    EXPECT_ERROR(tide_row_delete(third, db.table, tid), -EAGAIN, "(0,1)");
    EXPECT_EQUAL(fetch(third, tid), 0);
    commit(third);
    db_finish();
}

TEST(rows_may_be_empty_or_fill_a_page_but_no_more)
{
    static uint8_t data[TIDE_MAX_ROW_BYTES + 1];
    db.table_options.fillfactor = 10;
    db_open();
    tide_txn *txn = begin();
    tide_tid empty, full = insert(txn, 5, TIDE_MAX_ROW_BYTES);
    size_t bytes;
    EXPECT_OK(tide_row_insert(txn, db.table, NULL, 0, &empty));
    EXPECT_OK(tide_row_update(txn, db.table, &empty, NULL, 0, TIDE_UPDATE_SAME_KEYS));
    EXPECT_OK(tide_row_fetch(txn, db.table, empty, NULL, 0, &bytes));
    EXPECT_EQUAL(bytes, 0);
    EXPECT_ERROR(tide_row_fetch(txn, db.table, full, data, 100, &bytes), -EMSGSIZE, "only 100");
    EXPECT_EQUAL(bytes, TIDE_MAX_ROW_BYTES);

    tide_row rows[] = {{.data = data, .bytes = 1}, {.data = data, .bytes = sizeof data}};
    EXPECT_ERROR(tide_row_insert(txn, db.table, data, sizeof data, NULL), -EMSGSIZE, "8137 bytes");
    EXPECT_ERROR(tide_row_insert_many(txn, db.table, rows, 2), -EMSGSIZE, "too large");
    EXPECT_ERROR(tide_row_update(txn, db.table, &full, data, SIZE_MAX, 0), -EMSGSIZE, "too large");
    EXPECT_ERROR(tide_row_update(txn, db.table, &full, data, 1, 2), -EINVAL, "flags");
    EXPECT_OK(update(txn, &full, 6, TIDE_MAX_ROW_BYTES, TIDE_UPDATE_SAME_KEYS));
    commit(txn);
    db_crash(SIM_LOSE_ALL);
    txn = begin();
    EXPECT_EQUAL(fetch(txn, full), 6);
    commit(txn);
    EXPECT_EQUAL(count_rows(), 2);
    db_finish();
}

TEST(a_page_takes_as_many_empty_rows_as_it_has_slots)
{
    static tide_row rows[2 * TIDE_HEAP_MAX_SLOTS];
    db_open();
    tide_txn *txn = begin();
    EXPECT_OK(tide_row_insert_many(txn, db.table, rows, LENGTH_OF(rows)));
    commit(txn);
    EXPECT(same_tid(rows[LENGTH_OF(rows) - 1].tid, (tide_tid){1, TIDE_HEAP_MAX_SLOTS}));
    EXPECT_EQUAL(count_rows(), LENGTH_OF(rows));
    db_finish();
}

TEST_ROUNDS(inserts_leave_the_fillfactors_reserve, 2)
{
    db.table_options.fillfactor = 50;
    db_open();
    tide_tid tids[64] = {0};
    tide_txn *txn = begin();
    for (size_t i = 0; test_round == 0 && i < LENGTH_OF(tids); i++)
        tids[i] = insert(txn, 0, 100);
    commit(txn);
    if (test_round == 1)
        load(LENGTH_OF(tids), 100, tids);
    EXPECT(same_tid(tids[29], (tide_tid){0, 30}) && same_tid(tids[30], (tide_tid){1, 1}));
    db_finish();
}

TEST(hot_updates_go_on_for_ever_without_vacuum)
{
    db.table_options.fillfactor = 90;
    db_open();
    tide_tid tids[200];
    load(LENGTH_OF(tids), 60, tids);
    uint32_t pages = table_pages();
    struct random random = random_stream(0);
    for (int64_t step = 0; step < 5000; step++) {
        tide_txn *txn = begin();
        tide_tid *tid = &tids[random_below(&random, LENGTH_OF(tids))];
        EXPECT_OK(update(txn, tid, step, 60, TIDE_UPDATE_SAME_KEYS));
        EXPECT_EQUAL(fetch(txn, *tid), step);
        EXPECT_OK(tide_txn_commit(txn, TIDE_COMMIT_NO_WAIT));
    }
    EXPECT_EQUAL(table_pages(), pages);
    EXPECT_EQUAL(index_size(), LENGTH_OF(tids));
    db_finish();
}

TEST(a_read_prunes_a_full_page_unless_someone_pins_it)
{
    db_open();
    tide_tid tids[100];
    load(LENGTH_OF(tids), 100, tids);
    tide_tid doomed[] = {tids[0], tids[99]};
    delete_each(doomed, 2, 1);
    tide_buf full, roomy;
    EXPECT_OK(tide_buf_get(tide_table_rel(db.table), TIDE_FORK_MAIN, 0, TIDE_LATCH_PIN, &full));
    EXPECT_EQUAL(count_rows(), 98);
    EXPECT_EQUAL(tide_lp_get_state(*tide_page_lp(full.page, 1)), TIDE_LP_NORMAL);
    tide_buf_release(&full);

    EXPECT_EQUAL(count_rows(), 98);
    EXPECT_OK(tide_buf_get(tide_table_rel(db.table), TIDE_FORK_MAIN, 0, TIDE_LATCH_PIN, &full));
    EXPECT_OK(tide_buf_get(tide_table_rel(db.table), TIDE_FORK_MAIN, 1, TIDE_LATCH_PIN, &roomy));
    EXPECT_EQUAL(tide_lp_get_state(*tide_page_lp(full.page, 1)), TIDE_LP_DEAD);
    EXPECT_EQUAL(tide_lp_get_state(*tide_page_lp(roomy.page, tids[99].offset)), TIDE_LP_NORMAL);
    tide_buf_release(&full);
    tide_buf_release(&roomy);
    db_finish();
}

TEST_ROUNDS(a_scan_does_not_meet_the_changes_made_during_it, 4)
{
    enum {
        ROWS = 500
    };
    db.table_options.fillfactor = 60;
    db_open();
    tide_tid tids[ROWS];
    tide_txn *txn = begin();
    for (int i = 0; i < ROWS; i++)
        tids[i] = insert(txn, i, 50);
    if (test_round % 2 == 1) {
        commit(txn);
        txn = begin();
    }
    for (int64_t base = 0; base < 3000; base += 1000) {
        tide_scan *scan;
        const tide_row *row;
        int64_t sum = 0;
        EXPECT_OK(
            (test_round < 2 ? tide_scan_begin : tide_scan_begin_in_place)(txn, db.table, &scan));
        for (int i = ROWS - 1; i >= 0; i--) { /* So half are changed ahead of the scan. */
            EXPECT_OK(tide_scan_next(scan, &row));
            sum += value_of(row->data, row->bytes) - base;
            unsigned flags = i % 2 ? TIDE_UPDATE_SAME_KEYS : 0;
            EXPECT_OK(update(txn, &tids[i], -5, 50, flags));
            EXPECT_OK(update(txn, &tids[i], base + 1000 + i, 50, flags));
        }
        EXPECT_OK(tide_scan_next(scan, &row));
        EXPECT(!row && sum == ROWS * (ROWS - 1) / 2);
        tide_scan_end(scan);
    }
    commit(txn);
    db_finish();
}

/* Scans a table whose first page has only just become prunable, and stops at its last row. */
static const tide_row *stop_on_prunable_page(tide_txn **txn, tide_scan **scan, bool is_in_place)
{
    tide_tid tids[8];
    db_open();
    load(LENGTH_OF(tids), 2000, tids);
    tide_txn *older = begin();
    delete_each(tids, 1, 1);
    *txn = begin();
    EXPECT_OK((is_in_place ? tide_scan_begin_in_place : tide_scan_begin)(*txn, db.table, scan));
    const tide_row *row;
    for (int i = 1; i <= 3; i++)
        EXPECT_OK(tide_scan_next(*scan, &row));
    commit(older);
    return row;
}

TEST_ROUNDS(only_a_scan_in_place_holds_its_page_and_only_until_it_moves_on, 2)
{
    tide_txn *txn;
    tide_scan *scan;
    bool is_in_place = test_round == 1;
    const tide_row *row = stop_on_prunable_page(&txn, &scan, is_in_place);
    tide_vacuum_stats stats = vacuum(false);
    EXPECT(stats.pages_pinned == is_in_place && stats.versions_removed == !is_in_place);
    EXPECT_EQUAL(value_of(row->data, row->bytes), 3);

    EXPECT_OK(tide_scan_next(scan, &row));
    EXPECT_EQUAL(vacuum(false).versions_removed, is_in_place);
    EXPECT_EQUAL(value_of(row->data, row->bytes), 4);
    tide_scan_end(scan);
    commit(txn);
    db_finish();
}

TEST(a_row_scanned_in_place_outlives_its_table)
{
    tide_txn *txn;
    tide_scan *scan;
    const tide_row *row = stop_on_prunable_page(&txn, &scan, true);
    EXPECT_OK(tide_table_drop(db.table));
    EXPECT_EQUAL(value_of(row->data, row->bytes), 3);
    EXPECT_ERROR(tide_scan_next(scan, &row), -ESTALE, "dropped");
    tide_scan_end(scan);
    commit(txn);
    db_finish();
}

TEST(a_bulk_insert_extends_ahead_but_by_no_more_than_it_fills)
{
    static uint8_t data[2000];
    tide_row rows[4 * 20];
    for (size_t i = 0; i < LENGTH_OF(rows); i++)
        rows[i] = (tide_row){.data = data, .bytes = sizeof data};
    db_open();
    struct sim_watch *growth =
        SIM_RULE(db.disk, .calls = SIM_ALLOCATE | SIM_RESIZE, .path = "*/5/7", .is_lasting = true);
    tide_txn *txn = begin();
    EXPECT_OK(tide_row_insert_many(txn, db.table, rows, LENGTH_OF(rows)));
    commit(txn);
    EXPECT_EQUAL(table_pages(), rows[LENGTH_OF(rows) - 1].tid.block + 1);
    EXPECT(sim_watch_hits(growth) <= 2);
    db_finish();
}

TEST(a_bulk_insert_that_stops_half_way_cannot_commit)
{
    static uint8_t data[4000];
    tide_row rows[300]; /* More than one extension's worth. */
    for (size_t i = 0; i < LENGTH_OF(rows); i++)
        rows[i] = (tide_row){.data = data, .bytes = sizeof data};
    db_open();
    SIM_RULE(db.disk, .calls = SIM_ALLOCATE | SIM_RESIZE, .path = "*/5/7", .skip = 1,
             .error = -ENOSPC);
    tide_txn *txn = begin();
    EXPECT_ERROR(tide_row_insert_many(txn, db.table, rows, LENGTH_OF(rows)), -ENOSPC, "5/7");
    EXPECT_ERROR(tide_txn_commit(txn, 0), -ECANCELED, "bulk insert");
    EXPECT_EQUAL(count_rows(), 0);
    db_finish();
}

TEST(a_commit_that_the_log_fails_stays_unseen)
{
    db_open();
    tide_txn *txn = begin();
    (void)insert(txn, 1, 8);
    SIM_RULE(db.disk, .calls = SIM_SYNC, .path = "*/pg_wal/*", .error = -EIO);
    EXPECT_ERROR(tide_txn_commit(txn, 0), -EIO, "pg_wal");
    EXPECT_EQUAL(count_rows(), 0);
    db_crash(SIM_LOSE_ALL);
    db_finish();
}
