/* What the suites on tables run on: a table of our own, or one that PostgreSQL made. */
#ifndef TIDEPOOL_BENCH_TABLE_SUBJECTS_H
#define TIDEPOOL_BENCH_TABLE_SUBJECTS_H

#include "bench/harness/bench.h"
#include "bench/table/oracle.h"

/* --rows, or else this default; with --quick, far fewer. */
extern const struct cli_option row_options[];
size_t rows_or(size_t default_rows);

struct own_table {
    const char *dir;
    tide_store *store;
    tide_tables *tables;
    tide_table *table;
    tide_row *rows; /* For their TIDs. */
};

/* A new store that never syncs or checkpoints by itself, with an empty table. */
struct own_table own_table_create(uint64_t pool_bytes, uint32_t fillfactor);
/* Replaces the table with an empty one, and checkpoints. */
void own_table_renew(struct own_table *own, uint32_t fillfactor);
/* Creates one, and fills it with rows of zeros. */
struct own_table own_table_load(uint64_t pool_bytes, uint32_t fillfactor, size_t row_count,
                                size_t row_bytes);
void own_table_remove(struct own_table *own);

uint32_t pages_of(tide_rel *rel);

/* A new cluster, stopped, that never syncs and keeps all it is given in memory. */
struct pg_cluster *peer_create(const struct postgres *peer, uint64_t pool_bytes);

/* Opens a stopped cluster, which must then be closed without writing. */
struct oracle *open_peer_files(const struct pg_cluster *cluster, uint64_t pool_bytes);

/* Where PostgreSQL keeps a table or index of this name. */
tide_relid peer_relid(struct pg_session *session, const char *name);

/* Opens a relation and reads all of it into the pool. */
tide_rel *open_cached(tide_pool *pool, tide_relid id);

/* The milliseconds that a query takes, as a client sees them. */
double time_query(struct pg_session *session, const char *query);

#endif
