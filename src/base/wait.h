/* Waiting: futexes, a four-byte lock, and the library's own threads. */
#ifndef TIDEPOOL_BASE_WAIT_H
#define TIDEPOOL_BASE_WAIT_H

#include "base/macros.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* Sleeps if the 32 bits at `word` still equal `expected`. May return for no reason. */
void tp_futex_wait(const void *word, uint32_t expected);
void tp_futex_wait_for(const void *word, uint32_t expected, uint64_t timeout_ns);
void tp_futex_wake(const void *word, int threads);

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Spins briefly, then sleeps. All zeros is unlocked, and one thread may hold thousands. */
struct lock {
    _Atomic uint32_t word;
};

enum {
    LOCK_FREE,
    LOCK_HELD,
    LOCK_WANTED,    /* Held, and a thread spins for it. */
    LOCK_CONTENDED, /* Held, and a thread may sleep on it. */
};

void tp_lock_contend(struct lock *lock);

static inline void lock_acquire(struct lock *lock)
{
    RACE_POINT("lock acquire");
    uint32_t expected = LOCK_FREE;
    if (UNLIKELY(!atomic_compare_exchange_strong_explicit(
            &lock->word, &expected, LOCK_HELD, memory_order_acquire, memory_order_relaxed)))
        tp_lock_contend(lock);
}

static inline void lock_release(struct lock *lock)
{
    if (atomic_exchange_explicit(&lock->word, LOCK_FREE, memory_order_release) == LOCK_CONTENDED)
        tp_futex_wake(&lock->word, 1);
    RACE_POINT("lock release");
}

void tp_lock_hand_over(struct lock *lock);

/* For a long job that can stand a break: gives a waiter its turn before it falls asleep. */
static inline void lock_yield(struct lock *lock)
{
    if (UNLIKELY(atomic_load_explicit(&lock->word, memory_order_relaxed) != LOCK_HELD))
        tp_lock_hand_over(lock);
}

/* Starts a thread with all signals blocked. The name has at most 15 characters. */
int tp_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
