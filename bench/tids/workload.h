/* What `bench tids` puts in a store and asks of it. The command and PostgreSQL's extension both
 * make it from the seed, so they do the same work. */
#ifndef TIDEPOOL_BENCH_TIDS_WORKLOAD_H
#define TIDEPOOL_BENCH_TIDS_WORKLOAD_H

#include "bench/harness/rng.h"

#include <stdbool.h>

#define BLOCK_SLOTS  200U
#define LEAF_ENTRIES 367U /* Lookups come as a full leaf of an index on integers gives them. */

struct workload {
    uint64_t seed;
    uint32_t block_count;
    uint32_t block_step; /* One block in this many has dead slots. */
    uint32_t dead_slots;
    uint32_t leaf_count;
};

/* Chooses a block's dead slots, in ascending order. */
static inline void workload_dead_slots(const struct workload *workload, uint32_t block,
                                       uint16_t *offsets)
{
    uint64_t rng = workload->seed ^ (uint64_t)block << 32;
    uint64_t chosen[BLOCK_SLOTS / 64 + 1] = {0};
    for (uint32_t count = 0; count < workload->dead_slots;) {
        uint32_t slot = 1 + rng_below(&rng, BLOCK_SLOTS);
        count += !(chosen[slot / 64] >> slot % 64 & 1);
        chosen[slot / 64] |= (uint64_t)1 << slot % 64;
    }
    for (unsigned word = 0; word <= BLOCK_SLOTS / 64; word++)
        for (uint64_t bits = chosen[word]; bits; bits &= bits - 1)
            *offsets++ = (uint16_t)(word * 64 + (unsigned)__builtin_ctzll(bits));
}

/* The TIDs to look up, LEAF_ENTRIES for each leaf: every slot in turn from some block on, or slots
 * from anywhere in the table. */
static inline void workload_lookups(const struct workload *workload, bool is_random,
                                    uint32_t *blocks, uint16_t *offsets)
{
    uint64_t rng = workload->seed;
    uint32_t first_block = rng_below(&rng, workload->block_count);
    for (size_t i = 0; i < (size_t)workload->leaf_count * LEAF_ENTRIES; i++) {
        blocks[i] = is_random ? rng_below(&rng, workload->block_count)
                              : (uint32_t)((first_block + i / BLOCK_SLOTS) % workload->block_count);
        offsets[i] = (uint16_t)(1 + (is_random ? rng_below(&rng, BLOCK_SLOTS) : i % BLOCK_SLOTS));
    }
}

#endif
