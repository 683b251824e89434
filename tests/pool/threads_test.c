/* Threads that extend one fork at once, and that come and go. tests/torture has the rest. */
#include "pool/hit_counter.h"
#include "tests/pool/fixture.h"

#include <pthread.h>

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

static void *count_ten_hits(void *counter)
{
    tp_count_hits(counter, 10);
    return NULL;
}

/* Stacks of many sizes give the threads many different pointers. */
TEST(threads_that_exit_leave_their_hits_and_free_their_stripes)
{
    static struct hit_counter counter;
    const size_t threads = 4 * HIT_STRIPES;
    for (size_t i = 0; i < threads; i++) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        EXPECT_OK(pthread_attr_setstacksize(&attributes, (1024 + 4 * i) << 10));
        EXPECT_OK(pthread_create(&thread, &attributes, count_ten_hits, &counter));
        EXPECT_OK(pthread_join(thread, NULL));
        pthread_attr_destroy(&attributes);
    }
    EXPECT_EQUAL(tp_total_hits(&counter), 10 * threads);
    for (size_t i = 0; i < HIT_STRIPES; i++)
        EXPECT(tp_stripe_owners[i] == 0 && counter.stripes[i].shared == 0);
}
