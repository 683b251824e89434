/* `tidepool verify`, and the benchmarks of pages and TIDs. */
#include "bench/harness/postgres.h"
#include "tests/cli/invoke.h"
#include "tests/page/directory.h"

#include <sys/stat.h>
#include <unistd.h>

static const char *expect_damage(const char *dir)
{
    struct invocation verify = start_tidepool(WORDS("verify", dir));
    wait_for_tidepool(&verify);
    EXPECT_EQUAL(verify.status, 1);
    return verify.output;
}

TEST(verify_lists_damaged_pages_in_order)
{
    const char *dir = make_slotted_directory(true);
    ck_assert_str_eq(expect_success(WORDS("verify", format_text("%s/", dir), "--threads", "3")),
                     "Files:  3\nPages:  100\nFaults: 0");
    flip_byte(dir, "base/5/7", 4000);
    flip_byte(dir, "base/5/7.2", 19 * TIDE_PAGE_BYTES + 4000);
    const char *output = expect_damage(dir);
    EXPECT(strstr(output, "base/5/7, block 0: wrong checksum") == output);
    EXPECT_WORDS(output, "\nbase/5/7.2, block 99: the page is marked as new");
    EXPECT_WORDS(output, "Faults: 2");
}

TEST(verify_checks_structure_where_there_are_no_checksums)
{
    const char *dir = make_slotted_directory(false);
    EXPECT_WORDS(expect_success(WORDS("verify", dir)), "no checksums");
    flip_byte(dir, "base/5/7.1", TIDE_PAGE_HEADER_BYTES + 3);
    EXPECT_WORDS(expect_damage(dir), "base/5/7.1, block 40: impossible line pointer in slot 1");
}

TEST(verify_notices_files_that_are_cut_overlong_or_missing)
{
    const char *dir = make_slotted_directory(true);
    const char *middle = format_text("%s/base/5/7.1", dir);
    EXPECT(truncate(middle, TIDE_PAGE_BYTES + 100) == 0);
    const char *output = expect_damage(dir);
    EXPECT_WORDS(output, "base/5/7.1, block 41: the file ends 100 bytes into it");
    EXPECT_WORDS(output, "base/5/7.1: short or missing, though 7.2 has pages");
    EXPECT(truncate(middle, (SLOTTED_SEGMENT_BLOCKS + 1) * TIDE_PAGE_BYTES) == 0);
    EXPECT_WORDS(expect_damage(dir), "base/5/7.1 has 335872 bytes");
    EXPECT(unlink(middle) == 0);
    EXPECT_WORDS(expect_damage(dir), "base/5/7.1: short or missing");
    EXPECT(truncate(format_text("%s/base/5/7.2", dir), 0) == 0); /* As a truncate leaves it. */
    write_file(format_text("%s/base/5/7.bak", dir), "x", 1);
    EXPECT_WORDS(expect_success(WORDS("verify", dir)), "Pages:  40\n");
}

TEST(verify_refuses_what_it_cannot_check)
{
    expect_failure(1, "neither a Tidepool nor a PostgreSQL", WORDS("verify", scratch_path("")));
    const char *dir = make_slotted_directory(true);
    tide_pool *pool = open_slotted_pool(dir, true);
    expect_failure(1, "in use", WORDS("verify", dir));
    EXPECT_OK(tide_pool_abandon(pool));
    EXPECT_WORDS(expect_success(WORDS("verify", dir)), "not shut down cleanly");

    EXPECT_OK(tide_pool_open(scratch_path("raw"), NULL, &pool));
    EXPECT_OK(tide_pool_close(pool));
    expect_failure(1, "does not hold slotted pages", WORDS("verify", scratch_path("raw")));
}

/* Every built-in kind of index, deleted B-tree pages, redirects, maps and an unlogged table. */
static const char cluster_script[] =
    "set allow_in_place_tablespaces = on; create tablespace far location '';\n"
    "create table t (a int, b int[], c point, d int) with (fillfactor = 70);\n"
    "insert into t select i, array[i % 99], point(i, i % 7) from generate_series(1, 9000) i;\n"
    "create index t_a on t (a) tablespace far; create index on t using hash (a);\n"
    "create index on t using gin (b); create index on t using gist (c);\n"
    "create index on t using spgist (c); create index on t using brin (a);\n"
    "create unlogged table u (a serial primary key); insert into u default values;\n"
    "update t set d = 1 where a % 5 = 0; delete from t where a between 2000 and 6000; vacuum t;";

/* Its output and errors together. */
static const char *run_pg_checksums(const char *dir, int status)
{
    int capture = capture_open();
    struct program program = {WORDS(format_text("%s/pg_checksums", postgres_bindir()), "-D", dir),
                              .environment = WORDS("LC_ALL=C"), .output = capture,
                              .errors = capture};
    EXPECT_EQUAL(process_wait(process_start(&program)), status);
    return capture_text(capture);
}

POSTGRES_TEST(verify_agrees_with_pg_checksums)
{
    struct pg_cluster *cluster = pg_create(pg_find(postgres_bindir()), scratch_file("data"), NULL);
    pg_set(cluster, "fsync=off");
    pg_start(cluster);
    struct pg_session *session = pg_connect(cluster);
    pg_query(session, "%s", cluster_script);
    const char *heap = pg_query(session, "select pg_relation_filepath('t')");
    const char *const *victims = WORDS("global/1262_fsm", heap, format_text("%s_vm", heap),
                                       pg_query(session, "select pg_relation_filepath('t_a')"));
    pg_disconnect(session);
    expect_failure(1, "stop it first", WORDS("verify", cluster->dir));
    pg_stop(cluster);

    const char *scanned = strstr(run_pg_checksums(cluster->dir, 0), "Blocks scanned:");
    EXPECT(scanned);
    uint64_t page_count = strtoull(strchr(scanned, ':') + 1, NULL, 10);
    EXPECT_WORDS(expect_success(WORDS("verify", cluster->dir)),
                 format_text("Pages:  %s\n", format_count(page_count)));

    for (const char *const *victim = victims; *victim; victim++)
        flip_byte(cluster->dir, *victim, 6000);
    const char *theirs = run_pg_checksums(cluster->dir, 1);
    const char *ours = expect_damage(cluster->dir);
    EXPECT_WORDS(theirs, "Bad checksums:  4\n");
    EXPECT_WORDS(ours, "Faults: 4");
    for (const char *const *victim = victims; *victim; victim++) {
        EXPECT_WORDS(theirs, format_text("%s\", block 0: calculated checksum", *victim));
        EXPECT_WORDS(ours, format_text("%s, block 0: wrong checksum", *victim));
    }
}

/* Both suites fail unless every subject's results agree with Tidepool's. */
TEST(the_benchmarks_baselines_agree_with_tidepool)
{
    json_object *run = expect_json(
        WORDS("bench", "compact", "tids", "--quick", "--case", "10%", "--case", "20 dead"));
    result_for(run, "repair 24-200 B, 10% dead, updated", "bucket-sort");
    result_for(run, "20 dead a block, at random", "sorted-array");
    json_object_put(run);
}

POSTGRES_TEST(the_benchmarks_peers_agree_with_tidepool)
{
    json_object *run = expect_json(WORDS("bench", "compact", "tids", "--quick", "--no-baselines",
                                         "--postgres", postgres_bindir()));
    result_for(run, "delete 16 B, 10% dead, shuffled", "postgres");
    const char *memory = "1 dead a block, memory";
    EXPECT(2 * number_at(result_for(run, memory, "tidepool"), "value") <
           number_at(result_for(run, memory, "postgres"), "value"));
    json_object_put(run);
}
