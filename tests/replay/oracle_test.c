/* Replay against PostgreSQL's own recovery: of fixtures, and of crashes made on the spot. */
#include "bench/replay/compare.h"
#include "bench/replay/crash_case.h"
#include "tests/replay/fixture.h"

#include <signal.h>
#include <tidepool/replay.h>
#include <unistd.h>

/* Between them the workloads reach every kind of record that replay applies. */
static const char heap_kinds[] =
    "Heap/INSERT Heap/INSERT+INIT Heap/DELETE Heap/UPDATE Heap/UPDATE+INIT Heap/HOT_UPDATE "
    "Heap/HEAP_CONFIRM Heap/LOCK Heap/INPLACE Heap2/PRUNE_ON_ACCESS Heap2/PRUNE_VACUUM_SCAN "
    "Heap2/PRUNE_VACUUM_CLEANUP Heap2/VISIBLE Heap2/MULTI_INSERT Heap2/MULTI_INSERT+INIT "
    "Heap2/LOCK_UPDATED";
static const char btree_kinds[] =
    "Btree/INSERT_LEAF Btree/INSERT_UPPER Btree/INSERT_META Btree/SPLIT_L Btree/SPLIT_R "
    "Btree/INSERT_POST Btree/DEDUP Btree/DELETE Btree/UNLINK_PAGE Btree/UNLINK_PAGE_META "
    "Btree/NEWROOT Btree/MARK_PAGE_HALFDEAD Btree/VACUUM Btree/META_CLEANUP";
static const char files_kinds[] =
    "XLOG/FPI XLOG/FPI_FOR_HINT Sequence/LOG Generic/Generic Storage/CREATE Storage/TRUNCATE "
    "Transaction/COMMIT Transaction/ABORT Transaction/COMMIT_PREPARED Transaction/ABORT_PREPARED";
static const char database_kinds[] =
    "Database/CREATE_FILE_COPY Database/CREATE_WAL_LOG Database/DROP Tablespace/CREATE "
    "Tablespace/DROP CLOG/ZEROPAGE";

static void expect_kinds(const tide_replay_report *report, const char *kinds)
{
    const char *seen = " ";
    for (size_t i = 0; i < report->kind_count; i++) {
        char name[TIDE_WAL_KIND_NAME_BYTES];
        tide_wal_kind_name(report->kinds[i].manager, report->kinds[i].info, name);
        seen = format_text("%s%s ", seen, name);
    }
    for (char *rest = format_text("%s", kinds), *kind; (kind = strsep(&rest, " ")) && *kind;) {
        if (!strstr(seen, format_text(" %s ", kind)))
            FAIL("the log has no %s record", kind);
    }
}

static void expect_same(const char *expected, const char *actual)
{
    struct comparison found = compare_clusters(expected, actual, SAME_BYTES);
    if (found.difference)
        FAIL("%s", found.difference);
}

static const struct {
    uint32_t threads;
    size_t frames, batch_bytes;
} ways[] = {{1, 16384, 0}, {8, 256, 0}, {2, 16, 20000}};

/* Replays a copy, and then that copy again. Returns where it is. */
static const char *expect_recovery(const char *crashed, const char *recovered, size_t way,
                                   const char *kinds)
{
    tide_pool_options pool = TIDE_POOL_OPTIONS_INIT;
    pool.frames = ways[way].frames;
    pool.no_sync = true;
    tide_replay_options options = TIDE_REPLAY_OPTIONS_INIT;
    options.pool = &pool;
    options.threads = ways[way].threads;
    options.batch_bytes = ways[way].batch_bytes;
    const char *ours = options.output = scratch_path(format_text("ours-%zu", way));

    tide_replay_report *report;
    EXPECT_OK(tide_replay(crashed, &options, &report));
    expect_kinds(report, kinds);
    tide_replay_report_free(report);
    expect_same(recovered, ours);

    options.output = NULL;
    EXPECT_OK(tide_replay(ours, &options, NULL));
    expect_same(recovered, ours);
    return ours;
}

/* ---- Fixtures ---- */

TEST_ROUNDS(a_fixture_replays_to_the_pages_that_postgres_made, 3)
{
    const char *const names[] = {"heap", "btree", "files"};
    const char *const kinds[] = {heap_kinds, btree_kinds, files_kinds};
    unpack_fixture(names[test_round]);
    for (size_t way = 0; way < LENGTH_OF(ways); way++)
        expect_recovery(scratch_path("crashed"), scratch_path("recovered"), way, kinds[test_round]);
}

static void expect_difference(const char *command, const char *words)
{
    run_shell("cd '%s' && rm -rf other && cp -r recovered other && cd other && "
              "file=$(ls -S base/5/16*[0-9] | head -n 1) && %s",
              scratch_path(""), command);
    struct comparison found =
        compare_clusters(scratch_path("recovered"), scratch_path("other"), SAME_ITEMS);
    if (!found.difference || !strstr(found.difference, words))
        FAIL("after `%s` the comparison said: %s", command, found.difference ?: "nothing");
}

TEST(the_comparison_finds_each_kind_of_difference)
{
    unpack_fixture("files");
    const char *poke = "printf x | dd conv=notrunc bs=1 status=none";
    expect_difference("rm $file", "is missing");
    expect_difference("cp $file base/5/99", "base/5/99 should not exist");
    expect_difference("cp $file base/5/99_vm", "base/5/99_vm should not exist");
    expect_difference("mkdir base/6", "base/6 should not exist");
    expect_difference("truncate -s +8192 $file", "should not exist");
    expect_difference(format_text("%s of=$file seek=8", poke), "wrong checksum");
    expect_difference(format_text("%s of=pg_xact/0000 seek=9", poke), "differs at byte 9");
    expect_difference("for vm in base/5/*_vm; do : >$vm; done", "_vm ");
    EXPECT(compare_clusters(scratch_path("recovered"), scratch_path("crashed"), SAME_ITEMS)
               .difference);
}

/* ---- A real server ---- */

static struct pg_cluster *crash(const char *workload, struct crash_recipe recipe)
{
    scratch_parent_option = scratch_path("");
    struct words settings = {0};
    words_add_all(&settings, WORDS("max_prepared_transactions=2", "allow_in_place_tablespaces=on"));
    words_add_all(&settings, recipe.settings);
    char *script =
        read_file(source_path(format_text("tests/replay/workloads/%s.sql", workload)), NULL);
    recipe.postgres = pg_find(postgres_bindir());
    recipe.script = script;
    recipe.settings = settings.items;
    struct pg_cluster *crashed = make_crash_case(&recipe, scratch_file("crashed"));
    free(script);
    return crashed;
}

POSTGRES_TEST_ROUNDS(a_crash_replays_to_the_pages_that_postgres_makes, 7)
{
    const char *const *no_images = WORDS("full_page_writes=off", "shared_buffers=1MB");
    const struct {
        const char *workload, *kinds;
        struct crash_recipe recipe;
    } cases[] = {
        {"heap", heap_kinds, {.settings = no_images}},
        {"btree",
         btree_kinds,
         {.is_stale = true,
          .settings = WORDS("wal_compression=zstd"),
          .initdb_options = WORDS("--wal-segsize=1")}},
        {"btree",
         btree_kinds,
         {.settings = WORDS("wal_log_hints=on", "wal_consistency_checking=all"),
          .initdb_options = WORDS("--no-data-checksums", "--wal-segsize=4")}},
        {"files", "Storage/TRUNCATE", {.settings = no_images}},
        {"files",
         "Storage/CREATE",
         {.settings = WORDS("wal_level=minimal", "max_wal_senders=0", "wal_skip_threshold=16kB")}},
        {"databases", database_kinds, {.is_stale = true, .settings = WORDS("wal_level=logical")}},
        {"xacts", "CLOG/TRUNCATE", {.is_stale = true}},
    };
    struct pg_cluster *crashed = crash(cases[test_round].workload, cases[test_round].recipe);
    struct pg_cluster *recovered = pg_copy(crashed, scratch_file("recovered"));
    recover_with_postgres(recovered, false);
    const char *ours = expect_recovery(crashed->dir, recovered->dir, test_round % LENGTH_OF(ways),
                                       cases[test_round].kinds);

    /* PostgreSQL can still recover what we leave. */
    struct pg_cluster *again = pg_adopt(crashed->postgres, ours);
    again->settings = crashed->settings;
    recover_with_postgres(again, false);
    expect_same(recovered->dir, ours);
}

static int try_to_start_server(void *context, tide_replay_phase phase, uint64_t done,
                               uint64_t total)
{
    (void)done, (void)total;
    if (phase == TIDE_REPLAY_WRITING)
        run_shell("! '%s/postgres' --single -D '%s' postgres </dev/null 2>'%s/errors' && "
                  "grep -q 'lock file \"postmaster.pid\" already exists' '%s/errors'",
                  postgres_bindir(), (char *)context, (char *)context, (char *)context);
    return 0;
}

static int replay_as_owner(void *dir)
{
    const struct passwd *nobody = getpwnam("nobody");
    EXPECT(geteuid() != 0 || (setgid(nobody->pw_gid) == 0 && setuid(nobody->pw_uid) == 0));
    tide_pool_options pool = TIDE_POOL_OPTIONS_INIT;
    pool.no_sync = true;
    tide_replay_options options = TIDE_REPLAY_OPTIONS_INIT;
    options.pool = &pool;
    options.progress = try_to_start_server;
    options.context = dir;
    EXPECT_OK(tide_replay(dir, &options, NULL));
    return 0;
}

POSTGRES_TEST(replay_and_a_server_keep_each_other_out)
{
    scratch_parent_option = scratch_path("");
    struct pg_cluster *cluster = pg_create(pg_find(postgres_bindir()), scratch_file("data"), NULL);
    EXPECT_EQUAL(process_wait(process_fork(replay_as_owner, (void *)cluster->dir)), 0);

    tide_replay_options options = TIDE_REPLAY_OPTIONS_INIT;
    options.output = scratch_path("copy");
    pg_start(cluster);
    EXPECT_ERROR(tide_replay(cluster->dir, &options, NULL), -EBUSY, "running");

    /* A backend outlives a postmaster that is killed. */
    pid_t backend = (pid_t)pg_number(pg_connect(cluster), "select pg_backend_pid()");
    EXPECT(kill(backend, SIGSTOP) == 0 && kill(cluster->server, SIGKILL) == 0);
    process_wait(cluster->server);
    int result = tide_replay(cluster->dir, &options, NULL);
    kill(backend, SIGCONT);
    EXPECT_ERROR(result, -EBUSY, "processes of a PostgreSQL server");
    EXPECT(access(options.output, F_OK) != 0);
}
