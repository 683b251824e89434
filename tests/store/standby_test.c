/* A standby on a simulated disk, where the test says when to look and how segments travel. */
#include "storage/file.h"
#include "tests/store/model.h"
#include "tests/support/task.h"

#include <unistd.h>

#define WAL_DIR "/db/pg_wal"
#define INBOX   "/inbox"

static struct fixture fixture;
static tide_rel *rel;
static tide_standby *standby;

static void start(void)
{
    fixture_simulate(&fixture);
    fixture_open(&fixture);
    rel = make_counters(fixture.store, 1, 4);
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    EXPECT_OK(tide_standby_create("/db", "/standby", &fixture.standby));
    EXPECT_OK(tp_directory_make(fixture.pool.io, INBOX, true));
}

static void follow(const char *wal_dir)
{
    EXPECT_OK(tide_standby_open("/standby", wal_dir, &fixture.standby, &standby));
}

static tide_standby_status status_of(tide_standby *which)
{
    tide_standby_status status;
    EXPECT_OK(tide_standby_get_status(which, &status));
    return status;
}

static int catch_up(void)
{
    return tide_standby_wait(standby, TIDE_LSN_ALL, TIDE_WAIT_FOREVER);
}

/* Logs about this many segments, with a commit after each. */
static void work(unsigned segments)
{
    while (segments--) {
        EXPECT_OK(log_filler(fixture.store, SEGMENT_BYTES));
        EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    }
}

/* The standby becomes the fixture's store. */
static void fail_over(void)
{
    fixture_abandon(&fixture);
    EXPECT_OK(tide_standby_promote(standby, &fixture.store));
    fixture.dir = "/standby";
    rel = open_rel(fixture.store, 1);
}

static void ship(uint64_t segment, size_t bytes)
{
    static char data[SEGMENT_BYTES];
    bytes =
        read_bytes(fixture.disk, segment_path(WAL_DIR, segment * SEGMENT_BYTES), data, bytes, 0);
    write_bytes(fixture.disk, segment_path(INBOX, segment * SEGMENT_BYTES), data, bytes, 0);
}

TEST(a_standby_reserves_space_for_its_relations_only_once_it_is_promoted)
{
    start();
    follow(WAL_DIR);
    struct sim_watch *reservations = SIM_RULE(fixture.disk, .calls = SIM_ALLOCATE,
                                              .path = "/standby/base/*", .is_lasting = true);
    EXPECT_OK(tide_rel_extend_to(rel, TIDE_FORK_MAIN, 10));
    work(1);
    fail_over();
    EXPECT_EQUAL(sim_watch_hits(reservations), 0);
    uint32_t first;
    EXPECT_OK(tide_rel_extend(rel, TIDE_FORK_MAIN, 1, &first));
    EXPECT_EQUAL(first, 10);
    EXPECT_EQUAL(sim_watch_hits(reservations), 1);
    fixture_end(&fixture);
}

TEST(a_paused_standby_receives_reports_its_lag_and_is_promoted_with_everything)
{
    start();
    follow("/db");
    work(1);
    EXPECT_OK(catch_up());
    tide_standby_status level = status_of(standby);
    EXPECT_EQUAL(level.replayed_lsn, stats_of(fixture.store).end_lsn);
    EXPECT(level.lag_bytes == 0 && level.lag_ms == 0 && level.timeline == 1);

    tide_standby_pause(standby);
    work(2);
    EXPECT_ERROR(tide_standby_wait(standby, TIDE_LSN_ALL, 5), -ETIMEDOUT, "has replayed up to");
    tide_standby_status behind = status_of(standby);
    EXPECT(behind.is_paused && behind.lag_ms >= 5);
    EXPECT_EQUAL(behind.replayed_lsn, level.replayed_lsn);
    EXPECT_EQUAL(behind.lag_bytes, stats_of(fixture.store).end_lsn - level.replayed_lsn);
    tide_standby_resume(standby);
    EXPECT_OK(tide_standby_wait(standby, behind.received_lsn, TIDE_WAIT_FOREVER));
    EXPECT_EQUAL(status_of(standby).lag_ms, 0);

    tide_standby_pause(standby);
    work(1);
    struct sim_watch *page_writes = SIM_RULE(fixture.disk, .calls = SIM_WRITE | SIM_SYNC,
                                             .path = "/standby/base*", .is_lasting = true);
    fail_over();
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 10, 0));
    EXPECT_EQUAL(sim_watch_hits(page_writes), 0);
    EXPECT_EQUAL(stats_of(fixture.store).timeline, 2);
    EXPECT(sim_disk_file_bytes(fixture.disk, "/standby/pg_wal/00000002.history") > 0);
    EXPECT_ERROR(tide_standby_forget("/db", level.name, fixture.pool.io), -ENOENT, level.name);

    fixture_crash_and_open(&fixture);
    EXPECT_EQUAL(read_counter(open_rel(fixture.store, 1), 0), 15);
    EXPECT_EQUAL(stats_of(fixture.store).timeline, 2);
    fixture_end(&fixture);
}

TEST(a_promotion_does_not_wait_for_a_restart_point)
{
    start();
    follow(WAL_DIR);
    work(1);
    checkpoint(fixture.store);
    tide_lsn redo_lsn = stats_of(fixture.store).redo_lsn;
    struct sim_watch *page_sync =
        SIM_RULE(fixture.disk, .calls = SIM_SYNC, .path = "/standby/base/5/1", .pauses = true);
    EXPECT_OK(catch_up());
    sim_watch_await(page_sync, 1);
    fail_over();
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 10, 0));
    sim_watch_remove(page_sync);
    while (stats_of(fixture.store).redo_lsn != redo_lsn)
        usleep(200);
    fixture_crash_and_open(&fixture);
    EXPECT_EQUAL(read_counter(open_rel(fixture.store, 1), 0), 12);
    fixture_end(&fixture);
}

static bool primary_has(tide_lsn lsn)
{
    return sim_disk_file_bytes(fixture.disk, segment_path(WAL_DIR, lsn)) > 0;
}

TEST(the_primary_keeps_just_the_log_that_its_standby_needs)
{
    start();
    work(3);
    checkpoint(fixture.store);
    EXPECT(primary_has(SEGMENT_BYTES));
    follow(WAL_DIR);
    EXPECT_OK(catch_up());
    tide_standby_status status = status_of(standby);
    EXPECT_OK(tide_standby_close(standby));
    EXPECT(count_segments(fixture.pool.io, "/standby/pg_wal") >= 1);
    EXPECT(sim_disk_file_bytes(fixture.disk, segment_path("/standby/pg_wal", SEGMENT_BYTES)) < 0);

    work(3);
    checkpoint(fixture.store);
    EXPECT(!primary_has(status.received_lsn - SEGMENT_BYTES) && primary_has(status.received_lsn));
    EXPECT_OK(tide_standby_forget("/db", status.name, fixture.pool.io));
    checkpoint(fixture.store);
    EXPECT(!primary_has(status.received_lsn));
    fixture_end(&fixture);
}

static void note_failure(void *context, int code, const char *message)
{
    EXPECT(strstr(message, "gap"));
    *(_Atomic int *)context = code;
}

TEST(a_standby_that_fell_too_far_behind_meets_a_gap)
{
    start();
    fixture_close(&fixture);
    fixture.options.max_standby_log_bytes = 2 * SEGMENT_BYTES;
    fixture_open(&fixture);
    rel = open_rel(fixture.store, 1);
    work(4);
    checkpoint(fixture.store);

    _Atomic int code = 0;
    fixture.standby.on_failure = note_failure;
    fixture.standby.context = &code;
    follow(WAL_DIR);
    tide_store *promoted;
    EXPECT_ERROR(catch_up(), -ENODATA, "000000010000000000000001 is absent");
    EXPECT_ERROR(tide_standby_promote(standby, &promoted), -ENODATA, "gap");
    EXPECT_OK(tide_standby_close(standby));
    EXPECT_EQUAL(code, -ENODATA);
    EXPECT_ERROR(tide_store_open("/standby", &fixture.options, &promoted), -EINVAL, "is a standby");

    follow(NULL);
    fail_over();
    EXPECT_EQUAL(read_counter(rel, 0), 1);
    fixture_end(&fixture);
}

TEST(segments_may_arrive_in_pieces)
{
    start();
    follow(INBOX);
    work(3);
    tide_lsn end_lsn = stats_of(fixture.store).end_lsn;
    struct random random = random_stream(0);
    for (uint64_t segment = 1; segment <= end_lsn / SEGMENT_BYTES; segment++) {
        for (size_t bytes = 0; bytes < SEGMENT_BYTES; bytes += random_below(&random, 300000)) {
            ship(segment, bytes);
            EXPECT_OK(catch_up());
        }
        ship(segment, SEGMENT_BYTES);
    }
    fail_over();
    EXPECT_EQUAL(read_counter(rel, 0), 4);
    fixture_end(&fixture);
}

/* A copy can bring an old state of one segment and a new state of the next. */
TEST_ROUNDS(a_hole_is_waited_out_but_never_promoted_over, 2)
{
    start();
    follow(INBOX);
    ship(1, SEGMENT_BYTES);
    work(1);
    work(1);
    ship(2, SEGMENT_BYTES);
    ship(3, SEGMENT_BYTES);
    EXPECT_OK(catch_up());
    EXPECT(status_of(standby).lag_bytes > SEGMENT_BYTES);
    if (test_round) {
        tide_store *promoted;
        EXPECT_ERROR(tide_standby_promote(standby, &promoted), -EBADMSG, "is known to reach");
        EXPECT_OK(tide_standby_close(standby));
        follow(INBOX);
    }
    ship(1, SEGMENT_BYTES);
    fail_over();
    EXPECT_EQUAL(read_counter(rel, 0), 3);
    fixture_end(&fixture);
}

TEST(a_folder_that_is_only_behind_the_standby_is_no_error)
{
    start();
    ship(1, SEGMENT_BYTES);
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    follow(WAL_DIR);
    EXPECT_OK(catch_up());
    EXPECT_OK(tide_standby_close(standby));
    follow(INBOX);
    EXPECT_OK(catch_up());
    fail_over();
    EXPECT_EQUAL(read_counter(rel, 0), 2);
    fixture_end(&fixture);
}

TEST(damage_in_the_primarys_own_log_is_an_error_at_once)
{
    start();
    work(2);
    flip_bit(fixture.disk, segment_path(WAL_DIR, SEGMENT_BYTES), 500000);
    follow(WAL_DIR);
    EXPECT_ERROR(catch_up(), -EBADMSG, "wrong checksum");
    EXPECT_OK(tide_standby_close(standby));
    fixture_end(&fixture);
}

static void *commit_and_fail(void *argument)
{
    (void)argument;
    EXPECT_ERROR(add_to_counter(fixture.store, rel, 0, 1, 0), -EIO, "");
    return NULL;
}

/* The primary's new log may pass the standby's position, or stay far short of it. */
TEST_ROUNDS(a_standby_that_has_what_its_primary_lost_stops_following, 2)
{
    start();
    follow(WAL_DIR);
    EXPECT_OK(log_filler(fixture.store, 100000));
    struct sim_watch *sync = SIM_RULE(fixture.disk, .calls = SIM_SYNC, .path = WAL_DIR "/0*",
                                      .pauses = true, .cuts_power = true);
    pthread_t thread;
    EXPECT_OK(pthread_create(&thread, NULL, commit_and_fail, NULL));
    sim_watch_await(sync, 1);
    EXPECT_OK(catch_up());
    EXPECT_OK(tide_standby_close(standby));
    sim_watch_remove(sync);
    pthread_join(thread, NULL);

    fixture_crash_and_open(&fixture);
    rel = open_rel(fixture.store, 1);
    EXPECT_EQUAL(read_counter(rel, 0), 1);
    work(2 * test_round);
    EXPECT_OK(add_to_counter(fixture.store, rel, 1, 1, 0));
    follow(WAL_DIR);
    EXPECT_ERROR(catch_up(), -EXDEV, "different courses");
    tide_store *promoted;
    EXPECT_ERROR(tide_standby_promote(standby, &promoted), -EXDEV, "different courses");
    EXPECT_OK(tide_standby_close(standby));
    fixture_end(&fixture);
}

/* The old primary stopped cleanly, so it can follow the new one without a new copy. */
TEST(standbys_follow_a_promotion_onto_its_timeline)
{
    start();
    work(1);
    fixture_close(&fixture);
    follow(WAL_DIR);
    fail_over();
    work(2);
    EXPECT_OK(tide_standby_open("/db", "/standby/pg_wal", &fixture.standby, &standby));
    EXPECT_OK(catch_up());
    EXPECT_EQUAL(status_of(standby).timeline, 2);
    fail_over();
    fixture.dir = "/db";
    fixture_crash_and_open(&fixture);
    EXPECT_EQUAL(read_counter(open_rel(fixture.store, 1), 0), 4);
    EXPECT_EQUAL(stats_of(fixture.store).timeline, 3);

    char history[100] = "";
    read_bytes(fixture.disk, WAL_DIR "/00000003.history", history, sizeof history - 1, 0);
    EXPECT(strncmp(history, "1\t0/2", 5) == 0 && strstr(history, "\n2\t0/4"));
    fixture_end(&fixture);
}

TEST(a_copy_into_a_folder_that_its_user_made_outlasts_a_power_cut)
{
    start();
    EXPECT_OK(tp_directory_make(fixture.pool.io, "/mine/standby", false));
    EXPECT_OK(tide_standby_create("/db", "/mine/standby", &fixture.standby));
    fixture_crash_and_open(&fixture);
    EXPECT_OK(tide_standby_open("/mine/standby", NULL, &fixture.standby, &standby));
    fail_over();
    EXPECT_EQUAL(read_counter(rel, 0), 1);
    fixture_end(&fixture);
}

static int copy_to_late(void *unused)
{
    (void)unused;
    return tide_standby_create("/db", "/late", &fixture.standby);
}

/* It goes just as the copy lists its folder, looks at its file, or opens that. */
TEST_ROUNDS(a_database_may_be_dropped_during_a_copy, 3)
{
    static const struct sim_rule moments[] = {
        {.calls = SIM_LIST, .path = "/db/base/6", .pauses = true},
        {.calls = SIM_STAT, .path = "/db/base/6/1", .pauses = true},
        {.calls = SIM_OPEN, .path = "/db/base/6/1", .pauses = true},
    };
    const tide_relid id = {TIDE_DEFAULT_TABLESPACE, 6, 1};
    tide_rel *doomed;
    start();
    EXPECT_OK(tide_rel_create(tide_store_pool(fixture.store), id, &doomed));
    EXPECT_OK(tide_rel_extend_to(doomed, TIDE_FORK_MAIN, 2));
    checkpoint(fixture.store);
    struct sim_watch *pause = sim_disk_add_rule(fixture.disk, &moments[test_round]);
    struct task *copier = task_start(copy_to_late, NULL);
    sim_watch_await(pause, 1);
    EXPECT_OK(tide_database_drop(tide_store_pool(fixture.store), id.tablespace, id.database));
    sim_watch_remove(pause);
    EXPECT_OK(task_finish(copier));

    EXPECT_OK(tide_standby_open("/late", NULL, &fixture.standby, &standby));
    fail_over();
    EXPECT_EQUAL(read_counter(rel, 0), 1);
    EXPECT_ERROR(tide_rel_open(tide_store_pool(fixture.store), id, &doomed), -ENOENT, "");
    fixture_end(&fixture);
}

/* The second listing of the log is its reader's, after the survey's. */
TEST(a_copy_does_not_chase_a_primary_that_outruns_it)
{
    start();
    struct sim_watch *pause =
        SIM_RULE(fixture.disk, .calls = SIM_LIST, .path = WAL_DIR, .skip = 1, .pauses = true);
    struct task *copier = task_start(copy_to_late, NULL);
    sim_watch_await(pause, 1);
    work(8);
    sim_watch_remove(pause);
    EXPECT_OK(task_finish(copier));
    EXPECT(count_segments(fixture.pool.io, "/late/pg_wal") < 6);

    EXPECT_OK(tide_standby_open("/late", WAL_DIR, &fixture.standby, &standby));
    fail_over();
    EXPECT_EQUAL(read_counter(rel, 0), 9);
    fixture_end(&fixture);
}

TEST(mistaken_directories_and_names_are_refused)
{
    start();
    tide_standby_options *options = &fixture.standby;
    EXPECT_ERROR(tide_standby_create("/db", "/standby", options), -ENOTEMPTY, "/standby");
    EXPECT_ERROR(tide_standby_create(INBOX, "/other", options), -ENOENT, "is not a store");
    EXPECT_ERROR(tide_standby_open("/absent", WAL_DIR, options, &standby), -ENOENT, "/absent");
    EXPECT(sim_disk_file_bytes(fixture.disk, "/absent") < 0);
    EXPECT_ERROR(tide_standby_open("/standby", "/absent", options, &standby), -ENOENT, "/absent");
    EXPECT_ERROR(tide_standby_open("/standby", "/standby/pg_wal/", options, &standby), -EINVAL,
                 "own log");
    SIM_RULE(fixture.disk, .path = "/db/store_control", .error = -EIO);
    EXPECT_ERROR(tide_standby_open("/standby", "/db", options, &standby), -EIO, "store_control");
    EXPECT_ERROR(tide_standby_open("/db", INBOX, options, &standby), -EBUSY, "/db");

    options->name = "../east";
    EXPECT_ERROR(tide_standby_create("/db", "/east", options), -EINVAL, "letters, digits");
    options->name = "east";
    SIM_RULE(fixture.disk, .calls = SIM_WRITE, .path = "/east/pg_wal/*", .error = -ENOSPC);
    EXPECT_ERROR(tide_standby_create("/db", "/east", options), -ENOSPC, "/east/pg_wal");
    EXPECT_OK(tide_standby_create("/db", "/east", options));
    EXPECT_ERROR(tide_standby_create("/db", "/west", options), -EEXIST, "named east");
    SIM_RULE(fixture.disk, .calls = SIM_STAT, .path = "*/standbys/east", .error = -EIO);
    EXPECT_ERROR(tide_standby_create("/db", "/west", options), -EIO, "standbys/east");
    EXPECT_ERROR(tide_standby_open("/standby", WAL_DIR, options, &standby), -EINVAL, "not east");
    options->name = NULL;
    EXPECT_OK(tide_standby_create("/db", "/db/inside", options));

    tide_store *stranger;
    EXPECT_OK(tide_store_open("/stranger", &fixture.options, &stranger));
    EXPECT_OK(tide_store_close(stranger));
    EXPECT_ERROR(tide_standby_open("/standby", "/stranger", options, &standby), -EXDEV, "another");
    const tide_io *io = fixture.pool.io;
    EXPECT_OK(io->rename(io->context, "/stranger/pg_wal/000000010000000000000001",
                         segment_path(INBOX, SEGMENT_BYTES)));
    follow(INBOX);
    EXPECT_ERROR(catch_up(), -EXDEV, "another store");
    EXPECT_OK(tide_standby_close(standby));
    fixture_end(&fixture);
}

/* ---- Against the model ---- */

static struct model model;
static _Atomic bool is_copy_done;

/* The bound is for a busy machine, where each of the copy's yields lasts a time slice. */
static void *step_until_copied(void *argument)
{
    (void)argument;
    for (unsigned left = 2000; left && !is_copy_done; left--)
        EXPECT_OK(model_step(&model, fixture.store));
    return NULL;
}

static void let_the_primary_run(void *argument, const struct sim_event *event)
{
    (void)argument;
    (void)event;
    sched_yield();
}

static void copy_while_it_runs(const char *dir)
{
    pthread_t thread;
    is_copy_done = false;
    struct sim_watch *slow = SIM_RULE(fixture.disk, .calls = SIM_READ | SIM_OPEN | SIM_STAT,
                                      .is_lasting = true, .observe = let_the_primary_run);
    EXPECT_OK(pthread_create(&thread, NULL, step_until_copied, NULL));
    EXPECT_OK(tide_standby_create(fixture.dir, dir, &fixture.standby));
    is_copy_done = true;
    pthread_join(thread, NULL);
    sim_watch_remove(slow);
}

/* Returns an error once the power is cut, which may be at any point up to the first write. */
static int follow_and_take_over(const char *dir, struct random *random, tide_store **promoted)
{
    int error = tide_standby_open(dir, fixture.dir, &fixture.standby, &standby);
    for (unsigned left = random_below(random, 100); left && fixture.store && !error; left--) {
        error = model_step(&model, fixture.store);
        if (!error && random_below(random, 8) == 0)
            error = tide_standby_receive(standby);
    }
    fixture_abandon(&fixture);
    if (error || (error = tide_standby_promote(standby, promoted)))
        (void)tide_standby_close(standby);
    return error;
}

/* Each standby is copied from the last, and takes over from it through power cuts. */
TEST_ROUNDS(a_chain_of_failovers_loses_no_commit, 6)
{
    struct random random = random_stream(test_round);
    char dirs[2][32];
    fixture_simulate(&fixture);
    fixture.pool.frames = test_round % 2 ? 16 : 128;
    fixture.options.recovery_threads = 1 + test_round / 2 % 2;
    model_start(&model, 2000 + test_round);
    fixture_open(&fixture);

    for (unsigned left = test_count_from("TIDEPOOL_CRASHES", 90) / 6; left--;) {
        char *dir = dirs[left % 2];
        snprintf(dir, sizeof dirs[0], "/standby%u", left);
        copy_while_it_runs(dir);
        tide_store *promoted;
        /* The cuts come later each time, or a long recovery would never get to its end. */
        for (unsigned calls = 400;; calls += calls / 8) {
            struct sim_watch *cut = SIM_RULE(fixture.disk, .calls = SIM_CHANGES, .cuts_power = true,
                                             .skip = random_below(&random, calls));
            int error = follow_and_take_over(dir, &random, &promoted);
            sim_watch_remove(cut);
            if (!error && sim_disk_has_power(fixture.disk))
                break;
            if (!error)
                EXPECT_OK(tide_store_abandon(promoted));
            else if (sim_disk_has_power(fixture.disk))
                FAIL("with %u failovers left: %s", left, tide_last_error());
            sim_disk_restart(fixture.disk, random_next(&random));
        }
        EXPECT_OK(tp_directory_remove(fixture.pool.io, fixture.dir));
        fixture.store = promoted;
        fixture.dir = dir;
        EXPECT_OK(model_check(&model, promoted));
    }
    fixture_end(&fixture);
}
