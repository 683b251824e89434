/* The lookups. A kernel, since they live on counting bits and comparing vectors. */
#include "page/lanes.h"
#include "tids/layout.h"

#include <limits.h>

/* Scattered TIDs are taken this many at a time: first all are located, then all are tested. */
#define WINDOW 128U

/* This many neighbours in one block are worth taking as a run. */
#define MIN_RUN 8U

typedef uint8_t list_8 __attribute__((vector_size(MAX_LIST_BYTES)));
typedef uint16_t list_16 __attribute__((vector_size(MAX_LIST_BYTES)));

static const struct group no_group;

static ALWAYS_INLINE const struct group *find_group(const tide_tids *tids, uint32_t block)
{
    uint32_t key = block / GROUP_BLOCKS;
    const struct span *span = &tids->contents.first_span;
    if (LIKELY(key - span->first_key < span->group_count))
        return &tids->groups[key - span->first_key];
    if (tids->contents.span_count <= 1)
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

/* The part of a batch that is still to do. `found` starts as all false. */
struct batch {
    const uint32_t *blocks;
    const uint16_t *offsets;
    bool *found;
    size_t count;
    size_t found_count;
};

static ALWAYS_INLINE size_t run_length(const struct batch *batch)
{
    size_t length = 0;
    for (; length + LANES <= batch->count; length += LANES) {
        unsigned others = lanes_bits(lanes_load(batch->blocks + length) != (int32_t)*batch->blocks);
        if (others)
            return length + (size_t)__builtin_ctz(others);
    }
    while (length < batch->count && batch->blocks[length] == *batch->blocks)
        length++;
    return length;
}

/* These two take some TIDs from the front of the batch, and return how many. */
static ALWAYS_INLINE size_t take_run(const tide_tids *tids, struct batch *batch)
{
    size_t count = run_length(batch);
    uint32_t block = batch->blocks[0];
    const struct group *group = find_group(tids, block);
    if (!has_block(group, block))
        return count;
    const uint8_t *record = block_record(tids, group, block);
    struct shape shape = group->shape;
    for (size_t i = 0; i < count; i++) {
        batch->found[i] = has_offset(record, shape, batch->offsets[i]);
        batch->found_count += batch->found[i];
    }
    return count;
}

static ALWAYS_INLINE size_t take_scattered(const tide_tids *tids, struct batch *batch)
{
    struct candidate {
        const uint8_t *record;
        struct shape shape;
        uint32_t place;
    } candidates[WINDOW];
    struct candidate *end = candidates;
    size_t count = MIN(batch->count, WINDOW);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t block = batch->blocks[i];
        const struct group *group = find_group(tids, block);
        const uint8_t *record = block_record(tids, group, block);
        __builtin_prefetch(record +
                           (group->shape.form == FORM_BITMAP) * (batch->offsets[i] - 1) / CHAR_BIT);
        bool is_present = has_block(group, block);
        *end = (struct candidate){record, group->shape, i};
        end += is_present;
    }
    for (const struct candidate *next = candidates; next < end; next++) {
        bool is_found = has_offset(next->record, next->shape, batch->offsets[next->place]);
        batch->found[next->place] = is_found;
        batch->found_count += is_found;
    }
    return count;
}

size_t KERNEL(tp_tids_contains_many)(const tide_tids *tids, const uint32_t *blocks,
                                     const uint16_t *offsets, size_t count, bool *found)
{
    if (count > 0)
        memset(found, false, count);
    const tide_tids store = *tids; /* A copy, which no write to `found` could change. */
    struct batch batch = {blocks, offsets, found, count, 0};
    while (batch.count > 0) {
        bool is_run =
            batch.count > 2 * MIN_RUN && (batch.blocks[0] == batch.blocks[MIN_RUN] ||
                                          batch.blocks[MIN_RUN] == batch.blocks[2 * MIN_RUN]);
        size_t taken = is_run ? take_run(&store, &batch) : take_scattered(&store, &batch);
        batch.blocks += taken;
        batch.offsets += taken;
        batch.found += taken;
        batch.count -= taken;
    }
    return batch.found_count;
}
