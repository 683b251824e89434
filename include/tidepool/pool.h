/* The buffer pool: pages of relations, cached in frames that all threads of a process share.
 *
 * A pool owns a directory of relations. A relation has four forks, each an array of blocks kept
 * in segment files under PostgreSQL's names. To use a block, get it with a latch, and release it.
 * A change is durable after the next checkpoint. By default every byte of a page is yours; a page
 * format adds checksums, and log hooks add write-ahead order.
 *
 * Every call is thread-safe, except that closing a pool must be its last use. In the child of a
 * fork(), an inherited pool does no I/O: calls fail with -ECHILD.
 *
 * If a sync fails, or a file cannot be cut or removed, the files can no longer be trusted to match
 * the pool. From then on checkpoints, flushes and changes of size fail with that error, until the
 * directory is opened again. */
#ifndef TIDEPOOL_POOL_H
#define TIDEPOOL_POOL_H

#include <tidepool/io.h>

TIDE_BEGIN_API

typedef struct tide_pool tide_pool;
typedef struct tide_rel tide_rel;

/* ---- Names of things ---- */

#define TIDE_DEFAULT_TABLESPACE 1663U /* Relation {1663, 5, 7} is the file base/5/7. */
#define TIDE_GLOBAL_TABLESPACE  1664U /* Relation {1664, 0, 7} is the file global/7. */

typedef struct {
    uint32_t tablespace, database, number;
} tide_relid;

typedef enum {
    TIDE_FORK_MAIN,
    TIDE_FORK_FSM,
    TIDE_FORK_VM,
    TIDE_FORK_INIT,
} tide_fork;

#define TIDE_FORK_COUNT 4
#define TIDE_MAX_BLOCKS UINT32_MAX /* In a fork; so the last block is one less. */

typedef struct {
    tide_relid rel;
    tide_fork fork;
    uint32_t block;
} tide_page_id;

/* A fork's blocks from first_block to its end. */
typedef struct {
    tide_rel *rel;
    tide_fork fork;
    uint32_t first_block;
} tide_tail;

/* ---- Your page format and your log ---- */

/* Any function may be NULL. They run on any thread, and must not call the pool. */
typedef struct {
    /* Recorded in a new directory; opening it for writing with another name is refused.
     * Up to 31 letters, digits, '-' or '_'. */
    const char *name;
    void *context;
    /* Checks a page just read: 0, or tide_fail(-EBADMSG, why). A page of zeros is valid whatever
     * this says, because new blocks are zeros. */
    int (*verify)(void *context, const void *page, const tide_page_id *id);
    /* Finishes a private copy of the page, just before that copy is written. */
    void (*seal)(void *context, void *page, const tide_page_id *id);
    /* How far the log must be flushed before the page is written. Without it, all the way. */
    uint64_t (*lsn)(void *context, const void *page);
    uint32_t page_size; /* The only size that it suits, or 0 for any. */
} tide_page_format;

/* Any hook may be NULL. They run on any thread, may call tide_rel_id() but nothing else of the
 * pool, and must not wait for a page's latch. An error cancels the operation and is returned from
 * it; a log that may hold the cancelled record all the same must fail every later call too.
 *
 * One relation's create, extend, truncate and drop hooks run in the order in which they take
 * effect. Each such operation lies wholly before or wholly after checkpoint_begin. */
typedef struct {
    void *context;
    /* Makes the log durable up to `lsn`, before a page with that LSN is written. */
    int (*flush)(void *context, uint64_t lsn);
    /* A fork's file was made, or a fork grew to `nblocks`. No thread has seen the result yet. */
    int (*create)(void *context, tide_relid rel, tide_fork fork);
    int (*extend)(void *context, tide_relid rel, tide_fork fork, uint32_t nblocks);
    /* Pages are about to be lost, so the record must be durable on return.
     * tide_buf_is_current() is already false for them. */
    int (*truncate)(void *context, const tide_tail *tails, size_t count);
    int (*drop)(void *context, tide_rel *const *rels, size_t count);
    int (*drop_database)(void *context, uint32_t tablespace, uint32_t database);
    /* Note the log's end here: once checkpoint_end runs, recovery may start from that position. */
    int (*checkpoint_begin)(void *context);
    int (*checkpoint_end)(void *context);
} tide_log_hooks;

/* ---- Opening and closing ---- */

/* Whose rules a directory's files follow. */
typedef enum {
    TIDE_OWNER_POOL,
    TIDE_OWNER_STORE,
    TIDE_OWNER_POSTGRES,
} tide_owner;

/* How a truncate or drop finds its pages. An unknown size always means a scan. */
typedef enum {
    TIDE_DROP_AUTO,   /* Look up fewer than frames / drop_divisor blocks; otherwise scan. */
    TIDE_DROP_LOOKUP, /* Look up each block. */
    TIDE_DROP_SCAN,   /* Visit every frame, even after the last page was found. */
} tide_drop_path;

#define TIDE_DEFAULT_DROP_DIVISOR 32
#define TIDE_MAX_FRAMES           (1U << 29)

typedef struct {
    size_t size;           /* Of this struct; TIDE_POOL_OPTIONS_INIT sets it. */
    size_t frames;         /* Pages that the pool holds. */
    uint32_t page_size;    /* A power of two from 4 to 64 KiB. Must match the directory. */
    uint32_t drop_divisor; /* See tide_drop_path. */
    tide_drop_path drop_path;
    uint32_t segment_blocks; /* Blocks in a file. 0: the directory's, or 1 GiB in a new one. */
    uint32_t max_open_files; /* 0: half of the process's limit, up to 4,096. */
    /* A directory with another owner opens read-only. Name that owner here only if you keep its
     * rules, as replay and the store do. A new directory records it. */
    tide_owner owner;
    tide_io_method io_method; /* Used when `io` is NULL. */
    bool read_only;    /* Create and change nothing. Read-only pools can share a directory. */
    bool direct_io;    /* Bypass the kernel's cache. */
    bool no_sync;      /* Never sync: a power cut may lose or damage anything. */
    bool sparse_files; /* Extend without reserving disk space; writes may then lack it. */
    bool overcommit;   /* Allow more frames than fit in the memory available. */
    bool no_background_writer;
    bool no_read_ahead;
    const tide_io *io;              /* These three are copied; their contexts must outlive */
    const tide_page_format *format; /* the pool. */
    const tide_log_hooks *log;
} tide_pool_options;

/* clang-format off */
#define TIDE_POOL_OPTIONS_INIT                                                                     \
    {sizeof(tide_pool_options), 16384, 8192, TIDE_DEFAULT_DROP_DIVISOR, TIDE_DROP_AUTO, 0, 0,      \
     TIDE_OWNER_POOL, TIDE_IO_AUTO, false, false, false, false, false, false, false,               \
     NULL, NULL, NULL}
/* clang-format on */

/* Opens a directory, making it if it is absent and the pool is not read-only. NULL options mean
 * the defaults. Fails with -EBUSY (another pool or a PostgreSQL server has it open), -EINVAL (a
 * bad option, or one that the directory contradicts), -ENOTSUP (another format version) or
 * -ENOMEM (more than the memory available). */
int tide_pool_open(const char *dir, const tide_pool_options *options, tide_pool **out);

/* Checkpoints, then frees the pool and any relation handles still open. NULL is allowed.
 * On failure the pool stays open with nothing lost: -EBUSY while a page is held, or the
 * checkpoint's error. Mend the cause and close again, or abandon the pool. */
int tide_pool_close(tide_pool *pool);

/* Closes without a checkpoint, as a crash would: dirty pages are lost.
 * Fails only with -EBUSY, while a page is held. */
int tide_pool_abandon(tide_pool *pool);

/* Writes dirty pages in file order, and syncs. It covers
 *   - each change made under an exclusive latch that was taken before the checkpoint began, and
 *   - each create, extend, truncate and drop that returned, or ran its hook, before then.
 * Later changes may or may not be included. A page is always written whole, as it stood between
 * two exclusive latches. The call waits for those latches, so the caller must hold none.
 * Checkpoints run one at a time. In a read-only pool they do nothing. */
int tide_pool_checkpoint(tide_pool *pool);

/* True if the options asked for that, or the directory has another owner. */
bool tide_pool_is_read_only(const tide_pool *pool);

/* These take effect from the next drop. The divisor must be at least 1. */
int tide_pool_set_drop_divisor(tide_pool *pool, uint32_t divisor);
int tide_pool_set_drop_path(tide_pool *pool, tide_drop_path path);

/* What a directory says about itself. */
typedef struct {
    tide_owner owner;
    uint32_t page_size;
    uint32_t segment_blocks;
    /* Its name, or empty. PostgreSQL's is "slotted", or without checksums "slotted-unchecked". */
    char page_format[32];
    bool is_clean; /* Its last writer shut down in good order, with everything synced. */
} tide_directory_info;

/* Reads that without opening a pool. `io` may be NULL. Gives -ENOENT if it says nothing. */
int tide_directory_inspect(const char *dir, const tide_io *io, tide_directory_info *out);

/* ---- Relations ---- */

/* A relation exists while any fork has a file. Threads may share a handle, and each successful
 * create, open or ensure pairs with one close. After a drop a handle gives -ESTALE, even if the
 * relation is made again. */

/* Makes a relation with an empty main fork, or fails with -EEXIST. */
int tide_rel_create(tide_pool *pool, tide_relid id, tide_rel **out);
/* Fails with -ENOENT. */
int tide_rel_open(tide_pool *pool, tide_relid id, tide_rel **out);
/* For redo: opens a relation, first making the file of `fork` if that is absent. */
int tide_rel_ensure(tide_pool *pool, tide_relid id, tide_fork fork, tide_rel **out);
/* NULL is allowed. Pages that are held stay valid. */
void tide_rel_close(tide_rel *rel);

tide_relid tide_rel_id(const tide_rel *rel);

/* The fork's size, which is cached. An absent fork has size 0. */
int tide_rel_nblocks(tide_rel *rel, tide_fork fork, uint32_t *out);

/* Stops trusting the cached sizes, for files that grew behind the pool's back. They are measured
 * again when next needed, and until then a drop scans. Measuring never lowers a size. */
void tide_rel_forget_sizes(tide_rel *rel);

/* Adds blocks of zeros, making the fork if it is absent. `first` may be NULL.
 * Fails with -EFBIG past TIDE_MAX_BLOCKS. On any failure the size is unchanged; if the disk also
 * refuses to take the blocks back, the pool must be opened again, and may then have them. */
int tide_rel_extend(tide_rel *rel, tide_fork fork, uint32_t count, uint32_t *first);

/* Grows a fork to `nblocks`, unless it is already that long. */
int tide_rel_extend_to(tide_rel *rel, tide_fork fork, uint32_t nblocks);

/* A checkpoint of this relation alone, without the checkpoint hooks. */
int tide_rel_flush(tide_rel *rel);

/* Writes the path of the file that holds a block, relative to the directory, as snprintf does. */
int tide_pool_block_path(const tide_pool *pool, const tide_page_id *id, char *out, size_t size);

/* Visits each relation in the directory, in order of id. The visitor may call the pool.
 * A nonzero result ends the walk and is returned from it. */
int tide_pool_list_relations(tide_pool *pool, int (*visit)(void *argument, tide_relid id),
                             void *argument);

/* ---- Truncate and drop ---- */

/* These need no outside lock. They wait for I/O in flight but never for a page's holders, and
 * never write the pages that they discard. A held page is detached: it stays readable until it is
 * released, dirtying it does nothing, and relatching it gives -ESTALE.
 * Each call finds all its pages in one pass, and its relations must belong to one pool. */

/* Cuts the tails from the pool and the files. A tail that starts past the end is left alone. */
int tide_rel_truncate(const tide_tail *tails, size_t count);

/* Removes relations from the pool and the directory. The handles must still be closed. */
int tide_rel_drop(tide_rel *const *rels, size_t count);

/* Likewise for all that a database has in a tablespace, and its folder with any other files. */
int tide_database_drop(tide_pool *pool, uint32_t tablespace, uint32_t database);

#define TIDE_DROP_DIRTY 1U

/* Discards buffers only. Dirty or held pages stay, and the call then gives -EBUSY after it has
 * dropped the rest, unless flags has TIDE_DROP_DIRTY. */
int tide_drop_buffers(const tide_tail *tails, size_t count, unsigned flags);

/* ---- Pages ---- */

/* One mode, with any of the modifiers. Every mode pins the page, which keeps it in its frame.
 * Latches are not recursive, and a waiting writer does not hold back new readers. */
typedef unsigned tide_latch;

#define TIDE_LATCH_PIN       0U /* Others may change the page meanwhile. */
#define TIDE_LATCH_SHARED    1U /* To read. */
#define TIDE_LATCH_EXCLUSIVE 2U /* To change. */
#define TIDE_LATCH_CLEANUP   3U /* Exclusive, granted when no one else has the page pinned. */

/* Fail with -EAGAIN rather than wait for another holder. A miss still reads the page. */
#define TIDE_LATCH_NO_WAIT 4U
/* With an exclusive mode: the caller will write every byte, so an absent page is not read and
 * starts as zeros. If it is released without being marked dirty, the block stays as it was. */
#define TIDE_LATCH_OVERWRITE 8U
/* For redo: a block past the end extends the fork. */
#define TIDE_LATCH_EXTEND 16U

/* A held page. It lives on the caller's stack, and may be moved or passed to another thread. */
typedef struct {
    void *page; /* Aligned to 4 KiB. NULL once released. */
    uint32_t block;
    /* The rest is the pool's. */
    uint32_t latch_;
    uint64_t hold_;
    void *frame_;
    void *fork_;
    tide_pool *pool_;
    uintptr_t spare_[2];
} tide_buf;

/* Latches a block, reading it if absent. out->page is valid until tide_buf_release(), and NULL on
 * failure: -ERANGE (past the end), -ESTALE (dropped), -ENOBUFS (every frame is pinned), -EBADMSG
 * (the format rejects it), -EROFS (an exclusive mode in a read-only pool), -EOVERFLOW (the page
 * already has 2,047 pins, or 2,048 shared latches), or an I/O error. */
int tide_buf_get(tide_rel *rel, tide_fork fork, uint32_t block, tide_latch latch, tide_buf *out);

/* Gets several blocks, overlapping their cache misses and their reads, and latching them in the
 * order given. On failure none is held. A block named twice in an exclusive mode is -EDEADLK. */
int tide_buf_get_many(tide_rel *rel, tide_fork fork, const uint32_t *blocks, size_t count,
                      tide_latch latch, tide_buf *out);

/* Reads in those of the blocks that are absent, overlapping the reads, and holds none. It is a
 * hint: it passes over any block that it cannot read, and a later get reports why. */
void tide_buf_preload(tide_rel *rel, tide_fork fork, const uint32_t *blocks, size_t count);

/* Gives up the page's latch, keeps the pin, and takes another latch; others may come between.
 * On failure the page is only pinned: -EAGAIN, -ESTALE (detached), -EROFS, or -EDEADLK (another
 * pin's holder already waits for the cleanup latch). An overwrite must be marked dirty first:
 * otherwise this gives -EINVAL and does nothing. */
int tide_buf_relatch(tide_buf *buf, tide_latch latch);

/* Says that the page changed. Call it at any time while the exclusive latch is held. */
void tide_buf_mark_dirty(tide_buf *buf);

/* False once a truncate or drop has claimed the page; its relation's handle must be open.
 * A log uses this to keep changes from following the record that removes their page: test it and
 * append under a lock that the truncate and drop hooks also take. */
bool tide_buf_is_current(const tide_buf *buf);

/* Which page this is; its relation's handle must be open. */
tide_page_id tide_buf_id(const tide_buf *buf);

/* The mode that is held, without modifiers. */
tide_latch tide_buf_latch(const tide_buf *buf);

/* Does nothing to a tide_buf that is already released, or whose get failed. */
void tide_buf_release(tide_buf *buf);

/* An optimistic read: it holds nothing and writes no shared memory, so it does not count as a use
 * for eviction either. The page may change or be replaced at any moment. Keep every read inside
 * the page, and trust what was read only if tide_peek_is_valid() is true afterwards. */
typedef struct {
    const void *page;
    /* The rest is the pool's. */
    const void *frame_;
    uint64_t version_;
    uintptr_t spare_;
} tide_peek;

/* Starts one, after reading an absent page or waiting out an exclusive latch. Fails as a get. */
int tide_buf_peek(tide_rel *rel, tide_fork fork, uint32_t block, tide_peek *out);
bool tide_peek_is_valid(const tide_peek *peek);

/* ---- Looking inside ---- */

typedef struct {
    uint64_t frames;
    uint64_t resident;       /* Frames that hold a page now. */
    uint64_t metadata_bytes; /* The pool's own memory, beside its pages. */
    uint64_t relations;      /* Those that the pool keeps in memory now. */
    uint64_t open_files;

    /* Counts since the pool was opened. */
    uint64_t hits;   /* Gets and peeks that found their page, perhaps read ahead. */
    uint64_t misses; /* Those that did not. */
    uint64_t evictions;
    uint64_t reads;  /* Pages. */
    uint64_t writes; /* Pages. */
    uint64_t checkpoints;
    uint64_t drops_by_lookup; /* Calls. */
    uint64_t drops_by_scan;
    uint64_t frames_visited; /* By drops: frames scanned, plus blocks looked up. */
    uint64_t pages_dropped;
    uint64_t spare_[9];
} tide_pool_stats;

void tide_pool_get_stats(tide_pool *pool, tide_pool_stats *out);

/* The bytes that a pool with these options takes when full, its own memory included. */
uint64_t tide_pool_memory_needed(const tide_pool_options *options);

typedef struct {
    tide_page_id id;
    uint32_t frame;
    uint32_t holders;
    bool is_dirty;
} tide_resident_page;

/* Visits the resident pages in frame order, each as it stood at some moment of the call.
 * The visitor may call the pool. A nonzero result ends the walk and is returned from it. */
int tide_pool_list_resident(tide_pool *pool,
                            int (*visit)(void *argument, const tide_resident_page *page),
                            void *argument);

TIDE_END_API

#endif
