/* Any page as a table's first, under the calls of table.h. The tail is a list of steps. */
#include "access/heap_format.h"
#include "table/tables.h"
#include "tests/fuzz/disk.h"
#include "tests/fuzz/fixtures.h"

#define MAX_STEPS 32

enum step_kind {
    STEP_SCAN,
    STEP_FETCH,
    STEP_INSERT,
    STEP_UPDATE,
    STEP_HOT_UPDATE,
    STEP_DELETE,
    STEP_COMMIT,
    STEP_VACUUM,
    STEP_KINDS,
};

struct step {
    uint8_t kind, size;
    uint16_t slot;
};

static int scan_rows(tide_txn *txn, tide_table *table)
{
    tide_scan *scan = NULL;
    int error = tide_scan_begin(txn, table, &scan);
    for (const tide_row *row; !error && !(error = tide_scan_next(scan, &row)) && row;)
        free(exact_copy(row->data, row->bytes));
    tide_scan_end(scan);
    return error;
}

static int forget_nothing(void *context, const tide_tids *dead, tide_vacuum_run *run)
{
    (void)context, (void)dead;
    return tide_vacuum_poll(run);
}

static int vacuum(tide_table *table, unsigned choices)
{
    tide_vacuum_options options = TIDE_VACUUM_OPTIONS_INIT;
    options.indexes = &(tide_index){forget_nothing, NULL};
    options.index_count = choices & 1;
    options.budget_bytes = 64 * KIB;
    if (choices & 2)
        options.freeze_min_age = options.freeze_table_age = 0;
    return tide_vacuum(table, &options, NULL);
}

static int take_step(tide_table *table, tide_txn **txn, struct step step)
{
    static const uint8_t new_row[TIDE_MAX_ROW_BYTES];
    uint8_t row[TIDE_MAX_ROW_BYTES];
    size_t bytes = (size_t)step.size * step.size / 8;
    tide_tid tid = {0, step.slot};
    switch (step.kind % STEP_KINDS) {
    case STEP_SCAN:
        return scan_rows(*txn, table);
    case STEP_FETCH:
        return tide_row_fetch(*txn, table, tid, row, sizeof row, &bytes);
    case STEP_INSERT:
        return tide_row_insert(*txn, table, new_row, bytes, NULL);
    case STEP_UPDATE:
        return tide_row_update(*txn, table, &tid, new_row, bytes, 0);
    case STEP_HOT_UPDATE:
        return tide_row_update(*txn, table, &tid, new_row, bytes, TIDE_UPDATE_SAME_KEYS);
    case STEP_DELETE:
        return tide_row_delete(*txn, table, tid);
    case STEP_COMMIT:
        EXPECT_OK(tide_txn_commit(*txn, TIDE_COMMIT_NO_WAIT));
        return tide_txn_begin(table->tables, txn);
    default:
        return vacuum(table, step.size);
    }
}

/* The pool lets in only pages with a sound header. */
static bool plant_page(tide_table *table, const struct page *page)
{
    if (tide_page_verify(page, 0, 0) != 0)
        return false;
    tide_buf buf;
    EXPECT_OK(tide_buf_get(tide_table_rel(table), TIDE_FORK_MAIN, 0,
                           TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, &buf));
    memcpy(buf.page, page, sizeof *page);
    tide_page_set_lsn(buf.page, 0);
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);
    return true;
}

static bool run(struct fields input)
{
    struct page page = TAKE(&input, struct page);
    struct sim_disk *disk = small_disk();
    tide_store *store;
    tide_tables *tables;
    tide_table *table;
    tide_txn *txn;
    tide_tables_options options = TIDE_TABLES_OPTIONS_INIT;
    options.first_xid = FIXTURE_XID_LIMIT;
    EXPECT(open_store(disk, &store));
    EXPECT_OK(tide_tables_open(store, &options, &tables));
    EXPECT_OK(tide_table_create(tables, TABLE_ID, NULL, &table));
    invent_outcomes(tables->xacts);
    table->frozen_xid = 3;

    bool is_accepted = plant_page(table, &page);
    EXPECT_OK(tide_txn_begin(tables, &txn));
    for (int steps = 0; steps < MAX_STEPS && fields_left(&input) > 0; steps++) {
        int result;
        (void)TOLERATE(result = take_step(table, &txn, TAKE(&input, struct step)));
        is_accepted &= result != -EBADMSG;
    }
    tide_txn_abort(txn);
    EXPECT_OK(tide_tables_close(tables));
    EXPECT_OK(tide_store_abandon(store)); /* Which fails if a page is still held. */
    sim_disk_destroy(disk);
    return is_accepted;
}

static void add_sample(struct seeds *seeds, const struct sample *sample)
{
    const struct page *page = sample->page;
    if (!page || sample->change->fork != TIDE_FORK_MAIN || !tide_page_special(page, 0))
        return;
    struct random random = random_stream(seeds->count);
    struct step steps[12];
    for (size_t i = 0; i < LENGTH_OF(steps); i++)
        steps[i] = (struct step){random_below(&random, STEP_KINDS), random_below(&random, 64),
                                 1 + random_below(&random, tide_page_slot_count(page))};
    add_seed(seeds, page, sizeof *page, steps, sizeof steps);
}

static void make_seeds(struct seeds *seeds)
{
    sample_fixtures(seeds, add_sample);
}

const struct fuzz_target table_target = {"table", 1, make_seeds, run, 200};
