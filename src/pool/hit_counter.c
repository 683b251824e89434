#include "pool/hit_counter.h"

#define STRIPES_TRIED 4

int tp_count_hits(struct hit_counter *counter, uint64_t hits)
{
    uintptr_t thread = this_thread();
    uint32_t first = first_stripe(thread);
    for (uint32_t i = 0; i < STRIPES_TRIED; i++) {
        struct hit_stripe *stripe = &counter->stripes[(first + i) % HIT_STRIPES];
        uintptr_t nobody = 0;
        if (!stripe->owner)
            atomic_compare_exchange_strong(&stripe->owner, &nobody, thread);
        if (stripe_count_if_own(stripe, thread, hits))
            return 0;
    }
    counter->stripes[first].shared += hits;
    return 0;
}

uint64_t tp_total_hits(const struct hit_counter *counter)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < HIT_STRIPES; i++)
        total += counter->stripes[i].own + counter->stripes[i].shared;
    return total;
}
