/* `bench tails`: how long a reader's slowest calls take while another thread disturbs it. */
#ifndef TIDEPOOL_BENCH_TAILS_TAILS_H
#define TIDEPOOL_BENCH_TAILS_TAILS_H

#include "bench/harness/bench.h"

#include <stdatomic.h>

/* Each storm's own state starts with this. */
struct scene {
    void (*read)(struct scene *scene, uint64_t *rng); /* One timed call, with its result checked. */
    void (*disturb)(struct scene *scene);             /* Called again and again. */
    atomic_bool is_preparing; /* The storm sets this while it does what should not be timed. */
};

/* Adds the reader's percentiles, alone and beside the storm. */
void time_tails(struct table *table, const char *name, struct scene *scene);

/* False if --case leaves the case out, or if it does not fit, which the table then says. */
bool can_time_tails(struct table *table, const char *name, const tide_pool_options *pool);

void time_pool_storms(struct table *table, uint64_t pool_bytes);
void time_vacuum_storm(struct table *table, uint64_t pool_bytes);

#endif
