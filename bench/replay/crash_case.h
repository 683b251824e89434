/* Runs a workload on a new PostgreSQL cluster, and crashes it. Tests use this too. */
#ifndef TIDEPOOL_BENCH_REPLAY_CRASH_CASE_H
#define TIDEPOOL_BENCH_REPLAY_CRASH_CASE_H

#include "bench/harness/postgres.h"

struct crash_recipe {
    const struct postgres *postgres;
    /* A psql script, which may use :scale. Replay starts at its last line that is "checkpoint;",
     * or at its start. NULL means pgbench's TPC-B. */
    const char *script;
    uint64_t scale;
    uint64_t clients; /* For pgbench. */
    /* Puts the files back as they were at that checkpoint, as a lagging standby has them, so that
     * replay must itself create, extend, truncate and unlink. It has no effect with
     * wal_level=minimal, whose log does not hold every change. */
    bool is_stale;
    const char *const *initdb_options; /* May be NULL. */
    const char *const *settings;       /* "name=value" pairs; may be NULL. */
};

/* Leaves the crashed cluster in `dir`, an absolute path that does not exist yet. */
struct pg_cluster *make_crash_case(const struct crash_recipe *recipe, const char *dir);

/* Lets PostgreSQL recover a crashed cluster, and stops it again. Returns the milliseconds from the
 * start of redo, or of the sync that comes before it, to the end of the checkpoint that follows. */
double recover_with_postgres(struct pg_cluster *cluster, bool syncs);

#endif
