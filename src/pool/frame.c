/* Sleeping on a frame. A futex has 32 bits and a state 64, so sleepers use a counter of wake-ups
 * instead, shared by the frames that hash to it. */
#include "pool/frame.h"

#include "base/wait.h"

#include <limits.h>
#include <unistd.h>

#define WAKE_COUNTERS 1024
/* Most latches are held for less time than it takes to sleep and be woken. */
#define LATCH_SPINS 64
/* A holder that lets go with a plain store may just miss our flag. Then its store shows within
 * these further spins; the timeout is for a processor that holds a store back longer still. */
#define SPINS_AFTER_FLAG 24
#define BACKSTOP_NS      10000000
/* A thread that releases and comes straight back beats any sleeper on another core, every time. */
#define FAIR_LOSSES 4
#define MAKE_WAY_US 50

static _Atomic uint32_t wake_counters[WAKE_COUNTERS];

static _Atomic uint32_t *wake_counter(const struct frame *frame)
{
    return &wake_counters[(uintptr_t)frame / sizeof *frame % WAKE_COUNTERS];
}

static bool changes_soon(const struct frame *frame, uint64_t seen, uint64_t watched, int spins)
{
    for (; spins > 0 && !((frame_state(frame) ^ seen) & watched); spins--)
        cpu_relax();
    return spins > 0;
}

static bool was_latched_again(const struct frame *frame, uint64_t state, uint64_t tag)
{
    return (state & EXCLUSIVE) && frame_holds(frame, state, tag);
}

void tp_frame_await(struct frame *frame, uint64_t seen, uint64_t watched)
{
    _Atomic uint32_t *counter = wake_counter(frame);
    watched |= LIVE | VERSIONS;
    if (changes_soon(frame, seen, watched, LATCH_SPINS))
        return;
    uint64_t tag = frame_tag(frame);
    for (unsigned losses = 0;;) {
        /* Read first: tp_frame_wake() clears SLEEPERS before it counts. */
        uint32_t wake_ups = atomic_load(counter);
        RACE_POINT("frame sleeper");
        atomic_fetch_or(&frame->state, losses < FAIR_LOSSES ? SLEEPERS : SLEEPERS | STARVING);
        if (changes_soon(frame, seen, watched, SPINS_AFTER_FLAG))
            return;
        RACE_POINT("frame sleep");
        tp_futex_wait_for(counter, wake_ups, BACKSTOP_NS);
        RACE_POINT("frame woken");
        uint64_t state = frame_state(frame);
        if (!((state ^ seen) & watched))
            continue;
        if (!(seen & watched & EXCLUSIVE) || !was_latched_again(frame, state, tag))
            return;
        seen = state;
        losses++;
    }
}

void tp_frame_wake(struct frame *frame)
{
    _Atomic uint32_t *counter = wake_counter(frame);
    atomic_fetch_and(&frame->state, ~(SLEEPERS | STARVING));
    RACE_POINT("frame wake");
    atomic_fetch_add(counter, 1);
    tp_futex_wake(counter, INT_MAX);
}

void tp_frame_make_way(void)
{
    RACE_POINT("make way");
    usleep(MAKE_WAY_US);
}
