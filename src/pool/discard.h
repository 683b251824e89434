#ifndef TIDEPOOL_POOL_DISCARD_H
#define TIDEPOOL_POOL_DISCARD_H

#include "pool/search.h"

/* Takes the targets' pages out of the pool, unwritten, after any I/O on them. With `is_gentle`,
 * dirty and held pages stay; it returns how many did, and the tag of one. */
size_t tp_discard(tide_pool *pool, const struct target *targets, size_t count, bool is_gentle,
                  uint64_t *kept_tag);

#endif
