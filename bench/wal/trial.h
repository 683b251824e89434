/* A trial: workers that start together, and each log the same number of records. The command's
 * threads and PostgreSQL's backends both map it from a file, and run this same loop. */
#ifndef TIDEPOOL_BENCH_WAL_TRIAL_H
#define TIDEPOOL_BENCH_WAL_TRIAL_H

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define TRIAL_MAX_WORKERS      64U
#define TRIAL_MAX_RECORD_BYTES 1024U
#define TRIAL_WORKER_PAGES     16U /* Each is half full of items, and has a counter. */
#define TRIAL_PAGE_ITEMS       32U
#define TRIAL_ITEM_BYTES       120U
#define TRIAL_START_TIMEOUT_NS 60000000000

enum operation {
    OPERATION_APPEND,
    OPERATION_COMMIT, /* Append, and wait until the record is durable. */
    OPERATION_CHANGE, /* Add 1 to a page's counter, and log that as a generic delta. */
};

struct trial {
    enum operation operation;
    uint32_t record_bytes;
    uint32_t workers;
    uint32_t records_each;
    _Atomic uint32_t arrived, finished;
    _Atomic int64_t start_ns, end_ns;
};

/* One side's calls. The first two return where their record ends. */
struct side {
    uint64_t (*append)(void *context, const char *data, uint32_t bytes);
    uint64_t (*change)(void *context, uint32_t block);
    void (*flush)(void *context, uint64_t lsn);
};

/* NULL on failure, with errno set. */
static inline struct trial *trial_map(const char *path)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    void *trial = MAP_FAILED;
    if (file >= 0 && ftruncate(file, sizeof(struct trial)) == 0)
        trial = mmap(NULL, sizeof(struct trial), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0)
        close(file);
    return trial == MAP_FAILED ? NULL : trial;
}

static inline int64_t trial_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The clock stops when every worker's log is durable. False if the others never came. */
static inline bool trial_work(struct trial *trial, const struct side *side, void *context)
{
    const struct trial plan = {
        trial->operation, trial->record_bytes, trial->workers, trial->records_each, 0, 0, 0, 0};
    char data[TRIAL_MAX_RECORD_BYTES] = {0};
    int64_t deadline_ns = trial_clock_ns() + TRIAL_START_TIMEOUT_NS;
    uint32_t worker = trial->arrived++;
    if (worker + 1 == plan.workers)
        trial->start_ns = trial_clock_ns();
    while (!trial->start_ns) {
        if (trial_clock_ns() > deadline_ns)
            return false;
        sched_yield();
    }

    uint64_t lsn = 0;
    for (uint32_t i = 0; i < plan.records_each; i++) {
        if (plan.operation == OPERATION_CHANGE)
            lsn = side->change(context, worker * TRIAL_WORKER_PAGES + i % TRIAL_WORKER_PAGES);
        else
            lsn = side->append(context, data, plan.record_bytes);
        if (plan.operation == OPERATION_COMMIT)
            side->flush(context, lsn);
    }
    side->flush(context, lsn);
    if (++trial->finished == plan.workers)
        trial->end_ns = trial_clock_ns();
    return true;
}

#endif
