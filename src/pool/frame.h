/* A frame's descriptor. All of its state is one word; docs/architecture.md numbers the rules. */
#ifndef TIDEPOOL_POOL_FRAME_H
#define TIDEPOOL_POOL_FRAME_H

#include "base/macros.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define NO_FRAME UINT32_MAX

#define STATE_BIT(n) ((uint64_t)1 << (n))

/* Each holder counts in exactly one of these three. */
#define ONE_SHARER STATE_BIT(0)
#define SHARERS    (STATE_BIT(12) - ONE_SHARER)
#define ONE_PIN    STATE_BIT(12)
#define PINS       (STATE_BIT(24) - ONE_PIN)
#define EXCLUSIVE  STATE_BIT(24)
#define HOLDERS    (SHARERS | PINS | EXCLUSIVE)

#define LIVE           STATE_BIT(25) /* It is in the tag table. Changes only under pool->lock. */
#define UNFILLED       STATE_BIT(26) /* The bytes are not the block's yet, so no one may pin it. */
#define IN_IO          STATE_BIT(27) /* Being read or written, so it cannot leave the table. */
#define COPYING        STATE_BIT(28) /* A write is taking its copy: keeps out exclusive latches. */
#define DIRTY          STATE_BIT(29)
#define SLEEPERS       STATE_BIT(30) /* Whoever changes the state must call tp_frame_wake(). */
#define AWAITS_CLEANUP STATE_BIT(31) /* A pin's holder waits for the other pins to go. */

/* Recent uses, up to 3. */
#define ONE_USE STATE_BIT(32)
#define USES    (STATE_BIT(34) - ONE_USE)

/* Rises when an exclusive latch ends and when the page leaves. So if a compare-and-swap of a live
 * state succeeds, a tag that was read after that state is still the frame's. */
#define ONE_VERSION STATE_BIT(34)
#define VERSIONS    (-ONE_VERSION)

struct frame {
    _Atomic uint64_t state;
    _Atomic uint64_t tag; /* Written under pool->lock, before the release store that sets LIVE. */
};

static inline uint64_t make_tag(uint32_t fork_id, uint32_t block)
{
    return (uint64_t)fork_id << 32 | block;
}

static inline uint32_t tag_fork_id(uint64_t tag)
{
    return (uint32_t)(tag >> 32);
}

static inline uint32_t tag_block(uint64_t tag)
{
    return (uint32_t)tag;
}

static inline uint64_t frame_state(const struct frame *frame)
{
    return atomic_load_explicit(&frame->state, memory_order_acquire);
}

static inline uint64_t frame_tag(const struct frame *frame)
{
    return atomic_load_explicit(&frame->tag, memory_order_relaxed);
}

/* `state` must have been read before this call. */
static inline bool frame_holds(const struct frame *frame, uint64_t state, uint64_t tag)
{
    return (state & LIVE) && frame_tag(frame) == tag;
}

static inline bool frame_swap(struct frame *frame, uint64_t seen, uint64_t next)
{
    return atomic_compare_exchange_strong(&frame->state, &seen, next);
}

/* Orders a change of state with the plain accesses to the page that an optimistic read overlaps.
 * ThreadSanitizer has no fences, and such reads are hidden from it. */
static inline void page_fence(memory_order order)
{
#ifdef __SANITIZE_THREAD__
    atomic_signal_fence(order);
#else
    atomic_thread_fence(order);
#endif
}

/* Waits until one of the `watched` bits, LIVE or the version differs from `seen`. */
void tp_frame_await(struct frame *frame, uint64_t seen, uint64_t watched);

void tp_frame_wake(struct frame *frame);

/* Adds `change`, which may wrap, to the state; wakes the sleepers; returns the new state. */
static inline uint64_t frame_add(struct frame *frame, uint64_t change)
{
    uint64_t state = atomic_fetch_add(&frame->state, change) + change;
    if (UNLIKELY(state & SLEEPERS))
        tp_frame_wake(frame);
    return state;
}

#endif
