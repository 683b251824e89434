/* The failover with Tidepool. The primary and the standby are forked processes, and each sleeps
 * between its steps until this process sends it a byte. */
#include "bench/failover/scenario.h"
#include "bench/pool/side.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <tidepool/standby.h>
#include <tidepool/table.h>
#include <unistd.h>

#define PRIMARY_POOL_BYTES (128 * MIB)
#define DATABASE           1

/* A table that is never emptied. Its rows show that commits survive: the primary's first and last,
 * and the new primary's first. */
#define WITNESS 0
enum testimony {
    PRIMARY_BEGAN,
    PRIMARY_FINISHED,
    STANDBY_TOOK_OVER,
    TESTIMONY_COUNT,
};

struct node {
    const char *name, *dir;
    const char *primary_dir;
    const struct scenario *scenario;
    tide_pool_options pool;
    pid_t process;
    int channel;
};

/* In a node: reports that a step is done, with a figure, and waits for the order to go on. */
static void finish_step(const struct node *node, uint64_t figure)
{
    char order;
    if (send(node->channel, &figure, sizeof figure, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recv(node->channel, &order, 1, 0)) != 1)
        _exit(EXIT_FAILURE);
}

static uint64_t await_step(const struct node *node)
{
    uint64_t figure;
    if (TEMP_FAILURE_RETRY(recv(node->channel, &figure, sizeof figure, 0)) != sizeof figure)
        die("the %s ended early, with status %d", node->name, process_wait(node->process));
    return figure;
}

static uint64_t run_step(const struct node *node)
{
    send(node->channel, "", 1, MSG_NOSIGNAL); /* If that fails, so does the wait. */
    return await_step(node);
}

/* Returns once the node has done its first step. */
static void start_node(struct node *node, int (*body)(void *node))
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        die("cannot make a channel to the %s: %m", node->name);
    node->pool.overcommit = true;
    node->channel = ends[1];
    node->process = process_fork(body, node);
    close(ends[1]);
    node->channel = ends[0];
    await_step(node);
}

static void kill_node(const struct node *node)
{
    kill(node->process, SIGKILL);
    process_wait(node->process);
    close(node->channel);
}

/* Tables count from 1. TRUNCATE gives table i a new relation, i + relations. */
static tide_relid table_id(uint32_t index)
{
    return (tide_relid){TIDE_DEFAULT_TABLESPACE, DATABASE, 1 + index};
}

static void testify(tide_tables *tables, uint64_t testimony)
{
    tide_table *witness;
    tide_txn *txn;
    must(tide_table_open(tables, table_id(WITNESS), &witness));
    must(tide_txn_begin(tables, &txn));
    must(tide_row_insert(txn, witness, &testimony, sizeof testimony, NULL));
    must(tide_txn_commit(txn, 0));
    tide_table_close(witness);
}

/* ---- The primary ---- */

/* The last block is made resident, so that a drop by lookup cannot stop early. */
static void add_blank_blocks(tide_store *store, tide_table *table, uint32_t blocks)
{
    tide_change *change;
    void *page;
    must(tide_rel_extend_to(tide_table_rel(table), TIDE_FORK_MAIN, blocks));
    must(tide_change_begin(store, &change));
    must(tide_change_get(change, tide_table_rel(table), TIDE_FORK_MAIN, blocks - 1, &page));
    tide_page_init(page, 0);
    must(tide_change_commit(change, TIDE_COMMIT_NO_WAIT, NULL));
}

static void fill_table(tide_tables *tables, tide_table *table, uint32_t pages)
{
    tide_txn *txn;
    must(tide_txn_begin(tables, &txn));
    for (uint32_t page = 0; page < pages; page++) {
        uint64_t words[ROWS_PER_PAGE][ROW_WORDS] = {0};
        tide_row rows[ROWS_PER_PAGE];
        for (size_t i = 0; i < ROWS_PER_PAGE; i++) {
            words[i][0] = (uint64_t)page * ROWS_PER_PAGE + i;
            rows[i] = (tide_row){.data = words[i], .bytes = sizeof words[i]};
        }
        must(tide_row_insert_many(txn, table, rows, ROWS_PER_PAGE));
    }
    must(tide_txn_commit(txn, TIDE_COMMIT_NO_WAIT));
}

static void delete_rows(tide_tables *tables, tide_table *table)
{
    tide_txn *txn;
    tide_scan *scan;
    const tide_row *row;
    must(tide_txn_begin(tables, &txn));
    must(tide_scan_begin(txn, table, &scan));
    while (must(tide_scan_next(scan, &row)), row)
        must(tide_row_delete(txn, table, row->tid));
    tide_scan_end(scan);
    must(tide_txn_commit(txn, TIDE_COMMIT_NO_WAIT));
}

static tide_table *create_table(tide_tables *tables, uint32_t index)
{
    tide_table *table;
    must(tide_table_create(tables, table_id(index), NULL, &table));
    return table;
}

static void empty_table(tide_tables *tables, const struct scenario *scenario, uint32_t index)
{
    tide_table *table;
    must(tide_table_open(tables, table_id(index), &table));
    if (scenario->is_truncate) {
        tide_table_close(create_table(tables, index + scenario->relations));
        must(tide_table_drop(table));
    } else {
        delete_rows(tables, table);
        must(tide_vacuum(table, NULL, NULL));
    }
    tide_table_close(table);
}

static int run_primary(void *argument)
{
    const struct node *node = argument;
    const struct scenario *scenario = node->scenario;
    tide_store_options options = TIDE_STORE_OPTIONS_INIT;
    options.pool = &node->pool;
    tide_store *store;
    tide_tables *tables;
    must(tide_store_open(node->dir, &options, &store));
    must(tide_tables_open(store, NULL, &tables));
    tide_table_close(create_table(tables, WITNESS));
    testify(tables, PRIMARY_BEGAN);
    finish_step(node, 0);

    for (uint32_t index = 1; index <= scenario->relations; index++) {
        tide_table *table = create_table(tables, index);
        fill_table(tables, table, scenario->pages);
        if (scenario->blocks > scenario->pages)
            add_blank_blocks(store, table, scenario->blocks);
        tide_table_close(table);
    }
    must(tide_store_flush(store, TIDE_LSN_ALL));
    finish_step(node, 0);

    for (uint32_t index = 1; index <= scenario->relations; index++)
        empty_table(tables, scenario, index);
    testify(tables, PRIMARY_FINISHED);
    finish_step(node, 0);
    return EXIT_FAILURE; /* It is killed before this. */
}

/* ---- The standby ---- */

static void check_witness(tide_tables *tables)
{
    tide_table *witness;
    tide_txn *txn;
    tide_scan *scan;
    const tide_row *row;
    must(tide_table_open(tables, table_id(WITNESS), &witness));
    must(tide_txn_begin(tables, &txn));
    must(tide_scan_begin(txn, witness, &scan));
    uint64_t expected = 0;
    for (; must(tide_scan_next(scan, &row)), row; expected++)
        if (row->bytes != sizeof expected || memcmp(row->data, &expected, sizeof expected) != 0)
            break;
    if (row || expected != TESTIMONY_COUNT)
        die("the promoted standby has the wrong rows, from row %" PRIu64 " on", expected + 1);
    tide_scan_end(scan);
    tide_txn_abort(txn);
    tide_table_close(witness);
}

static void check_emptied(tide_store *store, tide_tables *tables, const struct scenario *scenario)
{
    tide_tables_stats stats;
    tide_tables_get_stats(tables, &stats);
    if (stats.table_count != 1 + (uint64_t)scenario->relations)
        die("the promoted standby has %" PRIu64 " tables, not %u", stats.table_count,
            1 + scenario->relations);
    for (uint32_t index = 1; index <= scenario->relations; index++) {
        tide_table *table;
        uint32_t blocks;
        must(tide_table_open(
            tables, table_id(index + (scenario->is_truncate ? scenario->relations : 0)), &table));
        must(tide_rel_nblocks(tide_table_rel(table), TIDE_FORK_MAIN, &blocks));
        tide_table_close(table);
        tide_rel *old;
        if (blocks || (scenario->is_truncate &&
                       tide_rel_open(tide_store_pool(store), table_id(index), &old) != -ENOENT))
            die("the promoted standby still has pages of table %u", index);
    }
}

static int run_standby(void *argument)
{
    const struct node *node = argument;
    tide_store_options store_options = TIDE_STORE_OPTIONS_INIT;
    store_options.pool = &node->pool;
    tide_standby_options options = TIDE_STANDBY_OPTIONS_INIT;
    options.store = &store_options;
    options.recheck_interval_ms = 0; /* The primary is on this machine. */
    tide_standby *standby;
    must(tide_standby_create(node->primary_dir, node->dir, &options));
    must(tide_standby_open(node->dir, format_text("%s/pg_wal", node->primary_dir), &options,
                           &standby));
    finish_step(node, 0);

    tide_standby_status paused;
    must(tide_standby_wait(standby, TIDE_LSN_ALL, TIDE_WAIT_FOREVER));
    tide_standby_pause(standby);
    must(tide_standby_get_status(standby, &paused));
    finish_step(node, 0);

    must(tide_standby_receive(standby));
    finish_step(node, 0);

    tide_store *store;
    tide_tables *tables;
    must(tide_standby_promote(standby, &store));
    must(tide_tables_open(store, NULL, &tables));
    testify(tables, STANDBY_TOOK_OVER);
    finish_step(node, 0);

    tide_pool_stats stats;
    tide_pool_get_stats(tide_store_pool(store), &stats);
    check_witness(tables);
    check_emptied(store, tables, node->scenario);
    if (node->scenario->is_kept) {
        must(tide_tables_close(tables));
        must(tide_store_close(store));
    }
    finish_step(node, stats.frames_visited - paused.pool.frames_visited);
    return EXIT_FAILURE; /* It is killed before this. */
}

static const char *last_run;

static void replace_last_run(void)
{
    if (last_run)
        remove_tree(last_run);
    last_run = scratch_unique("failover");
    if (mkdir(last_run, 0700) != 0)
        die("cannot make %s: %m", last_run);
}

void keep_last_failover(const char *dir)
{
    if (last_run)
        RUN("mv", "-t", dir, "--", format_text("%s/primary", last_run),
            format_text("%s/standby", last_run));
}

struct takeover fail_over(const struct scenario *scenario, tide_drop_path path)
{
    replace_last_run();
    struct node primary = {.name = "primary",
                           .dir = format_text("%s/primary", last_run),
                           .scenario = scenario,
                           .pool = pool_options_for(PRIMARY_POOL_BYTES)};
    primary.pool.no_sync = primary.pool.sparse_files = true; /* Its work is not timed. */
    struct node standby = {.name = "standby",
                           .dir = format_text("%s/standby", last_run),
                           .primary_dir = primary.dir,
                           .scenario = scenario,
                           .pool = pool_options_for(scenario->pool_bytes)};
    standby.pool.drop_path = path;

    start_node(&primary, run_primary);
    start_node(&standby, run_standby);
    run_step(&primary); /* Fills. */
    run_step(&standby); /* Catches up, and pauses. */
    run_step(&primary); /* Empties. */
    kill_node(&primary);
    run_step(&standby); /* Receives the last of the log. */

    uint64_t start_ns = now_ns();
    run_step(&standby); /* Takes over, and commits. */
    struct takeover takeover = {.ms = (double)(now_ns() - start_ns) / 1e6};

    takeover.frames_visited = run_step(&standby); /* Checks its contents. */
    kill_node(&standby);
    return takeover;
}

const char *scenario_shortage(const struct scenario *scenario, const struct postgres *peer)
{
    /* Each side has its files, and logs each page about three times. */
    uint64_t pages = (uint64_t)scenario->relations * (scenario->pages + 5);
    uint64_t disk_bytes = 8 * pages * PAGE_BYTES + 256 * MIB;
    const char *shortage =
        side_shortage(peer != NULL, pool_options_for(scenario->pool_bytes), pages);
    return shortage ? shortage : bench_shortage(2 * PRIMARY_POOL_BYTES, disk_bytes);
}
