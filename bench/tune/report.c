/* What a sweep found, as text or JSON. */
#include "bench/tune/sweep.h"

#include <math.h>

#define MAX_COLUMNS_WITH_SPREAD 5
#define WHOSE_VALUE                                                                                \
    "This is a value for Tidepool's drop_divisor on this machine. It is not one for PostgreSQL, "  \
    "whose two paths have other costs."

enum grid {
    GRID_LOOKUP,
    GRID_SCAN,
    GRID_CHANGE,
};

static const char *grid_entry(const struct sweep *sweep, const struct series *series, size_t row,
                              enum grid grid)
{
    struct point point = series->median.points[row];
    if (grid == GRID_CHANGE)
        return format_change(point.scan, point.lookup);
    const struct cell *cell = table_find(series->table, series->table->cases.items[row],
                                         grid == GRID_LOOKUP ? "lookup" : "scan");
    const char *spread = sweep->series_count <= MAX_COLUMNS_WITH_SPREAD ? format_spread(cell) : "";
    return format_text(*spread ? "%s%7s" : "%s%s", format_figure(cell_median(cell)), spread);
}

static void print_grid(const struct sweep *sweep, enum grid grid)
{
    const char *runs = sweep->run_count > 1 ? format_text("; median of %u", sweep->run_count) : "";
    if (grid == GRID_CHANGE)
        printf("\nLookup against scan (below 0, lookup is faster)\n\n");
    else
        printf("\n%s by %s (%s%s)\n\n", sweep->what, grid == GRID_LOOKUP ? "lookup" : "scan",
               sweep->unit, runs);

    struct words *columns = allocate(1 + sweep->series_count, sizeof *columns);
    const struct series *first = sweep->series;
    words_add_all(columns, WORDS("pool", first->resident_percent ? "resident" : NULL));
    for (size_t row = 0; row < first->median.count; row++)
        words_add(columns, format_text("frames/%u", first->median.points[row].divisor));
    for (size_t i = 0; i < sweep->series_count; i++) {
        const struct series *series = &sweep->series[i];
        words_add(&columns[1 + i], format_size(series->pool_bytes));
        if (series->resident_percent)
            words_add(&columns[1 + i], format_text("%" PRIu64 "%%", series->resident_percent));
        for (size_t row = 0; row < series->median.count; row++)
            words_add(&columns[1 + i], grid_entry(sweep, series, row, grid));
    }
    print_columns(columns, 1 + sweep->series_count);
    free(columns);
}

struct crossover {
    double median, low, high; /* As find_crossover() gives them. */
};

static struct crossover crossover_of(const struct sweep *sweep, const struct series *series)
{
    double median = find_crossover(&series->median);
    struct crossover crossover = {median, median, median};
    for (unsigned run = 0; run < sweep->run_count; run++) {
        crossover.low = fmin(crossover.low, find_crossover(&series->runs[run]));
        crossover.high = fmax(crossover.high, find_crossover(&series->runs[run]));
    }
    return crossover;
}

static const char *format_crossover(double divisor, const struct curve *curve)
{
    if (isinf(divisor))
        return format_text("under frames/%u", curve->points[0].divisor);
    if (divisor == 0)
        return format_text("over frames/%u", curve->points[curve->count - 1].divisor);
    return format_text("frames/%.0f", divisor);
}

static void print_crossovers(const struct sweep *sweep)
{
    printf("\nCrossover: the relation size at which both paths cost the same\n\n");
    struct words columns[3] = {0};
    words_add(&columns[0], "");
    words_add(&columns[1], "crossover");
    words_add(&columns[2], "over the runs");
    for (size_t i = 0; i < sweep->series_count; i++) {
        const struct series *series = &sweep->series[i];
        struct crossover crossover = crossover_of(sweep, series);
        words_add(&columns[0], series->name);
        if (isnormal(crossover.median))
            words_add(&columns[1], format_crossover(crossover.median, &series->median));
        else
            words_add(&columns[1], crossover.median ? "none: scan wins" : "none: lookup wins");
        const char *smallest = format_crossover(crossover.high, &series->median);
        const char *largest = format_crossover(crossover.low, &series->median);
        words_add(&columns[2], strcmp(smallest, largest) == 0
                                   ? smallest
                                   : format_text("%s to %s", smallest, largest));
    }
    print_columns(columns, sweep->run_count > 1 ? 3 : 2);
}

static json_object *crossovers_as_json(const struct sweep *sweep)
{
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < sweep->series_count; i++) {
        const struct series *series = &sweep->series[i];
        struct crossover crossover = crossover_of(sweep, series);
        json_object *item = json_object_new_object();
        add_figure(item, "pool_bytes", (double)series->pool_bytes);
        if (series->resident_percent)
            add_figure(item, "resident_percent", (double)series->resident_percent);
        add_figure(item, "divisor", crossover.median ? crossover.median : NAN);
        add_figure(item, "min", crossover.low ? crossover.low : NAN);
        add_figure(item, "max", crossover.high ? crossover.high : NAN);
        if (!isnormal(crossover.median))
            add_text(item, "always_faster", crossover.median ? "scan" : "lookup");
        json_object_array_add(list, item);
    }
    return list;
}

struct advice {
    uint32_t divisor;
    double loss_percent, default_loss_percent;
};

/* For one pool size, or with 0 for all of them. */
static struct advice advise(const struct sweep *sweep, uint64_t pool_bytes)
{
    struct curve *curves = allocate(sweep->series_count, sizeof *curves);
    size_t count = 0;
    for (size_t i = 0; i < sweep->series_count; i++)
        if (!pool_bytes || sweep->series[i].pool_bytes == pool_bytes)
            curves[count++] = sweep->series[i].median;
    uint32_t divisor = best_divisor(curves, count);
    struct advice advice = {divisor, 100 * worst_loss(curves, count, divisor),
                            100 * worst_loss(curves, count, TIDE_DEFAULT_DROP_DIVISOR)};
    free(curves);
    return advice;
}

static bool starts_a_pool(const struct sweep *sweep, size_t index)
{
    return index == 0 || sweep->series[index].pool_bytes != sweep->series[index - 1].pool_bytes;
}

static void add_advice_row(struct words *columns, const char *name, struct advice advice)
{
    words_add(&columns[0], name);
    words_add(&columns[1], format_text("%u", advice.divisor));
    words_add(&columns[2], format_text("%.0f%%", advice.loss_percent));
    words_add(&columns[3], format_text("%.0f%%", advice.default_loss_percent));
}

static void print_advice(const struct sweep *sweep)
{
    printf("\nThe divisor with the least worst-case loss against the faster path\n\n");
    struct words columns[4] = {0};
    words_add(&columns[0], "");
    words_add(&columns[1], "divisor");
    words_add(&columns[2], "its loss");
    words_add(&columns[3], format_text("loss with %d", TIDE_DEFAULT_DROP_DIVISOR));
    for (size_t i = 0; i < sweep->series_count; i++)
        if (starts_a_pool(sweep, i))
            add_advice_row(columns, format_size(sweep->series[i].pool_bytes),
                           advise(sweep, sweep->series[i].pool_bytes));
    struct advice overall = advise(sweep, 0);
    add_advice_row(columns, "overall", overall);
    print_columns(columns, LENGTH_OF(columns));
    printf("\nRecommended divisor: %u\n", overall.divisor);
    print_paragraph(WHOSE_VALUE);
}

static void add_advice(json_object *object, struct advice advice)
{
    add_figure(object, "recommended_divisor", advice.divisor);
    add_figure(object, "worst_loss_percent", advice.loss_percent);
    add_figure(object, "default_worst_loss_percent", advice.default_loss_percent);
}

static void add_to_json(const struct sweep *sweep, json_object *run)
{
    add_advice(run, advise(sweep, 0));
    add_text(run, "applies_to", WHOSE_VALUE);
    json_object *pools = json_object_new_array();
    for (size_t i = 0; i < sweep->series_count; i++) {
        if (!starts_a_pool(sweep, i))
            continue;
        json_object *pool = json_object_new_object();
        add_figure(pool, "pool_bytes", (double)sweep->series[i].pool_bytes);
        add_advice(pool, advise(sweep, sweep->series[i].pool_bytes));
        json_object_array_add(pools, pool);
    }
    json_object_object_add(run, "pools", pools);
    json_object_object_add(run, "crossovers", crossovers_as_json(sweep));
}

void report_sweep(const struct sweep *sweep)
{
    if (bench_json())
        add_to_json(sweep, bench_json());
    if (!bench_start_text())
        return;
    for (enum grid grid = GRID_LOOKUP; grid <= GRID_CHANGE; grid++)
        print_grid(sweep, grid);
    print_crossovers(sweep);
    print_advice(sweep);
}
