/* The latch modes, as changes to a frame's state. */
#ifndef TIDEPOOL_POOL_LATCH_H
#define TIDEPOOL_POOL_LATCH_H

#include "pool/frame.h"

#include <tidepool/pool.h>

#define LATCH_MODE 3U

static const struct mode {
    uint64_t hold;     /* How a holder counts in the state. */
    uint64_t further;  /* How one counts if another is there already. */
    uint64_t full;     /* All of these are set when no more can be counted. */
    uint64_t blockers; /* It cannot be taken while any of these is set. */
    uint64_t version;  /* What taking it adds to the version. */
} modes[] = {
    [TIDE_LATCH_PIN] = {ONE_PIN, ONE_PIN, PINS, UNFILLED, 0},
    [TIDE_LATCH_SHARED] = {FIRST_SHARER, ONE_SHARER, SHARERS, EXCLUSIVE, 0},
    [TIDE_LATCH_EXCLUSIVE] = {EXCLUSIVE, 0, EXCLUSIVE, BYTE_HOLDERS | SHARERS | COPYING,
                              LATCH_VERSION},
    [TIDE_LATCH_CLEANUP] = {EXCLUSIVE, 0, EXCLUSIVE, HOLDERS | COPYING, LATCH_VERSION},
};

static ALWAYS_INLINE const struct mode *mode_of(tide_latch latch)
{
    return &modes[latch & LATCH_MODE];
}

static ALWAYS_INLINE bool can_take(uint64_t state, const struct mode *mode)
{
    return (state & (LIVE | mode->blockers)) == LIVE && (~state & mode->full);
}

/* Returns the hold that it took, or 0. `own_hold` is what the caller gives up for it, or 0. */
static ALWAYS_INLINE uint64_t try_take(struct frame *frame, uint64_t state, const struct mode *mode,
                                       uint64_t own_hold)
{
    uint64_t others = state - own_hold;
    uint64_t hold = others & mode->hold ? mode->further : mode->hold;
    uint64_t use = ~state & USES ? ONE_USE : 0;
    if (!can_take(others, mode) || !frame_swap(frame, state, others + hold + mode->version + use))
        return 0;
    page_fence(memory_order_release); /* Pairs with tide_peek_is_valid(). */
    return hold;
}

/* After try_take() failed on a live page: waits if that is called for, or says why to give up. */
int tp_await_turn(struct frame *frame, uint64_t state, tide_latch latch, uint64_t own_pin);

/* Words for a failure to latch, to follow the block's name. */
const char *tp_latch_problem(int error);

#endif
