/* The store's memory, and filling and walking it. */
#include "base/error.h"
#include "base/memory.h"
#include "tids/record.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_GROUPS       (UINT32_MAX / GROUP_BLOCKS + 1)
#define MAX_RECORD_BYTES (TIDE_TIDS_MAX_OFFSET / CHAR_BIT)

/* Records past this many bytes lie in huge pages, which spares scattered lookups a page walk. */
#define SMALL_PAGED_BYTES (2 * HUGE_PAGE_BYTES)

/* A gap is filled with empty groups if that leaves no more groups than these allow. */
#define FREE_GROUPS      256
#define GROUPS_PER_BLOCK 3

/* ---- Memory ---- */

/* Address space for an array, with some to spare: for the filter, for one block past any budget,
 * and for wide reads. */
static size_t array_bytes(size_t budget_bytes, size_t most_bytes)
{
    return roundup(MIN(budget_bytes, most_bytes) + sizeof(struct span_table), HUGE_PAGE_BYTES);
}

/* Each array is mapped at the largest size that it could reach, so growing never copies. */
static int map_arrays(tide_tids *tids)
{
    size_t span_bytes = array_bytes(tids->budget_bytes, MAX_GROUPS * sizeof(struct span));
    size_t group_bytes = array_bytes(tids->budget_bytes, MAX_GROUPS * sizeof(struct group));
    size_t record_bytes = array_bytes(tids->budget_bytes, TIDE_TIDS_MAX_BUDGET);
    tids->mapped_bytes = span_bytes + group_bytes + HUGE_PAGE_BYTES + record_bytes;
    uint8_t *memory = mmap(NULL, tids->mapped_bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return tp_fail_errno(-ENOMEM, "cannot map a TID store of %zu bytes", tids->budget_bytes);
    tids->table = (struct span_table *)memory;
    tids->groups = (struct group *)(memory + span_bytes);
    tids->records = memory + span_bytes + group_bytes + -(uintptr_t)memory % HUGE_PAGE_BYTES;

    /* Only hints: a kernel without huge pages refuses both. */
    madvise(memory, tids->mapped_bytes, MADV_NOHUGEPAGE);
    if (record_bytes > SMALL_PAGED_BYTES)
        madvise(tids->records + SMALL_PAGED_BYTES, record_bytes - SMALL_PAGED_BYTES, MADV_HUGEPAGE);
    return 0;
}

int tide_tids_create(size_t budget_bytes, tide_tids **out)
{
    *out = NULL;
    tide_tids *tids = tp_allocate(1, sizeof *tids);
    if (!tids)
        return -ENOMEM;
    NOTE_OPEN(tids);
    tids->budget_bytes = MIN(budget_bytes, TIDE_TIDS_MAX_BUDGET);
    int result = map_arrays(tids);
    if (result < 0)
        free(tids);
    else
        *out = tids;
    return result;
}

void tide_tids_destroy(tide_tids *tids)
{
    ASSERT_OPEN(tids);
    NOTE_CLOSED(tids);
    if (tids)
        munmap(tids->table, tids->mapped_bytes);
    free(tids);
}

void tide_tids_reset(tide_tids *tids)
{
    ASSERT_OPEN(tids);
    memset(tids->table->filter, 0, sizeof tids->table->filter); /* Locked memory stays as it is. */
    madvise(tids->table, tids->mapped_bytes, MADV_DONTNEED);
    tids->contents = (struct contents){0};
}

static size_t bytes_for(size_t span_count, size_t group_count, size_t record_bytes)
{
    if (record_bytes > SMALL_PAGED_BYTES)
        record_bytes = roundup(record_bytes, HUGE_PAGE_BYTES);
    return sizeof(tide_tids) + span_count * sizeof(struct span) +
           group_count * sizeof(struct group) + record_bytes;
}

size_t tide_tids_bytes(const tide_tids *tids)
{
    ASSERT_OPEN(tids);
    const struct contents *contents = &tids->contents;
    return bytes_for(contents->span_count, contents->group_count, contents->record_bytes);
}

uint64_t tide_tids_count(const tide_tids *tids)
{
    ASSERT_OPEN(tids);
    return tids->contents.tid_count;
}

/* ---- Adding ---- */

static bool has_room(const tide_tids *tids, size_t span_count, size_t group_count,
                     size_t record_bytes)
{
    return bytes_for(span_count, group_count, record_bytes) <= tids->budget_bytes;
}

/* Each of these three makes room for a record at the end, or is over budget and changes nothing. */

static bool open_group(tide_tids *tids, uint32_t key, struct extent extent)
{
    struct contents *contents = &tids->contents;
    struct shape shape = tp_tids_shape_for(extent);
    size_t start = howmany(contents->record_bytes, RECORD_UNIT);
    size_t record_bytes = start * RECORD_UNIT + shape.bytes;
    uint32_t group_count = contents->group_count + key - contents->last_block / GROUP_BLOCKS;
    bool is_empty = contents->block_count == 0;
    if (is_empty || group_count > FREE_GROUPS + GROUPS_PER_BLOCK * contents->block_count ||
        !has_room(tids, contents->span_count, group_count, record_bytes)) {
        group_count = contents->group_count + 1;
        if (!is_empty && !has_room(tids, contents->span_count + 1, group_count, record_bytes))
            return false;
        tids->table->spans[contents->span_count++] = (struct span){key, contents->group_count, 0};
    }

    struct span *span = &tids->table->spans[contents->span_count - 1];
    span->group_count = group_count - span->first_group;
    contents->first_span = tids->table->spans[0];
    while (contents->group_count < group_count)
        tids->groups[contents->group_count++] = (struct group){0, (uint32_t)start, shape};
    tids->table->filter[key % FILTER_KEYS / 64] |= UINT64_C(1) << key % 64;
    contents->record_bytes = record_bytes;
    contents->last_extent = extent;
    return true;
}

static bool grow_records(tide_tids *tids, size_t record_bytes)
{
    if (!has_room(tids, tids->contents.span_count, tids->contents.group_count, record_bytes))
        return false;
    tids->contents.record_bytes = record_bytes;
    return true;
}

/* Rewrites the last group's records, if they need a larger shape for this extent. */
static bool extend_group(tide_tids *tids, struct extent extent)
{
    struct extent *last = &tids->contents.last_extent;
    struct group *group = &tids->groups[tids->contents.group_count - 1];
    if (extent.most_offsets <= last->most_offsets && extent.highest_offset <= last->highest_offset)
        return grow_records(tids, tids->contents.record_bytes + group->shape.bytes);

    extent.most_offsets = MAX(extent.most_offsets, last->most_offsets);
    extent.highest_offset = MAX(extent.highest_offset, last->highest_offset);
    struct group old = *group;
    struct shape shape = tp_tids_shape_for(extent);
    size_t count = (size_t)__builtin_popcountll(group->blocks);
    if (!grow_records(tids, (size_t)group->start * RECORD_UNIT + (count + 1) * shape.bytes))
        return false;
    *last = extent;
    group->shape = shape;
    while (memcmp(&shape, &old.shape, sizeof shape) != 0 && count-- > 0) {
        uint16_t offsets[TIDE_TIDS_MAX_OFFSET];
        unsigned offset_count = tp_tids_decode(nth_record(tids, &old, count), old.shape, offsets);
        tp_tids_encode(nth_record(tids, group, count), shape, offsets, offset_count);
    }
    return true;
}

static int add_ascending(tide_tids *tids, uint32_t block, const uint16_t *offsets, size_t count)
{
    struct contents *contents = &tids->contents;
    bool is_empty = contents->block_count == 0;
    if (!is_empty && block <= contents->last_block)
        return tide_fail(-EINVAL, "blocks must ascend, but %u follows %u", block,
                         contents->last_block);
    uint32_t key = block / GROUP_BLOCKS;
    struct extent extent = {(unsigned)count, offsets[count - 1]};
    bool opens_group = is_empty || key != contents->last_block / GROUP_BLOCKS;
    if (!(opens_group ? open_group(tids, key, extent) : extend_group(tids, extent)))
        return tide_fail(-ENOSPC, "the TID store has used its budget of %zu bytes",
                         tids->budget_bytes);

    struct group *group = &tids->groups[contents->group_count - 1];
    tp_tids_encode(tids->records + contents->record_bytes - group->shape.bytes, group->shape,
                   offsets, count);
    group->blocks |= UINT64_C(1) << block % GROUP_BLOCKS;
    contents->last_block = block;
    contents->block_count++;
    contents->tid_count += count;
    return 0;
}

/* A trip through a bitmap sorts the offsets and drops repeats. */
static int add_unsorted(tide_tids *tids, uint32_t block, const uint16_t *offsets, size_t count)
{
    const struct shape widest = {FORM_BITMAP, MAX_RECORD_BYTES};
    uint8_t bitmap[MAX_RECORD_BYTES];
    uint16_t sorted[TIDE_TIDS_MAX_OFFSET];
    tp_tids_encode(bitmap, widest, offsets, count);
    return add_ascending(tids, block, sorted, tp_tids_decode(bitmap, widest, sorted));
}

int tide_tids_add(tide_tids *tids, uint32_t block, const uint16_t *offsets, size_t count)
{
    ASSERT_OPEN(tids);
    bool ascends = true;
    for (size_t i = 0; i < count; i++) {
        if (offsets[i] - 1U >= TIDE_TIDS_MAX_OFFSET)
            return tide_fail(-EINVAL, "offset %u of block %u is not from 1 to %u", offsets[i],
                             block, TIDE_TIDS_MAX_OFFSET);
        ascends &= i == 0 || offsets[i] > offsets[i - 1];
    }
    if (count == 0)
        return 0;
    return (ascends ? add_ascending : add_unsorted)(tids, block, offsets, count);
}

/* ---- Reading ---- */

bool tide_tids_contains(const tide_tids *tids, uint32_t block, uint16_t offset)
{
    ASSERT_OPEN(tids);
    return DISPATCH(tp_tids_contains)(tids, block, offset);
}

size_t tide_tids_contains_many(const tide_tids *tids, const uint32_t *blocks,
                               const uint16_t *offsets, size_t count, bool *found)
{
    ASSERT_OPEN(tids);
    return DISPATCH(tp_tids_contains_many)(tids, blocks, offsets, count, found);
}

bool tide_tids_next(const tide_tids *tids, tide_tids_walk *walk)
{
    ASSERT_OPEN(tids);
    if (tids->contents.block_count == 0 || walk->from_block > tids->contents.last_block)
        return false;
    /* The last block lies ahead, so this finds a block before the spans run out. */
    uint32_t block = (uint32_t)walk->from_block;
    const struct span *span = nearest_span(tids, block / GROUP_BLOCKS);
    for (;; block = (block / GROUP_BLOCKS + 1) * GROUP_BLOCKS) {
        if (block / GROUP_BLOCKS >= span->first_key + span->group_count)
            span++;
        block = MAX(block, span->first_key * GROUP_BLOCKS);
        const struct group *group =
            &tids->groups[span->first_group + block / GROUP_BLOCKS - span->first_key];
        uint64_t ahead = group->blocks >> block % GROUP_BLOCKS;
        if (ahead) {
            walk->block = block + (uint32_t)__builtin_ctzll(ahead);
            walk->count =
                tp_tids_decode(block_record(tids, group, block), group->shape, walk->offsets);
            walk->from_block = (uint64_t)walk->block + 1;
            return true;
        }
    }
}
