#include "base/process.h"

#include <pthread.h>

unsigned tp_process_generation;

static void note_fork(void)
{
    tp_process_generation++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}
