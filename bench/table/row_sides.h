/* The two sides of `bench rows`, behind one set of calls. Each has one table at a time. */
#ifndef TIDEPOOL_BENCH_TABLE_ROW_SIDES_H
#define TIDEPOOL_BENCH_TABLE_ROW_SIDES_H

#include "bench/table/row_trial.h"
#include "bench/table/subjects.h"

struct row_subject {
    const char *label;
    struct own_table own;       /* Ours, or else: */
    struct pg_cluster *cluster; /* NULL for ours. */
    struct pg_session *session;
    struct pg_session *backends[TRIAL_MAX_WORKERS]; /* Kept, so that their caches stay warm. */
};

/* Makes the one trial that all subjects use, with room for this many rows. */
struct row_trial *row_trial_create(size_t row_count);

/* NULL means Tidepool. */
struct row_subject row_subject_open(const struct postgres *peer, uint64_t pool_bytes);
void row_subject_close(struct row_subject *subject);

/* Replaces the table with an empty one, and checkpoints. */
void row_subject_reset(struct row_subject *subject, uint32_t fillfactor);

void row_subject_run_trial(struct row_subject *subject);

/* Vacuums, and returns how many rows it found alive. */
uint64_t row_subject_vacuum(struct row_subject *subject, double *ms);

#endif
