/* Stands in for ring.c in a core-only build, which has no liburing. */
#include "storage/ring.h"

int tp_ring_run(struct ring_shelf *shelf, enum io_operation operation, tide_io_request *requests,
                size_t count)
{
    (void)shelf, (void)operation, (void)requests, (void)count;
    return -ENOTSUP;
}

void tp_ring_shelf_clear(struct ring_shelf *shelf)
{
    (void)shelf;
}
