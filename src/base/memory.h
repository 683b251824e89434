/* Allocation. On failure each call sets the last error and returns NULL; the code is -ENOMEM. */
#ifndef TIDEPOOL_BASE_MEMORY_H
#define TIDEPOOL_BASE_MEMORY_H

#include <stddef.h>
#include <stdlib.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)
#define IO_ALIGNMENT    4096 /* Enough for O_DIRECT. */

/* Release these three with free(). Only tp_allocate() gives zeros. */
void *tp_allocate(size_t count, size_t size);
void *tp_allocate_aligned(size_t alignment, size_t bytes);
/* Returns `items`, perhaps moved, with room for `needed`. On failure `items` is still valid. */
void *tp_grow(void *items, size_t *capacity, size_t needed, size_t size);

/* Zeros that take memory only when touched, in huge pages. A forked child sees zeros again. */
void *tp_map(size_t bytes);
void tp_unmap(void *memory, size_t bytes);

#endif
