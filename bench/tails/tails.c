/* `bench tails`: how long a reader's slowest gets take while another thread drops or checkpoints.
 */
#include "bench/pool/side.h"

#include <stdatomic.h>

#define ALONE           "alone"
#define WINDOW_NS       (bench.is_quick ? 10000000U : 200000000U)
#define MAX_SAMPLES     (1U << 22)
#define HOT_PAGES       1024
#define SMALL_RELATIONS 100
#define SMALL_BLOCKS    4

enum relation {
    HOT,  /* Stays in the pool. */
    COLD, /* Four times the pool. */
    LARGE,
    FIRST_SMALL,
};

struct trial {
    struct side *side;
    enum relation read;
    void (*disturb)(struct side *side); /* NULL leaves the reader alone. */
    uint64_t rng;
    atomic_bool is_over;
    uint32_t *samples;
    size_t sample_count;
};

static uint32_t blocks_in(const struct side *side, enum relation relation)
{
    return relation == HOT    ? MIN(HOT_PAGES, side->frames / 8)
           : relation == COLD ? 4 * side->frames
                              : side->frames / 4; /* Far past the threshold, so its drop scans. */
}

/* The pages are clean, or the reader's misses would be timing their write-back. */
static void fill_and_drop(struct side *side, uint32_t first, uint32_t count, uint32_t blocks)
{
    for (uint32_t relation = first; relation < first + count; relation++)
        fill_relation(side, relation, blocks, VISIT_LOAD);
    for (uint32_t relation = first; relation < first + count; relation++)
        must(tide_rel_truncate(&(tide_tail){our_relation(side, relation), TIDE_FORK_MAIN, 0}, 1));
}

static void drop_small(struct side *side)
{
    fill_and_drop(side, FIRST_SMALL, SMALL_RELATIONS, SMALL_BLOCKS);
}

static void drop_large(struct side *side)
{
    fill_and_drop(side, LARGE, 1, blocks_in(side, LARGE));
}

static void dirty_and_checkpoint(struct side *side)
{
    fill_relation(side, LARGE, blocks_in(side, LARGE), VISIT_WRITE);
    side->checkpoint(side);
}

static const struct storm {
    const char *name;
    void (*disturb)(struct side *side);
} storms[] = {
    {"small drops", drop_small},
    {"large drops", drop_large},
    {"checkpoints", dirty_and_checkpoint},
};

static void read_pages(struct trial *trial)
{
    tide_rel *rel = our_relation(trial->side, trial->read);
    uint32_t blocks = blocks_in(trial->side, trial->read);
    uint64_t rng = rng_next(&trial->rng), before_ns = now_ns(), end_ns = before_ns + WINDOW_NS;
    size_t count = 0;
    while (before_ns < end_ns && count < MAX_SAMPLES) {
        uint32_t block = rng_below(&rng, blocks);
        tide_buf buf;
        must(tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf));
        if (*word_of(buf.page) != first_word(block))
            die("block %u does not hold what was written to it", block);
        tide_buf_release(&buf);
        uint64_t after_ns = now_ns();
        trial->samples[count++] = (uint32_t)MIN(after_ns - before_ns, UINT32_MAX);
        before_ns = after_ns;
    }
    trial->sample_count = count;
    trial->is_over = true;
}

static void play_part(void *argument, uint32_t thread)
{
    struct trial *trial = argument;
    if (thread == 0)
        read_pages(trial);
    while (thread > 0 && !trial->is_over)
        trial->disturb(trial->side);
}

static int compare_samples(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static const struct percentile {
    const char *name;
    double share;
} percentiles[] = {{"median", 0.5}, {"p99", 0.99}, {"p99.9", 0.999}};

static void run_trial(struct table *table, const char *name, struct trial *trial)
{
    trial->is_over = false;
    run_threads(trial->disturb ? 2 : 1, play_part, trial);
    qsort(trial->samples, trial->sample_count, sizeof *trial->samples, compare_samples);
    for (size_t i = 0; i < LENGTH_OF(percentiles); i++) {
        struct cell *cell = bench_cell(table, format_text("%s, %s", name, percentiles[i].name),
                                       trial->disturb ? side_subject(0) : ALONE);
        cell_add(cell,
                 trial->samples[(size_t)(percentiles[i].share * (double)trial->sample_count)]);
    }
}

static void run_case(struct table *table, tide_pool_options pool, enum relation read,
                     const struct storm *storm)
{
    const char *name = format_text("%s, beside %s", read == HOT ? "hits" : "misses", storm->name);
    if (!bench_wants(name))
        return;
    const char *shortage =
        bench_shortage(tide_pool_memory_needed(&pool), 5 * pool.frames * PAGE_BYTES);
    if (shortage) {
        cell_skip(bench_cell(table, name, side_subject(0)), shortage);
        return;
    }
    progress("tails: %s", name);
    struct trial trial = {.side = open_our_side(pool),
                          .read = read,
                          .rng = bench.seed,
                          .samples = allocate(MAX_SAMPLES, sizeof *trial.samples)};
    memset(trial.samples, 1, MAX_SAMPLES * sizeof *trial.samples); /* No page faults later. */
    fill_relation(trial.side, read, blocks_in(trial.side, read), VISIT_WRITE);
    trial.side->checkpoint(trial.side);
    /* This makes the storm's relations, so that the side's list of them stays put. */
    storm->disturb(trial.side);
    for (unsigned round = 0; round < bench_runs(3); round++) {
        trial.disturb = NULL;
        run_trial(table, name, &trial);
        trial.disturb = storm->disturb;
        run_trial(table, name, &trial);
    }
    trial.side->close(trial.side);
    free(trial.samples);
}

static int run_tails(const char *const *operands)
{
    (void)operands;
    uint64_t pool_bytes = pool_size_or(bench.is_quick ? 16 * MIB : 128 * MIB);
    struct table *table =
        bench_table("ns", "A reader's gets, alone and beside another thread, in a pool of %s",
                    format_size(pool_bytes));
    table_compare(table, ALONE, side_subject(0));
    table_note(table, "Each time includes one reading of the clock. \"misses\" reads a relation of "
                      "four times the pool's size, from the kernel's cache.");
    for (enum relation read = HOT; read <= COLD; read++)
        for (size_t i = 0; i < LENGTH_OF(storms); i++)
            run_case(table, pool_options_for(pool_bytes), read, &storms[i]);
    return EXIT_SUCCESS;
}

SUITE(tails, .summary = "A reader's slowest gets during drops and checkpoints", .run = run_tails)
