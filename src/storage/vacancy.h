/* Knowing that a new relation has no files, without asking the file system about each fork.
 *
 * Callers mostly number their relations upwards. So one walk of the directory finds the highest
 * number in use, and a relation above that has no files but those that the pool made since. */
#ifndef TIDEPOOL_STORAGE_VACANCY_H
#define TIDEPOOL_STORAGE_VACANCY_H

#include "storage/layout.h"

#include <stdatomic.h>

/* All zeros knows nothing. */
struct vacancy {
    _Atomic uint64_t questions;
    _Atomic uint64_t first_vacant; /* 0 until a walk has finished. */
};

/* True only if the number is above all that were in the directory. Now and then it walks that, but
 * never for longer than its earlier answers would have saved. */
bool tp_is_vacant(struct vacancy *vacancy, const tide_io *io, const char *root, uint32_t number);

#endif
