/* `bench io`: reading and writing a relation that is larger than the pool. */
#include "bench/pool/side.h"

#define RELATION_TO_POOL 8
#define MAX_SIDES        (1 + LENGTH_OF(bench.peers))

static uint64_t relation_bytes;
static bool is_direct;

static const struct cli_option options[] = {
    {"size", "SIZE", "The relation's size (default: 8 times the pool's)", parse_size,
     &relation_bytes},
    {"direct", NULL, "Bypass the kernel's cache", parse_flag, &is_direct},
    {0},
};

static const struct io_case {
    const char *name;
    enum visit visit;
} cases[] = {
    {"sequential write", VISIT_WRITE_IN_ORDER},   {"random update", VISIT_UPDATE},
    {"sequential read", VISIT_READ_IN_ORDER},     {"random read", VISIT_READ},
    {"random read, batched", VISIT_READ_BATCHED},
};

struct io_run {
    struct side *sides[MAX_SIDES];
    size_t side_count;
    uint32_t blocks;
    uint32_t *updates; /* The model: how often each block was updated since it was written. */
    uint64_t rng;
};

/* Gives every side the same pages, checks what each saw, and returns the time for a page. */
static void visit_all(struct io_run *run, const char *name, enum visit visit, double *us)
{
    bool is_in_order = visit == VISIT_WRITE_IN_ORDER || visit == VISIT_READ_IN_ORDER;
    uint32_t count = is_in_order ? run->blocks : MAX(run->blocks / 4, 1);
    struct page_ref *pages = allocate(count, sizeof *pages);
    uint64_t expected = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t block = pages[i].block = is_in_order ? i : rng_below(&run->rng, run->blocks);
        if (visit <= VISIT_UPDATE)
            run->updates[block] = visit == VISIT_UPDATE ? run->updates[block] + 1 : 0;
        expected += first_word(block) + run->updates[block];
    }

    for (size_t index = 0; index < run->side_count; index++) {
        struct side *side = run->sides[index];
        double ns =
            checked_ns(side->subject, name, side->visit(side, pages, count, visit), expected);
        uint64_t start_ns = now_ns();
        if (visit <= VISIT_UPDATE)
            side->checkpoint(side);
        us[index] = (ns + (double)(now_ns() - start_ns)) / 1000 / count;
    }
    free(pages);
}

static void start_run(struct io_run *run, tide_pool_options pool)
{
    run->updates = allocate(run->blocks, sizeof *run->updates);
    for (size_t index = 0; index < run->side_count; index++) {
        struct side *side = run->sides[index] = side_open(index, pool);
        side->create(side, 0, TIDE_FORK_MAIN, run->blocks);
    }
    progress("io: writing %s", format_size((uint64_t)run->blocks * PAGE_BYTES));
    double unused[MAX_SIDES];
    visit_all(run, "the first write", VISIT_WRITE_IN_ORDER, unused);
}

static void time_case(struct io_run *run, const char *name, enum visit visit, struct cell **cells)
{
    for (unsigned round = 0; round <= bench_runs(3); round++) {
        double us[MAX_SIDES] = {0};
        visit_all(run, name, visit, us);
        for (size_t index = 0; round > 0 && index < run->side_count;
             index++) /* The first warms up. */
            cell_add(cells[index], us[index]);
    }
}

static void run_pool(uint64_t pool_bytes, const char *suffix)
{
    uint64_t bytes = relation_bytes ? relation_bytes : RELATION_TO_POOL * pool_bytes;
    if (bytes <= pool_bytes || bytes / PAGE_BYTES > INT32_MAX)
        die_usage("--size must be more than the pool's %s, and under 16 TB",
                  format_size(pool_bytes));
    tide_pool_options pool = pool_options_for(pool_bytes);
    pool.direct_io = is_direct;
    struct io_run run = {
        .side_count = SIDE_COUNT, .blocks = (uint32_t)(bytes / PAGE_BYTES), .rng = bench.seed};
    const char *shortage = bench_shortage(SIDE_COUNT * tide_pool_memory_needed(&pool) + bytes / 256,
                                          SIDE_COUNT * (bytes + 128 * MIB));

    struct table *table = bench_table("us", "Each page of a %s relation, through a pool of %s",
                                      format_size(bytes), format_size(pool_bytes));
    table_note(table,
               "%s One thread, no background writer, no checksums. Writes include the "
               "closing checkpoint.",
               is_direct ? "Direct I/O." : "Reads come from the kernel's cache, where they fit.");
    for (const struct io_case *item = cases; item < cases + LENGTH_OF(cases); item++) {
        const char *name = format_text("%s%s", item->name, suffix);
        if (!bench_wants(name))
            continue;
        if (!shortage && !run.updates)
            start_run(&run, pool);
        struct cell *cells[MAX_SIDES] = {0};
        for (size_t index = 0; index < run.side_count; index++) {
            cells[index] = bench_cell(table, name, side_subject(index));
            cell_parameter(cells[index], "pool_bytes", (double)pool_bytes);
            cell_parameter(cells[index], "relation_bytes", (double)bytes);
            if (shortage)
                cell_skip(cells[index], shortage);
        }
        if (!shortage)
            time_case(&run, name, item->visit, cells);
    }
    for (size_t index = 0; run.updates && index < run.side_count; index++)
        run.sides[index]->close(run.sides[index]);
    free(run.updates);
}

static int run_io(const char *const *operands)
{
    (void)operands;
    struct number_list sizes = pool_sizes_or(NUMBERS(bench.is_quick ? 4 * MIB : 128 * MIB));
    for (size_t i = 0; i < sizes.count; i++)
        run_pool(sizes.items[i], pool_suffix(&sizes, i));
    return EXIT_SUCCESS;
}

SUITE(io, .summary = "Read and write a relation that is larger than the pool", .options = {options},
      .run = run_io)
