/* `tidepool bench vacuum`: a whole vacuum of a cached table with one B-tree index. */
#include "bench/table/subjects.h"

#define BYTES_PER_ROW  110 /* Of a table and its index, at most. */
#define LOGGED_PERCENT 10
#define PRIME          2147483647

static const unsigned dead_percents[] = {1, 10, 50};

static const struct shape {
    const char *name;
    const char *columns, *indexed; /* In SQL, from a row's number x. */
    size_t row_bytes, key_bytes;
    bool is_scattered;
} shapes[] = {
    {"ascending integers", "x as id", "id", 4, 8, false},
    {"scattered UUIDs", "x as id, md5(x::text)::uuid as token", "token", 20, 16, true},
};

struct contest {
    const struct shape *shape;
    struct table *table;
    bool is_logged;
    size_t rows;
    uint64_t pool_bytes;
    unsigned dead_percent;
};

static const char *case_name(const struct contest *contest)
{
    return format_text("%s, %u%% dead%s", contest->shape->name, contest->dead_percent,
                       contest->is_logged ? ", logged" : "");
}

static struct cell *cell_of(const struct contest *contest, const char *subject)
{
    return bench_cell(contest->table, case_name(contest), subject);
}

/* A choice without pattern, which SQL can make too. */
static bool is_doomed(const struct contest *contest, uint64_t id)
{
    return (id * id + bench.seed % PRIME) % PRIME * 48271 % PRIME % 100 < contest->dead_percent;
}

static const char *doomed_in_sql(const struct contest *contest)
{
    return format_text("(id::int8 * id + %" PRIu64 ") %% %d * 48271 %% %d %% 100 < %u",
                       bench.seed % PRIME, PRIME, PRIME, contest->dead_percent);
}

static uint64_t count_doomed(const struct contest *contest)
{
    uint64_t count = 0;
    for (uint64_t id = 1; id <= contest->rows; id++)
        count += is_doomed(contest, id);
    return count;
}

static void check_result(const struct contest *contest, const char *subject, bool is_right)
{
    if (!is_right)
        die("with %s, %s did not remove exactly the dead rows and their index entries",
            case_name(contest), subject);
}

/* `oracle` is NULL for a table of our own. */
static void time_our_vacuum(const struct contest *contest, struct oracle *oracle, tide_rel *heap,
                            tide_table *table, tide_pg_btree *btree)
{
    tide_index index = {tide_pg_btree_remove, btree};
    tide_vacuum_options options = TIDE_VACUUM_OPTIONS_INIT;
    options.indexes = &index;
    options.index_count = 1;
    options.budget_bytes = GIB;
    tide_vacuum_stats stats;
    uint64_t start = now_ns();
    must(oracle ? oracle_vacuum(oracle, heap, 3, &options, &stats)
                : tide_vacuum(table, &options, &stats));
    must(oracle ? 0 : tide_store_flush(btree->store, TIDE_LSN_ALL));
    cell_add(cell_of(contest, "tidepool"), (double)(now_ns() - start) / 1e6);
    uint64_t doomed = count_doomed(contest);
    check_result(contest, "tidepool", stats.tids_freed == doomed && btree->tids_removed == doomed);
}

/* ---- Our own table, with leaves in PostgreSQL's format. Vacuum reads no other index page. ---- */

#define BTREE_MAGIC      0x053162
#define LEAF_SPARE_BYTES (PAGE_BYTES / 10)

struct btree_special {
    uint32_t left, right, level;
    uint16_t is_leaf, vacuum_cycle;
};

static void *add_index_page(tide_rel *index, tide_buf *buf, bool is_leaf)
{
    must(tide_buf_get(index, TIDE_FORK_MAIN, pages_of(index),
                      TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, buf));
    must(tide_page_init(buf->page, sizeof(struct btree_special)));
    struct btree_special special = {.is_leaf = is_leaf};
    memcpy((char *)buf->page + PAGE_BYTES - sizeof special, &special, sizeof special);
    tide_buf_mark_dirty(buf);
    return tide_page_head(buf->page) + 1;
}

static tide_rel *make_own_index(const struct contest *contest, const struct own_table *own)
{
    uint32_t *order = allocate(contest->rows, sizeof *order);
    uint64_t seed = bench.seed;
    if (contest->shape->is_scattered)
        rng_permutation(&seed, order, (uint32_t)contest->rows);
    tide_rel *index;
    tide_buf buf;
    must(tide_rel_create(tide_store_pool(own->store), (tide_relid){TIDE_DEFAULT_TABLESPACE, 1, 2},
                         &index));
    *(uint32_t *)add_index_page(index, &buf, false) = BTREE_MAGIC;
    size_t bytes = 8 + contest->shape->key_bytes;
    for (size_t i = 0; i < contest->rows; i++) {
        if (i == 0 || tide_page_free_space(buf.page, 1) < LEAF_SPARE_BYTES + bytes) {
            tide_buf_release(&buf);
            (void)add_index_page(index, &buf, true);
        }
        tide_tid tid = own->rows[contest->shape->is_scattered ? order[i] : i].tid;
        uint16_t entry[12] = {(uint16_t)(tid.block >> 16), (uint16_t)tid.block, tid.offset,
                              (uint16_t)bytes};
        must(tide_page_add(buf.page, TIDE_ANY_SLOT, entry, bytes, 0, NULL));
    }
    tide_buf_release(&buf);
    free(order);
    return index;
}

static void try_own_table(const struct contest *contest)
{
    struct own_table own =
        own_table_load(contest->pool_bytes, 100, contest->rows, contest->shape->row_bytes);
    tide_pg_btree btree = {own.store, make_own_index(contest, &own), 0};
    tide_txn *txn;
    must(tide_txn_begin(own.tables, &txn));
    for (size_t i = 0; i < contest->rows; i++) {
        if (is_doomed(contest, i + 1))
            must(tide_row_delete(txn, own.table, own.rows[i].tid));
    }
    must(tide_txn_commit(txn, 0));
    must(tide_pool_checkpoint(tide_store_pool(own.store)));
    time_our_vacuum(contest, NULL, NULL, own.table, &btree);
    own_table_remove(&own);
}

/* ---- PostgreSQL's table ---- */

struct peer_table {
    struct pg_cluster *cluster; /* Stopped. */
    tide_relid heap, index;
};

static void run_script(struct peer_table *table, const char *script)
{
    pg_start(table->cluster);
    struct pg_session *session = pg_connect(table->cluster);
    pg_query(session, "%s", script);
    table->heap = peer_relid(session, "t");
    table->index = peer_relid(session, "i");
    pg_disconnect(session);
    pg_stop(table->cluster);
}

static struct peer_table make_peer_table(const struct contest *contest, const struct postgres *peer)
{
    struct peer_table table = {.cluster = peer_create(peer, contest->pool_bytes)};
    run_script(&table, format_text("create extension pg_prewarm;"
                                   "create %s table t as select %s from generate_series(1, %zu) x;"
                                   "create index i on t (%s)",
                                   contest->is_logged ? "" : "unlogged", contest->shape->columns,
                                   contest->rows, contest->shape->indexed));
    return table;
}

static void time_peer_vacuum(const struct contest *contest, const struct peer_table *table)
{
    struct pg_cluster *copy = pg_copy(table->cluster, scratch_file("vacuumed"));
    const char *label = copy->postgres->label;
    pg_start(copy);
    struct pg_session *session = pg_connect(copy);
    pg_query(session, "select pg_prewarm('t'), pg_prewarm('i')");
    cell_add(cell_of(contest, label), time_query(session, "vacuum (index_cleanup on) t"));
    double right_counts = pg_number(
        session,
        "select count(*) from pg_class where relname in ('t', 'i') and reltuples = %zu::real",
        contest->rows - count_doomed(contest));
    check_result(contest, label, right_counts == 2);
    pg_disconnect(session);
    pg_crash(copy);
    remove_tree(copy->dir);
}

static void time_oracle_vacuum(const struct contest *contest, const struct peer_table *table)
{
    struct pg_cluster *copy = pg_copy(table->cluster, scratch_file("vacuumed"));
    struct oracle *oracle = open_peer_files(copy, contest->pool_bytes);
    tide_rel *heap = open_cached(oracle_pool(oracle), table->heap);
    tide_pg_btree btree = {NULL, open_cached(oracle_pool(oracle), table->index), 0};
    time_our_vacuum(contest, oracle, heap, NULL, &btree);
    must(oracle_close(oracle, true));
    remove_tree(copy->dir);
}

/* `full` is made when first needed, and serves each share of dead rows. */
static void try_peer(const struct contest *contest, const struct postgres *peer,
                     struct peer_table *full)
{
    if (!full->cluster)
        *full = make_peer_table(contest, peer);
    struct peer_table table = {.cluster = pg_copy(full->cluster, scratch_file("deleted"))};
    run_script(&table, format_text("delete from t where %s", doomed_in_sql(contest)));
    for (unsigned run = 0; run < bench_runs(3); run++) {
        if (!contest->is_logged && peer->major == PG_FORMAT_MAJOR)
            time_oracle_vacuum(contest, &table);
        time_peer_vacuum(contest, &table);
    }
    remove_tree(table.cluster->dir);
}

/* ---- The suite ---- */

static void run_shape(struct contest contest)
{
    struct peer_table full[LENGTH_OF(bench.peers)] = {0};
    const char *shortage = bench_shortage(2 * contest.pool_bytes, 4 * contest.pool_bytes);
    for (size_t i = 0; i < LENGTH_OF(dead_percents); i++) {
        contest.dead_percent = dead_percents[i];
        /* With a peer, most of the time goes into making its tables, so one logged case must do. */
        bool is_left_out = contest.is_logged
                               ? bench.peer_count > 0 && dead_percents[i] != LOGGED_PERCENT
                               : bench.peer_count == 0;
        if (is_left_out || !bench_wants(case_name(&contest)))
            continue;
        if (shortage) {
            cell_skip(cell_of(&contest, "tidepool"), shortage);
            continue;
        }
        progress("vacuum: %s", case_name(&contest));
        for (unsigned run = 0; contest.is_logged && run < bench_runs(3); run++)
            try_own_table(&contest);
        for (size_t peer = 0; peer < bench.peer_count; peer++)
            try_peer(&contest, bench.peers[peer], &full[peer]);
    }
    for (size_t peer = 0; peer < bench.peer_count; peer++) {
        if (full[peer].cluster)
            remove_tree(full[peer].cluster->dir);
    }
}

static int run_vacuum(const char *const *operands)
{
    (void)operands;
    struct contest contest = {.rows = rows_or(10000000)};
    contest.pool_bytes = 16 * MIB + contest.rows * BYTES_PER_ROW;
    const char *rows = format_count(contest.rows);
    struct table *tables[] = {
        bench_table("ms", "Vacuum of the same unlogged table of %s rows, made by PostgreSQL", rows),
        bench_table("ms", "Vacuum of each side's own logged table of %s rows", rows),
    };
    table_note(tables[1], "It follows a checkpoint, so each page is logged whole. Nothing syncs.");
    for (size_t i = 0; i < LENGTH_OF(tables); i++) {
        table_note(tables[i],
                   "One thread, with the table and index cached. Tidepool leaves emptied "
                   "B-tree leaves in place, where PostgreSQL would unlink them.");
        contest.table = tables[i];
        contest.is_logged = i == 1;
        for (contest.shape = shapes; contest.shape < shapes + LENGTH_OF(shapes); contest.shape++)
            run_shape(contest);
    }
    return 0;
}

SUITE(vacuum, .summary = "Vacuum a table and its B-tree index", .options = {row_options},
      .run = run_vacuum)
