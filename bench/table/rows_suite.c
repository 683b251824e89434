/* `tidepool bench rows`: each call on rows, beside the heap routine that does the same job. */
#include "bench/table/row_sides.h"

#define MAX_ROWS       (1U << 24) /* PostgreSQL's vacuum counts rows in a float. */
#define LEAST_READS    1000000    /* A small table is read again and again. */
#define MOST_COMMITS   50000
#define ROW_COST_BYTES 28 /* A row's header and line pointer. */

static struct number_list thread_counts = {{1, 2, 16}, 3};

static const struct cli_option options[] = {
    {"threads", "N,...", "Work on this many threads or backends (default: 1,2,16)", parse_counts,
     &thread_counts},
    {0},
};

static const struct shape {
    const char *name;
    uint32_t row_bytes;
    uint32_t row_divisor; /* It has --rows over this. */
} shapes[] = {
    {"small", 16, 25},
    {"large", 100, 1},
    {"wide", 1500, 20},
};

#define VACUUM ((enum row_operation)(ROWS_DELETE + 1))

/* Each story starts with an empty table. A step without a name is not reported. */
static const struct story {
    uint32_t fillfactor;
    size_t step_count;
    struct step {
        const char *name;
        enum row_operation operation;
    } steps[7];
} stories[] = {
    {100, 1, {{"insert", ROWS_INSERT}}},
    {100, 1, {{"begin, insert, commit", ROWS_COMMIT}}},
    {100,
     7,
     {{"bulk insert", ROWS_BULK_INSERT},
      {"fetch", ROWS_FETCH},
      {"scan", ROWS_SCAN},
      {"scan in place", ROWS_SCAN_IN_PLACE},
      {"update off the page", ROWS_UPDATE},
      {"delete", ROWS_DELETE},
      {"vacuum", VACUUM}}},
    {45, 2, {{NULL, ROWS_BULK_INSERT}, {"HOT update", ROWS_UPDATE}}},
};

struct contest {
    struct table *table;
    struct row_trial *trial;
    const struct shape *shape;
    uint32_t rows, workers;
};

/* What a story's table should hold. */
struct contents {
    uint32_t rows;
    uint64_t sum;
};

static const char *case_name(const struct contest *contest, const struct step *step)
{
    return format_text("%s, %s, %u thread%s", contest->shape->name, step->name, contest->workers,
                       contest->workers == 1 ? "" : "s");
}

static bool is_reported(const struct contest *contest, const struct step *step)
{
    return step->name && (step->operation != VACUUM || contest->workers == 1) &&
           bench_wants(case_name(contest, step));
}

static void check(const struct row_subject *subject, bool is_right)
{
    if (!is_right)
        die("the rows in %s's table are not those that were put there", subject->label);
}

/* Returns nanoseconds for each row. */
static double run_trial(const struct contest *contest, struct row_subject *subject,
                        enum row_operation operation, uint32_t workers, struct contents contents,
                        uint32_t least_reads)
{
    uint32_t copies = is_scan(operation) ? workers : 1;
    uint32_t laps =
        is_reading(operation) ? MAX(least_reads / copies / MAX(contents.rows, 1), 1) : 1;
    *contest->trial = (struct row_trial){.operation = operation,
                                         .workers = workers,
                                         .row_bytes = contest->shape->row_bytes,
                                         .row_count = contents.rows,
                                         .laps = laps};
    row_subject_run_trial(subject);
    check(subject, !is_reading(operation) || contest->trial->sum == contents.sum * laps * copies);
    const struct team_clock *clock = &contest->trial->clock;
    return (double)(clock->end_ns - clock->start_ns) / laps / copies / contents.rows;
}

static void shuffle(struct row_place *places, uint32_t count)
{
    uint64_t rng = bench.seed;
    for (uint32_t i = 1; i < count; i++) {
        uint32_t other = rng_below(&rng, i + 1);
        struct row_place place = places[i];
        places[i] = places[other];
        places[other] = place;
    }
}

/* The scan that checks a change also sets PostgreSQL's hint bits, which is its best case. */
static double take_step(const struct contest *contest, struct row_subject *subject,
                        enum row_operation operation, struct contents *contents)
{
    if (operation == VACUUM) {
        double ms;
        check(subject, row_subject_vacuum(subject, &ms) == contents->rows);
        return ms * 1e6 / contest->rows;
    }
    if (is_reading(operation))
        return run_trial(contest, subject, operation, contest->workers, *contents,
                         bench.is_quick ? 0 : LEAST_READS);

    uint32_t changed = operation == ROWS_COMMIT   ? MIN(contest->rows, MOST_COMMITS)
                       : operation == ROWS_DELETE ? howmany(contest->rows, 2)
                                                  : contest->rows;
    double ns =
        run_trial(contest, subject, operation, contest->workers, (struct contents){changed, 0}, 0);
    if (operation == ROWS_UPDATE)
        contents->sum = changed;
    else if (operation == ROWS_DELETE) /* It follows an update, so each row holds a 1. */
        *contents = (struct contents){contents->rows - changed, contents->sum - changed};
    else
        *contents = (struct contents){changed, (uint64_t)changed * (changed - 1) / 2};
    (void)run_trial(contest, subject, ROWS_SCAN, 1, *contents, 0);
    shuffle(contest->trial->places, contents->rows);
    return ns;
}

static void run_story(const struct contest *contest, const struct story *story,
                      struct row_subject *subject)
{
    const struct step *end = story->steps + story->step_count;
    while (end > story->steps && !is_reported(contest, end - 1))
        end--;
    if (end > story->steps)
        row_subject_reset(subject, story->fillfactor);
    struct contents contents = {0};
    for (const struct step *step = story->steps; step < end; step++) {
        double ns = take_step(contest, subject, step->operation, &contents);
        if (!is_reported(contest, step))
            continue;
        struct cell *cell = bench_cell(contest->table, case_name(contest, step), subject->label);
        cell_add(cell, ns);
        cell_parameter(cell, "threads", contest->workers);
    }
}

static bool wants_shape(struct contest contest)
{
    bool is_wanted = false;
    for (size_t i = 0; i < thread_counts.count; i++) {
        contest.workers = (uint32_t)thread_counts.items[i];
        for (const struct story *story = stories; story < stories + LENGTH_OF(stories); story++) {
            for (size_t step = 0; step < story->step_count; step++)
                is_wanted |= is_reported(&contest, &story->steps[step]);
        }
    }
    return is_wanted;
}

/* Touches the pool's memory, and leaves log files to reuse. */
static void warm_up(struct contest contest, struct row_subject *subject, uint64_t pool_bytes)
{
    struct contents contents;
    contest.workers = 1;
    contest.shape = &(struct shape){"warm-up", TIDE_PAGE_BYTES / 5, 1};
    contest.rows = (uint32_t)MIN(pool_bytes / TIDE_PAGE_BYTES * 4, contest.rows);
    row_subject_reset(subject, 100);
    (void)take_step(&contest, subject, ROWS_BULK_INSERT, &contents);
}

static void run_shape(struct contest contest, struct row_subject *subjects, size_t subject_count)
{
    contest.table =
        bench_table("ns", "A %s table of %s rows of %u bytes, for each row", contest.shape->name,
                    format_count(contest.rows), contest.shape->row_bytes);
    table_note(contest.table, "Times are by the clock, over the rows of all threads. Both sides "
                              "log, and neither syncs. Rows are taken in random order.");
    for (const struct story *story = stories; story < stories + LENGTH_OF(stories); story++) {
        for (size_t i = 0; i < thread_counts.count; i++) {
            contest.workers = (uint32_t)thread_counts.items[i];
            progress("rows: %s", case_name(&contest, &story->steps[story->step_count - 1]));
            for (size_t turn = 0; turn < bench_runs(3) * subject_count; turn++)
                run_story(&contest, story, &subjects[turn % subject_count]);
        }
    }
}

static int run_rows(const char *const *operands)
{
    (void)operands;
    for (size_t i = 0; i < thread_counts.count; i++) {
        if (thread_counts.items[i] > TRIAL_MAX_WORKERS)
            die_usage("--threads can be at most %u", TRIAL_MAX_WORKERS);
    }
    size_t rows = rows_or(500000);
    if (rows > MAX_ROWS)
        die_usage("--rows can be at most %s here", format_count(MAX_ROWS));
    uint64_t pool_bytes =
        pool_size_or(32 * MIB + rows * 3 * (shapes[1].row_bytes + ROW_COST_BYTES));
    size_t subject_count = 1 + bench.peer_count;
    const char *shortage =
        bench_shortage(subject_count * pool_bytes, subject_count * 3 * pool_bytes);
    if (shortage) {
        cell_skip(bench_cell(bench_table("ns", "Calls on rows"), "all", "tidepool"), shortage);
        return 0;
    }

    struct contest contest = {.trial = row_trial_create(rows), .rows = (uint32_t)rows};
    struct row_subject subjects[1 + LENGTH_OF(bench.peers)];
    size_t opened = 0;
    for (contest.shape = shapes; contest.shape < shapes + LENGTH_OF(shapes); contest.shape++) {
        if (!wants_shape(contest))
            continue;
        for (; opened < subject_count; opened++) {
            subjects[opened] =
                row_subject_open(opened ? bench.peers[opened - 1] : NULL, pool_bytes);
            warm_up(contest, &subjects[opened], pool_bytes);
        }
        contest.rows = (uint32_t)howmany(rows, contest.shape->row_divisor);
        run_shape(contest, subjects, subject_count);
    }
    while (opened > 0)
        row_subject_close(&subjects[--opened]);
    return 0;
}

SUITE(rows, .summary = "Insert, fetch, scan, update and delete rows",
      .options = {row_options, options}, .run = run_rows)
