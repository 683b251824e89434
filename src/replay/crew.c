#include "replay/crew.h"

#include <sched.h>
#include <unistd.h>

static void *take_tasks(void *argument)
{
    struct crew *crew = argument;
    for (size_t task; (task = atomic_fetch_add(&crew->next_task, 1)) < crew->task_count;) {
        int result = crew->run(crew->argument, task);
        if (result < 0) {
            atomic_store(&crew->next_task, crew->task_count);
            lock_acquire(&crew->lock);
            tp_failure_keep(&crew->failure, result);
            lock_release(&crew->lock);
        }
    }
    return NULL;
}

void tp_crew_start(struct crew *crew, unsigned threads, size_t task_count, crew_task *run,
                   void *argument)
{
    *crew = (struct crew){.run = run, .argument = argument, .task_count = task_count};
    /* A thread that cannot start only makes the work slower. */
    while (crew->helper_count < MIN(threads - 1, task_count) &&
           tp_thread_start(&crew->helpers[crew->helper_count], "tide-replay", take_tasks, crew) ==
               0)
        crew->helper_count++;
}

int tp_crew_finish(struct crew *crew)
{
    take_tasks(crew);
    for (unsigned i = 0; i < crew->helper_count; i++)
        pthread_join(crew->helpers[i], NULL);
    return tp_failure_raise(&crew->failure);
}

unsigned tp_crew_size(unsigned wanted)
{
    if (wanted)
        return wanted;
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return (unsigned)MIN(MAX(cores, 1), TIDE_REPLAY_MAX_THREADS);
}
