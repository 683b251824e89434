/* A trial: workers that start together, and each log the same number of records. The command's
 * threads and PostgreSQL's backends both map it from a file, and run this same loop. */
#ifndef TIDEPOOL_BENCH_WAL_TRIAL_H
#define TIDEPOOL_BENCH_WAL_TRIAL_H

#include "bench/harness/both_sides.h"

#define TRIAL_MAX_RECORD_BYTES 1024U
#define TRIAL_WORKER_PAGES     16U /* Each is half full of items, and has a counter. */
#define TRIAL_PAGE_ITEMS       32U
#define TRIAL_ITEM_BYTES       120U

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
    struct team_clock clock;
};

/* One side's calls. The first two return where their record ends. */
struct side {
    uint64_t (*append)(void *context, const char *data, uint32_t bytes);
    uint64_t (*change)(void *context, uint32_t block);
    void (*flush)(void *context, uint64_t lsn);
};

/* The clock stops when every worker's log is durable. False if the others never came. */
static inline bool trial_work(struct trial *trial, const struct side *side, void *context)
{
    const struct trial plan = {
        trial->operation, trial->record_bytes, trial->workers, trial->records_each, {0}};
    char data[TRIAL_MAX_RECORD_BYTES] = {0};
    int worker = team_clock_start(&trial->clock, plan.workers);
    if (worker < 0)
        return false;

    uint64_t lsn = 0;
    for (uint32_t i = 0; i < plan.records_each; i++) {
        if (plan.operation == OPERATION_CHANGE)
            lsn = side->change(context,
                               (uint32_t)worker * TRIAL_WORKER_PAGES + i % TRIAL_WORKER_PAGES);
        else
            lsn = side->append(context, data, plan.record_bytes);
        if (plan.operation == OPERATION_COMMIT)
            side->flush(context, lsn);
    }
    side->flush(context, lsn);
    team_clock_stop(&trial->clock, plan.workers);
    return true;
}

#endif
