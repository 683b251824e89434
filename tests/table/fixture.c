#include "tests/table/fixture.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define INDEX_BLOCKS 8192

struct database db = {
    .frames = 256,
    .options = TIDE_TABLES_OPTIONS_INIT,
    .table_options = TIDE_TABLE_OPTIONS_INIT,
};

static atomic_bool indexed[INDEX_BLOCKS][TIDE_HEAP_MAX_SLOTS + 1];
static atomic_size_t indexed_count;

void db_open(void)
{
    tide_pool_options pool = TIDE_POOL_OPTIONS_INIT;
    pool.frames = db.frames;
    pool.no_sync = db.dir != NULL;
    if (!db.dir) {
        db.disk = db.disk ?: sim_disk_create();
        pool.io = sim_disk_io(db.disk);
    }
    tide_store_options options = TIDE_STORE_OPTIONS_INIT;
    options.pool = &pool;
    options.log_segment_bytes = 1 << 20;
    EXPECT_OK(tide_store_open(db.dir ?: "/db", &options, &db.store));
    EXPECT_OK(tide_tables_open(db.store, &db.options, &db.tables));
    if (tide_table_open(db.tables, TABLE_ID, &db.table) != 0)
        EXPECT_OK(tide_table_create(db.tables, TABLE_ID, &db.table_options, &db.table));
}

void db_close(void)
{
    EXPECT_OK(tide_tables_close(db.tables));
    EXPECT_OK(tide_store_close(db.store));
}

void db_crash(uint64_t seed)
{
    sim_disk_cut_power(db.disk);
    EXPECT_OK(tide_tables_close(db.tables));
    EXPECT_OK(tide_store_abandon(db.store));
    sim_disk_restart(db.disk, seed);
    db_open();
}

void db_finish(void)
{
    db_close();
    if (db.disk)
        sim_disk_destroy(db.disk);
}

tide_txn *begin(void)
{
    tide_txn *txn;
    EXPECT_OK(tide_txn_begin(db.tables, &txn));
    return txn;
}

void commit(tide_txn *txn)
{
    EXPECT_OK(tide_txn_commit(txn, 0));
}

/* Only the ends depend on the value, so that an update shares bytes with the old version. */
static uint8_t filler(int64_t value, size_t at, size_t bytes)
{
    return (uint8_t)(at + 1 == bytes && value % 2 ? (size_t)value : at);
}

void make_row(uint8_t *row, int64_t value, size_t bytes)
{
    uint64_t big_endian = __builtin_bswap64((uint64_t)value);
    memcpy(row, &big_endian, sizeof big_endian);
    for (size_t at = sizeof value; at < bytes; at++)
        row[at] = filler(value, at, bytes);
}

int64_t value_of(const void *row, size_t bytes)
{
    uint64_t big_endian;
    EXPECT(bytes >= sizeof big_endian);
    memcpy(&big_endian, row, sizeof big_endian);
    int64_t value = (int64_t)__builtin_bswap64(big_endian);
    for (size_t at = sizeof value; at < bytes; at++)
        EXPECT(((const uint8_t *)row)[at] == filler(value, at, bytes));
    return value;
}

tide_tid insert(tide_txn *txn, int64_t value, size_t bytes)
{
    uint8_t row[TIDE_MAX_ROW_BYTES];
    make_row(row, value, bytes);
    tide_tid tid;
    EXPECT_OK(tide_row_insert(txn, db.table, row, bytes, &tid));
    index_add(tid);
    return tid;
}

int update(tide_txn *txn, tide_tid *tid, int64_t value, size_t bytes, unsigned flags)
{
    uint8_t row[TIDE_MAX_ROW_BYTES];
    make_row(row, value, bytes);
    tide_tid old = *tid;
    int error = tide_row_update(txn, db.table, tid, row, bytes, flags);
    if (!same_tid(old, *tid))
        index_add(*tid);
    return error;
}

int64_t fetch(tide_txn *txn, tide_tid tid)
{
    uint8_t row[TIDE_MAX_ROW_BYTES];
    size_t bytes;
    int error = tide_row_fetch(txn, db.table, tid, row, sizeof row, &bytes);
    if (error == -ENOENT)
        return NO_ROW;
    EXPECT_OK(error);
    return value_of(row, bytes);
}

void load(size_t count, size_t bytes, tide_tid *tids)
{
    uint8_t *data = malloc(count * bytes);
    tide_row *rows = calloc(count, sizeof *rows);
    EXPECT(data && rows);
    for (size_t i = 0; i < count; i++) {
        make_row(data + i * bytes, (int64_t)i, bytes);
        rows[i] = (tide_row){.data = data + i * bytes, .bytes = bytes};
    }
    tide_txn *txn = begin();
    EXPECT_OK(tide_row_insert_many(txn, db.table, rows, count));
    for (size_t i = 0; i < count; i++) {
        index_add(rows[i].tid);
        if (tids)
            tids[i] = rows[i].tid;
    }
    commit(txn);
    free(rows);
    free(data);
}

void delete_each(const tide_tid *tids, size_t count, size_t step)
{
    tide_txn *txn = begin();
    for (size_t i = 0; i < count; i += step)
        EXPECT_OK(tide_row_delete(txn, db.table, tids[i]));
    commit(txn);
}

size_t count_rows(void)
{
    tide_txn *txn = begin();
    tide_scan *scan;
    EXPECT_OK(tide_scan_begin(txn, db.table, &scan));
    for (size_t count = 0;; count++) {
        const tide_row *row;
        EXPECT_OK(tide_scan_next(scan, &row));
        if (!row) {
            tide_scan_end(scan);
            commit(txn);
            return count;
        }
    }
}

uint32_t table_pages(void)
{
    uint32_t nblocks;
    EXPECT_OK(tide_rel_nblocks(tide_table_rel(db.table), TIDE_FORK_MAIN, &nblocks));
    return nblocks;
}

bool same_tid(tide_tid left, tide_tid right)
{
    return left.block == right.block && left.offset == right.offset;
}

tide_vacuum_options vacuum_options(bool should_freeze)
{
    static const tide_index index = {index_remove, NULL};
    tide_vacuum_options options = TIDE_VACUUM_OPTIONS_INIT;
    options.indexes = &index;
    options.index_count = 1;
    if (should_freeze)
        options.freeze_min_age = options.freeze_table_age = 0;
    return options;
}

tide_vacuum_stats vacuum(bool should_freeze)
{
    tide_vacuum_options options = vacuum_options(should_freeze);
    tide_vacuum_stats stats;
    EXPECT_OK(tide_vacuum(db.table, &options, &stats));
    return stats;
}

void index_add(tide_tid tid)
{
    EXPECT(tid.block < INDEX_BLOCKS);
    if (atomic_exchange(&indexed[tid.block][tid.offset], true))
        FAIL("(%u,%u) was reused while the index had it", tid.block, tid.offset);
    indexed_count++;
}

void index_clear(void)
{
    memset((void *)indexed, 0, sizeof indexed);
    indexed_count = 0;
}

size_t index_size(void)
{
    return indexed_count;
}

int index_remove(void *context, const tide_tids *dead, tide_vacuum_run *run)
{
    (void)context;
    for (tide_tids_walk walk = TIDE_TIDS_WALK_INIT; tide_tids_next(dead, &walk);) {
        for (uint32_t i = 0; i < walk.count; i++)
            indexed_count -= atomic_exchange(&indexed[walk.block][walk.offsets[i]], false);
    }
    return tide_vacuum_poll(run);
}
