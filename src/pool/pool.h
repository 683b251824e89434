/* The pool's own view of itself.
 *
 * Locks are taken in this order: checkpoint_lock, gate, catalog_locks, relations' locks by id, and
 * last either pool->lock or the storage's locks. No thread waits for a latch with any but the
 * first, and none does I/O with pool->lock. */
#ifndef TIDEPOOL_POOL_POOL_H
#define TIDEPOOL_POOL_POOL_H

#include "base/process.h"
#include "base/wait.h"
#include "pool/background_writer.h"
#include "pool/eviction.h"
#include "pool/free_frames.h"
#include "pool/hit_counter.h"
#include "pool/relation_table.h"
#include "pool/tag_table.h"
#include "storage/storage.h"

#define READ_STREAMS  256
#define CATALOG_LOCKS 64

/* A run of misses on consecutive blocks, filed under the tag that would continue it. */
struct read_stream {
    uint64_t next_tag;
    uint32_t length;
};

struct relation_slot {
    tide_rel *rel;      /* NULL if the number is free. */
    uint32_t next_free; /* Then this continues the list; 0 ends it. */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): writers keep off the hits' lines. */
struct tide_pool {
    /* Fixed once open. A hit reads only the first line. */
    struct tag_table table;
    struct frame *frames; /* Shuffled: use frame_at(). */
    char *pages;
    uint32_t frame_count, page_shift;
    /* Each live frame's fork id, and otherwise 0: all that a scan reads. Written under `lock`. */
    _Atomic uint32_t *owners;
    void *metadata; /* The mapping that holds all the arrays but `pages`. */
    size_t metadata_bytes;
    tide_page_format format;
    tide_log_hooks log;
    uint32_t max_read_ahead;
    unsigned process_generation;
    bool is_overcommitted;

    _Atomic uint32_t drop_divisor;
    _Atomic tide_drop_path drop_path;

    /* Guards which page is in which frame, and so all of this group. */
    _Alignas(CACHE_LINE) struct lock lock;
    uint32_t resident; /* Other taken frames are detached, and wait for their last holder. */
    struct free_frames free;
    struct eviction eviction;
    struct relation_slot *relations; /* By number; a fork's id is its relation's * 4 + fork. */
    size_t relation_capacity;
    uint32_t relation_end, first_free_relation, relation_count;
    tide_pool_stats counts;
    struct read_stream streams[READ_STREAMS];
    struct background_writer writer;

    pthread_mutex_t checkpoint_lock;
    /* Shared by each create, extend, truncate and drop, from before its hook until its files are
     * right. A checkpoint takes it exclusively to wait those out. */
    pthread_rwlock_t gate;
    /* Held to bring a relation into the table, chosen by its id. */
    struct lock catalog_locks[CATALOG_LOCKS];
    struct relation_table relation_table;

    struct storage storage;
    struct hit_counter hits;
};

static inline size_t page_size(const tide_pool *pool)
{
    return (size_t)1 << pool->page_shift;
}

static inline struct frame *frame_at(const tide_pool *pool, size_t index)
{
    return frame_in(pool->frames, index);
}

static inline uint32_t index_of(const tide_pool *pool, const struct frame *frame)
{
    return (uint32_t)shuffled((size_t)(frame - pool->frames));
}

static inline void *frame_page(const tide_pool *pool, size_t index)
{
    return pool->pages + (index << pool->page_shift);
}

static inline bool is_inherited(const tide_pool *pool)
{
    ASSERT_OPEN(pool);
    return pool->process_generation != tp_process_generation;
}

/* Every call that might lock or do I/O starts with this. */
static inline int check_process(const tide_pool *pool)
{
    if (LIKELY(!is_inherited(pool)))
        return 0;
    return tide_fail(-ECHILD, "the pool on %s belongs to the parent process",
                     pool->storage.directory.root);
}

/* No frame from here on has held a page. */
static inline uint32_t frames_ever_used(tide_pool *pool)
{
    lock_acquire(&pool->lock);
    uint32_t high_water = pool->free.high_water;
    lock_release(&pool->lock);
    return high_water;
}

/* The halves of closing. Between them the pool does nothing, but still locks its directory. */
int tp_pool_stop(tide_pool *pool, bool should_checkpoint);
void tp_pool_shut_down(tide_pool *pool, bool is_checkpointed);

/* Takes the gate to change a relation's files, unless that is not allowed. */
int tp_gate_enter(tide_pool *pool);

/* Returns `error`. */
static inline int gate_leave(tide_pool *pool, int error)
{
    pthread_rwlock_unlock(&pool->gate);
    return error;
}

static inline int hook_result(int result, const char *hook)
{
    return result ? tp_fail_within(result < 0 ? result : -EIO, "the log's %s hook failed", hook)
                  : 0;
}

/* Runs a log hook, if there is one, with the arguments that follow its context. */
#define CALL_HOOK(pool, hook, ...)                                                                 \
    ((pool)->log.hook ? (tp_clear_error(),                                                         \
                         hook_result((pool)->log.hook((pool)->log.context, ##__VA_ARGS__), #hook)) \
                      : 0)

#endif
