/* Shares numbered tasks among threads, which take them in order. */
#ifndef TIDEPOOL_REPLAY_CREW_H
#define TIDEPOOL_REPLAY_CREW_H

#include "base/error.h"
#include "base/wait.h"

#include <tidepool/replay.h>

typedef int crew_task(void *argument, size_t task);

struct crew {
    crew_task *run;
    void *argument;
    size_t task_count;
    _Atomic size_t next_task;
    struct lock lock;
    struct failure failure; /* The first. Guarded by `lock`. */
    unsigned helper_count;
    pthread_t helpers[TIDE_REPLAY_MAX_THREADS - 1];
};

/* Sets all but one of `threads` to work, and returns at once: the caller is the last. */
void tp_crew_start(struct crew *crew, unsigned threads, size_t task_count, crew_task *run,
                   void *argument);

/* Joins in, then waits for the others. After a failure no further task starts. */
int tp_crew_finish(struct crew *crew);

/* `wanted`, or if that is 0 the cores that this process may use. */
unsigned tp_crew_size(unsigned wanted);

#endif
