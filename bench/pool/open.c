/* `bench open`: opening a pool, using one page, and closing it. */
#include "bench/pool/side.h"

#define RELATION ((tide_relid){TIDE_DEFAULT_TABLESPACE, 1, 1})

static double time_ours(const char *dir, tide_pool_options options)
{
    tide_pool *pool;
    tide_rel *rel;
    tide_buf buf;
    uint64_t start_ns = now_ns();
    must(tide_pool_open(dir, &options, &pool));
    must(tide_rel_ensure(pool, RELATION, TIDE_FORK_MAIN, &rel));
    must(tide_buf_get(rel, TIDE_FORK_MAIN, 0, TIDE_LATCH_SHARED | TIDE_LATCH_EXTEND, &buf));
    tide_buf_release(&buf);
    must(tide_pool_close(pool));
    return (double)(now_ns() - start_ns) / 1e6;
}

static double time_peer(struct pg_cluster *cluster)
{
    uint64_t start_ns = now_ns();
    pg_disconnect(pg_single(cluster));
    return (double)(now_ns() - start_ns) / 1e6;
}

static void run_size(struct table *table, uint64_t pool_bytes, struct pg_cluster **clusters)
{
    const char *name = format_text("open and close, %s", format_size(pool_bytes));
    if (!bench_wants(name))
        return;
    tide_pool_options options = pool_options_for(pool_bytes);
    options.overcommit = true;
    note_if_overcommitted(table, pool_bytes);
    const char *dir = scratch_unique("pool");
    for (size_t index = 0; index < SIDE_COUNT; index++) {
        struct cell *cell = bench_cell(table, name, side_subject(index));
        cell_parameter(cell, "pool_bytes", (double)pool_bytes);
        const char *shortage = side_shortage(index, options, 0);
        if (shortage) {
            cell_skip(cell, shortage);
            continue;
        }
        if (index && !clusters[index])
            clusters[index] = pg_create(bench.peers[index - 1], scratch_unique("peer"), NULL);
        if (index) {
            pg_set(clusters[index], "shared_buffers=%zu", options.frames);
            pg_set(clusters[index], "fsync=%s", options.no_sync ? "off" : "on");
        }
        for (unsigned round = 0; round <= bench_runs(5); round++) {
            double ms = index ? time_peer(clusters[index]) : time_ours(dir, options);
            if (round > 0) /* The first makes the directory. */
                cell_add(cell, ms);
        }
    }
}

static int run_open(const char *const *operands)
{
    (void)operands;
    struct table *table = bench_table("ms", "Open a pool, read a page, and close it");
    if (bench.peer_count)
        table_note(table, "PostgreSQL does more: it starts and stops a single-user server.");
    struct pg_cluster *clusters[1 + LENGTH_OF(bench.peers)] = {0};
    struct number_list sizes = pool_sizes_or(
        bench.is_quick ? NUMBERS(MIB, 128 * MIB) : NUMBERS(MIB, 128 * MIB, 8 * GIB, 100 * GIB));
    for (size_t i = 0; i < sizes.count; i++)
        run_size(table, sizes.items[i], clusters);
    return EXIT_SUCCESS;
}

SUITE(open, .summary = "Open and close a pool", .run = run_open)
