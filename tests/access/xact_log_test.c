#include "access/xact_log.h"
#include "tests/support/harness.h"
#include "tests/support/sim_disk.h"

#include <pthread.h>

static struct sim_disk *disk;
static struct xact_log *xacts;

static void reopen(void)
{
    tp_xact_log_close(xacts);
    if (disk)
        sim_disk_restart(disk, SIM_LOSE_ALL);
    else
        disk = sim_disk_create();
    EXPECT_OK(tp_xact_log_open(sim_disk_io(disk), "/db", true, &xacts));
}

static void finish(void)
{
    tp_xact_log_close(xacts);
    sim_disk_destroy(disk);
}

static int flush(void)
{
    return tp_xact_log_flush(xacts, NULL, NULL);
}

static void *end_every_other(void *first)
{
    for (uint32_t xid = *(uint32_t *)first; xid < 2 * XACTS_PER_PAGE; xid += 2) {
        tp_xact_log_begin_change(xacts);
        EXPECT_OK(tp_xact_log_set(xacts, xid, XACT_COMMITTED + xid % 2));
        tp_xact_log_end_change(xacts);
    }
    return NULL;
}

TEST(neighbours_and_flushes_lose_no_outcome)
{
    reopen();
    pthread_t threads[2];
    uint32_t firsts[] = {0, 1};
    for (size_t i = 0; i < 2; i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, end_every_other, &firsts[i]));
    for (int i = 0; i < 20; i++)
        EXPECT_OK(flush());
    for (size_t i = 0; i < 2; i++)
        EXPECT_OK(pthread_join(threads[i], NULL));
    EXPECT_OK(flush());
    reopen();
    for (uint32_t xid = 0; xid < 2 * XACTS_PER_PAGE; xid++)
        EXPECT_EQUAL(tp_xact_log_get(xacts, xid), XACT_COMMITTED + xid % 2);
    EXPECT_ERROR(tp_xact_log_get(xacts, 2 * XACTS_PER_PAGE), -EBADMSG, "transaction 65536");

    EXPECT_OK(tp_xact_log_zero_page(xacts, 1));
    EXPECT_EQUAL(tp_xact_log_get(xacts, XACTS_PER_PAGE), XACT_IN_PROGRESS);
    EXPECT_EQUAL(tp_xact_log_get(xacts, XACTS_PER_PAGE - 1), XACT_ABORTED);
    EXPECT_ERROR(tp_xact_log_zero_page(xacts, 1 << 17), -EBADMSG, "no page");
    finish();
}

static int refuse(void *argument)
{
    return tide_fail(-EIO, "%s", (const char *)argument);
}

TEST(a_failed_write_is_tried_again_and_a_failed_sync_never)
{
    reopen();
    EXPECT_OK(tp_xact_log_set(xacts, 5, XACT_COMMITTED));
    EXPECT_ERROR(tp_xact_log_flush(xacts, refuse, (char[]){"no log"}), -EIO, "no log");
    EXPECT_EQUAL(sim_disk_count(disk, SIM_WRITE), 0);
    SIM_RULE(disk, .calls = SIM_WRITE, .error = -ENOSPC);
    EXPECT_ERROR(flush(), -ENOSPC, "pg_xact/0000");
    EXPECT_OK(flush());
    reopen();
    EXPECT_EQUAL(tp_xact_log_get(xacts, 5), XACT_COMMITTED);

    EXPECT_OK(tp_xact_log_set(xacts, 6, XACT_COMMITTED));
    SIM_RULE(disk, .calls = SIM_SYNC, .path = "*/0000", .error = -EIO);
    EXPECT_ERROR(flush(), -EIO, "pg_xact/0000");
    EXPECT_ERROR(flush(), -EIO, "pg_xact/0000");
    finish();
}

TEST(truncation_goes_round_the_circle_and_shrinking_keeps_all)
{
    const uint32_t first = 0U - 10 * XACTS_PER_FILE;
    reopen();
    for (uint32_t file = 0; file < 20; file++) {
        EXPECT_OK(tp_xact_log_set(xacts, first + file * XACTS_PER_FILE + 9, XACT_ABORTED));
        EXPECT_OK(tp_xact_log_shrink(xacts));
    }
    EXPECT(sim_disk_count(disk, SIM_WRITE) > 0);
    EXPECT_OK(flush());
    EXPECT_OK(
        tp_xact_log_truncate(xacts, (2 * XACTS_PER_FILE + 5 * XACTS_PER_PAGE) / XACTS_PER_PAGE));
    for (uint32_t file = 0; file < 20; file++)
        EXPECT_EQUAL(tp_xact_log_get(xacts, first + file * XACTS_PER_FILE + 9),
                     file < 12 ? -EBADMSG : XACT_ABORTED);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, "/db/pg_xact/0FFF"), -ENOENT);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, "/db/pg_xact/0002"), 8192);
    finish();
}
