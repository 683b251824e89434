/* Tests register themselves, run under Check in a process each, and are reported as TAP.
 *
 *     tests/pool/check [PATTERN...]    runs the tests whose names contain a pattern
 *     TIDEPOOL_SEED=7                  changes the seed of random tests
 *     TIDEPOOL_TIMEOUT=600             changes the seconds after which a test counts as hung
 *     TIDEPOOL_POSTGRES=BINDIR         names PostgreSQL 18; without it, its tests are skipped */
#ifndef TIDEPOOL_TESTS_HARNESS_H
#define TIDEPOOL_TESTS_HARNESS_H

#include <check.h>
#include <tidepool/base.h>

/* Says why a test cannot run here, or gives NULL. */
typedef const char *test_obstacle(void);
const char *test_lacks_postgres(void);
const char *test_lacks_wipe_on_fork(void); /* qemu-user accepts the advice, and ignores it. */

/* For an obstacle whose probe would change the process. */
bool test_holds_in_child(bool (*probe)(const void *argument), const void *argument);

void test_register(const TTest *test, int rounds, test_obstacle *obstacle);

#define TEST_UNLESS(name, rounds, obstacle)                                                        \
    static void name(int test_round);                                                              \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static const TTest test = {#name, name, __FILE__, __LINE__};                               \
        test_register(&test, rounds, obstacle);                                                    \
    }                                                                                              \
    static void name(int test_round __attribute__((unused)))

/* A test of several rounds runs once for each value of `test_round`, from 0. */
#define TEST(name)                         TEST_UNLESS(name, 1, NULL)
#define TEST_ROUNDS(name, rounds)          TEST_UNLESS(name, rounds, NULL)
#define POSTGRES_TEST(name)                TEST_UNLESS(name, 1, test_lacks_postgres)
#define POSTGRES_TEST_ROUNDS(name, rounds) TEST_UNLESS(name, rounds, test_lacks_postgres)

/* Unlike Check's own assertions, these take no lock when they pass, so they hide no race and cost
 * nothing in a loop. Any thread may use them. */
#define EXPECT(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "%s", #condition))
#define EXPECT_EQUAL(actual, expected)                                                             \
    test_expect_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define EXPECT_OK(call) test_expect_result(__FILE__, __LINE__, #call, call, 0, "")
/* The call must fail with `code`, and tide_last_error() must contain `words`. */
#define EXPECT_ERROR(call, code, words)                                                            \
    test_expect_result(__FILE__, __LINE__, #call, call, code, words)
#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)

_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void test_expect_equal(const char *file, int line, const char *text, int64_t actual,
                       int64_t expected);
void test_expect_result(const char *file, int line, const char *text, int64_t actual, int expected,
                        const char *words);

/* A path inside this test's own empty folder, which is removed afterwards. Any user can reach the
 * folder. The string lasts as long as the test. */
const char *scratch_path(const char *name);

/* Likewise for a file of the source tree. */
const char *source_path(const char *name);

/* PostgreSQL's bin folder, in a POSTGRES_TEST. */
const char *postgres_bindir(void);

/* Runs a shell command, and fails the test unless it exits with 0. */
void run_shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* How long a long test runs: the number in that environment variable, or else `usual`. */
uint32_t test_count_from(const char *variable, uint32_t usual);

/* Sets the variables, as "NAME=VALUE ...", of the command that is printed if this test now fails,
 * crashes or hangs. */
void test_repeat_with(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Set while a thread allocates for the harness or the simulated disk: that must not be failed.
 * Volatile, because compilers assume that calloc() reads no variable. */
extern _Thread_local volatile bool test_is_allocating;

/* Seeded random numbers. Each `stream`, such as a round or a thread, gets its own sequence. */
struct random {
    uint64_t state;
};

struct random random_stream(uint64_t stream);
uint64_t random_next(struct random *random);
uint32_t random_below(struct random *random, uint32_t bound);

#endif
