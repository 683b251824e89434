/* tidepool bench replay: PostgreSQL and Tidepool recover the same crash. */
#include "bench/compact/baselines.h"
#include "bench/harness/bench.h"
#include "bench/replay/compare.h"
#include "bench/replay/crash_case.h"

#include <fcntl.h>
#include <sched.h>
#include <tidepool/page.h>
#include <tidepool/replay.h>
#include <unistd.h>

#define FORMAT_MAJOR  18
#define DEFAULT_SCALE 1000
#define QUICK_SCALE   10

/* Reading the clock costs a good part of a compaction, so only one in this many is timed. */
#define TIMING_STRIDE 31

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
     parse_words, &workload_paths},
    {"compaction", NULL, "Also replay with each baseline way to compact a page", parse_flag,
     &wants_compaction},
    {"as-crashed", NULL, "Start from the files as the crash left them, not as at the checkpoint",
     parse_flag, &keeps_crashed_files},
    {"initdb-option", "OPTION", "Give initdb this option; may be repeated", parse_words,
     &initdb_options},
    {"keep", "DIR", "Leave the last case's crashed/ and recovered/ in this new folder", parse_text,
     &keep_dir},
    {0},
};

struct workload {
    const char *name;
    const char *script;       /* NULL for pgbench. */
    uint64_t bytes_per_scale; /* Of a crashed cluster, roughly. */
};

/* One workload at one pool size. */
struct contest {
    const char *name;
    uint64_t pool_bytes;
    const struct pg_cluster *crashed; /* By PostgreSQL 18. */
};

static struct table *times, *compaction_times, *compaction_shares;

static const char *expected_dir(void)
{
    return scratch_file("recovered");
}

static void add_sample(struct table *table, const struct contest *contest, const char *subject,
                       double sample)
{
    struct cell *cell = bench_cell(table, contest->name, subject);
    cell_add(cell, sample);
    cell_parameter(cell, "scale", (double)scale);
    cell_parameter(cell, "pool_bytes", (double)contest->pool_bytes);
}

/* Neither side should pay for syncing the copy that it starts from. */
static void settle_copy(const char *dir)
{
    if (pool_settings.no_sync)
        return;
    int folder = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || syncfs(folder) != 0)
        die("cannot sync %s: %m", dir);
    close(folder);
}

static void time_postgres(const struct contest *contest, const struct postgres *peer,
                          const struct pg_cluster *crashed, const char *dir)
{
    progress("%s: %s recovers", contest->name, peer->label);
    remove_tree(dir);
    struct pg_cluster *copy = pg_copy(crashed, dir);
    copy->postgres = peer;
    pg_set(copy, "shared_buffers=%" PRIu64 "kB", contest->pool_bytes / KIB);
    pg_set(copy, "fsync=%s", pool_settings.no_sync ? "off" : "on");
    settle_copy(dir);
    add_sample(times, contest, peer->label, recover_with_postgres(copy));
}

/* ---- Our side ---- */

static const char *copy_for_us(const struct contest *contest, const char *subject)
{
    progress("%s: %s replays", contest->name, subject);
    const char *dir = scratch_file("replayed");
    remove_tree(dir);
    copy_tree(contest->crashed->dir, dir);
    if (chown(dir, geteuid(), getegid()) != 0)
        die("cannot take over %s: %m", dir);
    settle_copy(dir);
    return dir;
}

static void check_pages(const struct contest *contest, const char *subject, const char *dir,
                        enum likeness likeness)
{
    struct comparison found = compare_clusters(expected_dir(), dir, likeness);
    if (found.difference)
        die("%s: %s disagrees with PostgreSQL: %s", contest->name, subject, found.difference);
}

static uint64_t core_count(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    return (uint64_t)MIN(CPU_COUNT(&allowed), TIDE_REPLAY_MAX_THREADS);
}

static const char *subject_for(uint64_t threads)
{
    return threads == core_count() ? "tidepool"
                                   : format_text("tidepool-%" PRIu64 "-thread", threads);
}

/* The whole process is timed, from its start to its exit. */
static void time_command(const struct contest *contest, uint64_t threads)
{
    const char *subject = subject_for(threads);
    const char *dir = copy_for_us(contest, subject);
    const char *const *command = WORDS(
        own_executable(), "replay", dir, "--in-place", format_text("--threads=%" PRIu64, threads),
        format_text("--pool=%" PRIu64 "kB", contest->pool_bytes / KIB),
        format_text("--drop-divisor=%" PRIu64, pool_settings.drop_divisor),
        format_text("--isa=%s", tide_isa_name(tide_isa_get())),
        pool_settings.no_sync ? "--no-sync" : NULL);
    uint64_t start_ns = now_ns();
    process_run((struct program){.arguments = command});
    add_sample(times, contest, subject, (double)(now_ns() - start_ns) / 1e6);
    cell_parameter(bench_cell(times, contest->name, subject), "threads", (double)threads);
    check_pages(contest, subject, dir, SAME_BYTES);
}

/* One thread uses it. */
struct timed_compaction {
    int (*compact)(void *page);
    uint64_t calls;
    int64_t sampled_ns;
};

static int compact_and_time(void *context, void *page)
{
    struct timed_compaction *timed = context;
    if (timed->calls++ % TIMING_STRIDE)
        return timed->compact(page);
    uint64_t idle_ns = now_ns(), start_ns = now_ns();
    int result = timed->compact(page);
    timed->sampled_ns += (int64_t)(now_ns() - start_ns) - (int64_t)(start_ns - idle_ns);
    return result;
}

static void time_compaction(const struct contest *contest, const struct compaction *way)
{
    const char *dir = copy_for_us(contest, way->name);
    struct timed_compaction timed = {.compact = way->compact};
    tide_pool_options pool = pool_options_for(contest->pool_bytes);
    tide_replay_options replay = TIDE_REPLAY_OPTIONS_INIT;
    replay.pool = &pool;
    replay.threads = 1;
    replay.compact = compact_and_time;
    replay.context = &timed;

    uint64_t start_ns = now_ns();
    must(tide_replay(dir, &replay, NULL));
    double total_ns = (double)(now_ns() - start_ns);
    double samples = (double)MAX(howmany(timed.calls, TIMING_STRIDE), 1);
    double compaction_ns = (double)MAX(timed.sampled_ns, 0) / samples * (double)timed.calls;
    add_sample(compaction_times, contest, way->name, total_ns / 1e6);
    add_sample(compaction_shares, contest, way->name, 100 * compaction_ns / total_ns);
    check_pages(contest, way->name, dir, SAME_ITEMS);
}

static void time_ours(const struct contest *contest)
{
    for (size_t i = 0; i < thread_counts.count; i++)
        time_command(contest, thread_counts.items[i]);
    if (!wants_compaction)
        return;
    time_compaction(contest, &(struct compaction){"tidepool", tide_page_compact});
    for (const struct compaction *way = compaction_baselines; way->name; way++)
        time_compaction(contest, way);
}

/* ---- Cases ---- */

static const struct postgres *first_peer_of(int major)
{
    for (size_t i = 0; i < bench.peer_count; i++) {
        if (bench.peers[i]->major == major)
            return bench.peers[i];
    }
    return NULL;
}

static void keep_case(const struct pg_cluster *crashed)
{
    RUN("mkdir", "-p", "--", keep_dir);
    const char *const sources[] = {crashed->dir, expected_dir()};
    const char *const names[] = {"crashed", "recovered"};
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        remove_tree(format_text("%s/%s", keep_dir, names[i]));
        copy_tree(sources[i], format_text("%s/%s", keep_dir, names[i]));
    }
}

/* All servers of one major version recover the same crash, and so do we if it is 18. */
static void run_major(const struct workload *workload, const struct postgres *maker,
                      const struct number_list *pool_sizes)
{
    struct crash_recipe recipe = {
        .postgres = maker,
        .script = workload->script,
        .scale = scale,
        .clients = clients,
        .is_stale = !keeps_crashed_files,
        .initdb_options = initdb_options.items,
        .settings = WORDS(format_text("shared_buffers=%" PRIu64 "kB", pool_sizes->items[0] / KIB)),
    };
    struct contest contest = {.crashed = make_crash_case(&recipe, scratch_file("crashed"))};
    for (size_t size = 0; size < pool_sizes->count; size++) {
        contest.pool_bytes = pool_sizes->items[size];
        contest.name = pool_sizes->count == 1
                           ? workload->name
                           : format_text("%s, %s", workload->name, format_size(contest.pool_bytes));
        for (unsigned run = 0; run < bench_runs(3); run++) {
            for (size_t i = 0; i < bench.peer_count; i++) {
                if (bench.peers[i]->major == maker->major)
                    time_postgres(&contest, bench.peers[i], contest.crashed, expected_dir());
            }
            if (maker->major == FORMAT_MAJOR)
                time_ours(&contest);
        }
    }
    if (keep_dir && maker->major == FORMAT_MAJOR)
        keep_case(contest.crashed);
    remove_tree(contest.crashed->dir);
    remove_tree(expected_dir());
    remove_tree(scratch_file("replayed"));
}

static void run_workload(const struct workload *workload)
{
    if (!bench_wants(workload->name))
        return;
    struct number_list pool_sizes = pool_sizes_or(NUMBERS(bench.is_quick ? 128 * MIB : 2 * GIB));
    uint64_t cluster_bytes = 64 * MIB + scale * workload->bytes_per_scale;
    uint64_t memory_bytes = 0;
    for (size_t i = 0; i < pool_sizes.count; i++)
        memory_bytes = MAX(memory_bytes, pool_sizes.items[i]);
    const char *shortage = bench_shortage(memory_bytes, 3 * cluster_bytes);

    if (shortage || !first_peer_of(FORMAT_MAJOR))
        cell_skip(bench_cell(times, workload->name, "tidepool"),
                  shortage ?: "needs --postgres with version 18, to write the log");
    for (size_t i = 0; i < bench.peer_count && !shortage; i++) {
        if (bench.peers[i] == first_peer_of(bench.peers[i]->major))
            run_major(workload, bench.peers[i], &pool_sizes);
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
    if (access(path, R_OK) != 0)
        die_usage("cannot read the workload %s: %m", path);
    size_t bytes;
    char *text = read_file(path, &bytes);
    if (strlen(text) != bytes)
        die_usage("the workload %s has zero bytes in it; save it as UTF-8", path);
    size_t skipped = strncmp(text, byte_order_mark, 3) == 0 ? 3 : 0;
    struct workload workload = {basename(path), format_text("%s", text + skipped), 0};
    free(text);
    return workload;
}

static void begin_tables(void)
{
    times = bench_table("ms", "Recovery from a crash, at scale %s", format_count(scale));
    table_note(times, "PostgreSQL is timed from the start of redo to the end of its closing "
                      "checkpoint, and Tidepool as a whole process, on all cores unless it says.");
    table_note(times, "Each replay's pages were compared with those of PostgreSQL 18's recovery.");
    const struct postgres *peer = first_peer_of(FORMAT_MAJOR);
    for (size_t i = 0; peer && i < thread_counts.count; i++) {
        if (thread_counts.items[i] != core_count())
            table_compare(times, peer->label, subject_for(thread_counts.items[i]));
    }
    if (!wants_compaction)
        return;
    compaction_times =
        bench_table("ms", "Replay on one thread, by the way that pages are compacted");
    compaction_shares = bench_table("%", "Compaction's share of that time");
}

static int run_replay(const char *const *operands)
{
    (void)operands;
    scale = scale ?: bench.is_quick ? QUICK_SCALE : DEFAULT_SCALE;
    if (!thread_counts.count)
        thread_counts = core_count() > 1 ? NUMBERS(1, core_count()) : NUMBERS(1);
    for (size_t i = 0; i < thread_counts.count; i++) {
        if (thread_counts.items[i] > TIDE_REPLAY_MAX_THREADS)
            die_usage("--threads can be at most %d", TIDE_REPLAY_MAX_THREADS);
    }
    if (keep_dir && access(keep_dir, F_OK) == 0 && rmdir(keep_dir) != 0)
        die_usage("--keep needs a new or empty folder, and %s is not: %m", keep_dir);
    if ((workload_paths.count || wants_compaction || keep_dir) && !first_peer_of(FORMAT_MAJOR))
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

    begin_tables();
    for (size_t i = 0; i < (workload_paths.count ?: LENGTH_OF(built_ins)); i++)
        run_workload(workload_paths.count ? &own[i] : &built_ins[i]);
    return 0;
}

SUITE(replay, .summary = "Recover from a crash of PostgreSQL, and compare the pages",
      .options = {options}, .run = run_replay)
