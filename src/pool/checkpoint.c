/* Checkpoints, of the pool or of one relation. */
#include "base/memory.h"
#include "pool/search.h"
#include "pool/write_back.h"
#include "storage/sync.h"

struct dirty_pages {
    struct search search; /* For one relation. */
    struct page_place *places;
    size_t count, capacity;
    int error;
};

/* A page that is latched exclusively may yet be marked dirty, and another's write may yet fail. */
static void note_if_dirty(struct dirty_pages *dirty, const tide_pool *pool, uint32_t index)
{
    const struct frame *frame = frame_at(pool, index);
    uint64_t state = frame_state(frame);
    if (!(state & LIVE) || !(state & (DIRTY | EXCLUSIVE | IN_IO)) || dirty->error)
        return;
    RACE_POINT("dirty scan");
    struct page_place *places =
        tp_grow(dirty->places, &dirty->capacity, dirty->count + 1, sizeof *places);
    if (!places) {
        dirty->error = -ENOMEM;
        return;
    }
    places[dirty->count++] = (struct page_place){frame_tag(frame), index};
    dirty->places = places;
}

static void note_found(struct search *search, const uint32_t *indexes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (search_match(search, frame_tag(frame_at(search->pool, indexes[i]))))
            note_if_dirty(CONTAINER_OF(search, struct dirty_pages, search), search->pool,
                          indexes[i]);
}

static void find_in_relation(struct dirty_pages *dirty, tide_rel *rel)
{
    tide_pool *pool = rel->pool;
    struct target targets[TIDE_FORK_COUNT];
    lock_acquire(&rel->lock); /* A truncate's size is not final until it lets go. */
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++)
        targets[fork] = make_target(&rel->forks[fork], 0);
    lock_release(&rel->lock);

    dirty->search = (struct search){pool,       targets, TIDE_FORK_COUNT, TIDE_DROP_AUTO,
                                    note_found, targets, false,           0};
    lock_acquire(&pool->lock);
    tp_search(&dirty->search);
    lock_release(&pool->lock);
    dirty->search = (struct search){0};
}

static int write_dirty(tide_pool *pool, tide_rel *rel)
{
    struct dirty_pages dirty = {0};
    if (rel)
        find_in_relation(&dirty, rel);
    else
        for (uint32_t index = 0, end = frames_ever_used(pool); index < end; index++)
            note_if_dirty(&dirty, pool, index);
    int error =
        dirty.error ? dirty.error : tp_write_back(pool, dirty.places, dirty.count, WAIT_FOR_BUSY);
    free(dirty.places);
    return error;
}

static void wait_out_file_changes(tide_pool *pool)
{
    pthread_rwlock_wrlock(&pool->gate);
    pthread_rwlock_unlock(&pool->gate);
}

/* A truncate or drop that runs meanwhile takes away pages that we were to write, or files that we
 * were to sync. Then its own effect must be durable instead, or older pages would come back. */
static int make_durable(tide_pool *pool, tide_rel *rel)
{
    const struct segment_array *forks[TIDE_FORK_COUNT];
    for (tide_fork fork = 0; rel && fork < TIDE_FORK_COUNT; fork++)
        forks[fork] = &rel->forks[fork].files.segments;

    int error = write_dirty(pool, rel);
    if (error)
        return error;
    wait_out_file_changes(pool);
    if ((error = tp_sync_files(&pool->storage, rel ? forks : NULL, TIDE_FORK_COUNT)))
        return error;
    wait_out_file_changes(pool);
    return tp_sync_directories(&pool->storage);
}

static int begin_checkpoint(tide_pool *pool)
{
    pthread_rwlock_wrlock(&pool->gate);
    int error = tp_storage_check_writable(&pool->storage);
    return gate_leave(pool, error ? error : CALL_HOOK(pool, checkpoint_begin));
}

int tide_pool_checkpoint(tide_pool *pool)
{
    int error = check_process(pool);
    if (error || tide_pool_is_read_only(pool))
        return error;
    pthread_mutex_lock(&pool->checkpoint_lock);
    if (!(error = begin_checkpoint(pool)) && !(error = make_durable(pool, NULL)))
        error = CALL_HOOK(pool, checkpoint_end);
    pthread_mutex_unlock(&pool->checkpoint_lock);

    lock_acquire(&pool->lock);
    pool->counts.checkpoints += !error;
    lock_release(&pool->lock);
    return error;
}

int tide_rel_flush(tide_rel *rel)
{
    int error = tp_relation_check(rel, TIDE_FORK_MAIN);
    return error || tide_pool_is_read_only(rel->pool) ? error : make_durable(rel->pool, rel);
}
