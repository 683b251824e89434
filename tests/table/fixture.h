/* A store with one table, and rows that are a number followed by bytes that depend on it. */
#ifndef TIDEPOOL_TESTS_TABLE_FIXTURE_H
#define TIDEPOOL_TESTS_TABLE_FIXTURE_H

#include "base/macros.h"
#include "tests/support/harness.h"
#include "tests/support/sim_disk.h"

#include <pthread.h>
#include <tidepool/table.h>

#define TABLE_ID ((tide_relid){TIDE_DEFAULT_TABLESPACE, 5, 7})
#define NO_ROW   (-1)

/* Set any of the settings, then open it. */
extern struct database {
    const char *dir; /* NULL: on the simulated disk. */
    size_t frames;
    tide_tables_options options;
    tide_table_options table_options;

    struct sim_disk *disk;
    tide_store *store;
    tide_tables *tables;
    tide_table *table;
} db;

/* Makes the table if it is absent. */
void db_open(void);
void db_close(void);
/* Cuts the power, keeps what the seed decides, and opens it again. */
void db_crash(uint64_t seed);
/* Closes it and frees the disk. */
void db_finish(void);

tide_txn *begin(void);
void commit(tide_txn *txn);

/* `bytes` is at least 8. */
void make_row(uint8_t *row, int64_t value, size_t bytes);
int64_t value_of(const void *row, size_t bytes);

tide_tid insert(tide_txn *txn, int64_t value, size_t bytes);
int update(tide_txn *txn, tide_tid *tid, int64_t value, size_t bytes, unsigned flags);
int64_t fetch(tide_txn *txn, tide_tid tid); /* Or NO_ROW. */

/* Each of these is a transaction. Rows get the values from 0 on; `tids` may be NULL. */
void load(size_t count, size_t bytes, tide_tid *tids);
void delete_each(const tide_tid *tids, size_t count, size_t step);
size_t count_rows(void);

uint32_t table_pages(void);
bool same_tid(tide_tid left, tide_tid right);

/* Vacuums with the index below, and freezes all it can if asked to. */
tide_vacuum_options vacuum_options(bool should_freeze);
tide_vacuum_stats vacuum(bool should_freeze);

/* An index that knows only which TIDs it has. Adding one that it has fails the test: the slot was
 * reused too soon. The calls above add to it. */
void index_add(tide_tid tid);
void index_clear(void);
size_t index_size(void);
int index_remove(void *context, const tide_tids *dead, tide_vacuum_run *run);

#endif
