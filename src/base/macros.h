#ifndef TIDEPOOL_BASE_MACROS_H
#define TIDEPOOL_BASE_MACROS_H

#include "base/debug.h"

#include <assert.h>
#include <stddef.h>
#include <sys/param.h> /* MIN, MAX, howmany, roundup, powerof2 */

static_assert(sizeof(void *) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "Tidepool needs a 64-bit little-endian machine");

#define CACHE_LINE 64

#define LENGTH_OF(array)    (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition)   __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE       inline __attribute__((always_inline))
#define NEVER_INLINE        __attribute__((noinline))

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* GCC takes a function that only prefetches to have no effect, and removes calls to it. */
static ALWAYS_INLINE void prefetch(const void *address)
{
    __builtin_prefetch(address);
    __asm__ volatile("");
}

static ALWAYS_INLINE void prefetch_range(const void *start, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += CACHE_LINE)
        prefetch((const char *)start + offset);
}

/* -1, 0 or 1, for qsort(). */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

#endif
