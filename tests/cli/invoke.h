/* Runs the built command, as found under $TIDEPOOL_BUILD, with a $TMPDIR of its own. */
#ifndef TIDEPOOL_TESTS_CLI_INVOKE_H
#define TIDEPOOL_TESTS_CLI_INVOKE_H

#include "cli/process.h"
#include "tests/support/harness.h"

#include <json.h>

struct invocation {
    pid_t process;
    int output_file, errors_file;
    int status; /* This and the rest are set once it has ended. */
    const char *output, *errors;
};

const char *tidepool_path(void);

struct invocation start_tidepool(const char *const *arguments);
void wait_for_tidepool(struct invocation *invocation);

/* Fail the test unless the command exits with that status, and leaves no scratch file. */
const char *expect_success(const char *const *arguments); /* Returns its output. */
void expect_failure(int status, const char *words, const char *const *arguments);
/* Adds --json, and checks the shape of what is printed. */
json_object *expect_json(const char *const *arguments);

#define EXPECT_WORDS(text, words)                                                                  \
    (strstr(text, words) ? (void)0 : FAIL("no \"%s\" in: %s", words, text))

/* The row of "results" for that case and subject, which must be there. */
json_object *result_for(json_object *run, const char *case_name, const char *subject);
double frames_visited(json_object *run, const char *case_name, const char *subject);
double number_at(json_object *object, const char *key);
const char *text_at(json_object *object, const char *key);

/* The first path in the command's $TMPDIR that matches a pattern, or NULL. */
const char *find_scratch_file(const char *pattern);

#endif
