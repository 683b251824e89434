/* Turns a record into the bytes that the log holds. */
#ifndef TIDEPOOL_WAL_ENCODE_H
#define TIDEPOOL_WAL_ENCODE_H

#include "wal/format.h"

/* The image to log for a block: a page, less a hole. It takes the place of the block's data. */
struct wal_image {
    const uint8_t *page; /* NULL: no image. */
    uint16_t hole_offset;
    uint16_t hole_bytes;
};

/* The most that a record takes beside its images and data. */
#define WAL_MAX_HEADERS_BYTES 1024U

/* Room for all but the largest records, to keep on the stack. */
struct wal_draft {
    struct wal_record_header *record; /* Its checksum is yet to take in the header itself. */
    _Alignas(CACHE_LINE) uint8_t room[3 * WAL_IMAGE_BYTES];
};

/* Encodes a record with images[i] for its block i. Fails only with -ENOMEM. */
int tp_wal_draft(struct wal_draft *draft, const tide_wal_record *record,
                 const struct wal_image *images);
void tp_wal_discard_draft(struct wal_draft *draft);

/* Links a drafted record to the one before it, and finishes its checksum. */
static inline void wal_seal_record(struct wal_record_header *record, tide_lsn previous_lsn)
{
    record->previous_lsn = previous_lsn;
    record->checksum =
        ~tp_crc32c(record->checksum, record, offsetof(struct wal_record_header, checksum));
}

#endif
