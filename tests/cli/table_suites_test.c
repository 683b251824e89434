/* The suites on tables check their own results, so these ask only that each case is reported. */
#include "tests/cli/invoke.h"

static void expect_cases(json_object *run, const char *subject, const char *const *names)
{
    for (; *names; names++)
        EXPECT(number_at(result_for(run, *names, subject), "value") > 0);
}

TEST(the_table_suites_need_no_postgres)
{
    json_object *run = expect_json(WORDS("bench", "rows", "prune", "vacuum", "--quick", "--no-sync",
                                         "--rows=4000", "--threads=1,3"));
    expect_cases(run, "tidepool",
                 WORDS("small, insert, 1 thread", "wide, HOT update, 3 threads",
                       "one update a page, scan", "scattered UUIDs, 50% dead, logged"));
    const char *records = "one update a page, records";
    EXPECT(number_at(result_for(run, records, "tidepool"), "value") <
           number_at(result_for(run, records, "separate"), "value"));
}

POSTGRES_TEST(postgres_does_the_same_work_on_tables)
{
    json_object *run =
        expect_json(WORDS("bench", "rows", "prune", "vacuum", "--quick", "--no-sync", "--rows=4000",
                          "--threads=2", "--case=large", "--case=all updated", "--case=UUIDs, 10%",
                          "--postgres", postgres_bindir()));
    for (const char *const *subject = WORDS("tidepool", "postgres"); *subject; subject++)
        expect_cases(run, *subject,
                     WORDS("large, delete, 2 threads", "all updated four times, prune and freeze",
                           "scattered UUIDs, 10% dead", "scattered UUIDs, 10% dead, logged"));
}
