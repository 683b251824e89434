/* The list of tables, and the life of transaction ids. */
#include "access/xact_log.h"
#include "tests/table/fixture.h"

static tide_relid numbered(uint32_t number)
{
    return (tide_relid){TIDE_DEFAULT_TABLESPACE, 6, number};
}

static tide_tables_stats get_stats(void)
{
    tide_tables_stats stats;
    tide_tables_get_stats(db.tables, &stats);
    return stats;
}

static int expect_odd_numbers(void *next, const tide_table_info *info)
{
    if (info->id.database == 6) {
        EXPECT_EQUAL(info->id.number, *(uint32_t *)next);
        EXPECT_EQUAL(info->fillfactor, 10 + info->id.number % 90);
        *(uint32_t *)next += 2;
    }
    return 0;
}

TEST(creates_and_drops_outlast_a_crash)
{
    db_open();
    tide_table *table;
    for (uint32_t number = 1; number <= 500; number++) {
        tide_table_options options = TIDE_TABLE_OPTIONS_INIT;
        options.fillfactor = 10 + number % 90;
        EXPECT_OK(tide_table_create(db.tables, numbered(number), &options, &table));
        tide_table_close(table);
    }
    for (uint32_t number = 2; number <= 500; number += 2) {
        EXPECT_OK(tide_table_open(db.tables, numbered(number), &table));
        EXPECT_OK(tide_table_drop(table));
        tide_table_close(table);
    }
    db_crash(SIM_LOSE_ALL);
    uint32_t next = 1;
    EXPECT_OK(tide_tables_list(db.tables, expect_odd_numbers, &next));
    EXPECT(next == 501 && get_stats().table_count == 251);
    EXPECT_ERROR(tide_table_open(db.tables, numbered(500), &table), -ENOENT, "1663/6/500");
    EXPECT_ERROR(tide_table_create(db.tables, numbered(1), NULL, &table), -EEXIST, "1663/6/1");
    EXPECT_OK(tide_table_create(db.tables, numbered(500), NULL, &table));
    db_finish();
}

TEST(a_dropped_tables_handle_is_stale_even_if_it_is_made_again)
{
    db_open();
    tide_tid tid;
    load(1, 8, &tid);
    tide_table *old = db.table;
    EXPECT_OK(tide_table_drop(old));
    EXPECT_OK(tide_table_create(db.tables, TABLE_ID, NULL, &db.table));
    tide_txn *txn = begin();
    size_t bytes;
    EXPECT_ERROR(tide_row_insert(txn, old, "x", 1, NULL), -ESTALE, "");
    EXPECT_ERROR(tide_row_fetch(txn, old, tid, NULL, 0, &bytes), -ESTALE, "");
    EXPECT_ERROR(tide_vacuum(old, NULL, NULL), -ESTALE, "");
    EXPECT_ERROR(tide_table_drop(old), -ESTALE, "was dropped");
    commit(txn);
    EXPECT_EQUAL(count_rows(), 0);
    db_finish();
}

TEST(bad_options_and_other_relations_are_refused)
{
    db_open();
    tide_tables *tables;
    tide_table *table;
    tide_rel *rel;
    EXPECT_ERROR(tide_tables_open(db.store, NULL, &tables), -EBUSY, "already open");
    db.options.first_xid = 2;
    EXPECT_ERROR(tide_tables_open(db.store, &db.options, &tables), -EINVAL, "first_xid");
    db.options.max_xid_age = TIDE_MAX_XID_AGE + 1;
    EXPECT_ERROR(tide_tables_open(db.store, &db.options, &tables), -EINVAL, "max_xid_age");
    db.table_options.fillfactor = 101;
    EXPECT_ERROR(tide_table_create(db.tables, numbered(1), &db.table_options, &table), -EINVAL,
                 "fillfactor");
    EXPECT_OK(tide_rel_create(tide_store_pool(db.store), numbered(1), &rel));
    EXPECT_ERROR(tide_table_create(db.tables, numbered(1), NULL, &table), -EEXIST, "exists");
    EXPECT_ERROR(tide_table_open(db.tables, numbered(1), &table), -ENOENT, "no table");
    db_finish();
}

TEST(no_id_is_given_twice_across_a_close_or_a_crash)
{
    db_open();
    load(1, 8, NULL);
    db_close();
    db_open();
    EXPECT_EQUAL(get_stats().next_xid, 4);

    /* The row reaches the disk, and nothing says how its transaction ended. */
    tide_txn *txn = begin();
    tide_tid tid = insert(txn, 1, 8);
    EXPECT_OK(tide_pool_checkpoint(tide_store_pool(db.store)));
    sim_disk_cut_power(db.disk);
    tide_txn_abort(txn);
    db_crash(SIM_LOSE_ALL);
    EXPECT(get_stats().next_xid > 4);
    load(1, 8, NULL);
    txn = begin();
    EXPECT_EQUAL(fetch(txn, tid), NO_ROW);
    commit(txn);
    EXPECT_EQUAL(vacuum(false).tids_freed, 1);
    db_finish();
}

static int bump(tide_tid *tid, int64_t value)
{
    tide_txn *txn = begin();
    int error = update(txn, tid, value, 8, TIDE_UPDATE_SAME_KEYS);
    EXPECT_OK(tide_txn_commit(txn, TIDE_COMMIT_NO_WAIT));
    return error;
}

TEST(ids_wrap_and_writes_stop_until_vacuum_freezes)
{
    db.options.first_xid = UINT32_MAX - 2500;
    db.options.max_xid_age = 1000;
    db_open();
    tide_tid tids[2];
    load(2, 8, tids);
    int64_t value = 1;
    for (int round = 0; round < 6; round++) {
        int64_t start = value;
        while (get_stats().xids_left > 0)
            EXPECT_OK(bump(&tids[1], ++value));
        EXPECT(value - start >= 700);
        EXPECT_ERROR(bump(&tids[1], 0), -EOVERFLOW, "vacuum table 1663/5/7");
        EXPECT_EQUAL(get_stats().oldest_table.number, TABLE_ID.number);
        tide_txn *txn = begin();
        EXPECT(fetch(txn, tids[0]) == 0 && fetch(txn, tids[1]) == value);
        commit(txn);
        (void)vacuum(false);
    }
    EXPECT(get_stats().next_xid < 5000);
    EXPECT_OK(tide_store_flush(db.store, TIDE_LSN_ALL));
    db_crash(SIM_LOSE_ALL);
    tide_txn *txn = begin();
    EXPECT(fetch(txn, tids[0]) == 0 && fetch(txn, tids[1]) == value);
    commit(txn);
    db_finish();
}

TEST(pg_xact_is_trimmed_once_no_table_needs_it)
{
    db.options.first_xid = XACTS_PER_FILE - 2;
    db_open();
    tide_table *idle;
    EXPECT_OK(tide_table_create(db.tables, numbered(1), NULL, &idle));
    for (int i = 0; i < 5; i++)
        load(1, 8, NULL);
    EXPECT_OK(tide_pool_checkpoint(tide_store_pool(db.store)));
    EXPECT_EQUAL(vacuum(true).frozen_xid, XACTS_PER_FILE + 3);
    EXPECT(sim_disk_file_bytes(db.disk, "/db/pg_xact/0000") > 0);
    EXPECT_OK(tide_table_drop(idle));
    EXPECT(sim_disk_file_bytes(db.disk, "/db/pg_xact/0000") > 0);
    tide_table_close(idle);
    EXPECT_EQUAL(sim_disk_file_bytes(db.disk, "/db/pg_xact/0000"), -ENOENT);
    db_crash(SIM_LOSE_ALL);
    EXPECT_EQUAL(count_rows(), 5);
    db_finish();
}
