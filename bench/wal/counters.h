/* Tidepool's side of `bench wal`: a store with one relation, whose pages each hold a counter. */
#ifndef TIDEPOOL_BENCH_WAL_COUNTERS_H
#define TIDEPOOL_BENCH_WAL_COUNTERS_H

#include "bench/harness/bench.h"
#include "bench/wal/trial.h"

#include <tidepool/store.h>

#define COUNTER_PAGES (TRIAL_MAX_WORKERS * TRIAL_WORKER_PAGES)

/* The command's pool options, and a record type under TIDE_WAL_FIRST_CUSTOM that does nothing. */
tide_store_options counters_options(void);

/* Makes the relation, with each counter at 1. */
tide_rel *counters_create(tide_store *store);

/* Adds 1, and returns where the record ends without waiting for it. */
tide_lsn counters_add(tide_store *store, tide_rel *rel, uint32_t block);

uint64_t counters_sum(tide_store *store);

/* Times reading, following and recovering a log of this many changes. */
void time_reading(struct table *table, uint64_t changes);

#endif
