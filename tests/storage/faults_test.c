/* File operations that fail or stop short, and power cuts. */
#include "tests/pool/fixture.h"

static void start_with_segments(size_t frames)
{
    use_sim_disk(frames);
    options.segment_blocks = 8;
    open_pool();
}

static void expect_lasting_failure(tide_rel *rel, int error)
{
    tide_rel *other;
    EXPECT_ERROR(tide_pool_checkpoint(pool), error, "base/5");
    EXPECT_ERROR(tide_pool_checkpoint(pool), error, "base/5");
    EXPECT_ERROR(tide_rel_flush(rel), error, "");
    EXPECT_ERROR(tide_rel_extend(rel, MAIN, 1, NULL), error, "");
    EXPECT_ERROR(tide_rel_create(pool, relid(99), &other), error, "");
    EXPECT_ERROR(truncate_to(rel, 0), error, "");
    EXPECT_ERROR(run_drop(rel), error, "");
    EXPECT_ERROR(tide_pool_close(pool), error, "");
    abandon_pool();
    open_pool();
    make_cold_rel(99, 1);
    close_pool();
}

TEST_ROUNDS(a_failed_sync_is_never_forgotten, 3)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 3);
    SIM_RULE(disk, .calls = SIM_SYNC, .path = test_round == 1 ? "/db/base/5" : REL_PATH "7",
             .error = -EIO);
    EXPECT_ERROR(test_round == 2 ? tide_rel_flush(rel) : tide_pool_checkpoint(pool), -EIO,
                 "base/5");
    expect_lasting_failure(rel, -EIO);
}

TEST_ROUNDS(pages_do_not_come_back_after_a_failed_cut, 3)
{
    bool is_drop = test_round == 2;
    start_with_segments(64);
    tide_rel *rel = make_cold_rel(7, 20), *other = make_cold_rel(8, 1);
    write_blocks(rel, 0, 20, 2);
    SIM_RULE(disk, .calls = SIM_RESIZE | SIM_UNLINK, .skip = test_round == 1, .error = -EIO);
    EXPECT_ERROR(is_drop ? run_drop(rel) : truncate_to(rel, 3), -EIO, "base/5/7");
    tide_rel_forget_sizes(rel);
    for (uint32_t block = 3, version; block < 20; block++)
        EXPECT(try_read(rel, MAIN, block, &version) < 0);
    tide_rel_close(rel);
    if (tide_rel_open(pool, relid(7), &rel) == 0)
        EXPECT(try_read(rel, MAIN, 3, &(uint32_t){0}) < 0);
    expect_lasting_failure(other, -EIO);
}

TEST(empty_files_and_removals_are_durable_after_a_checkpoint)
{
    start_with_segments(64);
    tide_rel *dropped = make_cold_rel(7, 20), *cut = make_cold_rel(8, 20), *empty;
    const tide_relid far_away = {16400, 9, 9};
    EXPECT_OK(run_drop(dropped));
    EXPECT_OK(truncate_to(cut, 8));
    EXPECT_OK(tide_rel_create(pool, far_away, &empty));
    EXPECT_OK(tide_pool_checkpoint(pool));
    lose_power();
    EXPECT_OK(tide_rel_open(pool, far_away, &empty));
    EXPECT_ERROR(tide_rel_open(pool, relid(7), &dropped), -ENOENT, "");
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7.1"), -ENOENT);
    EXPECT_EQUAL(nblocks_of(open_rel(8), MAIN), 8);
    close_pool();
}

/* The first process's file, its folder and its first segment were never synced. */
TEST(a_checkpoint_holds_in_files_that_a_killed_process_made)
{
    start_with_segments(16);
    make_rel(7, 40);
    sim_disk_cut_power(disk);
    abandon_pool();
    sim_disk_resume(disk);
    open_pool();
    write_blocks(open_rel(7), 39, 40, 2);
    EXPECT_OK(tide_pool_checkpoint(pool));
    lose_power();
    expect_blocks(open_rel(7), 39, 40, 2);
    close_pool();
}

TEST_ROUNDS(transfers_that_stop_mid_page_resume, 2)
{
    use_sim_disk(64);
    options.direct_io = test_round;
    SIM_RULE(disk, .calls = SIM_READ | SIM_WRITE, .is_lasting = true,
             .max_bytes = options.direct_io ? 3 * 4096 : 5000);
    open_pool();
    make_rel(7, 100);
    reopen_pool();
    expect_blocks(open_rel(7), 0, 100, 1);
    close_pool();
}

static int run_rewrite(void *rel)
{
    return try_write(rel, MAIN, 2, TIDE_LATCH_EXCLUSIVE, 1);
}

TEST(a_full_disk_leaves_pages_dirty_and_wakes_waiters)
{
    start_pool(64);
    tide_rel *rel = make_rel(7, 20);
    SIM_RULE(disk, .calls = SIM_WRITE, .max_bytes = PAGE_BYTES + 100);
    struct sim_watch *full =
        SIM_RULE(disk, .calls = SIM_WRITE, .skip = 1, .is_lasting = true, .error = -ENOSPC);
    struct sim_watch *pause = SIM_RULE(disk, .calls = SIM_WRITE, .pauses = true);
    struct task *checkpoint = task_start(run_checkpoint, NULL);
    sim_watch_await(pause, 1);
    struct task *writer = task_start(run_rewrite, rel);
    task_is_blocked(writer);
    sim_watch_remove(pause);
    EXPECT_ERROR(task_finish(checkpoint), -ENOSPC, "base/5/7");
    EXPECT_OK(task_finish(writer));
    EXPECT_ERROR(tide_pool_close(pool), -ENOSPC, "No space");

    sim_watch_remove(full);
    EXPECT_OK(tide_pool_checkpoint(pool));
    lose_power();
    expect_blocks(open_rel(7), 0, 20, 1);
    close_pool();
}

TEST_ROUNDS(an_eviction_that_cannot_write_loses_nothing, 2)
{
    use_sim_disk(16);
    options.no_background_writer = test_round;
    open_pool();
    tide_rel *rel = make_cold_rel(7, 40);
    struct sim_watch *full =
        SIM_RULE(disk, .calls = SIM_WRITE, .is_lasting = true, .error = -ENOSPC);
    uint32_t written = 0;
    while (written < 40 && try_write(rel, MAIN, written, TIDE_LATCH_EXCLUSIVE, 2) == 0)
        written++;
    EXPECT_ERROR(try_write(rel, MAIN, written, TIDE_LATCH_EXCLUSIVE, 2), -ENOSPC, "base/5/7");
    sim_watch_remove(full);
    reopen_pool();
    expect_blocks(open_rel(7), 0, written, 2);
    expect_blocks(open_rel(7), written, 40, 1);
    close_pool();
}

/* Fails each call of an extension across three segments in turn, half-way if it allocates. */
TEST_ROUNDS(a_failed_extension_changes_nothing, 2)
{
    for (uint64_t call = 0;; call++) {
        start_with_segments(16);
        tide_rel *rel = make_cold_rel(7, 3);
        struct sim_watch *fault =
            test_round ? SIM_RULE(disk, .calls = SIM_ALLOCATE, .skip = call, .max_bytes = 12345)
                       : SIM_RULE(disk, .calls = SIM_CREATE | SIM_ALLOCATE, .skip = call,
                                  .error = -ENOSPC);
        int error = try_write(rel, MAIN, 20, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, 2);
        if (!sim_watch_hits(fault)) {
            EXPECT(!error && call >= 3);
            close_pool();
            return;
        }
        EXPECT_ERROR(error, -ENOSPC, "base/5/7");
        tide_rel_forget_sizes(rel);
        EXPECT(nblocks_of(rel, MAIN) == 3 && stats().resident == 0);
        EXPECT_OK(tide_rel_extend(rel, MAIN, 5, NULL));
        EXPECT_OK(tide_pool_checkpoint(pool));
        lose_power();
        EXPECT_EQUAL(nblocks_of(open_rel(7), MAIN), 8);
        expect_blocks(open_rel(7), 3, 8, 0);
        close_pool();
    }
}

/* In round 0 the extension cannot open the file either, so it leaves nothing to undo. */
TEST_ROUNDS(an_extension_that_cannot_be_undone_stops_checkpoints, 2)
{
    start_with_segments(16);
    make_rel(7, 3);
    reopen_pool();
    tide_rel *rel = open_rel(7);
    unsigned calls = test_round ? SIM_CREATE | SIM_RESIZE : SIM_OPEN;
    struct sim_watch *fault = SIM_RULE(disk, .calls = calls, .is_lasting = true, .error = -EIO);
    EXPECT_ERROR(tide_rel_extend(rel, MAIN, 20, NULL), -EIO, "base/5/7");
    sim_watch_remove(fault);
    EXPECT_EQUAL(tide_pool_checkpoint(pool), test_round ? -EIO : 0);
    lose_power();
    EXPECT_EQUAL(nblocks_of(open_rel(7), MAIN), 3);
    close_pool();
}

TEST(a_size_that_cannot_be_measured_is_not_zero)
{
    start_pool(16);
    make_rel(7, 3);
    reopen_pool();
    struct sim_watch *fault = SIM_RULE(disk, .calls = SIM_STAT | SIM_OPEN, .path = REL_PATH "7",
                                       .is_lasting = true, .error = -EACCES);
    tide_rel *rel;
    EXPECT(tide_rel_create(pool, relid(7), &rel) < 0);
    int error = tide_rel_open(pool, relid(7), &rel);
    EXPECT_ERROR(error ? error : tide_rel_extend(rel, MAIN, 1, NULL), -EACCES, "base/5/7");
    sim_watch_remove(fault);
    expect_blocks(open_rel(7), 0, 3, 1);
    close_pool();
}
