/* The writer's input side: laying records out in the ring. */
#include "wal/append.h"

#include <string.h>

/* More than a record takes in the log, with the page headers in its way. */
static size_t most_log_bytes(size_t record_bytes)
{
    return record_bytes + record_bytes / 128 + 2 * sizeof(struct wal_long_page_header);
}

/* The ring keeps the last page written, which will be written again. */
static tide_lsn room_lsn(const struct wal_writer *writer)
{
    return wal_page_start(atomic_load(&writer->written_lsn)) + WAL_RING_BYTES;
}

static NEVER_INLINE int make_room(struct wal_writer *writer, tide_lsn needed_lsn, size_t bytes)
{
    if (bytes > WAL_MAX_APPEND_BYTES)
        return tp_wal_writer_fail(writer,
                                  tide_fail(-EMSGSIZE, "a record of %zu bytes is too long", bytes));
    int error = 0;
    if (needed_lsn > room_lsn(writer))
        error = tp_wal_write(writer, needed_lsn - WAL_RING_BYTES + WAL_PAGE_BYTES);
    tp_worker_wake(&writer->drainer);
    writer->check_lsn = MIN(room_lsn(writer), needed_lsn + WAL_BACKLOG_BYTES);
    return error;
}

/* Returns the position after the header. */
static tide_lsn start_page(struct wal_writer *writer, tide_lsn lsn, size_t remaining_bytes)
{
    const struct wal_folder *folder = &writer->folder;
    uint32_t header_bytes = wal_page_header_bytes(lsn, folder->segment_bytes);
    struct wal_long_page_header header = {
        .page = {.magic = WAL_PAGE_MAGIC,
                 .flags = (remaining_bytes ? WAL_PAGE_CONTINUES : 0) |
                          (header_bytes == sizeof header ? WAL_PAGE_LONG_HEADER : 0),
                 .timeline = writer->timeline,
                 .address = lsn,
                 .remaining_bytes = (uint32_t)remaining_bytes},
        .system_id = folder->system_id,
        .segment_bytes = folder->segment_bytes,
        .page_bytes = WAL_PAGE_BYTES,
    };
    memcpy(wal_ring_at(writer, lsn), &header, header_bytes);
    return lsn + header_bytes;
}

int tp_wal_append(struct wal_writer *writer, const struct wal_record_header *record)
{
    const uint8_t *bytes = (const uint8_t *)record;
    size_t count = record->total_bytes;
    assert(record->previous_lsn == writer->last_lsn);
    tide_lsn lsn = atomic_load_explicit(&writer->end_lsn, memory_order_relaxed);
    int error = wal_writer_check(writer);
    if (UNLIKELY(!error && lsn + most_log_bytes(count) > writer->check_lsn))
        error = make_room(writer, lsn + most_log_bytes(count), count);
    if (UNLIKELY(error))
        return error;

    if (lsn % WAL_PAGE_BYTES == 0)
        lsn = start_page(writer, lsn, 0);
    tide_lsn start_lsn = lsn;
    for (size_t room; UNLIKELY(count > (room = WAL_PAGE_BYTES - lsn % WAL_PAGE_BYTES));) {
        memcpy(wal_ring_at(writer, lsn), bytes, room);
        bytes += room;
        count -= room;
        lsn = start_page(writer, lsn + room, count);
    }
    tide_lsn end_lsn = wal_align(lsn + count);
    memset(wal_ring_at(writer, end_lsn - 8), 0, 8);
    memcpy(wal_ring_at(writer, lsn), bytes, count);
    wal_publish(writer, start_lsn, end_lsn);
    return 0;
}
