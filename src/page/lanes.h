/* A vector of 32-bit lanes, as wide as the instruction set that a kernel is being built for.
 * C's operators work on it, and a comparison gives -1 or 0 in each lane. This file holds the few
 * operations that need more than that. Where a lane stands for yes or no, its sign bit decides. */
#ifndef TIDEPOOL_PAGE_LANES_H
#define TIDEPOOL_PAGE_LANES_H

#include "base/macros.h"

#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define LANES 16U
#elif defined(__AVX2__)
#define LANES 8U
#else
#define LANES 4U
#endif

typedef int32_t lanes __attribute__((vector_size(LANES * 4)));
typedef uint32_t unsigned_lanes __attribute__((vector_size(LANES * 4)));

static ALWAYS_INLINE lanes lanes_load(const void *from)
{
    lanes values;
    memcpy(&values, from, sizeof values);
    return values;
}

static ALWAYS_INLINE void lanes_store(void *to, lanes values)
{
    memcpy(to, &values, sizeof values);
}

static ALWAYS_INLINE lanes lanes_all(int32_t value)
{
    return (lanes){0} + value;
}

/* 0, 1, 2, ... */
static ALWAYS_INLINE lanes lanes_numbers(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return lanes_load(numbers);
}

/* Widens LANES values of 16 bits. */
static ALWAYS_INLINE lanes lanes_load_shorts(const uint16_t *from)
{
#if defined(__AVX512F__)
    return (lanes)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from));
#elif defined(__AVX2__)
    return (lanes)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from));
#else
    return (lanes){from[0], from[1], from[2], from[3]};
#endif
}

/* Stores each lane as a byte. They must be from 0 to 127. */
static ALWAYS_INLINE void lanes_store_bytes(void *to, lanes values)
{
#if defined(__AVX2__) && !defined(__AVX512F__)
    __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)values),
                                     _mm256_extracti128_si256((__m256i)values, 1));
    _mm_storel_epi64(to, _mm_packs_epi16(shorts, shorts));
#else
    typedef uint8_t byte_lanes __attribute__((vector_size(LANES)));
    byte_lanes bytes = __builtin_convertvector(values, byte_lanes);
    memcpy(to, &bytes, sizeof bytes);
#endif
}

/* Each instruction set has its own form of these:
 *
 *     lanes_bits(which)                a bit for each lane that says yes
 *     lanes_load_first(from, count)    reads fewer than LANES values, and fills up with zeros
 *     lanes_store_first(to, v, count)  writes fewer than LANES values
 *     lanes_previous(values, before)   each lane's lower neighbour; the first gets before's last
 *     lanes_last(values)               the last lane, in every lane
 *     lanes_running_sum(values)        each lane plus all those below it
 *     lanes_pack(to, values, bits)     stores the chosen lanes side by side and counts them;
 *                                      it may write up to LANES values
 */
#if defined(__AVX512F__)

static ALWAYS_INLINE unsigned lanes_bits(lanes which)
{
    return _mm512_movepi32_mask((__m512i)which);
}

static ALWAYS_INLINE lanes lanes_load_first(const void *from, unsigned count)
{
    return (lanes)_mm512_maskz_loadu_epi32((__mmask16)_bzhi_u32(~0U, count), from);
}

static ALWAYS_INLINE void lanes_store_first(void *to, lanes values, unsigned count)
{
    _mm512_mask_storeu_epi32(to, (__mmask16)_bzhi_u32(~0U, count), (__m512i)values);
}

static ALWAYS_INLINE lanes lanes_previous(lanes values, lanes before)
{
    return (lanes)_mm512_alignr_epi32((__m512i)values, (__m512i)before, 15);
}

static ALWAYS_INLINE lanes lanes_last(lanes values)
{
    return (lanes)_mm512_permutexvar_epi32(_mm512_set1_epi32(15), (__m512i)values);
}

static ALWAYS_INLINE lanes lanes_running_sum(lanes values)
{
    __m512i zeros = _mm512_setzero_si512();
    values += (lanes)_mm512_alignr_epi32((__m512i)values, zeros, 15);
    values += (lanes)_mm512_alignr_epi32((__m512i)values, zeros, 14);
    values += (lanes)_mm512_alignr_epi32((__m512i)values, zeros, 12);
    return values + (lanes)_mm512_alignr_epi32((__m512i)values, zeros, 8);
}

/* The form that packs straight to memory is many times slower on some CPUs. */
static ALWAYS_INLINE unsigned lanes_pack(void *to, lanes values, unsigned bits)
{
    __m512i all = (__m512i)values;
    lanes_store(to, (lanes)_mm512_mask_compress_epi32(all, (__mmask16)bits, all));
    return (unsigned)__builtin_popcount(bits);
}

#elif defined(__AVX2__)

static ALWAYS_INLINE unsigned lanes_bits(lanes which)
{
    return (unsigned)_mm256_movemask_ps((__m256)which);
}

static ALWAYS_INLINE lanes lanes_load_first(const void *from, unsigned count)
{
    return (lanes)_mm256_maskload_epi32(from, (__m256i)(lanes_numbers() < (int32_t)count));
}

static ALWAYS_INLINE void lanes_store_first(void *to, lanes values, unsigned count)
{
    _mm256_maskstore_epi32(to, (__m256i)(lanes_numbers() < (int32_t)count), (__m256i)values);
}

static ALWAYS_INLINE lanes lanes_previous(lanes values, lanes before)
{
    __m256i halves = _mm256_permute2x128_si256((__m256i)before, (__m256i)values, 0x21);
    return (lanes)_mm256_alignr_epi8((__m256i)values, halves, 12);
}

static ALWAYS_INLINE lanes lanes_last(lanes values)
{
    return (lanes)_mm256_permutevar8x32_epi32((__m256i)values, _mm256_set1_epi32(7));
}

static ALWAYS_INLINE lanes lanes_running_sum(lanes values)
{
    values += (lanes)_mm256_slli_si256((__m256i)values, 4);
    values += (lanes)_mm256_slli_si256((__m256i)values, 8);
    __m256i half_sums = _mm256_shuffle_epi32((__m256i)values, 0xff);
    return values + (lanes)_mm256_permute2x128_si256(half_sums, half_sums, 0x08);
}

/* For each set of bits, the numbers of the chosen lanes, four bits each. A table, because the pext
 * instruction that could compute them is very slow on some CPUs of this level. */
#define PLACE(bits, lane)                                                                          \
    (((bits) >> (lane)&1U) * (lane) << 4 * __builtin_popcount((bits) % (1U << (lane))))
#define ORDER(b)                                                                                   \
    (PLACE(b, 1) | PLACE(b, 2) | PLACE(b, 3) | PLACE(b, 4) | PLACE(b, 5) | PLACE(b, 6) |           \
     PLACE(b, 7))
#define ORDERS_4(b)  ORDER(b), ORDER((b) + 1), ORDER((b) + 2), ORDER((b) + 3)
#define ORDERS_16(b) ORDERS_4(b), ORDERS_4((b) + 4), ORDERS_4((b) + 8), ORDERS_4((b) + 12)
#define ORDERS_64(b) ORDERS_16(b), ORDERS_16((b) + 16), ORDERS_16((b) + 32), ORDERS_16((b) + 48)

static ALWAYS_INLINE unsigned lanes_pack(void *to, lanes values, unsigned bits)
{
    static const uint32_t orders[] = {ORDERS_64(0U), ORDERS_64(64U), ORDERS_64(128U),
                                      ORDERS_64(192U)};
    lanes order = lanes_all((int32_t)orders[bits]) >> lanes_numbers() * 4;
    lanes_store(to, (lanes)_mm256_permutevar8x32_epi32((__m256i)values, (__m256i)order));
    return (unsigned)__builtin_popcount(bits);
}

#else

#ifdef __clang__
#define SHUFFLE(low, high, ...) __builtin_shufflevector(low, high, __VA_ARGS__)
#else
#define SHUFFLE(low, high, ...) __builtin_shuffle(low, high, (lanes){__VA_ARGS__})
#endif

static ALWAYS_INLINE unsigned lanes_bits(lanes which)
{
#ifdef __SSE2__
    return (unsigned)_mm_movemask_ps((__m128)which);
#else
    lanes bits = which >> 31 & (lanes){1, 2, 4, 8};
    return (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

static ALWAYS_INLINE lanes lanes_load_first(const void *from, unsigned count)
{
    const int32_t *values = from;
    return (lanes){count > 0 ? values[0] : 0, count > 1 ? values[1] : 0, count > 2 ? values[2] : 0};
}

static ALWAYS_INLINE void lanes_store_first(void *to, lanes values, unsigned count)
{
    for (unsigned lane = 0; lane < LANES - 1 && lane < count; lane++)
        ((int32_t *)to)[lane] = values[lane];
}

static ALWAYS_INLINE lanes lanes_previous(lanes values, lanes before)
{
    return SHUFFLE(values, lanes_all(0), 4, 0, 1, 2) | SHUFFLE(before, lanes_all(0), 3, 4, 4, 4);
}

static ALWAYS_INLINE lanes lanes_last(lanes values)
{
    return SHUFFLE(values, values, 3, 3, 3, 3);
}

static ALWAYS_INLINE lanes lanes_running_sum(lanes values)
{
    values += SHUFFLE(lanes_all(0), values, 3, 4, 5, 6);
    return values + SHUFFLE(lanes_all(0), values, 2, 3, 4, 5);
}

static ALWAYS_INLINE unsigned lanes_pack(void *to, lanes values, unsigned bits)
{
    int32_t *packed = to;
    unsigned count = 0;
#pragma GCC unroll 4
    for (unsigned lane = 0; lane < LANES; lane++) {
        packed[count] = values[lane];
        count += bits >> lane & 1;
    }
    return count;
}

#endif

#define ALL_LANES ((1U << LANES) - 1)

/* The vector that starts at values[first], of `count` values in all. Zeros follow the last. */
static ALWAYS_INLINE lanes lanes_load_part(const uint32_t *values, unsigned first, unsigned count)
{
    return LIKELY(count - first >= LANES) ? lanes_load(values + first)
                                          : lanes_load_first(values + first, count - first);
}

#endif
