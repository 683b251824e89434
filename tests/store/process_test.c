/* Real files and real processes: the kernel's events, SIGKILL, and other programs' view of the log.
 * TIDEPOOL_KILLS sets how many processes each round kills. */
#include "storage/file.h"
#include "tests/store/model.h"
#include "wal/segments.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct fixture fixture;
static struct model *model;

static void start(uint64_t stream)
{
    fixture_on_disk(&fixture, scratch_path("primary"));
    fixture.pool.frames = 16;
    model = mmap(NULL, sizeof *model, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(model != MAP_FAILED);
    model_start(model, stream);
    fixture_open(&fixture);
}

static void take_steps(unsigned count)
{
    while (count--)
        EXPECT_OK(model_step(model, fixture.store));
    EXPECT_OK(tide_store_flush(fixture.store, TIDE_LSN_ALL));
    model->acknowledged = model->attempted;
}

/* With no recheck interval, only the kernel's events can wake it. */
TEST_ROUNDS(a_standby_hears_of_log_that_grows_or_is_renamed_into_place, 2)
{
    start(test_round);
    const char *dir = scratch_path("standby"), *inbox = scratch_path("inbox");
    run_shell("mkdir '%s'", inbox);
    tide_standby *standby;
    EXPECT_OK(tide_standby_create(fixture.dir, dir, &fixture.standby));
    EXPECT_OK(tide_standby_open(dir, test_round ? inbox : fixture.dir, &fixture.standby, &standby));
    for (int i = 0; i < 5; i++) {
        take_steps(40);
        if (test_round)
            run_shell(
                "cd '%s/pg_wal' && for f in 0*; do cp $f '%s/.part' && mv '%s/.part' '%s'/$f; done",
                fixture.dir, inbox, inbox, inbox);
        EXPECT_OK(tide_standby_wait(standby, stats_of(fixture.store).end_lsn, TIDE_WAIT_FOREVER));
    }
    fixture_abandon(&fixture);
    EXPECT_OK(tide_standby_promote(standby, &fixture.store));
    EXPECT_OK(model_check(model, fixture.store));
    fixture_end(&fixture);
}

/* ---- SIGKILL ---- */

static void run_primary(void)
{
    fixture_open(&fixture);
    EXPECT_OK(model_check(model, fixture.store));
    for (;;)
        EXPECT_OK(model_step(model, fixture.store));
}

static void run_standby(void)
{
    tide_standby *standby;
    EXPECT_OK(tide_standby_open(scratch_path("standby"), fixture.dir, &fixture.standby, &standby));
    EXPECT_OK(tide_standby_wait(standby, TIDE_LSN_ALL - 1, TIDE_WAIT_FOREVER));
}

static void run_promotion(void)
{
    tide_standby *standby;
    EXPECT_OK(tide_standby_open(scratch_path("standby"), fixture.dir, &fixture.standby, &standby));
    EXPECT_OK(tide_standby_promote(standby, &fixture.store));
    pause();
}

static pid_t spawn(void (*run)(void))
{
    pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run();
        _exit(1);
    }
    return child;
}

static void kill_soon(pid_t child, struct random *random)
{
    int status;
    usleep(random_below(random, 30000));
    kill(child, SIGKILL);
    EXPECT_EQUAL(waitpid(child, &status, 0), child);
    EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

TEST_ROUNDS(killing_either_process_at_any_moment_loses_no_commit, 4)
{
    struct random random = random_stream(test_round);
    start(100 + test_round);
    take_steps(50);
    EXPECT_OK(tide_standby_create(fixture.dir, scratch_path("standby"), &fixture.standby));
    fixture_abandon(&fixture);

    void (*const runs[])(void) = {run_primary, run_standby};
    pid_t children[] = {spawn(run_primary), spawn(run_standby)};
    for (unsigned left = test_count_from("TIDEPOOL_KILLS", 25); left--;) {
        unsigned victim = random_below(&random, 2);
        kill_soon(children[victim], &random);
        children[victim] = spawn(runs[victim]);
    }
    kill_soon(children[1], &random);
    kill_soon(children[0], &random);
    kill_soon(spawn(run_promotion), &random);

    tide_standby *standby;
    EXPECT_OK(tide_standby_open(scratch_path("standby"), fixture.dir, &fixture.standby, &standby));
    EXPECT_OK(tide_standby_promote(standby, &fixture.store));
    EXPECT_OK(model_check(model, fixture.store));
    fixture_end(&fixture);
}

/* ---- Other readers ---- */

TEST(replay_takes_a_crashed_store_across_a_promotion)
{
    start(200);
    const char *dir = scratch_path("standby");
    tide_standby *standby;
    take_steps(100);
    EXPECT_OK(tide_standby_create(fixture.dir, dir, &fixture.standby));
    EXPECT_OK(tide_standby_open(dir, fixture.dir, &fixture.standby, &standby));
    fixture_abandon(&fixture);
    EXPECT_OK(tide_standby_promote(standby, &fixture.store));
    tide_rel *rel = make_counters(fixture.store, 99, 1);
    EXPECT_OK(log_filler(fixture.store, 2 * SEGMENT_BYTES));
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 42, 0));
    fixture_abandon(&fixture);

    tide_replay_options options = TIDE_REPLAY_OPTIONS_INIT;
    options.record_types = &fixture.type;
    options.record_type_count = 1;
    EXPECT_OK(tide_replay(dir, &options, NULL));
    tide_pool *pool;
    fixture.pool.read_only = true;
    EXPECT_OK(tide_pool_open(dir, &fixture.pool, &pool));
    EXPECT_OK(tide_rel_open(pool, RELID(99), &rel));
    EXPECT_EQUAL(read_counter(rel, 0), 42);
    EXPECT_OK(tide_pool_close(pool));

    fixture.pool.read_only = false;
    fixture.dir = dir;
    fixture_open(&fixture);
    EXPECT_OK(model_check(model, fixture.store));
    fixture_end(&fixture);
}

/* pg_waldump fails on any complaint, the end of the log included, so it is told where that is. */
static void expect_dump(unsigned timeline, tide_lsn start_lsn, tide_lsn end_lsn, uint64_t records)
{
    const char *dump = scratch_path("dump");
    run_shell(
        "'%s/pg_waldump' -b -p '%s/pg_wal' -t %u -s " TIDE_LSN_FORMAT " -e " TIDE_LSN_FORMAT
        " >'%s' && test $(grep -c '^rmgr: ' '%s') = %lu && ! grep UNKNOWN '%s' | grep -v custom",
        postgres_bindir(), fixture.dir, timeline, TIDE_LSN_ARGS(start_lsn), TIDE_LSN_ARGS(end_lsn),
        dump, dump, records, dump);
}

/* pg_waldump reads that field in any one file of the folder. */
TEST(a_segment_that_holds_no_log_yet_still_gives_its_size)
{
    struct wal_folder folder = {.segment_bytes = WAL_MIN_SEGMENT_BYTES};
    tide_io *io;
    EXPECT_OK(tide_io_open(TIDE_IO_PLAIN, &io));
    folder.io = io;
    EXPECT_OK(tp_path(folder.path, "%s", scratch_path("")));
    for (uint64_t number = 1; number <= 2; number++) {
        struct wal_segment segment = {number, 1};
        struct wal_long_page_header header;
        char path[PATH_MAX];
        EXPECT_OK(tp_wal_provide_segment(&folder, segment, number == 1));
        EXPECT_OK(wal_segment_path(path, &folder, segment));
        EXPECT_EQUAL(tp_file_load(io, path, &header, sizeof header), sizeof header);
        EXPECT_EQUAL(header.segment_bytes, WAL_MIN_SEGMENT_BYTES);
        EXPECT_EQUAL(header.page.magic, 0);
    }
    tide_io_close(io);
}

POSTGRES_TEST(pg_waldump_reads_the_whole_log)
{
    start(300);
    const char *dir = scratch_path("standby");
    EXPECT_OK(tide_standby_create(fixture.dir, dir, &fixture.standby)); /* To keep the whole log. */
    uint64_t records = 0;
    for (int crashes = 0; crashes < 4; crashes++) {
        fixture_abandon(&fixture);
        records += crashes == 0; /* The first record of a new store. */
        fixture_open(&fixture);
        take_steps(500);
        records += stats_of(fixture.store).records;
    }
    tide_lsn end_lsn = stats_of(fixture.store).end_lsn;
    EXPECT(end_lsn > 5 * SEGMENT_BYTES);
    expect_dump(1, SEGMENT_BYTES, end_lsn, records);

    tide_standby *standby;
    fixture_abandon(&fixture);
    EXPECT_OK(tide_standby_open(dir, fixture.dir, &fixture.standby, &standby));
    EXPECT_OK(tide_standby_promote(standby, &fixture.store));
    fixture.dir = dir;
    EXPECT_OK(tide_standby_create(dir, scratch_path("next"), &fixture.standby));
    uint64_t received_records = stats_of(fixture.store).records - 1;
    take_steps(500);
    tide_store_stats stats = stats_of(fixture.store);
    expect_dump(2, end_lsn, stats.end_lsn, stats.records - received_records);
    fixture_end(&fixture);
}
