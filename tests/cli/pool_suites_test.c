/* The pool's suites and `tune`. Each checks its own work, so these check what it reports. */
#include "tests/cli/invoke.h"

#include <math.h>
#include <sys/resource.h>
#include <zstd.h>

TEST(access_reports_every_way_to_read)
{
    json_object *run = expect_json(
        WORDS("bench", "access", "--quick", "--pool", "16 mb", "--pages", "64,1000,5000"));
    for (const char *const *subject = WORDS("tidepool", "optimistic", "memory"); *subject;
         subject++)
        EXPECT(number_at(result_for(run, "1,000 pages, fresh, singly", *subject), "value") > 0);
    EXPECT(number_at(result_for(run, "64 pages, cycled, batched", "tidepool"), "pages") == 64);
    EXPECT(number_at(result_for(run, "own memory, 16 MB", "tidepool"), "value") > 0);
    json_object *skipped = json_object_array_get_idx(json_object_object_get(run, "skipped"), 0);
    EXPECT(number_at(skipped, "pages") == 5000);
}

TEST(only_the_scan_visits_more_frames_in_a_larger_pool)
{
    json_object *run =
        expect_json(WORDS("bench", "drop", "--quick", "--pool=16MB,64MB", "--relations=10"));
    EXPECT(number_at(result_for(run, "160 of 16,384 pages, 64 MB", "tidepool"), "value") > 0);
    EXPECT(frames_visited(run, "vacuum 10 relations, 16 MB", "scan") == 10 * 2048);
    EXPECT(frames_visited(run, "truncate 10 relations, 64 MB", "scan") == 10 * 8192);
    EXPECT(frames_visited(run, "vacuum 10 relations, 16 MB", "tidepool") == 10 * 3);
    EXPECT(frames_visited(run, "vacuum 10 relations, 64 MB", "tidepool") == 10 * 3);
}

static const char *const io_cases[] = {"sequential write", "random update", "sequential read",
                                       "random read", "random read, batched"};

TEST(io_reads_back_what_it_wrote)
{
    json_object *run = expect_json(WORDS("bench", "io", "--pool=1MB", "--size=5MB", "--runs=1"));
    for (size_t i = 0; i < LENGTH_OF(io_cases); i++)
        EXPECT(number_at(result_for(run, io_cases[i], "tidepool"), "relation_bytes") == 5 * MIB);
    expect_failure(2, "more than the pool", WORDS("bench", "io", "--pool=8MB", "--size=8MB"));
}

TEST(threads_keep_every_update_in_each_rival)
{
    json_object *run =
        expect_json(WORDS("bench", "threads", "--quick", "--no-sync", "--rivals", "--pool=256kB",
                          "--threads=3", "--case=skewed", "--case=pools, updated"));
    for (const char *const *subject = WORDS("tidepool", "mmap", "pread"); *subject; subject++)
        EXPECT(number_at(result_for(run, "ten pools, updated, 3 threads", *subject), "threads") ==
               3);
    EXPECT(number_at(result_for(run, "skewed, 3 threads", "optimistic"), "value") > 0);
#ifdef HAVE_BERKELEY_DB
    EXPECT(number_at(result_for(run, "ten pools, skewed, 3 threads", "berkeley-db"), "value") > 0);
#endif
    expect_failure(2, "up to 256", WORDS("bench", "threads", "--threads=257"));
    expect_failure(2, "two frames for each", WORDS("bench", "threads", "--pool=128kB"));
}

TEST(tails_are_reported_alone_and_beside_each_storm)
{
    json_object *run = expect_json(WORDS("bench", "tails", "--quick", "--no-sync", "--pool=4MB"));
    for (const char *const *name = WORDS("hits, beside small drops", "misses, beside large drops",
                                         "hits, beside checkpoints", "fetches, beside vacuums");
         *name; name++) {
        for (const char *const *subject = WORDS("alone", "tidepool"); *subject; subject++) {
            double median =
                number_at(result_for(run, format_text("%s, median", *name), *subject), "value");
            EXPECT(number_at(result_for(run, format_text("%s, p99", *name), *subject), "value") >=
                   median);
        }
    }
}

TEST(relations_that_outnumber_the_frames_are_skipped)
{
    json_object *run = expect_json(WORDS("bench", "relations", "open", "calls", "--quick",
                                         "--no-sync", "--pool=1MB", "--counts=100, 200"));
    EXPECT(number_at(result_for(run, "drop, 100 relations", "tidepool"), "relations") == 100);
    EXPECT(number_at(result_for(run, "open and close, 1 MB", "tidepool"), "value") > 0);
    EXPECT(number_at(result_for(run, "extend by a page, 1 MB", "tidepool"), "value") > 0);
    json_object *skipped = json_object_array_get_idx(json_object_object_get(run, "skipped"), 0);
    EXPECT(number_at(skipped, "relations") == 200);
}

POSTGRES_TEST(postgres_does_the_same_work_on_several_processes)
{
    json_object *run = expect_json(WORDS("bench", "threads", "relations", "open", "calls",
                                         "--quick", "--no-sync", "--pool=2MB", "--threads=2",
                                         "--counts=20", "--postgres", postgres_bindir()));
    for (const char *const *name =
             WORDS("one hot page, updated, 2 threads", "ten pools, updated, 2 threads",
                   "create, 20 relations", "checkpoint one page, 2 MB", "open and close, 2 MB");
         *name; name++)
        EXPECT(number_at(result_for(run, *name, "postgres"), "value") > 0);
}

POSTGRES_TEST(postgres_does_the_same_work)
{
    json_object *run =
        expect_json(WORDS("bench", "access", "drop", "io", "--quick", "--no-sync", "--pool=16MB",
                          "--size=32MB", "--pages=64", "--relations=10", "--pg-set",
                          "work_mem = '2MB'", "--postgres", format_text("%s/", postgres_bindir())));
    for (const char *const *name =
             WORDS("64 pages, cycled, singly", "8 of 8 pages", "vacuum 10 relations, 16 MB",
                   "truncate 10 relations, 16 MB");
         *name; name++)
        EXPECT(number_at(result_for(run, *name, "postgres"), "value") > 0);
    for (size_t i = 0; i < LENGTH_OF(io_cases); i++)
        EXPECT(number_at(result_for(run, io_cases[i], "postgres"), "value") > 0);
}

POSTGRES_TEST(postgres_builds_are_compared_with_the_first)
{
    const char *bindir = postgres_bindir();
    const char *text = expect_success(WORDS("bench", "access", "--quick", "--case=64 pages, fresh",
                                            "--postgres", format_text("old=%s", bindir),
                                            "--postgres", format_text("new=%s", bindir)));
    EXPECT_WORDS(text, "old/tidepool   new vs old");
    expect_failure(2, "label them", WORDS("bench", "--postgres", bindir, "--postgres", bindir));
}

TEST(the_pool_resists_scans_and_no_policy_beats_the_optimum)
{
    json_object *run = expect_json(WORDS("bench", "evict", "--frames=5000", "--case=scans"));
    double ours = number_at(result_for(run, "scans, 5,000 frames", "tidepool"), "misses");
    EXPECT(number_at(result_for(run, "scans, 5,000 frames", "optimum"), "misses") < ours);
    EXPECT(number_at(result_for(run, "scans, 5,000 frames", "clock-sweep"), "misses") > ours);
}

static const char *const *replay_of(const void *data, size_t bytes)
{
    const char *path = scratch_path("trace");
    write_file(path, data, bytes);
    struct words line = {0};
    words_add_all(&line, WORDS("bench", "evict", "--frames=100", "--trace", path));
    return line.items;
}

static void expect_five_references_to_three_blocks(const void *data, size_t bytes)
{
    json_object *row =
        result_for(expect_json(replay_of(data, bytes)), "trace, 100 frames", "tidepool");
    EXPECT(number_at(row, "references") == 5);
    EXPECT(number_at(row, "misses") == 3);
}

TEST(a_trace_is_read_however_it_was_saved)
{
    const char *const *forms =
        WORDS("7\n8\n9\n7\n8\n", "7 3 0 0\n7 2 0 1", "\xef\xbb\xbf# note\r\n 7\t3 \r\n\r\n7 2\r\n",
              "7 3\r7 # again\r8\r", "99999999999997 3\n99999999999997 2\n");
    for (const char *const *text = forms; *text; text++)
        expect_five_references_to_three_blocks(*text, strlen(*text));

    char packed[128];
    size_t bytes = ZSTD_compress(packed, sizeof packed, *forms, strlen(*forms), 1);
    expect_five_references_to_three_blocks(packed, bytes);
    expect_failure(2, "cut short", replay_of(packed, bytes - 1));
}

TEST(a_bad_trace_is_refused_with_its_cause)
{
    expect_failure(2, "line 2: expected BLOCK", replay_of("1\r\n2,1\r\n", 8));
    expect_failure(2, "line 1: expected BLOCK", replay_of("-1\n", 3));
    expect_failure(2, "line 1: the trace passes", replay_of("1 99999999999\n", 14));
    expect_failure(2, "no references", replay_of("", 0));
    expect_failure(2, "UTF-16", replay_of("\xff\xfe\x31\0", 4));
    expect_failure(2, "neither plain text", replay_of("\x1f\x8b\0\0", 4));
    expect_failure(2, "/no/such", WORDS("bench", "evict", "--trace=/no/such"));
}

TEST(tune_recommends_from_the_times_that_it_reports)
{
    json_object *run = expect_json(WORDS("tune", "--pool=32MB", "--resident=10%", "--quick"));
    double divisor = number_at(run, "recommended_divisor"), worst = 0;
    json_object *results = json_object_object_get(run, "results");
    EXPECT_EQUAL(json_object_array_length(results), 26);
    for (size_t i = 0; i < json_object_array_length(results); i++) {
        json_object *row = json_object_array_get_idx(results, i);
        double lookup = number_at(result_for(run, text_at(row, "case"), "lookup"), "value");
        double scan = number_at(result_for(run, text_at(row, "case"), "scan"), "value");
        worst =
            fmax(worst, (number_at(row, "divisor") > divisor ? lookup : scan) / fmin(lookup, scan));
    }
    ck_assert_double_eq_tol(number_at(run, "worst_loss_percent"), 100 * (worst - 1), 0.1);
    EXPECT(number_at(run, "worst_loss_percent") <= number_at(run, "default_worst_loss_percent"));
}

POSTGRES_TEST(tune_times_postgres_on_the_same_relations)
{
    json_object *run = expect_json(
        WORDS("tune", "--pool=16MB", "--resident=10", "--quick", "--postgres", postgres_bindir()));
    for (const char *const *subject = WORDS("lookup", "postgres", "postgres-primary"); *subject;
         subject++)
        EXPECT(number_at(result_for(run, "16 MB, 10% resident, frames/64", *subject), "blocks") ==
               32);
}

TEST(tune_gives_its_pages_no_memory)
{
    expect_success(WORDS("tune", "--pool=2GB", "--resident=1", "--quick"));
    struct rusage usage;
    EXPECT(getrusage(RUSAGE_CHILDREN, &usage) == 0);
    EXPECT((uint64_t)usage.ru_maxrss * KIB < GIB);
}

TEST(tune_prints_its_grids_and_draws_both_curves)
{
    const char *plot = scratch_path("tune.svg");
    const char *text =
        expect_success(WORDS("tune", "--pool=8MB", "--resident=100", "--quick", "--plot", plot));
    for (const char *const *words = WORDS("Drop time by lookup", "Drop time by scan", "frames/512",
                                          "Crossover", "loss with 32", "not one for PostgreSQL");
         *words; words++)
        EXPECT_WORDS(text, *words);
    char *picture = read_file(plot, NULL);
    EXPECT_WORDS(picture, ">lookup<");
    EXPECT_WORDS(picture, ">scan<");
    free(picture);
}
