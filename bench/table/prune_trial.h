/* What both sides of `bench prune` do alike. */
#ifndef TIDEPOOL_BENCH_TABLE_PRUNE_TRIAL_H
#define TIDEPOOL_BENCH_TABLE_PRUNE_TRIAL_H

#include "bench/harness/both_sides.h"

#include <string.h>

struct prune_trial {
    uint64_t ns, removed;
    uint32_t digest; /* Of the line pointers and each tuple's flags, afterwards. */
};

/* Times one prune of a page that is in the CPU's cache, and then puts the page back. */
static inline void trial_prune(struct prune_trial *trial, char *page, int (*prune)(void *argument),
                               void *argument)
{
    char original[8192];
    memcpy(original, page, sizeof original);
    int64_t start = trial_clock_ns();
    trial->removed += (uint64_t)prune(argument);
    trial->ns += (uint64_t)(trial_clock_ns() - start);

    uint16_t lower;
    memcpy(&lower, page + 12, sizeof lower);
    for (unsigned at = 24; at < lower; at += 4) {
        uint32_t lp, flags = 0;
        memcpy(&lp, page + at, sizeof lp);
        if (lp >> 17 != 0)
            memcpy(&flags, page + (lp & 0x7fff) + 18, sizeof flags);
        trial->digest = (trial->digest * 31 + lp) * 31 + flags;
    }
    memcpy(page, original, sizeof original);
}

#endif
