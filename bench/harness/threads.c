#include "bench/harness/bench.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>

struct member {
    pthread_t thread;
    uint32_t number;
    thread_body *body;
    void *argument;
    pthread_barrier_t *start;
    uint64_t start_ns, end_ns;
};

/* The scheduler can leave two new threads on one core for longer than a short run lasts. So each
 * starts on the next core, and is then free to move. */
static void move_to_own_core(uint32_t number)
{
    cpu_set_t allowed, one;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    size_t core = 0;
    for (uint32_t skip = number % (uint32_t)CPU_COUNT(&allowed);
         !CPU_ISSET(core, &allowed) || skip--;)
        core++;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
    sched_setaffinity(0, sizeof allowed, &allowed);
}

static void *run_member(void *argument)
{
    struct member *member = argument;
    move_to_own_core(member->number);
    pthread_barrier_wait(member->start);
    member->start_ns = now_ns();
    member->body(member->argument, member->number);
    member->end_ns = now_ns();
    return NULL;
}

uint64_t run_threads(uint32_t count, thread_body *body, void *argument)
{
    struct member *members = allocate(count, sizeof *members);
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, count);
    for (uint32_t i = 0; i < count; i++) {
        members[i] =
            (struct member){.number = i, .body = body, .argument = argument, .start = &start};
        if ((errno = pthread_create(&members[i].thread, NULL, run_member, &members[i])))
            die("cannot start a thread: %m");
    }
    uint64_t start_ns = UINT64_MAX, end_ns = 0;
    for (uint32_t i = 0; i < count; i++) {
        pthread_join(members[i].thread, NULL);
        start_ns = MIN(start_ns, members[i].start_ns);
        end_ns = MAX(end_ns, members[i].end_ns);
    }
    pthread_barrier_destroy(&start);
    free(members);
    return end_ns - start_ns;
}
