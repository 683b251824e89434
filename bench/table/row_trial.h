/* A trial of `bench rows`: workers that start together, and each do one thing to their share of a
 * table's rows. The command's threads and PostgreSQL's backends both run this same code.
 *
 * A row is a number of 8 bytes, and then zeros. */
#ifndef TIDEPOOL_BENCH_TABLE_ROW_TRIAL_H
#define TIDEPOOL_BENCH_TABLE_ROW_TRIAL_H

#include "bench/harness/both_sides.h"

#define BULK_ROWS 1000U /* In one call, as PostgreSQL's COPY has. */

enum row_operation {
    ROWS_INSERT,
    ROWS_COMMIT, /* Insert, with a transaction for each row. */
    ROWS_BULK_INSERT,
    ROWS_FETCH,
    ROWS_SCAN,          /* Each worker reads the whole table. */
    ROWS_SCAN_IN_PLACE, /* PostgreSQL has no other kind. */
    ROWS_UPDATE,
    ROWS_DELETE,
};

static inline bool is_scan(enum row_operation operation)
{
    return operation == ROWS_SCAN || operation == ROWS_SCAN_IN_PLACE;
}

static inline bool is_reading(enum row_operation operation)
{
    return operation == ROWS_FETCH || is_scan(operation);
}

struct row_place {
    uint32_t block, offset;
};

struct row_trial {
    enum row_operation operation;
    uint32_t workers;
    uint32_t row_bytes;
    uint32_t row_count; /* To work on. */
    uint32_t laps;      /* More than one only for reading. */
    struct team_clock clock;
    _Atomic uint64_t sum;      /* Of the numbers read. */
    struct row_place places[]; /* Inserts fill these in; the other operations follow them. */
};

static inline size_t row_trial_bytes(size_t row_count)
{
    return sizeof(struct row_trial) + row_count * sizeof(struct row_place);
}

/* One side's calls. Inserted rows are numbered from `first`; an update writes a 1. */
struct row_side {
    void (*begin)(void *context);
    void (*commit)(void *context);
    void (*insert)(void *context, uint64_t number, struct row_place *place);
    void (*insert_many)(void *context, uint64_t first, struct row_place *places, uint32_t count);
    uint64_t (*fetch)(void *context, struct row_place place);
    uint64_t (*scan)(void *context);
    void (*update)(void *context, struct row_place *place);
    void (*remove)(void *context, struct row_place place);
};

static inline __attribute__((always_inline)) uint64_t
row_trial_lap(enum row_operation operation, struct row_place *places, uint32_t first, uint32_t end,
              const struct row_side *side, void *context)
{
    if (is_scan(operation))
        return side->scan(context);
    uint64_t sum = 0;
    for (uint32_t i = first; i < end; i += operation == ROWS_BULK_INSERT ? BULK_ROWS : 1) {
        if (operation == ROWS_COMMIT && i > first) {
            side->commit(context);
            side->begin(context);
        }
        if (operation == ROWS_FETCH)
            sum += side->fetch(context, places[i]);
        else if (operation == ROWS_UPDATE)
            side->update(context, &places[i]);
        else if (operation == ROWS_DELETE)
            side->remove(context, places[i]);
        else if (operation == ROWS_BULK_INSERT)
            side->insert_many(context, i, &places[i], end - i < BULK_ROWS ? end - i : BULK_ROWS);
        else
            side->insert(context, i, &places[i]);
    }
    return sum;
}

/* False if the other workers never came. */
static inline __attribute__((always_inline)) bool
row_trial_work(struct row_trial *trial, const struct row_side *side, void *context)
{
    int worker = team_clock_start(&trial->clock, trial->workers);
    if (worker < 0)
        return false;
    uint32_t first = (uint32_t)((uint64_t)trial->row_count * (uint32_t)worker / trial->workers);
    uint32_t end = (uint32_t)((uint64_t)trial->row_count * ((uint32_t)worker + 1) / trial->workers);
    uint64_t sum = 0;
    side->begin(context);
    for (uint32_t lap = 0; lap < trial->laps; lap++)
        sum += row_trial_lap(trial->operation, trial->places, first, end, side, context);
    side->commit(context);
    trial->sum += sum;
    team_clock_stop(&trial->clock, trial->workers);
    return true;
}

#endif
