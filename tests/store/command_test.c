/* `tidepool standby` and `tidepool bench wal`. */
#include "tests/cli/invoke.h"
#include "tests/store/fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static struct fixture fixture;
static tide_rel *rel;

/* A running `tidepool standby`. */
static pid_t child;
static FILE *orders, *answers;
static int errors;

static void start_primary(void)
{
    fixture_on_disk(&fixture, scratch_path("a primary"));
    fixture.pool.segment_blocks = 0;
    fixture_open(&fixture);
    rel = make_counters(fixture.store, 1, 1);
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
}

static void expect_answer(const char *words)
{
    char line[300] = "";
    if (!fgets(line, sizeof line, answers))
        FAIL("the standby ended: %s", capture_text(errors));
    EXPECT_WORDS(line, words);
}

static void start_standby(const char *option, const char *value)
{
    int input[2], output[2];
    EXPECT(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
    const char *command = format_text("%s/tidepool", getenv("TIDEPOOL_BUILD"));
    errors = capture_open();
    child = process_start(
        &(struct program){.arguments = WORDS(command, "standby", scratch_path("standby"),
                                             "--pool=8mb", option, value),
                          .input = input[0],
                          .output = output[1],
                          .errors = errors});
    close(input[0]);
    close(output[1]);
    orders = fdopen(input[1], "w");
    answers = fdopen(output[0], "r");
    setbuf(orders, NULL);
    expect_answer("following timeline=1");
}

static void expect_exit(int status)
{
    EXPECT_EQUAL(process_wait(child), status);
    fclose(orders);
    fclose(answers);
}

static void expect_promoted_counter(int64_t count)
{
    fixture_abandon(&fixture);
    fixture.dir = scratch_path("standby");
    fixture_open(&fixture);
    EXPECT_EQUAL(read_counter(open_rel(fixture.store, 1), 0), count);
    EXPECT_EQUAL(stats_of(fixture.store).timeline, 2);
    fixture_end(&fixture);
}

TEST(the_standby_command_copies_follows_and_takes_orders)
{
    start_primary();
    start_standby("--wal-dir", scratch_path("a primary/pg_wal/"));
    fputs("Pause\r\n", orders);
    expect_answer("paused");
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    fputs("nonsense\nstatus\n", orders);
    expect_answer("lag_bytes=56 ");
    EXPECT_WORDS(capture_text(errors), "\"nonsense\" is not status");
    kill(child, SIGUSR2);
    expect_answer("following");
    fputs("wait\n", orders);
    expect_answer("lag_bytes=0 ");
    kill(child, SIGTERM);
    expect_exit(0);

    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    start_standby("--from", fixture.dir);
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    kill(child, SIGUSR1);
    expect_answer("promoted timeline=2");
    expect_exit(0);
    expect_promoted_counter(4);
}

TEST(the_standby_command_exits_at_a_gap)
{
    start_primary();
    const char *dir = scratch_path("standby"), *inbox = scratch_path("inbox");
    run_shell("mkdir '%s'", inbox);
    expect_failure(2, "--wal-dir", WORDS("standby", dir));
    expect_failure(1, "--from", WORDS("standby", dir, "--wal-dir", inbox));
    EXPECT_OK(tide_standby_create(fixture.dir, dir, NULL));
    start_standby("--wal-dir", inbox);
    EXPECT_OK(log_filler(fixture.store, 2 * SEGMENT_BYTES));
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    run_shell("cp '%s'/pg_wal/0*[13] '%s'", fixture.dir, inbox);
    expect_exit(1);
    EXPECT_WORDS(capture_text(errors), "000000010000000000000002 is absent");

    EXPECT_WORDS(expect_success(WORDS("standby", dir, "--promote")), "promoted timeline=2");
    expect_promoted_counter(1);
}

static void expect_wal_results(json_object *run, const char *subject)
{
    for (const char *const *name = WORDS("append 64 B", "change a page", "commit"); *name; name++) {
        json_object *row = result_for(run, format_text("%s, 3 threads", *name), subject);
        EXPECT(number_at(row, "value") > 0 && number_at(row, "threads") == 3);
    }
}

TEST(bench_wal_reports_each_case)
{
    expect_wal_results(expect_json(WORDS("bench", "wal", "--quick", "--threads=3")), "tidepool");
    expect_failure(2, "at most 64", WORDS("bench", "wal", "--threads=65"));
}

POSTGRES_TEST(bench_wal_gives_postgres_the_same_work)
{
    expect_wal_results(expect_json(WORDS("bench", "wal", "--quick", "--threads=3", "--postgres",
                                         postgres_bindir())),
                       "postgres");
}
