#include "tests/cli/invoke.h"

#include <glob.h>
#include <sys/stat.h>

static const char *temporary_folder(void)
{
    static const char *folder;
    if (!folder) {
        folder = scratch_path("tmp");
        EXPECT(mkdir(folder, 0755) == 0);
    }
    return folder;
}

const char *find_scratch_file(const char *pattern)
{
    glob_t found = {0};
    glob(format_text("%s/%s", temporary_folder(), pattern), 0, NULL, &found);
    const char *path = found.gl_pathc ? format_text("%s", found.gl_pathv[0]) : NULL;
    globfree(&found);
    return path;
}

const char *tidepool_path(void)
{
    return format_text("%s/tidepool", getenv("TIDEPOOL_BUILD") ?: ".");
}

struct invocation start_tidepool(const char *const *arguments)
{
    struct words line = {0};
    words_add_all(&line,
                  WORDS("env", format_text("TMPDIR=%s", temporary_folder()), tidepool_path()));
    words_add_all(&line, arguments);
    struct program program = {
        .arguments = line.items, .output = capture_open(), .errors = capture_open()};
    return (struct invocation){.process = process_start(&program),
                               .output_file = program.output,
                               .errors_file = program.errors};
}

void wait_for_tidepool(struct invocation *invocation)
{
    invocation->status = process_wait(invocation->process);
    invocation->output = capture_text(invocation->output_file);
    invocation->errors = capture_text(invocation->errors_file);
}

static struct invocation expect_status(int status, const char *const *arguments)
{
    struct invocation invocation = start_tidepool(arguments);
    wait_for_tidepool(&invocation);
    if (invocation.status != status)
        FAIL("it exited with %d, not %d: %s", invocation.status, status, invocation.errors);
    EXPECT(!find_scratch_file("*"));
    return invocation;
}

const char *expect_success(const char *const *arguments)
{
    struct invocation invocation = expect_status(0, arguments);
    ck_assert_str_eq(invocation.errors, ""); /* Progress is for terminals. */
    return invocation.output;
}

void expect_failure(int status, const char *words, const char *const *arguments)
{
    struct invocation invocation = expect_status(status, arguments);
    EXPECT_WORDS(invocation.errors, words);
}

double number_at(json_object *object, const char *key)
{
    json_object *value = json_object_object_get(object, key);
    if (!json_object_is_type(value, json_type_int) && !json_object_is_type(value, json_type_double))
        FAIL("no number \"%s\" in %s", key, json_object_to_json_string(object));
    return json_object_get_double(value);
}

const char *text_at(json_object *object, const char *key)
{
    json_object *value = json_object_object_get(object, key);
    if (!json_object_is_type(value, json_type_string))
        FAIL("no text \"%s\" in %s", key, json_object_to_json_string(object));
    return json_object_get_string(value);
}

json_object *expect_json(const char *const *arguments)
{
    struct words line = {0};
    words_add_all(&line, arguments);
    words_add(&line, "--json");
    json_object **run = allocate_forever(sizeof(json_object *));
    *run = json_tokener_parse(expect_success(line.items));
    EXPECT(*text_at(json_object_object_get(*run, "machine"), "cpu"));
    EXPECT_WORDS(text_at(json_object_object_get(*run, "settings"), "command"), arguments[0]);
    json_object *results = json_object_object_get(*run, "results");
    for (size_t i = 0; i < json_object_array_length(results); i++) {
        json_object *row = json_object_array_get_idx(results, i);
        EXPECT(*text_at(row, "suite") && *text_at(row, "unit"));
        EXPECT(number_at(row, "min") <= number_at(row, "value"));
        EXPECT(number_at(row, "value") <= number_at(row, "max"));
    }
    return *run;
}

json_object *result_for(json_object *run, const char *case_name, const char *subject)
{
    json_object *results = json_object_object_get(run, "results");
    for (size_t i = 0; i < json_object_array_length(results); i++) {
        json_object *row = json_object_array_get_idx(results, i);
        if (strcmp(text_at(row, "case"), case_name) == 0 &&
            strcmp(text_at(row, "subject"), subject) == 0)
            return row;
    }
    FAIL("no result for %s at \"%s\"", subject, case_name);
}

double frames_visited(json_object *run, const char *case_name, const char *subject)
{
    return number_at(result_for(run, case_name, subject), "frames_visited");
}
