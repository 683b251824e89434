/* Appends records to a log, and makes them durable.
 *
 * Threads encode and checksum their records on their own, then copy them under one short lock into
 * a ring that mirrors the log's pages. One thread at a time has the turn to write the ring out, and
 * its sync serves all who wait. These rules make a crash recoverable:
 *
 * 1. A segment is synced before the next is written, and is durably named before it is written.
 * 2. Writing a page again changes none of its records, so a torn write harms none.
 * 3. The first failure is kept, and from then on nothing is appended, written or synced. */
#ifndef TIDEPOOL_WAL_WRITER_H
#define TIDEPOOL_WAL_WRITER_H

#include "base/error.h"
#include "base/wait.h"
#include "base/worker.h"
#include "wal/segments.h"

#define WAL_RING_BYTES    (16U << 20)
#define WAL_BACKLOG_BYTES (1U << 20) /* The drainer is woken after each of these. */
/* What the writer takes: a part of the ring, so that making room always succeeds. */
#define WAL_MAX_APPEND_BYTES (WAL_RING_BYTES / 4)

struct wal_writer {
    /* The ring's bytes below end_lsn never change, apart from their pages' stamps. */
    uint8_t ring[WAL_RING_BYTES];

    /* Guarded by append_lock. */
    struct lock append_lock;
    _Atomic tide_lsn end_lsn; /* Released once the record is in the ring. */
    tide_lsn last_lsn;        /* Where the last record starts. */
    tide_lsn check_lsn;       /* Appending past here looks at room and at the backlog. */
    uint64_t records;

    /* Set at the start, or with append_lock, the turn and segments_lock all held. */
    _Alignas(CACHE_LINE) uint32_t timeline;
    _Atomic bool is_sound; /* False after a failure, and in the child of a fork(). */

    /* Odd while a thread has the turn. A futex, on which `waiters` threads sleep. */
    _Alignas(CACHE_LINE) _Atomic uint32_t turns;
    _Atomic uint32_t waiters;
    /* Changed only with the turn. Both are ends of records. */
    _Atomic tide_lsn written_lsn;
    _Atomic tide_lsn durable_lsn;
    _Atomic uint64_t flushes;

    /* Guarded by the turn. */
    int file; /* -1, or the open segment. */
    uint64_t file_segment;
    char file_path[PATH_MAX];
    uint64_t flushes_before_file;
    _Atomic bool should_fill_segments; /* Read without it too. */
    _Alignas(CACHE_LINE) uint8_t last_page[WAL_PAGE_BYTES];

    struct lock segments_lock; /* Held to give a segment its name. */
    struct lock failure_lock;
    struct failure failure; /* Guarded by failure_lock. */

    struct wal_folder folder;
    struct worker drainer; /* Writes out a backlog, and makes the next segment ahead of need. */
    struct worker flusher; /* Syncs at intervals. */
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

/* Appends a record that links to last_lsn. The caller holds append_lock, and then finds the
 * record's position in last_lsn and end_lsn. */
int tp_wal_append(struct wal_writer *writer, const struct wal_record_header *record);

/* Waits until the log is written, or durable, up to `lsn` or to its end if that comes first. */
int tp_wal_write(struct wal_writer *writer, tide_lsn lsn);
int tp_wal_flush(struct wal_writer *writer, tide_lsn lsn);

/* Later records belong to this timeline. The current segment takes its name at the next write. */
int tp_wal_switch_timeline(struct wal_writer *writer, uint32_t timeline);

/* Gives up the segments before the one that holds `lsn`, keeping `spare_bytes` of them to reuse. */
int tp_wal_release_before(struct wal_writer *writer, tide_lsn lsn, uint64_t spare_bytes);

static inline uint8_t *wal_ring_at(struct wal_writer *writer, tide_lsn lsn)
{
    return writer->ring + lsn % WAL_RING_BYTES;
}

#endif
