#include "access/heap_format.h"
#include "access/maps.h"
#include "storage/file.h"
#include "tests/support/harness.h"
#include "tests/support/sim_disk.h"

#include <string.h>

#define FSM_FANOUT 4069U

static struct sim_disk *disk;
static tide_pool *pool;
static tide_rel *rel;

static void open_heap(uint32_t nblocks)
{
    disk = disk ?: sim_disk_create();
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.frames = 64;
    options.io = sim_disk_io(disk);
    options.format = tide_page_slotted_format(true);
    options.sparse_files = true;
    EXPECT_OK(tide_pool_open("/db", &options, &pool));
    EXPECT_OK(tide_rel_ensure(pool, (tide_relid){1663, 5, 7}, TIDE_FORK_MAIN, &rel));
    EXPECT_OK(tide_rel_extend_to(rel, TIDE_FORK_MAIN, nblocks));
}

static void finish(void)
{
    EXPECT_OK(tide_pool_close(pool));
    sim_disk_destroy(disk);
}

static uint32_t search(unsigned bytes)
{
    uint32_t block;
    EXPECT_OK(tp_fsm_search(rel, bytes, &block));
    return block;
}

static unsigned noted(uint32_t block)
{
    unsigned bytes;
    EXPECT_OK(tp_fsm_get(rel, block, &bytes));
    return bytes;
}

static uint32_t fork_blocks(tide_fork fork)
{
    uint32_t nblocks;
    EXPECT_OK(tide_rel_nblocks(rel, fork, &nblocks));
    return nblocks;
}

TEST(a_search_finds_room_exactly_when_the_model_has_it)
{
    enum {
        BLOCKS = 3 * FSM_FANOUT + 7,
        PLACES = 40
    };
    static unsigned model[BLOCKS];
    struct random random = random_stream(0);
    open_heap(BLOCKS);
    EXPECT_EQUAL(search(1), NO_BLOCK);
    EXPECT_EQUAL(fork_blocks(TIDE_FORK_FSM), 0);
    for (unsigned step = 0; step < 3000; step++) {
        uint32_t block = random_below(&random, PLACES) * (BLOCKS - 1) / (PLACES - 1);
        unsigned bytes = random_below(&random, MAX_TUPLE_BYTES + 1);
        EXPECT_OK(tp_fsm_set(rel, block, bytes));
        if (bytes > model[block]) /* A fall needs none: searches correct for it. */
            EXPECT_OK(tp_fsm_summarize(rel));
        model[block] = bytes / 32 * 32;
        EXPECT_EQUAL(noted(block), model[block]);

        unsigned best = 0;
        for (uint32_t place = 0; place < PLACES; place++)
            best = MAX(best, model[place * (BLOCKS - 1) / (PLACES - 1)]);
        unsigned wanted = MAX(best, 200) - 150 + random_below(&random, 200);
        wanted = MIN(wanted, MAX_TUPLE_BYTES);
        uint32_t found = search(wanted);
        EXPECT(found == NO_BLOCK ? best < wanted : model[found] >= wanted);
    }
    finish();
}

TEST(searches_take_turns_and_never_answer_past_the_end)
{
    const uint32_t far = FSM_FANOUT * FSM_FANOUT + 5; /* Under the second middle page. */
    open_heap(far + 1);
    const struct free_space pages[] = {{2, 500}, {3, 500}, {far, 4000}, {far + 1, 8000}};
    EXPECT_OK(tp_fsm_set_many(rel, pages, LENGTH_OF(pages)));
    EXPECT_OK(tp_fsm_summarize(rel));
    EXPECT_EQUAL(search(100), 2);
    EXPECT_EQUAL(search(100), 3);
    EXPECT_EQUAL(search(100), 2);
    EXPECT_EQUAL(search(5000), NO_BLOCK);
    EXPECT_EQUAL(search(3000), far);
    EXPECT_EQUAL(fork_blocks(TIDE_FORK_FSM), FSM_FANOUT + 4);
    finish();
}

static unsigned visibility(uint32_t block, unsigned bits_to_set)
{
    tide_buf buf;
    EXPECT_OK(tp_map_page_get(rel, TIDE_FORK_VM, vm_block_of(block), &buf));
    if (bits_to_set) {
        if (tide_page_is_new(buf.page))
            EXPECT_OK(tide_page_init(buf.page, 0));
        *vm_byte(buf.page, block) |= (uint8_t)(bits_to_set << vm_shift(block));
        tide_buf_mark_dirty(&buf);
    }
    unsigned bits = vm_bits(buf.page, block);
    tide_buf_release(&buf);
    return bits;
}

TEST_ROUNDS(a_truncate_clears_and_writes_the_tails_of_both_maps, 4)
{
    static const struct {
        uint32_t heap, fsm, vm;
    } sizes[] = {{0, 2, 0}, {6, 3, 1}, {FSM_FANOUT, 3, 1}, {VM_HEAP_BLOCKS_PER_PAGE, 11, 1}};
    uint32_t kept = sizes[test_round].heap;
    const uint32_t marked[] = {kept - (kept > 0), kept, kept + 1, 70000};
    open_heap(70001);
    for (size_t i = 0; i < LENGTH_OF(marked); i++) {
        EXPECT_OK(tp_fsm_set(rel, marked[i], 4096));
        (void)visibility(marked[i], VM_ALL_BITS);
    }
    EXPECT_OK(tp_fsm_summarize(rel));
    EXPECT_OK(tide_pool_checkpoint(pool));

    tide_tail tails[3];
    EXPECT_EQUAL(
        tp_maps_prepare_truncate(rel, kept, TRUNCATE_HEAP | TRUNCATE_VM | TRUNCATE_FSM, tails), 3);
    EXPECT_OK(tide_rel_truncate(tails, 3));
    EXPECT_EQUAL(fork_blocks(TIDE_FORK_FSM), sizes[test_round].fsm);
    EXPECT_EQUAL(fork_blocks(TIDE_FORK_VM), sizes[test_round].vm);
    EXPECT_OK(tide_pool_close(pool));
    open_heap(70001);
    for (size_t i = 0; i < LENGTH_OF(marked); i++) {
        EXPECT_EQUAL(noted(marked[i]), marked[i] < kept ? 4096 : 0);
        EXPECT_EQUAL(visibility(marked[i], 0), marked[i] < kept ? VM_ALL_BITS : 0);
    }
    EXPECT_EQUAL(search(100), kept - 1);
    finish();
}

TEST(a_torn_map_page_becomes_zeros)
{
    open_heap(10);
    EXPECT_EQUAL(visibility(1, VM_ALL_BITS), VM_ALL_BITS);
    EXPECT_OK(tide_pool_close(pool));
    const tide_io *io = sim_disk_backdoor(disk);
    int file = tp_file_open(io, "/db/base/5/7_vm", O_WRONLY);
    EXPECT_OK(tp_file_write(io, file, "the map", "torn", 4, 5000));
    io->close(io->context, file);

    open_heap(10);
    EXPECT_EQUAL(visibility(1, 0), 0);
    EXPECT_OK(tide_pool_close(pool));
    open_heap(10);
    tide_buf buf;
    EXPECT_OK(tide_buf_get(rel, TIDE_FORK_VM, 0, TIDE_LATCH_SHARED, &buf));
    tide_buf_release(&buf);
    finish();
}
