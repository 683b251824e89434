/* `bench threads`: several threads that use pages at once. */
#include "bench/pool/rival.h"

#define MAX_THREADS      256
#define RELATION_TO_POOL 10

static struct number_list thread_counts;
static bool is_direct;

static const struct cli_option options[] = {
    {"threads", "N,...", "Numbers of threads (default: 1,2,16)", parse_counts, &thread_counts},
    {"direct", NULL, "Bypass the kernel's cache", parse_flag, &is_direct},
    {0},
};

enum sharing {
    OWN_STRETCH, /* Each thread has its own part of the relation. */
    OWN_PAGE,    /* Each has one page, next to its neighbours'. */
    ONE_PAGE,
    ALL_PAGES,
};

static const struct pattern {
    const char *name;
    enum sharing sharing;
    enum touch touch;
    bool is_skewed;
    bool is_large; /* The relation is RELATION_TO_POOL times the pool, rather than half of it. */
} patterns[] = {
    {"own pages", OWN_STRETCH, TOUCH_READ, false, false},
    {"own pages, updated", OWN_STRETCH, TOUCH_UPDATE, false, false},
    {"a page each", OWN_PAGE, TOUCH_READ, false, false},
    {"one hot page", ONE_PAGE, TOUCH_READ, false, false},
    {"one hot page, updated", ONE_PAGE, TOUCH_UPDATE, false, false},
    {"skewed", ALL_PAGES, TOUCH_READ, true, false},
    {"skewed, updated", ALL_PAGES, TOUCH_UPDATE, true, false},
    {"ten pools", ALL_PAGES, TOUCH_READ, false, true},
    {"ten pools, updated", ALL_PAGES, TOUCH_UPDATE, false, true},
    {"ten pools, skewed", ALL_PAGES, TOUCH_READ, true, true},
};

/* One relation in one pool, for the patterns that are large or those that are not. */
struct threads_run {
    struct table *table;
    tide_pool_options options;
    const char *suffix;
    bool is_large;
    uint32_t pages;
    bool is_read_only; /* The subject of the moment cannot update. */
};

struct team {
    struct side *side;
    struct walk walks[MAX_THREADS];
    struct outcome outcomes[MAX_THREADS];
};

static void take_own_walk(void *argument, uint32_t thread)
{
    struct team *team = argument;
    team->outcomes[thread] = team->side->walk(team->side, team->walks[thread]);
}

static uint32_t steps_in_all(const struct threads_run *run)
{
    uint32_t steps = !run->is_large ? 2000000 : is_direct ? 4000 : 60000;
    return bench.is_quick ? steps / 40 : steps;
}

static struct walk walk_for(const struct threads_run *run, const struct pattern *pattern,
                            uint32_t thread, uint32_t threads)
{
    struct walk walk = {.pages = run->pages,
                        .steps = MAX(steps_in_all(run) / threads, 1),
                        .width = 1,
                        .thread = thread,
                        .is_skewed = pattern->is_skewed};
    if (pattern->sharing != ALL_PAGES)
        walk.pages = pattern->sharing == OWN_STRETCH ? run->pages / threads : 1;
    if (pattern->sharing <= OWN_PAGE)
        walk.first_block = thread * walk.pages;
    return walk;
}

/* Returns the wall time for each step of any thread, and counts the steps that were updates. */
static double time_team(const struct threads_run *run, const struct pattern *pattern,
                        struct side *side, struct walk first, uint32_t threads, uint64_t *updates)
{
    struct team team = {.side = side};
    for (uint32_t thread = 0; thread < threads; thread++) {
        team.walks[thread] = walk_for(run, pattern, thread, threads);
        team.walks[thread].touch = first.touch;
        team.walks[thread].seed = rng_next(&first.seed);
    }
    uint64_t ns = run_threads(threads, take_own_walk, &team);
    for (uint32_t thread = 0; thread < threads; thread++)
        checked_ns(side->subject, pattern->name, team.outcomes[thread],
                   walk_check(team.walks[thread]));
    uint64_t steps = (uint64_t)team.walks[0].steps * threads;
    *updates += first.touch == TOUCH_UPDATE ? steps : 0;
    return (double)ns / (double)steps;
}

/* NULL if the case is not wanted, or is not this run's. */
static struct cell *cell_for(const struct threads_run *run, const struct pattern *pattern,
                             uint64_t threads, const char *subject)
{
    const char *name = format_text("%s, %" PRIu64 " thread%s%s", pattern->name, threads,
                                   threads == 1 ? "" : "s", run->suffix);
    if (pattern->is_large != run->is_large ||
        (run->is_read_only && pattern->touch == TOUCH_UPDATE) || !bench_wants(name))
        return NULL;
    struct cell *cell = bench_cell(run->table, name, subject);
    cell_parameter(cell, "threads", (double)threads);
    cell_parameter(cell, "pool_bytes", (double)run->options.frames * PAGE_BYTES);
    return cell;
}

/* Marks a subject's cells as skipped, if there is a reason. True if it has any left to time. */
static bool has_work(const struct threads_run *run, const char *subject, const char *shortage)
{
    bool has_cells = false;
    for (const struct pattern *item = patterns; item < patterns + LENGTH_OF(patterns); item++) {
        for (size_t i = 0; i < thread_counts.count; i++) {
            struct cell *cell = cell_for(run, item, thread_counts.items[i], subject);
            if (cell && shortage)
                cell_skip(cell, shortage);
            has_cells = has_cells || cell;
        }
    }
    return has_cells && !shortage;
}

/* The thread counts take turns, so that a slow spell of the machine falls on them alike. */
static uint64_t time_pattern(const struct threads_run *run, const struct pattern *pattern,
                             struct side *side, enum touch touch)
{
    const char *subject = touch == TOUCH_PEEK ? PEEK_SUBJECT : side->subject;
    progress("threads: %s, %s", pattern->name, subject);
    uint64_t updates = 0, rng = bench.seed * LENGTH_OF(patterns) + (size_t)(pattern - patterns);
    for (unsigned round = 0; round <= bench_runs(3); round++) {
        for (size_t i = 0; i < thread_counts.count; i++) {
            uint32_t threads = (uint32_t)thread_counts.items[i];
            struct cell *cell = cell_for(run, pattern, threads, subject);
            if (!cell)
                continue;
            struct walk first = {.touch = touch, .seed = rng_next(&rng)};
            double ns = time_team(run, pattern, side, first, threads, &updates);
            if (round > 0) /* The first warms up. */
                cell_add(cell, ns);
        }
    }
    return updates;
}

static void time_and_close(const struct threads_run *run, struct side *side, bool can_peek)
{
    uint64_t updates = 0;
    for (const struct pattern *item = patterns; item < patterns + LENGTH_OF(patterns); item++) {
        updates += time_pattern(run, item, side, item->touch);
        if (can_peek && item->touch == TOUCH_READ && !item->is_large)
            time_pattern(run, item, side, TOUCH_PEEK);
    }
    if (updates)
        checked_ns(side->subject, "keeping every update",
                   side->walk(side, (struct walk){.pages = run->pages, .touch = TOUCH_TALLY}),
                   updates);
    side->close(side);
}

static void run_relation(struct threads_run *run, uint32_t most_threads)
{
    uint64_t frames = run->options.frames;
    uint64_t pages = run->is_large ? RELATION_TO_POOL * frames : frames / 2;
    if (pages < most_threads || pages > INT32_MAX)
        die_usage("the pool needs two frames for each thread, and must be under 1.6 TB");
    run->pages = (uint32_t)pages;
    run->is_read_only = false;

    for (size_t index = 0; index < SIDE_COUNT; index++) {
        const char *shortage = bench_shortage(0, pages * PAGE_BYTES);
        if (!has_work(run, side_subject(index),
                      shortage ? shortage : side_shortage(index, run->options, pages)))
            continue;
        struct side *side = side_open(index, run->options, most_threads);
        fill_relation(side, 0, run->pages, VISIT_WRITE);
        side->checkpoint(side);
        time_and_close(run, side, index == 0);
    }
    for (const struct rival *const *rival = chosen_rivals(); *rival; rival++) {
        bool applies =
            !run->is_large || (is_direct ? (*rival)->has_direct_io : *rival != &memory_rival);
        run->is_read_only = (*rival)->is_read_only;
        if (applies && has_work(run, (*rival)->subject, rival_shortage(run->pages)))
            time_and_close(run, rival_open(*rival, run->options, run->pages), false);
    }
}

static int run_threads_suite(const char *const *operands)
{
    (void)operands;
    if (!thread_counts.count)
        thread_counts = NUMBERS(1, 2, 16);
    uint64_t most_threads = 0;
    for (size_t i = 0; i < thread_counts.count; i++)
        most_threads = MAX(most_threads, thread_counts.items[i]);
    if (most_threads > MAX_THREADS)
        die_usage("--threads takes up to %d", MAX_THREADS);

    struct number_list sizes = pool_sizes_or(NUMBERS(bench.is_quick ? 4 * MIB : 128 * MIB));
    for (size_t i = 0; i < sizes.count; i++) {
        struct threads_run run = {.options = pool_options_for(sizes.items[i]),
                                  .suffix = pool_suffix(&sizes, i)};
        run.table =
            bench_table("ns", "Wall time for each page that any thread uses, in a pool of %s",
                        format_size(sizes.items[i]));
        table_note(run.table,
                   "The relation is half the pool, or for \"ten pools\" ten times it%s. Perfect "
                   "scaling divides the time by the number of cores in use.",
                   is_direct ? ", with direct I/O" : " and in the kernel's cache");
        run_relation(&run, (uint32_t)most_threads);
        run.is_large = true;
        run.options.direct_io = is_direct;
        run_relation(&run, (uint32_t)most_threads);
    }
    return EXIT_SUCCESS;
}

SUITE(threads, .summary = "Use pages on several threads at once",
      .options = {options, rival_options}, .run = run_threads_suite)
