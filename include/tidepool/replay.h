/* Replay: applies a crashed directory's log to its files, through a pool.
 *
 * The directory is PostgreSQL 18's or a store's. Replay runs from its last checkpoint to the end of
 * its log, and writes all pages out. The control file and the log stay as they are, so replay can
 * be killed or repeated, and the directory's owner will recover it again when it starts. */
#ifndef TIDEPOOL_REPLAY_H
#define TIDEPOOL_REPLAY_H

#include <tidepool/wal.h>

TIDE_BEGIN_API

/* An embedder's own records: all those of one resource manager. */
typedef struct {
    uint8_t manager; /* From TIDE_WAL_FIRST_CUSTOM to TIDE_WAL_LAST_CUSTOM. */
    void *context;
    /* Makes the record's change to one of its blocks, whose page is `page`, and reads no other
     * page. It returns 0 or tide_fail(), and must not call the pool.
     *
     * Replay calls it on any thread, in log order for each page and in no order between pages.
     * Replay restores images, passes over a page whose LSN shows that it has the change, zeroes the
     * page for TIDE_BLOCK_WILL_INIT, and stamps the LSN. A record without blocks is shown once, in
     * log order among such records, with `block` and `page` NULL. */
    int (*apply)(void *context, const tide_wal_record *record, const tide_wal_block *block,
                 void *page);
} tide_record_type;

typedef enum {
    TIDE_REPLAY_COPYING,  /* To the output directory. */
    TIDE_REPLAY_APPLYING, /* The total is an estimate: a log's end is known only on reaching it. */
    TIDE_REPLAY_WRITING,
} tide_replay_phase;

typedef struct {
    size_t size; /* Of this struct; TIDE_REPLAY_OPTIONS_INIT sets it. */
    /* Copies the directory here, following links, and replays the copy. It must be absent or empty.
     * NULL replays in place, which only the directory's owner may do. */
    const char *output;
    /* Replay takes the size, drop settings, I/O and no_sync from these; NULL means the defaults.
     * Memory is the pool and two batches, however long the log. */
    const tide_pool_options *pool;
    /* Changes are grouped by page in batches this large. 0: 32 MiB, growing to a sixteenth of the
     * pool, and at most 256 MiB, if the changes are spread thinly over many pages. */
    size_t batch_bytes;
    uint32_t threads; /* 0: one for each core that the process may use. */
    const tide_record_type *record_types;
    size_t record_type_count;

    /* The callbacks may be NULL. */
    void *context;
    /* Runs on the calling thread. A negative errno stops replay, and is returned from it. */
    int (*progress)(void *context, tide_replay_phase phase, uint64_t done_bytes,
                    uint64_t total_bytes);
    /* Stands in for tide_page_compact() after a prune, on any thread. */
    int (*compact)(void *context, void *page);
} tide_replay_options;

/* clang-format off */
#define TIDE_REPLAY_OPTIONS_INIT                                                                   \
    {sizeof(tide_replay_options), NULL, NULL, 0, 0, NULL, 0, NULL, NULL, NULL}
/* clang-format on */

#define TIDE_REPLAY_MAX_THREADS 256

typedef struct {
    uint8_t manager, info; /* For tide_wal_kind_name(). */
    uint64_t records;
    uint64_t bytes;
    /* Spent changing pages, summed over threads. It is scaled up from a sample. */
    uint64_t apply_ns;
} tide_replay_kind;

typedef struct {
    tide_lsn start_lsn;
    tide_wal_end end; /* Where replay stopped, and why. */
    uint32_t threads;
    uint64_t records;
    uint64_t changes;           /* One for each page that a record changes. */
    uint64_t changes_discarded; /* Never made, because a truncate or drop soon removed the page. */
    uint64_t copy_ns, apply_ns, write_ns; /* Each phase, by the clock. */
    const tide_replay_kind *kinds;        /* Those that the log has, by manager and info. */
    size_t kind_count;
    tide_pool_stats pool;
} tide_replay_report;

/* Replays a directory. NULL options mean the defaults, and `report` may be NULL.
 *
 * These refusals change nothing: -ENOTSUP (another major version, a standby or a base backup),
 * -EBUSY (a server or a pool has it open), -EPERM (in place, and not as its owner), -ENOTEMPTY (the
 * output), or -ENOENT (it is no such directory).
 *
 * Later, it fails with -ENOTSUP at a record that it cannot apply, having written out all before it;
 * with -EBADMSG for damage, or a log that ends too soon; or with an I/O error. The directory can
 * then still be recovered. */
int tide_replay(const char *dir, const tide_replay_options *options, tide_replay_report **report);

/* NULL is allowed. */
void tide_replay_report_free(tide_replay_report *report);

TIDE_END_API

#endif
