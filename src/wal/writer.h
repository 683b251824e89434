/* Appends records to a log, and makes them durable.
 *
 * Threads put their records into a ring that mirrors the log's pages: see append.h. One thread at a
 * time has the turn to flush, and its sync serves all who wait. Meanwhile another may write out
 * later records. These rules make a crash recoverable:
 *
 * 1. A segment is synced before the next is written, and is durably named before it is written.
 * 2. Writing a page again changes none of its records, so a torn write harms none.
 * 3. The first failure is kept, and from then on nothing is appended, written or synced.
 *
 * Locks are taken in the order of their fields below. */
#ifndef TIDEPOOL_WAL_WRITER_H
#define TIDEPOOL_WAL_WRITER_H

#include "base/error.h"
#include "base/wait.h"
#include "base/worker.h"
#include "wal/append_lock.h"
#include "wal/segments.h"

#define WAL_RING_BYTES    (16U << 20)
#define WAL_BACKLOG_BYTES (1U << 20) /* The drainer is woken after each of these. */
/* What the writer takes: a part of the ring, so that making room always succeeds. */
#define WAL_MAX_APPEND_BYTES (WAL_RING_BYTES / 4)

/* What the last flush tells the next about who will join it. */
struct wal_group {
    uint32_t expected_arrivals;
    uint32_t flushes_without_waiting; /* After a wait that no one came to. */
    uint64_t deadline_ns;
};

struct wal_writer {
    /* The ring's bytes below end_lsn never change, apart from their pages' stamps. */
    uint8_t ring[WAL_RING_BYTES];

    /* Guarded by append_lock. */
    struct append_lock append_lock;
    _Atomic tide_lsn end_lsn; /* Released once the record is in the ring. */
    tide_lsn last_lsn;        /* Where the last record starts. */
    tide_lsn check_lsn;       /* Appending past here looks at room and at the backlog. */
    uint64_t records;

    /* Set at the start, or with append_lock, write_lock and segments_lock all held. */
    _Alignas(CACHE_LINE) uint32_t timeline;
    _Atomic bool is_sound; /* False after a failure, and in the child of a fork(). */

    /* Odd while a thread has the turn. A futex, on which `waiters` threads sleep. */
    _Alignas(CACHE_LINE) _Atomic uint32_t turns;
    _Atomic uint32_t waiters;
    _Atomic uint32_t arrivals; /* Threads that asked for a flush since the last one began. */
    /* Changed only with the turn. */
    _Atomic tide_lsn durable_lsn; /* The end of a record. */
    _Atomic uint64_t flushes;
    struct wal_group group;

    /* Changed only under write_lock. */
    _Alignas(CACHE_LINE) struct lock write_lock;
    _Atomic tide_lsn written_lsn; /* The end of a record. */
    _Atomic bool should_fill_segments;
    uint64_t flushes_before_file;
    _Alignas(CACHE_LINE) uint8_t last_page[WAL_PAGE_BYTES];

    /* Held through a sync, until its failure is kept. These change only with write_lock too. */
    struct lock sync_lock;
    int file; /* -1, or the open segment. */
    uint64_t file_segment;
    char file_path[PATH_MAX];

    struct lock segments_lock; /* Held to give a segment its name. */
    struct lock failure_lock;
    struct failure failure; /* Guarded by failure_lock. */

    struct wal_folder folder;
    struct worker drainer; /* Writes out a backlog, and makes the next segment ahead of need. */
    struct worker flusher; /* Syncs behind the drainer, and at intervals. */
};

struct wal_position {
    tide_lsn last_lsn; /* Where the last record starts; 0 if there is none. */
    tide_lsn end_lsn;
};

/* Goes on with a log that is durable up to `end`, and has nothing after it. */
int tp_wal_writer_open(const struct wal_folder *folder, uint32_t timeline, struct wal_position end,
                       uint32_t flush_interval_ms, struct wal_writer **out);
/* Writes nothing more. NULL is allowed. */
void tp_wal_writer_close(struct wal_writer *writer);

/* Fails the log for good with this thread's last error, unless `code` is 0. Returns `code`. */
int tp_wal_writer_fail(struct wal_writer *writer, int code);
/* Fails as the log did. */
int tp_wal_writer_failure(struct wal_writer *writer) __attribute__((cold));

static inline int wal_writer_check(struct wal_writer *writer)
{
    bool is_sound = atomic_load_explicit(&writer->is_sound, memory_order_relaxed);
    return LIKELY(is_sound) ? 0 : tp_wal_writer_failure(writer);
}

/* Writes out all that has been appended, unless the log is already written up to `lsn`. */
int tp_wal_write(struct wal_writer *writer, tide_lsn lsn);
/* Writes out and syncs all that has been appended. Only for flush.c, with the turn. */
int tp_wal_write_and_sync(struct wal_writer *writer);
/* Waits until the log is durable up to `lsn`, or to its end if that comes first. */
int tp_wal_flush(struct wal_writer *writer, tide_lsn lsn);

/* Later records belong to this timeline, and the current segment takes its name at the next write.
 * The log must be wholly durable. */
void tp_wal_switch_timeline(struct wal_writer *writer, uint32_t timeline);

/* Gives up the segments before the one that holds `lsn`, keeping `spare_bytes` of them to reuse. */
int tp_wal_release_before(struct wal_writer *writer, tide_lsn lsn, uint64_t spare_bytes);

static inline uint8_t *wal_ring_at(struct wal_writer *writer, tide_lsn lsn)
{
    return writer->ring + lsn % WAL_RING_BYTES;
}

#endif
