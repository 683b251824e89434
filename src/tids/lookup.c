/* The lookups. A kernel, since they live on counting bits and comparing vectors. */
#include "page/lanes.h"
#include "tids/record.h"

#include <limits.h>

/* Scattered TIDs are taken this many at a time: first all are located, then all are tested. */
#define WINDOW 128U

/* This many neighbours in one block are worth taking as a run. */
#define MIN_RUN 4U

typedef uint8_t list_8 __attribute__((vector_size(MAX_LIST_BYTES)));
typedef uint16_t list_16 __attribute__((vector_size(MAX_LIST_BYTES)));

static const struct group no_group;

static ALWAYS_INLINE const struct group *find_group(const tide_tids *tids, uint32_t block)
{
    uint32_t key = block / GROUP_BLOCKS;
    const struct span *span = &tids->contents.first_span;
    if (LIKELY(key - span->first_key < span->group_count))
        return &tids->groups[key - span->first_key];
    if (!(tids->table->filter[key % FILTER_KEYS / 64] >> key % 64 & 1))
        return &no_group;
    span = nearest_span(tids, key);
    uint32_t place = key - span->first_key;
    return place < span->group_count ? &tids->groups[span->first_group + place] : &no_group;
}

static ALWAYS_INLINE bool has_block(const struct group *group, uint32_t block)
{
    return group->blocks >> block % GROUP_BLOCKS & 1;
}

/* Whether any of a comparison's first `bytes` bytes says yes. */
static ALWAYS_INLINE bool any_match(list_8 matches, unsigned bytes)
{
#ifdef __SSE2__
    return ((unsigned)_mm_movemask_epi8((__m128i)matches) & ((1U << bytes) - 1)) != 0;
#else
    const list_8 places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (unsigned __int128)(matches & (list_8)(places < (uint8_t)bytes)) != 0;
#endif
}

static ALWAYS_INLINE bool has_offset(const uint8_t *record, struct shape shape, uint16_t offset)
{
    unsigned index = offset - 1U;
    if (shape.form == FORM_BITMAP)
        return index / CHAR_BIT < shape.bytes && record[index / CHAR_BIT] >> index % CHAR_BIT & 1;
    list_8 list;
    memcpy(&list, record, sizeof list);
    if (UNLIKELY(shape.form == FORM_LIST_16))
        return any_match((list_8)((list_16)list == (uint16_t)index), shape.bytes);
    return index <= UINT8_MAX && any_match((list_8)(list == (uint8_t)index), shape.bytes);
}

bool KERNEL(tp_tids_contains)(const tide_tids *tids, uint32_t block, uint16_t offset)
{
    const struct group *group = find_group(tids, block);
    return has_block(group, block) &&
           has_offset(block_record(tids, group, block), group->shape, offset);
}

/* has_offset() for a vector of offsets, as 1 or 0. It takes a step for each part of the record. */
static ALWAYS_INLINE lanes has_offsets(const uint8_t *record, struct shape shape, lanes offsets)
{
    lanes indexes = offsets - 1;
    lanes hits = {0};
    if (shape.form == FORM_BITMAP) {
        for (int32_t word = 0; word * 4 < shape.bytes; word++) {
            int32_t bits;
            memcpy(&bits, record + word * 4, sizeof bits);
            hits |= (indexes >> 5 == word) & bits;
        }
        return hits >> (indexes & 31) & (indexes < shape.bytes * CHAR_BIT) & 1;
    }
    for (size_t at = 0; at < shape.bytes; at += entry_bytes(shape))
        hits |= indexes == (int32_t)list_entry(record + at, shape);
    return hits & 1;
}

/* The part of a batch that is still to do. No entry of `found` is true unless its TID is. */
struct batch {
    const uint32_t *blocks;
    const uint16_t *offsets;
    bool *found;
    size_t count;
};

/* If the second test holds, a short run comes before a long one. */
static ALWAYS_INLINE bool starts_with_run(struct batch batch)
{
    return batch.count >= MAX(LANES, 2 * MIN_RUN) &&
           (batch.blocks[0] == batch.blocks[MIN_RUN - 1] ||
            batch.blocks[MIN_RUN] == batch.blocks[2 * MIN_RUN - 1]);
}

/* These two take some TIDs from the front of the batch, and return how many. */
static ALWAYS_INLINE size_t take_run(const tide_tids *tids, struct batch batch)
{
    uint32_t block = batch.blocks[0];
    const struct group *group = find_group(tids, block);
    const uint8_t *record = block_record(tids, group, block);
    struct shape shape = group->shape;
    bool is_present = has_block(group, block);
    size_t taken = 0;
    for (; taken + LANES <= batch.count; taken += LANES) {
        lanes in_block = lanes_load(batch.blocks + taken) == (int32_t)block;
        if (is_present) {
            lanes offsets = lanes_load_shorts(batch.offsets + taken);
            lanes_store_bytes(batch.found + taken, has_offsets(record, shape, offsets) & in_block);
        }
        if (lanes_bits(in_block) != ALL_LANES)
            return taken + (size_t)__builtin_ctz(~lanes_bits(in_block));
    }
    return taken;
}

/* Three short loops, so that no cache miss has a hard-to-predict branch waiting for it. */
static ALWAYS_INLINE size_t take_scattered(const tide_tids *tids, struct batch batch)
{
    size_t count = MIN(batch.count, WINDOW);
    uint32_t places[WINDOW];
    const struct group *groups[WINDOW];
    size_t present = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t block = batch.blocks[i];
        const struct group *group = find_group(tids, block);
        places[present] = i;
        groups[present] = group;
        present += has_block(group, block);
    }

    const uint8_t *records[WINDOW];
    for (size_t i = 0; i < present; i++) {
        records[i] = block_record(tids, groups[i], batch.blocks[places[i]]);
        prefetch(records[i]);
        prefetch(records[i] + MAX(groups[i]->shape.bytes, MAX_LIST_BYTES) - 1);
    }
    for (size_t i = 0; i < present; i++)
        batch.found[places[i]] = has_offset(records[i], groups[i]->shape, batch.offsets[places[i]]);
    return count;
}

static ALWAYS_INLINE size_t count_true(const bool *values, size_t count)
{
    size_t total = 0;
    size_t i = 0;
    for (uint64_t eight; i + sizeof eight <= count; i += sizeof eight) {
        memcpy(&eight, values + i, sizeof eight);
        total += eight * UINT64_C(0x0101010101010101) >> 56;
    }
    for (; i < count; i++)
        total += values[i];
    return total;
}

size_t KERNEL(tp_tids_contains_many)(const tide_tids *tids, const uint32_t *blocks,
                                     const uint16_t *offsets, size_t count, bool *found)
{
    if (count > 0)
        memset(found, false, count);
    const tide_tids store = *tids; /* A copy, which no write to `found` could change. */
    for (size_t done = 0; done < count;) {
        struct batch rest = {blocks + done, offsets + done, found + done, count - done};
        done += starts_with_run(rest) ? take_run(&store, rest) : take_scattered(&store, rest);
    }
    return count_true(found, count);
}
