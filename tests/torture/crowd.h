/* Rounds of a torture test: 2 to 64 threads on a pool of 64 frames. */
#ifndef TIDEPOOL_TESTS_TORTURE_CROWD_H
#define TIDEPOOL_TESTS_TORTURE_CROWD_H

#include "tests/support/delays.h"
#include "tests/support/harness.h"
#include "tests/support/task.h"

#define FRAMES       64
#define MAX_THREADS  64
#define CROWD_ROUNDS 6

struct member {
    uint32_t number; /* From 0. */
    uint32_t steps;
    struct random dice;
    void (*take_step)(struct member *member);
};

static inline uint32_t crowd_size(int round)
{
    return 2U << round;
}

static inline uint32_t roll(struct member *member, uint32_t bound)
{
    return random_below(&member->dice, bound);
}

static inline int run_member(void *argument)
{
    struct member *member = argument;
    for (; member->steps > 0; member->steps--)
        member->take_step(member);
    return 0;
}

/* Shares the steps among the threads, and waits for them. */
static inline void run_crowd(uint32_t threads, uint32_t steps, struct random *random,
                             void (*take_step)(struct member *member))
{
    struct member members[MAX_THREADS];
    struct task *tasks[MAX_THREADS];
    delays_vary(random_next(random));
    for (uint32_t i = 0; i < threads; i++) {
        members[i] = (struct member){i, steps / threads, {random_next(random)}, take_step};
        tasks[i] = task_start(run_member, &members[i]);
    }
    for (uint32_t i = 0; i < threads; i++)
        EXPECT_OK(task_finish(tasks[i]));
}

#endif
