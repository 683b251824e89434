/* Truncate and drop. Each takes the same steps, within the gate and its relations' locks:
 *
 *   1. Publish the new size or the dropped state, so that no more pages are loaded.
 *   2. Run the log's hook. If it fails, take step 1 back: nothing has been lost.
 *   3. Discard the pages.
 *   4. Cut the files. If that fails, they hold pages older than the ones discarded, so the failure
 *      is lasting. */
#include "base/memory.h"
#include "pool/discard.h"

#define INLINE_TARGETS 8

/* The forks of one call, in order of id. */
struct cut {
    tide_pool *pool;
    struct target *targets, *end;
    struct target inline_targets[INLINE_TARGETS];
};

static int begin_cut(struct cut *cut, tide_pool *pool, size_t count, size_t forks_each)
{
    cut->pool = pool;
    cut->targets = cut->inline_targets;
    if (count > INLINE_TARGETS / forks_each)
        cut->targets = tp_allocate(count, forks_each * sizeof *cut->targets);
    cut->end = cut->targets;
    return cut->targets ? 0 : -ENOMEM;
}

static int end_cut(struct cut *cut, int error)
{
    if (cut->targets != cut->inline_targets)
        free(cut->targets);
    return error;
}

static size_t target_count(const struct cut *cut)
{
    return (size_t)(cut->end - cut->targets);
}

static int add_target(struct cut *cut, tide_rel *rel, tide_fork fork, uint32_t first_block)
{
    if (rel->pool != cut->pool)
        return tide_fail(-EINVAL, "the relations of one call must belong to one pool");
    int error = tp_relation_check(rel, fork);
    if (!error)
        *cut->end++ = make_target(&rel->forks[fork], first_block);
    return error;
}

static int compare_targets(const void *left_target, const void *right_target)
{
    const struct target *left = left_target, *right = right_target;
    return COMPARE(make_tag(left->fork->id, left->first_block),
                   make_tag(right->fork->id, right->first_block));
}

/* Sorts the targets, and keeps the longest tail of each fork. */
static void order_targets(struct cut *cut)
{
    struct target *target = cut->targets + 1;
    while (target < cut->end && target[-1].fork->id < target->fork->id)
        target++;
    if (target >= cut->end)
        return;
    qsort(cut->targets, target_count(cut), sizeof *target, compare_targets);
    struct target *last = cut->targets;
    for (target = cut->targets + 1; target < cut->end; target++)
        if (target->fork != last->fork)
            *++last = *target;
    cut->end = last + 1;
}

static int gather_tails(struct cut *cut, const tide_tail *tails, size_t count)
{
    assert_rel_open(tails->rel);
    int error = begin_cut(cut, tails->rel->pool, count, 1);
    for (size_t i = 0; i < count && !error; i++)
        error = add_target(cut, tails[i].rel, tails[i].fork, tails[i].first_block);
    if (!error)
        order_targets(cut);
    return error;
}

static int gather_relations(struct cut *cut, tide_pool *pool, tide_rel *const *rels, size_t count)
{
    int error = begin_cut(cut, pool, count, TIDE_FORK_COUNT);
    for (size_t i = 0; i < count && !error; i++)
        for (tide_fork fork = 0; fork < TIDE_FORK_COUNT && !error; fork++)
            error = add_target(cut, rels[i], fork, 0);
    if (!error)
        order_targets(cut);
    return error;
}

/* The relation, if this is the first of its targets, and otherwise NULL. */
static tide_rel *starts_relation(const struct cut *cut, const struct target *target)
{
    tide_rel *rel = target->fork->rel;
    return target == cut->targets || target[-1].fork->rel != rel ? rel : NULL;
}

/* Locks them all, whatever it returns, and brings the targets' sizes up to date. */
static int lock_relations(struct cut *cut)
{
    int error = 0;
    for (struct target *target = cut->targets; target < cut->end; target++) {
        struct fork *fork = target->fork;
        if (starts_relation(cut, target))
            lock_acquire(&fork->rel->lock);
        target->is_size_unknown = !fork->files.is_size_known;
        if (!error && !(error = tp_relation_check(fork->rel, fork->files.fork)))
            error = tp_fork_know_size(fork);
        target->end_block = fork->files.nblocks;
    }
    return error;
}

static void unlock_relations(struct cut *cut)
{
    for (struct target *target = cut->targets; target < cut->end; target++)
        if (starts_relation(cut, target))
            lock_release(&target->fork->rel->lock);
}

static int truncate_locked(struct cut *cut, const tide_tail *tails, size_t count)
{
    tide_pool *pool = cut->pool;
    bool has_work = false;
    for (struct target *target = cut->targets; target < cut->end; target++) {
        has_work |= target->first_block < target->end_block;
        target->fork->files.nblocks = MIN(target->first_block, target->end_block);
    }
    if (!has_work)
        return 0;
    int error = CALL_HOOK(pool, truncate, tails, count);
    if (error) {
        for (struct target *target = cut->targets; target < cut->end; target++)
            target->fork->files.nblocks = target->end_block;
        return error;
    }
    tp_discard(pool, cut->targets, target_count(cut), false, NULL);
    for (struct target *target = cut->targets; target < cut->end && !error; target++)
        if (target->first_block < target->end_block)
            error = tp_fork_cut(&pool->storage, &target->fork->files, target->end_block,
                                target->first_block);
    return tp_storage_fail(&pool->storage, error);
}

int tide_rel_truncate(const tide_tail *tails, size_t count)
{
    if (!count)
        return 0;
    struct cut cut;
    int error = gather_tails(&cut, tails, count);
    if (error || (error = tp_gate_enter(cut.pool)))
        return end_cut(&cut, error);
    if (!(error = lock_relations(&cut)))
        error = truncate_locked(&cut, tails, count);
    unlock_relations(&cut);
    return end_cut(&cut, gate_leave(cut.pool, error));
}

static void set_dropped(struct cut *cut, bool is_dropped)
{
    for (struct target *target = cut->targets; target < cut->end; target += TIDE_FORK_COUNT)
        target->fork->rel->is_dropped = is_dropped;
}

/* The main fork goes last, so that a relation which a crash leaves behind still has one. */
static int remove_files(struct cut *cut)
{
    int error = 0;
    for (struct target *target = cut->end; target-- > cut->targets && !error;)
        if (target->fork->files.exists)
            error = tp_fork_remove(&cut->pool->storage, &target->fork->files, target->end_block);
    return error;
}

static int remove_folder(struct cut *cut, const struct database_id *database)
{
    for (struct target *target = cut->targets; target < cut->end; target++)
        tp_segments_forget(&cut->pool->storage, &target->fork->files.segments, 0);
    return tp_storage_remove_database(&cut->pool->storage, *database);
}

static int drop_locked(struct cut *cut, tide_rel *const *rels, size_t count,
                       const struct database_id *database)
{
    tide_pool *pool = cut->pool;
    set_dropped(cut, true);
    int error = database ? CALL_HOOK(pool, drop_database, database->tablespace, database->database)
                         : CALL_HOOK(pool, drop, rels, count);
    if (error) {
        set_dropped(cut, false);
        return error;
    }
    tp_discard(pool, cut->targets, target_count(cut), false, NULL);
    error = database ? remove_folder(cut, database) : remove_files(cut);
    for (struct target *target = cut->targets; target < cut->end && !error;
         target += TIDE_FORK_COUNT)
        tp_relation_forget(target->fork->rel);
    return tp_storage_fail(&pool->storage, error);
}

/* With a `database`, the relations are all of it that the pool knows, and its whole folder goes. */
static int drop_relations(tide_pool *pool, tide_rel *const *rels, size_t count,
                          const struct database_id *database)
{
    struct cut cut;
    int error = gather_relations(&cut, pool, rels, count);
    if (error)
        return end_cut(&cut, error);
    if (!(error = lock_relations(&cut)))
        error = drop_locked(&cut, rels, count, database);
    unlock_relations(&cut);
    return end_cut(&cut, error);
}

int tide_rel_drop(tide_rel *const *rels, size_t count)
{
    if (!count)
        return 0;
    assert_rel_open(rels[0]);
    tide_pool *pool = rels[0]->pool;
    int error = tp_gate_enter(pool);
    return error ? error : gate_leave(pool, drop_relations(pool, rels, count, NULL));
}

/* It takes the gate and the catalog for itself, so that no relation comes or goes meanwhile. */
int tide_database_drop(tide_pool *pool, uint32_t tablespace, uint32_t database)
{
    int error = check_process(pool);
    if (error || (error = tp_relid_check((tide_relid){tablespace, database, 0})))
        return error;
    struct database_id id = {tablespace, database};
    tide_rel **rels = NULL;
    size_t count = 0;
    pthread_rwlock_wrlock(&pool->gate);
    for (size_t i = 0; i < CATALOG_LOCKS; i++)
        lock_acquire(&pool->catalog_locks[i]);
    if (!(error = tp_storage_check_writable(&pool->storage)) &&
        !(error = tp_relations_of_database(pool, id, &rels, &count)))
        error = drop_relations(pool, rels, count, &id);
    for (size_t i = 0; i < CATALOG_LOCKS; i++)
        lock_release(&pool->catalog_locks[i]);
    for (size_t i = 0; i < count; i++)
        tide_rel_close(rels[i]);
    free(rels);
    return gate_leave(pool, error);
}

int tide_drop_buffers(const tide_tail *tails, size_t count, unsigned flags)
{
    if (flags & ~TIDE_DROP_DIRTY)
        return tide_fail(-EINVAL, "%#x has an unknown flag for dropping buffers", flags);
    if (!count)
        return 0;
    struct cut cut;
    uint64_t kept_tag = 0;
    int error = gather_tails(&cut, tails, count);
    if (error || !tp_discard(cut.pool, cut.targets, target_count(&cut), !(flags & TIDE_DROP_DIRTY),
                             &kept_tag))
        return end_cut(&cut, error);
    const struct target *target = cut.targets;
    while (target + 1 < cut.end && target->fork->id != tag_fork_id(kept_tag))
        target++;
    return end_cut(&cut, tp_fail_block(-EBUSY, target->fork, tag_block(kept_tag),
                                       "is dirty or held, so it stays in the pool"));
}
