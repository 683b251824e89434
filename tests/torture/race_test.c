/* Races that are put in order by stopping a thread at one of the library's race points. */
#include "access/xact_log.h"
#include "tests/pool/fixture.h"
#include "tests/table/fixture.h"

#include <string.h>
#include <unistd.h>

#ifndef NDEBUG

static const char *_Atomic closed_point; /* Threads wait there. */
static _Atomic bool has_stopped, has_made_way;

static void stop_at_closed_point(const char *name)
{
    for (const char *closed; (closed = closed_point) && strcmp(name, closed) == 0; usleep(100))
        has_stopped = true;
    if (strcmp(name, "make way") == 0)
        has_made_way = true;
}

static int run_fetch(void *tid)
{
    tide_txn *txn = begin();
    int64_t value = fetch(txn, *(tide_tid *)tid);
    commit(txn);
    return (int)value;
}

TEST(a_reader_keeps_pg_xact_while_its_table_is_dropped)
{
    tp_race_hook = stop_at_closed_point;
    db.options.first_xid = XACTS_PER_FILE - 1;
    db_open();
    tide_tid tids[2];
    load(2, 8, tids);

    closed_point = "status read";
    struct task *reader = task_start(run_fetch, &tids[1]);
    while (!has_stopped)
        usleep(100);
    EXPECT_OK(tide_table_drop(db.table));
    closed_point = NULL;
    EXPECT_EQUAL(task_finish(reader), 1);
    db_finish();
}

static int run_waiter(void *rel)
{
    if (rel)
        expect_blocks(rel, 0, 1, 1);
    else
        EXPECT_OK(tide_pool_checkpoint(pool));
    return 0;
}

/* On another core, a thread wakes long after the holder has come back for the latch. */
TEST_ROUNDS(a_holder_that_keeps_coming_back_makes_way_for_a_reader_or_checkpoint, 2)
{
    tp_race_hook = stop_at_closed_point;
    start_pool(8);
    tide_rel *rel = make_rel(7, 1);
    tide_buf buf = hold(rel, 0, TIDE_LATCH_EXCLUSIVE);
    struct task *waiter = task_start(run_waiter, test_round ? rel : NULL);
    for (int turns = 0; !has_made_way && task_is_blocked(waiter); turns++) {
        EXPECT(turns < 100);
        closed_point = "frame woken";
        tide_buf_release(&buf);
        buf = hold(rel, 0, TIDE_LATCH_EXCLUSIVE);
        closed_point = NULL;
    }
    tide_buf_release(&buf);
    EXPECT_OK(task_finish(waiter));
    close_pool();
}

#endif
