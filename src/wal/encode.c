#include "wal/encode.h"

#include "base/memory.h"

#include <string.h>

#define PUT(cursor, value) ((uint8_t *)mempcpy(cursor, &(value), sizeof(value)))

static size_t image_bytes(const struct wal_image *image)
{
    return WAL_IMAGE_BYTES - image->hole_bytes;
}

static uint8_t *put_block_header(uint8_t *cursor, const tide_wal_block *block,
                                 const struct wal_image *image, bool is_same_relation)
{
    struct wal_block_header header = {block->id, (uint8_t)block->page.fork,
                                      image->page ? 0 : block->data_bytes};
    header.fork_and_flags |= (image->page ? WAL_BLOCK_HAS_IMAGE : 0) |
                             (header.data_bytes ? WAL_BLOCK_HAS_DATA : 0) |
                             (block->flags & TIDE_BLOCK_WILL_INIT ? WAL_BLOCK_WILL_INIT : 0) |
                             (is_same_relation ? WAL_BLOCK_SAME_RELATION : 0);
    cursor = PUT(cursor, header);
    if (image->page) {
        struct wal_image_header image_header = {(uint16_t)image_bytes(image), image->hole_offset,
                                                TIDE_BLOCK_APPLY_IMAGE |
                                                    (image->hole_bytes ? WAL_IMAGE_HAS_HOLE : 0)};
        cursor = PUT(cursor, image_header);
    }
    if (!is_same_relation)
        cursor = PUT(cursor, block->page.rel);
    return PUT(cursor, block->page.block);
}

static uint8_t *put_data_header(uint8_t *cursor, uint32_t bytes)
{
    if (bytes > UINT8_MAX) {
        *cursor++ = WAL_PART_LONG_DATA;
        return PUT(cursor, bytes);
    }
    if (bytes) {
        *cursor++ = WAL_PART_SHORT_DATA;
        *cursor++ = (uint8_t)bytes;
    }
    return cursor;
}

static uint8_t *put_bytes(uint8_t *cursor, const uint8_t *bytes, size_t count)
{
    return count ? mempcpy(cursor, bytes, count) : cursor;
}

static uint8_t *put_image(uint8_t *cursor, const struct wal_image *image)
{
    size_t hole_end = (size_t)image->hole_offset + image->hole_bytes;
    cursor = put_bytes(cursor, image->page, image->hole_offset);
    return put_bytes(cursor, image->page + hole_end, WAL_IMAGE_BYTES - hole_end);
}

static uint8_t *put_body(uint8_t *cursor, const tide_wal_record *record,
                         const struct wal_image *images)
{
    const tide_wal_block *blocks = record->blocks;
    for (unsigned i = 0; i < record->block_count; i++) {
        bool is_same_relation =
            i && memcmp(&blocks[i].page.rel, &blocks[i - 1].page.rel, sizeof(tide_relid)) == 0;
        cursor = put_block_header(cursor, &blocks[i], &images[i], is_same_relation);
    }
    cursor = put_data_header(cursor, record->data_bytes);
    for (unsigned i = 0; i < record->block_count; i++)
        cursor = images[i].page ? put_image(cursor, &images[i])
                                : put_bytes(cursor, blocks[i].data, blocks[i].data_bytes);
    return put_bytes(cursor, record->data, record->data_bytes);
}

int tp_wal_draft(struct wal_draft *draft, const tide_wal_record *record,
                 const struct wal_image *images)
{
    size_t most_bytes = WAL_MAX_HEADERS_BYTES + record->data_bytes;
    for (unsigned i = 0; i < record->block_count; i++)
        most_bytes += images[i].page ? image_bytes(&images[i]) : record->blocks[i].data_bytes;
    struct wal_record_header *header = most_bytes <= sizeof draft->room
                                           ? (void *)draft->room
                                           : tp_allocate_aligned(CACHE_LINE, most_bytes);
    draft->record = header;
    if (!header)
        return -ENOMEM;

    uint8_t *body = (uint8_t *)(header + 1);
    size_t body_bytes = (size_t)(put_body(body, record, images) - body);
    *header = (struct wal_record_header){
        .total_bytes = (uint32_t)(sizeof *header + body_bytes),
        .xid = record->xid,
        .info = record->info,
        .manager = record->manager,
        .checksum = tp_crc32c(WAL_CRC_START, body, body_bytes),
    };
    return 0;
}

void tp_wal_discard_draft(struct wal_draft *draft)
{
    if ((void *)draft->record != draft->room)
        free(draft->record);
}
