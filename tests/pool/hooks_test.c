/* The log hooks: what they see, in what order, and what their errors do. */
#include "tests/pool/fixture.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char journal[1024]; /* Guarded by the mutex. */
static const char *failing_hook = "none";
static const tide_buf *doomed_page;
static _Atomic uint64_t flushed_lsn;

__attribute__((format(printf, 1, 2))) static int record(const char *format, ...)
{
    if (strncmp(format, failing_hook, strlen(failing_hook)) == 0)
        return tide_fail(-EDQUOT, "the log is full");
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&mutex);
    size_t used = strlen(journal);
    vsnprintf(journal + used, sizeof journal - used, format, arguments);
    pthread_mutex_unlock(&mutex);
    va_end(arguments);
    return 0;
}

static void expect_journal(const char *expected)
{
    pthread_mutex_lock(&mutex);
    ck_assert_str_eq(journal, expected);
    journal[0] = '\0';
    pthread_mutex_unlock(&mutex);
}

static int on_flush(void *context, uint64_t lsn)
{
    EXPECT(context == journal);
    if (strcmp(failing_hook, "flush") == 0)
        return record("flush");
    flushed_lsn = MAX(flushed_lsn, lsn);
    return 0;
}

static int on_create(void *context, tide_relid rel, tide_fork fork)
{
    EXPECT(context == journal);
    return record("create %u/%d;", rel.number, fork);
}

static int on_extend(void *context, tide_relid rel, tide_fork fork, uint32_t nblocks)
{
    EXPECT(context == journal);
    return record("extend %u/%d %u;", rel.number, fork, nblocks);
}

static int on_truncate(void *context, const tide_tail *tails, size_t count)
{
    EXPECT(context == journal && !(doomed_page && tide_buf_is_current(doomed_page)));
    int error = 0;
    for (const tide_tail *tail = tails; tail < tails + count && !error; tail++)
        error = record("truncate %u/%d %u;", tide_rel_id(tail->rel).number, tail->fork,
                       tail->first_block);
    return error;
}

static int on_drop(void *context, tide_rel *const *rels, size_t count)
{
    EXPECT(context == journal && !(doomed_page && tide_buf_is_current(doomed_page)));
    return record("drop %u of %zu;", tide_rel_id(rels[0]).number, count);
}

static int on_drop_database(void *context, uint32_t tablespace, uint32_t database)
{
    EXPECT(context == journal && !(doomed_page && tide_buf_is_current(doomed_page)));
    return record("database %u/%u;", tablespace, database);
}

static int on_begin(void *context)
{
    EXPECT(context == journal);
    return record("begin;");
}

static int on_end(void *context)
{
    EXPECT(context == journal);
    return record("end;");
}

static void start_logged_pool(void)
{
    static const tide_log_hooks hooks = {
        journal, on_flush,         on_create, on_extend, on_truncate,
        on_drop, on_drop_database, on_begin,  on_end,
    };
    use_sim_disk(32);
    options.format = &checked_format;
    options.log = &hooks;
    open_pool();
}

TEST(the_hooks_see_each_change_of_shape)
{
    start_logged_pool();
    tide_rel *rel = make_rel(7, 3), *other;
    EXPECT_OK(tide_rel_extend(rel, TIDE_FORK_VM, 2, NULL));
    EXPECT_OK(tide_rel_extend_to(rel, MAIN, 2));
    EXPECT_OK(try_write(rel, MAIN, 5, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, 1));
    expect_journal("create 7/0;extend 7/0 3;create 7/2;extend 7/2 2;extend 7/0 6;");

    EXPECT_OK(tide_rel_ensure(pool, relid(8), TIDE_FORK_INIT, &other));
    EXPECT_OK(tide_rel_ensure(pool, relid(8), TIDE_FORK_INIT, &other));
    EXPECT_OK(tide_rel_flush(rel));
    EXPECT_OK(discard_buffers(rel, 0));
    EXPECT_OK(tide_pool_checkpoint(pool));
    expect_journal("create 8/3;begin;end;");

    EXPECT_OK(tide_rel_truncate((tide_tail[]){{rel, MAIN, 1}, {rel, TIDE_FORK_VM, 0}}, 2));
    EXPECT_OK(tide_rel_drop((tide_rel *[]){rel, other}, 2));
    EXPECT_OK(tide_database_drop(pool, TIDE_DEFAULT_TABLESPACE, DATABASE));
    close_pool();
    expect_journal("truncate 7/0 1;truncate 7/2 0;drop 7 of 2;database 1663/5;begin;end;");
}

static int run_drop_database(void *unused)
{
    (void)unused;
    return tide_database_drop(pool, TIDE_DEFAULT_TABLESPACE, DATABASE);
}

static const struct removal {
    const char *hook;
    int (*run)(void *rel);
} removals[] = {
    {"truncate", run_truncate_to_zero},
    {"drop", run_drop},
    {"database", run_drop_database},
};

TEST_ROUNDS(a_hooks_error_cancels_a_removal, LENGTH_OF(removals))
{
    start_logged_pool();
    tide_rel *rel = make_rel(7, 3);
    tide_buf buf = hold(rel, 2, TIDE_LATCH_SHARED);
    doomed_page = &buf;
    failing_hook = removals[test_round].hook;
    EXPECT_ERROR(removals[test_round].run(rel), -EDQUOT, "the log is full");
    EXPECT(tide_buf_is_current(&buf));
    tide_buf_release(&buf);
    expect_blocks(rel, 0, 3, 1);
    reopen_pool();
    expect_blocks(open_rel(7), 0, 3, 1);
    close_pool();
}

TEST(a_hooks_error_cancels_a_create_or_extend)
{
    start_logged_pool();
    tide_rel *rel = make_rel(7, 3), *other;
    failing_hook = "create";
    EXPECT_ERROR(tide_rel_create(pool, relid(8), &other), -EDQUOT, "the log is full");
    EXPECT_ERROR(tide_rel_extend(rel, TIDE_FORK_VM, 1, NULL), -EDQUOT, "the log is full");
    failing_hook = "extend";
    EXPECT_ERROR(tide_rel_extend(rel, MAIN, 4, NULL), -EDQUOT, "the log is full");
    for (int pass = 0; pass < 2; pass++) {
        EXPECT_ERROR(tide_rel_open(pool, relid(8), &other), -ENOENT, "");
        EXPECT_EQUAL(nblocks_of(open_rel(7), MAIN), 3);
        EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7_vm"), -ENOENT);
        reopen_pool();
    }
    close_pool();
}

TEST_ROUNDS(a_hooks_error_fails_a_checkpoint_and_loses_nothing, 3)
{
    start_logged_pool();
    make_rel(7, 3);
    failing_hook = (const char *[]){"begin", "flush", "end"}[test_round];
    EXPECT_ERROR(tide_pool_checkpoint(pool), -EDQUOT, "the log is full");
    EXPECT_ERROR(tide_pool_close(pool), -EDQUOT, "the log is full");
    EXPECT_EQUAL(stored_version(7, 0), test_round == 2);
    EXPECT(!strstr(journal, "end;"));
    failing_hook = "none";
    reopen_pool();
    expect_blocks(open_rel(7), 0, 3, 1);
    close_pool();
}

/* Block n has LSN n + 1. */
static void expect_log_ahead(void *unused, const struct sim_event *write)
{
    (void)unused;
    EXPECT(flushed_lsn >= (write->offset + write->bytes) / PAGE_BYTES);
}

TEST(no_page_is_written_before_its_log)
{
    start_logged_pool();
    tide_rel *rel = make_rel(7, 0);
    EXPECT_OK(tide_rel_extend(rel, MAIN, 300, NULL));
    struct sim_watch *writes = SIM_RULE(disk, .calls = SIM_WRITE, .path = REL_PATH "7",
                                        .is_lasting = true, .observe = expect_log_ahead);
    for (uint32_t block = 0; block < 300; block++) {
        write_blocks(rel, block, block + 1, block + 1);
        if (block == 100)
            EXPECT_OK(tide_rel_flush(rel));
    }
    close_pool();
    EXPECT(sim_watch_hits(writes) > 0);
}

TEST(without_page_lsns_the_whole_log_is_flushed)
{
    start_logged_pool();
    close_pool();
    options.format = &(tide_page_format){.name = checked_format.name};
    open_pool();
    EXPECT_OK(tide_rel_flush(make_rel(7, 1)));
    EXPECT(flushed_lsn == UINT64_MAX);
    close_pool();
}

TEST_ROUNDS(a_checkpoint_never_completes_over_half_a_removal, LENGTH_OF(removals))
{
    start_logged_pool();
    tide_rel *rel = make_cold_rel(7, 3);
    write_blocks(rel, 0, 3, 2);
    struct sim_watch *pause = SIM_RULE(disk, .calls = SIM_RESIZE | SIM_UNLINK, .pauses = true);
    struct task *removal = task_start(removals[test_round].run, rel);
    sim_watch_await(pause, 1);
    struct task *checkpoint = task_start(run_checkpoint, NULL);
    EXPECT(task_is_blocked(checkpoint));
    sim_watch_remove(pause);
    EXPECT_OK(task_finish(checkpoint));
    EXPECT_OK(task_finish(removal));
    lose_power();
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7"), test_round ? -ENOENT : 0);
    close_pool();
}
