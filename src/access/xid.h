/* Transaction ids: 32 bits on a circle, where each has 2^31 others behind it and 2^31 ahead. */
#ifndef TIDEPOOL_ACCESS_XID_H
#define TIDEPOOL_ACCESS_XID_H

#include <stdbool.h>
#include <stdint.h>

#define NO_XID           0U
#define FROZEN_XID       2U /* Committed, and older than all others; so is 1. */
#define FIRST_NORMAL_XID 3U

static inline bool xid_is_normal(uint32_t xid)
{
    return xid >= FIRST_NORMAL_XID;
}

/* For normal ids. */
static inline bool xid_precedes(uint32_t left, uint32_t right)
{
    return (int32_t)(left - right) < 0;
}

/* The first normal id from `xid` on, and the last one up to it. */
static inline uint32_t xid_round_up(uint32_t xid)
{
    return xid_is_normal(xid) ? xid : FIRST_NORMAL_XID;
}

static inline uint32_t xid_round_down(uint32_t xid)
{
    return xid_is_normal(xid) ? xid : UINT32_MAX;
}

/* `known` may be NO_XID. */
static inline uint32_t xid_older(uint32_t known, uint32_t xid)
{
    return known == NO_XID || xid_precedes(xid, known) ? xid : known;
}

#endif
