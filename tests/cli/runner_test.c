#include "bench/harness/postgres.h"
#include "tests/support/harness.h"

#include <math.h>
#include <sys/stat.h>

TEST(programs_get_their_arguments_untouched)
{
    ck_assert_str_eq(RUN("printf", "%s|", "$HOME", "a b", "`id`;'"), "$HOME|a b|`id`;'|");
    struct program absent = {.arguments = WORDS("/no/such/program")};
    EXPECT_EQUAL(process_wait(process_start(&absent)), 127);
}

TEST(embedded_files_match_their_sources)
{
    const char *text = embedded_text("bench/harness/rng.h");
    EXPECT(strstr(text, "items[i] = other == i ? i : items[other];\n"));
    EXPECT(strstr(text, "#endif\n") == text + strlen(text) - strlen("#endif\n"));
}

static void check_rows(struct pg_session *session)
{
    ck_assert_str_eq(pg_query(session, "select i, null, %s\n\n from generate_series(1, 2) i;",
                              quote_text("it's \"x\"")),
                     "1||it's \"x\"\n2||it's \"x\"");
    ck_assert_str_eq(pg_query(session, "select 1 where false"), "");
    EXPECT_EQUAL(strlen(pg_query(session, "select repeat('x', 1000000)")), 1000000);
    EXPECT(pg_number(session, "select length('%1000000s')", "") == 1000000);
}

POSTGRES_TEST(a_cluster_runs_crashes_recovers_and_loads_an_extension)
{
    /* Too long for a socket's name, and awkward in a list of folders. */
    scratch_parent_option = scratch_path(format_text("it's a, \"b\" %0100d", 0));
    EXPECT(mkdir(scratch_parent_option, 0755) == 0);
    setenv("PGPORT", "1", 1);
    struct pg_cluster *cluster = pg_create(pg_find(postgres_bindir()), scratch_file("data"), NULL);
    pg_set(cluster, "fsync=off");
    pg_set(cluster, "work_mem=1MB");
    words_add_all(&pg_user_settings, WORDS("work_mem=2MB", "listen_addresses=localhost"));
    pg_start(cluster);
    struct pg_session *session = pg_connect(cluster);
    check_rows(session);
    ck_assert_str_eq(pg_query(session, "show work_mem; show listen_addresses"), "2MB\n");
    pg_query(session, "create table t as select 7 as a");
    pg_disconnect(session);
    pg_crash(cluster);

    struct pg_cluster *copy = pg_copy(cluster, scratch_file("copy"));
    pg_start(copy);
    EXPECT(pg_log_time(copy, "redo starts") <= pg_log_time(copy, "ready to accept"));
    EXPECT(isnan(pg_log_time(copy, "no such words")));
    pg_stop(copy);
    EXPECT(strstr(pg_run(copy, WORDS("pg_controldata")), "shut down"));

    static const char source[] = "#include <postgres.h>\n#include <fmgr.h>\n"
                                 "#include \"bench/harness/rng.h\"\n"
                                 "PG_MODULE_MAGIC;\nPG_FUNCTION_INFO_V1(twice);\n"
                                 "Datum twice(PG_FUNCTION_ARGS) { return 2 * PG_GETARG_INT32(0); }";
    write_file(scratch_path("twice.c"), source, strlen(source));
    session = pg_single(copy);
    check_rows(session);
    pg_load_extension(session, scratch_path("twice.c"), WORDS("twice(int) returns int"));
    EXPECT(pg_number(session, "select twice(a) from t") == 14);
    pg_disconnect(session);
}
