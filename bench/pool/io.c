/* `bench io`: reading and writing a relation that is larger than the pool. */
#include "bench/pool/fio.h"
#include "bench/pool/rival.h"

#define RELATION_TO_POOL 10
#define MAX_SIDES        (1 + LENGTH_OF(bench.peers))

static uint64_t relation_bytes;
static bool is_direct;

static const struct cli_option options[] = {
    {"size", "SIZE", "The relation's size (default: 10 times the pool's)", parse_size,
     &relation_bytes},
    {"direct", NULL, "Bypass the kernel's cache", parse_flag, &is_direct},
    {0},
};

static const struct io_case {
    const char *name;
    enum visit visit;
    struct fio_job fio; /* The same reads, for the cases that only read. */
} cases[] = {
    {"sequential write", VISIT_WRITE_IN_ORDER, {0}},
    {"random update", VISIT_UPDATE, {0}},
    {"sequential read",
     VISIT_READ_IN_ORDER,
     {.is_in_order = true, .request_pages = 32, .depth = 4}},
    {"random read", VISIT_READ, {.request_pages = 1, .depth = 1}},
    {"random read, batched", VISIT_READ_BATCHED, {.request_pages = 1, .depth = READS_IN_FLIGHT}},
};

struct io_run {
    struct side *sides[MAX_SIDES];
    size_t side_count;
    uint32_t blocks;
    uint32_t *updates; /* The model: how often each block was updated since it was written. */
    uint64_t rng;
};

static bool is_in_order(enum visit visit)
{
    return visit == VISIT_WRITE_IN_ORDER || visit == VISIT_READ_IN_ORDER;
}

static uint32_t pages_to_visit(const struct io_run *run, enum visit visit)
{
    return is_in_order(visit) ? run->blocks : MAX(run->blocks / 4, 1);
}

/* Gives every side the same pages, checks what each saw, and returns the time for a page. */
static void visit_all(struct io_run *run, const char *name, enum visit visit, double *us)
{
    uint32_t count = pages_to_visit(run, visit);
    struct page_ref *pages = allocate(count, sizeof *pages);
    uint64_t expected = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t block = pages[i].block =
            is_in_order(visit) ? i : rng_below(&run->rng, run->blocks);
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
        struct side *side = run->sides[index] = side_open(index, pool, 1);
        side->create(side, 0, TIDE_FORK_MAIN, run->blocks);
    }
    progress("io: writing %s", format_size((uint64_t)run->blocks * PAGE_BYTES));
    double unused[MAX_SIDES];
    visit_all(run, "the first write", VISIT_WRITE_IN_ORDER, unused);
}

/* fio has no cache, so it is given only as many reads as the pool has just needed. */
static void time_fio(struct io_run *run, const struct io_case *item, uint64_t pages_read,
                     struct cell *cell)
{
    double us = fio_read_us(item->fio, run->sides[0], run->blocks, pages_read, rng_next(&run->rng));
    cell_add(cell, us / pages_to_visit(run, item->visit));
}

static void time_case(struct io_run *run, const char *name, const struct io_case *item,
                      struct cell **cells, struct cell *fio_cell)
{
    for (unsigned round = 0; round <= bench_runs(3); round++) {
        double us[MAX_SIDES] = {0};
        progress("io: %s", name);
        uint64_t reads_before = our_stats(run->sides[0]).reads;
        visit_all(run, name, item->visit, us);
        if (round == 0) /* The first warms up. */
            continue;
        for (size_t index = 0; index < run->side_count; index++)
            cell_add(cells[index], us[index]);
        if (fio_cell)
            time_fio(run, item, our_stats(run->sides[0]).reads - reads_before, fio_cell);
    }
}

static struct cell *fio_cell_for(struct table *table, const char *name, const struct io_case *item)
{
    if (!wants_rivals || !is_direct || !item->fio.depth)
        return NULL;
    struct cell *cell = bench_cell(table, name, "fio");
    cell_parameter(cell, "queue_depth", item->fio.depth);
    if (fio_is_installed())
        return cell;
    cell_skip(cell, "fio is not installed");
    return NULL;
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
            time_case(&run, name, item, cells, fio_cell_for(table, name, item));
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

SUITE(io, .summary = "Read and write a relation that is larger than the pool",
      .options = {options, rival_options}, .run = run_io)
