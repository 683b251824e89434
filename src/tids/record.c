#include "tids/record.h"

#include <string.h>

struct shape tp_tids_shape_for(struct extent extent)
{
    bool is_narrow = extent.highest_offset <= UINT8_MAX + 1;
    unsigned list_bytes = extent.most_offsets * (is_narrow ? 1 : 2);
    unsigned bitmap_bytes = howmany(extent.highest_offset, CHAR_BIT);
    if (list_bytes >= bitmap_bytes || list_bytes > MAX_LIST_BYTES)
        return (struct shape){FORM_BITMAP, (uint16_t)bitmap_bytes};
    return (struct shape){is_narrow ? FORM_LIST_8 : FORM_LIST_16, (uint16_t)list_bytes};
}

void tp_tids_encode(uint8_t *record, struct shape shape, const uint16_t *offsets, size_t count)
{
    if (shape.form == FORM_BITMAP) {
        memset(record, 0, shape.bytes);
        for (size_t i = 0; i < count; i++) {
            unsigned index = offsets[i] - 1U;
            record[index / CHAR_BIT] |= (uint8_t)(1U << index % CHAR_BIT);
        }
        return;
    }
    for (size_t i = 0, at = 0; at < shape.bytes; i++, at += entry_bytes(shape)) {
        unsigned index = offsets[MIN(i, count - 1)] - 1U;
        record[at] = (uint8_t)index;
        if (shape.form == FORM_LIST_16)
            record[at + 1] = (uint8_t)(index >> CHAR_BIT);
    }
}

static unsigned decode_bitmap(const uint8_t *record, unsigned bits, uint16_t *offsets)
{
    unsigned count = 0;
    for (unsigned first = 0; first < bits; first += 64) {
        uint64_t word;
        memcpy(&word, record + first / CHAR_BIT, sizeof word);
        if (bits - first < 64)
            word &= (UINT64_C(1) << (bits - first)) - 1;
        for (; word; word &= word - 1)
            offsets[count++] = (uint16_t)(first + (unsigned)__builtin_ctzll(word) + 1);
    }
    return count;
}

unsigned tp_tids_decode(const uint8_t *record, struct shape shape, uint16_t *offsets)
{
    if (shape.form == FORM_BITMAP)
        return decode_bitmap(record, shape.bytes * CHAR_BIT, offsets);
    unsigned count = 0;
    unsigned previous = 0;
    for (size_t at = 0; at < shape.bytes; at += entry_bytes(shape)) {
        unsigned offset = list_entry(record + at, shape) + 1;
        offsets[count] = (uint16_t)offset;
        count += offset != previous;
        previous = offset;
    }
    return count;
}
