/* The latch modes, as changes to a frame's state. */
#ifndef TIDEPOOL_POOL_LATCH_H
#define TIDEPOOL_POOL_LATCH_H

#include "pool/frame.h"

#include <tidepool/pool.h>

#define LATCH_MODE 3U

static const struct mode {
    uint64_t hold;     /* Added to the state to take it. */
    uint64_t field;    /* Where that counts. */
    uint64_t blockers; /* It cannot be taken while any of these is set. */
    uint64_t release;  /* Added to give it up. */
} modes[] = {
    [TIDE_LATCH_PIN] = {ONE_PIN, PINS, UNFILLED, -ONE_PIN},
    [TIDE_LATCH_SHARED] = {ONE_SHARER, SHARERS, EXCLUSIVE, -ONE_SHARER},
    [TIDE_LATCH_EXCLUSIVE] = {EXCLUSIVE, EXCLUSIVE, EXCLUSIVE | SHARERS | COPYING,
                              ONE_VERSION - EXCLUSIVE},
    [TIDE_LATCH_CLEANUP] = {EXCLUSIVE, EXCLUSIVE, HOLDERS | COPYING, ONE_VERSION - EXCLUSIVE},
};

static ALWAYS_INLINE const struct mode *mode_of(tide_latch latch)
{
    return &modes[latch & LATCH_MODE];
}

static ALWAYS_INLINE bool can_take(uint64_t state, const struct mode *mode)
{
    return (state & (LIVE | mode->blockers)) == LIVE && ((state + mode->hold) & mode->field);
}

/* `own_pin` is ONE_PIN if the caller gives up a pin for the latch, and otherwise 0. */
static ALWAYS_INLINE bool try_take(struct frame *frame, uint64_t state, const struct mode *mode,
                                   uint64_t own_pin)
{
    uint64_t use = (state & USES) != USES ? ONE_USE : 0;
    if (!can_take(state - own_pin, mode) ||
        !frame_swap(frame, state, state - own_pin + mode->hold + use))
        return false;
    page_fence(memory_order_release); /* Pairs with tide_peek_is_valid(). */
    return true;
}

/* After try_take() failed on a live page: waits if that is called for, or says why to give up. */
int tp_await_turn(struct frame *frame, uint64_t state, tide_latch latch, uint64_t own_pin);

/* Words for a failure to latch, to follow the block's name. */
const char *tp_latch_problem(int error);

#endif
