/* The B+tree example as a table's index, with writers, vacuum and power cuts at once. An entry that
 * vacuum missed would lead, once its slot is reused, to a row with another key. */
#include "docs/examples/btree/index.h"
#include "tests/examples/crashes.h"
#include "tests/support/task.h"

#include <string.h>

#define WRITERS      2
#define KEYS         400 /* Of each writer. */
#define ROWS_PER_TXN 8
#define KEY_WORDS    50 /* Keys are padded, so that the tree has many leaves. */

struct row {
    uint32_t key, version;
    char padding[300];
};

static struct sim_disk *disk;
static tide_store *store;
static tide_tables *tables;
static tide_table *table;
static struct btree tree;
static _Atomic uint64_t tids_freed, index_passes;

/* A key's version, or 0 if it has no row. */
static struct writer {
    uint32_t first_key, last_version;
    struct random dice;
    uint32_t acknowledged[KEYS], attempted[KEYS];
} writers[WRITERS];

struct lookup {
    tide_txn *txn;
    uint32_t key, version; /* The version stays 0 if no row is visible. */
    tide_tid tid;
    uint32_t entries;
};

static int fetch_row(void *pointer, tide_tid tid)
{
    struct lookup *lookup = pointer;
    struct row row;
    size_t bytes;
    lookup->entries++;
    int error = tide_row_fetch(lookup->txn, table, tid, &row, sizeof row, &bytes);
    if (error)
        return error == -ENOENT ? 0 : error;
    EXPECT_EQUAL(row.key, lookup->key);
    EXPECT_EQUAL(lookup->version, 0);
    lookup->version = row.version;
    lookup->tid = tid;
    return 0;
}

static int look_up(struct lookup *lookup)
{
    uint32_t key[KEY_WORDS] = {lookup->key};
    return index_find(&tree, (struct bytes){key, sizeof key}, fetch_row, lookup);
}

static int change_row(struct writer *writer, tide_txn *txn)
{
    uint32_t index = random_below(&writer->dice, KEYS);
    struct lookup found = {.txn = txn, .key = writer->first_key + index};
    int error = look_up(&found);
    if (error)
        return error;
    EXPECT_EQUAL(found.version, writer->attempted[index]);
    if (found.version && random_below(&writer->dice, 2)) {
        writer->attempted[index] = 0;
        return tide_row_delete(txn, table, found.tid);
    }

    struct row row = {found.key, ++writer->last_version, ""};
    writer->attempted[index] = row.version;
    tide_tid tid = found.tid;
    error = found.version
                ? tide_row_update(txn, table, &tid, &row, sizeof row, TIDE_UPDATE_SAME_KEYS)
                : tide_row_insert(txn, table, &row, sizeof row, &tid);
    if (error || (tid.block == found.tid.block && tid.offset == found.tid.offset))
        return error;
    uint32_t key[KEY_WORDS] = {row.key};
    return index_add(&tree, (struct bytes){key, sizeof key}, tid);
}

static int run_transaction(struct writer *writer)
{
    tide_txn *txn = NULL;
    int error = tide_txn_begin(tables, &txn);
    for (int i = 0; i < ROWS_PER_TXN && !error; i++)
        error = change_row(writer, txn);
    if (error || random_below(&writer->dice, 8) == 0) {
        tide_txn_abort(txn);
        memcpy(writer->attempted, writer->acknowledged, sizeof writer->attempted);
    } else if (!(error = tide_txn_commit(txn, 0))) {
        memcpy(writer->acknowledged, writer->attempted, sizeof writer->attempted);
    }
    return error;
}

static int vacuum(void)
{
    tide_index index = index_for_vacuum(&tree);
    tide_vacuum_options options = TIDE_VACUUM_OPTIONS_INIT;
    options.indexes = &index;
    options.index_count = 1;
    options.budget_bytes = 1; /* A pass for each page. */
    tide_vacuum_stats stats;
    int error = tide_vacuum(table, &options, &stats);
    if (!error) {
        tids_freed += stats.tids_freed;
        index_passes += stats.index_passes;
    }
    return error;
}

/* The first writer also vacuums, while the other goes on. */
static int write_until_the_cut(void *writer)
{
    int error = 0;
    for (int step = 1; !error; step++)
        error = writer == writers && step % 4 == 0 ? vacuum() : run_transaction(writer);
    return sim_disk_has_power(disk) ? error : 0;
}

static void abandon_all(void)
{
    btree_close(&tree);
    EXPECT_OK(tide_tables_close(tables));
    EXPECT_OK(tide_store_abandon(store));
}

static int open_all(void)
{
    const tide_relid table_id = {TIDE_DEFAULT_TABLESPACE, 1, 100};
    tide_pool_options pool_options = TIDE_POOL_OPTIONS_INIT;
    pool_options.io = sim_disk_io(disk);
    pool_options.frames = 96;
    tide_store_options options = TIDE_STORE_OPTIONS_INIT;
    options.pool = &pool_options;
    options.log_segment_bytes = 1 << 20;
    int error = tide_store_open("/store", &options, &store);
    if (error)
        return error;
    tables = NULL;
    error = tide_tables_open(store, NULL, &tables);
    if (!error && (error = tide_table_open(tables, table_id, &table)) == -ENOENT)
        error = tide_table_create(tables, table_id, NULL, &table);
    if (!error)
        error = btree_open(store, (tide_relid){TIDE_DEFAULT_TABLESPACE, 1, 101}, &tree);
    if (error)
        abandon_all();
    return error;
}

/* Returns how many index entries lead to no row. */
static uint32_t check_rows(void)
{
    uint32_t dead_entries = 0;
    tide_txn *txn;
    EXPECT_OK(tide_txn_begin(tables, &txn));
    for (struct writer *writer = writers; writer < writers + WRITERS; writer++) {
        uint32_t found[KEYS];
        for (uint32_t index = 0; index < KEYS; index++) {
            struct lookup lookup = {.txn = txn, .key = writer->first_key + index};
            EXPECT_OK(look_up(&lookup));
            found[index] = lookup.version;
            dead_entries += lookup.entries - (lookup.version != 0);
        }
        EXPECT(memcmp(found, writer->acknowledged, sizeof found) == 0 ||
               memcmp(found, writer->attempted, sizeof found) == 0);
        memcpy(writer->acknowledged, found, sizeof found);
        memcpy(writer->attempted, found, sizeof found);
    }
    tide_txn_abort(txn);
    return dead_entries;
}

/* TIDEPOOL_CRASHES sets the number of power cuts. */
TEST(vacuum_keeps_the_btree_index_true_through_power_cuts)
{
    disk = sim_disk_create();
    struct crashes crashes = {
        .disk = disk, .dice = random_stream(0), .open = open_all, .abandon = abandon_all};
    for (uint32_t i = 0; i < WRITERS; i++)
        writers[i] = (struct writer){.first_key = i * KEYS, .dice = random_stream(1 + i)};

    while (crashes.power_cuts < test_count_from("TIDEPOOL_CRASHES", 30)) {
        recover_through_cuts(&crashes);
        check_rows();
        cut_within(&crashes, 200);
        struct task *tasks[WRITERS];
        for (int i = 0; i < WRITERS; i++)
            tasks[i] = task_start(write_until_the_cut, &writers[i]);
        for (int i = 0; i < WRITERS; i++)
            EXPECT_OK(task_finish(tasks[i]));
        abandon_all();
        restart(&crashes);
    }

    EXPECT_OK(open_all());
    check_rows();
    for (int i = 0; i < 20; i++)
        EXPECT_OK(run_transaction(writers));
    EXPECT(check_rows() > 0);
    EXPECT_OK(vacuum());
    EXPECT_EQUAL(check_rows(), 0);
    EXPECT(tids_freed > 200 && index_passes > 20);
    abandon_all();
}
