/* tidepool bench wal */
#include "bench/wal/counters.h"

#include <pthread.h>

#define RECORD_HEADER_BYTES 24
#define LOG_BYTES           (256 * MIB) /* What each side keeps on disk, at most. */

static struct number_list thread_counts = {{1, 2, 16}, 3}, change_counts;

static const struct cli_option options[] = {
    {"threads", "N,...", "Log on this many threads or backends (default: 1,2,16)", parse_counts,
     &thread_counts},
    {"changes", "N,...", "Read back logs of these many page changes (default: 1,1000000)",
     parse_counts, &change_counts},
    {0},
};

static const struct workload {
    const char *name;
    enum operation operation;
    uint32_t record_bytes;
    uint32_t records; /* Shared among the workers, except for commits. */
} workloads[] = {
    {"append 64 B", OPERATION_APPEND, 64, 1000000},
    {"append 1 kB", OPERATION_APPEND, 1024, 100000},
    {"change a page", OPERATION_CHANGE, 8, 200000},
    {"commit", OPERATION_COMMIT, 64, 1000},
};

static const struct workload warm_up = {"warm-up", OPERATION_APPEND, 1024, 150000};

/* Whose log it is: ours, or a peer's. */
struct subject {
    const char *label;
    tide_store *store;
    tide_rel *rel;
    struct pg_cluster *cluster;
    struct pg_session *session;
};

/* What a subject has done so far, to check that each did the work. */
struct totals {
    uint64_t log_bytes, changes;
};

static struct trial *trial;
static const char *trial_path, *script_path;

/* ---- Our side ---- */

static uint64_t append(void *context, const char *data, uint32_t bytes)
{
    const struct subject *ours = context;
    tide_lsn lsn = 0;
    must(tide_store_append(ours->store, TIDE_WAL_FIRST_CUSTOM, 0, data, bytes, TIDE_COMMIT_NO_WAIT,
                           &lsn));
    return lsn;
}

static uint64_t change_page(void *context, uint32_t block)
{
    const struct subject *ours = context;
    return counters_add(ours->store, ours->rel, block);
}

static void flush(void *context, uint64_t lsn)
{
    const struct subject *ours = context;
    must(tide_store_flush(ours->store, lsn));
}

static void *work(void *ours)
{
    static const struct side side = {append, change_page, flush};
    if (!trial_work(trial, &side, ours))
        die("the other threads did not start");
    return NULL;
}

static void open_ours(struct subject *ours)
{
    tide_store_options store = counters_options();
    ours->label = "tidepool";
    must(tide_store_open(scratch_file("wal-store"), &store, &ours->store));
    ours->rel = counters_create(ours->store);
}

static struct totals checkpoint_ours(const struct subject *ours)
{
    tide_store_stats stats;
    tide_store_get_stats(ours->store, &stats);
    struct totals totals = {stats.end_lsn, counters_sum(ours->store)};
    must(tide_pool_checkpoint(tide_store_pool(ours->store)));
    return totals;
}

static void run_ours(struct subject *ours)
{
    pthread_t threads[TRIAL_MAX_WORKERS];
    uint32_t count = trial->workers;
    for (uint32_t i = 0; i < count; i++) {
        if ((errno = pthread_create(&threads[i], NULL, work, ours)))
            die("cannot start a thread: %m");
    }
    for (uint32_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* ---- PostgreSQL's side ---- */

static void open_peer(struct subject *peer, const struct postgres *postgres, size_t number)
{
    peer->label = postgres->label;
    peer->cluster = pg_create(postgres, scratch_file("wal-peer-%zu", number), NULL);
    pg_set(peer->cluster, "fsync=%s", pool_settings.no_sync ? "off" : "on");
    pg_set(peer->cluster, "wal_buffers=16MB");
    pg_set(peer->cluster, "wal_writer_delay=1ms");
    pg_set(peer->cluster, "min_wal_size=512MB");
    pg_start(peer->cluster);
    peer->session = pg_connect(peer->cluster);
    pg_query(peer->session, "create table pages ()");
    pg_load_extension(
        peer->session, "bench/wal/wal_extension.c",
        WORDS("wal_work(regclass, text) returns void", "wal_count_changes(regclass) returns int8"));
}

static struct totals checkpoint_peer(const struct subject *peer)
{
    struct totals totals = {
        (uint64_t)pg_number(peer->session, "select pg_current_wal_flush_lsn() - '0/0'"),
        (uint64_t)pg_number(peer->session, "select wal_count_changes('pages')"),
    };
    pg_query(peer->session, "checkpoint");
    return totals;
}

static void run_peer(const struct subject *peer)
{
    pg_run(peer->cluster, WORDS("pgbench", "--no-vacuum", "--transactions=1", "--protocol=extended",
                                format_text("--client=%u", trial->workers), "--file", script_path,
                                "--define", format_text("trial=%s", trial_path)));
}

/* ---- Both ---- */

static struct totals checkpoint(const struct subject *subject)
{
    return subject->store ? checkpoint_ours(subject) : checkpoint_peer(subject);
}

/* Returns nanoseconds for each record. A checkpoint first leaves segments to reuse. */
static double run_trial(struct subject *subject, const struct workload *workload, uint32_t workers)
{
    uint32_t records = workload->records / (bench.is_quick ? 50 : 1);
    uint32_t records_each =
        MAX(records / (workload->operation == OPERATION_COMMIT ? 1 : workers), 1);
    *trial = (struct trial){.operation = workload->operation,
                            .record_bytes = workload->record_bytes,
                            .workers = workers,
                            .records_each = records_each};
    struct totals before = checkpoint(subject);
    if (subject->store)
        run_ours(subject);
    else
        run_peer(subject);
    struct totals after = checkpoint(subject);

    uint64_t done = (uint64_t)records_each * workers;
    if (after.log_bytes - before.log_bytes <
            done * (RECORD_HEADER_BYTES + workload->record_bytes) ||
        after.changes - before.changes != (workload->operation == OPERATION_CHANGE ? done : 0))
        die("%s did not do all the work of \"%s\"", subject->label, workload->name);
    return (double)(trial->clock.end_ns - trial->clock.start_ns) / (double)done;
}

static void close_subject(const struct subject *subject)
{
    if (subject->store) {
        must(tide_store_close(subject->store));
        return;
    }
    pg_disconnect(subject->session);
    pg_stop(subject->cluster);
}

static struct subject subjects[1 + LENGTH_OF(bench.peers)];
static size_t subject_count;

static void open_subjects(void)
{
    static const char script[] = "select wal_work('pages', :trial);\n";
    trial_path = pg_shared_file("wal-trial");
    script_path = pg_shared_file("wal-script");
    write_file(script_path, script, strlen(script));
    if (!(trial = map_shared_file(trial_path, sizeof *trial)))
        die("cannot map %s: %m", trial_path);
    open_ours(&subjects[subject_count++]);
    for (size_t i = 0; i < bench.peer_count; i++)
        open_peer(&subjects[subject_count++], bench.peers[i], i);
    /* The first log goes to new segments, which cost more than reused ones. */
    for (size_t i = 0; i < subject_count; i++)
        run_trial(&subjects[i], &warm_up, 1);
}

static void run_case(struct table *table, const struct workload *workload, uint32_t workers)
{
    const char *name =
        format_text("%s, %u thread%s", workload->name, workers, workers == 1 ? "" : "s");
    if (!bench_wants(name))
        return;
    const char *shortage =
        subject_count ? NULL : bench_shortage(0, LOG_BYTES * (1 + bench.peer_count));
    if (shortage) {
        cell_skip(bench_cell(table, name, "tidepool"), shortage);
        return;
    }
    if (!subject_count)
        open_subjects();
    for (unsigned run = 0; run < bench_runs(5); run++) {
        for (struct subject *subject = subjects; subject < subjects + subject_count; subject++) {
            progress("wal: %s: %s", name, subject->label);
            struct cell *cell = bench_cell(table, name, subject->label);
            double ns = run_trial(subject, workload, workers);
            cell_add(cell, workload->operation == OPERATION_COMMIT ? ns / 1000 : ns);
            cell_parameter(cell, "threads", workers);
        }
    }
}

static int run_wal(const char *const *operands)
{
    (void)operands;
    for (size_t i = 0; i < thread_counts.count; i++) {
        if (thread_counts.items[i] > TRIAL_MAX_WORKERS)
            die_usage("--threads can be at most %u", TRIAL_MAX_WORKERS);
    }
    struct table *appends =
        bench_table("ns", "Logging, for each record, with one flush at the end");
    struct table *commits = bench_table("us", "Durable commits of 64 B, for each commit");
    for (size_t i = 0; i < LENGTH_OF(workloads); i++) {
        for (size_t j = 0; j < thread_counts.count; j++)
            run_case(workloads[i].operation == OPERATION_COMMIT ? commits : appends, &workloads[i],
                     (uint32_t)thread_counts.items[j]);
    }
    table_note(appends, "Times are by the clock, over the records of all threads.");
    if (bench.peer_count)
        table_note(appends, "PostgreSQL calls XLogInsert, GenericXLogFinish and XLogFlush in its "
                            "backends, with wal_buffers=16MB and wal_writer_delay=1ms.");
    while (subject_count)
        close_subject(&subjects[--subject_count]);

    struct table *reading = bench_table("ms", "Reading a store's log back");
    if (!change_counts.count)
        change_counts = NUMBERS(1, bench.is_quick ? 10000 : 1000000);
    for (size_t i = 0; i < change_counts.count; i++)
        time_reading(reading, change_counts.items[i]);
    if (bench_first_peer(PG_FORMAT_MAJOR))
        table_note(reading, "PostgreSQL reads the same log, with pg_waldump --quiet.");
    return 0;
}

SUITE(wal, .summary = "Append to the log, change pages, commit, and read it back",
      .options = {options}, .run = run_wal)
