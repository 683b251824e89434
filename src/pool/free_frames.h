/* The set of free frames. It hands out the lowest, so a pool touches only the memory that it
 * needs, or one that is asked for by number. Guarded by pool->lock. */
#ifndef TIDEPOOL_POOL_FREE_FRAMES_H
#define TIDEPOOL_POOL_FREE_FRAMES_H

#include "base/macros.h"

#include <stdbool.h>
#include <stdint.h>

/* Bitmaps of zeros mean that all are free. */
struct free_frames {
    uint64_t *taken;      /* A bit for each frame. */
    uint64_t *full_words; /* A bit for each word of `taken` that has no zero. */
    uint32_t search_from; /* No earlier word of full_words has a zero. */
    uint32_t taken_count;
    uint32_t high_water; /* No frame from here on has ever been taken. */
};

static inline uint64_t bit_of(uint32_t index)
{
    return (uint64_t)1 << index % 64;
}

static inline bool free_frames_has(const struct free_frames *set, uint32_t index)
{
    return !(set->taken[index / 64] & bit_of(index));
}

/* There must be one. */
static inline uint32_t free_frames_lowest(struct free_frames *set)
{
    while (set->full_words[set->search_from] == UINT64_MAX)
        set->search_from++;
    uint32_t word =
        set->search_from * 64 + (uint32_t)__builtin_ctzll(~set->full_words[set->search_from]);
    return word * 64 + (uint32_t)__builtin_ctzll(~set->taken[word]);
}

static inline void free_frames_take(struct free_frames *set, uint32_t index)
{
    uint32_t word = index / 64;
    if ((set->taken[word] |= bit_of(index)) == UINT64_MAX)
        set->full_words[word / 64] |= bit_of(word);
    set->taken_count++;
    set->high_water = MAX(set->high_water, index + 1);
}

static inline void free_frames_give(struct free_frames *set, uint32_t index)
{
    uint32_t word = index / 64;
    set->taken[word] &= ~bit_of(index);
    set->full_words[word / 64] &= ~bit_of(word);
    set->search_from = MIN(set->search_from, word / 64);
    set->taken_count--;
}

#endif
