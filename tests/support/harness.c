#include "tests/support/harness.h"

#include "tests/support/delays.h"

#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_TESTS          1024
#define MAX_SCRATCH_PATHS  4096
#define MAX_VARIABLE_BYTES 256
#define TIMEOUT_SECONDS    180 /* Only to end a hang: sanitizers on a busy machine are slow. */

static struct registered_test {
    const TTest *test;
    int rounds;
    test_obstacle *obstacle;
} tests[MAX_TESTS];
static size_t test_count;
static char scratch[PATH_MAX];
static char *repeat_variables; /* Shared with the test's process. */
_Thread_local volatile bool test_is_allocating;

void test_register(const TTest *test, int rounds, test_obstacle *obstacle)
{
    if (test_count == MAX_TESTS)
        abort();
    tests[test_count++] = (struct registered_test){test, rounds, obstacle};
}

uint32_t test_count_from(const char *variable, uint32_t usual)
{
    const char *text = getenv(variable);
    return text ? (uint32_t)strtoul(text, NULL, 10) : usual;
}

static uint64_t seed(void)
{
    return test_count_from("TIDEPOOL_SEED", 1);
}

/* This and main() are weak, so that a fuzzer can use the tests' helpers without their runner. */
__attribute__((weak)) void test_fail(const char *file, int line, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    test_is_allocating = true;
    _ck_assert_failed(file, line, "", "%s", message);
    abort();
}

void test_expect_equal(const char *file, int line, const char *text, int64_t actual,
                       int64_t expected)
{
    if (actual != expected)
        test_fail(file, line, "%s is %" PRId64 ", not %" PRId64, text, actual, expected);
}

void test_expect_result(const char *file, int line, const char *text, int64_t actual, int expected,
                        const char *words)
{
    if (actual != expected)
        test_fail(file, line, "%s gave %" PRId64 ", not %d; the last error is \"%s\"", text, actual,
                  expected, tide_last_error());
    if (!strstr(tide_last_error(), words))
        test_fail(file, line, "%s said \"%s\", without \"%s\"", text, tide_last_error(), words);
}

static const char *lasting_path(const char *folder, const char *name)
{
    static char *paths[MAX_SCRATCH_PATHS];
    static _Atomic size_t path_count;
    size_t slot = path_count++;
    EXPECT(slot < MAX_SCRATCH_PATHS);
    EXPECT(asprintf(&paths[slot], "%s/%s", folder, name) > 0);
    return paths[slot];
}

const char *scratch_path(const char *name)
{
    return lasting_path(scratch, name);
}

const char *source_path(const char *name)
{
    return lasting_path(getenv("TIDEPOOL_SOURCE") ?: ".", name);
}

const char *postgres_bindir(void)
{
    const char *bindir = getenv("TIDEPOOL_POSTGRES");
    return bindir && *bindir ? bindir : NULL;
}

const char *test_lacks_postgres(void)
{
    return postgres_bindir() ? NULL : "needs PostgreSQL 18";
}

bool test_holds_in_child(bool (*probe)(const void *argument), const void *argument)
{
    fflush(stdout); /* Under ThreadSanitizer, even _exit() would print it again. */
    pid_t child = fork();
    if (child == 0)
        _exit(!probe(argument));
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool is_zero(const void *byte)
{
    return *(const char *)byte == 0;
}

const char *test_lacks_wipe_on_fork(void)
{
    char *byte = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (byte == MAP_FAILED)
        abort();
    *byte = 1;
    madvise(byte, 1, MADV_WIPEONFORK);
    bool is_wiped = test_holds_in_child(is_zero, byte);
    munmap(byte, 1);
    return is_wiped ? NULL : "needs MADV_WIPEONFORK";
}

void test_repeat_with(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(repeat_variables, MAX_VARIABLE_BYTES, format, arguments);
    va_end(arguments);
}

/* Of two settings of one variable, the shell takes the later. */
static void print_repeating_command(const TTest *test)
{
    printf("# to repeat: TIDEPOOL_SEED=%" PRIu64, seed());
    for (char **variable = environ; *variable; variable++) {
        const char *value = strchr(*variable, '=');
        bool is_count = value && value[1] && !value[1 + strspn(value + 1, "0123456789")];
        if (is_count && strstr(*variable, "TIDEPOOL_") == *variable && !strstr(*variable, "_SEED="))
            printf(" %s", *variable);
    }
    printf("%s%s %s %s\n", *repeat_variables ? " " : "", repeat_variables, program_invocation_name,
           test->name);
}

void run_shell(const char *format, ...)
{
    char *command;
    va_list arguments;
    va_start(arguments, format);
    EXPECT(vasprintf(&command, format, arguments) > 0);
    va_end(arguments);
    if (system(command) != 0)
        FAIL("this command failed: %s", command);
    free(command);
}

struct random random_stream(uint64_t stream)
{
    struct random random = {seed() << 32 ^ stream};
    return (struct random){random_next(&random)};
}

/* A Weyl sequence through a folded 128-bit product. */
uint64_t random_next(struct random *random)
{
    uint64_t step = random->state += 0x9e3779b97f4a7c15;
    __uint128_t product = (__uint128_t)step * (step ^ 0xd6e8feb86659fd93);
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

uint32_t random_below(struct random *random, uint32_t bound)
{
    return (uint32_t)((random_next(random) >> 32) * bound >> 32);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static bool run_round(const TTest *test, int round)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/tidepool-test-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(scratch) || chmod(scratch, 0755) != 0) {
        printf("# cannot make %s: %m\n", scratch);
        return false;
    }

    TCase *tcase = tcase_create(test->name);
    tcase_set_timeout(tcase, test_count_from("TIDEPOOL_TIMEOUT", TIMEOUT_SECONDS));
    tcase_add_loop_test(tcase, test, round, round + 1);
    Suite *suite = suite_create(test->file);
    suite_add_tcase(suite, tcase);
    SRunner *runner = srunner_create(suite);
    *repeat_variables = '\0';
    fflush(stdout);
    srunner_run_all(runner, CK_SILENT);

    bool has_passed = srunner_ntests_run(runner) == 1 && srunner_ntests_failed(runner) == 0;
    TestResult **failures = srunner_failures(runner);
    if (srunner_ntests_failed(runner))
        printf("# %s:%d: %s (round %d)\n", tr_lfile(failures[0]), tr_lno(failures[0]),
               tr_msg(failures[0]), round);
    if (!has_passed)
        print_repeating_command(test);
    free(failures);
    srunner_free(runner);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return has_passed;
}

static bool is_selected(const char *name, char **patterns)
{
    for (char **pattern = patterns; *pattern; pattern++)
        if (strstr(name, *pattern))
            return true;
    return !*patterns;
}

__attribute__((weak)) int main(int argc, char **argv)
{
    (void)argc;
    repeat_variables =
        mmap(NULL, MAX_VARIABLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (repeat_variables == MAP_FAILED)
        abort();
    if (test_count_from("TIDEPOOL_DELAYS", 0))
        delays_start();
    int reported = 0, failed = 0;
    for (const struct registered_test *entry = tests; entry < tests + test_count; entry++) {
        const char *name = entry->test->name;
        if (!is_selected(name, argv + 1))
            continue;
        const char *obstacle = entry->obstacle ? entry->obstacle() : NULL;
        if (obstacle) {
            printf("ok %d %s # SKIP %s\n", ++reported, name, obstacle);
            continue;
        }
        bool has_passed = true;
        for (int round = 0; round < entry->rounds && has_passed; round++)
            has_passed = run_round(entry->test, round);
        printf("%s %d %s\n", has_passed ? "ok" : "not ok", ++reported, name);
        failed += !has_passed;
    }
    printf("1..%d\n", reported);
    return failed || !reported;
}
