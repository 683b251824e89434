/* An exact count that costs a hit no atomic instruction and no shared cache line.
 *
 * A thread claims the stripe that its thread pointer hashes to, or a neighbour, and alone writes
 * that stripe's `own`. So there is nothing to set up or tear down: a later thread with the same
 * pointer inherits the stripe, and a thread that finds none falls back on `shared`. */
#ifndef TIDEPOOL_POOL_HIT_COUNTER_H
#define TIDEPOOL_POOL_HIT_COUNTER_H

#include "pool/tag_table.h"

#define HIT_STRIPE_BITS 7
#define HIT_STRIPES     (1U << HIT_STRIPE_BITS)

struct hit_stripe {
    _Alignas(CACHE_LINE) _Atomic uintptr_t owner;
    _Atomic uint64_t own, shared;
};

struct hit_counter {
    struct hit_stripe stripes[HIT_STRIPES];
};

static inline bool stripe_count_if_own(struct hit_stripe *stripe, uintptr_t thread, uint64_t hits)
{
    if (UNLIKELY(atomic_load_explicit(&stripe->owner, memory_order_relaxed) != thread))
        return false;
    uint64_t own = atomic_load_explicit(&stripe->own, memory_order_relaxed);
    atomic_store_explicit(&stripe->own, own + hits, memory_order_relaxed);
    return true;
}

static inline uintptr_t this_thread(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

static inline uint32_t first_stripe(uintptr_t thread)
{
    return spread(thread) >> (32 - HIT_STRIPE_BITS);
}

/* Counts if that is quick; otherwise call tp_count_hits(). */
static inline bool try_count_hit(struct hit_counter *counter)
{
    return stripe_count_if_own(&counter->stripes[first_stripe(this_thread())], this_thread(), 1);
}

/* Returns 0, so that a get can end with it. */
int tp_count_hits(struct hit_counter *counter, uint64_t hits);

uint64_t tp_total_hits(const struct hit_counter *counter);

#endif
