#include "base/worker.h"

#include "base/process.h"
#include "base/wait.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ORDER_WORK = 1,
    ORDER_STOP = 2,
};

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    struct timespec interval = timespec_from_ns(worker->interval_ms * NS_PER_MS);
    for (;;) {
        syscall(SYS_futex, &worker->orders, FUTEX_WAIT_PRIVATE, 0,
                worker->interval_ms ? &interval : NULL, NULL, 0);
        uint32_t orders = atomic_exchange(&worker->orders, 0);
        if (orders & ORDER_STOP)
            return NULL;
        if (orders || worker->interval_ms)
            worker->job(worker->argument);
    }
}

int tp_worker_start(struct worker *worker, const char *name, void (*job)(void *argument),
                    void *argument, uint32_t interval_ms)
{
    worker->job = job;
    worker->argument = argument;
    worker->interval_ms = interval_ms;
    worker->process_generation = tp_process_generation;
    int error = tp_thread_start(&worker->thread, name, run_worker, worker);
    worker->is_running = !error;
    return error;
}

static void give_order(struct worker *worker, uint32_t order)
{
    if (atomic_fetch_or(&worker->orders, order) == 0)
        tp_futex_wake(&worker->orders, 1);
}

void tp_worker_wake(struct worker *worker)
{
    give_order(worker, ORDER_WORK);
}

bool tp_worker_stop(struct worker *worker)
{
    if (!worker->is_running || worker->process_generation != tp_process_generation)
        return false;
    give_order(worker, ORDER_STOP);
    pthread_join(worker->thread, NULL);
    worker->is_running = false;
    return true;
}

uint64_t tp_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
