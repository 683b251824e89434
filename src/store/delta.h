/* What differs between two states of a slotted page, as PostgreSQL's generic records hold it:
 * a series of a 16-bit offset, a 16-bit length and that many bytes. */
#ifndef TIDEPOOL_STORE_DELTA_H
#define TIDEPOOL_STORE_DELTA_H

#include "base/isa.h"

#include <tidepool/page.h>

/* Pages are compared in words of four bytes, so a fragment's header never costs more than the
 * unchanged word before it. */
#define MAX_DELTA_BYTES (TIDE_PAGE_BYTES + 4)

/* Returns the delta's length. `after` has a sound header. Its free gap is left out, and no use is
 * made of what `before` has in its own. */
DECLARE_KERNEL(size_t, tp_page_delta, const void *before, const void *after, uint8_t *delta);

#endif
