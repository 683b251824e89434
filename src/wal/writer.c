/* The writer's output side: writes and syncs, and its life from open to close. */
#include "wal/writer.h"

#include "base/memory.h"
#include "storage/file.h"
#include "wal/survey.h"

#include <string.h>

/* Filling a new segment with zeros writes it twice, which pays only with a sync this often. */
#define FILL_WORTHY_FLUSH_BYTES (256U << 10)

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

/* ---- Writing and syncing. These need write_lock, unless they take it. ---- */

/* Needs only sync_lock. */
static int sync_file(struct wal_writer *writer)
{
    int error = wal_writer_check(writer);
    if (error || writer->file < 0 || !writer->folder.should_sync)
        return error;
    return tp_wal_writer_fail(writer,
                              tp_file_sync(writer->folder.io, writer->file, writer->file_path));
}

static void close_file(struct wal_writer *writer)
{
    if (writer->file >= 0)
        writer->folder.io->close(writer->folder.io->context, writer->file);
    writer->file = -1;
}

/* Rule 1. No sync can then begin until write_lock is released. */
static int leave_file(struct wal_writer *writer)
{
    lock_acquire(&writer->sync_lock);
    int error = sync_file(writer);
    close_file(writer);
    lock_release(&writer->sync_lock);
    return error;
}

/* Needs no lock. A failure may leave a name that is not durable, so it must fail the log. */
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
                     flushes - writer->flushes_before_file >=
                         writer->folder.segment_bytes / FILL_WORTHY_FLUSH_BYTES);
    writer->flushes_before_file = flushes;
    int error = leave_file(writer);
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
    tide_lsn last_page_lsn = wal_page_start(end_lsn);
    for (lsn = wal_page_start(lsn); lsn < last_page_lsn;) {
        size_t bytes = MIN(last_page_lsn - lsn, WAL_WRITE_BYTES - lsn % WAL_WRITE_BYTES);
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

static int write_out(struct wal_writer *writer, tide_lsn lsn)
{
    tide_lsn end_lsn = atomic_load(&writer->end_lsn);
    int error = wal_writer_check(writer);
    if (error || atomic_load(&writer->written_lsn) >= MIN(lsn, end_lsn))
        return error;
    if (!(error = tp_wal_writer_fail(writer, write_ring(writer, end_lsn))))
        atomic_store(&writer->written_lsn, end_lsn);
    return error;
}

int tp_wal_write(struct wal_writer *writer, tide_lsn lsn)
{
    lock_acquire(&writer->write_lock);
    int error = write_out(writer, lsn);
    lock_release(&writer->write_lock);
    return error;
}

int tp_wal_write_and_sync(struct wal_writer *writer)
{
    lock_acquire(&writer->write_lock);
    int error = write_out(writer, UINT64_MAX);
    tide_lsn written_lsn = atomic_load(&writer->written_lsn);
    lock_acquire(&writer->sync_lock);
    lock_release(&writer->write_lock);
    if (!error && !(error = sync_file(writer)))
        atomic_store(&writer->durable_lsn, written_lsn);
    lock_release(&writer->sync_lock);
    return error;
}

void tp_wal_switch_timeline(struct wal_writer *writer, uint32_t timeline)
{
    append_lock_acquire(&writer->append_lock);
    lock_acquire(&writer->write_lock);
    lock_acquire(&writer->sync_lock);
    assert(atomic_load(&writer->durable_lsn) == atomic_load(&writer->end_lsn));
    close_file(writer);
    lock_acquire(&writer->segments_lock);
    writer->timeline = timeline;
    lock_release(&writer->segments_lock);
    lock_release(&writer->sync_lock);
    lock_release(&writer->write_lock);
    append_lock_release(&writer->append_lock);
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
    if (writer->folder.should_sync)
        tp_worker_wake(&writer->flusher);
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
    if (!error)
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
