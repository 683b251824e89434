/* The log and the control file: their order, their failures, and their damage. */
#include "tests/store/fixture.h"
#include "tests/support/task.h"
#include "wal/store_control.h"

#include <unistd.h>

#define WAL_DIR "/db/pg_wal"
#define CONTROL "/db/" STORE_CONTROL_FILE

static struct fixture fixture;
static tide_rel *rel;

static void start(void)
{
    fixture_open(&fixture);
    rel = make_counters(fixture.store, 1, 100);
}

static void flush(void)
{
    EXPECT_OK(tide_store_flush(fixture.store, TIDE_LSN_ALL));
}

TEST_ROUNDS(a_failed_write_or_sync_of_the_log_is_lasting, 2)
{
    fixture_simulate(&fixture);
    start();
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    EXPECT_OK(add_to_counter(fixture.store, rel, 1, 1, TIDE_COMMIT_NO_WAIT));
    SIM_RULE(fixture.disk, .calls = test_round ? SIM_SYNC : SIM_WRITE, .error = -EIO);
    EXPECT_ERROR(add_to_counter(fixture.store, rel, 0, 1, 0), -EIO, "/db/pg_wal/0000");
    EXPECT_EQUAL(read_counter(rel, 0), 1);

    uint64_t changes = sim_disk_count(fixture.disk, SIM_CHANGES);
    EXPECT_ERROR(add_to_counter(fixture.store, rel, 2, 1, TIDE_COMMIT_NO_WAIT), -EIO,
                 "log has failed");
    EXPECT_ERROR(tide_store_flush(fixture.store, TIDE_LSN_ALL), -EIO, "/db/pg_wal/0000");
    EXPECT_ERROR(tide_rel_flush(rel), -EIO, "log has failed");
    EXPECT_ERROR(tide_rel_drop(&rel, 1), -EIO, "log has failed");
    EXPECT_ERROR(tide_store_close(fixture.store), -EIO, "log has failed");
    EXPECT_EQUAL(sim_disk_count(fixture.disk, SIM_CHANGES), changes);

    /* The kernel still shows what the failed sync lost. Once recovery has used it, it must stay. */
    fixture_abandon(&fixture);
    fixture_open(&fixture);
    int64_t count = read_counter(open_rel(fixture.store, 1), 0);
    EXPECT_EQUAL(count, 1 + test_round);
    fixture_crash_and_open(&fixture);
    EXPECT_EQUAL(read_counter(open_rel(fixture.store, 1), 0), count);
    fixture_end(&fixture);
}

TEST(damage_below_the_durable_point_is_an_error)
{
    fixture_simulate(&fixture);
    start();
    tide_lsn first_lsn = stats_of(fixture.store).end_lsn;
    while (stats_of(fixture.store).end_lsn < first_lsn + SEGMENT_BYTES * 5 / 4) {
        EXPECT_OK(log_filler(fixture.store, 3000));
        EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    }
    /* Only what the last sync covered can be taken for a torn write. */
    tide_lsn known_lsn = stats_of(fixture.store).end_lsn;
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    int64_t count = read_counter(rel, 0);
    fixture_abandon(&fixture);

    tide_lsn targets[] = {first_lsn + 30, 2 * SEGMENT_BYTES - LOG_PAGE, 2 * SEGMENT_BYTES,
                          2 * SEGMENT_BYTES + 9 * LOG_PAGE + 8, known_lsn - 8};
    for (size_t i = 0; i < LENGTH_OF(targets); i++) {
        flip_bit(fixture.disk, segment_path(WAL_DIR, targets[i]), targets[i] % SEGMENT_BYTES);
        EXPECT_ERROR(fixture_try_open(&fixture), -EBADMSG, "synced up to");
        flip_bit(fixture.disk, segment_path(WAL_DIR, targets[i]), targets[i] % SEGMENT_BYTES);
    }
    const tide_io *io = sim_disk_backdoor(fixture.disk);
    EXPECT_OK(io->rename(io->context, segment_path(WAL_DIR, first_lsn), "/aside"));
    EXPECT_ERROR(fixture_try_open(&fixture), -EBADMSG, "is absent");
    EXPECT_OK(io->rename(io->context, "/aside", segment_path(WAL_DIR, first_lsn)));

    fixture_open(&fixture);
    EXPECT_EQUAL(read_counter(open_rel(fixture.store, 1), 0), count);
    fixture_end(&fixture);
}

/* Recovery logs a record of 56 bytes. It takes the place of a lost one that ended a page, so the
 * records that survived on the next page would link to it. */
TEST(records_past_the_end_do_not_return_after_a_second_crash)
{
    fixture_simulate(&fixture);
    fixture_open(&fixture);
    tide_lsn page_end_lsn = SEGMENT_BYTES + LOG_PAGE, lost_lsn = page_end_lsn - 56;
    EXPECT_OK(log_filler(fixture.store, lost_lsn - stats_of(fixture.store).end_lsn - 29));
    flush();
    EXPECT_EQUAL(stats_of(fixture.store).end_lsn, lost_lsn);
    for (int i = 0; i < 10; i++)
        EXPECT_OK(log_filler(fixture.store, 30));
    flush();
    fixture_abandon(&fixture);
    write_bytes(fixture.disk, segment_path(WAL_DIR, lost_lsn), (char[56]){0}, 56,
                lost_lsn % SEGMENT_BYTES);

    fixture_open(&fixture);
    EXPECT_EQUAL(fixture.pageless_records_replayed, 1);
    EXPECT_EQUAL(stats_of(fixture.store).end_lsn, page_end_lsn);
    fixture_crash_and_open(&fixture);
    EXPECT_EQUAL(fixture.pageless_records_replayed, 1);
    fixture_end(&fixture);
}

TEST(blocks_that_outlived_their_record_are_logged_by_recovery)
{
    fixture_simulate(&fixture);
    start();
    fixture_abandon(&fixture);
    fixture_open(&fixture);
    EXPECT_OK(tide_rel_extend_to(open_rel(fixture.store, 1), TIDE_FORK_MAIN, 100));
    flush();
    fixture_crash_and_open(&fixture);
    EXPECT_EQUAL(read_counter(open_rel(fixture.store, 1), 99), 0);
    fixture_end(&fixture);
}

TEST(a_record_may_be_longer_than_a_segment_and_the_log_than_its_buffer)
{
    fixture_simulate(&fixture);
    start();
    EXPECT_OK(log_filler(fixture.store, 40 * TIDE_MAX_RECORD_DATA));
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
    fixture_crash_and_open(&fixture);
    EXPECT_EQUAL(fixture.pageless_records_replayed, 40);
    EXPECT_EQUAL(read_counter(open_rel(fixture.store, 1), 0), 1);
    fixture_end(&fixture);
}

/* ---- Checkpoints ---- */

#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    usleep(200)

TEST(checkpoints_by_volume_recycle_the_log)
{
    fixture_simulate(&fixture);
    fixture.options.checkpoint_log_bytes = 3 * SEGMENT_BYTES;
    start();
    struct sim_watch *made = NULL;
    for (uint64_t cycle = 1; cycle <= 8; cycle++) {
        if (cycle == 4)
            made = SIM_RULE(fixture.disk, .calls = SIM_CREATE, .path = "*/segment.new",
                            .is_lasting = true);
        EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
        EXPECT_OK(log_filler(fixture.store, 3 * SEGMENT_BYTES));
        AWAIT(stats_of(fixture.store).checkpoints == cycle);
        EXPECT_OK(tide_rel_flush(rel));
        AWAIT(count_segments(fixture.pool.io, WAL_DIR) <= 5 &&
              sim_disk_file_bytes(
                  fixture.disk,
                  segment_path(WAL_DIR, stats_of(fixture.store).redo_lsn - SEGMENT_BYTES)) < 0);
    }
    EXPECT(sim_watch_hits(made) <= 5); /* Of 15 segments. */
    fixture_crash_and_open(&fixture);
    EXPECT(stats_of(fixture.store).recovered_bytes < LOG_PAGE);
    EXPECT_EQUAL(read_counter(open_rel(fixture.store, 1), 0), 8);
    fixture_end(&fixture);
}

TEST(flushes_and_checkpoints_go_by_time_but_not_while_idle)
{
    fixture_simulate(&fixture);
    fixture.options.flush_interval_ms = 1;
    start();
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, TIDE_COMMIT_NO_WAIT));
    AWAIT(stats_of(fixture.store).durable_lsn == stats_of(fixture.store).end_lsn);

    fixture.options.checkpoint_interval_ms = 1;
    fixture_crash_and_open(&fixture);
    AWAIT(stats_of(fixture.store).checkpoints == 1);
    usleep(20000);
    EXPECT_EQUAL(stats_of(fixture.store).checkpoints, 1);

    struct sim_watch *full = SIM_RULE(fixture.disk, .calls = SIM_WRITE, .path = "/db/base/*",
                                      .is_lasting = true, .error = -ENOSPC);
    EXPECT_OK(add_to_counter(fixture.store, open_rel(fixture.store, 1), 0, 1, 0));
    AWAIT(stats_of(fixture.store).checkpoint_error == -ENOSPC);
    sim_watch_remove(full);
    AWAIT(stats_of(fixture.store).checkpoint_error == 0);
    fixture_close(&fixture);
    fixture_open(&fixture);
    EXPECT_EQUAL(stats_of(fixture.store).recovered_bytes, 0);
    EXPECT_EQUAL(read_counter(open_rel(fixture.store, 1), 0), 2);
    fixture_end(&fixture);
}

#define RACERS 3

static _Atomic bool is_race_over;
static _Atomic uint32_t racers_started;

static void *race(void *argument)
{
    (void)argument;
    uint32_t racer = racers_started++;
    for (uint32_t i = 0; !is_race_over; i++) {
        uint32_t block = racer + RACERS * (i % 2);
        int error = add_to_counter(fixture.store, rel, block, 1, TIDE_COMMIT_NO_WAIT);
        EXPECT(!error || error == -ESTALE || error == -ERANGE);
    }
    return NULL;
}

/* Reads the whole log, in which a page's first record after a redo point or its truncation must
 * have its image, and no record may name a block that is not there. */
static void check_order_of_records(void)
{
    tide_wal_reader_options options = TIDE_WAL_READER_OPTIONS_INIT;
    options.io = fixture.pool.io;
    tide_wal_reader *reader;
    EXPECT_OK(tide_wal_reader_open(WAL_DIR, &options, &reader));
    uint64_t has_image = 0;
    tide_page_id end = {0};
    for (const tide_wal_record *record; !tide_wal_read(reader, &record) && record;) {
        if (record->manager == TIDE_WAL_XLOG && record->info == XLOG_CHECKPOINT_REDO)
            has_image = 0;
        if (record->manager == TIDE_WAL_POOL) {
            memcpy(&end, record->data, sizeof end);
            has_image &= ((uint64_t)1 << end.block) - 1;
        }
        if (record->block_count) {
            uint32_t block = record->blocks->page.block;
            has_image |= (uint64_t)(record->blocks->image != NULL) << block;
            EXPECT(block < end.block && has_image >> block & 1);
        }
    }
    tide_wal_end log_end;
    tide_wal_reader_get_end(reader, &log_end);
    EXPECT_EQUAL(log_end.end_lsn, stats_of(fixture.store).end_lsn);
    tide_wal_reader_close(reader);
}

TEST(images_and_truncates_keep_their_order_under_a_race)
{
    fixture_simulate(&fixture);
    fixture_open(&fixture);
    EXPECT_OK(tide_standby_create("/db", "/copy", &fixture.standby)); /* To keep the whole log. */
    rel = make_counters(fixture.store, 1, 2 * RACERS);
    pthread_t threads[RACERS];
    for (uintptr_t i = 0; i < RACERS; i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, race, NULL));
    for (int i = 0; i < 1000 && stats_of(fixture.store).end_lsn < 100 * SEGMENT_BYTES; i++) {
        checkpoint(fixture.store);
        EXPECT_OK(tide_rel_truncate(&(tide_tail){rel, TIDE_FORK_MAIN, RACERS}, 1));
        EXPECT_OK(tide_rel_extend_to(rel, TIDE_FORK_MAIN, 2 * RACERS));
    }
    is_race_over = true;
    for (size_t i = 0; i < RACERS; i++)
        pthread_join(threads[i], NULL);
    flush();
    check_order_of_records();
    fixture_end(&fixture);
}

/* ---- Opening ---- */

TEST(a_control_file_that_is_not_understood_is_refused)
{
    fixture_simulate(&fixture);
    start();
    fixture_close(&fixture);
    int64_t bytes = sim_disk_file_bytes(fixture.disk, CONTROL);
    for (int64_t offset = 0; offset < bytes; offset++) {
        bool is_version = offset / 4 == 4;
        flip_bit(fixture.disk, CONTROL, offset);
        EXPECT_ERROR(fixture_try_open(&fixture), is_version ? -ENOTSUP : -EBADMSG,
                     is_version ? "format version" : CONTROL " is damaged");
        flip_bit(fixture.disk, CONTROL, offset);
    }
    const tide_io *io = sim_disk_backdoor(fixture.disk);
    EXPECT_OK(io->unlink(io->context, CONTROL));
    EXPECT_ERROR(fixture_try_open(&fixture), -EBADMSG, "has data but no " STORE_CONTROL_FILE);
    fixture_end(&fixture);
}

static void set_timeline(uint32_t timeline)
{
    const tide_io *io = sim_disk_backdoor(fixture.disk);
    struct store_control control;
    EXPECT_OK(tp_store_control_read(io, fixture.dir, &control));
    control.timeline = timeline;
    EXPECT_OK(tp_store_control_write(io, fixture.dir, &control, true));
}

TEST(the_last_timeline_opens_in_a_few_calls_and_has_no_successor)
{
    fixture_simulate(&fixture);
    start();
    fixture_close(&fixture);
    set_timeline(STORE_MAX_TIMELINE);
    struct sim_watch *looks = SIM_RULE(fixture.disk, .calls = SIM_STAT, .is_lasting = true);
    fixture_open(&fixture);
    EXPECT_OK(log_filler(fixture.store, SEGMENT_BYTES));
    fixture_close(&fixture);
    EXPECT(sim_watch_hits(looks) < 100);

    tide_standby *standby;
    tide_standby_options settings = TIDE_STANDBY_OPTIONS_INIT;
    settings.store = &fixture.options;
    EXPECT_OK(tide_standby_open(fixture.dir, NULL, &settings, &standby));
    EXPECT_ERROR(tide_standby_promote(standby, &fixture.store), -EOVERFLOW, "the limit is");
    EXPECT_OK(tide_standby_close(standby));
    set_timeline(STORE_MAX_TIMELINE + 1);
    EXPECT_ERROR(fixture_try_open(&fixture), -EBADMSG, "is damaged");
    fixture_end(&fixture);
}

TEST(options_that_do_not_suit_a_store_are_refused)
{
    fixture_simulate(&fixture);
    fixture.options.log_segment_bytes = 3 * SEGMENT_BYTES;
    EXPECT_ERROR(fixture_try_open(&fixture), -EINVAL, "power of two");
    fixture.options.log_segment_bytes = SEGMENT_BYTES;
    fixture.pool.page_size = 4096;
    EXPECT_ERROR(fixture_try_open(&fixture), -EINVAL, "page size");
    fixture.pool.page_size = TIDE_PAGE_BYTES;
    fixture.pool.format = tide_page_slotted_format(false);
    EXPECT_ERROR(fixture_try_open(&fixture), -EINVAL, "its own page format");
    fixture.pool.format = NULL;

    tide_pool *pool;
    EXPECT_OK(tide_pool_open("/plain", &fixture.pool, &pool));
    EXPECT_OK(tide_pool_close(pool));
    tide_store *other;
    EXPECT_ERROR(tide_store_open("/plain", &fixture.options, &other), -EINVAL, "not a store");

    start();
    EXPECT_ERROR(tide_store_open("/db/", &fixture.options, &other), -EBUSY, "/db");
    fixture_close(&fixture);
    fixture.options.log_segment_bytes = 2 * SEGMENT_BYTES;
    EXPECT_ERROR(fixture_try_open(&fixture), -EINVAL, "has log segments of 1048576 bytes");
    fixture_end(&fixture);
}

static int run_close(void *store)
{
    return tide_store_close(store);
}

static int run_abandon(void *store)
{
    return tide_store_abandon(store);
}

/* Its last write would otherwise land in the files of whoever opened it next. */
TEST_ROUNDS(a_closing_store_keeps_others_out_until_its_last_write, 2)
{
    struct fixture fixture;
    fixture_simulate(&fixture);
    fixture_open(&fixture);
    struct sim_watch *pause =
        test_round
            ? SIM_RULE(fixture.disk, .calls = SIM_WRITE, .path = "/db/pg_wal/0*", .pauses = true)
            : SIM_RULE(fixture.disk, .calls = SIM_RENAME, .path = "/db/store_control", .skip = 1,
                       .pauses = true);
    if (test_round) {
        EXPECT_OK(log_filler(fixture.store, 2 * SEGMENT_BYTES));
        sim_watch_await(pause, 1);
    }
    struct task *closer = task_start(test_round ? run_abandon : run_close, fixture.store);
    sim_watch_await(pause, 1);
    EXPECT(task_is_blocked(closer));
    EXPECT_ERROR(fixture_try_open(&fixture), -EBUSY, "in use");
    sim_watch_remove(pause);
    EXPECT_OK(task_finish(closer));
    fixture_open(&fixture);
    fixture_end(&fixture);
}
