/* Runs fio on a relation's files, to find what the device can do. */
#ifndef TIDEPOOL_BENCH_POOL_FIO_H
#define TIDEPOOL_BENCH_POOL_FIO_H

#include "bench/pool/side.h"

struct fio_job {
    bool is_in_order;
    uint32_t request_pages;
    uint32_t depth; /* Requests that it keeps in flight. */
};

bool fio_is_installed(void);

/* The microseconds that fio takes for direct reads of `pages` pages of our side's relation 0, which
 * has `blocks`. */
double fio_read_us(struct fio_job job, struct side *side, uint32_t blocks, uint64_t pages,
                   uint64_t seed);

#endif
