#include "bench/tails/tails.h"

#define ALONE       "alone"
#define BESIDE      "tidepool"
#define WINDOW_NS   (bench.is_quick ? 10000000U : 200000000U)
#define MAX_SAMPLES (1U << 22)

struct trial {
    struct scene *scene;
    uint64_t rng;
    atomic_bool is_over;
    uint32_t *samples;
    size_t sample_count;
};

static void take_samples(struct trial *trial)
{
    struct scene *scene = trial->scene;
    uint64_t rng = rng_next(&trial->rng), before_ns = now_ns(), sampled_ns = 0;
    size_t count = 0;
    while (sampled_ns < WINDOW_NS && count < MAX_SAMPLES) {
        scene->read(scene, &rng);
        uint64_t after_ns = now_ns();
        if (!scene->is_preparing) {
            trial->samples[count++] = (uint32_t)MIN(after_ns - before_ns, UINT32_MAX);
            sampled_ns += after_ns - before_ns;
        }
        before_ns = after_ns;
    }
    trial->sample_count = count;
    trial->is_over = true;
}

static void play_part(void *argument, uint32_t thread)
{
    struct trial *trial = argument;
    if (thread == 0)
        take_samples(trial);
    while (thread > 0 && !trial->is_over)
        trial->scene->disturb(trial->scene);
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

static void run_trial(struct table *table, const char *name, struct trial *trial, bool is_alone)
{
    trial->is_over = false;
    run_threads(is_alone ? 1 : 2, play_part, trial);
    qsort(trial->samples, trial->sample_count, sizeof *trial->samples, compare_samples);
    for (size_t i = 0; i < LENGTH_OF(percentiles); i++) {
        struct cell *cell = bench_cell(table, format_text("%s, %s", name, percentiles[i].name),
                                       is_alone ? ALONE : BESIDE);
        cell_add(cell,
                 trial->samples[(size_t)(percentiles[i].share * (double)trial->sample_count)]);
    }
}

void time_tails(struct table *table, const char *name, struct scene *scene)
{
    struct trial trial = {
        .scene = scene, .rng = bench.seed, .samples = allocate(MAX_SAMPLES, sizeof *trial.samples)};
    memset(trial.samples, 1, MAX_SAMPLES * sizeof *trial.samples); /* No page faults later. */
    scene->disturb(scene); /* Its first round makes what the later ones reuse. */
    for (unsigned round = 0; round < bench_runs(3); round++) {
        run_trial(table, name, &trial, true);
        run_trial(table, name, &trial, false);
    }
    free(trial.samples);
}

bool can_time_tails(struct table *table, const char *name, const tide_pool_options *pool)
{
    if (!bench_wants(name))
        return false;
    const char *shortage =
        bench_shortage(tide_pool_memory_needed(pool), 5 * pool->frames * PAGE_BYTES);
    if (shortage)
        cell_skip(bench_cell(table, name, BESIDE), shortage);
    else
        progress("tails: %s", name);
    return !shortage;
}

static int run_tails(const char *const *operands)
{
    (void)operands;
    uint64_t pool_bytes = pool_size_or(bench.is_quick ? 16 * MIB : 128 * MIB);
    struct table *table =
        bench_table("ns", "A reader's calls, alone and beside another thread, in a pool of %s",
                    format_size(pool_bytes));
    table_compare(table, ALONE, BESIDE);
    table_note(table, "Each time includes one reading of the clock. \"misses\" reads a relation of "
                      "four times the pool's size, from the kernel's cache.");
    time_pool_storms(table, pool_bytes);
    time_vacuum_storm(table, pool_bytes);
    return EXIT_SUCCESS;
}

SUITE(tails, .summary = "A reader's slowest calls during drops, checkpoints and vacuum",
      .run = run_tails)
