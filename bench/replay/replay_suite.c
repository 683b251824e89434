/* tidepool bench replay: PostgreSQL and Tidepool recover the same crash. */
#include "bench/replay/race.h"

#include <tidepool/replay.h>

#define DEFAULT_SCALE 1000
#define QUICK_SCALE   10

static uint64_t scale, clients = 4;
static struct number_list thread_counts;
static struct words workload_paths, initdb_options;
static bool wants_compaction, keeps_crashed_files;
static const char *keep_dir;

static const struct cli_option options[] = {
    {"scale", "N", "The workloads' :scale (default: 1000)", parse_count, &scale},
    {"threads", "N,...", "Replay with these many threads (default: 1, and all cores)", parse_counts,
     &thread_counts},
    {"clients", "N", "pgbench's clients in the tpc-b case (default: 4)", parse_count, &clients},
    {"workload", "FILE", "Run this psql script in place of the built-in cases; may be repeated",
     parse_files, &workload_paths},
    {"compaction", NULL, "Also replay with each baseline way to compact a page", parse_flag,
     &wants_compaction},
    {"as-crashed", NULL, "Start from the files as the crash left them, not as at the checkpoint",
     parse_flag, &keeps_crashed_files},
    {"initdb-option", "OPTION", "Give initdb this option; may be repeated", parse_words,
     &initdb_options},
    {"keep", "DIR", "Leave the last case's crashed/ and recovered/ in this new folder",
     parse_new_folder, &keep_dir},
    {0},
};

struct workload {
    const char *name;
    const char *script;       /* NULL for pgbench. */
    uint64_t bytes_per_scale; /* Of a crashed cluster, roughly. */
};

static void run_workload(struct race race, const struct workload *workload)
{
    if (!bench_wants(workload->name))
        return;
    uint64_t memory_bytes = 0;
    for (size_t i = 0; i < race.pool_sizes.count; i++)
        memory_bytes = MAX(memory_bytes, race.pool_sizes.items[i]);
    const char *shortage =
        bench_shortage(memory_bytes, 3 * (64 * MIB + scale * workload->bytes_per_scale));
    if (shortage || !bench_first_peer(PG_FORMAT_MAJOR))
        cell_skip(bench_cell(race.times, workload->name, "tidepool"),
                  shortage ?: "needs --postgres with version 18, to write the log");

    race.name = workload->name;
    race.recipe.script = workload->script;
    for (size_t i = 0; i < bench.peer_count && !shortage; i++) {
        race.recipe.postgres = bench.peers[i];
        if (bench.peers[i] == bench_first_peer(bench.peers[i]->major))
            race_recovery(&race);
    }
}

static struct workload built_in(const char *name, uint64_t bytes_per_scale)
{
    const char *script = embedded_text(format_text("bench/replay/workloads/%s.sql", name));
    return (struct workload){name, script, bytes_per_scale};
}

static struct workload read_workload(const char *path)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    size_t bytes;
    char *text = read_file(path, &bytes);
    if (strlen(text) != bytes)
        die_usage("the workload %s has zero bytes in it; save it as UTF-8", path);
    size_t skipped = strncmp(text, byte_order_mark, 3) == 0 ? 3 : 0;
    struct workload workload = {basename(path), format_text("%s", text + skipped), 0};
    free(text);
    return workload;
}

/* All but the workload and the server. */
static struct race plan_races(void)
{
    struct race race = {
        .names_pools = pool_settings.sizes.count > 1,
        .recipe = {.scale = scale,
                   .clients = clients,
                   .is_stale = !keeps_crashed_files,
                   .initdb_options = initdb_options.items},
        .pool_sizes = pool_sizes_or(NUMBERS(bench.is_quick ? 128 * MIB : 2 * GIB)),
        .thread_counts = thread_counts,
        .times = bench_table("ms", "Recovery from a crash, at scale %s", format_count(scale)),
        .keep_dir = keep_dir,
    };
    table_note(race.times, "Tidepool uses all cores unless it says.");
    const struct postgres *peer = bench_first_peer(PG_FORMAT_MAJOR);
    for (size_t i = 0; peer && i < thread_counts.count; i++) {
        if (thread_counts.items[i] != usable_cores())
            table_compare(race.times, peer->label, race_subject(thread_counts.items[i]));
    }
    if (wants_compaction) {
        race.compaction_times =
            bench_table("ms", "Replay on one thread, by the way that pages are compacted");
        race.compaction_shares = bench_table("%", "Compaction's share of that time");
    }
    return race;
}

static int run_replay(const char *const *operands)
{
    (void)operands;
    scale = scale ?: bench.is_quick ? QUICK_SCALE : DEFAULT_SCALE;
    if (!thread_counts.count)
        thread_counts = usable_cores() > 1 ? NUMBERS(1, usable_cores()) : NUMBERS(1);
    for (size_t i = 0; i < thread_counts.count; i++) {
        if (thread_counts.items[i] > TIDE_REPLAY_MAX_THREADS)
            die_usage("--threads can be at most %d", TIDE_REPLAY_MAX_THREADS);
    }
    if ((workload_paths.count || wants_compaction || keep_dir) &&
        !bench_first_peer(PG_FORMAT_MAJOR))
        die_usage("--workload, --compaction and --keep need --postgres with version 18");

    const struct workload built_ins[] = {
        built_in("hot-update", 400 * KIB),
        built_in("index-churn", 800 * KIB),
        built_in("vacuum-failover", 100 * KIB),
        built_in("truncate-failover", 100 * KIB),
        {"tpc-b", NULL, 600 * KIB},
    };
    struct workload *own = allocate_forever((workload_paths.count + 1) * sizeof *own);
    for (size_t i = 0; i < workload_paths.count; i++)
        own[i] = read_workload(workload_paths.items[i]);

    struct race race = plan_races();
    for (size_t i = 0; i < (workload_paths.count ?: LENGTH_OF(built_ins)); i++)
        run_workload(race, workload_paths.count ? &own[i] : &built_ins[i]);
    return 0;
}

SUITE(replay, .summary = "Recover from a crash of PostgreSQL, and compare the pages",
      .options = {options}, .run = run_replay)
