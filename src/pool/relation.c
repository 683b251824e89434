/* Making, opening and closing relations. */
#include "pool/relation.h"

#include "base/memory.h"

#define MAX_RELATIONS (UINT32_MAX / TIDE_FORK_COUNT)

enum intent {
    MUST_EXIST,
    MUST_BE_NEW,
    MAY_EXIST,
};

/* How to open a relation. */
struct request {
    enum intent intent;
    tide_fork fork; /* To make, unless the relation must exist. */
    struct listed_files listed;
};

static int fail_relation(int code, const tide_pool *pool, tide_relid id, const char *problem)
{
    char path[PATH_MAX];
    tp_segment_path(path, pool->storage.directory.root, &(struct segment_name){.rel = id});
    return tide_fail(code, "the relation %s %s", path, problem);
}

#undef tp_fail_block
int tp_fail_block(int code, const struct fork *fork, uint32_t block, const char *problem)
{
    char path[PATH_MAX];
    tp_fork_block_path(path, &fork->rel->pool->storage, &fork->files, block);
    return tide_fail(code, "block %u of %s %s", block, path, problem);
}

static int check_fork(tide_fork fork)
{
    return fork < TIDE_FORK_COUNT ? 0 : tide_fail(-EINVAL, "%u is not a fork", fork);
}

int tp_relation_check(const tide_rel *rel, tide_fork fork)
{
    assert_rel_open(rel);
    int error = check_process(rel->pool);
    if (!error && rel->is_dropped)
        return fail_relation(-ESTALE, rel->pool, rel->entry.id, "was dropped");
    return error ? error : check_fork(fork);
}

static uint32_t allowed_latches(const tide_pool *pool)
{
    uint32_t allowed = 0;
    for (tide_latch latch = 0; latch < 32; latch++) {
        bool is_exclusive = latch & TIDE_LATCH_EXCLUSIVE;
        if (is_exclusive ? !tide_pool_is_read_only(pool) : !(latch & TIDE_LATCH_OVERWRITE))
            allowed |= 1U << latch;
    }
    return allowed;
}

/* Returns a number for `rel`, or 0. The caller holds pool->lock. */
static uint32_t take_number(tide_pool *pool, tide_rel *rel)
{
    uint32_t number = pool->first_free_relation;
    if (number) {
        pool->first_free_relation = pool->relations[number].next_free;
    } else {
        static_assert(MAX_RELATIONS * sizeof *rel > (size_t)1 << 38, "memory runs out before ids");
        struct relation_slot *slots = tp_grow(pool->relations, &pool->relation_capacity,
                                              pool->relation_end + 1, sizeof *slots);
        if (!slots)
            return 0;
        pool->relations = slots;
        number = pool->relation_end++;
    }
    pool->relations[number].rel = rel;
    pool->relation_count++;
    return number;
}

/* No frame carries its ids, so they can be used again at once. */
static void release_resources(tide_rel *rel)
{
    NOTE_CLOSED(rel);
    tide_pool *pool = rel->pool;
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++)
        if (rel->forks[fork].files.segments.items)
            tp_segments_forget(&pool->storage, &rel->forks[fork].files.segments, 0);

    uint32_t number = rel->first_fork_id / TIDE_FORK_COUNT;
    lock_acquire(&pool->lock);
    pool->relations[number] = (struct relation_slot){NULL, pool->first_free_relation};
    pool->first_free_relation = number;
    pool->relation_count--;
    lock_release(&pool->lock);
}

static tide_rel *new_relation(tide_pool *pool, tide_relid id)
{
    tide_rel *rel = tp_allocate_aligned(CACHE_LINE, sizeof *rel);
    if (!rel)
        return NULL;
    NOTE_OPEN(rel);
    *rel = (tide_rel){
        .pool = pool,
        .allowed_latches = allowed_latches(pool),
        .entry = {.id = id, .references = 2, .allocation = rel},
        .is_in_table = true,
    };
    lock_acquire(&pool->lock);
    rel->first_fork_id = take_number(pool, rel) * TIDE_FORK_COUNT;
    lock_release(&pool->lock);
    if (!rel->first_fork_id) {
        free(rel);
        return NULL;
    }
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++) {
        rel->likely_home[fork] = NO_HOME;
        rel->forks[fork] = (struct fork){
            .rel = rel, .id = rel->first_fork_id + fork, .files = {.rel = id, .fork = fork}};
    }
    return rel;
}

static tide_rel *find_relation(tide_pool *pool, tide_relid id)
{
    struct relation_entry *entry = tp_relation_table_find(&pool->relation_table, id);
    return entry ? CONTAINER_OF(entry, tide_rel, entry) : NULL;
}

static int fulfil(tide_rel *rel, struct request request)
{
    bool exists = false;
    for (tide_fork each = 0; each < TIDE_FORK_COUNT; each++) {
        int error = tp_fork_know_size(&rel->forks[each]);
        if (error)
            return error;
        exists |= rel->forks[each].files.exists;
    }
    if (request.intent == MUST_EXIST)
        return exists ? 0 : fail_relation(-ENOENT, rel->pool, rel->entry.id, "does not exist");
    if (request.intent == MUST_BE_NEW && exists)
        return fail_relation(-EEXIST, rel->pool, rel->entry.id, "already exists");
    return tp_fork_ensure_file(&rel->forks[request.fork]);
}

static int add_relation(tide_pool *pool, tide_relid id, struct request request, tide_rel **out)
{
    tide_rel *rel = new_relation(pool, id);
    if (!rel)
        return -ENOMEM;
    for (tide_fork fork = 0; request.listed.is_complete && fork < TIDE_FORK_COUNT; fork++) {
        rel->forks[fork].files.has_no_later_segments = true;
        rel->forks[fork].files.is_size_known = !(request.listed.forks >> fork & 1);
    }
    int error = fulfil(rel, request);
    if (error) {
        release_resources(rel);
        free(rel);
        return error;
    }
    tp_relation_table_add(&pool->relation_table, &rel->entry);
    *out = rel;
    return 0;
}

/* The caller holds the id's catalog lock. */
static int find_or_add(tide_pool *pool, tide_relid id, struct request request, tide_rel **out)
{
    tide_rel *rel = find_relation(pool, id);
    if (!rel)
        return add_relation(pool, id, request, out);

    lock_acquire(&rel->lock); /* Waits out a drop. */
    bool is_gone = !rel->is_in_table;
    /* One that is dropped but not gone has files that could not be removed. */
    int error = is_gone           ? 0
                : rel->is_dropped ? tp_storage_check_writable(&pool->storage)
                                  : fulfil(rel, request);
    lock_release(&rel->lock);
    if (is_gone || error)
        tide_rel_close(rel);
    else
        *out = rel;
    return is_gone ? add_relation(pool, id, request, out) : error;
}

static int open_relation(tide_pool *pool, tide_relid id, struct request request, tide_rel **out)
{
    enum intent intent = request.intent;
    tide_fork fork = request.fork;
    *out = NULL;
    int error = check_process(pool);
    if (error || (error = check_fork(fork)) || (error = tp_relid_check(id)))
        return error;

    tide_rel *rel = intent == MUST_BE_NEW ? NULL : find_relation(pool, id);
    if (rel && !rel->is_dropped && (intent == MUST_EXIST || rel->forks[fork].files.nblocks > 0)) {
        *out = rel;
        return 0;
    }
    tide_rel_close(rel);

    if (intent != MUST_EXIST && (error = tp_gate_enter(pool)))
        return error;
    struct lock *catalog_lock = &pool->catalog_locks[id.number % CATALOG_LOCKS];
    lock_acquire(catalog_lock);
    error = find_or_add(pool, id, request, out);
    lock_release(catalog_lock);
    return intent == MUST_EXIST ? error : gate_leave(pool, error);
}

int tide_rel_create(tide_pool *pool, tide_relid id, tide_rel **out)
{
    struct storage *storage = &pool->storage;
    struct request request = {.intent = MUST_BE_NEW};
    request.listed.is_complete =
        !is_inherited(pool) &&
        tp_is_vacant(&storage->vacancy, &storage->io, storage->directory.root, id.number);
    return open_relation(pool, id, request, out);
}

int tide_rel_open(tide_pool *pool, tide_relid id, tide_rel **out)
{
    return open_relation(pool, id, (struct request){.intent = MUST_EXIST}, out);
}

int tide_rel_ensure(tide_pool *pool, tide_relid id, tide_fork fork, tide_rel **out)
{
    return open_relation(pool, id, (struct request){.intent = MAY_EXIST, .fork = fork}, out);
}

int tp_rel_open_listed(tide_pool *pool, tide_relid id, struct listed_files listed, tide_rel **out)
{
    return open_relation(pool, id, (struct request){.intent = MUST_EXIST, .listed = listed}, out);
}

int tp_rel_ensure_listed(tide_pool *pool, tide_relid id, tide_fork fork, struct listed_files listed,
                         tide_rel **out)
{
    return open_relation(pool, id, (struct request){MAY_EXIST, fork, listed}, out);
}

void tide_rel_close(tide_rel *rel)
{
    if (!rel)
        return;
    assert_rel_open(rel);
    if (is_inherited(rel->pool) || atomic_fetch_sub(&rel->entry.references, 1) > 1)
        return;
    release_resources(rel);
    tp_relation_table_retire(&rel->pool->relation_table, &rel->entry);
}

tide_relid tide_rel_id(const tide_rel *rel)
{
    assert_rel_open(rel);
    return rel->entry.id;
}

void tp_relation_forget(tide_rel *rel)
{
    tp_relation_table_remove(&rel->pool->relation_table, &rel->entry);
    rel->is_in_table = false;
    rel->entry.references--;
}

int tp_relations_of_database(tide_pool *pool, struct database_id id, tide_rel ***out, size_t *count)
{
    if (!(*out = tp_allocate(pool->relation_end, sizeof(tide_rel *))))
        return -ENOMEM;
    lock_acquire(&pool->lock);
    for (uint32_t number = 1; number < pool->relation_end; number++) {
        tide_rel *rel = pool->relations[number].rel;
        if (rel && !rel->is_dropped && rel->entry.id.tablespace == id.tablespace &&
            rel->entry.id.database == id.database) {
            rel->entry.references++;
            (*out)[(*count)++] = rel;
        }
    }
    lock_release(&pool->lock);
    return 0;
}

void tp_relations_free_all(tide_pool *pool)
{
    for (uint32_t number = 1; number < pool->relation_end; number++) {
        tide_rel *rel = pool->relations[number].rel;
        if (!rel)
            continue;
        if (rel->is_in_table)
            tp_relation_forget(rel);
        release_resources(rel);
        free(rel);
    }
}
