/* Each piece is checksummed from its source: reading back bytes just stored would stall. */
#include "wal/encode.h"

#include "wal/checksum.h"

struct output {
    uint8_t *next;
    uint32_t checksum;
};

static ALWAYS_INLINE void put_bytes(struct output *output, const void *bytes, size_t count)
{
    if (!count)
        return;
    output->checksum = add_to_crc(output->checksum, bytes, count);
    output->next = mempcpy(output->next, bytes, count);
}

#define PUT(output, type, ...) put_bytes(output, &(type){__VA_ARGS__}, sizeof(type))

static ALWAYS_INLINE void put_block_header(struct output *output, const tide_wal_block *block,
                                           const struct wal_image *image, bool is_same_relation)
{
    uint16_t data_bytes = image->page ? 0 : block->data_bytes;
    unsigned flags = (image->page ? WAL_BLOCK_HAS_IMAGE : 0) |
                     (data_bytes ? WAL_BLOCK_HAS_DATA : 0) |
                     (block->flags & TIDE_BLOCK_WILL_INIT ? WAL_BLOCK_WILL_INIT : 0) |
                     (is_same_relation ? WAL_BLOCK_SAME_RELATION : 0);
    PUT(output, struct wal_block_header, block->id, (uint8_t)(block->page.fork | flags),
        data_bytes);
    if (image->page)
        PUT(output, struct wal_image_header, (uint16_t)(WAL_IMAGE_BYTES - image->hole_bytes),
            image->hole_offset,
            TIDE_BLOCK_APPLY_IMAGE | (image->hole_bytes ? WAL_IMAGE_HAS_HOLE : 0));
    if (!is_same_relation) {
        PUT(output, uint32_t, block->page.rel.tablespace);
        PUT(output, uint32_t, block->page.rel.database);
        PUT(output, uint32_t, block->page.rel.number);
    }
    PUT(output, uint32_t, block->page.block);
}

static ALWAYS_INLINE void put_data_header(struct output *output, uint32_t bytes)
{
    if (bytes > UINT8_MAX) {
        PUT(output, uint8_t, WAL_PART_LONG_DATA);
        PUT(output, uint32_t, bytes);
    } else if (bytes) {
        PUT(output, uint16_t, (uint16_t)(WAL_PART_SHORT_DATA | bytes << 8));
    }
}

static ALWAYS_INLINE void put_block_body(struct output *output, const tide_wal_block *block,
                                         const struct wal_image *image)
{
    if (LIKELY(!image->page)) {
        put_bytes(output, block->data, block->data_bytes);
        return;
    }
    size_t hole_end = (size_t)image->hole_offset + image->hole_bytes;
    put_bytes(output, image->page, image->hole_offset);
    put_bytes(output, image->page + hole_end, WAL_IMAGE_BYTES - hole_end);
}

static ALWAYS_INLINE bool is_same_relation(const tide_relid *left, const tide_relid *right)
{
    return left->number == right->number && left->database == right->database &&
           left->tablespace == right->tablespace;
}

uint32_t KERNEL(tp_wal_encode)(const tide_wal_record *record, const struct wal_image *images,
                               tide_lsn previous_lsn, struct wal_record_header *out)
{
    const tide_wal_block *blocks = record->blocks;
    unsigned block_count = record->block_count;
    struct output body = {(uint8_t *)(out + 1), WAL_CRC_START};
    for (unsigned i = 0; i < block_count; i++)
        put_block_header(&body, &blocks[i], &images[i],
                         i && is_same_relation(&blocks[i].page.rel, &blocks[i - 1].page.rel));
    put_data_header(&body, record->data_bytes);
    for (unsigned i = 0; i < block_count; i++)
        put_block_body(&body, &blocks[i], &images[i]);
    put_bytes(&body, record->data, record->data_bytes);
    memset(body.next, 0, sizeof(uint64_t));

    struct output header = {(uint8_t *)out, body.checksum};
    PUT(&header, uint64_t, (uint64_t)(body.next - (uint8_t *)out) | (uint64_t)record->xid << 32);
    PUT(&header, tide_lsn, previous_lsn);
    PUT(&header, uint32_t, record->info | (uint32_t)record->manager << 8);
    out->checksum = ~header.checksum;
    return body.checksum;
}
