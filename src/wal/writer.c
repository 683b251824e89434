/* The writer's output side: turns, writes and syncs, and its life from open to close. */
#include "wal/writer.h"

#include "base/memory.h"
#include "storage/file.h"
#include "wal/survey.h"

#include <string.h>

/* Filling a new segment with zeros writes it twice, which pays only if it is synced this often. */
#define FLUSHES_WORTH_FILLING 64

/* ---- Failure ---- */

int tp_wal_writer_fail(struct wal_writer *writer, int code)
{
    if (LIKELY(!code))
        return 0;
    lock_acquire(&writer->failure_lock);
    (void)tp_failure_keep(&writer->failure, code);
    atomic_store(&writer->is_sound, false);
    lock_release(&writer->failure_lock);
    return code;
}

int tp_wal_writer_failure(struct wal_writer *writer)
{
    lock_acquire(&writer->failure_lock);
    int error = tp_failure_raise(&writer->failure);
    lock_release(&writer->failure_lock);
    if (!error)
        return tide_fail(-ECHILD, "the log was opened by this process's parent");
    return tp_fail_within(error, "the log has failed, so the store must be opened again");
}

/* ---- The open segment. These need the turn. ---- */

static int sync_file(struct wal_writer *writer)
{
    if (writer->file < 0 || !writer->folder.should_sync)
        return 0;
    return tp_file_sync(writer->folder.io, writer->file, writer->file_path);
}

static void close_file(struct wal_writer *writer)
{
    if (writer->file >= 0)
        writer->folder.io->close(writer->folder.io->context, writer->file);
    writer->file = -1;
}

/* A failure may leave a name that is not durable, so it must fail the log: rule 1. */
static int provide_segment(struct wal_writer *writer, uint64_t number)
{
    lock_acquire(&writer->segments_lock);
    struct wal_segment segment = {number, writer->timeline};
    bool should_fill = writer->folder.should_sync && atomic_load(&writer->should_fill_segments);
    int error = wal_writer_check(writer);
    if (!error)
        error = tp_wal_writer_fail(writer,
                                   tp_wal_provide_segment(&writer->folder, segment, should_fill));
    lock_release(&writer->segments_lock);
    return error;
}

static int open_file(struct wal_writer *writer, uint64_t number)
{
    if (writer->file >= 0 && writer->file_segment == number)
        return 0;
    uint64_t flushes = atomic_load(&writer->flushes);
    if (writer->file >= 0)
        atomic_store(&writer->should_fill_segments,
                     flushes - writer->flushes_before_file >= FLUSHES_WORTH_FILLING);
    writer->flushes_before_file = flushes;
    int error = sync_file(writer); /* Rule 1. */
    close_file(writer);
    if (error || (error = provide_segment(writer, number)) ||
        (error = wal_segment_path(writer->file_path, &writer->folder,
                                  (struct wal_segment){number, writer->timeline})))
        return error;
    int file = tp_file_open(writer->folder.io, writer->file_path, O_RDWR);
    writer->file = MAX(file, -1);
    writer->file_segment = number;
    return MIN(file, 0);
}

/* Stamps and writes whole pages of one segment. */
static int write_pages(struct wal_writer *writer, uint8_t *pages, tide_lsn lsn, size_t bytes)
{
    tide_lsn durable_lsn = atomic_load(&writer->durable_lsn);
    for (size_t offset = 0; offset < bytes; offset += WAL_PAGE_BYTES)
        wal_stamp_page((struct wal_page_header *)(pages + offset), durable_lsn);
    uint32_t segment_bytes = writer->folder.segment_bytes;
    int error = open_file(writer, lsn / segment_bytes);
    return error ? error
                 : tp_file_write(writer->folder.io, writer->file, writer->file_path, pages, bytes,
                                 lsn % segment_bytes);
}

static int write_ring(struct wal_writer *writer, tide_lsn end_lsn)
{
    tide_lsn lsn = atomic_load(&writer->written_lsn);
    if (lsn == end_lsn)
        return 0;
    uint32_t stretch_bytes = MIN(writer->folder.segment_bytes, WAL_RING_BYTES);
    tide_lsn last_page_lsn = wal_page_start(end_lsn);
    for (lsn = wal_page_start(lsn); lsn < last_page_lsn;) {
        size_t bytes = MIN(last_page_lsn - lsn, stretch_bytes - lsn % stretch_bytes);
        int error = write_pages(writer, wal_ring_at(writer, lsn), lsn, bytes);
        if (error)
            return error;
        lsn += bytes;
    }
    /* Others are appending to the last page, so write a copy that ends in zeros. */
    size_t used_bytes = end_lsn - last_page_lsn;
    if (!used_bytes)
        return 0;
    memcpy(writer->last_page, wal_ring_at(writer, last_page_lsn), used_bytes);
    memset(writer->last_page + used_bytes, 0, WAL_PAGE_BYTES - used_bytes);
    return write_pages(writer, writer->last_page, last_page_lsn, WAL_PAGE_BYTES);
}

/* Writes, and perhaps syncs, all that has been appended. */
static int write_out(struct wal_writer *writer, bool should_flush)
{
    tide_lsn end_lsn = atomic_load(&writer->end_lsn);
    int error = wal_writer_check(writer);
    if (error || (error = tp_wal_writer_fail(writer, write_ring(writer, end_lsn))))
        return error;
    atomic_store(&writer->written_lsn, end_lsn);
    if (!should_flush || (error = tp_wal_writer_fail(writer, sync_file(writer))))
        return error;
    atomic_store(&writer->durable_lsn, end_lsn);
    atomic_fetch_add(&writer->flushes, 1);
    return 0;
}

/* ---- Turns ---- */

/* Takes the turn, or else returns false once another thread's turn has ended. */
static bool take_turn(struct wal_writer *writer, uint32_t turns)
{
    if (turns % 2 == 0)
        return atomic_compare_exchange_strong(&writer->turns, &turns, turns + 1);
    atomic_fetch_add(&writer->waiters, 1);
    tp_futex_wait(&writer->turns, turns);
    atomic_fetch_sub(&writer->waiters, 1);
    return false;
}

static void end_turn(struct wal_writer *writer)
{
    atomic_fetch_add(&writer->turns, 1);
    if (atomic_load(&writer->waiters))
        tp_futex_wake(&writer->turns, INT_MAX);
}

static int advance(struct wal_writer *writer, tide_lsn lsn, bool should_flush)
{
    const _Atomic tide_lsn *progress = should_flush ? &writer->durable_lsn : &writer->written_lsn;
    tide_lsn end_lsn = atomic_load(&writer->end_lsn);
    if (lsn > end_lsn && !atomic_load(&writer->is_sound))
        return tp_wal_writer_failure(writer);
    for (lsn = MIN(lsn, end_lsn);;) {
        uint32_t turns = atomic_load(&writer->turns);
        if (atomic_load(progress) >= lsn)
            return 0;
        if (take_turn(writer, turns))
            break;
    }
    int error = write_out(writer, should_flush);
    end_turn(writer);
    return error;
}

int tp_wal_write(struct wal_writer *writer, tide_lsn lsn)
{
    return advance(writer, lsn, false);
}

int tp_wal_flush(struct wal_writer *writer, tide_lsn lsn)
{
    return advance(writer, lsn, true);
}

int tp_wal_switch_timeline(struct wal_writer *writer, uint32_t timeline)
{
    lock_acquire(&writer->append_lock);
    int error = tp_wal_flush(writer, UINT64_MAX);
    if (!error) {
        while (!take_turn(writer, atomic_load(&writer->turns)))
            continue;
        close_file(writer);
        lock_acquire(&writer->segments_lock);
        writer->timeline = timeline;
        lock_release(&writer->segments_lock);
        end_turn(writer);
    }
    lock_release(&writer->append_lock);
    return error;
}

int tp_wal_release_before(struct wal_writer *writer, tide_lsn lsn, uint64_t spare_bytes)
{
    const struct wal_folder *folder = &writer->folder;
    uint64_t first_kept = lsn / folder->segment_bytes;
    lock_acquire(&writer->segments_lock);
    struct wal_segment current = {atomic_load(&writer->end_lsn) / folder->segment_bytes,
                                  writer->timeline};
    /* As in provide_segment(), a failure may leave a name that is not durable. */
    int error = tp_wal_writer_fail(
        writer, tp_wal_recycle_segments(folder, first_kept, current,
                                        howmany(spare_bytes, folder->segment_bytes)));
    lock_release(&writer->segments_lock);
    return error ? error : tp_wal_remove_segments(folder, 0, first_kept);
}

/* ---- In the background. The next caller hears of a failure. ---- */

static void drain(void *argument)
{
    struct wal_writer *writer = argument;
    uint32_t segment_bytes = writer->folder.segment_bytes;
    if (tp_wal_write(writer, UINT64_MAX))
        return;
    tide_lsn end_lsn = atomic_load(&writer->end_lsn);
    if (end_lsn % segment_bytes >= segment_bytes / 2)
        (void)provide_segment(writer, end_lsn / segment_bytes + 1);
}

static void flush_all(void *argument)
{
    (void)tp_wal_flush(argument, UINT64_MAX);
}

/* ---- Opening and closing ---- */

static int load_last_page(struct wal_writer *writer, tide_lsn end_lsn)
{
    uint32_t segment_bytes = writer->folder.segment_bytes;
    tide_lsn page_lsn = wal_page_start(end_lsn);
    int error = open_file(writer, end_lsn / segment_bytes);
    if (error || page_lsn == end_lsn)
        return error;
    int64_t bytes =
        tp_file_read(writer->folder.io, writer->file, writer->file_path,
                     wal_ring_at(writer, page_lsn), end_lsn - page_lsn, page_lsn % segment_bytes);
    return (int)MIN(bytes, 0);
}

int tp_wal_writer_open(const struct wal_folder *folder, uint32_t timeline, struct wal_position end,
                       uint32_t flush_interval_ms, struct wal_writer **out)
{
    struct wal_writer *writer = tp_map(sizeof *writer);
    if (!writer)
        return -ENOMEM;
    writer->folder = *folder;
    writer->timeline = timeline;
    writer->last_lsn = end.last_lsn;
    writer->end_lsn = writer->written_lsn = writer->durable_lsn = end.end_lsn;
    writer->check_lsn = end.end_lsn + WAL_BACKLOG_BYTES;
    writer->file = -1;
    writer->is_sound = writer->should_fill_segments = true;

    int error = load_last_page(writer, end.end_lsn);
    if (!error)
        error = tp_worker_start(&writer->drainer, "tide-log-write", drain, writer, 0);
    if (!error && flush_interval_ms)
        error = tp_worker_start(&writer->flusher, "tide-log-flush", flush_all, writer,
                                flush_interval_ms);
    if (error) {
        tp_wal_writer_close(writer);
        return error;
    }
    *out = writer;
    return 0;
}

void tp_wal_writer_close(struct wal_writer *writer)
{
    if (!writer)
        return;
    tp_worker_stop(&writer->drainer);
    tp_worker_stop(&writer->flusher);
    if (writer->folder.io) /* A forked child sees zeros. */
        close_file(writer);
    tp_unmap(writer, sizeof *writer);
}
