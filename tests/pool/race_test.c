/* Truncates and drops that meet I/O in flight, held still by the simulated disk. */
#include "tests/pool/fixture.h"

static int run_until_the_end(void *rel)
{
    int error = 0;
    for (uint32_t block = 0, version; !error; block++)
        error = try_read(rel, MAIN, block, &version);
    return error == -ERANGE || error == -ESTALE ? 0 : error;
}

static int run_remake(void *rel)
{
    EXPECT_OK(run_drop(rel));
    return tide_rel_extend(make_rel(7, 0), MAIN, 4, NULL);
}

static int run_cut_and_regrow(void *rel)
{
    EXPECT_OK(truncate_to(rel, 0));
    return tide_rel_extend(rel, MAIN, 4, NULL);
}

static const struct removal {
    int (*run)(void *rel);
    int64_t nblocks_after; /* Or -1 for no file. */
} removals[] = {
    {run_drop, -1},
    {run_remake, 4},
    {run_truncate_to_zero, 0},
    {run_cut_and_regrow, 4},
};

#define REMOVALS ((int)LENGTH_OF(removals))

/* Removes relation 7 while the call that `other` makes is paused, and checks that no trace of its
 * pages is left, in the pool or on the disk. */
static void remove_during(int round, tide_rel *rel, struct sim_watch *pause, struct task *other)
{
    const struct removal *removal = &removals[round % REMOVALS];
    sim_watch_await(pause, 1);
    struct task *remover = task_start(removal->run, rel);
    task_is_blocked(remover); /* Whether it waits is the pool's choice. */
    sim_watch_remove(pause);
    EXPECT_OK(task_finish(remover));
    EXPECT_OK(task_finish(other));

    if (removal->nblocks_after > 0)
        expect_blocks(open_rel(7), 0, 4, 0);
    else
        EXPECT_EQUAL(resident_pages_of(7), 0);
    EXPECT_OK(tide_pool_checkpoint(pool));
    lose_power();
    EXPECT_EQUAL(sim_disk_usage(disk).writes_to_unlinked_files, 0);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7"),
                 removal->nblocks_after < 0 ? -ENOENT : removal->nblocks_after * PAGE_BYTES);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7.1"), -ENOENT);
    if (removal->nblocks_after > 0)
        expect_blocks(open_rel(7), 0, 4, 0);
    close_pool();
}

static void start_with_segments(size_t frames)
{
    use_sim_disk(frames);
    options.segment_blocks = 8;
    options.max_open_files = 4;
    open_pool();
}

TEST_ROUNDS(a_removal_meets_a_checkpoint, 3 * REMOVALS)
{
    static const unsigned calls[] = {SIM_OPEN, SIM_WRITE, SIM_SYNC};
    start_with_segments(128);
    tide_rel *rel = make_rel(7, 12);
    make_rel(8, 64); /* Takes the descriptors. */
    struct sim_watch *pause = SIM_RULE(disk, .calls = calls[test_round / REMOVALS],
                                       .path = REL_PATH "7*", .pauses = true);
    remove_during(test_round, rel, pause, task_start(run_checkpoint, NULL));
}

TEST_ROUNDS(a_removal_meets_an_eviction, REMOVALS)
{
    start_with_segments(32);
    tide_rel *other = make_cold_rel(8, 200), *rel = make_rel(7, 12);
    struct sim_watch *pause =
        SIM_RULE(disk, .calls = SIM_WRITE, .path = REL_PATH "7*", .pauses = true);
    remove_during(test_round, rel, pause, task_start(run_until_the_end, other));
}

/* The first read is of one page, and the third reads ahead. */
TEST_ROUNDS(a_removal_meets_a_read, 3 * REMOVALS)
{
    start_with_segments(256);
    tide_rel *rel = make_cold_rel(7, 100);
    int variant = test_round / REMOVALS;
    struct sim_watch *pause = SIM_RULE(disk, .calls = variant ? SIM_READ : SIM_OPEN,
                                       .skip = variant == 2 ? 2 : 0, .pauses = true);
    remove_during(test_round, rel, pause, task_start(run_until_the_end, rel));
}

static int run_extend(void *rel)
{
    return tide_rel_extend(rel, MAIN, 20, NULL);
}

TEST_ROUNDS(a_removal_meets_an_extension, REMOVALS)
{
    start_with_segments(32);
    tide_rel *rel = make_rel(7, 2);
    struct sim_watch *pause = SIM_RULE(disk, .calls = SIM_CREATE, .pauses = true);
    remove_during(test_round, rel, pause, task_start(run_extend, rel));
}

static int run_create(void *unused)
{
    (void)unused;
    make_rel(7, 3);
    return 0;
}

TEST(a_relation_made_during_its_drop_survives)
{
    start_with_segments(32);
    tide_rel *rel = make_cold_rel(7, 20), *again;
    struct sim_watch *pause = SIM_RULE(disk, .calls = SIM_UNLINK, .pauses = true);
    struct task *dropper = task_start(run_drop, rel);
    sim_watch_await(pause, 1);
    struct task *creator = task_start(run_create, NULL);
    EXPECT(task_is_blocked(creator));
    sim_watch_remove(pause);
    EXPECT_OK(task_finish(dropper));
    EXPECT_OK(task_finish(creator));
    reopen_pool();
    again = open_rel(7);
    EXPECT_EQUAL(nblocks_of(again, MAIN), 3);
    expect_blocks(again, 0, 3, 1);
    close_pool();
}

/* The checkpoint waits for the latch, and the latch's holder truncates before it lets go. */
TEST(a_truncate_by_a_latch_holder_does_not_deadlock_with_a_checkpoint)
{
    start_pool(32);
    tide_rel *rel = make_rel(7, 10);
    tide_buf buf = hold(rel, 5, TIDE_LATCH_EXCLUSIVE);
    struct task *checkpoint = task_start(run_checkpoint, NULL);
    EXPECT(task_is_blocked(checkpoint));
    EXPECT_OK(tide_rel_extend(rel, MAIN, 1, NULL));
    write_blocks(rel, 4, 5, 2);
    EXPECT_OK(truncate_to(rel, 2));
    tide_buf_release(&buf);
    EXPECT_OK(task_finish(checkpoint));
    close_pool();
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7"), 2 * PAGE_BYTES);
}
