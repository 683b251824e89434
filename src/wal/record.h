/* One record's bytes, once they lie together: its checksum and its parts. */
#ifndef TIDEPOOL_WAL_RECORD_H
#define TIDEPOOL_WAL_RECORD_H

#include "wal/format.h"

#include <string.h>

/* What the header's checksum field should hold. */
DECLARE_KERNEL(uint32_t, tp_wal_record_checksum, const struct wal_record_header *header);

static inline uint32_t tp_wal_record_checksum(const struct wal_record_header *header)
{
    return DISPATCH(tp_wal_record_checksum)(header);
}

struct decoded_record {
    tide_wal_record record;
    tide_wal_block blocks[TIDE_WAL_MAX_BLOCKS];
};

/* Fills in all but the record's positions, pointing into its bytes. Returns NULL, or what is wrong
 * with them. */
const char *tp_wal_decode(const struct wal_record_header *header, struct decoded_record *out);

/* Takes unaligned fields from the front of some bytes. Past their end it gives zeros and remembers
 * that, so a parser may check once, when it is done. */
struct fields {
    const uint8_t *next, *end;
    bool is_overrun;
};

static inline struct fields fields_of(const tide_wal_record *record)
{
    return (struct fields){record->data, record->data + record->data_bytes, false};
}

static inline size_t fields_left(const struct fields *fields)
{
    return (size_t)(fields->end - fields->next);
}

/* Returns where the skipped bytes start, or NULL. */
static inline const uint8_t *fields_skip(struct fields *fields, uint64_t bytes)
{
    if (UNLIKELY(bytes > fields_left(fields))) {
        *fields = (struct fields){fields->end, fields->end, true};
        return NULL;
    }
    fields->next += bytes;
    return fields->next - bytes;
}

static inline void fields_take(struct fields *fields, void *out, size_t bytes)
{
    const uint8_t *start = fields_skip(fields, bytes);
    if (LIKELY(start))
        memcpy(out, start, bytes);
    else
        memset(out, 0, bytes);
}

#define TAKE(fields, type)                                                                         \
    __extension__({                                                                                \
        type taken_;                                                                               \
        fields_take(fields, &taken_, sizeof taken_);                                               \
        taken_;                                                                                    \
    })

#endif
