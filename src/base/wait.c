#include "base/wait.h"

#include "base/error.h"

#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A few microseconds: about what going to sleep and being woken would cost. */
#define LOCK_SPINS 100
/* Time enough for a spinning thread to see a free lock. */
#define HAND_OVER_SPINS 16

void tp_futex_wait(const void *word, uint32_t expected)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, NULL, NULL, 0);
}

void tp_futex_wait_for(const void *word, uint32_t expected, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / 1000000000), (long)(timeout_ns % 1000000000)};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &timeout, NULL, 0);
}

void tp_futex_wake(const void *word, int threads)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads, NULL, NULL, 0);
}

void tp_lock_contend(struct lock *lock)
{
    for (int spin = 0; spin < LOCK_SPINS; spin++) {
        uint32_t word = atomic_load_explicit(&lock->word, memory_order_relaxed);
        if (word == LOCK_FREE && atomic_compare_exchange_weak(&lock->word, &word, LOCK_HELD))
            return;
        if (word == LOCK_HELD)
            atomic_compare_exchange_weak(&lock->word, &word, LOCK_WANTED);
        cpu_relax();
    }
    while (atomic_exchange(&lock->word, LOCK_CONTENDED) != LOCK_FREE)
        tp_futex_wait(&lock->word, LOCK_CONTENDED);
}

void tp_lock_hand_over(struct lock *lock)
{
    lock_release(lock);
    for (int spin = 0; spin < HAND_OVER_SPINS &&
                       atomic_load_explicit(&lock->word, memory_order_relaxed) == LOCK_FREE;
         spin++)
        cpu_relax();
    lock_acquire(lock);
}

int tp_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error)
        return tp_fail_errno(-error, "cannot start the thread %s", name);
    pthread_setname_np(*thread, name);
    return 0;
}
