/* Misuse gets an error where that is free, and otherwise stops a build with assertions. */
#include "tests/pool/fixture.h"
#include "tests/table/fixture.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tidepool/standby.h>
#include <unistd.h>

TEST(a_released_page_can_be_released_again_but_not_relatched)
{
    start_pool(8);
    tide_rel *rel = make_rel(7, 1);
    tide_buf buf = hold(rel, 0, TIDE_LATCH_SHARED), other = hold(rel, 0, TIDE_LATCH_SHARED), third;
    tide_buf_release(&buf);
    tide_buf_release(&buf);
    EXPECT_ERROR(tide_buf_relatch(&buf, TIDE_LATCH_EXCLUSIVE), -EINVAL, "takes a held page");
    EXPECT_ERROR(tide_buf_get(rel, MAIN, 0, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_NO_WAIT, &third),
                 -EAGAIN, "is held by another");
    EXPECT_ERROR(tide_pool_close(pool), -EBUSY, "1 page is still held");
    tide_buf_release(&other);
    close_pool();
}

#ifndef NDEBUG

/* Returns true in a child, which must then stop on an assertion that has these words. */
static bool should_stop_with(const char *words)
{
    const char *path = scratch_path("stderr");
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        EXPECT(freopen(path, "w", stderr));
        return true;
    }
    int status;
    char said[1024] = "";
    EXPECT_EQUAL(waitpid(child, &status, 0), child);
    FILE *file = fopen(path, "r");
    EXPECT(file && fread(said, 1, sizeof said - 1, file) < sizeof said && fclose(file) == 0);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT || !strstr(said, words))
        FAIL("no assertion said \"%s\"; the status is %#x, after \"%s\"", words, status, said);
    return false;
}

#define EXPECT_STOP(words, ...)                                                                    \
    do {                                                                                           \
        if (should_stop_with(words)) {                                                             \
            __VA_ARGS__;                                                                           \
            _exit(0);                                                                              \
        }                                                                                          \
    } while (0)

/* These make a handle and close it. */

static tide_pool *closed_pool(void)
{
    start_pool(8);
    EXPECT_OK(tide_pool_close(pool));
    return pool;
}

enum ending {
    CLOSED,
    DROPPED_AND_CLOSED,
    CLOSED_WITH_ITS_OWNER,
    ENDINGS,
};

static tide_rel *closed_rel(enum ending ending)
{
    start_pool(8);
    tide_rel *rel = make_rel(7, 1);
    if (ending == DROPPED_AND_CLOSED)
        EXPECT_OK(run_drop(rel));
    if (ending == CLOSED_WITH_ITS_OWNER)
        close_pool();
    else
        tide_rel_close(rel);
    return rel;
}

static tide_table *closed_table(enum ending ending)
{
    db_open();
    if (ending == DROPPED_AND_CLOSED)
        EXPECT_OK(tide_table_drop(db.table));
    if (ending == CLOSED_WITH_ITS_OWNER)
        EXPECT_OK(tide_tables_close(db.tables));
    else
        tide_table_close(db.table);
    return db.table;
}

static struct database *closed_database(void)
{
    db_open();
    db_close();
    return &db;
}

static tide_change *ended_change(void)
{
    tide_change *change;
    db_open();
    EXPECT_OK(tide_change_begin(db.store, &change));
    EXPECT_OK(tide_change_commit(change, 0, NULL));
    return change;
}

static tide_txn *ended_txn(void)
{
    db_open();
    tide_txn *txn = begin();
    commit(txn);
    return txn;
}

static tide_scan *scan_after(bool ends_scan)
{
    tide_scan *scan;
    db_open();
    tide_txn *txn = begin();
    EXPECT_OK(tide_scan_begin(txn, db.table, &scan));
    if (ends_scan)
        tide_scan_end(scan);
    else
        commit(txn);
    return scan;
}

static tide_tids *destroyed_tids(void)
{
    tide_tids *tids;
    EXPECT_OK(tide_tids_create(1 << 20, &tids));
    tide_tids_destroy(tids);
    return tids;
}

static tide_io *closed_io(void)
{
    tide_io *io;
    EXPECT_OK(tide_io_open(TIDE_IO_PLAIN, &io));
    tide_io_close(io);
    return io;
}

static void make_real_store(void)
{
    db.dir = scratch_path("db");
    closed_database();
}

static tide_wal_reader *closed_reader(void)
{
    tide_wal_reader *reader;
    make_real_store();
    EXPECT_OK(tide_wal_reader_open(scratch_path("db/pg_wal"), NULL, &reader));
    tide_wal_reader_close(reader);
    return reader;
}

static tide_standby *promoted_standby(void)
{
    tide_standby *standby;
    closed_database();
    tide_pool_options pool_options = TIDE_POOL_OPTIONS_INIT;
    tide_store_options store_options = TIDE_STORE_OPTIONS_INIT;
    tide_standby_options standby_options = TIDE_STANDBY_OPTIONS_INIT;
    pool_options.frames = 64;
    pool_options.io = sim_disk_io(db.disk);
    store_options.pool = &pool_options;
    standby_options.store = &store_options;
    EXPECT_OK(tide_standby_open("/db", NULL, &standby_options, &standby));
    EXPECT_OK(tide_standby_promote(standby, &db.store));
    return standby;
}

static tide_buf held_page(tide_latch latch)
{
    start_pool(8);
    return hold(make_rel(7, 1), 0, latch);
}

TEST_ROUNDS(releasing_a_page_through_two_copies_is_caught, 4)
{
    tide_buf buf, copy;
    EXPECT_STOP("released already", copy = buf = held_page((tide_latch)test_round),
                tide_buf_release(&buf), tide_buf_release(&copy));
}

TEST(dirtying_without_the_exclusive_latch_is_caught)
{
    const char *words = "dirtying needs the exclusive latch";
    tide_buf buf;
    EXPECT_STOP(words, buf = held_page(TIDE_LATCH_PIN), tide_buf_mark_dirty(&buf));
    EXPECT_STOP(words, buf = held_page(TIDE_LATCH_SHARED), tide_buf_mark_dirty(&buf));
    EXPECT_STOP(words, buf = held_page(TIDE_LATCH_EXCLUSIVE), tide_buf_release(&buf),
                tide_buf_mark_dirty(&buf));
}

TEST(asking_about_a_released_page_is_caught)
{
    tide_buf buf;
    EXPECT_STOP("the page was released", buf = held_page(TIDE_LATCH_SHARED), tide_buf_release(&buf),
                tide_buf_is_current(&buf));
}

TEST_ROUNDS(a_closed_relation_or_table_is_caught, ENDINGS)
{
    enum ending ending = (enum ending)test_round;
    tide_table *table;
    tide_peek peek;
    EXPECT_STOP("is_closed(rel)", tide_rel_close(closed_rel(ending)));
    EXPECT_STOP("is_closed(rel)", hold(closed_rel(ending), 0, TIDE_LATCH_SHARED));
    EXPECT_STOP("is_closed(rel)", tide_buf_peek(closed_rel(ending), MAIN, 0, &peek));
    EXPECT_STOP("is_closed(rel)", tide_rel_extend(closed_rel(ending), MAIN, 1, NULL));
    EXPECT_STOP("is_closed(rel)", truncate_to(closed_rel(ending), 0));
    EXPECT_STOP("is_closed(rel)", run_drop(closed_rel(ending)));
    EXPECT_STOP("is_closed(table)", tide_table_close(closed_table(ending)));
    EXPECT_STOP("is_closed(table)", tide_vacuum(closed_table(ending), NULL, NULL));
    if (ending != CLOSED_WITH_ITS_OWNER)
        EXPECT_STOP("is_closed(table)", table = closed_table(ending),
                    tide_row_delete(begin(), table, (tide_tid){0, 1}));
}

TEST(every_other_kind_of_closed_handle_is_caught)
{
    tide_rel *rel;
    tide_txn *txn;
    const tide_row *row;
    const tide_wal_record *record;
    EXPECT_STOP("is_closed(pool)", tide_pool_close(closed_pool()));
    EXPECT_STOP("is_closed(pool)", tide_rel_open(closed_pool(), relid(7), &rel));
    EXPECT_STOP("is_closed(store)", tide_store_close(closed_database()->store));
    EXPECT_STOP("is_closed(store)", tide_store_flush(closed_database()->store, 0));
    EXPECT_STOP("is_closed(change)", tide_change_abandon(ended_change()));
    EXPECT_STOP("is_closed(change)", tide_change_commit(ended_change(), 0, NULL));
    EXPECT_STOP("is_closed(tables)", tide_tables_close(closed_database()->tables));
    EXPECT_STOP("is_closed(tables)", tide_txn_begin(closed_database()->tables, &txn));
    EXPECT_STOP("is_closed(txn)", tide_txn_abort(ended_txn()));
    EXPECT_STOP("is_closed(txn)", insert(ended_txn(), 1, 8));
    EXPECT_STOP("is_closed(scan)", tide_scan_end(scan_after(true)));
    EXPECT_STOP("is_closed(scan)", tide_scan_next(scan_after(true), &row));
    EXPECT_STOP("is_closed(scan->txn)", tide_scan_next(scan_after(false), &row));
    EXPECT_STOP("is_closed(tids)", tide_tids_destroy(destroyed_tids()));
    EXPECT_STOP("is_closed(tids)", tide_tids_contains(destroyed_tids(), 0, 1));
    EXPECT_STOP("is_closed(reader)", tide_wal_reader_close(closed_reader()));
    EXPECT_STOP("is_closed(reader)", tide_wal_read(closed_reader(), &record));
    EXPECT_STOP("is_closed(standby)", tide_standby_close(promoted_standby()));
    EXPECT_STOP("is_closed(standby)", tide_standby_receive(promoted_standby()));
    EXPECT_STOP("is_closed(io)", tide_io_close(closed_io()));
}

#endif
