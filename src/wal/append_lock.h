/* The lock on a log's end. It is held for a few nanoseconds, far less than its cache line takes to
 * move between cores. So where records come that fast, a thread that finds it held stays away for a
 * while: threads that take long turns log several times more than threads that alternate. */
#ifndef TIDEPOOL_WAL_APPEND_LOCK_H
#define TIDEPOOL_WAL_APPEND_LOCK_H

#include "base/macros.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* All zeros is unlocked. */
struct append_lock {
    _Atomic uint64_t count; /* Of acquires and releases, so it is odd while held. */
    /* Guarded by the lock, and read without it as a hint: how many waiters are still to spin before
     * one tries staying away again. */
    _Atomic uint32_t eager_waits;
};

void tp_append_lock_contend(struct append_lock *lock);

static inline bool append_lock_try(struct append_lock *lock)
{
    return !(atomic_fetch_or_explicit(&lock->count, 1, memory_order_acquire) & 1);
}

static inline void append_lock_acquire(struct append_lock *lock)
{
    RACE_POINT("append");
    if (UNLIKELY(!append_lock_try(lock)))
        tp_append_lock_contend(lock);
}

static inline void append_lock_release(struct append_lock *lock)
{
    uint64_t count = atomic_load_explicit(&lock->count, memory_order_relaxed);
    atomic_store_explicit(&lock->count, count + 1, memory_order_release);
}

#endif
