/* Pruning and freezing one heap page: a single pass decides both, and one record makes both. */
#ifndef TIDEPOOL_TABLE_PRUNE_H
#define TIDEPOOL_TABLE_PRUNE_H

#include "access/heap_format.h"
#include "table/edit.h"

struct prune_rules {
    uint32_t horizon; /* Every transaction before it has ended, and all agree on how. */
    uint8_t kind; /* Of the record: HEAP2_PRUNE_ON_ACCESS, which never freezes, or a vacuum's. */
    bool has_no_index;
    uint32_t freeze_min_age; /* Behind the horizon. */
};

struct prune_result {
    unsigned removed, frozen, live, lingering; /* Versions. */
    /* The oldest id that the page still depends on, or the horizon if none is older; NO_XID if a
     * multixact hides it. */
    uint32_t oldest_xid;
    unsigned visibility; /* The VM_* bits that the page deserves once its dead slots are freed. */
    unsigned dead_count; /* Slots that indexes may point at, whose rows are gone. */
    uint16_t dead_slots[TIDE_HEAP_MAX_SLOTS];
};

/* The caller holds the cleanup latch of a page that is not new. */
int tp_prune(const struct relation *relation, tide_buf *buf, const struct prune_rules *rules,
             struct prune_result *result);

#endif
