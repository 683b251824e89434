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

/* The room that encoding needs. images[i] is for the record's block i. */
static inline size_t wal_encoding_bytes(const tide_wal_record *record,
                                        const struct wal_image *images)
{
    size_t block_header_bytes = sizeof(struct wal_block_header) + sizeof(struct wal_image_header) +
                                sizeof(tide_relid) + sizeof(uint32_t);
    size_t data_header_bytes = 1 + sizeof(uint32_t), padding_bytes = sizeof(uint64_t);
    size_t bytes =
        sizeof(struct wal_record_header) + data_header_bytes + record->data_bytes + padding_bytes;
    for (unsigned i = 0; i < record->block_count; i++)
        bytes += block_header_bytes + (images[i].page ? WAL_IMAGE_BYTES - images[i].hole_bytes
                                                      : record->blocks[i].data_bytes);
    return bytes;
}

/* Writes the record and the zeros that pad it. Returns the checksum of all after its header. */
DECLARE_KERNEL(uint32_t, tp_wal_encode, const tide_wal_record *record,
               const struct wal_image *images, tide_lsn previous_lsn,
               struct wal_record_header *out);

/* Links an encoded record to another one before it. */
static inline void wal_relink(struct wal_record_header *record, uint32_t body_checksum,
                              tide_lsn previous_lsn)
{
    record->previous_lsn = previous_lsn;
    record->checksum =
        ~tp_crc32c(body_checksum, record, offsetof(struct wal_record_header, checksum));
}

#endif
