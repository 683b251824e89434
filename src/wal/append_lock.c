#include "wal/append_lock.h"

#include "base/wait.h"
#include "base/worker.h"

#include <sched.h>

#define AWAY_NS     10000
#define EAGER_WAITS 1024
#define SPINS       50

/* About what moving the lock and the ring's end to another core costs. */
#define FAST_RECORD_NS 100

static uint64_t count_of(const struct append_lock *lock)
{
    return atomic_load_explicit(&lock->count, memory_order_relaxed);
}

/* Returns whether records came fast meanwhile. */
static bool stay_away(const struct append_lock *lock)
{
    uint64_t count = count_of(lock), start_ns = tp_now_ns(), spent_ns;
    do
        sched_yield();
    while ((spent_ns = tp_now_ns() - start_ns) < AWAY_NS);
    return (count_of(lock) - count) / 2 * FAST_RECORD_NS > spent_ns;
}

void tp_append_lock_contend(struct append_lock *lock)
{
    uint32_t eager_waits = atomic_load_explicit(&lock->eager_waits, memory_order_relaxed);
    if (eager_waits)
        eager_waits--;
    else if (!stay_away(lock))
        eager_waits = EAGER_WAITS;

    /* A holder that outlasts the spins has lost its core, or waits for the disk. Releasing wakes
     * no one, so as to stay a plain store, and so this naps instead: longer each time. */
    for (uint64_t tries = 0; count_of(lock) & 1 || !append_lock_try(lock); tries++) {
        if (tries < SPINS)
            cpu_relax();
        else
            nanosleep(&(struct timespec){0, (long)MIN(tries - SPINS, 100) * 10000 + 1}, NULL);
    }
    atomic_store_explicit(&lock->eager_waits, eager_waits, memory_order_relaxed);
}
