/* A frame's descriptor. All of its state is one word; docs/architecture.md numbers the rules. */
#ifndef TIDEPOOL_POOL_FRAME_H
#define TIDEPOOL_POOL_FRAME_H

#include "base/macros.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define NO_FRAME UINT32_MAX

#define STATE_BIT(n) ((uint64_t)1 << (n))

#define ONE_SHARER STATE_BIT(0) /* Those after the first. */
#define SHARERS    (STATE_BIT(11) - ONE_SHARER)
#define ONE_PIN    STATE_BIT(11) /* Holders with no latch. */
#define PINS       (STATE_BIT(22) - ONE_PIN)

#define LIVE           STATE_BIT(22) /* It is in the tag table. Changes only under pool->lock. */
#define UNFILLED       STATE_BIT(23) /* The bytes are not the block's yet, so no one may pin it. */
#define IN_IO          STATE_BIT(24) /* Being read or written, so it cannot leave the table. */
#define COPYING        STATE_BIT(25) /* A write is taking its copy: keeps out exclusive latches. */
#define DIRTY          STATE_BIT(26)
#define SLEEPERS       STATE_BIT(27) /* Whoever changes the state must call tp_frame_wake(). */
#define AWAITS_CLEANUP STATE_BIT(28) /* A pin's holder waits for the other pins to go. */

/* Recent uses, up to 3. */
#define ONE_USE STATE_BIT(29)
#define USES    (STATE_BIT(31) - ONE_USE)

/* With SLEEPERS: one of them keeps waking to find that the latch was taken again. */
#define STARVING STATE_BIT(31)

/* At most one of these is set, and while it is, its holder alone changes the byte that they are in.
 * So it can let go with a plain store, and an uncontended latch costs one atomic instruction. */
#define FIRST_SHARER STATE_BIT(32)
#define EXCLUSIVE    STATE_BIT(33)
#define BYTE_HOLDERS (FIRST_SHARER | EXCLUSIVE)

/* Each holder counts in exactly one of these. */
#define HOLDERS (SHARERS | PINS | BYTE_HOLDERS)

/* The version rises with each exclusive latch, and when the page leaves. So if a compare-and-swap
 * of a live state succeeds, a tag that was read after that state is still the frame's. */
#define LATCH_VERSION  STATE_BIT(34)
#define DETACH_VERSION STATE_BIT(40) /* Clear of the holder's byte. */
#define VERSIONS       (-LATCH_VERSION)

struct frame {
    union {
        _Atomic uint64_t state;
        struct {
            _Atomic uint32_t low_half;
            _Atomic uint8_t holder_byte;
        };
    };
    _Atomic uint64_t tag; /* Written under pool->lock, before the change that sets LIVE. */
};

/* Threads often work on neighbouring frames, which in plain order would share a cache line. So the
 * descriptors are shuffled within each group. Shuffling twice gives the index back. */
#define FRAME_GROUP 256U

static inline size_t shuffled(size_t index)
{
    return index ^ index * (FRAME_GROUP / 8) % FRAME_GROUP;
}

static inline struct frame *frame_in(struct frame *frames, size_t index)
{
    return &frames[shuffled(index)];
}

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
    RACE_POINT("frame swap");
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

/* Waits until one of the `watched` bits, LIVE or the version differs from `seen`. A wait for an
 * exclusive latch to end may last through those that follow it at once. */
void tp_frame_await(struct frame *frame, uint64_t seen, uint64_t watched);

void tp_frame_wake(struct frame *frame);

/* After waking a starving thread: gives it time to take the latch before the caller does again. */
void tp_frame_make_way(void);

/* Adds `change`, which may wrap, to the state, and wakes the sleepers. */
static inline void frame_add(struct frame *frame, uint64_t change)
{
    RACE_POINT("frame add");
    if (UNLIKELY(atomic_fetch_add(&frame->state, change) & SLEEPERS))
        tp_frame_wake(frame);
}

/* Gives up a hold, and returns the flags. After a plain store those may be a moment old, and miss
 * a sleeper or a detach: tp_frame_await() and eviction make up for that. */
static inline uint64_t frame_let_go(struct frame *frame, uint64_t hold)
{
#ifndef __SANITIZE_THREAD__ /* It cannot tell that the byte is part of the word. */
    if (LIKELY(hold & BYTE_HOLDERS)) {
        uint8_t byte = atomic_load_explicit(&frame->holder_byte, memory_order_relaxed);
        atomic_store_explicit(&frame->holder_byte, (uint8_t)(byte - (hold >> 32)),
                              memory_order_release);
        atomic_signal_fence(memory_order_seq_cst);
        return atomic_load_explicit(&frame->low_half, memory_order_relaxed);
    }
#endif
    return atomic_fetch_sub(&frame->state, hold);
}

#endif
