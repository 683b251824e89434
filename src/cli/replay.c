/* tidepool replay */
#include "cli/command.h"
#include "cli/json_output.h"

#include <tidepool/replay.h>

static const char *output;
static bool is_in_place, wants_json;
static uint64_t threads;

static const struct cli_option options[] = {
    {"output", "COPY", "Copy DIR to COPY, which must be absent or empty, and replay that",
     parse_text, &output},
    {"in-place", NULL, "Replay DIR itself, which you must own", parse_flag, &is_in_place},
    {"threads", "N", "Use N threads (default: all cores)", parse_threads, &threads},
    {"json", NULL, "Print the report as JSON", parse_flag, &wants_json},
    {0},
};

static int show_progress(void *context, tide_replay_phase phase, uint64_t done_bytes,
                         uint64_t total_bytes)
{
    (void)context;
    if (phase == TIDE_REPLAY_WRITING)
        progress("writing pages");
    else
        progress_share(phase == TIDE_REPLAY_COPYING ? "copying" : "replaying", done_bytes,
                       total_bytes);
    return 0;
}

static const char *format_lsn(tide_lsn lsn)
{
    return format_text(TIDE_LSN_FORMAT, TIDE_LSN_ARGS(lsn));
}

static double milliseconds(uint64_t ns)
{
    return (double)ns / 1e6;
}

static void print_text(const tide_replay_report *report)
{
    printf("Replayed %s records (%s) from %s to %s, on timeline %u.\n",
           format_count(report->records), format_size(report->end.end_lsn - report->start_lsn),
           format_lsn(report->start_lsn), format_lsn(report->end.end_lsn), report->end.timeline);
    printf("The log ends there: %s.\n\n", report->end.reason);

    printf("%-32s %14s %16s %10s\n", "kind", "records", "bytes", "apply ms");
    for (const tide_replay_kind *kind = report->kinds; kind < report->kinds + report->kind_count;
         kind++) {
        char name[TIDE_WAL_KIND_NAME_BYTES];
        printf("%-32s %14s %16s %10.1f\n", tide_wal_kind_name(kind->manager, kind->info, name),
               format_count(kind->records), format_count(kind->bytes),
               milliseconds(kind->apply_ns));
    }

    printf("\n%s page changes, of which a truncate or drop made %s needless.\n",
           format_count(report->changes), format_count(report->changes_discarded));
    printf("Read %s pages and wrote %s.\n", format_count(report->pool.reads),
           format_count(report->pool.writes));
    if (output)
        printf("Copying took %.1f ms. ", milliseconds(report->copy_ns));
    printf("Replay took %.1f ms on %u thread%s, and writing %.1f ms%s.\n",
           milliseconds(report->apply_ns), report->threads, report->threads == 1 ? "" : "s",
           milliseconds(report->write_ns), pool_settings.no_sync ? ", without syncing" : "");
}

static void print_json(const tide_replay_report *report)
{
    static const char *const causes[] = {
        [TIDE_WAL_END_NONE] = "none",
        [TIDE_WAL_END_ZEROS] = "zeros",
        [TIDE_WAL_END_NO_SEGMENT] = "no_segment",
        [TIDE_WAL_END_OLD_PAGE] = "old_page",
        [TIDE_WAL_END_BAD_PAGE] = "bad_page",
        [TIDE_WAL_END_BAD_LENGTH] = "bad_length",
        [TIDE_WAL_END_BAD_LINK] = "bad_link",
        [TIDE_WAL_END_BAD_CHECKSUM] = "bad_checksum",
    };
    json_object *root = json_object_new_object();
    add_text(root, "start_lsn", format_lsn(report->start_lsn));
    add_text(root, "last_record_lsn", format_lsn(report->end.last_lsn));
    add_text(root, "end_lsn", format_lsn(report->end.end_lsn));
    add_text(root, "end_cause", causes[report->end.cause]);
    add_text(root, "end_reason", report->end.reason);
    add_count(root, "timeline", report->end.timeline);
    add_count(root, "threads", report->threads);
    add_count(root, "pool_bytes", report->pool.frames * PAGE_BYTES);
    add_flag(root, "synced", !pool_settings.no_sync);
    add_count(root, "records", report->records);
    add_count(root, "changes", report->changes);
    add_count(root, "changes_discarded", report->changes_discarded);
    add_count(root, "pages_read", report->pool.reads);
    add_count(root, "pages_written", report->pool.writes);
    add_count(root, "drops_by_lookup", report->pool.drops_by_lookup);
    add_count(root, "drops_by_scan", report->pool.drops_by_scan);
    add_count(root, "copy_ns", report->copy_ns);
    add_count(root, "apply_ns", report->apply_ns);
    add_count(root, "write_ns", report->write_ns);

    json_object *kinds = add_list(root, "kinds");
    for (const tide_replay_kind *kind = report->kinds; kind < report->kinds + report->kind_count;
         kind++) {
        char name[TIDE_WAL_KIND_NAME_BYTES];
        json_object *row = json_object_new_object();
        json_object_array_add(kinds, row);
        add_text(row, "kind", tide_wal_kind_name(kind->manager, kind->info, name));
        add_count(row, "records", kind->records);
        add_count(row, "bytes", kind->bytes);
        add_count(row, "apply_ns", kind->apply_ns);
    }
    print_object(root);
    json_object_put(root);
}

static int run_replay(const char *const *operands)
{
    if (!output == !is_in_place)
        die_usage("give either --output COPY or --in-place");
    tide_pool_options pool = recovery_pool_options();
    tide_replay_options replay = TIDE_REPLAY_OPTIONS_INIT;
    replay.output = output;
    replay.pool = &pool;
    replay.threads = (uint32_t)threads;
    replay.progress = show_progress;

    tide_replay_report *report;
    must(tide_replay(operands[0], &replay, &report));
    progress_clear();
    (wants_json ? print_json : print_text)(report);
    tide_replay_report_free(report);
    return 0;
}

COMMAND(replay, .operands = "DIR", .min_operands = 1, .max_operands = 1,
        .summary = "Replay a crashed directory's WAL",
        .details = "DIR is a PostgreSQL 18 data directory or a store. Replay runs from its last "
                   "checkpoint to the end of its WAL, and writes all pages out. The control file "
                   "and the WAL stay as they are, so a server started there repeats the recovery. "
                   "The pool is 2 GB by default, or a quarter of the free memory if that is less.",
        .options = {options, pool_options}, .run = run_replay)
