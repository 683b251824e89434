/* The inner loop of a scan: which frames belong to some forks. */
#ifndef TIDEPOOL_POOL_OWNER_SCAN_H
#define TIDEPOOL_POOL_OWNER_SCAN_H

#include "base/isa.h"

#define OWNER_SCAN_STEP   64 /* Frames at a time. The array is padded to this, and aligned. */
#define OWNER_FILTER_BITS 65536U

struct owner_scan {
    const uint32_t *owners;
    uint32_t position;
    uint32_t lowest_id, highest_id;
    /* If not NULL, only ids whose bit is set here, modulo OWNER_FILTER_BITS, match. */
    const uint64_t *filter;
};

/* Advances towards `end`, listing the frames that match, until fewer than a step's worth of
 * `capacity` are left. Returns how many it listed. */
DECLARE_KERNEL(size_t, tp_scan_owners, struct owner_scan *scan, uint32_t end, uint32_t *out,
               size_t capacity);

#endif
