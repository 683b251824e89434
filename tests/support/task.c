#include "tests/support/task.h"

#include "tests/support/harness.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Enough looks that a brief wait for a mutex does not pass for sleep. */
#define LOOKS_ASLEEP 10

struct task {
    pthread_t thread;
    int (*run)(void *argument);
    void *argument;
    _Atomic pid_t thread_id;
    _Atomic bool has_returned;
    int result; /* These two are read after the join. */
    char error[1024];
};

static void *run_task(void *pointer)
{
    struct task *task = pointer;
    task->thread_id = gettid();
    task->result = task->run(task->argument);
    task->has_returned = true;
    snprintf(task->error, sizeof task->error, "%s", tide_last_error());
    return NULL;
}

struct task *task_start(int (*run)(void *argument), void *argument)
{
    struct task *task = calloc(1, sizeof *task);
    EXPECT(task);
    task->run = run;
    task->argument = argument;
    EXPECT_OK(pthread_create(&task->thread, NULL, run_task, task));
    return task;
}

static bool is_asleep(pid_t thread_id)
{
    char path[64], status[256];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread_id);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool says_so = fgets(status, sizeof status, file) && strstr(status, ") S ");
    fclose(file);
    return says_so;
}

bool task_is_blocked(struct task *task)
{
    for (int looks = 0; looks < LOOKS_ASLEEP && !task->has_returned; usleep(500))
        looks = is_asleep(task->thread_id) ? looks + 1 : 0;
    return !task->has_returned;
}

int task_finish(struct task *task)
{
    EXPECT_OK(pthread_join(task->thread, NULL));
    int result = tide_fail(task->result, "%s", task->error);
    free(task);
    return result;
}
