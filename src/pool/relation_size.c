/* Knowing and raising the sizes of forks. drop.c lowers them. */
#include "pool/relation.h"

int tp_fork_know_size(struct fork *fork)
{
    struct storage *storage = &fork->rel->pool->storage;
    /* After a cut that failed, the files are longer than the fork. */
    if (fork->files.is_size_known || (fork->files.exists && storage->has_failed))
        return 0;
    return tp_fork_measure(storage, &fork->files);
}

int tp_fork_ensure_file(struct fork *fork)
{
    tide_pool *pool = fork->rel->pool;
    struct fork_files *files = &fork->files;
    if (files->exists)
        return 0;
    int error = tp_fork_create(&pool->storage, files);
    if (error || !(error = CALL_HOOK(pool, create, files->rel, files->fork)))
        return error;

    struct failure cause = {0};
    tp_failure_keep(&cause, error);
    /* A file that the log knows nothing of must not be used. */
    tp_storage_fail(&pool->storage, tp_fork_remove(&pool->storage, files, 0));
    return tp_failure_raise(&cause);
}

/* Takes rel->lock, and keeps it only if the relation is there and the fork's size known. */
static int lock_known_fork(tide_rel *rel, tide_fork fork)
{
    lock_acquire(&rel->lock);
    int error = tp_relation_check(rel, fork);
    if (error || (error = tp_fork_know_size(&rel->forks[fork])))
        lock_release(&rel->lock);
    return error;
}

int tide_rel_nblocks(tide_rel *rel, tide_fork fork, uint32_t *out)
{
    int error = tp_relation_check(rel, fork);
    if (!error && !rel->forks[fork].files.is_size_known && !(error = lock_known_fork(rel, fork)))
        lock_release(&rel->lock);
    *out = error ? 0 : rel->forks[fork].files.nblocks;
    return error;
}

void tide_rel_forget_sizes(tide_rel *rel)
{
    assert_rel_open(rel);
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++)
        rel->forks[fork].files.is_size_known = false;
}

/* The files grow before the hook runs, so that a log never promises space that was refused. */
static int grow(struct fork *fork, uint64_t nblocks)
{
    tide_pool *pool = fork->rel->pool;
    struct fork_files *files = &fork->files;
    uint32_t from = files->nblocks, to = (uint32_t)nblocks;
    if (nblocks > TIDE_MAX_BLOCKS)
        return tp_fail_block(-EFBIG, fork, TIDE_MAX_BLOCKS,
                             "would pass the limit of a fork's size");
    if (to <= from)
        return 0;
    int error = tp_fork_ensure_file(fork);
    if (error || (error = tp_fork_grow(&pool->storage, files, from, to)))
        return error;
    if ((error = CALL_HOOK(pool, extend, files->rel, files->fork, to)))
        return tp_fork_undo_grow(&pool->storage, files, from, to, error);
    RACE_POINT("extend publish");
    files->nblocks = to;
    return 0;
}

/* Grows a fork by `count` blocks, or to `at_least`, whichever is more. */
static int extend(tide_rel *rel, tide_fork fork, uint32_t count, uint32_t at_least, uint32_t *first)
{
    assert_rel_open(rel);
    int error = tp_gate_enter(rel->pool);
    if (error)
        return error;
    if ((error = lock_known_fork(rel, fork)))
        return gate_leave(rel->pool, error);
    uint32_t nblocks = rel->forks[fork].files.nblocks;
    /* Again: a truncate that held the lock before us may have failed to cut this very file. */
    if (!(error = tp_storage_check_writable(&rel->pool->storage)))
        error = grow(&rel->forks[fork], MAX((uint64_t)nblocks + count, at_least));
    lock_release(&rel->lock);
    if (first && !error)
        *first = nblocks;
    return gate_leave(rel->pool, error);
}

int tide_rel_extend(tide_rel *rel, tide_fork fork, uint32_t count, uint32_t *first)
{
    return extend(rel, fork, count, 0, first);
}

int tide_rel_extend_to(tide_rel *rel, tide_fork fork, uint32_t nblocks)
{
    uint32_t current;
    int error = tide_rel_nblocks(rel, fork, &current);
    return error || current >= nblocks ? error : extend(rel, fork, 0, nblocks, NULL);
}
