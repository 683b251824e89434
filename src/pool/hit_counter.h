/* An exact count that costs a hit no atomic instruction and no shared cache line.
 *
 * A thread claims the stripe that its thread pointer hashes to, or a neighbour, and until it exits
 * it alone writes that stripe's `own`, in every counter. One that finds none free uses `shared`.
 * A thread-local number would be simpler, but in a shared library it costs a call. */
#ifndef TIDEPOOL_POOL_HIT_COUNTER_H
#define TIDEPOOL_POOL_HIT_COUNTER_H

#include "pool/tag_table.h"

#define HIT_STRIPE_BITS 7
#define HIT_STRIPES     (1U << HIT_STRIPE_BITS)

struct hit_stripe {
    _Alignas(CACHE_LINE) _Atomic uint64_t own;
    _Atomic uint64_t shared;
};

struct hit_counter {
    struct hit_stripe stripes[HIT_STRIPES];
};

/* Released as a thread exits, and acquired by the next one's claim. */
extern _Atomic uintptr_t tp_stripe_owners[HIT_STRIPES] __attribute__((visibility("hidden")));

static inline bool count_if_own(struct hit_counter *counter, uint32_t index, uintptr_t thread,
                                uint64_t hits)
{
    if (UNLIKELY(atomic_load_explicit(&tp_stripe_owners[index], memory_order_relaxed) != thread))
        return false;
    struct hit_stripe *stripe = &counter->stripes[index];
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
    return count_if_own(counter, first_stripe(this_thread()), this_thread(), 1);
}

/* Returns 0, so that a get can end with it. */
int tp_count_hits(struct hit_counter *counter, uint64_t hits);

uint64_t tp_total_hits(const struct hit_counter *counter);

#endif
