/* A crash-safe store: a directory opened as a pool of slotted pages with a write-ahead log.
 *
 * Use the store's pool as any other, but change pages only through a tide_change:
 *
 *     tide_change *change;
 *     tide_change_begin(store, &change);
 *     tide_change_get(change, rel, TIDE_FORK_MAIN, block, &page);      for each page
 *     tide_page_add(page, ...);                                        edit them in place
 *     tide_change_commit(change, 0, NULL);                             or tide_change_abandon()
 *
 * After a crash, opening the store brings back a prefix of the log that holds every durable commit,
 * and each change wholly or not at all. The pool's creates, extends, truncates and drops are logged
 * too. A truncate or drop is durable when it returns; a create or extend, with the next commit.
 *
 * If the log cannot be written or synced, every later change, flush and checkpoint fails with that
 * error. Abandon the store and open it again.
 *
 * Every call is thread-safe, except that closing a store must be its last use, and that one thread
 * at a time may use a change. */
#ifndef TIDEPOOL_STORE_H
#define TIDEPOOL_STORE_H

#include <tidepool/page.h>
#include <tidepool/replay.h>

TIDE_BEGIN_API

typedef struct tide_store tide_store;
typedef struct tide_change tide_change;

/* ---- Opening and closing ---- */

typedef struct {
    size_t size; /* Of this struct; TIDE_STORE_OPTIONS_INIT sets it. */
    /* NULL means the defaults. The store sets the owner, format and log hooks itself, and refuses
     * read_only and other page sizes. `io` and `no_sync` apply to the log too. */
    const tide_pool_options *pool;
    /* Your own kinds of record; copied. Recovery needs each one that the log holds. */
    const tide_record_type *record_types;
    size_t record_type_count;

    /* A checkpoint starts in the background after this much log, or this long after the last one
     * if anything was logged. 0 turns either off. */
    uint64_t checkpoint_log_bytes;
    uint32_t checkpoint_interval_ms;
    /* The log is flushed in the background this often, and after each megabyte. 0: only then. */
    uint32_t flush_interval_ms;
    /* A power of two from 1 MiB to 1 GiB. 0: the directory's, or 16 MiB in a new one. */
    uint32_t log_segment_bytes;
    uint32_t recovery_threads; /* Also for a base copy. 0: one for each usable core. */
    /* A standby that falls further behind than this loses its log. 0: no limit. */
    uint64_t max_standby_log_bytes;
} tide_store_options;

/* clang-format off */
#define TIDE_STORE_OPTIONS_INIT                                                                    \
    {sizeof(tide_store_options), NULL, NULL, 0, 512U << 20, 300000, 200, 0, 0, 0}
/* clang-format on */

/* Opens a store, making it if the directory is absent or empty, and recovering it if it crashed.
 * NULL options mean the defaults. Fails as tide_pool_open() does, and with -EINVAL (the directory
 * is a standby, or no store), -ENOTSUP (another format version, or a record whose type is not
 * among the options) or -EBADMSG (damage, such as a log that ends below its durable point). */
int tide_store_open(const char *dir, const tide_store_options *options, tide_store **out);

/* Checkpoints, then frees the store and its pool. NULL is allowed. End every change first.
 * On failure the store stays open with nothing lost, as with tide_pool_close(). */
int tide_store_close(tide_store *store);

/* Closes as a crash would: what is not yet durable may be lost.
 * Fails only with -EBUSY, while a page is held. */
int tide_store_abandon(tide_store *store);

/* The store closes it. tide_pool_checkpoint() on it is a checkpoint of the store: it bounds the
 * next recovery and recycles old log. A page that is dirtied outside a change is not crash-safe. */
tide_pool *tide_store_pool(tide_store *store);

/* ---- Changes ---- */

#define TIDE_CHANGE_MAX_PAGES 32
#define TIDE_MAX_RECORD_DATA  (1U << 20) /* Bytes in a record of your own. */

/* Each successful begin pairs with one commit or abandon. */
int tide_change_begin(tide_store *store, tide_change **out);

/* Latches a block exclusively until the change ends, and gives its page to edit in place. A block
 * that the change already has gives the same page. Take latches in an order that cannot deadlock,
 * and keep `rel` open meanwhile. On failure the change is as it was: this fails as tide_buf_get()
 * does, or with -E2BIG past TIDE_CHANGE_MAX_PAGES. */
int tide_change_get(tide_change *change, tide_rel *rel, tide_fork fork, uint32_t block,
                    void **page);

/* Adds a page that you have latched exclusively, before you edit it. It stays yours: keep `buf`
 * where it is and held until the change ends, then release it. Adding it again does nothing. */
int tide_change_add(tide_change *change, tide_buf *buf);

/* Return without waiting for the log. Other threads can then see a change that a crash would take
 * back, along with all that was logged after it. tide_store_flush() makes it durable. */
#define TIDE_COMMIT_NO_WAIT 1U

/* Logs what differs in the pages, marks them dirty, waits until the log is durable, and only then
 * lets the pages go: no other thread sees a change that a crash could take back. `lsn` may be NULL.
 *
 * Each page must have a sound slotted header. Its free gap, from `lower` to `upper`, is not kept.
 *
 * It ends the change whatever happens, and on failure undoes the edits: -ESTALE (a page was
 * truncated or dropped), -EINVAL (a bad header), -ENOMEM, or the log's error. Only after the last
 * might recovery bring the change back. */
int tide_change_commit(tide_change *change, unsigned flags, tide_lsn *lsn);

/* Commits the change as a record of your own. Do not edit the pages: this calls the type's apply()
 * on each, as recovery will, and block ids count from 0 in the order that pages joined the change.
 * `info` is a multiple of 0x10. The record's LSNs are 0 in these calls.
 * Fails as above, with -EINVAL (no such type), -EMSGSIZE, or with apply()'s error. */
int tide_change_commit_record(tide_change *change, uint8_t manager, uint8_t info, const void *data,
                              size_t bytes, unsigned flags, tide_lsn *lsn);

/* Undoes the edits, and ends the change. NULL is allowed. */
void tide_change_abandon(tide_change *change);

/* ---- The log ---- */

/* Logs a record of your own that changes no page, as a commit with these flags would.
 * Only recovery calls apply() for it, and only if no checkpoint has passed it. */
int tide_store_append(tide_store *store, uint8_t manager, uint8_t info, const void *data,
                      size_t bytes, unsigned flags, tide_lsn *lsn);

#define TIDE_LSN_ALL UINT64_MAX /* All that has been logged so far. */

/* Waits until the log is durable up to `lsn`. Threads that wait together share one sync. */
int tide_store_flush(tide_store *store, tide_lsn lsn);

typedef struct {
    tide_lsn end_lsn;     /* Where the last record ends. */
    tide_lsn durable_lsn; /* How far the log is synced. */
    tide_lsn redo_lsn;    /* Where recovery would start. */
    uint64_t system_id;
    uint32_t timeline;
    /* 0, or why the last background checkpoint failed. It is tried again after the next interval
     * or volume of log. */
    int checkpoint_error;

    /* Counts since the store was opened. */
    uint64_t recovered_bytes; /* Of log, replayed after a crash. */
    uint64_t records;
    uint64_t page_images;
    uint64_t flushes; /* Syncs that threads waited for, however many shared each. */
    uint64_t checkpoints;
    uint64_t spare_[6];
} tide_store_stats;

void tide_store_get_stats(tide_store *store, tide_store_stats *out);

TIDE_END_API

#endif
