/* `tidepool tune`: finds where looking up a relation's blocks stops beating a scan of the pool. */
#include "bench/failover/scenario.h"
#include "bench/pool/side.h"
#include "bench/tune/sweep.h"

#define MIN_POOL_BYTES (8 * MIB)
#define COOLING_BYTES  (bench.is_quick ? 8 * MIB : 128 * MIB) /* More than a core can cache. */
#define FIRST_VICTIM   (MAX_POINTS + 1) /* After the relations that fill_scattered() makes. */

static const uint32_t divisors[MAX_POINTS] = {512, 384, 256, 192, 128, 96, 64,
                                              48,  32,  24,  16,  12,  8};

static struct number_list resident_percents;
static bool is_failover;
static uint64_t relation_count;

static const char *parse_percents(const char *text, void *target)
{
    char *digits = format_text("%s", text);
    for (char *sign; (sign = strchr(digits, '%'));)
        *sign = ' ';
    const struct number_list *list = target;
    const char *problem = parse_counts(digits, target);
    for (size_t i = 0; !problem && i < list->count; i++)
        if (list->items[i] > 100)
            problem = "too much";
    return problem ? "expected whole percentages from 1 to 100, such as 1,10,100" : NULL;
}

static const struct cli_option options[] = {
    {"resident", "PERCENT,...", "How much of the relation is in the pool (default: 1,10,100)",
     parse_percents, &resident_percents},
    {"failover", NULL, "Time whole failovers, rather than single drops", parse_flag, &is_failover},
    {"relations", "N", "With --failover: how many the primary drops (default: 200)",
     parse_relation_count, &relation_count},
    {0},
};

/* A real drop comes long after its pages were loaded, and finds nothing in the CPU's caches. */
static void cool_caches(void)
{
    static char *other_data;
    if (!other_data)
        other_data = memset(allocate_forever(COOLING_BYTES), 1, COOLING_BYTES);
    keep_value(memchr(other_data, 0, COOLING_BYTES) != NULL);
}

static struct cell *point_cell(struct table *table, const struct series *series, uint32_t divisor,
                               const char *subject)
{
    const char *name = format_text("%s, frames/%u", series->name, divisor);
    struct cell *cell = bench_cell(table, name, subject);
    uint64_t blocks = series->pool_bytes / PAGE_BYTES / divisor;
    cell_parameter(cell, "pool_bytes", (double)series->pool_bytes);
    if (series->resident_percent)
        cell_parameter(cell, "resident_percent", (double)series->resident_percent);
    cell_parameter(cell, "divisor", divisor);
    cell_parameter(cell, "blocks", (double)blocks);
    return cell;
}

static void add_point(struct series *series, unsigned run, struct point point)
{
    struct cell *lookup = point_cell(series->table, series, point.divisor, "lookup");
    struct cell *scan = point_cell(series->table, series, point.divisor, "scan");
    cell_add(lookup, point.lookup);
    cell_add(scan, point.scan);
    size_t index = series->runs[run].count++;
    series->runs[run].points[index] = point;
    series->median.count = MAX(series->median.count, index + 1);
    series->median.points[index] =
        (struct point){point.divisor, cell_median(lookup), cell_median(scan)};
}

/* Returns NULL if --case leaves the series out. */
static struct series *add_series(struct sweep *sweep, uint64_t pool_bytes, uint64_t percent)
{
    const char *name = format_size(pool_bytes);
    if (percent)
        name = format_text("%s, %" PRIu64 "%% resident", name, percent);
    if (!bench_wants(name))
        return NULL;
    sweep->series = reallocate(sweep->series, sweep->series_count + 1, sizeof *sweep->series);
    struct series *series = &sweep->series[sweep->series_count++];
    *series = (struct series){.name = name,
                              .pool_bytes = pool_bytes,
                              .resident_percent = percent,
                              .table = bench_table(sweep->unit, "%s: %s", sweep->what, name),
                              .runs = allocate_forever(sweep->run_count * sizeof(struct curve))};
    series->table->is_omitted_from_text = true;
    table_plot_against(series->table, "divisor", "relation size (frames/N)");
    series->table->is_x_reversed = true;
    return series;
}

/* One side's pool, for one series. */
struct trial {
    struct series *series;
    struct side *side;
    struct table *peer_table; /* NULL for Tidepool. */
    enum visit load;
};

/* PostgreSQL scans unless it is in recovery, and then chooses by its own threshold. */
static double time_drop(const struct trial *trial, const struct page_ref *pages, uint32_t count,
                        tide_drop_path path)
{
    struct side *side = trial->side;
    if (!trial->peer_table)
        must(tide_pool_set_drop_path(our_pool(side), path));
    side->visit(side, pages, count, trial->load);
    cool_caches();
    struct outcome outcome = side->discard(side, pages->relation, path == TIDE_DROP_LOOKUP);
    return checked_ns(side->subject, trial->series->name, outcome, 0) / 1000;
}

static void add_peer_point(const struct trial *trial, struct point point)
{
    const char *subject = trial->side->subject, *scanning = format_text("%s-primary", subject);
    cell_add(point_cell(trial->peer_table, trial->series, point.divisor, subject), point.lookup);
    cell_add(point_cell(trial->peer_table, trial->series, point.divisor, scanning), point.scan);
}

/* The relation takes over the frames of placeholder `index`, and keeps them afterwards. */
static void time_point(const struct trial *trial, uint32_t index, uint32_t resident, unsigned runs)
{
    struct side *side = trial->side;
    uint32_t relation = FIRST_VICTIM + index, blocks = side->frames / divisors[index];
    side->discard(side, index, true);
    side->create(side, relation, TIDE_FORK_MAIN, blocks);
    uint64_t rng = bench.seed;
    for (unsigned run = 0; run < runs; run++) {
        struct page_ref *pages = random_pages(relation, resident, blocks, &rng);
        struct point point = {.divisor = divisors[index]};
        for (unsigned turn = run; turn < run + 2; turn++) { /* The paths take turns to go first. */
            if (turn % 2)
                point.scan = time_drop(trial, pages, resident, TIDE_DROP_SCAN);
            else
                point.lookup = time_drop(trial, pages, resident, TIDE_DROP_LOOKUP);
        }
        if (trial->peer_table)
            add_peer_point(trial, point);
        else
            add_point(trial->series, run, point);
        if (run + 1 == runs)
            side->visit(side, pages, resident, trial->load);
        free(pages);
    }
}

static void run_trial(struct trial trial, unsigned runs)
{
    uint32_t resident[MAX_POINTS];
    for (size_t i = 0; i < MAX_POINTS; i++)
        resident[i] = (uint32_t)MAX(1, trial.side->frames / divisors[i] *
                                           trial.series->resident_percent / 100);
    fill_scattered(trial.side, resident, MAX_POINTS, trial.load);
    for (uint32_t i = 0; i < MAX_POINTS; i++)
        time_point(&trial, i, resident[i], runs);
    trial.side->close(trial.side);
}

static void sweep_drops(const struct sweep *sweep, struct series *series)
{
    tide_pool_options pool = pool_options_for(series->pool_bytes);
    run_trial((struct trial){series, open_hollow_side(pool), NULL, VISIT_LOAD}, sweep->run_count);

    struct table *table = bench_table(sweep->unit, "PostgreSQL's drop time: %s", series->name);
    table_omit_from_plot(table);
    table_note(table, "In recovery PostgreSQL 14 and later look up below frames/32; \"-primary\" "
                      "always scans. These times play no part in the advice.");
    for (size_t index = 1; index < SIDE_COUNT; index++) {
        const char *subject = side_subject(index);
        const char *shortage = side_shortage(index, pool, pool.frames);
        table_compare(table, format_text("%s-primary", subject), subject);
        if (shortage)
            cell_skip(bench_cell(table, series->name, subject), shortage);
        else
            run_trial((struct trial){series, side_open(index, pool, 1), table, VISIT_WRITE},
                      sweep->run_count);
    }
}

static struct scenario scenario_for(uint64_t pool_bytes, uint32_t divisor)
{
    return (struct scenario){.is_truncate = true,
                             .relations = (uint32_t)relation_count,
                             .pages = 1,
                             .blocks = (uint32_t)(pool_bytes / PAGE_BYTES / divisor),
                             .pool_bytes = pool_bytes};
}

/* Failovers are slow, so this takes every second size. */
static void sweep_failovers(const struct sweep *sweep, struct series *series)
{
    for (unsigned run = 0; run < sweep->run_count; run++) {
        for (size_t i = 0; i < MAX_POINTS; i += 2) {
            progress("tune: %s, frames/%u, run %u of %u", series->name, divisors[i], run + 1,
                     sweep->run_count);
            struct scenario scenario = scenario_for(series->pool_bytes, divisors[i]);
            struct point point = {.divisor = divisors[i]};
            point.lookup = fail_over(&scenario, TIDE_DROP_LOOKUP).ms;
            point.scan = fail_over(&scenario, TIDE_DROP_SCAN).ms;
            add_point(series, run, point);
        }
    }
}

static void sweep_pool(struct sweep *sweep, uint64_t pool_bytes)
{
    static struct table *skipped;
    struct scenario scenario = scenario_for(pool_bytes, divisors[0]);
    const char *shortage = is_failover ? scenario_shortage(&scenario, NULL)
                                       : side_shortage(0, pool_options_for(pool_bytes), 0);
    if (shortage) {
        skipped = skipped ? skipped : bench_table(sweep->unit, "Pools left out");
        cell_skip(bench_cell(skipped, format_size(pool_bytes), OUR_SUBJECT), shortage);
        return;
    }
    for (size_t i = 0; i < resident_percents.count; i++) {
        struct series *series = add_series(sweep, pool_bytes, resident_percents.items[i]);
        if (series)
            (is_failover ? sweep_failovers : sweep_drops)(sweep, series);
    }
}

static void settle_options(void)
{
    if (bench.peer_count && is_failover)
        die_usage("--postgres is not for tune --failover, since PostgreSQL's standby cannot be "
                  "told which path to take; try tidepool failover --postgres BINDIR");
    if (relation_count && !is_failover)
        die_usage("--relations needs --failover");
    if (resident_percents.count && is_failover)
        die_usage("--resident is not for --failover, whose relations have two pages resident");
    for (size_t i = 0; i < pool_settings.sizes.count; i++)
        if (pool_settings.sizes.items[i] < MIN_POOL_BYTES)
            die_usage("tune needs pools of at least %s", format_size(MIN_POOL_BYTES));

    if (!resident_percents.count)
        resident_percents = is_failover ? NUMBERS(0) : NUMBERS(1, 10, 100);
    if (!relation_count)
        relation_count = bench.is_quick ? 20 : 200;
}

static int run_tune(const char *const *operands)
{
    (void)operands;
    settle_options();
    struct sweep sweep = {.unit = "us", .what = "Drop time", .run_count = bench_runs(5)};
    struct number_list sizes = NUMBERS(128 * MIB, GIB, 20 * GIB);
    if (is_failover) {
        sweep = (struct sweep){.unit = "ms", .what = "Failover time", .run_count = bench_runs(3)};
        sizes = NUMBERS(GIB, 20 * GIB, 100 * GIB);
    }
    sizes.count = bench.is_quick ? 1 : sizes.count;
    sizes = pool_sizes_or(sizes);

    bench_begin();
    for (size_t i = 0; i < sizes.count; i++)
        sweep_pool(&sweep, sizes.items[i]);
    bench_flush();
    if (sweep.series_count)
        report_sweep(&sweep);
    plot_columns = MIN(is_failover ? sizes.count : resident_percents.count, 3);
    bench_end();
    free(sweep.series);
    if (!sweep.series_count)
        die("no pool could be measured");
    return EXIT_SUCCESS;
}

COMMAND(tune, .summary = "Find the drop threshold for this machine",
        .details = "Times both drop paths on relations of frames/512 to frames/8 blocks, in full "
                   "pools of 128MB, 1GB and 20GB unless --pool says otherwise. The pages take no "
                   "memory, so a pool may be far larger than the machine's.",
        .options = {options, bench_options, pool_options}, .run = run_tune)
