/* Sleeping on a frame. A futex has 32 bits and a state 64, so sleepers use a counter of wake-ups
 * instead, shared by the frames that hash to it. */
#include "pool/frame.h"

#include "base/wait.h"

#include <limits.h>

#define WAKE_COUNTERS 1024
/* Most latches are held for less time than it takes to sleep and be woken. */
#define LATCH_SPINS 64

static _Atomic uint32_t wake_counters[WAKE_COUNTERS];

static _Atomic uint32_t *wake_counter(const struct frame *frame)
{
    return &wake_counters[(uintptr_t)frame / sizeof *frame % WAKE_COUNTERS];
}

void tp_frame_await(struct frame *frame, uint64_t seen, uint64_t watched)
{
    _Atomic uint32_t *counter = wake_counter(frame);
    watched |= LIVE | VERSIONS;
    for (int spins = 0;;) {
        /* Read first: tp_frame_wake() clears SLEEPERS before it counts. */
        uint32_t wake_ups = atomic_load(counter);
        uint64_t state = atomic_load(&frame->state);
        if ((state ^ seen) & watched)
            return;
        if (spins < LATCH_SPINS) {
            spins++;
            cpu_relax();
        } else if (frame_swap(frame, state, state | SLEEPERS)) {
            tp_futex_wait(counter, wake_ups);
        }
    }
}

void tp_frame_wake(struct frame *frame)
{
    _Atomic uint32_t *counter = wake_counter(frame);
    atomic_fetch_and(&frame->state, ~SLEEPERS);
    atomic_fetch_add(counter, 1);
    tp_futex_wake(counter, INT_MAX);
}
