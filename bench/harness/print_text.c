/* Results as plain tables, to be read or pasted into a mail. */
#include "bench/harness/results.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LINE_WIDTH 98
#define INDENT     "  "

/* 0 unless the results go to a terminal. */
static size_t terminal_width(void)
{
    struct winsize terminal;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) == 0 ? terminal.ws_col : 0;
}

static void print_wrapped(const char *indent, const char *text, size_t width)
{
    size_t room = width - MIN(width, strlen(indent));
    while (*text) {
        size_t length = strlen(text);
        const char *space = length > room ? memrchr(text, ' ', room) : NULL;
        length = space ? (size_t)(space - text) : length;
        printf("%s%.*s\n", indent, (int)length, text);
        text += length + (space != NULL);
    }
}

void print_paragraph(const char *text)
{
    size_t width = terminal_width() ?: LINE_WIDTH;
    print_wrapped(INDENT, text, MIN(width, LINE_WIDTH));
}

/* One line, except in a terminal that is too narrow for it. */
static void print_line(const char *text)
{
    print_wrapped("", text, terminal_width() ?: SIZE_MAX);
}

static const char *fact(json_object *group, const char *key)
{
    return json_object_get_string(json_object_object_get(group, key));
}

void print_text_header(json_object *run)
{
    json_object *machine = json_object_object_get(run, "machine");
    const char *versions =
        format_text("Tidepool %s (%s)", tide_version(), tide_isa_name(tide_isa_get()));
    for (size_t i = 0; i < bench.peer_count; i++)
        versions = format_text("%s; %s is PostgreSQL %s", versions, bench.peers[i]->label,
                               bench.peers[i]->version);
    uint64_t memory_bytes = json_object_get_uint64(json_object_object_get(machine, "memory_bytes"));

    printf("$ %s\n", command_line());
    print_line(versions);
    print_line(format_text("%s, %s CPUs, %s; %s; transparent huge pages: %s", fact(machine, "cpu"),
                           fact(machine, "cpus"), format_size(memory_bytes),
                           fact(machine, "kernel"), fact(machine, "huge_pages")));
    printf("File system %s, sync %s, drop divisor %" PRIu64 ", seed %" PRIu64 "\n",
           fact(machine, "file_system"), pool_settings.no_sync ? "off" : "on",
           pool_settings.drop_divisor, bench.seed);
}

/* In characters, of UTF-8. */
static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static size_t widest(const struct words *column)
{
    size_t width = 0;
    for (size_t i = 0; i < column->count; i++)
        width = MAX(width, width_of(column->items[i]));
    return width;
}

static const char *padding(const char *text, size_t width)
{
    return format_text("%*s", (int)(width - width_of(text)), "");
}

static void print_rows(const struct words *columns, size_t count, const char *gap)
{
    for (size_t row = 0; row < columns[0].count; row++) {
        const char *name = columns[0].items[row];
        char *line = format_text(INDENT "%s%s", name, padding(name, widest(&columns[0])));
        for (size_t i = 1; i < count; i++) {
            const char *text = columns[i].items[row];
            line = format_text("%s%s%s%s", line, gap, padding(text, widest(&columns[i])), text);
        }
        size_t length = strlen(line);
        while (length && line[length - 1] == ' ')
            length--;
        if (length)
            printf("%.*s\n", (int)length, line);
    }
}

/* The same column with its heading on two lines, broken at the first space or slash. */
static struct words fold_heading(const struct words *column)
{
    const char *heading = column->items[0], *cut = strpbrk(heading, " /");
    struct words folded = {0};
    words_add(&folded, cut ? format_text("%.*s", (int)(cut - heading), heading) : "");
    words_add(&folded, cut ? cut + (*cut == ' ') : heading);
    words_add_all(&folded, column->items + 1);
    return folded;
}

void print_columns(const struct words *columns, size_t count)
{
    static const char gap[] = "   ", narrow_gap[] = "  ";
    size_t width = strlen(INDENT) + widest(&columns[0]);
    for (size_t i = 1; i < count; i++)
        width += strlen(gap) + widest(&columns[i]);
    if (width <= (terminal_width() ?: SIZE_MAX)) {
        print_rows(columns, count, gap);
        return;
    }
    struct words *folded = allocate_forever(count * sizeof *folded);
    for (size_t i = 0; i < count; i++)
        folded[i] = fold_heading(&columns[i]);
    print_rows(folded, count, narrow_gap);
}

const char *format_spread(const struct cell *cell)
{
    if (!cell || cell->sample_count < 2 || cell_median(cell) == 0)
        return "";
    return format_text(" ±%.0f%%",
                       50 * (cell_max(cell) - cell_min(cell)) / fabs(cell_median(cell)));
}

static struct words subject_column(const struct table *table, const char *subject)
{
    struct words spreads = {0}, column = {0};
    for (size_t row = 0; row < table->cases.count; row++)
        words_add(&spreads, format_spread(table_find(table, table->cases.items[row], subject)));
    words_add(&column, subject);
    for (size_t row = 0; row < table->cases.count; row++) {
        const struct cell *cell = table_find(table, table->cases.items[row], subject);
        const char *spread = spreads.items[row], *figure = "-";
        if (cell && cell->sample_count)
            figure = format_figure(cell_median(cell));
        else if (cell && cell->skip_reason)
            figure = "skipped";
        words_add(&column,
                  format_text("%s%s%s", figure, spread, padding(spread, widest(&spreads))));
    }
    return column;
}

const char *format_change(double from, double to)
{
    double percent = 100 * (to / from - 1);
    if (!isfinite(percent))
        return "-";
    /* Rounding must not turn a large saving into a total one. */
    int decimals = percent < -99.9 ? 3 : 1;
    return format_text("%+.*f%%", decimals, percent);
}

static const char *format_factor(double theirs, double ours)
{
    return isfinite(theirs / ours) ? format_text("%sx", format_figure(theirs / ours)) : "-";
}

/* Adds a column that compares two subjects, unless no case has both. */
static size_t add_comparison(struct words *column, const struct table *table, const char *heading,
                             const char *from, const char *to,
                             const char *(*compare)(double from, double to))
{
    bool has_figure = false;
    *column = (struct words){0};
    words_add(column, heading);
    for (size_t row = 0; row < table->cases.count; row++) {
        double before = cell_median(table_find(table, table->cases.items[row], from));
        double after = cell_median(table_find(table, table->cases.items[row], to));
        has_figure |= !isnan(before) && !isnan(after);
        words_add(column, compare(before, after));
    }
    return has_figure;
}

static size_t add_comparisons(struct words *columns, const struct table *table)
{
    size_t count = 0;
    for (size_t i = 0; i < table->changes.count; i += 2) {
        const char *from = table->changes.items[i], *to = table->changes.items[i + 1];
        count += add_comparison(&columns[count], table, format_text("%s vs %s", to, from), from, to,
                                format_change);
    }
    for (size_t i = table->has_unlike_peers; i < bench.peer_count; i++) {
        const char *first = bench.peers[0]->label, *peer = bench.peers[i]->label;
        if (i == 0)
            count += add_comparison(&columns[count], table, format_text("%s/" OUR_SUBJECT, first),
                                    first, OUR_SUBJECT, format_factor);
        else
            count += add_comparison(&columns[count], table, format_text("%s vs %s", peer, first),
                                    first, peer, format_change);
    }
    return count;
}

/* Adds a column with the shown parameter, unless the subject never has it. */
static size_t add_parameter(struct words *column, const struct table *table, const char *subject)
{
    bool has_figure = false;
    const char *heading = format_text("%s %s", subject, table->shown_heading);
    *column = (struct words){0};
    words_add(column, heading);
    for (size_t row = 0; row < table->cases.count; row++) {
        const struct cell *cell = table_find(table, table->cases.items[row], subject);
        json_object *value =
            cell ? json_object_object_get(cell->parameters, table->shown_parameter) : NULL;
        has_figure |= value != NULL;
        words_add(column, value ? format_figure(json_object_get_double(value)) : "-");
    }
    return has_figure;
}

static const char *describe_runs(const struct table *table)
{
    size_t fewest = SIZE_MAX, most = 0;
    for (const struct cell *cell = table->cells; cell; cell = cell->next) {
        if (cell->sample_count) {
            fewest = MIN(fewest, cell->sample_count);
            most = MAX(most, cell->sample_count);
        }
    }
    if (most < 2)
        return "";
    return format_text("; median of %s%zu ± half the range",
                       fewest < most ? format_text("%zu to ", fewest) : "", most);
}

void print_text_table(const struct table *table)
{
    putchar('\n');
    print_line(format_text("%s: %s (%s%s)", table->suite, table->title, table->unit,
                           describe_runs(table)));
    putchar('\n');

    struct words *columns = allocate(
        1 + 2 * table->subjects.count + table->changes.count + bench.peer_count, sizeof *columns);
    size_t count = 1;
    words_add(&columns[0], "");
    words_add_all(&columns[0], table->cases.items);
    for (size_t i = 0; i < table->subjects.count; i++)
        columns[count++] = subject_column(table, table->subjects.items[i]);
    count += add_comparisons(&columns[count], table);
    for (size_t i = 0; table->shown_parameter && i < table->subjects.count; i++)
        count += add_parameter(&columns[count], table, table->subjects.items[i]);
    print_columns(columns, count);
    free(columns);

    struct words notes = {0};
    words_add_all(&notes, table->notes.items);
    for (const struct cell *cell = table->cells; cell; cell = cell->next)
        if (cell->skip_reason)
            words_add(&notes, format_text("Skipped %s at \"%s\": %s.", cell->subject,
                                          cell->case_name, cell->skip_reason));
    if (notes.count)
        putchar('\n');
    for (size_t i = 0; i < notes.count; i++)
        print_paragraph(notes.items[i]);
}
