/* What lets the command's threads and PostgreSQL's backends run the same trial. */
#ifndef TIDEPOOL_BENCH_HARNESS_BOTH_SIDES_H
#define TIDEPOOL_BENCH_HARNESS_BOTH_SIDES_H

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define TRIAL_MAX_WORKERS      64U
#define TRIAL_START_TIMEOUT_NS 60000000000

static inline int64_t trial_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* NULL on failure, with errno set. */
static inline void *map_shared_file(const char *path, size_t bytes)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    void *memory = MAP_FAILED;
    if (file >= 0 && ftruncate(file, (off_t)bytes) == 0)
        memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    if (file >= 0)
        close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Runs from when the last worker is ready until the last is done. It starts as zeros. */
struct team_clock {
    _Atomic uint32_t arrived, finished;
    _Atomic int64_t start_ns, end_ns;
};

/* Waits for the others. Returns this worker's number, or -1 if they never came. */
static inline int team_clock_start(struct team_clock *clock, uint32_t workers)
{
    int64_t deadline_ns = trial_clock_ns() + TRIAL_START_TIMEOUT_NS;
    uint32_t worker = clock->arrived++;
    if (worker + 1 == workers)
        clock->start_ns = trial_clock_ns();
    while (!clock->start_ns) {
        if (trial_clock_ns() > deadline_ns)
            return -1;
        sched_yield();
    }
    return (int)worker;
}

static inline void team_clock_stop(struct team_clock *clock, uint32_t workers)
{
    if (++clock->finished == workers)
        clock->end_ns = trial_clock_ns();
}

#endif
