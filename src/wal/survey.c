#include "wal/survey.h"

#include "base/memory.h"
#include "storage/file.h"

#define CHUNK_BYTES (128U << 10)

struct surveyor {
    const struct wal_folder *folder;
    tide_lsn from_lsn; /* The start of a page. */
    uint32_t patience_bytes;
    char *chunk;
    struct wal_survey *survey;
};

/* Returns false if the page is not the log's at this position. */
static bool note_page(const struct surveyor *surveyor, const void *page, tide_lsn lsn,
                      uint32_t timeline)
{
    const struct wal_long_page_header *header = page;
    struct wal_survey *survey = surveyor->survey;
    if (header->page.magic != WAL_PAGE_MAGIC || header->page.address != lsn)
        return false;
    if (header->page.flags & WAL_PAGE_LONG_HEADER &&
        header->system_id != surveyor->folder->system_id) {
        survey->met_other_system = true;
        return false;
    }
    survey->written_lsn = lsn + WAL_PAGE_BYTES;
    survey->timeline = timeline;
    int32_t distance = (int32_t)(header->page.padding - 1 - (uint32_t)lsn);
    if (header->page.padding % 8 == 1 && distance < (int32_t)WAL_PAGE_BYTES)
        survey->durable_lsn = MAX(survey->durable_lsn, lsn + (tide_lsn)distance);
    return true;
}

/* Reads the page at `lsn`, and goes on until `patience_bytes` have held no page of the log. */
static int scan_segment(const struct surveyor *surveyor, struct wal_segment segment, tide_lsn lsn,
                        uint64_t patience_bytes)
{
    const struct wal_folder *folder = surveyor->folder;
    char path[PATH_MAX];
    int error = wal_segment_path(path, folder, segment);
    int file = error ? error : tp_file_open(folder->io, path, O_RDONLY);
    if (file < 0)
        return file == -ENOENT ? 0 : file; /* Its writer may have just renamed it. */

    tide_lsn segment_end = (segment.number + 1) * folder->segment_bytes;
    tide_lsn limit_lsn = lsn + WAL_PAGE_BYTES + patience_bytes;
    int64_t bytes = CHUNK_BYTES;
    while (bytes >= WAL_PAGE_BYTES && lsn < MIN(limit_lsn, segment_end)) {
        size_t wanted = MIN(CHUNK_BYTES, MIN(limit_lsn, segment_end) - lsn);
        bytes = tp_file_read(folder->io, file, path, surveyor->chunk, wanted,
                             lsn % folder->segment_bytes);
        for (int64_t at = 0; at + WAL_PAGE_BYTES <= bytes; at += WAL_PAGE_BYTES) {
            if (note_page(surveyor, surveyor->chunk + at, lsn, segment.timeline))
                limit_lsn = lsn + WAL_PAGE_BYTES + patience_bytes;
            lsn += WAL_PAGE_BYTES;
        }
    }
    folder->io->close(folder->io->context, file);
    return (int)MIN(bytes, 0);
}

/* Keeps one file for each number from `first`, and none of a timeline that has been left. */
static void keep_current_segments(struct wal_segment_list *list, uint64_t first)
{
    size_t kept = 0;
    uint32_t timeline = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct wal_segment segment = list->items[i];
        timeline = MAX(timeline, segment.timeline);
        if (segment.number < first || segment.timeline < timeline)
            continue;
        kept -= kept && list->items[kept - 1].number == segment.number;
        list->items[kept++] = segment;
    }
    list->count = kept;
}

static int scan_segments(const struct surveyor *surveyor, const struct wal_segment_list *list)
{
    uint32_t segment_bytes = surveyor->folder->segment_bytes;
    const struct wal_survey *survey = surveyor->survey;
    int error = 0;

    /* Backwards, past the spare segments, whose first page is not the log's. */
    size_t next = list->count;
    while (!error && next && !survey->written_lsn) {
        struct wal_segment segment = list->items[--next];
        tide_lsn start_lsn = MAX(segment.number * segment_bytes, surveyor->from_lsn);
        error = scan_segment(surveyor, segment, start_lsn, 0);
    }
    /* Then forwards with more patience, since a page that was not the log's may be damaged. */
    for (; !error && next < list->count; next++) {
        struct wal_segment segment = list->items[next];
        tide_lsn known_lsn = MAX(survey->written_lsn, surveyor->from_lsn);
        tide_lsn start_lsn = MAX(segment.number * segment_bytes, known_lsn);
        if (start_lsn < known_lsn + surveyor->patience_bytes)
            error = scan_segment(surveyor, segment, start_lsn, surveyor->patience_bytes);
    }
    return error;
}

int tp_wal_survey(const struct wal_folder *folder, tide_lsn from_lsn, uint32_t patience_bytes,
                  struct wal_survey *out)
{
    *out = (struct wal_survey){0};
    struct surveyor surveyor = {folder, wal_page_start(from_lsn), patience_bytes,
                                tp_allocate_aligned(IO_ALIGNMENT, CHUNK_BYTES), out};
    if (!surveyor.chunk)
        return -ENOMEM;
    struct wal_segment_list list;
    int error = tp_wal_list_segments(folder, &list);
    if (!error) {
        keep_current_segments(&list, from_lsn / folder->segment_bytes);
        error = scan_segments(&surveyor, &list);
    }
    free(list.items);
    free(surveyor.chunk);
    return error;
}

int tp_wal_rewrite_tail(const struct wal_folder *folder, const struct wal_survey *survey)
{
    if (!survey->written_lsn)
        return 0;
    /* The writer syncs each segment before it starts the next. */
    struct wal_segment last = {(survey->written_lsn - 1) / folder->segment_bytes, survey->timeline};
    tide_lsn lsn = MAX(wal_page_start(survey->durable_lsn), last.number * folder->segment_bytes);
    const tide_io *io = folder->io;
    char path[PATH_MAX], page[WAL_PAGE_BYTES];
    int error = wal_segment_path(path, folder, last);
    int file = error ? error : tp_file_open(io, path, O_RDWR);
    if (file < 0)
        return file;
    for (; !error && lsn < survey->written_lsn; lsn += sizeof page) {
        uint64_t offset = lsn % folder->segment_bytes;
        int64_t bytes = tp_file_read(io, file, path, page, sizeof page, offset);
        error = bytes < 0 ? (int)bytes : tp_file_write(io, file, path, page, (size_t)bytes, offset);
    }
    if (!error)
        error = tp_file_sync(io, file, path);
    io->close(io->context, file);
    return error;
}
