/* Loading and keeping pages: misses, batches, optimistic reads, read-ahead and eviction. */
#include "tests/pool/fixture.h"

TEST(statistics_count_what_happened)
{
    use_sim_disk(32);
    options.no_read_ahead = true;
    open_pool();
    make_rel(7, 40);
    reopen_pool();
    tide_rel *rel = open_rel(7);
    expect_blocks(rel, 0, 10, 1);
    write_blocks(rel, 0, 4, 2);
    EXPECT_OK(tide_pool_checkpoint(pool));
    tide_pool_stats now = stats();
    EXPECT(now.frames == 32 && now.resident == 10 && now.relations == 1 && now.open_files == 1);
    EXPECT(now.hits == 4 && now.misses == 10 && now.reads == 10 && now.writes == 4);
    EXPECT(now.evictions == 0 && now.checkpoints == 1);

    expect_blocks(rel, 10, 40, 1);
    now = stats();
    EXPECT(now.evictions >= 8);
    EXPECT_EQUAL(now.resident + now.evictions, 40);
    close_pool();
}

static int check_resident_page(void *last_frame, const tide_resident_page *page)
{
    EXPECT((int)page->frame > *(int *)last_frame);
    *(int *)last_frame = (int)page->frame;
    EXPECT(page->id.rel.database == DATABASE && page->id.fork == MAIN);
    EXPECT_EQUAL(page->is_dirty, page->id.block == 3);
    EXPECT_EQUAL(page->holders, page->id.block == 5 ? 2 : 0);
    tide_rel *rel = open_rel(page->id.rel.number);
    expect_blocks(rel, page->id.block, page->id.block + 1, 1);
    tide_rel_close(rel);
    return 0;
}

static int stop_at_once(void *visits, const tide_resident_page *page)
{
    (void)page;
    return ++*(int *)visits + 41;
}

TEST(the_resident_pages_can_be_listed)
{
    start_pool(32);
    tide_rel *rel = make_rel(7, 8);
    EXPECT_OK(tide_pool_checkpoint(pool));
    write_blocks(rel, 3, 4, 1);
    tide_buf pin = hold(rel, 5, TIDE_LATCH_PIN), shared = hold(rel, 5, TIDE_LATCH_SHARED);
    EXPECT_EQUAL(resident_pages_of(7), 8);
    EXPECT_OK(tide_pool_list_resident(pool, check_resident_page, &(int){-1}));
    EXPECT_EQUAL(tide_pool_list_resident(pool, stop_at_once, &(int){0}), 42);
    tide_buf_release(&pin);
    tide_buf_release(&shared);
    close_pool();
}

/* In the second round the read fails, and the waiter must wake to try for itself. */
TEST_ROUNDS(threads_that_miss_together_share_one_read, 2)
{
    start_pool(16);
    struct get_call first = {.rel = make_cold_rel(7, 1), .latch = TIDE_LATCH_SHARED};
    struct get_call second = first;
    int error = test_round ? -EIO : 0;
    uint64_t reads = sim_disk_count(disk, SIM_READ);
    struct sim_watch *pause = SIM_RULE(disk, .calls = SIM_READ, .pauses = true, .error = error);
    struct task *reader = task_start(run_get, &first);
    sim_watch_await(pause, 1);
    struct task *waiter = task_start(run_get, &second);
    EXPECT(task_is_blocked(waiter));
    sim_watch_remove(pause);
    EXPECT_ERROR(task_finish(reader), error, error ? "base/5/7" : "");
    EXPECT_OK(task_finish(waiter));
    EXPECT_EQUAL(version_of(second.buf.page, (struct stamp){7, MAIN, 0, 0}), 1);
    EXPECT_EQUAL(sim_disk_count(disk, SIM_READ) - reads, 1 + test_round);
    tide_buf_release(&first.buf);
    tide_buf_release(&second.buf);
    close_pool();
}

static void (*plain_read)(void *, tide_io_request *, size_t);
static int read_batches;

static void counting_read(void *context, tide_io_request *requests, size_t count)
{
    read_batches++;
    plain_read(context, requests, count);
}

TEST(a_batch_overlaps_its_reads)
{
    static const uint32_t blocks[] = {90, 3, 50, 51, 3, 20, 70};
    use_sim_disk(32);
    tide_io io = *options.io;
    plain_read = io.read;
    io.read = counting_read;
    options.io = &io;
    open_pool();
    tide_rel *rel = make_cold_rel(7, 100);
    expect_blocks(rel, 20, 21, 1);

    tide_buf bufs[LENGTH_OF(blocks)];
    read_batches = 0;
    EXPECT_OK(tide_buf_get_many(rel, MAIN, blocks, LENGTH_OF(blocks), TIDE_LATCH_SHARED, bufs));
    EXPECT_EQUAL(read_batches, 1);
    for (size_t i = 0; i < LENGTH_OF(blocks); i++) {
        EXPECT_EQUAL(bufs[i].block, blocks[i]);
        EXPECT_EQUAL(version_of(bufs[i].page, (struct stamp){7, MAIN, blocks[i], 0}), 1);
        tide_buf_release(&bufs[i]);
    }

    tide_buf_preload(rel, MAIN, (uint32_t[]){10, 5000, 3, 30, 10}, 5);
    uint64_t misses = stats().misses;
    expect_blocks(rel, 10, 11, 1);
    expect_blocks(rel, 30, 31, 1);
    EXPECT(read_batches == 2 && stats().misses == misses);
    EXPECT_OK(tide_buf_get_many(rel, MAIN, NULL, 0, TIDE_LATCH_SHARED, NULL));
    close_pool();
}

TEST(a_batch_that_fails_holds_nothing)
{
    start_pool(32);
    tide_rel *rel = make_cold_rel(7, 100);
    uint32_t blocks[40];
    tide_buf bufs[LENGTH_OF(blocks)];
    for (uint32_t i = 0; i < LENGTH_OF(blocks); i++)
        blocks[i] = 2 * i;

    struct sim_watch *fault =
        SIM_RULE(disk, .calls = SIM_READ, .skip = 2, .is_lasting = true, .error = -EIO);
    EXPECT_ERROR(tide_buf_get_many(rel, MAIN, blocks, 8, TIDE_LATCH_SHARED, bufs), -EIO, "5/7");
    sim_watch_remove(fault);
    EXPECT_ERROR(tide_buf_get_many(rel, MAIN, blocks, 40, TIDE_LATCH_PIN, bufs), -ENOBUFS, "");
    blocks[3] = 100;
    EXPECT_ERROR(tide_buf_get_many(rel, MAIN, blocks, 8, TIDE_LATCH_SHARED, bufs), -ERANGE, "100");
    blocks[3] = blocks[1];
    EXPECT_ERROR(tide_buf_get_many(rel, MAIN, blocks, 8, TIDE_LATCH_EXCLUSIVE, bufs), -EDEADLK, "");
    for (size_t i = 0; i < 8; i++)
        EXPECT(!bufs[i].page);
    expect_blocks(rel, 0, 100, 1);
    close_pool();
}

static tide_peek peek_at(tide_rel *rel, uint32_t block)
{
    tide_peek peek;
    EXPECT_OK(tide_buf_peek(rel, MAIN, block, &peek));
    EXPECT(tide_peek_is_valid(&peek));
    return peek;
}

TEST(a_peek_is_valid_until_its_page_changes_or_goes)
{
    start_pool(16);
    tide_rel *rel = make_cold_rel(7, 200);
    tide_peek peek = peek_at(rel, 0);
    EXPECT_EQUAL(version_of(peek.page, (struct stamp){7, MAIN, 0, 0}), 1);
    expect_blocks(rel, 0, 1, 1);
    EXPECT(tide_peek_is_valid(&peek));

    tide_buf buf = hold(rel, 0, TIDE_LATCH_CLEANUP | TIDE_LATCH_NO_WAIT);
    EXPECT(!tide_peek_is_valid(&peek));
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);
    EXPECT(!tide_peek_is_valid(&peek));

    peek = peek_at(rel, 100);
    expect_blocks(rel, 101, 200, 1);
    expect_blocks(rel, 100, 101, 1);
    EXPECT(!tide_peek_is_valid(&peek));

    peek = peek_at(rel, 150);
    buf = hold(rel, 150, TIDE_LATCH_SHARED);
    EXPECT_OK(truncate_to(rel, 150));
    EXPECT(!tide_peek_is_valid(&peek));
    tide_buf_release(&buf);
    EXPECT_ERROR(tide_buf_peek(rel, MAIN, 150, &peek), -ERANGE, "150");
    close_pool();
}

static int run_peek(void *rel)
{
    return (int)version_of(peek_at(rel, 0).page, (struct stamp){7, MAIN, 0, 0});
}

TEST(a_peek_waits_out_a_writer)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 1);
    tide_buf buf = hold(rel, 0, TIDE_LATCH_EXCLUSIVE);
    struct task *peeker = task_start(run_peek, rel);
    EXPECT(task_is_blocked(peeker));
    stamp_page(buf.page, (struct stamp){7, MAIN, 0, 2});
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);
    EXPECT_EQUAL(task_finish(peeker), 2);
    close_pool();
}

TEST_ROUNDS(a_sequential_scan_reads_ahead_unless_told_not_to, 2)
{
    use_sim_disk(512);
    options.no_read_ahead = test_round;
    options.segment_blocks = 300;
    open_pool();
    tide_rel *rel = make_cold_rel(7, 1000);
    uint64_t calls = sim_disk_count(disk, SIM_READ), pages = stats().reads;
    expect_blocks(rel, 0, 1000, 1);
    calls = sim_disk_count(disk, SIM_READ) - calls;
    EXPECT(options.no_read_ahead ? calls == 1000 : calls < 1000 / 8);
    EXPECT_EQUAL(stats().reads - pages, 1000);

    EXPECT_OK(discard_buffers(rel, 0));
    for (uint32_t i = 1; i <= 100; i++)
        expect_blocks(rel, i * 373 % 1000, i * 373 % 1000 + 1, 1);
    EXPECT_EQUAL(resident_pages_of(7), 100);
    close_pool();
}

/* A scan's caller touches each page a few times in a row, which must not make it look hot. */
TEST(a_scan_does_not_push_out_the_hot_pages)
{
    start_pool(256);
    tide_rel *hot = make_cold_rel(7, 100), *cold = make_cold_rel(8, 3000);
    for (uint32_t pass = 0; pass < 5; pass++) {
        expect_blocks(hot, 0, 100, 1);
        expect_blocks(cold, pass * 60, pass * 60 + 60, 1);
    }
    for (uint32_t step = 3 * 300; step < 3 * 3000; step++)
        expect_blocks(cold, step / 3, step / 3 + 1, 1);
    EXPECT(resident_pages_of(7) >= 95);
    close_pool();
}

TEST(the_pools_own_memory_is_under_one_percent)
{
    start_pool(16384);
    make_rel(7, 100);
    uint64_t page_bytes = (uint64_t)16384 * PAGE_BYTES, needed = tide_pool_memory_needed(&options);
    EXPECT(stats().metadata_bytes > 0 && stats().metadata_bytes < page_bytes / 100);
    EXPECT(needed > page_bytes && needed < page_bytes + page_bytes / 100);
    close_pool();
}
