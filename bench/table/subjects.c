#include "bench/table/subjects.h"

#define QUICK_ROWS 30000

static uint64_t rows_option;

const struct cli_option row_options[] = {
    {"rows", "N", "Rows in the table (default: 500000; 221000 to prune, 10000000 to vacuum)",
     parse_count, &rows_option},
    {0},
};

size_t rows_or(size_t default_rows)
{
    return rows_option ?: bench.is_quick ? QUICK_ROWS : default_rows;
}

static void create_table(struct own_table *own, uint32_t fillfactor)
{
    tide_table_options options = TIDE_TABLE_OPTIONS_INIT;
    options.fillfactor = fillfactor;
    must(tide_table_create(own->tables, (tide_relid){TIDE_DEFAULT_TABLESPACE, 1, 1}, &options,
                           &own->table));
}

struct own_table own_table_create(uint64_t pool_bytes, uint32_t fillfactor)
{
    struct own_table own = {.dir = scratch_file("store")};
    tide_pool_options pool = pool_options_for(pool_bytes);
    pool.no_sync = pool.no_background_writer = true;
    tide_store_options options = TIDE_STORE_OPTIONS_INIT;
    options.pool = &pool;
    options.checkpoint_log_bytes = options.checkpoint_interval_ms = 0;
    must(tide_store_open(own.dir, &options, &own.store));
    must(tide_tables_open(own.store, NULL, &own.tables));
    create_table(&own, fillfactor);
    return own;
}

void own_table_renew(struct own_table *own, uint32_t fillfactor)
{
    must(tide_table_drop(own->table));
    tide_table_close(own->table);
    create_table(own, fillfactor);
    must(tide_pool_checkpoint(tide_store_pool(own->store)));
}

struct own_table own_table_load(uint64_t pool_bytes, uint32_t fillfactor, size_t row_count,
                                size_t row_bytes)
{
    static const char zeros[TIDE_MAX_ROW_BYTES];
    struct own_table own = own_table_create(pool_bytes, fillfactor);
    own.rows = allocate(row_count, sizeof *own.rows);
    for (size_t i = 0; i < row_count; i++)
        own.rows[i] = (tide_row){.data = zeros, .bytes = row_bytes};
    tide_txn *txn;
    must(tide_txn_begin(own.tables, &txn));
    must(tide_row_insert_many(txn, own.table, own.rows, row_count));
    must(tide_txn_commit(txn, 0));
    return own;
}

void own_table_remove(struct own_table *own)
{
    must(tide_tables_close(own->tables));
    must(tide_store_abandon(own->store));
    remove_tree(own->dir);
    free(own->rows);
}

uint32_t pages_of(tide_rel *rel)
{
    uint32_t nblocks;
    must(tide_rel_nblocks(rel, TIDE_FORK_MAIN, &nblocks));
    return nblocks;
}

struct pg_cluster *peer_create(const struct postgres *peer, uint64_t pool_bytes)
{
    static unsigned count;
    struct pg_cluster *cluster = pg_create(peer, scratch_file("table-peer-%u", count++), NULL);
    pg_set(cluster, "shared_buffers=%" PRIu64 "kB", pool_bytes / KIB);
    const char *const settings[] = {
        "fsync=off",         "maintenance_work_mem=1GB", "max_parallel_workers_per_gather=0",
        "wal_level=minimal", "max_wal_senders=0",        "max_wal_size=100GB",
        "wal_init_zero=off", "bgwriter_lru_maxpages=0",  "max_prepared_transactions=1",
        "jit=off",
    };
    for (size_t i = 0; i < LENGTH_OF(settings); i++)
        pg_set(cluster, "%s", settings[i]);
    write_file(format_text("%s/" ORACLE_MARKER, cluster->dir), "", 0);
    return cluster;
}

struct oracle *open_peer_files(const struct pg_cluster *cluster, uint64_t pool_bytes)
{
    struct oracle *oracle;
    must(oracle_open(cluster->dir, pool_bytes / PAGE_BYTES, &oracle));
    return oracle;
}

tide_relid peer_relid(struct pg_session *session, const char *name)
{
    double database =
        pg_number(session, "select oid from pg_database where datname = current_database()");
    double number = pg_number(session, "select pg_relation_filenode(%s)", quote_text(name));
    return (tide_relid){TIDE_DEFAULT_TABLESPACE, (uint32_t)database, (uint32_t)number};
}

tide_rel *open_cached(tide_pool *pool, tide_relid id)
{
    tide_rel *rel;
    must(tide_rel_open(pool, id, &rel));
    for (uint32_t block = 0, nblocks = pages_of(rel); block < nblocks; block++) {
        tide_buf buf;
        must(tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_PIN, &buf));
        tide_buf_release(&buf);
    }
    return rel;
}

double time_query(struct pg_session *session, const char *query)
{
    uint64_t start = now_ns();
    pg_query(session, "%s", query);
    return (double)(now_ns() - start) / 1e6;
}
