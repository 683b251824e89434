#include "pool/owner_scan.h"

#include "base/macros.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* The scan takes no lock (rule 7). An owner that changes meanwhile costs a needless visit or
 * belongs to no one's search, and each frame that is listed is checked again under the lock. */
#define RACES_ON_PURPOSE __attribute__((no_sanitize("thread")))

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

typedef uint32_t id_vector __attribute__((vector_size(LANES * sizeof(uint32_t))));

/* A bit for each lane that is at most `span`. */
RACES_ON_PURPOSE static ALWAYS_INLINE uint64_t lanes_within(id_vector ids, uint32_t span)
{
#if defined(__AVX512F__)
    return _mm512_cmple_epu32_mask((__m512i)ids, _mm512_set1_epi32((int)span));
#elif defined(__AVX2__)
    return (uint32_t)_mm256_movemask_ps((__m256)(ids <= span));
#elif defined(__SSE2__)
    return (uint32_t)_mm_movemask_ps((__m128)(ids <= span));
#else
    id_vector bits = (id_vector)(ids <= span) & (id_vector){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

RACES_ON_PURPOSE static ALWAYS_INLINE uint64_t step_matches(const uint32_t *owners, uint32_t lowest,
                                                            uint32_t span)
{
    uint64_t matches = 0;
#pragma GCC unroll 16
    for (unsigned lane = 0; lane < OWNER_SCAN_STEP; lane += LANES)
        matches |= lanes_within(*(const id_vector *)(owners + lane) - lowest, span) << lane;
    return matches;
}

RACES_ON_PURPOSE size_t KERNEL(tp_scan_owners)(struct owner_scan *scan, uint32_t end, uint32_t *out,
                                               size_t capacity)
{
    const uint32_t *owners = scan->owners;
    const uint64_t *filter = scan->filter;
    uint32_t lowest = scan->lowest_id, span = scan->highest_id - lowest, position = scan->position;
    size_t count = 0;
    for (; position < end && count + OWNER_SCAN_STEP <= capacity; position += OWNER_SCAN_STEP) {
        for (uint64_t matches = step_matches(owners + position, lowest, span); matches;
             matches &= matches - 1) {
            uint32_t index = position + (uint32_t)__builtin_ctzll(matches);
            uint32_t bit = owners[index] % OWNER_FILTER_BITS;
            out[count] = index;
            count += !filter || (filter[bit / 64] >> bit % 64 & 1);
        }
    }
    scan->position = position;
    return count;
}
