/* Threads change, scan, vacuum, truncate and checkpoint one table at once, while other tables come
 * and go. Each thread owns some rows, which it knows exactly. Their amounts always have the same
 * sum, which lets any other thread check its snapshot. TIDEPOOL_LAPS sets the length of a round. */
#include "access/xact_log.h"
#include "tests/table/fixture.h"
#include "tests/torture/crowd.h"

#define STEPS_PER_LAP 384
#define MAX_ROWS      24
#define SUM           1000000
#define SIDE_TABLES   2

/* The first row makes up the sum. */
static struct holding {
    uint32_t count;
    struct owned_row {
        tide_tid tid;
        int64_t amount;
    } rows[MAX_ROWS];
} holdings[MAX_THREADS];

static uint32_t threads;

/* A call holds up to four pages. */
static bool has_worked(int error)
{
    if (error != -ENOBUFS || threads * 4 < FRAMES)
        EXPECT_OK(error);
    return !error;
}

static int64_t value_for(uint32_t owner, int64_t amount)
{
    return amount * MAX_THREADS + owner;
}

/* ---- Writing ---- */

struct work {
    struct member *member;
    tide_txn *txn;
    struct holding holding;
};

static size_t fill_row(struct work *work, uint8_t *data, int64_t amount)
{
    size_t bytes = 8 + roll(work->member, roll(work->member, 3) ? 100 : 5000);
    make_row(data, value_for(work->member->number, amount), bytes);
    return bytes;
}

static int add_row(struct work *work, int64_t amount)
{
    uint8_t data[TIDE_MAX_ROW_BYTES];
    struct owned_row *row = &work->holding.rows[work->holding.count++];
    row->amount = amount;
    int error = tide_row_insert(work->txn, db.table, data, fill_row(work, data, amount), &row->tid);
    if (!error)
        index_add(row->tid);
    return error;
}

static int set_row(struct work *work, struct owned_row *row, int64_t amount)
{
    uint8_t data[TIDE_MAX_ROW_BYTES];
    tide_tid old = row->tid;
    size_t bytes = fill_row(work, data, row->amount = amount);
    int error = tide_row_update(work->txn, db.table, &row->tid, data, bytes,
                                roll(work->member, 3) ? TIDE_UPDATE_SAME_KEYS : 0);
    if (!same_tid(old, row->tid))
        index_add(row->tid);
    return error;
}

static int remove_rows(struct work *work, uint32_t kept)
{
    int error = 0;
    while (!error && work->holding.count > kept)
        error = tide_row_delete(work->txn, db.table, work->holding.rows[--work->holding.count].tid);
    return error;
}

static int edit_rows(struct work *work)
{
    struct holding *holding = &work->holding;
    int error = roll(work->member, 4) ? 0 : remove_rows(work, 1);
    for (uint32_t edits = roll(work->member, 8); !error && edits > 0; edits--) {
        uint32_t index = 1 + roll(work->member, MAX_ROWS - 1), amount = roll(work->member, 1000);
        error = index < holding->count ? set_row(work, &holding->rows[index], amount)
                                       : add_row(work, amount);
    }
    int64_t rest = SUM;
    for (uint32_t i = 1; i < holding->count; i++)
        rest -= holding->rows[i].amount;
    return error ?: set_row(work, holding->rows, rest);
}

static void write_rows(struct member *member)
{
    struct work work = {member, begin(), holdings[member->number]};
    if (!has_worked(edit_rows(&work)) || roll(member, 6) == 0) {
        tide_txn_abort(work.txn);
        return;
    }
    EXPECT_OK(tide_txn_commit(work.txn, roll(member, 4) ? TIDE_COMMIT_NO_WAIT : 0));
    holdings[member->number] = work.holding;
}

/* ---- Reading ---- */

static void check_own_rows(uint32_t owner)
{
    tide_txn *txn = begin();
    for (uint32_t i = 0; i < holdings[owner].count; i++) {
        const struct owned_row *row = &holdings[owner].rows[i];
        uint8_t data[TIDE_MAX_ROW_BYTES];
        size_t bytes;
        if (has_worked(tide_row_fetch(txn, db.table, row->tid, data, sizeof data, &bytes)))
            EXPECT_EQUAL(value_of(data, bytes), value_for(owner, row->amount));
    }
    commit(txn);
}

static int sum_by_owner(struct member *member, tide_txn *txn, tide_table *table,
                        int64_t sums[MAX_THREADS])
{
    tide_scan *scan;
    const tide_row *row;
    int error = (roll(member, 2) ? tide_scan_begin : tide_scan_begin_in_place)(txn, table, &scan);
    while (!error && !(error = tide_scan_next(scan, &row)) && row) {
        delay_at("scanned row");
        int64_t value = value_of(row->data, row->bytes);
        sums[value % MAX_THREADS] += value / MAX_THREADS;
    }
    tide_scan_end(scan);
    return error;
}

static void check_sums(struct member *member)
{
    int64_t sums[MAX_THREADS] = {0};
    tide_txn *txn = begin();
    delay_at("snapshot");
    if (has_worked(sum_by_owner(member, txn, db.table, sums)))
        for (uint32_t owner = 0; owner < threads; owner++)
            EXPECT_EQUAL(sums[owner], SUM);
    commit(txn);
}

/* ---- Upkeep ---- */

static void run_vacuum(struct member *member)
{
    tide_vacuum_options options = vacuum_options(roll(member, 2));
    options.budget_bytes = roll(member, 2) ? 1 : options.budget_bytes;
    int error = tide_vacuum(db.table, &options, NULL);
    if (error != -EBUSY)
        has_worked(error);
}

/* Long rows that are aborted leave pages at the end for vacuum to cut. */
static void leave_empty_tail(struct member *member)
{
    static const uint8_t data[TIDE_MAX_ROW_BYTES];
    tide_txn *txn = begin();
    tide_tid tid;
    for (uint32_t rows = roll(member, 8); rows > 0; rows--)
        if (has_worked(tide_row_insert(txn, db.table, data, sizeof data, &tid)))
            index_add(tid);
    tide_txn_abort(txn);
    run_vacuum(member);
}

static int use_side_table(struct member *member, tide_table *table)
{
    uint8_t data[64];
    int64_t sums[MAX_THREADS] = {0};
    make_row(data, 0, sizeof data);
    tide_txn *txn = begin();
    int error = tide_row_insert(txn, table, data, sizeof data, NULL)
                    ?: sum_by_owner(member, txn, table, sums);
    commit(txn);
    if (error)
        return error;
    return roll(member, 4) ? tide_vacuum(table, NULL, NULL) : tide_table_drop(table);
}

static void visit_side_table(struct member *member)
{
    tide_relid id = TABLE_ID;
    id.number += 1 + roll(member, SIDE_TABLES);
    tide_table *table;
    int error = tide_table_open(db.tables, id, &table);
    if (error == -ENOENT)
        error = tide_table_create(db.tables, id, NULL, &table);
    error = error ?: use_side_table(member, table);
    if (error != -EEXIST && error != -ESTALE && error != -EBUSY)
        has_worked(error);
    tide_table_close(table);
}

static void take_step(struct member *member)
{
    uint32_t choice = roll(member, 100);
    if (choice < 55)
        write_rows(member);
    else if (choice < 67)
        check_own_rows(member->number);
    else if (choice < 74)
        check_sums(member);
    else if (choice < 82)
        run_vacuum(member);
    else if (choice < 88)
        leave_empty_tail(member);
    else if (choice < 98)
        visit_side_table(member);
    else
        EXPECT_OK(tide_pool_checkpoint(tide_store_pool(db.store)));
}

static void check_everything(void)
{
    size_t rows = 0;
    for (uint32_t owner = 0; owner < threads; owner++) {
        check_own_rows(owner);
        rows += holdings[owner].count;
    }
    EXPECT_EQUAL(count_rows(), rows);
}

TEST_ROUNDS(a_crowded_table_follows_its_model, CROWD_ROUNDS)
{
    struct random random = random_stream((uint64_t)test_round);
    threads = crowd_size(test_round);
    delays_start();
    db.frames = FRAMES;
    /* So that ids wrap, or pg_xact loses a file, in mid-run. */
    db.options.first_xid = random_below(&random, 2) * XACTS_PER_FILE - 200;
    db_open();
    tide_txn *txn = begin();
    for (uint32_t owner = 0; owner < threads; owner++)
        holdings[owner] = (struct holding){1, {{insert(txn, value_for(owner, SUM), 8), SUM}}};
    commit(txn);

    for (uint32_t laps = test_count_from("TIDEPOOL_LAPS", 2); laps > 0; laps--) {
        run_crowd(threads, STEPS_PER_LAP, &random, take_step);
        check_everything();
        EXPECT_OK(tide_store_flush(db.store, TIDE_LSN_ALL));
        db_crash(random_next(&random));
        check_everything();
    }
    vacuum(true);
    EXPECT_EQUAL(index_size(), count_rows());
    db_finish();
}
