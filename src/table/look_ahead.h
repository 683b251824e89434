/* Prefetching for a pass over a table. Neighbouring pages tend to have their rows in the same
 * places, so each page says which parts of the next to ask for, and the wait overlaps the work. */
#ifndef TIDEPOOL_TABLE_LOOK_AHEAD_H
#define TIDEPOOL_TABLE_LOOK_AHEAD_H

#include "pool/buffer.h"

#include <tidepool/page.h>

/* Asks for the line pointers of the page to come after `page`, and returns its likely address. */
static ALWAYS_INLINE const char *look_ahead(const tide_rel *rel, const void *page,
                                            uint32_t next_block)
{
    const char *next_page = likely_page(rel, TIDE_FORK_MAIN, next_block);
    prefetch_range(next_page, tide_page_head(page)->lower);
    return next_page;
}

/* `lp` is one of this page's. */
static ALWAYS_INLINE void look_ahead_to_row(const char *next_page, tide_lp lp, bool wants_whole_row)
{
    const char *row = next_page + tide_lp_position(lp);
    prefetch(row);
    prefetch(row + CACHE_LINE);
    if (UNLIKELY(tide_lp_bytes(lp) > 2 * CACHE_LINE) && wants_whole_row)
        prefetch_range(row + 2 * CACHE_LINE, tide_lp_bytes(lp) - 2 * CACHE_LINE);
}

#endif
