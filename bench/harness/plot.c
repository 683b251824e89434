/* Results as one SVG picture, with a panel for each table, drawn by gnuplot. */
#include "bench/harness/results.h"

#include <ctype.h>
#include <math.h>

#define WIDTH_PX       860
#define NARROW_PX      480
#define CURVES_PX      380
#define BAR_PX         14
#define BAR_MARGINS_PX 110
#define LOG_ABOVE      30 /* A wider ratio of figures gets a logarithmic axis. */

size_t plot_columns = 1;

/* Okabe and Ito's colours, which colour-blind readers can tell apart. The first is Tidepool's. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#e69f00",
                                      "#cc79a7", "#999999", "#000000", "#56b4e9"};

/* gnuplot interprets nothing between single quotes, but a line's end would close them. */
static const char *literal(const char *text)
{
    char *quoted = quote_text(text);
    for (char *next = quoted; *next; next++)
        if (iscntrl((unsigned char)*next))
            *next = ' ';
    return quoted;
}

/* A subject keeps its colour from panel to panel. */
static const char *colour_of(const char *subject)
{
    static struct words seen;
    words_intern(&seen, OUR_SUBJECT);
    size_t index = words_intern(&seen, subject);
    return colours[index ? 1 + (index - 1) % (LENGTH_OF(colours) - 1) : 0];
}

static const struct cell *measured(const struct table *table, size_t row, const char *subject)
{
    const struct cell *cell = table_find(table, table->cases.items[row], subject);
    return cell && cell->sample_count ? cell : NULL;
}

static struct words measured_subjects(const struct table *table)
{
    struct words subjects = {0};
    for (size_t i = 0; i < table->subjects.count; i++) {
        size_t row = 0;
        while (row < table->cases.count && !measured(table, row, table->subjects.items[i]))
            row++;
        if (row < table->cases.count)
            words_add(&subjects, table->subjects.items[i]);
    }
    return subjects;
}

static size_t panel_height_px(const struct table *table)
{
    size_t subjects = measured_subjects(table).count;
    if (table->is_omitted_from_plot || !subjects)
        return 0;
    if (table->x_parameter)
        return CURVES_PX;
    return BAR_MARGINS_PX + table->cases.count * (subjects + 1) * BAR_PX;
}

/* Returns where the axis starts. */
static double set_cost_axis(FILE *script, const struct table *table, char axis)
{
    double low = INFINITY, high = 0;
    for (const struct cell *cell = table->cells; cell; cell = cell->next) {
        if (cell->sample_count) {
            low = fmin(low, cell_min(cell));
            high = fmax(high, cell_max(cell));
        }
    }
    bool is_logarithmic = low > 0 && high > LOG_ABOVE * low;
    double start = is_logarithmic ? pow(10, floor(log10(low / 1.2))) : fmin(low, 0);
    double end = is_logarithmic ? high * pow(high / start, 0.1) : 1.15 * high + (high == 0);
    if (is_logarithmic)
        fprintf(script, "set logscale %c\n", axis);
    /* Over so few decades, their own marks are too few to read a figure by. */
    for (int decade = 0; is_logarithmic && end < 1000 * start && decade < 3; decade++)
        fprintf(script, "set %ctics add (%g, %g)\n", axis, 2 * start * pow(10, decade),
                5 * start * pow(10, decade));
    fprintf(script, "set %crange [%g:%g]\nset format %c '%%.10g'\nset grid %ctics\n", axis, start,
            end, axis, axis);
    fprintf(script, "set %clabel %s\n", axis,
            literal(format_text("%s%s", table->unit, is_logarithmic ? " (log scale)" : "")));
    return start;
}

static void draw_bars(FILE *script, const struct table *table, const struct words *subjects)
{
    double start = set_cost_axis(script, table, 'x');
    double thickness = 1.0 / (double)(subjects->count + 1);
    fprintf(script, "set yrange [%zu - 0.5:-0.5]\nset ytics scale 0 (", table->cases.count);
    for (size_t row = 0; row < table->cases.count; row++)
        fprintf(script, "%s%s %zu", row ? ", " : "", literal(table->cases.items[row]), row);
    fputs(")\nset style fill solid noborder\n", script);

    for (size_t i = 0; i < subjects->count; i++) {
        fprintf(script, "$subject%zu << END\n", i);
        for (size_t row = 0; row < table->cases.count; row++) {
            const struct cell *cell = measured(table, row, subjects->items[i]);
            if (cell)
                fprintf(script, "%g %g %g %g \"%s\"\n",
                        (double)row - 0.5 + (double)(i + 1) * thickness, cell_median(cell),
                        cell_min(cell), cell_max(cell), format_figure(cell_median(cell)));
        }
        fputs("END\n", script);
    }
    fputs("plot ", script);
    for (size_t i = 0; i < subjects->count; i++)
        fprintf(script,
                "$subject%zu using 2:1:(%g):2:($1 - %g):($1 + %g) with boxxyerror "
                "linecolor '%s' title %s, "
                "'' using 3:1:($4 - $3):(0) with vectors nohead linecolor 'black' notitle, "
                "'' using 4:1:5 with labels left offset 0.4, 0 font ',10' notitle, ",
                i, start, 0.45 * thickness, 0.45 * thickness, colour_of(subjects->items[i]),
                literal(subjects->items[i]));
    fputc('\n', script);
}

static double x_of(const struct table *table, const struct cell *cell)
{
    return json_object_get_double(json_object_object_get(cell->parameters, table->x_parameter));
}

static void draw_curves(FILE *script, const struct table *table, const struct words *subjects)
{
    set_cost_axis(script, table, 'y');
    fprintf(script, "set logscale x\nset xlabel %s\nset xtics font ',%d' (",
            literal(table->x_label), table->cases.count > 8 ? 9 : 12);
    double low = INFINITY, high = 0;
    for (const struct cell *cell = table->cells; cell; cell = cell->next) {
        double x = x_of(table, cell);
        if (x <= 0)
            continue;
        const char *label =
            strstr(table->x_parameter, "bytes") ? format_size((uint64_t)x) : format_figure(x);
        fprintf(script, "%s%s %g", high > 0 ? ", " : "", literal(label), x);
        low = fmin(low, x);
        high = fmax(high, x);
    }
    fprintf(script, ")\nset xrange [%g:%g]\n", table->is_x_reversed ? high * 1.3 : low / 1.3,
            table->is_x_reversed ? low / 1.3 : high * 1.3);

    for (size_t i = 0; i < subjects->count; i++) {
        fprintf(script, "$subject%zu << END\n", i);
        for (size_t row = 0; row < table->cases.count; row++) {
            const struct cell *cell = measured(table, row, subjects->items[i]);
            if (cell)
                fprintf(script, "%g %g %g %g\n", x_of(table, cell), cell_median(cell),
                        cell_min(cell), cell_max(cell));
        }
        fputs("END\n", script);
    }
    fputs("plot ", script);
    for (size_t i = 0; i < subjects->count; i++) {
        const char *colour = colour_of(subjects->items[i]);
        fprintf(
            script,
            "$subject%zu using 1:2 smooth unique with lines linewidth 2 linecolor '%s' title %s, "
            "'' with yerrorbars pointtype 7 pointsize 0.6 linecolor '%s' notitle, ",
            i, colour, literal(subjects->items[i]), colour);
    }
    fputc('\n', script);
}

/* Returns the picture's height. Without a script, that is all that it does. */
static size_t draw_panels(FILE *script, size_t total_px)
{
    size_t top_px = 0, bottom_px = 0, column = 0;
    for (const struct table *table = all_tables; table; table = table->next) {
        size_t height_px = panel_height_px(table);
        if (!height_px)
            continue;
        if (column == 0)
            top_px = bottom_px;
        bottom_px = MAX(bottom_px, top_px + height_px);
        if (script) {
            fprintf(script, "reset\nset origin %g, %g\nset size %g, %g\n",
                    (double)column / (double)plot_columns,
                    1 - (double)(top_px + height_px) / (double)total_px, 1 / (double)plot_columns,
                    (double)height_px / (double)total_px);
            fprintf(script, "set title %s font ',14'\nset border 3\nset tics nomirror\n",
                    literal(table->title));
            fprintf(script, "set key %s Left reverse samplen 2\n",
                    plot_columns > 1 ? "below center" : "outside right top");
            struct words subjects = measured_subjects(table);
            (table->x_parameter ? draw_curves : draw_bars)(script, table, &subjects);
        }
        column = (column + 1) % plot_columns;
    }
    return bottom_px;
}

static void write_script(FILE *script, size_t total_px)
{
    fprintf(script,
            "set encoding utf8\n"
            "set terminal svg size %zu, %zu noenhanced font 'sans-serif,12' background 'white'\n"
            "set multiplot\n",
            MAX(WIDTH_PX, plot_columns * NARROW_PX), total_px);
    draw_panels(script, total_px);
    fputs("unset multiplot\n", script);
}

void write_plot(const char *path)
{
    size_t total_px = draw_panels(NULL, 0);
    if (!total_px)
        die("there are no figures to plot");

    const char *script_path = scratch_file("plot.gnuplot");
    FILE *script = fopen(script_path, "we");
    if (script)
        write_script(script, total_px);
    if (!script || fclose(script) != 0)
        die("cannot write %s: %m", script_path);
    const char *picture = format_text("%s\n", RUN("gnuplot", "--default-settings", script_path));
    write_file(path, picture, strlen(picture));
}
