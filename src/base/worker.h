/* A thread that does one job each time that it is woken, or has slept for its interval. */
#ifndef TIDEPOOL_BASE_WORKER_H
#define TIDEPOOL_BASE_WORKER_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* All zeros is a worker that is not running. Waking that is remembered until it starts. */
struct worker {
    void (*job)(void *argument);
    void *argument;
    uint32_t interval_ms; /* 0: only when woken. */
    bool is_running;      /* Used only by whoever starts and stops it. */
    unsigned process_generation;
    pthread_t thread;
    _Atomic uint32_t orders; /* A futex. */
};

int tp_worker_start(struct worker *worker, const char *name, void (*job)(void *argument),
                    void *argument, uint32_t interval_ms);

/* The job will run again, from its start. Never waits. */
void tp_worker_wake(struct worker *worker);

/* Waits for the job to end, if it is under way. The worker can then be started again.
 * Returns false if it was not running in this process. */
bool tp_worker_stop(struct worker *worker);

/* The monotonic clock. */
uint64_t tp_now_ns(void);

#define NS_PER_MS UINT64_C(1000000)

static inline struct timespec timespec_from_ns(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
}

#endif
