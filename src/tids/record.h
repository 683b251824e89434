/* Writing a block's offsets as a record, and reading them back. */
#ifndef TIDEPOOL_TIDS_RECORD_H
#define TIDEPOOL_TIDS_RECORD_H

#include "tids/layout.h"

#include <limits.h>

static inline size_t entry_bytes(struct shape list)
{
    return list.form == FORM_LIST_8 ? 1 : 2;
}

static inline unsigned list_entry(const uint8_t *entry, struct shape list)
{
    return list.form == FORM_LIST_8 ? entry[0] : entry[0] | (unsigned)entry[1] << CHAR_BIT;
}

/* The smallest shape for records within this extent. A larger extent never gets a smaller one. */
struct shape tp_tids_shape_for(struct extent extent);

/* The offsets must ascend, and fit the shape. There is at least one. */
void tp_tids_encode(uint8_t *record, struct shape shape, const uint16_t *offsets, size_t count);

/* Returns how many offsets there are. */
unsigned tp_tids_decode(const uint8_t *record, struct shape shape, uint16_t *offsets);

#endif
