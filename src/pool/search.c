#include "pool/search.h"

#include "pool/owner_scan.h"

#include <string.h>

/* Frames handed to the visitor, and blocks looked up, in one hold of pool->lock. */
#define BATCH 256
/* How many blocks ahead the table's lines are fetched. */
#define LOOKUP_DISTANCE (16 * BLOCKS_PER_LINE)

struct fork *tp_search_find_fork(struct search *search, uint64_t tag)
{
    const struct target *target = search->targets;
    for (size_t count = search->count; count > 1; count -= count / 2)
        if (target[count / 2].fork->id <= tag_fork_id(tag))
            target += count / 2;
    if (target->fork->id != tag_fork_id(tag))
        return NULL;
    search->last_match = target;
    return search_match(search, tag);
}

static bool should_scan(const struct search *search)
{
    uint64_t blocks = 0;
    for (const struct target *target = search->targets; target < search->targets + search->count;
         target++) {
        if (target->is_size_unknown)
            return true;
        blocks += target->end_block - MIN(target->first_block, target->end_block);
    }
    if (search->path != TIDE_DROP_AUTO)
        return search->path == TIDE_DROP_SCAN;
    return blocks >= search->pool->frame_count / search->pool->drop_divisor;
}

static void prefetch_lines(const tide_pool *pool, const struct target *target, uint64_t from,
                           uint64_t to)
{
    for (uint64_t block = from; block < MIN(to, target->end_block); block += BLOCKS_PER_LINE)
        tag_table_prefetch(&pool->table, make_tag(target->fork->id, (uint32_t)block));
}

static void look_up_batch(struct search *search, const struct target *target, uint32_t from,
                          uint32_t count)
{
    const struct tag_table table = search->pool->table;
    struct frame *frames = search->pool->frames;
    uint64_t first_tag = make_tag(target->fork->id, from);
    uint32_t indexes[BATCH];
    size_t found = 0;
    for (uint32_t i = 0; i < count; i++) {
        indexes[found] = tag_table_find(&table, frames, first_tag + i);
        found += indexes[found] != NO_FRAME;
    }
    search->frames_visited += count;
    if (found)
        search->visit(search, indexes, found);
}

static void look_up(struct search *search)
{
    tide_pool *pool = search->pool;
    for (const struct target *target = search->targets; target < search->targets + search->count;
         target++) {
        uint64_t block = target->first_block;
        if (target->fork->resident)
            prefetch_lines(pool, target, block, block + LOOKUP_DISTANCE);
        for (; block < target->end_block && target->fork->resident; block += BATCH) {
            lock_yield(&pool->lock);
            prefetch_lines(pool, target, block + LOOKUP_DISTANCE, block + LOOKUP_DISTANCE + BATCH);
            look_up_batch(search, target, (uint32_t)block,
                          (uint32_t)MIN(target->end_block - block, BATCH));
        }
    }
}

static const uint64_t *fill_filter(const struct search *search, uint64_t *filter)
{
    uint32_t lowest = search->targets[0].fork->id;
    if (search->targets[search->count - 1].fork->id - lowest < search->count)
        return NULL; /* The range of ids says it all. */
    memset(filter, 0, OWNER_FILTER_BITS / 8);
    for (size_t i = 0; i < search->count; i++) {
        uint32_t bit = search->targets[i].fork->id % OWNER_FILTER_BITS;
        filter[bit / 64] |= bit_of(bit);
    }
    return filter;
}

static void scan(struct search *search)
{
    tide_pool *pool = search->pool;
    bool is_forced = search->path == TIDE_DROP_SCAN;
    uint32_t end = is_forced ? pool->frame_count : pool->free.high_water;
    const struct target *unfinished = search->targets, *last = search->targets + search->count - 1;
    uint64_t filter[OWNER_FILTER_BITS / 64];
    struct owner_scan scan = {(const uint32_t *)pool->owners, 0, unfinished->fork->id,
                              last->fork->id, fill_filter(search, filter)};
    while (scan.position < end) {
        while (unfinished <= last && unfinished->fork->resident == 0)
            unfinished++;
        if (unfinished > last && !is_forced)
            break;
        /* With few pages left, stopping early is worth more than a full batch. */
        size_t left = unfinished == last ? last->fork->resident : BATCH;
        lock_release(&pool->lock);
        uint32_t indexes[BATCH + OWNER_SCAN_STEP];
        size_t found =
            DISPATCH(tp_scan_owners)(&scan, end, indexes, MIN(left, BATCH) + OWNER_SCAN_STEP - 1);
        for (size_t i = 0; i < found; i++)
            prefetch(frame_at(pool, indexes[i]));
        lock_acquire(&pool->lock);
        search->visit(search, indexes, found);
    }
    search->frames_visited = MIN(scan.position, end);
}

void tp_search(struct search *search)
{
    search->has_scanned = should_scan(search);
    if (search->has_scanned)
        scan(search);
    else
        look_up(search);
}
