/* Relations and their forks, as the pool knows them. A handle points straight at one of these,
 * which lives from its first open until it is dropped and its last handle closed. */
#ifndef TIDEPOOL_POOL_RELATION_H
#define TIDEPOOL_POOL_RELATION_H

#include "pool/pool.h"
#include "storage/fork_files.h"

#define NO_HOME UINT32_MAX

struct fork {
    tide_rel *rel;
    uint32_t id;
    /* Guarded by pool->lock; see residency.h. */
    uint32_t resident, at_home, home;
    /* Changed under rel->lock. No page is loaded at or past files.nblocks. */
    struct fork_files files;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): writers keep off the hits' line. */
struct tide_rel {
    /* All that a hit reads. */
    tide_pool *pool;
    uint32_t first_fork_id;
    uint32_t allowed_latches; /* A bit for each value of tide_latch. */
    /* Each fork's `home`, or NO_HOME if few of its pages are there. Only a hint. */
    _Atomic uint32_t likely_home[TIDE_FORK_COUNT];

    _Alignas(CACHE_LINE) struct relation_entry entry;
    struct lock lock;        /* Held to change the files, and through that change's hook. */
    _Atomic bool is_dropped; /* Set before the drop's hook, and cleared if the hook fails. */
    bool is_in_table;        /* Guarded by `lock`. */
    struct fork forks[TIDE_FORK_COUNT];
};

static inline void assert_rel_open(const tide_rel *rel)
{
    /* Until the drop, one reference is the table's. */
    assert(!tp_handle_is_closed(rel) && (rel->entry.references > 1 || rel->is_dropped));
    (void)rel;
}

/* The caller holds pool->lock, and some frame carries the tag. */
static inline struct fork *fork_of_tag(const tide_pool *pool, uint64_t tag)
{
    uint32_t id = tag_fork_id(tag);
    return &pool->relations[id / TIDE_FORK_COUNT].rel->forks[id % TIDE_FORK_COUNT];
}

static inline tide_page_id page_id(const struct fork_files *files, uint32_t block)
{
    return (tide_page_id){files->rel, files->fork, block};
}

/* As tide_rel_open() and tide_rel_ensure(), for a caller that has just listed the folder. They do
 * not ask the file system about files that the listing lacks. */
int tp_rel_open_listed(tide_pool *pool, tide_relid id, struct listed_files listed, tide_rel **out);
int tp_rel_ensure_listed(tide_pool *pool, tide_relid id, tide_fork fork, struct listed_files listed,
                         tide_rel **out);

/* Fails if the handle cannot be used, or `fork` is no fork. */
int tp_relation_check(const tide_rel *rel, tide_fork fork);

/* Fails with "block N of FILE <problem>". */
int tp_fail_block(int code, const struct fork *fork, uint32_t block, const char *problem);
#ifdef __clang_analyzer__
#define tp_fail_block(code, ...) (tp_fail_block(code, __VA_ARGS__), (code))
#endif

/* These need rel->lock, and the second one the gate too. */
int tp_fork_know_size(struct fork *fork);
int tp_fork_ensure_file(struct fork *fork);

/* Takes a dropped relation, whose files are gone, out of the table. The caller has a handle. */
void tp_relation_forget(tide_rel *rel);

/* Opens each relation of a database that the pool knows. The caller holds the gate exclusively and
 * every catalog lock, and frees the array. */
int tp_relations_of_database(tide_pool *pool, struct database_id id, tide_rel ***out,
                             size_t *count);

void tp_relations_free_all(tide_pool *pool);

#endif
