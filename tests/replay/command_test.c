/* `tidepool replay` and `tidepool bench replay`, as a user runs them. */
#include "bench/replay/compare.h"
#include "tests/cli/invoke.h"
#include "tests/replay/fixture.h"

TEST(the_command_replays_and_says_where_and_why_it_stopped)
{
    unpack_fixture("heap");
    const char *text = expect_success(WORDS("replay", scratch_path("crashed/"), "--output",
                                            scratch_path("my copy"), "--pool", "2mb", "--no-sync"));
    EXPECT_WORDS(text, "The log ends there: segment 0000");
    EXPECT_WORDS(text, "Heap/HOT_UPDATE");
    EXPECT(!compare_clusters(scratch_path("recovered"), scratch_path("my copy"), SAME_BYTES)
                .difference);

    json_object *report = json_tokener_parse(expect_success(
        WORDS("replay", scratch_path("crashed"), "--in-place", "--threads", "3", "--json")));
    EXPECT(!compare_clusters(scratch_path("recovered"), scratch_path("crashed"), SAME_BYTES)
                .difference);
    ck_assert_str_eq(text_at(report, "end_cause"), "no_segment");
    EXPECT_WORDS(text, text_at(report, "end_lsn"));
    EXPECT(number_at(report, "threads") == 3);
    json_object *kinds = json_object_object_get(report, "kinds");
    double records = 0;
    for (size_t i = 0; i < json_object_array_length(kinds); i++)
        records += number_at(json_object_array_get_idx(kinds, i), "records");
    EXPECT(records > 1000 && records == number_at(report, "records"));
    json_object_put(report);
}

TEST(the_command_names_what_is_wrong_with_its_arguments)
{
    unpack_fixture("heap");
    const char *dir = scratch_path("crashed");
    expect_failure(2, "--output COPY or --in-place", WORDS("replay", dir));
    expect_failure(2, "--output COPY or --in-place",
                   WORDS("replay", dir, "--in-place", "--output=x"));
    expect_failure(2, "from 1 to 256", WORDS("replay", dir, "--in-place", "--threads=257"));
    expect_failure(1, "is not empty", WORDS("replay", dir, "--output", scratch_path("recovered")));
    expect_failure(1, "nor a PostgreSQL data directory",
                   WORDS("replay", scratch_path(""), "--in-place"));
    expect_failure(2, "need --postgres", WORDS("bench", "replay", "--compaction"));
}

POSTGRES_TEST(the_benchmark_runs_a_workload_as_an_editor_saved_it)
{
    const char script[] = "\xEF\xBB\xBF"
                          "create table t as select x, 0 n from generate_series(1, :scale) x;\r\n"
                          "CHECKPOINT; \r\n"
                          "select 'update t set n = n + 1' from generate_series(1, 9) \\gexec\r\n"
                          "vacuum t";
    write_file(scratch_path("mine.sql"), script, strlen(script));
    json_object *run = expect_json(WORDS("bench", "replay", "--postgres", postgres_bindir(),
                                         "--quick", "--no-sync", "--scale=500", "--compaction",
                                         "--workload", scratch_path("mine.sql")));
    for (const char *const *subject = WORDS("postgres", "tidepool", "qsort"); *subject; subject++)
        EXPECT(number_at(result_for(run, "mine.sql", *subject), "scale") == 500);
    json_object_put(run);
}

POSTGRES_TEST(the_benchmark_runs_pgbench_with_several_clients)
{
    json_object *run = expect_json(WORDS("bench", "replay", "--postgres", postgres_bindir(),
                                         "--quick", "--no-sync", "--case=tpc-b", "--clients=3"));
    EXPECT(number_at(result_for(run, "tpc-b", "tidepool"), "value") > 0);
    json_object_put(run);
}
