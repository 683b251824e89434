/* Writing pages back: checkpoints, flushes, the background writer, and page formats. */
#include "storage/file.h"
#include "tests/pool/fixture.h"

#include <string.h>
#include <unistd.h>

struct write_order {
    char last_path[64];
    uint64_t end_of_last, calls, bytes;
};

static void expect_file_order(void *pointer, const struct sim_event *event)
{
    struct write_order *order = pointer;
    int comparison = strcmp(event->path, order->last_path);
    EXPECT(comparison > 0 || (comparison == 0 && event->offset >= order->end_of_last));
    strncpy(order->last_path, event->path, sizeof order->last_path - 1);
    order->end_of_last = event->offset + event->bytes;
    order->calls++;
    order->bytes += event->bytes;
}

TEST(a_checkpoint_writes_in_file_order_and_merges_neighbours)
{
    start_pool(512);
    tide_rel *rels[] = {make_rel(7, 100), make_rel(8, 100)};
    EXPECT_OK(tide_pool_checkpoint(pool));
    for (uint32_t i = 0; i < 200; i++) {
        uint32_t block = i / 2 * 37 % 100;
        if (block % 5 < 4)
            write_blocks(rels[i % 2], block, block + 1, 2);
    }
    struct write_order order = {0};
    SIM_RULE(disk, .calls = SIM_WRITE, .path = REL_PATH "*", .is_lasting = true,
             .observe = expect_file_order, .argument = &order);
    EXPECT_OK(tide_pool_checkpoint(pool));
    EXPECT_EQUAL(order.calls, 40);
    EXPECT_EQUAL(order.bytes, 160 * PAGE_BYTES);

    uint64_t changes = sim_disk_count(disk, SIM_CHANGES);
    EXPECT_OK(tide_pool_checkpoint(pool));
    EXPECT_EQUAL(sim_disk_count(disk, SIM_CHANGES), changes);
    close_pool();
}

TEST(a_checkpoint_covers_a_change_whose_latch_came_first)
{
    start_pool(16);
    tide_buf buf = hold(make_cold_rel(7, 1), 0, TIDE_LATCH_EXCLUSIVE);
    struct task *checkpoint = task_start(run_checkpoint, NULL);
    EXPECT(task_is_blocked(checkpoint));
    stamp_page(buf.page, (struct stamp){7, MAIN, 0, 2});
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);
    EXPECT_OK(task_finish(checkpoint));
    lose_power();
    EXPECT_EQUAL(stored_version(7, 0), 2);
    close_pool();
}

TEST(a_checkpoint_does_not_wait_for_readers)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 2);
    tide_buf pin = hold(rel, 0, TIDE_LATCH_PIN), shared = hold(rel, 1, TIDE_LATCH_SHARED);
    EXPECT_OK(task_finish(task_start(run_checkpoint, NULL)));
    EXPECT(stored_version(7, 0) == 1 && stored_version(7, 1) == 1);
    tide_buf_release(&pin);
    tide_buf_release(&shared);
    close_pool();
}

static int run_scan(void *rel)
{
    expect_blocks(rel, 0, nblocks_of(rel, MAIN), 1);
    return 0;
}

static int run_flush(void *rel)
{
    return tide_rel_flush(rel);
}

/* The write is an eviction's, another checkpoint's or a flush's; and then so is the sync. */
TEST_ROUNDS(a_checkpoint_waits_for_io_that_another_thread_began, 5)
{
    start_pool(16);
    tide_rel *rel = make_cold_rel(7, 1), *other = make_cold_rel(8, 200);
    write_blocks(rel, 0, 1, 2);
    struct sim_watch *pause = SIM_RULE(disk, .calls = test_round < 3 ? SIM_WRITE : SIM_SYNC,
                                       .path = REL_PATH "7", .pauses = true);
    struct task *first = test_round == 0  ? task_start(run_scan, other)
                         : test_round % 2 ? task_start(run_checkpoint, NULL)
                                          : task_start(run_flush, rel);
    sim_watch_await(pause, 1);
    struct task *checkpoint = task_start(run_checkpoint, NULL);
    if (!task_is_blocked(checkpoint))
        sim_disk_cut_power(disk); /* It says that it is done, so hold it to that. */
    sim_watch_remove(pause);
    EXPECT_OK(task_finish(checkpoint));
    task_finish(first);
    lose_power();
    EXPECT_EQUAL(stored_version(7, 0), 2);
    close_pool();
}

static int run_second_write(void *rel)
{
    return try_write(rel, MAIN, 0, TIDE_LATCH_EXCLUSIVE, 2);
}

TEST_ROUNDS(a_page_changed_during_its_write_is_whole_and_stays_dirty, 2)
{
    use_sim_disk(16);
    options.format = test_round ? &checked_format : NULL;
    open_pool();
    tide_rel *rel = make_rel(7, 1);
    struct sim_watch *pause = SIM_RULE(disk, .calls = SIM_WRITE, .pauses = true);
    struct task *checkpoint = task_start(run_checkpoint, NULL);
    sim_watch_await(pause, 1);
    struct task *writer = task_start(run_second_write, rel);
    task_is_blocked(writer); /* It may wait for the write, or the write may use a copy. */
    sim_watch_remove(pause);
    EXPECT_OK(task_finish(checkpoint));
    EXPECT_OK(task_finish(writer));
    EXPECT_EQUAL(stored_version(7, 0), 1);
    reopen_pool();
    expect_blocks(open_rel(7), 0, 1, 2);
    close_pool();
}

TEST(a_flush_makes_one_relation_durable)
{
    start_pool(64);
    tide_rel *rel = make_rel(7, 5);
    make_rel(8, 5);
    EXPECT_OK(try_write(rel, TIDE_FORK_FSM, 2, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, 1));
    EXPECT_OK(tide_rel_flush(rel));
    EXPECT_EQUAL(stats().writes, 6);
    lose_power();
    rel = open_rel(7);
    expect_blocks(rel, 0, 5, 1);
    EXPECT_EQUAL(nblocks_of(rel, TIDE_FORK_FSM), 3);
    close_pool();
}

TEST(abandoning_writes_nothing)
{
    start_pool(16);
    write_blocks(make_cold_rel(7, 3), 0, 3, 2);
    abandon_pool();
    open_pool();
    expect_blocks(open_rel(7), 0, 3, 1);
    close_pool();
}

TEST(a_pool_without_sync_never_syncs)
{
    use_sim_disk(16);
    options.no_sync = true;
    options.segment_blocks = 4;
    options.max_open_files = 4;
    open_pool();
    tide_rel *rel = make_cold_rel(7, 50);
    EXPECT_OK(truncate_to(rel, 3));
    EXPECT_OK(tide_rel_flush(rel));
    EXPECT_OK(run_drop(rel));
    EXPECT_OK(tide_database_drop(pool, TIDE_DEFAULT_TABLESPACE, DATABASE));
    close_pool();
    EXPECT_EQUAL(sim_disk_count(disk, SIM_SYNC), 0);
}

static _Atomic bool has_written_elsewhere;

static void note_thread(void *unused, const struct sim_event *event)
{
    (void)unused, (void)event;
    if (gettid() != getpid())
        has_written_elsewhere = true;
}

TEST_ROUNDS(the_background_writer_cleans_pages_unless_turned_off, 2)
{
    use_sim_disk(256);
    options.no_background_writer = test_round;
    open_pool();
    SIM_RULE(disk, .calls = SIM_WRITE, .is_lasting = true, .observe = note_thread);
    tide_rel *rel = make_rel(7, 1000);
    uint32_t version = 1;
    while (version < 3 || (!options.no_background_writer && !has_written_elsewhere))
        write_blocks(rel, 0, 1000, ++version);
    EXPECT_EQUAL(has_written_elsewhere, !options.no_background_writer);
    reopen_pool();
    expect_blocks(open_rel(7), 0, 1000, version);
    close_pool();
}

static void damage(const char *path, uint32_t block)
{
    const tide_io *io = sim_disk_backdoor(disk);
    int file = tp_file_open(io, path, O_WRONLY);
    EXPECT_OK(tp_file_write(io, file, path, "!", 1, (uint64_t)block * PAGE_BYTES + 520));
    io->close(io->context, file);
}

TEST(a_format_seals_a_copy_and_rejects_only_the_damaged_page)
{
    use_sim_disk(256);
    options.format = &checked_format;
    open_pool();
    tide_rel *rel = make_rel(7, 100);
    EXPECT_OK(tide_rel_extend(rel, MAIN, 10, NULL));
    EXPECT_OK(tide_pool_checkpoint(pool));
    tide_buf buf = hold(rel, 0, TIDE_LATCH_SHARED);
    EXPECT_EQUAL(((uint64_t *)buf.page)[PAGE_BYTES / 8 - 2], 0);
    tide_buf_release(&buf);

    reopen_pool();
    damage(REL_PATH "7", 57);
    rel = open_rel(7);
    expect_blocks(rel, 0, 57, 1);
    EXPECT_ERROR(tide_buf_get(rel, MAIN, 57, TIDE_LATCH_PIN, &buf), -EBADMSG, "test's checksum");
    EXPECT_ERROR(tide_buf_get(rel, MAIN, 57, TIDE_LATCH_PIN, &buf), -EBADMSG, "base/5/7");
    EXPECT_ERROR(tide_buf_peek(rel, MAIN, 57, &(tide_peek){0}), -EBADMSG, "57");
    expect_blocks(rel, 58, 100, 1);
    expect_blocks(rel, 100, 110, 0);

    EXPECT_OK(try_write(rel, MAIN, 57, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_OVERWRITE, 1));
    reopen_pool();
    expect_blocks(open_rel(7), 0, 100, 1);
    close_pool();
}
