#include "pool/hit_counter.h"

#include <pthread.h>

#define STRIPES_TRIED 4

_Alignas(CACHE_LINE) _Atomic uintptr_t tp_stripe_owners[HIT_STRIPES];

/* Without it stripes are never given back, which only makes later threads slower. */
static pthread_key_t exit_key;
static bool has_exit_key;

static void give_back_stripes(void *unused)
{
    (void)unused;
    for (uint32_t i = 0; i < HIT_STRIPES; i++) {
        if (tp_stripe_owners[i] == this_thread())
            tp_stripe_owners[i] = 0;
    }
}

__attribute__((constructor)) static void watch_exits(void)
{
    has_exit_key = pthread_key_create(&exit_key, give_back_stripes) == 0;
}

/* A plug-in that was linked with the static library may be unloaded while its threads live on. */
__attribute__((destructor)) static void stop_watching_exits(void)
{
    if (has_exit_key)
        pthread_key_delete(exit_key);
}

static void claim_if_free(_Atomic uintptr_t *owner)
{
    uintptr_t nobody = 0;
    if (!*owner && atomic_compare_exchange_strong(owner, &nobody, this_thread()) && has_exit_key)
        (void)pthread_setspecific(exit_key, &exit_key);
}

int tp_count_hits(struct hit_counter *counter, uint64_t hits)
{
    uintptr_t thread = this_thread();
    uint32_t first = first_stripe(thread);
    for (uint32_t i = 0; i < STRIPES_TRIED; i++) {
        uint32_t index = (first + i) % HIT_STRIPES;
        claim_if_free(&tp_stripe_owners[index]);
        if (count_if_own(counter, index, thread, hits))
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
