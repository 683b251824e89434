/* The results of a run, for the files that print them. */
#ifndef TIDEPOOL_BENCH_HARNESS_RESULTS_H
#define TIDEPOOL_BENCH_HARNESS_RESULTS_H

#include "bench/harness/bench.h"
#include "cli/json_output.h"

#define OUR_SUBJECT "tidepool"

struct cell {
    const char *case_name, *subject;
    const char *skip_reason;
    double *samples; /* In ascending order. */
    size_t sample_count;
    json_object *parameters;
    struct cell *next;
};

struct table {
    const char *suite, *title, *unit;
    struct words cases, subjects, notes;
    struct words changes; /* Pairs of subjects: from, to. */
    const char *x_parameter, *x_label;
    const char *shown_parameter, *shown_heading; /* A column for each subject that has it. */
    bool has_unlike_peers; /* They do other work than we do, so no ratio is printed. */
    bool is_x_reversed, is_omitted_from_plot, is_omitted_from_text;
    struct cell *cells;
    struct table *next;
};

extern struct table *all_tables;
extern const char *current_suite;
extern size_t plot_columns; /* Panels side by side. */

/* NULL unless the table has that cell. */
struct cell *table_find(const struct table *table, const char *case_name, const char *subject);
/* These need a cell with samples. */
double cell_min(const struct cell *cell);
double cell_max(const struct cell *cell);

/* To three figures, or more before the point: "0.0412", "87.3", "16,384". */
const char *format_figure(double value);
/* " ±3%", or nothing for a single run. */
const char *format_spread(const struct cell *cell);
/* "-12.5%" */
const char *format_change(double from, double to);

/* A figure that is not finite becomes null. */
void add_figure(json_object *object, const char *key, double value);

json_object *describe_machine(void);

/* `run` has the keys "machine" and "settings". */
void print_text_header(json_object *run);
void print_text_table(const struct table *table);
/* Each column starts with its heading. The first is aligned left, and the rest right. */
void print_columns(const struct words *columns, size_t count);
void print_paragraph(const char *text);
void print_json(json_object *run);
void print_csv(void);
void write_plot(const char *path);

/* Prints the tables made since the last call, if the output is text. */
void bench_flush(void);
/* For a command that reports more than tables. The first says whether the output is text, and if
 * so prints its header, once. The second gives the object that --json will print, or NULL. */
bool bench_start_text(void);
json_object *bench_json(void);

#endif
