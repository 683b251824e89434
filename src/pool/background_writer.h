/* A thread that cleans pages shortly before they would be evicted, so that misses need not. It
 * sleeps until an eviction meets a dirty page, and then keeps pace until it finds no more. */
#ifndef TIDEPOOL_POOL_BACKGROUND_WRITER_H
#define TIDEPOOL_POOL_BACKGROUND_WRITER_H

#include <pthread.h>
#include <stdatomic.h>
#include <tidepool/pool.h>

struct background_writer {
    pthread_t thread;
    bool is_running;
    _Atomic uint32_t calls; /* It sleeps until this changes. */
    /* Guarded by pool->lock. */
    bool is_asleep, should_stop;
    uint64_t next_round; /* The count of evictions at which it is due again. */
};

int tp_background_writer_start(tide_pool *pool);
void tp_background_writer_stop(tide_pool *pool);

/* Call this with pool->lock after an eviction, or on meeting a dirty page. */
void tp_background_writer_nudge(tide_pool *pool, bool has_met_dirty);

#endif
