/* Results as JSON or CSV, for programs. */
#include "bench/harness/results.h"

static json_object *describe_cell(const struct table *table, const struct cell *cell)
{
    json_object *row = json_object_new_object();
    add_text(row, "suite", table->suite);
    add_text(row, "case", cell->case_name);
    add_text(row, "subject", cell->subject);
    add_text(row, "unit", table->unit);
    if (cell->sample_count) {
        add_figure(row, "value", cell_median(cell));
        add_figure(row, "min", cell_min(cell));
        add_figure(row, "max", cell_max(cell));
        add_count(row, "runs", cell->sample_count);
    } else {
        add_text(row, "skipped", cell->skip_reason);
    }
    add_text(row, "table", table->title);
    json_object_object_foreach(cell->parameters, key, value)
        json_object_object_add(row, key, json_object_get(value));
    return row;
}

/* The two lists may be one. */
static void describe_cells(json_object *measured, json_object *skipped)
{
    for (const struct table *table = all_tables; table; table = table->next)
        for (const struct cell *cell = table->cells; cell; cell = cell->next)
            if (cell->sample_count || cell->skip_reason)
                json_object_array_add(cell->sample_count ? measured : skipped,
                                      describe_cell(table, cell));
}

void print_json(json_object *run)
{
    json_object *measured = add_list(run, "results");
    describe_cells(measured, add_list(run, "skipped"));
    json_object *notes = add_list(run, "notes");
    for (const struct table *table = all_tables; table; table = table->next)
        for (size_t i = 0; table->cells && i < table->notes.count; i++)
            json_object_array_add(notes, json_object_new_string(format_text(
                                             "%s: %s", table->suite, table->notes.items[i])));
    print_object(run);
}

static void print_field(json_object *value)
{
    const char *text = value ? json_object_get_string(value) : "";
    /* A spreadsheet would run text that starts like a formula. */
    if (json_object_is_type(value, json_type_string) && strspn(text, "=+-@\t\r") > 0)
        text = format_text("'%s", text);
    if (!strpbrk(text, ",\"\r\n")) {
        fputs(text, stdout);
        return;
    }
    putchar('"');
    for (; *text; putchar(*text++))
        if (*text == '"')
            putchar('"');
    putchar('"');
}

static void print_record(json_object *headings, json_object *row)
{
    const char *separator = "";
    json_object_object_foreach(headings, key, unused)
    {
        (void)unused;
        fputs(separator, stdout);
        print_field(json_object_object_get(row, key));
        separator = ",";
    }
    putchar('\n');
}

void print_csv(void)
{
    json_object *rows = json_object_new_array(), *headings = json_object_new_object();
    describe_cells(rows, rows);
    for (const char *const *key = WORDS("suite", "case", "subject", "unit", "value", "min", "max");
         *key; key++)
        add_text(headings, *key, *key);
    for (size_t i = 0; i < json_object_array_length(rows); i++) {
        json_object_object_foreach(json_object_array_get_idx(rows, i), key, unused)
        {
            (void)unused;
            add_text(headings, key, key);
        }
    }

    print_record(headings, headings);
    for (size_t i = 0; i < json_object_array_length(rows); i++)
        print_record(headings, json_object_array_get_idx(rows, i));
    json_object_put(headings);
    json_object_put(rows);
}
