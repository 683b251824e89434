/* `failover` and `tune --failover`. Each run checks the promoted standby's contents itself. */
#include "tests/cli/invoke.h"

#include <poll.h>
#include <signal.h>
#include <tidepool/table.h>

TEST_ROUNDS(only_the_scanning_failover_visits_more_frames_in_a_larger_pool, 2)
{
    const char *verb = test_round ? "truncate" : "vacuum";
    json_object *run = expect_json(WORDS("failover", verb, "--pool=16MB,64MB", "--relations=10",
                                         "--relation-size=20kB", "--runs=1"));
    const char *small = format_text("%s, 16 MB", verb), *large = format_text("%s, 64 MB", verb);
    EXPECT_EQUAL(json_object_array_length(json_object_object_get(run, "results")), 4);
    EXPECT(number_at(result_for(run, large, "tidepool"), "pool_bytes") == 64 * MIB);
    EXPECT(frames_visited(run, small, "scan") == 10 * 2048);
    EXPECT(frames_visited(run, large, "scan") == 10 * 8192);
    EXPECT(frames_visited(run, small, "tidepool") >= 10 * 3);
    EXPECT(frames_visited(run, small, "tidepool") == frames_visited(run, large, "tidepool"));
}

static double frames_visited_with(const char *divisor_option)
{
    json_object *run = expect_json(
        WORDS("failover", "vacuum", "--pool=16MB", "--relations=2", "--quick", divisor_option));
    return frames_visited(run, "vacuum, 16 MB", "tidepool");
}

TEST(the_divisor_reaches_the_standby)
{
    EXPECT(frames_visited_with("--drop-divisor=2048") > frames_visited_with("--drop-divisor=32"));
}

static void expect_table_count(const char *dir, uint64_t count)
{
    tide_store *store;
    tide_tables *tables;
    tide_tables_stats stats;
    EXPECT_OK(tide_store_open(dir, NULL, &store));
    EXPECT_OK(tide_tables_open(store, NULL, &tables));
    tide_tables_get_stats(tables, &stats);
    EXPECT_EQUAL(stats.table_count, count);
    EXPECT_OK(tide_tables_close(tables));
    EXPECT_OK(tide_store_close(store));
}

TEST(failover_prints_plots_and_keeps_its_last_run)
{
    const char *kept = scratch_path("kept here/"), *plot = scratch_path("failover.svg");
    const char *const *line = WORDS("failover", "--pool=16MB,32MB", "--relations=5", "--quick",
                                    "--keep", kept, "--plot", plot);
    const char *text = expect_success(line);
    for (const char *const *words = WORDS("after VACUUM of 5 relations", "after TRUNCATE of 5",
                                          "tidepool vs scan", "scan frames", "20,480");
         *words; words++)
        EXPECT_WORDS(text, *words);
    char *picture = read_file(plot, NULL);
    EXPECT_WORDS(picture, ">32 MB<");
    free(picture);
    expect_failure(2, "not empty", line);
    expect_table_count(scratch_path("kept here/primary"), 6);
    expect_table_count(scratch_path("kept here/standby"), 6);
}

TEST(failover_refuses_wrong_options)
{
    expect_failure(2, "vacuum or truncate", WORDS("failover", "delete"));
    expect_failure(2, "at least a page", WORDS("failover", "--relation-size=100"));
    expect_failure(2, "1 to 1000000", WORDS("failover", "--relations=1000001"));
    expect_failure(2, "needs --failover", WORDS("tune", "--relations=5"));
    EXPECT_WORDS(expect_success(WORDS("failover", "vacuum", "--pool=16MB", "--relations=1000000",
                                      "--relation-size=1TB")),
                 "Skipped tidepool");
}

TEST(tune_sweeps_whole_failovers)
{
    const char *text = expect_success(
        WORDS("tune", "--failover", "--pool=16MB", "--relations=2", "--quick", "--no-sync"));
    for (const char *const *words = WORDS("Failover time by lookup", "Failover time by scan",
                                          "Lookup against scan", "frames/512", "frames/8 ");
         *words; words++)
        EXPECT_WORDS(text, *words);
}

POSTGRES_TEST(postgres_fails_over_and_both_replay_its_log)
{
    json_object *run = expect_json(WORDS("failover", "--pool=16MB", "--relations=10", "--quick",
                                         "--no-sync", "--postgres", postgres_bindir()));
    for (const char *const *name =
             WORDS("vacuum, 16 MB", "truncate, 16 MB", "same log of vacuum, 16 MB",
                   "same log of truncate, 16 MB");
         *name; name++) {
        EXPECT(number_at(result_for(run, *name, "postgres"), "value") > 0);
        EXPECT(number_at(result_for(run, *name, "tidepool"), "value") > 0);
    }
}

POSTGRES_TEST(ctrl_c_stops_the_servers)
{
    struct invocation run =
        start_tidepool(WORDS("failover", "vacuum", "--pool=16MB", "--relations=50", "--runs=100000",
                             "--postgres", postgres_bindir()));
    pid_t server = 0;
    while (!server) {
        poll(NULL, 0, 5);
        const char *path = find_scratch_file("*/peer-standby-*/postmaster.pid");
        FILE *file = path ? fopen(path, "re") : NULL;
        char line[32];
        if (file && fgets(line, sizeof line, file))
            server = (pid_t)strtol(line, NULL, 10);
        if (file)
            fclose(file);
    }
    struct pollfd end = {.fd = process_watch(server), .events = POLLIN};
    kill(-run.process, SIGINT);
    wait_for_tidepool(&run);
    EXPECT_EQUAL(run.status, 128 + SIGINT);
    EXPECT(end.fd < 0 || poll(&end, 1, 0) == 1);
    EXPECT(!find_scratch_file("*"));
}
