/* `bench relations`: the life of very many relations of one page each. */
#include "bench/pool/side.h"

#define READS_IN_A_RUN (bench.is_quick ? 20000U : 1000000U)
#define RELATION_BYTES (2 * KIB) /* Of memory beside its page, on either side. */

static struct number_list relation_counts;

static const struct cli_option options[] = {
    {"counts", "N,...", "Numbers of relations (default: 10000,100000)", parse_counts,
     &relation_counts},
    {0},
};

enum step {
    STEP_CREATE,
    STEP_WRITE,
    STEP_CHECKPOINT,
    STEP_READ,
    STEP_DROP,
    STEP_COUNT,
};

static const char *const step_names[STEP_COUNT] = {"create", "first write", "checkpoint",
                                                   "read at random", "drop"};

static double visit_ns(struct side *side, enum step step, uint32_t relations)
{
    uint64_t rng = bench.seed;
    uint32_t count = step == STEP_READ ? READS_IN_A_RUN : relations;
    struct page_ref *pages = allocate(count, sizeof *pages);
    for (uint32_t i = 0; i < count; i++)
        pages[i].relation = step == STEP_READ ? rng_below(&rng, relations) : i;
    struct outcome outcome =
        side->visit(side, pages, count, step == STEP_READ ? VISIT_READ : VISIT_WRITE);
    free(pages);
    return checked_ns(side->subject, step_names[step], outcome, count * first_word(0)) / count;
}

static void live_once(struct side *side, uint32_t count, double *ns)
{
    progress("relations: %s, %s", format_count(count), side->subject);
    ns[STEP_CREATE] = checked_ns(side->subject, "create", side->make(side, count), count) / count;
    for (uint32_t relation = 0; relation < count; relation++)
        side->create(side, relation, TIDE_FORK_MAIN, 1);
    ns[STEP_WRITE] = visit_ns(side, STEP_WRITE, count);

    uint64_t start_ns = now_ns();
    side->checkpoint(side);
    ns[STEP_CHECKPOINT] = (double)(now_ns() - start_ns) / count;

    ns[STEP_READ] = visit_ns(side, STEP_READ, count);
    ns[STEP_DROP] = checked_ns(side->subject, "drop", side->remove(side, count), 0) / count;
    side->close(side);
}

static void run_count(struct table *table, uint32_t count, tide_pool_options pool)
{
    const char *names[STEP_COUNT];
    bool is_wanted = false;
    for (enum step step = 0; step < STEP_COUNT; step++) {
        names[step] = format_text("%s, %s relations", step_names[step], format_count(count));
        is_wanted = bench_wants(names[step]) || is_wanted;
    }
    for (unsigned round = 0; is_wanted && round < bench_runs(1); round++) {
        for (size_t index = 0; index < SIDE_COUNT; index++) {
            const char *shortage =
                count > pool.frames ? POOL_TOO_SMALL : side_shortage(index, pool, count);
            if (!shortage)
                shortage = bench_shortage(count * RELATION_BYTES, (uint64_t)count * PAGE_BYTES);
            double ns[STEP_COUNT] = {0};
            if (!shortage)
                live_once(side_open(index, pool, 1), count, ns);
            for (enum step step = 0; step < STEP_COUNT; step++) {
                struct cell *cell = bench_cell(table, names[step], side_subject(index));
                cell_parameter(cell, "relations", count);
                if (shortage)
                    cell_skip(cell, shortage);
                else
                    cell_add(cell, ns[step]);
            }
        }
    }
}

static int run_relations(const char *const *operands)
{
    (void)operands;
    if (!relation_counts.count)
        relation_counts = bench.is_quick ? NUMBERS(100, 1000) : NUMBERS(10000, 100000);
    uint64_t pool_bytes = pool_size_or(bench.is_quick ? 16 * MIB : GIB);
    struct table *table = bench_table("ns", "Each of many relations of one page, in a pool of %s",
                                      format_size(pool_bytes));
    for (size_t i = 0; i < relation_counts.count; i++)
        run_count(table, (uint32_t)relation_counts.items[i], pool_options_for(pool_bytes));
    return EXIT_SUCCESS;
}

SUITE(relations, .summary = "Create, use and drop very many relations", .options = {options},
      .run = run_relations)
