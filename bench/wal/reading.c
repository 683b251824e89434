/* The other half of `bench wal`: all that reads a store's log back. */
#include "bench/wal/counters.h"

#include <tidepool/standby.h>

#define BYTES_PER_CHANGE 64 /* Of log, at most. */

/* A crashed store, and a base copy of it from before its changes. */
struct crash {
    const char *dir, *wal_dir, *copy_dir;
    uint64_t changes, records;
    tide_lsn start_lsn, last_lsn;
    tide_store_options options;
    tide_standby_options standby;
};

static void add_time(struct table *table, const char *name, const char *subject, uint64_t start_ns)
{
    double ms = (double)(now_ns() - start_ns) / 1e6;
    if (bench_wants(name))
        cell_add(bench_cell(table, name, subject), ms);
}

static void make_crash(struct crash *crash)
{
    tide_store *store;
    tide_store_stats before, after;
    must(tide_store_open(crash->dir, &crash->options, &store));
    tide_rel *rel = counters_create(store);
    must(tide_pool_checkpoint(tide_store_pool(store)));
    must(tide_standby_create(crash->dir, crash->copy_dir, &crash->standby));

    tide_store_get_stats(store, &before);
    uint64_t rng = bench.seed;
    crash->start_lsn = before.end_lsn;
    for (uint64_t i = 0; i < crash->changes; i++)
        crash->last_lsn = counters_add(store, rel, (uint32_t)rng_below(&rng, COUNTER_PAGES));
    must(tide_store_flush(store, TIDE_LSN_ALL));
    tide_store_get_stats(store, &after);
    crash->records = after.records - before.records;
    tide_rel_close(rel);
    must(tide_store_abandon(store));
}

static void time_reader(struct table *table, const struct crash *crash, const char *name)
{
    tide_wal_reader_options options = TIDE_WAL_READER_OPTIONS_INIT;
    options.start_lsn = crash->start_lsn;
    tide_wal_reader *reader;
    const tide_wal_record *record;
    uint64_t records = 0, start_ns = now_ns();
    must(tide_wal_reader_open(crash->wal_dir, &options, &reader));
    while (must(tide_wal_read(reader, &record)), record)
        records++;
    tide_wal_reader_close(reader);
    add_time(table, name, "tidepool", start_ns);
    if (records != crash->records)
        die("the reader found %" PRIu64 " records, not %" PRIu64, records, crash->records);

    /* It fails unless it gets to the end that it is given. */
    const struct postgres *peer = bench_first_peer(PG_FORMAT_MAJOR);
    if (!peer)
        return;
    start_ns = now_ns();
    RUN(format_text("%s/pg_waldump", peer->bindir), "--quiet", "--path", crash->wal_dir,
        format_text("--start=" TIDE_LSN_FORMAT, TIDE_LSN_ARGS(crash->start_lsn)),
        format_text("--end=" TIDE_LSN_FORMAT, TIDE_LSN_ARGS(crash->last_lsn)));
    add_time(table, name, peer->label, start_ns);
}

static void check_and_close(const struct crash *crash, tide_store *store)
{
    if (counters_sum(store) != COUNTER_PAGES + crash->changes)
        die("replay lost some of %" PRIu64 " changes", crash->changes);
    must(tide_store_close(store));
}

static void time_standby(struct table *table, const struct crash *crash, const char *name)
{
    tide_standby *standby;
    tide_store *store;
    uint64_t start_ns = now_ns();
    must(tide_standby_open(crash->copy_dir, crash->wal_dir, &crash->standby, &standby));
    must(tide_standby_wait(standby, TIDE_LSN_ALL, TIDE_WAIT_FOREVER));
    add_time(table, name, "tidepool", start_ns);
    must(tide_standby_promote(standby, &store));
    check_and_close(crash, store);
}

static void time_recovery(struct table *table, const struct crash *crash, const char *name)
{
    tide_store *store;
    uint64_t start_ns = now_ns();
    must(tide_store_open(crash->dir, &crash->options, &store));
    add_time(table, name, "tidepool", start_ns);
    check_and_close(crash, store);
}

static void time_reopening(struct table *table, const struct crash *crash, const char *name)
{
    tide_store *store;
    uint64_t start_ns = now_ns();
    must(tide_store_open(crash->dir, &crash->options, &store));
    must(tide_store_close(store));
    add_time(table, name, "tidepool", start_ns);
}

void time_reading(struct table *table, uint64_t changes)
{
    const char *size = format_text("%s change%s", format_count(changes), changes == 1 ? "" : "s");
    const char *read = format_text("read %s", size), *follow = format_text("catch up on %s", size),
               *recover = format_text("recover %s", size), *reopen = "open and close a clean store";
    bool reopens = changes == 1 && bench_wants(reopen);
    if (!bench_wants(read) && !bench_wants(follow) && !bench_wants(recover) && !reopens)
        return;
    const char *shortage =
        bench_shortage(0, 128 * MIB + 2 * MIN(changes, UINT64_MAX >> 8) * BYTES_PER_CHANGE);
    if (shortage) {
        cell_skip(bench_cell(table, read, "tidepool"), shortage);
        return;
    }

    struct crash crash = {.dir = scratch_file("wal-crashed"),
                          .wal_dir = scratch_file("wal-crashed/pg_wal"),
                          .copy_dir = scratch_file("wal-standby"),
                          .changes = changes,
                          .options = counters_options(),
                          .standby = TIDE_STANDBY_OPTIONS_INIT};
    crash.options.checkpoint_log_bytes = crash.options.checkpoint_interval_ms = 0;
    crash.standby.store = &crash.options;
    for (unsigned run = 0; run < bench_runs(3); run++) {
        progress("wal: reading back %s", size);
        make_crash(&crash);
        if (changes > 1)
            time_reader(table, &crash, read);
        time_standby(table, &crash, follow);
        time_recovery(table, &crash, recover);
        if (reopens)
            time_reopening(table, &crash, reopen);
        remove_tree(crash.dir);
        remove_tree(crash.copy_dir);
    }
}
