/* Tables, their cells and their samples. */
#include "bench/harness/results.h"

#include <math.h>

struct table *all_tables;
const char *current_suite;

struct table *bench_table(const char *unit, const char *title_format, ...)
{
    struct table *table = allocate_forever(sizeof *table);
    va_list arguments;
    va_start(arguments, title_format);
    table->title = vformat_text(title_format, arguments);
    va_end(arguments);
    table->suite = current_suite;
    table->unit = format_text("%s", unit);

    struct table **end = &all_tables;
    while (*end)
        end = &(*end)->next;
    return *end = table;
}

void table_compare(struct table *table, const char *from_subject, const char *to_subject)
{
    words_add_all(&table->changes,
                  WORDS(format_text("%s", from_subject), format_text("%s", to_subject)));
}

void table_note(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    words_intern(&table->notes, vformat_text(format, arguments));
    va_end(arguments);
}

void table_plot_against(struct table *table, const char *parameter, const char *axis_label)
{
    table->x_parameter = format_text("%s", parameter);
    table->x_label = format_text("%s", axis_label);
}

void table_omit_from_plot(struct table *table)
{
    table->is_omitted_from_plot = true;
}

struct cell *table_find(const struct table *table, const char *case_name, const char *subject)
{
    struct cell *cell = table->cells;
    while (cell && (strcmp(cell->case_name, case_name) != 0 || strcmp(cell->subject, subject) != 0))
        cell = cell->next;
    return cell;
}

struct cell *bench_cell(struct table *table, const char *case_name, const char *subject)
{
    struct cell *cell = table_find(table, case_name, subject);
    if (cell)
        return cell;
    progress("%s: %s, %s", table->suite, case_name, subject);
    cell = allocate_forever(sizeof *cell);
    words_intern(&table->cases, case_name);
    words_intern(&table->subjects, subject);
    cell->case_name = format_text("%s", case_name);
    cell->subject = format_text("%s", subject);
    cell->parameters = json_object_new_object();

    struct cell **end = &table->cells;
    while (*end)
        end = &(*end)->next;
    return *end = cell;
}

void cell_add(struct cell *cell, double sample)
{
    if (!isfinite(sample))
        die("%s gave no figure for \"%s\"", cell->subject, cell->case_name);
    size_t place = cell->sample_count++;
    cell->samples = reallocate(cell->samples, cell->sample_count, sizeof sample);
    for (; place > 0 && cell->samples[place - 1] > sample; place--)
        cell->samples[place] = cell->samples[place - 1];
    cell->samples[place] = sample;
}

void cell_skip(struct cell *cell, const char *reason)
{
    cell->skip_reason = format_text("%s", reason);
}

void cell_parameter(struct cell *cell, const char *key, double value)
{
    add_figure(cell->parameters, key, value);
}

double cell_median(const struct cell *cell)
{
    if (!cell || !cell->sample_count)
        return NAN;
    return (cell->samples[(cell->sample_count - 1) / 2] + cell->samples[cell->sample_count / 2]) /
           2;
}

double cell_min(const struct cell *cell)
{
    return cell->samples[0];
}

double cell_max(const struct cell *cell)
{
    return cell->samples[cell->sample_count - 1];
}

const char *format_figure(double value)
{
    if (value < 0)
        return format_text("-%s", format_figure(-value));
    if (value >= 99.95 || value == round(value))
        return format_count((uint64_t)round(value));
    return format_text("%.*f", 2 - (int)floor(log10(value)), value);
}

void add_figure(json_object *object, const char *key, double value)
{
    json_object *figure = NULL;
    if (value == round(value) && fabs(value) < 0x1p63)
        figure = json_object_new_int64((int64_t)value);
    else if (isfinite(value))
        figure = json_object_new_double_s(value, format_text("%.7g", value));
    json_object_object_add(object, key, figure);
}
