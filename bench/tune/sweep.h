/* A threshold sweep: both drop paths, timed over relation sizes, for each pool size and share. */
#ifndef TIDEPOOL_BENCH_TUNE_SWEEP_H
#define TIDEPOOL_BENCH_TUNE_SWEEP_H

#include "bench/harness/results.h"
#include "bench/tune/curve.h"

struct series {
    const char *name;
    uint64_t pool_bytes;
    uint64_t resident_percent; /* 0 in a failover sweep, whose relations have two pages resident. */
    struct table *table;
    struct curve median;
    struct curve *runs;
};

struct sweep {
    const char *unit, *what; /* "us", "Drop time" */
    unsigned run_count;
    size_t series_count;
    struct series *series; /* Those measured, with each pool size's together. */
};

/* Prints the grids, the crossovers and the recommendations, or adds them to the JSON. */
void report_sweep(const struct sweep *sweep);

#endif
