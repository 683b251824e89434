/* Truncate and drop: the two paths, the choice between them, and what becomes of held pages. */
#include "storage/file.h"
#include "tests/pool/fixture.h"

#include <malloc.h>

#define BOTH_PATHS 2

static void start_with_path(size_t frames, int round)
{
    use_sim_disk(frames);
    options.drop_path = round % BOTH_PATHS ? TIDE_DROP_SCAN : TIDE_DROP_LOOKUP;
    open_pool();
}

static tide_drop_path path_taken(const tide_tail *tails, size_t count)
{
    tide_pool_stats before = stats();
    for (size_t i = 0; i < count; i++) {
        tide_buf buf = hold(tails[i].rel, tails[i].first_block, TIDE_LATCH_PIN);
        tide_buf_release(&buf);
    }
    EXPECT_OK(tide_drop_buffers(tails, count, TIDE_DROP_DIRTY));
    uint64_t scans = stats().drops_by_scan - before.drops_by_scan;
    EXPECT_EQUAL(scans + stats().drops_by_lookup - before.drops_by_lookup, 1);
    return scans ? TIDE_DROP_SCAN : TIDE_DROP_LOOKUP;
}

TEST(the_path_follows_the_size_and_the_divisor)
{
    start_pool(3200);
    tide_rel *rel = make_rel(7, 200), *other = make_rel(8, 50);
    EXPECT_EQUAL(path_taken(&(tide_tail){rel, MAIN, 101}, 1), TIDE_DROP_LOOKUP);
    EXPECT_EQUAL(path_taken(&(tide_tail){rel, MAIN, 100}, 1), TIDE_DROP_SCAN);
    EXPECT_EQUAL(path_taken((tide_tail[]){{rel, MAIN, 151}, {other, MAIN, 0}}, 2),
                 TIDE_DROP_LOOKUP);
    EXPECT_EQUAL(path_taken((tide_tail[]){{rel, MAIN, 150}, {other, MAIN, 0}}, 2), TIDE_DROP_SCAN);

    EXPECT_OK(tide_pool_set_drop_divisor(pool, 16));
    EXPECT_EQUAL(path_taken(&(tide_tail){rel, MAIN, 1}, 1), TIDE_DROP_LOOKUP);
    EXPECT_EQUAL(path_taken(&(tide_tail){rel, MAIN, 0}, 1), TIDE_DROP_SCAN);
    EXPECT_OK(tide_pool_set_drop_path(pool, TIDE_DROP_LOOKUP));
    EXPECT_EQUAL(path_taken(&(tide_tail){rel, MAIN, 0}, 1), TIDE_DROP_LOOKUP);
    EXPECT_OK(tide_pool_set_drop_path(pool, TIDE_DROP_SCAN));
    uint64_t visited = stats().frames_visited;
    EXPECT_EQUAL(path_taken(&(tide_tail){rel, MAIN, 199}, 1), TIDE_DROP_SCAN);
    EXPECT_EQUAL(stats().frames_visited - visited, 3200);

    options.drop_divisor = 320;
    reopen_pool();
    EXPECT_EQUAL(path_taken(&(tide_tail){open_rel(7), MAIN, 190}, 1), TIDE_DROP_SCAN);
    close_pool();
}

TEST(an_unknown_size_forces_the_scan)
{
    start_with_path(3200, 0);
    tide_rel *rel = make_rel(7, 4);
    tide_rel_forget_sizes(rel);
    EXPECT_OK(discard_buffers(rel, TIDE_DROP_DIRTY));
    EXPECT(stats().drops_by_scan == 1 && stats().resident == 0);
    EXPECT_EQUAL(nblocks_of(rel, MAIN), 4);
    EXPECT_EQUAL(path_taken(&(tide_tail){rel, MAIN, 0}, 1), TIDE_DROP_LOOKUP);
    close_pool();
}

TEST_ROUNDS(a_truncate_cuts_just_its_tails_and_writes_nothing, BOTH_PATHS)
{
    start_with_path(256, test_round);
    tide_rel *rel = make_rel(7, 40), *other = make_rel(8, 40), *bystander = make_rel(9, 40);
    for (uint32_t block = 0; block < 3; block++)
        EXPECT_OK(try_write(rel, TIDE_FORK_VM, block, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, 1));
    tide_tail tails[] = {
        {rel, MAIN, 35}, {other, MAIN, 0},      {rel, TIDE_FORK_VM, 1}, {rel, TIDE_FORK_FSM, 0},
        {rel, MAIN, 30}, {bystander, MAIN, 41}, {rel, MAIN, 38},
    };
    EXPECT_OK(tide_rel_truncate(tails, LENGTH_OF(tails)));
    EXPECT_OK(tide_rel_truncate(NULL, 0));
    EXPECT_OK(tide_rel_drop(NULL, 0));
    EXPECT(stats().writes == 0 && stats().pages_dropped == 52);
    EXPECT(resident_pages_of(7) == 31 && resident_pages_of(8) == 0 && resident_pages_of(9) == 40);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7"), 30 * PAGE_BYTES);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7_vm"), PAGE_BYTES);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7_fsm"), -ENOENT);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "8"), 0);
    EXPECT_EQUAL(nblocks_of(bystander, MAIN), 40);

    EXPECT_OK(tide_rel_extend_to(rel, MAIN, 40));
    expect_blocks(rel, 0, 30, 1);
    expect_blocks(rel, 30, 40, 0);
    close_pool();
}

TEST_ROUNDS(dropping_buffers_spares_dirty_and_held_pages_unless_told, BOTH_PATHS)
{
    start_with_path(64, test_round);
    tide_rel *rel = make_rel(7, 10);
    EXPECT_OK(tide_pool_checkpoint(pool));
    write_blocks(rel, 3, 4, 2);
    tide_buf buf = hold(rel, 5, TIDE_LATCH_PIN);
    EXPECT_ERROR(discard_buffers(rel, 0), -EBUSY, "");
    EXPECT_EQUAL(resident_pages_of(7), 2);
    expect_blocks(rel, 3, 4, 2);

    EXPECT_OK(discard_buffers(rel, TIDE_DROP_DIRTY));
    EXPECT_EQUAL(resident_pages_of(7), 0);
    tide_buf_release(&buf);
    expect_blocks(rel, 0, 10, 1);
    close_pool();
}

TEST_ROUNDS(a_held_page_is_detached, 2 * BOTH_PATHS)
{
    bool is_drop = test_round >= BOTH_PATHS;
    start_with_path(16, test_round);
    tide_rel *rel = make_rel(7, 2);
    tide_buf written = hold(rel, 0, TIDE_LATCH_EXCLUSIVE), read = hold(rel, 1, TIDE_LATCH_SHARED);
    struct get_call call = {.rel = rel, .latch = TIDE_LATCH_SHARED};
    struct task *waiter = task_start(run_get, &call);
    EXPECT(task_is_blocked(waiter) && tide_buf_is_current(&written));

    EXPECT_OK(is_drop ? run_drop(rel) : truncate_to(rel, 0));
    EXPECT_ERROR(task_finish(waiter), is_drop ? -ESTALE : -ERANGE, "");
    tide_rel *again = is_drop ? make_rel(7, 0) : rel;
    EXPECT_OK(tide_rel_extend(again, MAIN, 100, NULL));
    write_blocks(again, 0, 100, 2);
    EXPECT(!tide_buf_is_current(&written) && !tide_buf_is_current(&read));

    stamp_page(written.page, (struct stamp){7, MAIN, 0, 3});
    tide_buf_mark_dirty(&written);
    tide_buf_release(&written);
    EXPECT_ERROR(tide_buf_relatch(&read, TIDE_LATCH_EXCLUSIVE), -ESTALE, "");
    EXPECT_EQUAL(version_of(read.page, (struct stamp){7, MAIN, 1, 0}), 1);
    EXPECT_ERROR(tide_pool_close(pool), -EBUSY, "");
    tide_buf_release(&read);
    reopen_pool();
    expect_blocks(open_rel(7), 0, 100, 2);
    close_pool();
}

TEST(a_dropped_handle_stays_stale)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 2), *twin = open_rel(7), *again;
    EXPECT_OK(tide_rel_drop((tide_rel *[]){rel, twin}, 2));
    tide_rel_close(twin);
    EXPECT_ERROR(tide_rel_open(pool, relid(7), &again), -ENOENT, "base/5/7");
    again = make_rel(7, 3);

    uint32_t value;
    EXPECT_ERROR(try_read(rel, MAIN, 0, &value), -ESTALE, "base/5/7");
    EXPECT_ERROR(try_write(rel, MAIN, 5, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, 2), -ESTALE, "");
    EXPECT_ERROR(tide_buf_peek(rel, MAIN, 0, &(tide_peek){0}), -ESTALE, "");
    EXPECT_ERROR(tide_rel_nblocks(rel, MAIN, &value), -ESTALE, "");
    EXPECT_ERROR(tide_rel_extend(rel, TIDE_FORK_VM, 1, NULL), -ESTALE, "");
    EXPECT_ERROR(tide_rel_flush(rel), -ESTALE, "");
    EXPECT_ERROR(truncate_to(rel, 0), -ESTALE, "");
    EXPECT_ERROR(tide_rel_drop((tide_rel *[]){again, rel}, 2), -ESTALE, "");
    EXPECT_EQUAL(tide_rel_id(rel).number, 7);
    expect_blocks(again, 0, 3, 1);
    close_pool();
}

TEST(one_call_takes_relations_of_one_pool)
{
    start_pool(16);
    tide_pool *other_pool;
    tide_rel *rels[2] = {make_rel(7, 1)};
    EXPECT_OK(tide_pool_open("/other", &options, &other_pool));
    EXPECT_OK(tide_rel_create(other_pool, relid(7), &rels[1]));
    EXPECT_ERROR(tide_rel_drop(rels, 2), -EINVAL, "pool");
    EXPECT_ERROR(tide_rel_truncate((tide_tail[]){{rels[0], MAIN, 0}, {rels[1], MAIN, 0}}, 2),
                 -EINVAL, "pool");
    EXPECT_OK(tide_pool_close(other_pool));
    expect_blocks(rels[0], 0, 1, 1);
    close_pool();
}

TEST_ROUNDS(a_database_goes_with_its_folder, BOTH_PATHS)
{
    start_with_path(64, test_round);
    tide_rel_close(make_cold_rel(6, 2));
    tide_rel *rel = make_rel(7, 5), *elsewhere;
    EXPECT_OK(tide_rel_create(pool, (tide_relid){TIDE_DEFAULT_TABLESPACE, 50, 8}, &elsewhere));
    EXPECT_OK(try_write(elsewhere, MAIN, 0, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, 1));
    const tide_io *io = sim_disk_backdoor(disk);
    EXPECT_OK(io->make_directory(io->context, REL_PATH "stray"));

    EXPECT_OK(tide_database_drop(pool, TIDE_DEFAULT_TABLESPACE, DATABASE));
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH), -ENOENT);
    EXPECT_EQUAL(stats().resident, 1);
    EXPECT_ERROR(try_read(rel, MAIN, 0, &(uint32_t){0}), -ESTALE, "");
    EXPECT_ERROR(tide_rel_open(pool, relid(6), &rel), -ENOENT, "");
    expect_blocks(elsewhere, 0, 1, 1);

    make_cold_rel(7, 1);
    lose_power();
    EXPECT_ERROR(tide_rel_open(pool, relid(6), &rel), -ENOENT, "");
    EXPECT_EQUAL(nblocks_of(open_rel(7), MAIN), 1);
    close_pool();
}

static _Atomic bool should_stop;

static int run_busy_reader(void *rel)
{
    while (!should_stop)
        expect_blocks(rel, 0, 50, 1);
    return 0;
}

static uint64_t frames_visited_by_tiny_drops(size_t frames)
{
    static tide_rel *rels[1000];
    use_sim_disk(frames);
    options.page_size = 4096;
    options.overcommit = true;
    open_pool();
    for (uint32_t i = 0; i < LENGTH_OF(rels); i++) {
        rels[i] = make_rel(100 + i, 2);
        if (i % 2)
            EXPECT_OK(tide_rel_extend(rels[i], TIDE_FORK_FSM, 3, NULL));
    }
    should_stop = false;
    struct task *reader = task_start(run_busy_reader, make_rel(7, 50));
    for (size_t i = 0; i < LENGTH_OF(rels); i++) {
        EXPECT_EQUAL(nblocks_of(rels[i], TIDE_FORK_VM), 0);
        EXPECT_OK(truncate_to(rels[i], 1));
        EXPECT_OK(run_drop(rels[i]));
    }
    should_stop = true;
    EXPECT_OK(task_finish(reader));
    tide_pool_stats after = stats();
    EXPECT(after.drops_by_scan == 0 && after.pages_dropped == 2000 && after.resident == 50);
    close_pool();
    return after.frames_visited;
}

TEST(tiny_drops_visit_as_few_frames_in_a_huge_pool)
{
    uint64_t visited = frames_visited_by_tiny_drops(4096);
    EXPECT(visited >= 2000 && visited <= 3500);
    EXPECT_EQUAL(frames_visited_by_tiny_drops(1 << 20), visited);
}

/* Without a checkpoint, as the pending syncs of dropped files must not pile up either. */
static void churn_relations(uint32_t first, uint32_t end)
{
    for (uint32_t number = first; number < end; number++) {
        tide_rel *rel = make_rel(number, 1);
        EXPECT_OK(run_drop(rel));
        tide_rel_close(rel);
    }
    const tide_io *io = sim_disk_backdoor(disk);
    EXPECT_OK(tp_path_sync(io, REL_PATH)); /* Lets the simulated disk forget them. */
}

/* TIDEPOOL_CHURN sets the number of relations. */
TEST(relations_that_come_and_go_leave_nothing)
{
    const uint32_t step = 5000, total = test_count_from("TIDEPOOL_CHURN", 4 * step);
    use_sim_disk(64);
    options.page_size = 4096;
    open_pool();
    churn_relations(1, step);
    size_t heap_bytes = mallinfo2().uordblks;
    uint64_t metadata_bytes = stats().metadata_bytes;
    for (uint32_t first = step; first < total; first += step)
        churn_relations(first, first + step);
    /* Relations are freed in batches, so some may be waiting. */
    EXPECT(mallinfo2().uordblks < heap_bytes + (1 << 20));
    EXPECT(stats().metadata_bytes < metadata_bytes + (1 << 20));
    EXPECT(stats().relations == 0 && stats().resident == 0 && stats().open_files == 0);
    close_pool();
}
