/* Scenarios for tables: transactions, vacuum, and the replay of their log. */
#include "tests/faults/sweep.h"
#include "tests/store/fixture.h"

#include <tidepool/table.h>

#define ROWS      120
#define ROW_WORDS 150 /* The row's number, then its version over and over. */

static struct fixture fixture;
static tide_tables *tables;
static tide_table *table;

/* Each row's version, or 0 while it is absent. They differ only by a commit that is in doubt. */
static uint32_t acknowledged[ROWS], attempted[ROWS], last_version;
static tide_tid tids[ROWS];

/* ---- Transactions ---- */

struct draft {
    tide_txn *txn;
    uint32_t versions[ROWS];
    tide_tid tids[ROWS];
};

static uint32_t *make_row(struct draft *draft, uint32_t number, uint32_t row[ROW_WORDS])
{
    draft->versions[number] = ++last_version;
    row[0] = number;
    for (size_t i = 1; i < ROW_WORDS; i++)
        row[i] = last_version;
    return row;
}

static int transact(int (*change)(struct draft *draft))
{
    struct draft draft;
    memcpy(draft.versions, acknowledged, sizeof acknowledged);
    memcpy(draft.tids, tids, sizeof tids);
    int error = tide_txn_begin(tables, &draft.txn);
    if (error)
        return error;
    if ((error = change(&draft))) {
        tide_txn_abort(draft.txn);
        return error;
    }
    memcpy(attempted, draft.versions, sizeof attempted);
    if (!(error = tide_txn_commit(draft.txn, 0))) {
        memcpy(acknowledged, attempted, sizeof attempted);
        memcpy(tids, draft.tids, sizeof tids);
    }
    return error;
}

static int insert_absent_rows(struct draft *draft)
{
    static uint32_t data[ROWS][ROW_WORDS];
    tide_row rows[ROWS];
    size_t count = 0;
    for (uint32_t number = 0; number < ROWS; number++)
        if (!draft->versions[number])
            rows[count++] = (tide_row){make_row(draft, number, data[number]), sizeof *data, {0}};
    int error = tide_row_insert_many(draft->txn, table, rows, count / 2);
    for (size_t i = count / 2; i < count && !error; i++)
        error = tide_row_insert(draft->txn, table, rows[i].data, rows[i].bytes, &rows[i].tid);
    for (size_t i = 0; i < count; i++)
        draft->tids[*(const uint32_t *)rows[i].data] = rows[i].tid;
    return error;
}

static int update_some_rows(struct draft *draft)
{
    int error = 0;
    for (uint32_t number = 0, row[ROW_WORDS]; number < ROWS && !error; number += 5)
        if (draft->versions[number])
            error = tide_row_update(draft->txn, table, &draft->tids[number],
                                    make_row(draft, number, row), sizeof row,
                                    number % 2 ? TIDE_UPDATE_SAME_KEYS : 0);
    return error;
}

/* Vacuum will have a tail to cut, and holes before it. */
static int delete_most_rows(struct draft *draft)
{
    int error = 0;
    for (uint32_t number = 0; number < ROWS && !error; number++) {
        if (draft->versions[number] && (draft->tids[number].block >= 10 || number % 3 == 0)) {
            draft->versions[number] = 0;
            error = tide_row_delete(draft->txn, table, draft->tids[number]);
        }
    }
    return error;
}

static int find_rows(struct draft *draft)
{
    tide_scan *scan;
    const tide_row *row;
    memset(draft->versions, 0, sizeof draft->versions);
    int error = tide_scan_begin(draft->txn, table, &scan);
    if (error)
        return error;
    while (!(error = tide_scan_next(scan, &row)) && row) {
        uint32_t words[ROW_WORDS];
        EXPECT_EQUAL(row->bytes, sizeof words);
        memcpy(words, row->data, sizeof words);
        EXPECT(words[0] < ROWS && !draft->versions[words[0]]);
        EXPECT(memcmp(words + 1, words + 2, sizeof words - 2 * sizeof *words) == 0);
        draft->versions[words[0]] = words[1];
        draft->tids[words[0]] = row->tid;
    }
    tide_scan_end(scan);
    EXPECT(error || memcmp(draft->versions, acknowledged, sizeof acknowledged) == 0 ||
           memcmp(draft->versions, attempted, sizeof attempted) == 0);
    return error;
}

/* ---- Steps ---- */

static int few_frames(void)
{
    fixture.pool.frames = 12;
    return 0;
}

static int open_or_create(uint32_t number, tide_table **out)
{
    int error = tide_table_open(tables, RELID(number), out);
    return error == -ENOENT ? tide_table_create(tables, RELID(number), NULL, out) : error;
}

static int open_table(void)
{
    int error = fixture.store ? 0 : fixture_try_open(&fixture);
    if (!error && !tables)
        error = tide_tables_open(fixture.store, NULL, &tables);
    return error || table ? error : open_or_create(1, &table);
}

static int insert(void)
{
    return transact(insert_absent_rows);
}

static int update(void)
{
    return transact(update_some_rows);
}

static int delete_most(void)
{
    return transact(delete_most_rows);
}

static int check_rows(void)
{
    return transact(find_rows);
}

static int expect_only_dead_rows(void *context, const tide_tids *dead, tide_vacuum_run *run)
{
    (void)context;
    for (uint32_t number = 0; number < ROWS; number++)
        EXPECT(!acknowledged[number] ||
               !tide_tids_contains(dead, tids[number].block, tids[number].offset));
    return tide_vacuum_poll(run);
}

static int vacuum(void)
{
    tide_vacuum_options options = TIDE_VACUUM_OPTIONS_INIT;
    options.indexes = &(tide_index){expect_only_dead_rows, NULL};
    options.index_count = 1;
    options.budget_bytes = 1 << 16;
    options.freeze_min_age = options.freeze_table_age = 0;
    return tide_vacuum(table, &options, NULL);
}

static int create_and_drop_another(void)
{
    tide_table *other;
    int error = open_or_create(2, &other);
    if (error)
        return error;
    error = tide_table_drop(other);
    tide_table_close(other);
    return error;
}

static int create_another(void)
{
    tide_table *other;
    int error = open_or_create(2, &other);
    if (!error)
        tide_table_close(other);
    return error;
}

static int take_checkpoint(void)
{
    return tide_pool_checkpoint(tide_store_pool(fixture.store));
}

static int replay_to(const char *output)
{
    tide_replay_options options = TIDE_REPLAY_OPTIONS_INIT;
    tide_replay_report *report;
    options.output = output;
    options.pool = &fixture.pool;
    options.threads = 2;
    options.batch_bytes = 1 << 16;
    int error = tide_replay(site.dir, &options, &report);
    if (!error)
        tide_replay_report_free(report);
    return error;
}

static int replay_in_place(void)
{
    return replay_to(NULL);
}

static int replay_a_copy(void)
{
    int error = replay_to(site.other_dir);
    if (!error)
        fixture.dir = site.other_dir;
    return error;
}

static int populate(void)
{
    return open_table() ?: insert() ?: take_checkpoint() ?: update() ?: delete_most();
}

/* ---- The subject ---- */

static void start(void)
{
    fixture_on_disk(&fixture, site.dir);
    fixture.pool.io = site.io;
    memset(acknowledged, 0, sizeof acknowledged);
    memset(attempted, 0, sizeof attempted);
}

static int resume(void)
{
    site_remove(fixture.dir == site.dir ? site.other_dir : site.dir);
    return !table ? 0 : tide_store_flush(fixture.store, TIDE_LSN_ALL) ?: check_rows();
}

static void abandon(void)
{
    EXPECT_OK(tide_tables_close(tables));
    tables = NULL;
    table = NULL;
    fixture_abandon(&fixture);
}

static void recover(void)
{
    EXPECT_OK(open_table());
    EXPECT_OK(check_rows());
}

static int work(void)
{
    return vacuum() ?: create_and_drop_another() ?: update() ?: take_checkpoint();
}

static const struct subject rows = {start, resume, abandon, recover, work};

SCENARIO(a_new_table, &rows, NULL,
         STEPS(open_table, insert, create_and_drop_another, create_another))

SCENARIO(a_transaction, &rows, STEPS(few_frames, populate),
         STEPS(insert, update, delete_most, check_rows, take_checkpoint))

SCENARIO(a_vacuum, &rows, STEPS(few_frames, populate), STEPS(vacuum, insert, check_rows))

SCENARIO(a_tables_recovery, &rows, STEPS(populate, vacuum, insert, crash, few_frames),
         STEPS(open_table, check_rows))

SCENARIO(a_replay_in_place, &rows, STEPS(populate, vacuum, insert, crash, few_frames),
         STEPS(replay_in_place))

SCENARIO(a_replay_of_a_copy, &rows, STEPS(populate, vacuum, insert, crash), STEPS(replay_a_copy))
