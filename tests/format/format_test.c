/* Stores that an earlier release wrote must go on opening.
 *
 * version-1.tar.xz holds what make_sample_and_crash() left: a crashed primary/, and a standby/ that
 * has yet to replay the end of its log. Never remake it after a release. For a new format version,
 * add one:
 *
 *     TIDEPOOL_KEEP_SAMPLE=$PWD/tests/format/version-2.tar.xz BUILD/tests/format/check */
#include "tests/support/harness.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tidepool/tidepool.h>
#include <unistd.h>

#define ID(number)    ((tide_relid){TIDE_DEFAULT_TABLESPACE, 5, number})
#define VACUUMED_ID   ID(10)
#define DROPPED_ID    ID(11)
#define LATE_ID       ID(12)
#define PAGES_ID      ID(13)
#define EARLY_ROWS    600 /* Inserted before the checkpoint; the rest are only in the log. */
#define ROWS          700
#define LATE_ROWS     20
#define PAGES         6
#define PAGES_KEPT    5
#define OWN_ITEM      "from a record of our own"
#define OWN_ITEM_SLOT 2

struct row {
    uint32_t number, version;
    char padding[56];
};

static struct row row_for(uint32_t number, uint32_t version)
{
    struct row row = {number, version, {0}};
    memset(row.padding, 'a' + (int)(number % 26), sizeof row.padding);
    return row;
}

static int add_own_item(void *context, const tide_wal_record *record, const tide_wal_block *block,
                        void *page)
{
    (void)context, (void)block;
    return tide_page_add(page, OWN_ITEM_SLOT, record->data, record->data_bytes, 0, NULL);
}

static const tide_record_type own_type = {TIDE_WAL_FIRST_CUSTOM, NULL, add_own_item};

static tide_store_options options_with_own_type(void)
{
    tide_store_options options = TIDE_STORE_OPTIONS_INIT;
    options.record_types = &own_type;
    options.record_type_count = 1;
    return options;
}

/* ---- Making the sample ---- */

static tide_tid tids[ROWS];

static tide_txn *begin(tide_tables *tables)
{
    tide_txn *txn;
    EXPECT_OK(tide_txn_begin(tables, &txn));
    return txn;
}

static tide_txn *insert_rows(tide_txn *txn, tide_table *table, uint32_t first, uint32_t end,
                             tide_tid *out)
{
    for (uint32_t number = first; number < end; number++) {
        struct row row = row_for(number, 0);
        EXPECT_OK(tide_row_insert(txn, table, &row, sizeof row, out ? &out[number] : NULL));
    }
    return txn;
}

/* Of the rows from `first` to `end`, deletes every third and updates every fifth. */
static tide_txn *change_rows(tide_txn *txn, tide_table *table, uint32_t first, uint32_t end)
{
    for (uint32_t number = first; number < end; number++) {
        struct row row = row_for(number, 1);
        if (number % 3 == 0)
            EXPECT_OK(tide_row_delete(txn, table, tids[number]));
        else if (number % 5 == 0)
            EXPECT_OK(tide_row_update(txn, table, &tids[number], &row, sizeof row,
                                      number % 2 ? TIDE_UPDATE_SAME_KEYS : 0));
    }
    return txn;
}

static tide_table *create_table(tide_tables *tables, tide_relid id, uint32_t rows, tide_tid *out)
{
    tide_table_options options = TIDE_TABLE_OPTIONS_INIT;
    options.fillfactor = 70;
    tide_table *table;
    EXPECT_OK(tide_table_create(tables, id, &options, &table));
    EXPECT_OK(tide_txn_commit(insert_rows(begin(tables), table, 0, rows, out), 0));
    return table;
}

static tide_change *change_page(tide_store *store, tide_rel *rel, uint32_t block, void **page)
{
    tide_change *change;
    EXPECT_OK(tide_change_begin(store, &change));
    EXPECT_OK(tide_change_get(change, rel, TIDE_FORK_MAIN, block, page));
    return change;
}

/* Each page's first item is its block number. */
static void add_pages(tide_store *store, tide_rel *rel, uint32_t first, uint32_t end)
{
    EXPECT_OK(tide_rel_extend_to(rel, TIDE_FORK_MAIN, end));
    for (uint32_t block = first; block < end; block++) {
        void *page;
        tide_change *change = change_page(store, rel, block, &page);
        EXPECT_OK(tide_page_init(page, 0));
        EXPECT_OK(tide_page_add(page, TIDE_ANY_SLOT, &block, sizeof block, 0, NULL));
        EXPECT_OK(tide_change_commit(change, 0, NULL));
    }
}

static void finish_pages(tide_store *store, tide_rel *rel)
{
    void *page;
    add_pages(store, rel, PAGES / 2, PAGES);
    EXPECT_OK(tide_change_commit_record(change_page(store, rel, PAGES / 2, &page), own_type.manager,
                                        0, OWN_ITEM, sizeof OWN_ITEM, 0, NULL));
    EXPECT_OK(tide_rel_truncate(&(tide_tail){rel, TIDE_FORK_MAIN, PAGES_KEPT}, 1));
}

static _Noreturn void make_sample_and_crash(void)
{
    const char *primary = scratch_path("primary");
    tide_pool_options pool = TIDE_POOL_OPTIONS_INIT;
    pool.segment_blocks = 4;
    pool.no_background_writer = true;
    tide_store_options options = options_with_own_type();
    options.pool = &pool;
    options.log_segment_bytes = 1 << 20;
    tide_vacuum_options freezing = TIDE_VACUUM_OPTIONS_INIT;
    freezing.freeze_min_age = freezing.freeze_table_age = 0;

    tide_store *store;
    tide_tables *tables;
    tide_rel *pages;
    EXPECT_OK(tide_store_open(primary, &options, &store));
    EXPECT_OK(tide_tables_open(store, NULL, &tables));
    EXPECT_OK(tide_rel_create(tide_store_pool(store), PAGES_ID, &pages));
    add_pages(store, pages, 0, PAGES / 2);
    tide_table *vacuumed = create_table(tables, VACUUMED_ID, EARLY_ROWS, tids);
    tide_table *dropped = create_table(tables, DROPPED_ID, LATE_ROWS, NULL);
    EXPECT_OK(tide_txn_commit(change_rows(begin(tables), vacuumed, 0, EARLY_ROWS / 2), 0));
    EXPECT_OK(tide_vacuum(vacuumed, &freezing, NULL));
    tide_txn_abort(insert_rows(begin(tables), vacuumed, 0, LATE_ROWS, NULL));
    EXPECT_OK(tide_pool_checkpoint(tide_store_pool(store)));
    EXPECT_OK(tide_standby_create(primary, scratch_path("standby"), NULL));

    finish_pages(store, pages);
    EXPECT_OK(tide_table_drop(dropped));
    tide_table *late = create_table(tables, LATE_ID, LATE_ROWS, NULL);
    EXPECT_OK(tide_txn_commit(insert_rows(begin(tables), vacuumed, EARLY_ROWS, ROWS, tids), 0));
    EXPECT_OK(tide_txn_commit(change_rows(begin(tables), vacuumed, EARLY_ROWS / 2, ROWS), 0));
    insert_rows(begin(tables), late, 0, LATE_ROWS, NULL);
    EXPECT_OK(tide_store_flush(store, TIDE_LSN_ALL));
    _exit(0);
}

/* ---- Checking it ---- */

static void expect_rows(tide_tables *tables, tide_relid id, uint32_t rows, bool was_changed)
{
    tide_table *table;
    tide_table_info info;
    EXPECT_OK(tide_table_open(tables, id, &table));
    tide_table_get_info(table, &info);
    EXPECT_EQUAL(info.fillfactor, 70);

    uint32_t copies[ROWS] = {0};
    tide_txn *txn = begin(tables);
    tide_scan *scan;
    EXPECT_OK(tide_scan_begin(txn, table, &scan));
    for (const tide_row *found; EXPECT_OK(tide_scan_next(scan, &found)), found;) {
        struct row row;
        EXPECT_EQUAL(found->bytes, sizeof row);
        memcpy(&row, found->data, sizeof row);
        struct row expected = row_for(row.number, was_changed && row.number % 5 == 0);
        EXPECT(row.number < rows && memcmp(&row, &expected, sizeof row) == 0);
        copies[row.number]++;
    }
    for (uint32_t number = 0; number < rows; number++)
        EXPECT_EQUAL(copies[number], !was_changed || number % 3 != 0);
    tide_scan_end(scan);
    tide_txn_abort(txn);
    EXPECT_OK(tide_vacuum(table, NULL, NULL));
    tide_table_close(table);
}

static void expect_pages(tide_pool *pool)
{
    tide_rel *rel;
    uint32_t count;
    EXPECT_OK(tide_rel_open(pool, PAGES_ID, &rel));
    EXPECT_OK(tide_rel_nblocks(rel, TIDE_FORK_MAIN, &count));
    EXPECT_EQUAL(count, PAGES_KEPT);
    for (uint32_t block = 0; block < count; block++) {
        tide_buf buf;
        EXPECT_OK(tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf));
        const uint32_t *number = tide_page_get(buf.page, 1, NULL);
        const char *own_item = tide_page_get(buf.page, OWN_ITEM_SLOT, NULL);
        EXPECT(number && *number == block);
        ck_assert_pstr_eq(own_item, block == PAGES / 2 ? OWN_ITEM : NULL);
        tide_buf_release(&buf);
    }
    tide_rel_close(rel);
}

/* The pool checks each page that it reads. */
static int read_every_page(void *pool, tide_relid id)
{
    tide_rel *rel;
    EXPECT(id.number != DROPPED_ID.number);
    EXPECT_OK(tide_rel_open(pool, id, &rel));
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++) {
        uint32_t count;
        EXPECT_OK(tide_rel_nblocks(rel, fork, &count));
        EXPECT(count > 0 || id.number != VACUUMED_ID.number || fork == TIDE_FORK_INIT);
        for (uint32_t block = 0; block < count; block++) {
            tide_buf buf;
            EXPECT_OK(tide_buf_get(rel, fork, block, TIDE_LATCH_SHARED, &buf));
            tide_buf_release(&buf);
        }
    }
    tide_rel_close(rel);
    return 0;
}

static void expect_content_and_close(tide_store *store)
{
    tide_pool *pool = tide_store_pool(store);
    tide_tables *tables;
    tide_tables_stats stats;
    EXPECT_OK(tide_pool_list_relations(pool, read_every_page, pool));
    expect_pages(pool);
    EXPECT_OK(tide_tables_open(store, NULL, &tables));
    tide_tables_get_stats(tables, &stats);
    EXPECT_EQUAL(stats.table_count, 2);
    expect_rows(tables, VACUUMED_ID, ROWS, true);
    expect_rows(tables, LATE_ID, LATE_ROWS, false);
    EXPECT_OK(tide_tables_close(tables));
    EXPECT_OK(tide_store_close(store));
}

static void expect_sample(void)
{
    tide_store_options options = options_with_own_type();
    tide_standby_options following = TIDE_STANDBY_OPTIONS_INIT;
    following.store = &options;
    tide_standby *standby;
    tide_store *store;
    EXPECT_OK(tide_standby_open(scratch_path("standby"), scratch_path("primary/pg_wal"), &following,
                                &standby));
    EXPECT_OK(tide_standby_promote(standby, &store));
    expect_content_and_close(store);

    tide_store_stats stats;
    EXPECT_OK(tide_store_open(scratch_path("primary"), &options, &store));
    tide_store_get_stats(store, &stats);
    EXPECT(stats.recovered_bytes > (ROWS - EARLY_ROWS) * sizeof(struct row));
    expect_content_and_close(store);
}

TEST(a_store_of_format_version_1_opens_whole)
{
    run_shell("tar -x -C '%s' -f '%s'", scratch_path(""),
              source_path("tests/format/version-1.tar.xz"));
    expect_sample();
}

TEST(a_sample_in_todays_format_opens_whole)
{
    pid_t child = fork();
    if (child == 0)
        make_sample_and_crash();
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    const char *archive = getenv("TIDEPOOL_KEEP_SAMPLE");
    if (archive)
        run_shell("tar -cJ --owner=0 --group=0 --sort=name -C '%s' -f '%s' primary standby",
                  scratch_path(""), archive);
    expect_sample();
}
