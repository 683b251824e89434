/* The command's frame and the harness's output, through the built command. */
#include "tests/cli/invoke.h"

#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <unistd.h>

TEST(help_lists_commands_suites_and_their_options)
{
    EXPECT_WORDS(expect_success(WORDS("--help")), "\n  tune ");
    const char *help = expect_success(WORDS("bench", "--help"));
    EXPECT_WORDS(help, "\n  evict ");
    EXPECT_WORDS(help, "--trace=FILE");
    ck_assert_str_eq(expect_success(WORDS("help", "bench")), help);
    ck_assert_str_eq(expect_success(WORDS("bench", "-h")), help);
    EXPECT_WORDS(expect_success(WORDS("help")), "\n  tune ");
    EXPECT_WORDS(expect_success(WORDS("--version")), tide_version());
}

TEST(a_wrong_option_exits_2_with_its_cause)
{
    expect_failure(2, "Usage", WORDS(NULL));
    expect_failure(2, "no command frob", WORDS("frob"));
    expect_failure(2, "no suite frob", WORDS("bench", "frob"));
    expect_failure(2, "--frob", WORDS("bench", "--frob"));
    expect_failure(2, "did not expect now", WORDS("tune", "now"));
    expect_failure(2, "--pool 8xb: expected a size", WORDS("bench", "--pool", "8xb"));
    expect_failure(2, "a unit", WORDS("bench", "--pool", "128"));
    expect_failure(2, "--runs 0", WORDS("bench", "--runs", "0"));
    expect_failure(2, "--drop-divisor -1", WORDS("bench", "--drop-divisor=-1"));
    expect_failure(2, "only for bench evict", WORDS("bench", "io", "--trace", "x"));
    expect_failure(2, "one of --json and --csv", WORDS("bench", "--json", "--csv"));
    expect_failure(2, "/no/such", WORDS("bench", "--postgres", "/no/such"));
    expect_failure(2, "needs --postgres", WORDS("bench", "--pg-set", "a=b"));
    expect_failure(2, "/no/such", WORDS("bench", "--dir", "/no/such"));
    expect_failure(2, "No such file", WORDS("bench", "--plot", "/no/such/a.svg"));
    expect_failure(2, "--trace /: it is a folder", WORDS("bench", "--trace", "/"));
    expect_failure(2, "cannot read it: No such", WORDS("bench", "--workload", "/no/such"));
    expect_failure(2, "avx512", WORDS("bench", "--isa", "mmx"));
    expect_failure(2, "no case", WORDS("bench", "io", "--case", "frob"));
    expect_failure(2, "1 to 100", WORDS("tune", "--resident", "101"));
}

TEST(a_table_says_how_it_was_made)
{
    const char *text = expect_success(WORDS("bench", "io", "--quick", "--runs", "2", "--no-sync",
                                            "--isa=baseline", "--seed=7", "--case", "random read"));
    EXPECT_WORDS(text, "$ tidepool bench io --quick --runs 2 --no-sync --isa=baseline --seed=7 "
                       "--case 'random read'\n");
    EXPECT_WORDS(text, "(baseline)");
    EXPECT_WORDS(text, "sync off, drop divisor 32, seed 7");
    EXPECT_WORDS(text, "median of 2");
    EXPECT(!strstr(text, "sequential"));
}

TEST(a_table_folds_to_fit_a_narrow_terminal)
{
    struct winsize size = {.ws_col = 72};
    int screen;
    struct program program = {
        .arguments = WORDS(tidepool_path(), "failover", "vacuum", "--quick", "--no-sync")};
    EXPECT(openpty(&screen, &program.output, NULL, NULL, &size) == 0);
    EXPECT_EQUAL(process_wait(process_start(&program)), 0);
    close(program.output);

    char text[4096] = {0};
    ssize_t bytes;
    for (char *end = text; (bytes = read(screen, end, (size_t)(text + sizeof text - 1 - end))) > 0;)
        end += bytes;
    close(screen);
    EXPECT_WORDS(text, " vs scan ");
    EXPECT_WORDS(text, "vacuum, 1 GB");
    for (char *rest = text, *line; (line = strsep(&rest, "\r\n"));)
        if (strlen(line) > size.ws_col)
            FAIL("this line wraps: %s", line);
}

TEST(what_cannot_fit_is_marked_as_skipped)
{
    const char *const *line = WORDS("bench", "access", "--pool", "4TB", "--case", "cycled");
    EXPECT_WORDS(expect_success(line),
                 "Skipped tidepool at \"64 pages, cycled, singly\": needs 4.");
    json_object *run = expect_json(line);
    EXPECT_EQUAL(json_object_array_length(json_object_object_get(run, "results")), 0);
    json_object *first = json_object_array_get_idx(json_object_object_get(run, "skipped"), 0);
    EXPECT_WORDS(text_at(first, "skipped"), "of memory");
}

TEST(a_users_text_stays_text_in_csv_and_plots)
{
    const char *trace = scratch_path("=a'`exit 1`\"<b>&@c_d\n"), *plot = scratch_path("it's.svg");
    write_file(trace, "1\n2\n1\n", 6);
    const char *csv = expect_success(
        WORDS("bench", "evict", "--frames=16", "--csv", "--trace", trace, "--plot", plot));
    EXPECT_WORDS(csv, "suite,case,subject,unit,value,min,max,");
    EXPECT_WORDS(csv, "\nevict,\"'=a'`exit 1`\"\"<b>&@c_d\n, 16 frames\",tidepool,% missed,66.66");
    char *picture = read_file(plot, NULL);
    EXPECT_WORDS(picture, "=a'`exit 1`\"&lt;b>&amp;@c_d , 16 frames");
    EXPECT_WORDS(picture, "</svg>");
    free(picture);
}

static void wait_for_scratch_files(const char *pattern, bool should_exist)
{
    while ((find_scratch_file(pattern) != NULL) != should_exist)
        poll(NULL, 0, 5);
}

TEST_ROUNDS(a_signal_leaves_no_scratch_files, 3)
{
    int number = (int[]){SIGINT, SIGTERM, SIGKILL}[test_round];
    struct invocation run = start_tidepool(WORDS("bench", "drop", "--pool=128MB", "--runs=100000",
                                                 "--relations=50", "--case=truncate"));
    wait_for_scratch_files("*/pool-*/base/1/*", true);
    kill(-run.process, number);
    wait_for_tidepool(&run);
    EXPECT_EQUAL(run.status, 128 + number);
    ck_assert_str_eq(run.errors, "");
    if (number == SIGKILL)
        wait_for_scratch_files("*", false);
    EXPECT(!find_scratch_file("*"));
}
