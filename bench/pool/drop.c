/* `bench drop`: discarding one relation's buffers, and emptying many small relations. */
#include "bench/pool/side.h"

static uint64_t relation_count;

static const struct cli_option options[] = {
    {"relations", "N", "Small relations to cut and drop (default: 1000)", parse_count,
     &relation_count},
    {0},
};

/* ---- One relation, from a pool that is otherwise in use ---- */

static const struct shape {
    uint32_t resident, blocks;
} shapes[] = {{8, 8}, {160, 16384}, {16384, 16384}, {5000, 524288}};

/* Each shape's relation takes over the frames of a placeholder: see fill_scattered(). */
#define SHAPE_COUNT  ((uint32_t)LENGTH_OF(shapes))
#define FIRST_VICTIM (SHAPE_COUNT + 1)

static struct cell *shape_cell(struct table *table, const char *name, const char *subject,
                               struct shape shape, uint64_t pool_bytes)
{
    struct cell *cell = bench_cell(table, name, subject);
    cell_parameter(cell, "pool_bytes", (double)pool_bytes);
    cell_parameter(cell, "resident", shape.resident);
    cell_parameter(cell, "blocks", shape.blocks);
    return cell;
}

static void load_shape(struct side *side, uint32_t index, uint64_t seed)
{
    struct shape shape = shapes[index];
    struct page_ref *pages =
        random_pages(FIRST_VICTIM + index, shape.resident, shape.blocks, &seed);
    side->visit(side, pages, shape.resident, VISIT_WRITE);
    free(pages);
}

static void time_shape(struct cell *cell, struct side *side, uint32_t index, const char *name,
                       bool is_in_recovery)
{
    for (unsigned round = 0; round <= bench_runs(15); round++) {
        load_shape(side, index, bench.seed + round);
        struct outcome outcome = side->discard(side, FIRST_VICTIM + index, is_in_recovery);
        double ns = checked_ns(side->subject, name, outcome, 0);
        if (round > 0) /* The first warms up. */
            cell_add(cell, ns / 1000);
    }
}

static void run_shapes(struct table *table, size_t index, uint64_t pool_bytes, const char *suffix)
{
    tide_pool_options pool = pool_options_for(pool_bytes);
    uint32_t reserved[SHAPE_COUNT], room = reservable_pages(pool.frames);
    for (uint32_t i = 0; i < SHAPE_COUNT; i++)
        reserved[i] = reserve_pages(&room, shapes[i].resident);

    const char *subject = side_subject(index), *shortage = side_shortage(index, pool, pool.frames);
    struct side *side = NULL;
    for (uint32_t i = 0; i < SHAPE_COUNT; i++) {
        const char *name = format_text("%s of %s pages%s", format_count(shapes[i].resident),
                                       format_count(shapes[i].blocks), suffix);
        if (!bench_wants(name))
            continue;
        struct cell *cell = shape_cell(table, name, subject, shapes[i], pool_bytes);
        if (shortage || !reserved[i]) {
            cell_skip(cell, shortage ? shortage : POOL_TOO_SMALL);
            continue;
        }
        if (!side) {
            side = side_open(index, pool, 1);
            fill_scattered(side, reserved, SHAPE_COUNT, VISIT_WRITE);
        }
        side->discard(side, i, true);
        side->create(side, FIRST_VICTIM + i, TIDE_FORK_MAIN, shapes[i].blocks);
        time_shape(cell, side, i, name, true);

        const char *slow_subject = index ? format_text("%s-primary", subject) : "scan";
        if (index == 0)
            must(tide_pool_set_drop_path(our_pool(side), TIDE_DROP_SCAN));
        time_shape(shape_cell(table, name, slow_subject, shapes[i], pool_bytes), side, i, name,
                   false);
        if (index == 0)
            must(tide_pool_set_drop_path(our_pool(side), TIDE_DROP_AUTO));
        load_shape(side, i,
                   bench.seed); /* So that the next shape finds only its own frames free. */
    }
    if (side)
        side->close(side);
}

static void bench_shapes(void)
{
    struct number_list sizes = pool_sizes_or(NUMBERS(bench.is_quick ? 256 * MIB : 8 * GIB));
    for (size_t i = 0; i < sizes.count; i++) {
        struct table *table =
            bench_table("us", "Discard one relation's buffers from a full pool of %s",
                        format_size(sizes.items[i]));
        table_note(table, "Cases give the relation's resident pages and its size. \"scan\" visits "
                          "every frame.");
        if (bench.peer_count)
            table_note(table,
                       "PostgreSQL runs as in recovery; \"-primary\" is how it runs otherwise.");
        for (size_t index = 0; index < SIDE_COUNT; index++)
            run_shapes(table, index, sizes.items[i], pool_suffix(&sizes, i));
    }
}

/* ---- Many small relations, on real files ---- */

/* A table of one page, once it has been vacuumed. */
static const uint32_t fork_blocks[] = {
    [TIDE_FORK_MAIN] = 1, [TIDE_FORK_FSM] = 3, [TIDE_FORK_VM] = 1};
#define PAGES_IN_A_RELATION 5

static void make_small_relations(struct side *side, uint32_t count)
{
    struct page_ref *pages = allocate(count, PAGES_IN_A_RELATION * sizeof *pages), *end = pages;
    for (uint32_t relation = 0; relation < count; relation++) {
        for (tide_fork fork = 0; fork < LENGTH_OF(fork_blocks); fork++) {
            side->create(side, relation, fork, fork_blocks[fork]);
            for (uint32_t block = 0; block < fork_blocks[fork]; block++)
                *end++ = (struct page_ref){relation, fork, block};
        }
    }
    side->visit(side, pages, (size_t)(end - pages), VISIT_WRITE);
    side->checkpoint(side);
    free(pages);
}

static void time_emptying(struct cell *cell, struct side *side, bool is_removal, const char *name)
{
    uint32_t count = (uint32_t)relation_count;
    make_small_relations(side, count);
    struct outcome outcome = (is_removal ? side->remove : side->cut)(side, count);
    cell_add(cell,
             checked_ns(side->subject, name, outcome, is_removal ? 0 : count * FSM_BLOCKS_KEPT) /
                 1e6);
}

static void time_our_emptying(struct cell *cell, struct side *side, bool is_removal,
                              const char *name, tide_drop_path path)
{
    must(tide_pool_set_drop_path(our_pool(side), path));
    uint64_t visited = our_stats(side).frames_visited;
    time_emptying(cell, side, is_removal, name);
    cell_parameter(cell, "frames_visited", (double)(our_stats(side).frames_visited - visited));
}

static const char *small_relations_shortage(size_t index, tide_pool_options pool)
{
    uint64_t pages = relation_count * PAGES_IN_A_RELATION;
    if (pages > reservable_pages(pool.frames))
        return POOL_TOO_SMALL;
    const char *shortage = side_shortage(index, pool, pages);
    return shortage ? shortage : bench_shortage(0, 2 * pages * PAGE_BYTES);
}

static struct cell *pool_cell(struct table *table, const char *name, const char *subject,
                              uint64_t pool_bytes, const char *shortage)
{
    struct cell *cell = bench_cell(table, name, subject);
    cell_parameter(cell, "pool_bytes", (double)pool_bytes);
    cell_parameter(cell, "relations", (double)relation_count);
    if (shortage)
        cell_skip(cell, shortage);
    return cell;
}

static void run_small_relations(struct table *table, bool is_removal, size_t index,
                                uint64_t pool_bytes)
{
    const char *name = format_text("%s %s relations, %s", is_removal ? "truncate" : "vacuum",
                                   format_count(relation_count), format_size(pool_bytes));
    if (!bench_wants(name))
        return;
    tide_pool_options pool = pool_options_for(pool_bytes);
    pool.no_sync = true;
    const char *shortage = small_relations_shortage(index, pool);
    struct cell *scan = index ? NULL : pool_cell(table, name, "scan", pool_bytes, shortage);
    struct cell *cell = pool_cell(table, name, side_subject(index), pool_bytes, shortage);
    if (shortage)
        return;
    note_if_overcommitted(table, pool_bytes);

    struct side *side = side_open(index, pool, 1);
    /* The first files of a new folder are not like the later ones. */
    make_small_relations(side, (uint32_t)relation_count);
    side->remove(side, (uint32_t)relation_count);
    for (unsigned round = 0; round < bench_runs(5); round++) {
        if (index)
            time_emptying(cell, side, is_removal, name);
        else
            time_our_emptying(cell, side, is_removal, name, TIDE_DROP_AUTO);
    }
    for (unsigned round = 0; scan && round < bench_runs(3); round++)
        time_our_emptying(scan, side, is_removal, name, TIDE_DROP_SCAN);
    side->close(side);
}

static void bench_small_relations(bool is_removal)
{
    struct number_list sizes = pool_sizes_or(
        bench.is_quick ? NUMBERS(128 * MIB, GIB) : NUMBERS(128 * MIB, GIB, 20 * GIB, 100 * GIB));
    struct table *table = bench_table("ms",
                                      is_removal ? "Drop %s small relations, as TRUNCATE does"
                                                 : "Cut %s small relations, as VACUUM does",
                                      format_count(relation_count));
    table_compare(table, "scan", "tidepool");
    table_plot_against(table, "pool_bytes", "pool size");
    table_note(table, "One call for each relation, on its buffers and three files, with no sync. "
                      "\"scan\" visits every frame.");
    for (size_t i = 0; i < sizes.count; i++)
        for (size_t index = 0; index < SIDE_COUNT; index++)
            run_small_relations(table, is_removal, index, sizes.items[i]);
}

static int run_drop(const char *const *operands)
{
    (void)operands;
    if (!relation_count)
        relation_count = bench.is_quick ? 100 : 1000;
    bench_shapes();
    bench_small_relations(false);
    bench_small_relations(true);
    return EXIT_SUCCESS;
}

SUITE(drop, .summary = "Discard a relation's buffers, and empty many small relations",
      .options = {options}, .run = run_drop)
