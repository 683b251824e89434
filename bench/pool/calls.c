/* `bench calls`: the pool's calls that no other suite times, each in a full pool. */
#include "bench/pool/side.h"

#define RELATION       1 /* The one before it fills the pool. */
#define OTHER_DATABASE 2

static const struct call_case {
    const char *name;
    uint32_t count; /* In a run. */
} cases[] = {
    [CALL_OPEN] = {"open and close a relation", 200000},
    [CALL_SIZE] = {"a fork's size", 200000},
    [CALL_RELATCH] = {"relatch, and back", 200000},
    [CALL_FLUSH] = {"flush a relation", 40},
    [CALL_CHECKPOINT] = {"checkpoint one page", 20},
    [CALL_DROP_DATABASE] = {"drop an empty database", 20},
    [CALL_LIST] = {"list resident pages", 3},
    [CALL_EXTEND] = {"extend by a page", 2000},
};

static void write_block(tide_rel *rel, uint32_t block)
{
    tide_buf buf;
    must(tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_OVERWRITE,
                      &buf));
    visit_word(buf.page, block, VISIT_WRITE);
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);
}

struct tally {
    uint32_t number, pages;
};

static int tally_page(void *argument, const tide_resident_page *page)
{
    struct tally *tally = argument;
    tally->pages += page->id.rel.number == tally->number;
    return 0;
}

static bool make_call(enum call call, tide_pool *pool, tide_rel *rel, tide_relid id, tide_buf *held)
{
    tide_rel *same = NULL;
    uint32_t block = 1;
    struct tally tally = {id.number, 0};
    if (call == CALL_EXTEND)
        must(tide_rel_extend(rel, TIDE_FORK_MAIN, 1, &block));
    if (call == CALL_FLUSH || call == CALL_CHECKPOINT || call == CALL_EXTEND)
        write_block(rel, block);
    switch (call) {
    case CALL_OPEN:
        must(tide_rel_open(pool, id, &same));
        tide_rel_close(same);
        return same == rel;
    case CALL_SIZE:
        return tide_rel_nblocks(rel, TIDE_FORK_MAIN, &block) == 0 && block == CALL_BLOCKS;
    case CALL_RELATCH:
        return tide_buf_relatch(held, TIDE_LATCH_EXCLUSIVE) == 0 &&
               tide_buf_relatch(held, TIDE_LATCH_SHARED) == 0;
    case CALL_FLUSH:
        return tide_rel_flush(rel) == 0;
    case CALL_CHECKPOINT:
        return tide_pool_checkpoint(pool) == 0;
    case CALL_DROP_DATABASE:
        return tide_database_drop(pool, id.tablespace, OTHER_DATABASE) == 0;
    case CALL_LIST:
        return tide_pool_list_resident(pool, tally_page, &tally) == 0 && tally.pages == CALL_BLOCKS;
    default:
        return block >= CALL_BLOCKS;
    }
}

static struct outcome our_repeat_call(struct side *side, enum call call, uint32_t count)
{
    tide_pool *pool = our_pool(side);
    tide_rel *rel = our_relation(side, RELATION);
    tide_relid id = tide_rel_id(rel);
    tide_buf held;
    must(tide_buf_get(rel, TIDE_FORK_MAIN, 0, TIDE_LATCH_SHARED, &held));
    uint64_t writes = our_stats(side).writes, right = 0, start_ns = now_ns();
    for (uint32_t i = 0; i < count; i++)
        right += make_call(call, pool, rel, id, &held);
    struct outcome outcome = outcome_since(start_ns, right);
    if (call == CALL_FLUSH || call == CALL_CHECKPOINT)
        outcome.check = MIN(right, our_stats(side).writes - writes);
    tide_buf_release(&held);
    return outcome;
}

static struct side *open_full_side(size_t index, tide_pool_options pool)
{
    struct side *side = index ? side_open(index, pool, 1) : open_reserving_side(pool);
    fill_scattered(side, NULL, 0, VISIT_LOAD);
    fill_relation(side, RELATION, CALL_BLOCKS, VISIT_WRITE);
    side->checkpoint(side);
    return side;
}

static void run_side(struct table *table, size_t index, uint64_t pool_bytes)
{
    tide_pool_options pool = pool_options_for(pool_bytes);
    pool.no_sync = true;
    const char *shortage = side_shortage(index, pool, pool.frames);
    shortage = shortage ? shortage : bench_shortage(0, pool_bytes);
    struct side *side = NULL;
    for (enum call call = 0; call < LENGTH_OF(cases); call++) {
        const char *name = format_text("%s, %s", cases[call].name, format_size(pool_bytes));
        if (!bench_wants(name))
            continue;
        struct cell *cell = bench_cell(table, name, side_subject(index));
        cell_parameter(cell, "pool_bytes", (double)pool_bytes);
        if (shortage) {
            cell_skip(cell, shortage);
            continue;
        }
        side = side ? side : open_full_side(index, pool);
        uint32_t count = bench.is_quick ? cases[call].count / 10 + 1 : cases[call].count;
        for (unsigned round = 0; round <= bench_runs(5); round++) {
            double ns = checked_ns(side->subject, name,
                                   index ? peer_repeat_call(side, call, RELATION, count)
                                         : our_repeat_call(side, call, count),
                                   count);
            if (round > 0) /* The first warms up. */
                cell_add(cell, ns / count);
        }
    }
    if (side)
        side->close(side);
}

static int run_calls(const char *const *operands)
{
    (void)operands;
    struct table *table = bench_table("ns", "One call in a full pool, with no syncs");
    struct number_list sizes =
        pool_sizes_or(bench.is_quick ? NUMBERS(16 * MIB) : NUMBERS(16 * MIB, 2 * GIB));
    for (size_t i = 0; i < sizes.count; i++) {
        if (sizes.items[i] < MIB)
            die_usage("this suite needs a pool of at least 1 MB");
        for (size_t index = 0; index < SIDE_COUNT; index++)
            run_side(table, index, sizes.items[i]);
    }
    return EXIT_SUCCESS;
}

SUITE(calls, .summary = "Extend, flush, checkpoint, and the pool's other calls", .run = run_calls)
