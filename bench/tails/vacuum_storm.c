/* Fetches of a table's rows, beside vacuums that have work on each of its pages. */
#include "bench/table/subjects.h"
#include "bench/tails/tails.h"

#define ROW_BYTES          48
#define POOL_BYTES_PER_ROW 320  /* So the table takes a quarter of the pool. */
#define CHURN_STEP         16   /* One row in so many is replaced before each vacuum. */
#define FETCHES_PER_TXN    4096 /* Too rare to show in a percentile. */

struct vacuum_scene {
    struct scene scene;
    struct own_table own;
    uint32_t row_count;
    _Alignas(64) tide_txn *reader;
    uint32_t fetches;
};

static void fetch_row(struct scene *scene, uint64_t *rng)
{
    struct vacuum_scene *vacuum = (struct vacuum_scene *)scene;
    if (vacuum->fetches++ % FETCHES_PER_TXN == 0) {
        tide_txn_abort(vacuum->reader);
        must(tide_txn_begin(vacuum->own.tables, &vacuum->reader));
    }
    uint32_t index = rng_below(rng, vacuum->row_count / 2) * 2 + 1; /* These are never replaced. */
    char row[ROW_BYTES];
    size_t bytes;
    must(tide_row_fetch(vacuum->reader, vacuum->own.table, vacuum->own.rows[index].tid, row,
                        sizeof row, &bytes));
}

static void replace_and_vacuum(struct scene *scene)
{
    struct vacuum_scene *vacuum = (struct vacuum_scene *)scene;
    const struct own_table *own = &vacuum->own;
    scene->is_preparing = true;
    tide_txn *txn;
    must(tide_txn_begin(own->tables, &txn));
    for (tide_row *row = own->rows; row < own->rows + vacuum->row_count; row += CHURN_STEP)
        must(tide_row_update(txn, own->table, &row->tid, row->data, row->bytes, 0));
    must(tide_txn_commit(txn, 0));
    scene->is_preparing = false;
    must(tide_vacuum(own->table, NULL, NULL));
}

void time_vacuum_storm(struct table *table, uint64_t pool_bytes)
{
    const char *name = "fetches, beside vacuums";
    tide_pool_options pool = pool_options_for(pool_bytes);
    if (!can_time_tails(table, name, &pool))
        return;
    uint32_t row_count = (uint32_t)MIN(pool_bytes / POOL_BYTES_PER_ROW, UINT32_MAX);
    row_count -= row_count % CHURN_STEP;
    struct vacuum_scene vacuum = {.scene = {.read = fetch_row, .disturb = replace_and_vacuum},
                                  .own = own_table_load(pool_bytes, 85, row_count, ROW_BYTES),
                                  .row_count = row_count};
    time_tails(table, name, &vacuum.scene);
    tide_txn_abort(vacuum.reader);
    own_table_remove(&vacuum.own);
}
