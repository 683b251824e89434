/* `tidepool failover`: how long a standby takes to take over, by the size of its pool. */
#include "bench/failover/scenario.h"
#include "bench/harness/results.h"
#include "bench/pool/side.h"
#include "bench/replay/race.h"

#define MAX_RELATIONS 1000000

static uint64_t relation_count, relation_bytes = PAGE_BYTES;
static const char *keep_dir;

const char *parse_relation_count(const char *text, void *target)
{
    if (parse_count(text, target) || *(uint64_t *)target > MAX_RELATIONS)
        return format_text("expected a whole number from 1 to %d", MAX_RELATIONS);
    return NULL;
}

static const struct cli_option options[] = {
    {"relations", "N", "How many relations the primary empties (default: 1000)",
     parse_relation_count, &relation_count},
    {"relation-size", "SIZE", "Each relation's size (default: 8kB, one page of rows)", parse_size,
     &relation_bytes},
    {"keep", "DIR", "Leave the last run's primary/ and standby/ in this new or empty folder",
     parse_new_folder, &keep_dir},
    {0},
};

static const char *verb_of(const struct scenario *scenario)
{
    return scenario->is_truncate ? "truncate" : "vacuum";
}

static const char *case_of(const struct scenario *scenario)
{
    return format_text("%s, %s", verb_of(scenario), format_size(scenario->pool_bytes));
}

/* Returns NULL if the cell must be skipped. */
static struct cell *cell_for(struct table *table, const struct scenario *scenario,
                             const char *subject, const struct postgres *peer)
{
    struct cell *cell = bench_cell(table, case_of(scenario), subject);
    cell_parameter(cell, "pool_bytes", (double)scenario->pool_bytes);
    cell_parameter(cell, "relations", scenario->relations);
    cell_parameter(cell, "relation_bytes", (double)scenario->pages * PAGE_BYTES);
    const char *shortage = cell->sample_count ? NULL : scenario_shortage(scenario, peer);
    if (shortage)
        cell_skip(cell, shortage);
    return cell->skip_reason ? NULL : cell;
}

static void time_ours(struct table *table, const struct scenario *scenario, tide_drop_path path)
{
    struct cell *cell =
        cell_for(table, scenario, path == TIDE_DROP_SCAN ? "scan" : OUR_SUBJECT, NULL);
    if (!cell)
        return;
    note_if_overcommitted(table, scenario->pool_bytes);
    struct takeover takeover = fail_over(scenario, path);
    cell_add(cell, takeover.ms);
    cell_parameter(cell, "frames_visited", (double)takeover.frames_visited);
}

static void time_peer(struct table *table, const struct scenario *scenario,
                      const struct postgres *peer)
{
    struct cell *cell = cell_for(table, scenario, peer->label, peer);
    if (cell)
        cell_add(cell, fail_over_postgres(scenario, peer));
}

static struct table *begin_table(const struct scenario *scenario)
{
    struct table *table = bench_table(
        "ms", "Promotion to first commit, after %s of %s relations of %s",
        scenario->is_truncate ? "TRUNCATE" : "VACUUM", format_count(scenario->relations),
        format_size((uint64_t)scenario->pages * PAGE_BYTES));
    table_compare(table, "scan", OUR_SUBJECT);
    table_plot_against(table, "pool_bytes", "the standby's pool size");
    table->shown_parameter = "frames_visited";
    table->shown_heading = "frames";
    table->has_unlike_peers = true;
    table_note(table, "\"scan\" visits every frame for each drop; \"tidepool\" is the default. The "
                      "last columns count the frames that the drops visited.");
    if (bench.peer_count)
        table_note(table, "PostgreSQL also replays changes to its catalogs here, so it does more "
                          "work. Compare with it only where both replay the same log.");
    return table;
}

/* Each round takes every size in turn, so that a slow spell of the disk does not fall on one. */
static void time_failovers(struct scenario scenario, const struct number_list *sizes)
{
    struct table *table = begin_table(&scenario);
    for (unsigned run = 0; run < bench_runs(5); run++) {
        for (size_t i = 0; i < sizes->count; i++) {
            scenario.pool_bytes = sizes->items[i];
            if (!bench_wants(case_of(&scenario)))
                continue;
            progress("failover: %s, run %u of %u", case_of(&scenario), run + 1, bench_runs(5));
            time_ours(table, &scenario, TIDE_DROP_SCAN);
            time_ours(table, &scenario, TIDE_DROP_AUTO);
            for (size_t peer = 0; peer < bench.peer_count; peer++)
                time_peer(table, &scenario, bench.peers[peer]);
        }
    }
}

static void time_same_log(struct scenario scenario, const struct number_list *sizes)
{
    const struct postgres *peer = bench_first_peer(PG_FORMAT_MAJOR);
    struct number_list fitting = {0};
    for (size_t i = 0; peer && i < sizes->count; i++) {
        scenario.pool_bytes = sizes->items[i];
        if (bench_wants(case_of(&scenario)) && !scenario_shortage(&scenario, peer))
            fitting.items[fitting.count++] = scenario.pool_bytes;
    }
    if (!fitting.count)
        return;
    struct table *table =
        bench_table("ms", "Like for like: both replay PostgreSQL's log of that %s",
                    scenario.is_truncate ? "TRUNCATE" : "VACUUM");
    table_plot_against(table, "pool_bytes", "pool size");
    const char *script = scenario_as_script(&scenario);
    race_recovery(&(struct race){.name = format_text("same log of %s", verb_of(&scenario)),
                                 .names_pools = true,
                                 .recipe = {.postgres = peer, .script = script, .is_stale = true},
                                 .pool_sizes = fitting,
                                 .times = table});
}

static int run_failover(const char *const *operands)
{
    const char *chosen = *operands;
    if (chosen && strcasecmp(chosen, "vacuum") != 0 && strcasecmp(chosen, "truncate") != 0)
        die_usage("there is no scenario %s; choose vacuum or truncate", chosen);

    if (relation_bytes < PAGE_BYTES || relation_bytes / PAGE_BYTES > INT32_MAX)
        die_usage("--relation-size must be at least a page, 8kB, and under 16TB");
    struct scenario scenario = {
        .relations = (uint32_t)(relation_count   ? relation_count
                                : bench.is_quick ? 100
                                                 : 1000),
        .pages = (uint32_t)howmany(relation_bytes, PAGE_BYTES),
        .is_kept = keep_dir != NULL,
    };
    struct number_list sizes = pool_sizes_or(
        bench.is_quick ? NUMBERS(128 * MIB, GIB) : NUMBERS(128 * MIB, GIB, 20 * GIB, 100 * GIB));

    bench_begin();
    if (keep_dir)
        RUN("mkdir", "-p", "--", keep_dir);
    for (int is_truncate = 0; is_truncate <= 1; is_truncate++) {
        scenario.is_truncate = is_truncate;
        if (chosen && strcasecmp(chosen, verb_of(&scenario)) != 0)
            continue;
        time_failovers(scenario, &sizes);
        bench_flush();
        time_same_log(scenario, &sizes);
        bench_flush();
    }
    if (keep_dir)
        keep_last_failover(keep_dir);
    bench_end();
    return EXIT_SUCCESS;
}

COMMAND(failover, .operands = "[vacuum|truncate]", .max_operands = 1,
        .summary = "Time a standby's takeover after many relations were emptied",
        .details = "With no scenario named, both run. The standby's pool is 128MB, 1GB, 20GB and "
                   "100GB in turn, unless --pool says otherwise.",
        .options = {options, bench_options, pool_options}, .run = run_failover)
