/* Seeded random numbers. Extensions include this too, so both sides can make the same choices. */
#ifndef TIDEPOOL_BENCH_HARNESS_RNG_H
#define TIDEPOOL_BENCH_HARNESS_RNG_H

#include <stddef.h>
#include <stdint.h>

/* SplitMix64. Any number is a good first state. */
static inline uint64_t rng_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline uint32_t rng_below(uint64_t *state, uint32_t bound)
{
    return (uint32_t)((rng_next(state) >> 32) * bound >> 32);
}

/* Fills `items` with the numbers below `count`, in random order. */
static inline void rng_permutation(uint64_t *state, uint32_t *items, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = rng_below(state, i + 1);
        items[i] = other == i ? i : items[other];
        items[other] = i;
    }
}

#endif
