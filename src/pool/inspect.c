/* Looking inside a pool: its counts, its pages, and its directory's relations. */
#include "base/memory.h"
#include "pool/relation.h"

#include <stdio.h>

void tide_pool_get_stats(tide_pool *pool, tide_pool_stats *out)
{
    *out = (tide_pool_stats){0};
    if (is_inherited(pool))
        return;
    lock_acquire(&pool->lock);
    *out = pool->counts;
    out->resident = pool->resident;
    out->relations = pool->relation_count;
    out->metadata_bytes = sizeof *pool + pool->metadata_bytes +
                          pool->relation_capacity * sizeof *pool->relations +
                          pool->relation_count * sizeof(tide_rel);
    lock_release(&pool->lock);
    out->frames = pool->frame_count;
    out->hits = tp_total_hits(&pool->hits);

    pthread_mutex_lock(&pool->storage.lock);
    out->open_files = pool->storage.open_files;
    pthread_mutex_unlock(&pool->storage.lock);
}

/* Describes the pages in some frames, and returns how many there are. */
static size_t describe_frames(tide_pool *pool, uint32_t first, uint32_t end,
                              tide_resident_page *out)
{
    size_t count = 0;
    lock_acquire(&pool->lock);
    for (uint32_t index = first; index < end; index++) {
        const struct frame *frame = frame_at(pool, index);
        uint64_t state = frame_state(frame), tag = frame_tag(frame);
        if (!(state & LIVE))
            continue;
        uint64_t holders = (state & SHARERS) / ONE_SHARER + (state & PINS) / ONE_PIN +
                           ((state & BYTE_HOLDERS) != 0);
        out[count++] = (tide_resident_page){page_id(&fork_of_tag(pool, tag)->files, tag_block(tag)),
                                            index, (uint32_t)holders, state & DIRTY};
    }
    lock_release(&pool->lock);
    return count;
}

int tide_pool_list_resident(tide_pool *pool,
                            int (*visit)(void *argument, const tide_resident_page *page),
                            void *argument)
{
    int result = check_process(pool);
    uint32_t end = result ? 0 : frames_ever_used(pool);
    for (uint32_t first = 0; first < end && !result; first += FRAME_GROUP) {
        tide_resident_page pages[FRAME_GROUP];
        size_t count = describe_frames(pool, first, MIN(first + FRAME_GROUP, end), pages);
        for (size_t i = 0; i < count && !result; i++)
            result = visit(argument, &pages[i]);
    }
    return result;
}

int tide_pool_block_path(const tide_pool *pool, const tide_page_id *id, char *out, size_t size)
{
    ASSERT_OPEN(pool);
    if (id->fork >= TIDE_FORK_COUNT)
        return tide_fail(-EINVAL, "%u is not a fork", id->fork);
    char path[PATH_MAX];
    struct segment_name name = {id->rel, id->fork,
                                id->block / pool->storage.directory.info.segment_blocks};
    return snprintf(out, size, "%s", tp_segment_path(path, NULL, &name));
}

struct relid_list {
    tide_relid *ids;
    size_t count, capacity;
};

static int note_relation(void *argument, const char *path, const struct segment_name *name)
{
    (void)path;
    struct relid_list *list = argument;
    if (!name || name->number > 0)
        return 0;
    tide_relid *ids = tp_grow(list->ids, &list->capacity, list->count + 1, sizeof *ids);
    if (!ids)
        return -ENOMEM;
    ids[list->count++] = name->rel;
    list->ids = ids;
    return 0;
}

static int compare_relids(const void *left, const void *right)
{
    return tp_relid_compare(left, right);
}

int tide_pool_list_relations(tide_pool *pool, int (*visit)(void *argument, tide_relid id),
                             void *argument)
{
    struct relid_list list = {0};
    int result = check_process(pool);
    if (!result)
        result =
            tp_layout_walk(&pool->storage.io, pool->storage.directory.root, note_relation, &list);
    if (list.count)
        qsort(list.ids, list.count, sizeof *list.ids, compare_relids);
    for (size_t i = 0; i < list.count && !result; i++)
        if (i == 0 || compare_relids(&list.ids[i - 1], &list.ids[i]) != 0)
            result = visit(argument, list.ids[i]);
    free(list.ids);
    return result;
}
