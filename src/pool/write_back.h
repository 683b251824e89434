/* Writing dirty pages. Each is copied between two exclusive latches and written from the copy, so
 * no latch is held during I/O, and a checksum always matches the bytes that go with it. */
#ifndef TIDEPOOL_POOL_WRITE_BACK_H
#define TIDEPOOL_POOL_WRITE_BACK_H

#include "pool/eviction.h"

enum busy_pages {
    SKIP_BUSY,     /* Never waits for another thread's latch or write. */
    WAIT_FOR_BUSY, /* On success, each page's changes so far are in its file. */
};

/* Sorts the pages into file order, and writes those that are still there and dirty.
 * A page that could not be written stays dirty. */
int tp_write_back(tide_pool *pool, struct page_place *places, size_t count, enum busy_pages busy);

#endif
