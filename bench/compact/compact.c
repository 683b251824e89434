/* `tidepool bench compact`: the three cleanups, adding and overwriting, and the checksum. */
#include "bench/compact/baselines.h"
#include "bench/compact/pages.h"
#include "bench/harness/bench.h"

#include <math.h>
#include <tidepool/page.h>

#define HOT_BATCH_PAGES  2U
#define COLD_BATCH_PAGES 16384U
#define SMALL_ITEM_BYTES 200U /* The mean covers items up to this size. */
#define MAX_SUBJECTS     16
#define END              UINT32_MAX

/* A table: one operation on every mix of these sizes, orders and dead shares. */
struct series {
    const char *name;
    const char *title;
    enum operation operation;
    bool is_cold;
    struct item_sizes sizes[8];
    unsigned orders[4];
    unsigned dead_percents[4];
    unsigned item_counts[4]; /* None means full pages. */
};

static const struct series all_series[] = {
    {"repair", "Repairing a heap page's fragmentation, in cache", OPERATION_REPAIR,
     .sizes = {{32, 32}, {64, 64}, {128, 128}, {200, 200}, {24, 200}, {400, 400}, {1000, 1000}},
     .orders = {ORDER_ASCENDING, ORDER_SHUFFLED, ORDER_UPDATED, END},
     .dead_percents = {ONE_DEAD, 10, 50, END}},
    {"cold repair", "Repairing a heap page's fragmentation, out of cache", OPERATION_REPAIR,
     .is_cold = true, .sizes = {{32, 32}, {128, 128}, {24, 200}},
     .orders = {ORDER_ASCENDING, ORDER_SHUFFLED, ORDER_UPDATED, END}, .dead_percents = {10, END}},
    {"edge repair", "Repairing a heap page with none, all or most of its slots unused",
     OPERATION_REPAIR, .sizes = {{32, 32}, {24, 200}, {1000, 1000}},
     .orders = {ORDER_ASCENDING, ORDER_THINNED, END}, .dead_percents = {NONE_DEAD, 100, END}},
    {"light repair", "Repairing a nearly empty heap page", OPERATION_REPAIR,
     .sizes = {{32, 32}, {24, 200}}, .orders = {ORDER_ASCENDING, ORDER_SHUFFLED, END},
     .dead_percents = {ONE_DEAD, END}, .item_counts = {1, 4, 16}},
    {"delete", "Deleting index items", OPERATION_DELETE,
     .sizes = {{16, 16}, {24, 24}, {64, 64}, {16, 200}, {400, 400}, {1000, 1000}},
     .orders = {ORDER_ASCENDING, ORDER_SHUFFLED, END}, .dead_percents = {ONE_DEAD, 10, 50, END}},
    {"keep slots", "Deleting items while the others keep their slots",
     OPERATION_DELETE_KEEPING_SLOTS,
     .sizes = {{16, 16}, {64, 64}, {16, 200}, {400, 400}, {1000, 1000}},
     .orders = {ORDER_ASCENDING, ORDER_SHUFFLED, END}, .dead_percents = {ONE_DEAD, 10, END}},
    {"add", "Filling a page, an item at a time", OPERATION_ADD,
     .sizes = {{32, 32}, {24, 200}, {1000, 1000}},
     .orders = {ORDER_ASCENDING, ORDER_SHUFFLED, ORDER_THINNED, END},
     .dead_percents = {NONE_DEAD, END}},
    {"overwrite", "Overwriting a tenth of a page's items with ones no larger", OPERATION_OVERWRITE,
     .sizes = {{32, 32}, {24, 200}, {1000, 1000}}, .orders = {ORDER_ASCENDING, ORDER_SHUFFLED, END},
     .dead_percents = {10, END}},
    {"checksum", "A page's checksum", OPERATION_CHECKSUM, .sizes = {{1000, 1000}},
     .orders = {ORDER_ASCENDING, END}, .dead_percents = {ONE_DEAD, END}},
};

/* Tidepool, a baseline or a peer. */
struct subject {
    const char *name;
    int (*compact)(void *page);
    struct pg_session *session;
    bool items_may_move;
    bool is_unchecked;
    double log_sum; /* Of its figures in the table's mean. */
};

struct contest {
    const char *trial_path;
    struct trial *trial;
    char (*expected)[TIDE_PAGE_BYTES]; /* Tidepool's result for each job. */
    struct subject subjects[MAX_SUBJECTS];
    size_t subject_count;
    size_t first_baseline;
};

static bool skips_baselines;
static int (*chosen_compaction)(void *page);

static void repair(void *page, struct job *job)
{
    (void)job;
    must(chosen_compaction(page));
}

static void delete_items(void *page, struct job *job)
{
    must(tide_page_delete(page, job->slots, job->slot_count));
}

static void delete_keeping_slots(void *page, struct job *job)
{
    must(tide_page_delete_keeping_slots(page, job->slots, job->slot_count));
}

static void add_items(void *page, struct job *job)
{
    for (unsigned i = 0; i < job->slot_count; i++) {
        unsigned flags = job->slots[i] ? 0 : TIDE_ADD_HEAP;
        must(tide_page_add(page, job->slots[i], job->before, job->sizes[i], flags, NULL));
    }
}

static void overwrite_items(void *page, struct job *job)
{
    for (unsigned i = 0; i < job->slot_count; i++)
        must(tide_page_overwrite(page, job->slots[i], job->before, job->sizes[i]));
}

static void seal(void *page, struct job *job)
{
    (void)job;
    tide_page_seal(page, 0);
}

static double time_subject(const struct contest *contest, const struct subject *subject)
{
    static page_operation *const operations[] = {
        [OPERATION_REPAIR] = repair,
        [OPERATION_DELETE] = delete_items,
        [OPERATION_DELETE_KEEPING_SLOTS] = delete_keeping_slots,
        [OPERATION_ADD] = add_items,
        [OPERATION_OVERWRITE] = overwrite_items,
        [OPERATION_CHECKSUM] = seal,
    };
    chosen_compaction = subject->compact;
    double ns = subject->session ? pg_number(subject->session, "select compact_trial_ns(%s)",
                                             quote_text(contest->trial_path))
                                 : trial_run(contest->trial, operations[contest->trial->operation]);
    if (ns == -1)
        die("%s has no memory for its pages", subject->name);
    return ns;
}

static void check_results(struct contest *contest, const struct subject *subject, const char *name)
{
    for (size_t i = 0; i < TRIAL_JOBS && !subject->is_unchecked; i++) {
        const char *page = contest->trial->jobs[i].after;
        if (subject == contest->subjects)
            memcpy(contest->expected[i], page, TIDE_PAGE_BYTES);
        else if (!pages_agree(contest->expected[i], page, subject->items_may_move))
            die("tidepool and %s disagree on a page of \"%s\"", subject->name, name);
    }
}

static const char *case_name(const struct series *series, struct page_shape shape)
{
    static const char *const orders[] = {"in order", "shuffled", "updated", "thinned"};
    if (series->operation == OPERATION_CHECKSUM)
        return series->name;
    struct item_sizes sizes = shape.sizes;
    const char *least =
        sizes.least_bytes < sizes.most_bytes ? format_text("%u-", sizes.least_bytes) : "";
    const char *count = shape.item_count ? format_text("%u x ", shape.item_count) : "";
    const char *dead = series->operation >= OPERATION_ADD ? ""
                       : shape.dead_percent == NONE_DEAD  ? "0 dead, "
                       : shape.dead_percent == ONE_DEAD
                           ? "1 dead, "
                           : format_text("%u%% dead, ", shape.dead_percent);
    return format_text("%s %s%s%u B, %s%s", series->name, count, least, sizes.most_bytes, dead,
                       orders[shape.order]);
}

static size_t subjects_of(const struct contest *contest, const struct series *series)
{
    return series->operation == OPERATION_REPAIR ? contest->subject_count : contest->first_baseline;
}

/* Returns whether the case counts towards the mean. */
static bool run_case(struct contest *contest, const struct series *series, struct table *table,
                     struct page_shape shape)
{
    const char *name = case_name(series, shape);
    if (!bench_wants(name) || (shape.order == ORDER_UPDATED && shape.dead_percent == ONE_DEAD))
        return false;
    const char *shortage = bench_shortage(contest->trial->batch_pages * TIDE_PAGE_BYTES, 0);
    if (shortage) {
        cell_skip(bench_cell(table, name, "tidepool"), shortage);
        return false;
    }
    make_jobs(contest->trial, shape, bench.seed);
    struct subject *end = contest->subjects + subjects_of(contest, series);
    for (unsigned run = 0; run < bench_runs(series->is_cold ? 3 : 5); run++) {
        for (struct subject *subject = contest->subjects; subject < end; subject++) {
            cell_add(bench_cell(table, name, subject->name), time_subject(contest, subject));
            if (run == 0)
                check_results(contest, subject, name);
        }
    }

    bool counts = shape.sizes.most_bytes <= SMALL_ITEM_BYTES;
    for (struct subject *subject = contest->subjects; subject < end; subject++) {
        struct cell *cell = bench_cell(table, name, subject->name);
        cell_parameter(cell, "most_item_bytes", shape.sizes.most_bytes);
        subject->log_sum += counts ? log(cell_median(cell)) : 0;
    }
    return counts;
}

/* Returns how many of the cases count towards the mean. */
static unsigned run_shapes(struct contest *contest, const struct series *series,
                           struct table *table, unsigned item_count)
{
    unsigned mean_cases = 0;
    for (const struct item_sizes *sizes = series->sizes; sizes->most_bytes; sizes++)
        for (const unsigned *order = series->orders; *order != END; order++)
            for (const unsigned *dead = series->dead_percents; *dead != END; dead++)
                mean_cases += run_case(contest, series, table,
                                       (struct page_shape){*sizes, *order, *dead, item_count});
    return mean_cases;
}

static void run_series(struct contest *contest, const struct series *series)
{
    struct trial *trial = contest->trial;
    trial->operation = series->operation;
    trial->batch_pages = series->is_cold ? COLD_BATCH_PAGES : HOT_BATCH_PAGES;
    trial->total_pages = MAX(trial->batch_pages, (bench.is_quick ? 1 : 4) * TRIAL_JOBS);
    struct table *table = bench_table("ns", "%s", series->title);
    if (series->is_cold && bench.is_quick)
        return;

    unsigned mean_cases = 0;
    for (size_t i = 0; i == 0 || series->item_counts[i]; i++)
        mean_cases += run_shapes(contest, series, table, series->item_counts[i]);

    const char *name = format_text("%s up to %u B, geometric mean", series->name, SMALL_ITEM_BYTES);
    for (size_t i = 0; i < subjects_of(contest, series); i++) {
        struct subject *subject = &contest->subjects[i];
        if (mean_cases > 1)
            cell_add(bench_cell(table, name, subject->name), exp(subject->log_sum / mean_cases));
        subject->log_sum = 0;
    }
}

static void enter_subjects(struct contest *contest)
{
    struct subject *next = contest->subjects;
    *next++ = (struct subject){.name = "tidepool", .compact = tide_page_compact};
    for (size_t i = 0; i < bench.peer_count; i++) {
        const struct postgres *peer = bench.peers[i];
        struct pg_session *session =
            pg_single(pg_create(peer, scratch_file("compact-peer-%zu", i), NULL));
        pg_load_extension(session, "bench/compact/compact_extension.c",
                          WORDS("compact_trial_ns(text) returns float8"));
        *next++ = (struct subject){peer->label, .session = session,
                                   .is_unchecked = peer->major != PG_FORMAT_MAJOR};
    }
    contest->first_baseline = (size_t)(next - contest->subjects);
    for (const struct compaction *old = compaction_baselines; old->name && !skips_baselines; old++)
        *next++ = (struct subject){old->name, old->compact, .items_may_move = true};
    contest->subject_count = (size_t)(next - contest->subjects);
}

static int run_compact(const char *const *operands)
{
    (void)operands;
    struct contest contest = {.trial_path = pg_shared_file("compact-trial")};
    contest.trial = trial_map(contest.trial_path);
    if (!contest.trial)
        die("cannot map %s: %m", contest.trial_path);
    contest.expected = allocate(TRIAL_JOBS, sizeof *contest.expected);
    enter_subjects(&contest);
    for (size_t i = 0; i < LENGTH_OF(all_series); i++)
        run_series(&contest, &all_series[i]);
    for (size_t i = 1; i < contest.first_baseline; i++)
        pg_disconnect(contest.subjects[i].session);
    free(contest.expected);
    munmap(contest.trial, sizeof *contest.trial);
    return 0;
}

static const struct cli_option compact_options[] = {
    {"no-baselines", NULL, "Leave out the earlier algorithms", parse_flag, &skips_baselines},
    {0},
};

SUITE(compact, .summary = "Compact pages, delete index items and compute checksums",
      .options = {compact_options}, .run = run_compact)
