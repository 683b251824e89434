#include "wal/record.h"

static ALWAYS_INLINE const char *decode_image(struct fields *fields, tide_wal_block *block)
{
    struct wal_image_header header = TAKE(fields, struct wal_image_header);
    bool has_hole = header.flags & WAL_IMAGE_HAS_HOLE;
    unsigned method = header.flags & WAL_IMAGE_COMPRESSED;
    block->flags |= (uint8_t)(method | (header.flags & TIDE_BLOCK_APPLY_IMAGE));
    block->image_bytes = header.bytes;
    block->hole_offset = header.hole_offset;
    if (!method)
        block->hole_bytes = (uint16_t)(WAL_IMAGE_BYTES - header.bytes);
    else if (has_hole)
        block->hole_bytes = TAKE(fields, uint16_t);

    if (header.bytes == 0 || header.bytes > WAL_IMAGE_BYTES || !powerof2(method))
        return "an image with an impossible length or compression";
    if (has_hole != (block->hole_bytes != 0) || has_hole != (block->hole_offset != 0) ||
        (unsigned)block->hole_offset + block->hole_bytes > WAL_IMAGE_BYTES)
        return "an image with an impossible hole";
    return NULL;
}

/* `previous` is NULL for the first block. The block's bytes are found later. */
static ALWAYS_INLINE const char *decode_block(struct fields *fields, tide_wal_block *block,
                                              const tide_wal_block *previous)
{
    struct wal_block_header header = TAKE(fields, struct wal_block_header);
    unsigned flags = header.fork_and_flags;
    *block = (tide_wal_block){
        .page.fork = flags & WAL_BLOCK_FORK_BITS,
        .id = header.id,
        .flags = flags & WAL_BLOCK_WILL_INIT ? TIDE_BLOCK_WILL_INIT : 0,
        .data_bytes = header.data_bytes,
    };
    if (previous && header.id <= previous->id)
        return "block ids out of order";
    if (block->page.fork >= TIDE_FORK_COUNT)
        return "an unknown fork";
    if (!(flags & WAL_BLOCK_HAS_DATA) != !header.data_bytes)
        return "a block whose flags and length disagree";
    const char *fault = UNLIKELY(flags & WAL_BLOCK_HAS_IMAGE) ? decode_image(fields, block) : NULL;
    if (fault)
        return fault;

    if (!(flags & WAL_BLOCK_SAME_RELATION))
        fields_take(fields, &block->page.rel, sizeof block->page.rel);
    else if (previous)
        block->page.rel = previous->page.rel;
    else
        return "a block with no relation";
    block->page.block = TAKE(fields, uint32_t);
    return block->page.block < TIDE_MAX_BLOCKS ? NULL : "an impossible block number";
}

/* The parts' headers end with that of the record's own data, or where only payload is left. */
static ALWAYS_INLINE const char *decode_headers(struct fields *fields, struct decoded_record *out)
{
    size_t payload_bytes = 0;
    unsigned count = 0;
    out->record.data_bytes = 0;
    while (fields_left(fields) > payload_bytes) {
        unsigned part = *fields->next;
        if (part < TIDE_WAL_MAX_BLOCKS && count < TIDE_WAL_MAX_BLOCKS) {
            tide_wal_block *block = &out->blocks[count];
            const char *fault = decode_block(fields, block, count++ ? block - 1 : NULL);
            if (UNLIKELY(fault))
                return fault;
            payload_bytes += (size_t)block->data_bytes + block->image_bytes;
            continue;
        }
        fields->next++;
        if (part >= WAL_PART_LONG_DATA) {
            out->record.data_bytes =
                part == WAL_PART_SHORT_DATA ? TAKE(fields, uint8_t) : TAKE(fields, uint32_t);
            break;
        }
        if (part < WAL_PART_TOP_XID)
            return "an unknown block id";
        fields_skip(fields, part == WAL_PART_TOP_XID ? sizeof(uint32_t) : sizeof(uint16_t));
    }
    out->record.block_count = (uint8_t)count;
    if (fields->is_overrun || fields_left(fields) != payload_bytes + out->record.data_bytes)
        return "parts that do not add up to its length";
    return NULL;
}

const char *tp_wal_decode(const struct wal_record_header *header, struct decoded_record *out)
{
    tide_wal_record *record = &out->record;
    record->blocks = out->blocks;
    record->xid = header->xid;
    record->logged_bytes = header->total_bytes;
    record->manager = header->manager;
    record->info = header->info & WAL_INFO_MANAGER_BITS;

    const uint8_t *start = (const uint8_t *)header;
    struct fields fields = {start + sizeof *header, start + header->total_bytes, false};
    const char *fault = decode_headers(&fields, out);
    if (UNLIKELY(fault))
        return fault;

    const uint8_t *payload = fields.next;
    for (tide_wal_block *block = out->blocks; block < out->blocks + record->block_count; block++) {
        block->image = block->image_bytes ? payload : NULL;
        block->data = payload + block->image_bytes;
        payload = block->data + block->data_bytes;
    }
    record->data = payload;
    return NULL;
}
