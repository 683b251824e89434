#include "bench/replay/race.h"

#include "bench/compact/baselines.h"
#include "bench/replay/compare.h"

#include <fcntl.h>
#include <tidepool/page.h>
#include <tidepool/replay.h>
#include <unistd.h>

/* Reading the clock costs a good part of a compaction, so only one in this many is timed. */
#define TIMING_STRIDE  31
#define INTERRUPTED_NS 50000 /* A sample this long measured something else. */

/* A race at one pool size. */
struct contest {
    const struct race *race;
    const char *name;
    uint64_t pool_bytes;
    const struct pg_cluster *crashed;
};

static const char *expected_dir(void)
{
    return scratch_file("recovered");
}

static void add_sample(struct table *table, const struct contest *contest, const char *subject,
                       double sample)
{
    struct cell *cell = bench_cell(table, contest->name, subject);
    cell_add(cell, sample);
    if (contest->race->recipe.scale)
        cell_parameter(cell, "scale", (double)contest->race->recipe.scale);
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

static void time_postgres(const struct contest *contest, const struct postgres *peer)
{
    const char *dir = expected_dir();
    progress("%s: %s recovers", contest->name, peer->label);
    remove_tree(dir);
    struct pg_cluster *copy = pg_copy(contest->crashed, dir);
    copy->postgres = peer;
    pg_set(copy, "shared_buffers=%" PRIu64 "kB", contest->pool_bytes / KIB);
    settle_copy(dir);
    add_sample(contest->race->times, contest, peer->label,
               recover_with_postgres(copy, !pool_settings.no_sync));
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

const char *race_subject(uint64_t threads)
{
    return threads == usable_cores() ? "tidepool"
                                     : format_text("tidepool-%" PRIu64 "-thread", threads);
}

/* The whole process is timed, from its start to its exit. */
static void time_command(const struct contest *contest, uint64_t threads)
{
    const char *subject = race_subject(threads);
    const char *dir = copy_for_us(contest, subject);
    const char *const *command = WORDS(
        own_executable(), "replay", dir, "--in-place", format_text("--threads=%" PRIu64, threads),
        format_text("--pool=%" PRIu64 "kB", contest->pool_bytes / KIB),
        format_text("--drop-divisor=%" PRIu64, pool_settings.drop_divisor),
        format_text("--isa=%s", tide_isa_name(tide_isa_get())),
        pool_settings.no_sync ? "--no-sync" : NULL);
    uint64_t start_ns = now_ns();
    process_run((struct program){.arguments = command});
    add_sample(contest->race->times, contest, subject, (double)(now_ns() - start_ns) / 1e6);
    cell_parameter(bench_cell(contest->race->times, contest->name, subject), "threads",
                   (double)threads);
    check_pages(contest, subject, dir, SAME_BYTES);
}

/* One thread uses it. */
struct timed_compaction {
    int (*compact)(void *page);
    uint64_t calls, samples;
    int64_t sampled_ns;
};

static int compact_and_time(void *context, void *page)
{
    struct timed_compaction *timed = context;
    if (timed->calls++ % TIMING_STRIDE)
        return timed->compact(page);
    uint64_t idle_ns = now_ns(), start_ns = now_ns();
    int result = timed->compact(page);
    uint64_t end_ns = now_ns();
    if (end_ns - idle_ns < INTERRUPTED_NS) {
        timed->sampled_ns += (int64_t)(end_ns - start_ns) - (int64_t)(start_ns - idle_ns);
        timed->samples++;
    }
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
    double samples = (double)MAX(timed.samples, 1);
    double compaction_ns = (double)MAX(timed.sampled_ns, 0) / samples * (double)timed.calls;
    add_sample(contest->race->compaction_times, contest, way->name, total_ns / 1e6);
    add_sample(contest->race->compaction_shares, contest, way->name,
               100 * compaction_ns / total_ns);
    check_pages(contest, way->name, dir, SAME_ITEMS);
}

static void time_ours(const struct contest *contest)
{
    const struct number_list *threads = &contest->race->thread_counts;
    for (size_t i = 0; i < MAX(threads->count, 1); i++)
        time_command(contest, threads->count ? threads->items[i] : usable_cores());
    if (!contest->race->compaction_times)
        return;
    time_compaction(contest, &(struct compaction){"tidepool", tide_page_compact});
    for (const struct compaction *way = compaction_baselines; way->name; way++)
        time_compaction(contest, way);
}

/* ---- The race ---- */

static void keep_case(const struct pg_cluster *crashed, const char *keep_dir)
{
    RUN("mkdir", "-p", "--", keep_dir);
    const char *const sources[] = {crashed->dir, expected_dir()};
    const char *const names[] = {"crashed", "recovered"};
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        remove_tree(format_text("%s/%s", keep_dir, names[i]));
        copy_tree(sources[i], format_text("%s/%s", keep_dir, names[i]));
    }
}

void race_recovery(const struct race *race)
{
    struct crash_recipe recipe = race->recipe;
    int major = recipe.postgres->major;
    /* The log must not depend on the sizes that are raced, and the workload should be quick. */
    struct words settings = {0};
    words_add(&settings, format_text("shared_buffers=%" PRIu64 "kB",
                                     MIN(2 * GIB, tide_memory_available() / 4) / KIB));
    words_add_all(&settings, recipe.settings);
    recipe.settings = settings.items;

    table_note(
        race->times,
        "PostgreSQL is timed from %s to the end of its closing checkpoint, and Tidepool as a whole "
        "process. Each replay's pages are compared with those of PostgreSQL 18's recovery.",
        pool_settings.no_sync ? "the start of redo" : "its sync of the crashed files");
    struct contest contest = {race, race->name, 0,
                              make_crash_case(&recipe, scratch_file("crashed"))};
    for (size_t size = 0; size < race->pool_sizes.count; size++) {
        contest.pool_bytes = race->pool_sizes.items[size];
        if (race->names_pools)
            contest.name = format_text("%s, %s", race->name, format_size(contest.pool_bytes));
        for (unsigned run = 0; run < bench_runs(3); run++) {
            for (size_t i = 0; i < bench.peer_count; i++) {
                if (bench.peers[i]->major == major)
                    time_postgres(&contest, bench.peers[i]);
            }
            if (major == PG_FORMAT_MAJOR)
                time_ours(&contest);
        }
    }
    if (race->keep_dir && major == PG_FORMAT_MAJOR)
        keep_case(contest.crashed, race->keep_dir);
    remove_tree(contest.crashed->dir);
    remove_tree(expected_dir());
    remove_tree(scratch_file("replayed"));
}
