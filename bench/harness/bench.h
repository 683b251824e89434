/* The benchmark harness. A suite registers itself, and fills tables that have a row for each case
 * and a column for each subject:
 *
 *     static int run_sort(const char *const *operands)
 *     {
 *         struct table *table = bench_table("ns", "Sorting, for each item");
 *         if (bench_wants("random"))
 *             for (unsigned run = 0; run < bench_runs(5); run++)
 *                 cell_add(bench_cell(table, "random", "tidepool"), time_one_sort());
 *         return 0;
 *     }
 *     SUITE(sort, .summary = "Sort items", .options = {sort_options}, .run = run_sort)
 *
 * The harness prints them as text, JSON or CSV, and plots them. Suites may give their own options
 * the same names. A suite whose two sides disagree calls die(). */
#ifndef TIDEPOOL_BENCH_HARNESS_BENCH_H
#define TIDEPOOL_BENCH_HARNESS_BENCH_H

#include "bench/harness/postgres.h"
#include "bench/harness/rng.h"
#include "cli/command.h"

#define SUITE(identifier, ...) COMMAND(identifier, .parent = "bench", __VA_ARGS__)

extern struct bench_settings {
    const struct postgres *peers[8]; /* From --postgres. A peer's label is its subject. */
    size_t peer_count;
    uint64_t seed;
    bool is_quick; /* --quick: shrink the work, so that the suite takes a second or two. */
} bench;

/* The first peer of that major version, or NULL. */
const struct postgres *bench_first_peer(int major);

/* --runs, or else this default; with --quick, 1. */
unsigned bench_runs(unsigned default_runs);

/* False if --case leaves this case out. Ask before setting it up. */
bool bench_wants(const char *case_name);

/* NULL if this much memory and scratch disk are free; otherwise the reason, for cell_skip(). */
const char *bench_shortage(uint64_t memory_bytes, uint64_t disk_bytes);

/* Runs a function on that many new threads, numbered from 0, which start together. Returns the
 * nanoseconds from the first one's start to the last one's end. */
typedef void thread_body(void *argument, uint32_t thread);
uint64_t run_threads(uint32_t count, thread_body *body, void *argument);

/* ---- Results. Strings are copied, and all of this lasts until exit. ---- */

struct table;
struct cell;

/* The unit is a cost, so less is better: "ns", "us", "ms", "bytes", "misses". A table compares
 * the subject "tidepool" with the first peer, and each other peer with the first. */
struct table *bench_table(const char *unit, const char *title_format, ...) PRINTF_LIKE(2);
/* Adds a column with the change, in percent, from one subject to another. */
void table_compare(struct table *table, const char *from_subject, const char *to_subject);
/* A sentence to print under the table: a peer's settings, or what was left out. */
void table_note(struct table *table, const char *format, ...) PRINTF_LIKE(2);
/* Plots the table as curves against this parameter of its cells, rather than as bars. */
void table_plot_against(struct table *table, const char *parameter, const char *axis_label);
void table_omit_from_plot(struct table *table);

/* Finds a cell, or adds it. Rows and columns keep the order in which they first appear. */
struct cell *bench_cell(struct table *table, const char *case_name, const char *subject);
/* One run's figure. The cell shows the median and the spread. */
void cell_add(struct cell *cell, double sample);
void cell_skip(struct cell *cell, const char *reason);
/* A further key for the cell's row in JSON and CSV, such as "pool_bytes". */
void cell_parameter(struct cell *cell, const char *key, double value);
/* NAN if the cell has no samples. */
double cell_median(const struct cell *cell);

/* ---- For commands other than `bench` that report results ---- */

/* --postgres, --pg-set, --dir, --seed, --runs, --case, --quick, --json, --csv and --plot. */
extern const struct cli_option bench_options[];

/* Call the first before any work, and the second to print and plot the results. */
void bench_begin(void);
void bench_end(void);

/* Makes the compiler compute a value that nothing else uses. */
static inline void keep_value(uint64_t value)
{
    __asm__ volatile("" : : "r"(value) : "memory");
}

#endif
