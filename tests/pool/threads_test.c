/* Threads that read, peek, dirty, extend, truncate, drop and checkpoint at once, with no lock of
 * their own. Counter pages show lost updates. The other relations come and go, and their pages
 * carry the time of writing, which shows any page that comes back after it was cut. */
#include "tests/pool/fixture.h"

#include <stdatomic.h>

#define THREADS        6
#define COUNTER_REL    1
#define COUNTER_BLOCKS 96
#define FIRST_REL      10
#define RELATIONS      3
#define MAX_BLOCKS     48
#define BATCH          3

static tide_rel *counters;
static _Atomic uint32_t counts[COUNTER_BLOCKS]; /* Changed under the page's exclusive latch. */
static _Atomic uint32_t ticks;
/* Whatever was written to a block up to this tick has been cut. */
static _Atomic uint32_t cut_at[RELATIONS][MAX_BLOCKS];
static _Atomic uint64_t next_stream;

/* Relaxed, so that the test's own atomics do not order what the pool forgot to. */
#define LOAD(atomic) atomic_load_explicit(&(atomic), memory_order_relaxed)

static void expect_count(const tide_buf *buf)
{
    EXPECT_EQUAL(version_of(buf->page, (struct stamp){COUNTER_REL, MAIN, buf->block, 0}),
                 LOAD(counts[buf->block]));
}

static void count_up(uint32_t block, struct random *dice)
{
    tide_buf buf = hold(counters, block, random_below(dice, 4));
    EXPECT_OK(tide_buf_relatch(&buf, TIDE_LATCH_EXCLUSIVE));
    expect_count(&buf);
    uint32_t count = atomic_fetch_add_explicit(&counts[block], 1, memory_order_relaxed) + 1;
    stamp_page(buf.page, (struct stamp){COUNTER_REL, MAIN, block, count});
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);
}

static void read_counts(uint32_t block)
{
    uint32_t step = (COUNTER_BLOCKS - 1 - block) / BATCH;
    uint32_t ascending[BATCH] = {block, block + step, block + 2 * step};
    tide_buf bufs[BATCH];
    EXPECT_OK(tide_buf_get_many(counters, MAIN, ascending, BATCH, TIDE_LATCH_SHARED, bufs));
    for (int i = 0; i < BATCH; i++) {
        expect_count(&bufs[i]);
        tide_buf_release(&bufs[i]);
    }
}

/* An optimistic read races by design. */
__attribute__((no_sanitize("thread"), noinline)) static struct stamp
peek_stamp(const volatile struct stamp *stamp)
{
    return (struct stamp){stamp->number, stamp->fork, stamp->block, stamp->version};
}

static void peek_count(uint32_t block)
{
    uint32_t least = counts[block];
    tide_peek peek;
    EXPECT_OK(tide_buf_peek(counters, MAIN, block, &peek));
    struct stamp first = peek_stamp(peek.page);
    struct stamp later = peek_stamp((const struct stamp *)peek.page + 200);
    if (tide_peek_is_valid(&peek))
        EXPECT(first.number == COUNTER_REL && first.block == block && first.version >= least &&
               later.version == first.version);
}

static void note_cut(uint32_t index, uint32_t first_block, uint32_t tick)
{
    for (uint32_t block = first_block; block < MAX_BLOCKS; block++)
        cut_at[index][block] = tick; /* Racing to an earlier tick only weakens the check. */
}

static int use_block(tide_rel *rel, uint32_t index, uint32_t block, tide_latch latch)
{
    uint32_t cut = cut_at[index][block];
    struct stamp stamp = {FIRST_REL + index, MAIN, block, 0};
    tide_buf buf;
    int error = tide_buf_get(rel, MAIN, block, latch, &buf);
    if (error)
        return error;
    uint32_t written = version_of(buf.page, stamp);
    if (written && written <= cut)
        FAIL("block %u, written at %u and cut at %u, came back", block, written, cut);
    if (latch != TIDE_LATCH_SHARED) {
        stamp.version = ++ticks;
        stamp_page(buf.page, stamp);
        tide_buf_mark_dirty(&buf);
    }
    tide_buf_release(&buf);
    return 0;
}

static int use_relation(tide_rel *rel, uint32_t index, struct random *dice)
{
    uint32_t block = random_below(dice, MAX_BLOCKS), tick = ticks;
    uint32_t choice = random_below(dice, 100);
    int error = 0;
    if (choice < 35) {
        for (uint32_t end = MIN(block + 6, MAX_BLOCKS); block < end && !error; block++)
            error = use_block(rel, index, block, TIDE_LATCH_SHARED);
    } else if (choice < 75) {
        tide_latch extra = choice % 4 ? TIDE_LATCH_EXTEND : TIDE_LATCH_OVERWRITE;
        error = use_block(rel, index, block, TIDE_LATCH_EXCLUSIVE | extra);
    } else if (choice < 82) {
        error = tide_rel_extend_to(rel, choice % 2 ? MAIN : TIDE_FORK_VM, block);
    } else if (choice < 85) {
        error = tide_rel_flush(rel);
    } else if (choice < 87) {
        tide_rel_forget_sizes(rel);
    } else if (choice < 90) {
        error = discard_buffers(rel, 0);
        return error == -EBUSY ? 0 : error;
    } else {
        error = choice < 97 ? truncate_to(rel, block) : run_drop(rel);
        if (!error)
            note_cut(index, choice < 97 ? block : 0, tick);
    }
    return error;
}

static void visit_relation(struct random *dice)
{
    uint32_t index = random_below(dice, RELATIONS);
    tide_rel *rel;
    EXPECT_OK(tide_rel_ensure(pool, relid(FIRST_REL + index), MAIN, &rel));
    for (int i = 0; i < 3; i++) {
        int error = use_relation(rel, index, dice);
        if (error != -ERANGE && error != -ESTALE)
            EXPECT_OK(error);
    }
    tide_rel_close(rel);
}

static int run_worker(void *unused)
{
    (void)unused;
    struct random dice = random_stream(next_stream++);
    for (uint32_t left = test_count_from("TIDEPOOL_STEPS", 1200); left; left--) {
        uint32_t block = random_below(&dice, left % 2 ? COUNTER_BLOCKS : 2);
        uint32_t choice = random_below(&dice, 100);
        if (choice < 25)
            count_up(block, &dice);
        else if (choice < 40)
            read_counts(block);
        else if (choice < 55)
            peek_count(block);
        else if (choice < 97)
            visit_relation(&dice);
        else if (choice < 98)
            EXPECT(resident_pages_of(COUNTER_REL) <= options.frames);
        else if (choice < 99)
            EXPECT_OK(discard_buffers(counters, 0) == -EBUSY ? 0 : tide_rel_flush(counters));
        else
            EXPECT_OK(tide_pool_checkpoint(pool));
    }
    return 0;
}

/* A number that changes with any size or page of the relations that come and go. */
static uint64_t digest(void)
{
    uint64_t sum = 0;
    for (uint32_t index = 0; index < RELATIONS; index++) {
        tide_rel *rel;
        EXPECT_OK(tide_rel_ensure(pool, relid(FIRST_REL + index), MAIN, &rel));
        sum = sum * 31 + nblocks_of(rel, TIDE_FORK_VM);
        for (uint32_t block = 0, version = 0; block < nblocks_of(rel, MAIN); block++) {
            EXPECT_OK(try_read(rel, MAIN, block, &version));
            EXPECT(!version || version > cut_at[index][block]);
            sum = sum * 31 + version + 1;
        }
    }
    return sum;
}

/* TIDEPOOL_STEPS sets the length of each thread's run. */
TEST_ROUNDS(threads_do_everything_at_once, 8)
{
    bool is_simulated = test_round < 6;
    (is_simulated ? use_sim_disk : use_real_files)(test_round % 4 == 3 ? 512 : 64);
    options.page_size = 4096;
    options.segment_blocks = 16;
    options.max_open_files = test_round % 2 ? 3 : 0;
    options.drop_path = (tide_drop_path)(test_round % 3);
    options.format = test_round / 2 % 2 ? &checked_format : NULL;
    options.no_background_writer = test_round == 0;
    open_pool();
    counters = make_rel(COUNTER_REL, COUNTER_BLOCKS);
    for (uint32_t block = 0; block < COUNTER_BLOCKS; block++)
        counts[block] = 1;

    struct task *workers[THREADS];
    next_stream = (uint64_t)test_round * THREADS;
    for (int i = 0; i < THREADS; i++)
        workers[i] = task_start(run_worker, NULL);
    for (int i = 0; i < THREADS; i++)
        EXPECT_OK(task_finish(workers[i]));

    uint64_t before = digest();
    EXPECT_OK(tide_pool_checkpoint(pool));
    (is_simulated ? lose_power : reopen_pool)();
    EXPECT_EQUAL(digest(), before);
    counters = open_rel(COUNTER_REL);
    for (uint32_t block = 0; block < COUNTER_BLOCKS; block++)
        expect_blocks(counters, block, block + 1, counts[block]);
    EXPECT(!is_simulated || !sim_disk_usage(disk).writes_to_unlinked_files);
    close_pool();
}

static int run_appender(void *rel)
{
    for (int i = 0; i < 200; i++) {
        uint32_t first;
        EXPECT_OK(tide_rel_extend(rel, MAIN, 2, &first));
        expect_blocks(rel, first, first + 2, 0);
        write_blocks(rel, first, first + 2, 1);
    }
    return 0;
}

TEST(threads_that_extend_get_distinct_blocks)
{
    use_sim_disk(64);
    options.segment_blocks = 7;
    open_pool();
    tide_rel *rel = make_rel(7, 0);
    struct task *appenders[THREADS];
    for (int i = 0; i < THREADS; i++)
        appenders[i] = task_start(run_appender, rel);
    for (int i = 0; i < THREADS; i++)
        EXPECT_OK(task_finish(appenders[i]));
    EXPECT_EQUAL(nblocks_of(rel, MAIN), THREADS * 400);
    expect_blocks(rel, 0, THREADS * 400, 1);
    close_pool();
}
