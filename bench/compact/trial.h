/* A trial: pages to change, and the loop that times it. The command and PostgreSQL's extension
 * both map the same trial from a file and run this same loop. */
#ifndef TIDEPOOL_BENCH_COMPACT_TRIAL_H
#define TIDEPOOL_BENCH_COMPACT_TRIAL_H

#include "bench/harness/rng.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define TRIAL_PAGE_BYTES 8192U
#define TRIAL_MAX_SLOTS  480U
#define TRIAL_JOBS       512U /* Too many different pages for a branch predictor to learn. */

enum operation {
    OPERATION_REPAIR,
    OPERATION_DELETE,
    OPERATION_DELETE_KEEPING_SLOTS,
    OPERATION_ADD,
    OPERATION_OVERWRITE,
    OPERATION_CHECKSUM,
};

struct job {
    _Alignas(64) char before[TRIAL_PAGE_BYTES];
    char after[TRIAL_PAGE_BYTES];
    uint16_t slot_count;
    uint16_t slots[TRIAL_MAX_SLOTS]; /* To delete, add or overwrite. 0 adds at any slot. */
    uint16_t sizes[TRIAL_MAX_SLOTS]; /* Of new items, whose bytes are the first of `before`. */
};

struct trial {
    enum operation operation;
    uint32_t batch_pages; /* Copied in before the clock starts: a few stay in cache, many do not. */
    uint32_t total_pages;
    struct job jobs[TRIAL_JOBS];
};

typedef void page_operation(void *page, struct job *job);

/* NULL on failure, with errno set. */
static inline struct trial *trial_map(const char *path)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    void *trial = MAP_FAILED;
    if (ftruncate(file, sizeof(struct trial)) == 0)
        trial = mmap(NULL, sizeof(struct trial), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return trial == MAP_FAILED ? NULL : trial;
}

static inline int64_t trial_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Changes fresh copies of `count` jobs' pages, and returns the time that took. */
static inline int64_t trial_time_batch(struct trial *trial, page_operation *operate, uint32_t first,
                                       char *const *pages, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct job *job = &trial->jobs[(first + i) % TRIAL_JOBS];
        memcpy(pages[i], job->before, TRIAL_PAGE_BYTES);
        for (unsigned slot = 0; slot <= job->slot_count; slot += 32) {
            __builtin_prefetch(&job->slots[slot]);
            __builtin_prefetch(&job->sizes[slot]);
        }
    }
    trial_clock_ns(); /* Lets the copies finish. */
    int64_t first_ns = trial_clock_ns(), second_ns = trial_clock_ns(), start_ns = trial_clock_ns();
    for (uint32_t i = 0; i < count; i++)
        operate(pages[i], &trial->jobs[(first + i) % TRIAL_JOBS]);
    int64_t spent_ns = trial_clock_ns() - start_ns;
    /* The clock's own cost, from the lesser of two readings: a thread can lose its core in one. */
    int64_t clock_ns = MIN(second_ns - first_ns, start_ns - second_ns);
    return MAX(spent_ns - clock_ns, 1);
}

/* Returns nanoseconds for each page, or -1 without memory, and leaves each job's result in it. */
static inline double trial_run(struct trial *trial, page_operation *operate)
{
    for (struct job *job = trial->jobs; job < trial->jobs + TRIAL_JOBS; job++)
        operate(memcpy(job->after, job->before, TRIAL_PAGE_BYTES), job);

    uint32_t count = trial->batch_pages;
    size_t bytes = (size_t)count * TRIAL_PAGE_BYTES;
    char *memory = aligned_alloc(TRIAL_PAGE_BYTES, bytes);
    char **pages = malloc(count * sizeof *pages);
    uint32_t *order = malloc(count * sizeof *order);
    double ns = -1;
    if (memory && pages && order) {
        madvise(memory, bytes, MADV_HUGEPAGE);
        rng_permutation(&(uint64_t){1}, order, count);
        for (uint32_t i = 0; i < count; i++)
            pages[i] = memory + (size_t)order[i] * TRIAL_PAGE_BYTES;
        int64_t total_ns = 0;
        for (uint32_t first = 0; first < trial->total_pages; first += count)
            total_ns += trial_time_batch(trial, operate, first, pages, count);
        ns = (double)total_ns / trial->total_pages;
    }
    free(order);
    free(pages);
    free(memory);
    return ns;
}

#endif
