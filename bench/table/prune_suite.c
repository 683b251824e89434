/* `tidepool bench prune`: the prune routine, a scan that prunes, and the log that vacuum writes. */
#include "bench/table/prune_trial.h"
#include "bench/table/subjects.h"

#define BYTES_PER_ROW 400 /* Of memory, at most. */

static const struct shape {
    const char *name;
    uint32_t fillfactor;
    unsigned update_rounds;
    bool updates_all; /* Otherwise the first row of each page. */
} shapes[] = {
    {"one update a page", 100, 1, false},
    {"all updated four times", 25, 4, true},
};

struct contest {
    const struct shape *shape;
    size_t rows;
    uint64_t pool_bytes;
    struct table *routine, *scan, *records, *bytes;
};

static void add_figure(struct table *table, const struct contest *contest, const char *what,
                       const char *subject, double figure)
{
    cell_add(bench_cell(table, format_text("%s, %s", contest->shape->name, what), subject), figure);
}

static void add_log_figures(const struct contest *contest, const char *subject, double records,
                            double bytes, double pages)
{
    add_figure(contest->records, contest, "records", subject, records / pages);
    add_figure(contest->bytes, contest, "bytes", subject, bytes / pages);
}

static void check_rows(const struct contest *contest, const char *subject, size_t rows)
{
    if (rows != contest->rows)
        die("%s has %zu rows left of %zu", subject, rows, contest->rows);
}

/* ---- Our own table ---- */

/* An older transaction stays open meanwhile, so that nothing is pruned yet. */
static struct own_table make_own_table(const struct contest *contest)
{
    const struct shape *shape = contest->shape;
    struct own_table own = own_table_load(contest->pool_bytes, shape->fillfactor, contest->rows, 2);
    tide_txn *older, *txn;
    must(tide_txn_begin(own.tables, &older));
    for (uint16_t value = 1; value <= shape->update_rounds; value++) {
        must(tide_txn_begin(own.tables, &txn));
        for (tide_row *row = own.rows; row < own.rows + contest->rows; row++) {
            if (shape->updates_all || row->tid.offset == 1)
                must(tide_row_update(txn, own.table, &row->tid, &value, sizeof value,
                                     TIDE_UPDATE_SAME_KEYS));
        }
        must(tide_txn_commit(txn, 0));
    }
    tide_txn_abort(older);
    return own;
}

static size_t count_own_rows(const struct own_table *own)
{
    tide_txn *txn;
    tide_scan *scan;
    const tide_row *row;
    size_t count = 0;
    must(tide_txn_begin(own->tables, &txn));
    must(tide_scan_begin(txn, own->table, &scan));
    for (must(tide_scan_next(scan, &row)); row; must(tide_scan_next(scan, &row)))
        count++;
    tide_scan_end(scan);
    must(tide_txn_commit(txn, 0));
    return count;
}

/* A scan before the vacuum prunes each page with a record of its own. */
static void try_own_table(const struct contest *contest, bool scans_first)
{
    struct own_table own = make_own_table(contest);
    tide_store_stats before, after;
    tide_store_get_stats(own.store, &before);
    if (scans_first) {
        uint64_t start = now_ns();
        check_rows(contest, "tidepool", count_own_rows(&own));
        add_figure(contest->scan, contest, "scan", "tidepool", (double)(now_ns() - start) / 1e6);
    }
    tide_vacuum_options options = TIDE_VACUUM_OPTIONS_INIT;
    options.freeze_min_age = options.freeze_table_age = 0;
    tide_vacuum_stats stats;
    must(tide_vacuum(own.table, &options, &stats));
    check_rows(contest, "tidepool", stats.versions_frozen);
    tide_store_get_stats(own.store, &after);
    add_log_figures(contest, scans_first ? "separate" : "tidepool",
                    (double)(after.records - before.records),
                    (double)(after.end_lsn - before.end_lsn), stats.pages - stats.pages_truncated);
    own_table_remove(&own);
}

/* ---- PostgreSQL's ---- */

/* The last scan sets every hint bit, which is PostgreSQL's best case. */
static void make_peer_table(struct pg_session *session, const struct contest *contest,
                            const char *persistence)
{
    const struct shape *shape = contest->shape;
    pg_query(session,
             "drop table if exists t; create %s table t (v smallint) with (fillfactor = %u);"
             "insert into t select 0 from generate_series(1, %zu);"
             "begin; select txid_current(); prepare transaction 'older'",
             persistence, shape->fillfactor, contest->rows);
    for (unsigned round = 0; round < shape->update_rounds; round++)
        pg_query(session, "update t set v = v + 1 where %s",
                 shape->updates_all ? "true" : "(ctid::text::point)[1] = 1");
    pg_query(session, "select count(*) from t; commit prepared 'older'");
}

static void try_peer_table(struct pg_session *session, const struct pg_cluster *cluster,
                           const struct contest *contest)
{
    const char *label = cluster->postgres->label;
    make_peer_table(session, contest, "");
    add_figure(contest->scan, contest, "scan", label,
               time_query(session, "select count(*) from t"));
    check_rows(contest, label, (size_t)pg_number(session, "select count(*) from t"));
}

static void measure_peer_log(struct pg_session *session, const struct pg_cluster *cluster,
                             const struct contest *contest)
{
    make_peer_table(session, contest, "");
    const char *start = pg_query(session, "select pg_current_wal_insert_lsn()");
    const char *end = pg_query(session, "vacuum (freeze) t; select pg_current_wal_insert_lsn()");
    pg_query(session, "select pg_switch_wal()");
    const char *dump =
        pg_run(cluster, WORDS("pg_waldump", "-p", format_text("%s/pg_wal", cluster->dir), "-s",
                              start, "-e", end));
    size_t records = 0;
    for (; (dump = strstr(dump, "rmgr: ")); dump++)
        records++;
    add_log_figures(contest, cluster->postgres->label, (double)records,
                    pg_number(session, "select pg_wal_lsn_diff('%s', '%s')", end, start),
                    pg_number(session, "select pg_relation_size('t') / %u", PAGE_BYTES));
}

/* ---- The routine alone, on the same pages ---- */

struct call {
    struct oracle *oracle;
    tide_rel *heap;
    tide_buf buf;
    bool should_freeze;
};

static int prune(void *argument)
{
    struct call *call = argument;
    int removed = oracle_prune(call->oracle, call->heap, &call->buf, call->should_freeze);
    must(removed);
    return removed;
}

static struct prune_trial try_our_routine(struct call *call)
{
    struct prune_trial trial = {0};
    for (uint32_t block = 0, nblocks = pages_of(call->heap); block < nblocks; block++) {
        must(tide_buf_get(call->heap, TIDE_FORK_MAIN, block, TIDE_LATCH_CLEANUP, &call->buf));
        trial_prune(&trial, call->buf.page, prune, call);
        tide_buf_release(&call->buf);
    }
    return trial;
}

static void race_routines(const struct contest *contest, struct pg_session *session,
                          const char *label, struct call *call)
{
    const char *what = call->should_freeze ? "prune and freeze" : "prune";
    double pages = pages_of(call->heap);
    for (unsigned run = 0; run < bench_runs(9); run++) {
        struct prune_trial ours = try_our_routine(call);
        const char *theirs =
            pg_query(session, "select prune_trial('t', '%d')", call->should_freeze);
        char *rest;
        add_figure(contest->routine, contest, what, "tidepool", (double)ours.ns / pages);
        add_figure(contest->routine, contest, what, label, strtod(theirs, &rest) / pages);
        if (strcmp(rest, format_text(" %" PRIu64 " %u", ours.removed, ours.digest)) != 0)
            die("with %s, tidepool and %s prune the pages differently", contest->shape->name,
                label);
    }
}

static void try_routines(const struct contest *contest, struct pg_cluster *cluster, tide_relid id)
{
    struct pg_cluster *copy = pg_copy(cluster, format_text("%s-copy", cluster->dir));
    struct call call = {.oracle = open_peer_files(copy, contest->pool_bytes)};
    call.heap = open_cached(oracle_pool(call.oracle), id);
    struct pg_session *session = pg_single(cluster);
    pg_load_extension(session, "bench/table/prune_extension.c",
                      WORDS("prune_trial(regclass, bool) returns text"));
    race_routines(contest, session, cluster->postgres->label, &call);
    call.should_freeze = true;
    race_routines(contest, session, cluster->postgres->label, &call);
    pg_disconnect(session);
    must(oracle_close(call.oracle, true));
    remove_tree(copy->dir);
}

static void try_peer(const struct contest *contest, const struct postgres *peer)
{
    struct pg_cluster *cluster = peer_create(peer, contest->pool_bytes);
    pg_set(cluster, "full_page_writes=off");
    pg_start(cluster);
    struct pg_session *session = pg_connect(cluster);
    for (unsigned run = 0; run < bench_runs(3); run++)
        try_peer_table(session, cluster, contest);
    measure_peer_log(session, cluster, contest);
    make_peer_table(session, contest, "unlogged");
    tide_relid id = peer_relid(session, "t");
    pg_disconnect(session);
    pg_stop(cluster);
    if (peer->major == PG_FORMAT_MAJOR)
        try_routines(contest, cluster, id);
    remove_tree(cluster->dir);
}

/* ---- The suite ---- */

static int run_prune(const char *const *operands)
{
    (void)operands;
    struct contest contest = {.rows = rows_or(221000)};
    contest.pool_bytes = 16 * MIB + contest.rows * BYTES_PER_ROW;
    const char *rows = format_count(contest.rows);
    contest.routine =
        bench_table("ns", "The prune routine on a page that PostgreSQL made, unlogged");
    contest.scan = bench_table("ms", "A scan of %s two-byte rows that prunes and logs", rows);
    contest.records = bench_table("records", "Log records for each page of a freezing vacuum");
    contest.bytes = bench_table("bytes", "Log bytes for each page of a freezing vacuum");
    table_note(contest.routine, "This table needs PostgreSQL 18. Each page is in the CPU's cache, "
                                "with all its hint bits set.");
    table_note(contest.scan, "PostgreSQL runs count(*), so its time includes its executor.");
    table_note(contest.bytes,
               "separate prunes with one record and freezes with another. Both "
               "tables count the record that marks a page all-visible, and no heap images.");
    table_compare(contest.records, "separate", "tidepool");
    table_compare(contest.bytes, "separate", "tidepool");
    const char *shortage = bench_shortage(2 * contest.pool_bytes, 8 * contest.pool_bytes);
    for (contest.shape = shapes; contest.shape < shapes + LENGTH_OF(shapes); contest.shape++) {
        if (!bench_wants(contest.shape->name))
            continue;
        if (shortage) {
            cell_skip(bench_cell(contest.scan, contest.shape->name, "tidepool"), shortage);
            continue;
        }
        progress("prune: %s", contest.shape->name);
        try_own_table(&contest, false);
        for (unsigned run = 0; run < bench_runs(3); run++)
            try_own_table(&contest, true);
        for (size_t i = 0; i < bench.peer_count; i++)
            try_peer(&contest, bench.peers[i]);
    }
    return 0;
}

SUITE(prune, .summary = "Prune and freeze heap pages, and count the log that it takes",
      .options = {row_options}, .run = run_prune)
