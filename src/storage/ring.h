/* Batches of I/O through io_uring. A thread borrows a ring for one batch, so none needs set-up. */
#ifndef TIDEPOOL_STORAGE_RING_H
#define TIDEPOOL_STORAGE_RING_H

#include "base/wait.h"

#include <tidepool/io.h>

/* The result of a request that has not run. */
#define REQUEST_PENDING INT64_MIN

enum io_operation {
    IO_READ,
    IO_WRITE,
    IO_SYNC,
};

/* All zeros is empty. */
struct ring_shelf {
    struct lock lock;
    struct ring *idle; /* Guarded by lock. */
};

/* Gives each request that ran its result. If the kernel refuses the ring, returns its error and
 * leaves the other requests untouched. An empty batch only tests whether a ring can be had. */
int tp_ring_run(struct ring_shelf *shelf, enum io_operation operation, tide_io_request *requests,
                size_t count);

void tp_ring_shelf_clear(struct ring_shelf *shelf);

#endif
