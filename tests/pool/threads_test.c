/* Threads that extend one fork at once. tests/torture has them do everything else. */
#include "tests/pool/fixture.h"

#define THREADS 6

static int run_appender(void *rel)
{
    for (int i = 0; i < 200; i++) {
        uint32_t first;
        EXPECT_OK(tide_rel_extend(rel, MAIN, 2, &first));
        expect_blocks(rel, first, first + 2, 0);
        write_blocks(rel, first, first + 2, 1);
    }
    return 0;
}

TEST(threads_that_extend_get_distinct_blocks)
{
    use_sim_disk(64);
    options.segment_blocks = 7;
    open_pool();
    tide_rel *rel = make_rel(7, 0);
    struct task *appenders[THREADS];
    for (int i = 0; i < THREADS; i++)
        appenders[i] = task_start(run_appender, rel);
    for (int i = 0; i < THREADS; i++)
        EXPECT_OK(task_finish(appenders[i]));
    EXPECT_EQUAL(nblocks_of(rel, MAIN), THREADS * 400);
    expect_blocks(rel, 0, THREADS * 400, 1);
    close_pool();
}
