/* `bench evict`: how often the real pool misses on a trace, beside two reference policies. */
#include "bench/pool/side.h"
#include "bench/pool/trace.h"

#define MIN_FRAMES 16

static struct words trace_paths;
static struct number_list frame_counts;

static const struct cli_option options[] = {
    {"trace", "FILE", "Replay lines of BLOCK or FIRST_BLOCK COUNT, plain or .zst; may be repeated",
     parse_files, &trace_paths},
    {"frames", "N,...", "Pool sizes in frames, in place of --pool (default: 1000,5000,15000)",
     parse_counts, &frame_counts},
    {0},
};

static uint64_t pool_misses(const struct trace *trace, uint32_t frames)
{
    tide_pool_options pool = pool_options_for((uint64_t)frames * PAGE_BYTES);
    struct side *side = open_hollow_side(pool);
    side->create(side, 0, TIDE_FORK_MAIN, trace->block_count);
    for (uint32_t i = 0; i < trace->length; i++) {
        tide_buf buf;
        must(tide_buf_get(our_relation(side, 0), TIDE_FORK_MAIN, trace->blocks[i],
                          TIDE_LATCH_SHARED, &buf));
        tide_buf_release(&buf);
    }
    uint64_t misses = our_stats(side).misses;
    side->close(side);
    return misses;
}

static const struct policy {
    const char *subject;
    uint64_t (*count_misses)(const struct trace *trace, uint32_t frames);
} policies[] = {
    {"tidepool", pool_misses},
    {"clock-sweep", clock_sweep_misses},
    {"optimum", optimal_misses},
};

static void replay(struct table *table, const char *trace_name, struct trace trace)
{
    for (size_t i = 0; i < frame_counts.count; i++) {
        uint32_t frames = (uint32_t)frame_counts.items[i];
        const char *name = format_text("%s, %s frames", trace_name, format_count(frames));
        const char *shortage = side_shortage(0, pool_options_for((uint64_t)frames * PAGE_BYTES), 0);
        for (size_t policy = 0; bench_wants(name) && policy < LENGTH_OF(policies); policy++) {
            struct cell *cell = bench_cell(table, name, policies[policy].subject);
            cell_parameter(cell, "frames", frames);
            if (shortage) {
                cell_skip(cell, shortage);
                continue;
            }
            double misses = (double)policies[policy].count_misses(&trace, frames);
            cell_add(cell, 100 * misses / trace.length);
            cell_parameter(cell, "references", trace.length);
            cell_parameter(cell, "misses", misses);
            cell_parameter(cell, "hit_percent", 100 - 100 * misses / trace.length);
        }
    }
    free(trace.blocks);
}

static void choose_frame_counts(void)
{
    if (frame_counts.count && pool_settings.sizes.count)
        die_usage("choose one of --frames and --pool");
    for (size_t i = 0; i < pool_settings.sizes.count; i++)
        frame_counts.items[frame_counts.count++] = pool_settings.sizes.items[i] / PAGE_BYTES;
    if (!frame_counts.count)
        frame_counts = NUMBERS(1000, 5000, 15000);
    for (size_t i = 0; i < frame_counts.count; i++)
        if (frame_counts.items[i] < MIN_FRAMES || frame_counts.items[i] > TIDE_MAX_FRAMES)
            die_usage("--frames must be from %d to %u", MIN_FRAMES, TIDE_MAX_FRAMES);
}

static int run_evict(const char *const *operands)
{
    (void)operands;
    choose_frame_counts();
    struct table *table = bench_table("% missed", "References that miss the pool");
    table_compare(table, "clock-sweep", "tidepool");
    table_note(table,
               "The real pool, with read-ahead off. PostgreSQL's clock sweep and the optimum, "
               "which knows the future, are simulated.");
    for (size_t i = 0; i < trace_paths.count; i++) {
        const char *path = trace_paths.items[i];
        progress("evict: reading %s", path);
        replay(table, trace_paths.count > 1 ? path : basename(path), read_trace(path));
    }
    for (const struct trace_kind *kind = trace_kinds; !trace_paths.count && kind->name; kind++)
        replay(table, kind->name, make_trace(kind, bench.is_quick ? 50000 : 500000, bench.seed));
    return EXIT_SUCCESS;
}

SUITE(evict, .summary = "Count misses on page traces, beside a clock sweep and the optimum",
      .options = {options}, .run = run_evict)
