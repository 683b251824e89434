/* A call on a thread of its own, for tests that must put two calls in a certain order. */
#ifndef TIDEPOOL_TESTS_TASK_H
#define TIDEPOOL_TESTS_TASK_H

#include <stdbool.h>

struct task;

struct task *task_start(int (*run)(void *argument), void *argument);

/* Waits until the call has returned or gone to sleep, and says whether it is asleep. */
bool task_is_blocked(struct task *task);

/* Waits for the call, frees the task, and returns the result. The call's last error becomes this
 * thread's. */
int task_finish(struct task *task);

#endif
