/* PostgreSQL checks our vacuum of its tables, and reads our own tables and log. */
#include "bench/harness/postgres.h"
#include "bench/table/oracle.h"
#include "tests/table/fixture.h"

static const char history[] =
    "create extension amcheck; create extension pageinspect; create extension pg_visibility;"
    "create extension pg_freespacemap;"
    "create table t (id int primary key, kind int, token uuid, n int, note text)"
    "    with (fillfactor = 80);"
    "create index on t (kind); create index on t (token);"
    "insert into t select x, x % 5, md5(x::text)::uuid, 0, repeat('n', x % 70)"
    "    from generate_series(1, 20000) x;"
    "vacuum (freeze) t;" /* Some pages stay all-visible. */
    "update t set n = 1 where id % 7 = 0 and id > 3000;"
    "update t set n = 2 where id % 14 = 0 and id > 3000;"
    "update t set kind = 9 where id % 11 = 0 and id > 3000;"
    "begin; update t set n = 3 where id % 13 = 0 and id > 3000;"
    "insert into t select -x, 1 from generate_series(1, 500) x; rollback;"
    "begin; savepoint s; delete from t where id % 17 = 0 and id > 3000; rollback to s;"
    "savepoint u; update t set n = 4 where id % 19 = 0 and id > 3000; commit;"
    "select from t where id % 23 = 0 and id > 3000 for update;"
    "delete from t where id % 3 = 0 and id > 3000 or id between 8000 and 11000 or id > 18000;"
    "delete from t where (ctid::text::point)[0] > 250;"
    "create table plain as select x from generate_series(1, 5000) x;"
    "delete from plain where x % 2 = 0 or x > 4000;";

static const char *const tables[] = {"t", "plain"};

/* What must be the same after either vacuum. */
static const char *const questions[] = {
    "select count(*), sum(hashtext(t::text || ctid)) from t",
    "select count(*), sum(hashtext(x::text || ctid)) from plain",
    "select pg_relation_size('t'), pg_relation_size('plain')",
    "select count(*), sum(hashtext((b, lp, lp_flags, lp_off)::text))"
    "    from generate_series(0, pg_relation_size('t') / 8192 - 1) b,"
    "        heap_page_items(get_raw_page('t', b)) where lp_flags <> 0",
    "select count(*), sum(hashtext(v::text)) from pg_visibility('t') v",
    "select count(*), sum(hashtext(v::text)) from pg_visibility('plain') v",
    "select sum(hashtext(f::text)) from pg_freespace('t') f",
    "set enable_seqscan = off; set enable_bitmapscan = off;"
    "select count(*), sum(hashtext(t::text)) from t where id > -1000;"
    "select count(*), sum(hashtext(t::text)) from t where kind >= 0;"
    "select count(*), sum(hashtext(t::text)) from t where token >= md5('')::uuid or token is null;"
    "select count(*) from t where kind >= 0",
    "select sum(coalesce(cardinality(tids), 1)) from pg_index, "
    "    generate_series(1, pg_relation_size(indexrelid) / 8192 - 1) b,"
    "    bt_page_items(get_raw_page(indexrelid::regclass::text, b))"
    "    where indrelid = 't'::regclass and dead is not null",
};

static const char complaints[] =
    "select * from verify_heapam('t'); select * from verify_heapam('plain');"
    "select * from pg_check_visible('t'); select * from pg_check_frozen('t');"
    "select * from pg_check_visible('plain'); select * from pg_check_frozen('plain');"
    "select 1 from pg_index where indrelid = 't'::regclass"
    "    and bt_index_parent_check(indexrelid, true, true, true) is null";

static struct pg_cluster *create_cluster(void)
{
    scratch_parent_option = scratch_path("");
    struct pg_cluster *cluster = pg_create(pg_find(postgres_bindir()), scratch_file("data"), NULL);
    pg_set(cluster, "fsync=off");
    pg_set(cluster, "max_prepared_transactions=1");
    return cluster;
}

static const char *run_script(struct pg_cluster *cluster, const char *script)
{
    pg_start(cluster);
    struct pg_session *session = pg_connect(cluster);
    const char *answer = pg_query(session, "%s", script);
    pg_disconnect(session);
    pg_stop(cluster);
    return answer;
}

static void mark_as_scratch(const struct pg_cluster *cluster)
{
    write_file(format_text("%s/" ORACLE_MARKER, cluster->dir), "", 0);
}

static tide_rel *open_next(tide_pool *pool, char **numbers)
{
    tide_rel *rel;
    tide_relid id = {TIDE_DEFAULT_TABLESPACE, 5, (uint32_t)strtoul(*numbers, numbers, 10)};
    EXPECT_OK(tide_rel_open(pool, id, &rel));
    return rel;
}

/* A line for each table: its relfrozenxid, its file, and the files of all its indexes. */
static const char *describe_tables(void)
{
    return format_text("select concat_ws(' ', relfrozenxid, relfilenode,"
                       "    (select string_agg(pg_relation_filenode(indexrelid)::text, ' ')"
                       "        from pg_index where indrelid = c.oid))"
                       "    from pg_class c where relname in ('%s', '%s')",
                       tables[0], tables[1]);
}

static void vacuum_tables(const char *dir, char *lines, tide_vacuum_options options)
{
    struct oracle *oracle;
    EXPECT_OK(oracle_open(dir, 128, &oracle));
    for (char *line; (line = strsep(&lines, "\n"));) {
        uint32_t frozen_xid = (uint32_t)strtoul(line, &line, 10);
        tide_rel *heap = open_next(oracle_pool(oracle), &line);
        tide_pg_btree btrees[3] = {0};
        tide_index indexes[3];
        options.indexes = indexes;
        for (options.index_count = 0; *line; options.index_count++) {
            size_t i = options.index_count;
            btrees[i] = (tide_pg_btree){.rel = open_next(oracle_pool(oracle), &line)};
            indexes[i] = (tide_index){tide_pg_btree_remove, &btrees[i]};
        }
        tide_vacuum_stats stats;
        EXPECT_OK(oracle_vacuum(oracle, heap, frozen_xid, &options, &stats));
        EXPECT(stats.versions_removed > 100 && stats.pages_truncated > 0);
        EXPECT(options.index_count == 0 || (stats.pages_skipped > 0 && btrees[1].tids_removed > 0));
    }
    EXPECT_OK(oracle_close(oracle, false));
}

POSTGRES_TEST_ROUNDS(our_vacuum_of_postgres_tables_equals_its_own, 2)
{
    bool should_freeze = test_round == 1;
    struct pg_cluster *theirs = create_cluster();
    (void)run_script(theirs, history);
    char *lines = format_text("%s", run_script(theirs, describe_tables()));
    struct pg_cluster *ours = pg_copy(theirs, scratch_file("ours"));
    mark_as_scratch(ours);
    tide_vacuum_options options = vacuum_options(should_freeze);
    options.budget_bytes = should_freeze ? 2000 : options.budget_bytes;
    vacuum_tables(ours->dir, lines, options);
    pg_hand_over(ours->dir);

    pg_start(theirs);
    pg_start(ours);
    struct pg_session *expected = pg_connect(theirs), *actual = pg_connect(ours);
    /* With a log, PostgreSQL also freezes any page of which it writes an image anyway. */
    pg_query(expected, "vacuum (freeze %d, index_cleanup on) t, plain", should_freeze);
    ck_assert_str_eq(pg_query(actual, "%s", complaints), "");
    for (size_t i = 0; i < LENGTH_OF(questions); i++) {
        const char *question = questions[i];
        if (!should_freeze && strstr(question, "pg_visibility"))
            question = "select sum(hashtext((blkno, all_visible)::text)) from pg_visibility('t')";
        const char *answer = pg_query(expected, "%s", question);
        if (strcmp(pg_query(actual, "%s", question), answer) != 0)
            FAIL("%s\ngives %s, not %s", question, pg_query(actual, "%s", question), answer);
    }
    pg_query(actual, "insert into t select x, 2 from generate_series(30001, 40000) x; vacuum t");
    ck_assert_str_eq(pg_query(actual, "%s", complaints), "");
}

POSTGRES_TEST(only_a_quiet_scratch_cluster_is_opened)
{
    struct pg_cluster *cluster = create_cluster();
    struct oracle *oracle;
    EXPECT_ERROR(oracle_open(cluster->dir, 64, &oracle), -EINVAL, "scratch");
    mark_as_scratch(cluster);
    (void)run_script(cluster, "begin; create table t (); prepare transaction 'p'");
    EXPECT_ERROR(oracle_open(cluster->dir, 64, &oracle), -EINVAL, "prepared");
    pg_start(cluster);
    pg_crash(cluster);
    EXPECT_ERROR(oracle_open(cluster->dir, 64, &oracle), -EINVAL, "cleanly");
}

static void log_every_kind(void)
{
    tide_tid tids[400];
    load(LENGTH_OF(tids), 100, tids);
    tide_txn *txn = begin();
    tide_tid added = insert(txn, 1, 100);
    EXPECT_OK(update(txn, &added, 2, 100, TIDE_UPDATE_SAME_KEYS));
    EXPECT_OK(update(txn, &tids[0], 3, 1000, 0));
    commit(txn);
    EXPECT_EQUAL(count_rows(), 401);
    delete_each(tids + 1, 100, 2);
    txn = begin();
    for (int i = 0; i < 5; i++)
        (void)insert(txn, 4, 8000);
    tide_txn_abort(txn);
    EXPECT(vacuum(true).pages_truncated >= 5);
    delete_each(tids + 200, 1, 1);
}

POSTGRES_TEST(pageinspect_and_pg_waldump_read_our_tables_and_records)
{
    struct pg_cluster *cluster = create_cluster();
    db.dir = scratch_file("store");
    db_open();
    tide_store_stats start, end;
    tide_store_get_stats(db.store, &start);
    log_every_kind();
    tide_store_get_stats(db.store, &end);
    size_t rows = count_rows();
    db_finish();
    pg_hand_over(db.dir);

    const char *dump =
        pg_run(cluster, WORDS("pg_waldump", "-p", format_text("%s/pg_wal", db.dir), "-s",
                              format_text(TIDE_LSN_FORMAT, TIDE_LSN_ARGS(start.end_lsn)), "-e",
                              format_text(TIDE_LSN_FORMAT, TIDE_LSN_ARGS(end.end_lsn))));
    const char *const phrases[] = {
        "MULTI_INSERT+INIT ntuples: 61",
        "desc: INSERT off: 35",
        "HOT_UPDATE old_xmax: 4",
        "desc: UPDATE old_xmax: 4, old_off: 1",
        "DELETE xmax: 5",
        "COMMIT 20",
        "ABORT 20",
        "PRUNE_ON_ACCESS",
        "PRUNE_VACUUM_SCAN",
        "nplans: 1, nredirected: 0, ndead: 30",
        "PRUNE_VACUUM_CLEANUP",
        "VISIBLE snapshotConflictHorizon: 6, flags: 0x03",
        "blkref #1: rel 1663/5/7 fork vm",
    };
    for (size_t i = 0; i < LENGTH_OF(phrases); i++) {
        if (!strstr(dump, phrases[i]))
            FAIL("pg_waldump did not print \"%s\"", phrases[i]);
    }
    const char *answer = run_script(
        cluster, format_text("create extension pageinspect;"
                             "with file as (select pg_read_binary_file(%s) bytes),"
                             "pages as (select b, substr(bytes, b * 8192 + 1, 8192) page"
                             "    from file, generate_series(0, length(bytes) / 8192 - 1) b)"
                             "select count(*) filter (where t_xmax = 0 and t_infomask & 768 = 768),"
                             "    count(*) filter (where lp_flags = 2), max(length(t_data)),"
                             "    bool_and(page_checksum(page, b) = (page_header(page)).checksum)"
                             "    from pages, heap_page_items(page)",
                             quote_text(format_text("%s/base/5/7", db.dir))));
    ck_assert_str_eq(answer, format_text("%zu|1|1000|t", rows));
}
