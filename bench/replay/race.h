/* The peers and Tidepool recover the same crash against the clock, and must agree. */
#ifndef TIDEPOOL_BENCH_REPLAY_RACE_H
#define TIDEPOOL_BENCH_REPLAY_RACE_H

#include "bench/harness/bench.h"
#include "bench/replay/crash_case.h"

struct race {
    const char *name; /* Of the case; with `names_pools`, "NAME, SIZE". */
    bool names_pools;
    /* Every peer of the same major version as recipe.postgres runs, and so do we if that is 18. */
    struct crash_recipe recipe;
    struct number_list pool_sizes;
    struct number_list thread_counts; /* Empty: all cores. */
    struct table *times;

    /* These may be NULL. With the tables, we also replay with each way to compact a page. */
    struct table *compaction_times, *compaction_shares;
    const char *keep_dir; /* Gets crashed/ and recovered/. */
};

void race_recovery(const struct race *race);

/* Our subject in the table of times. */
const char *race_subject(uint64_t threads);

#endif
