#include "wal/segments.h"

#include "base/error.h"
#include "base/memory.h"
#include "storage/file.h"

#include <stdio.h>

#define DRAFT_FILE "segment.new"

/* ---- Listing ---- */

struct listing {
    uint32_t segment_bytes;
    struct wal_segment_list *list;
    size_t capacity;
};

static int add_segment(void *argument, const char *name, bool is_directory)
{
    struct listing *listing = argument;
    struct wal_segment_list *list = listing->list;
    struct wal_segment segment;
    if (is_directory || !tp_wal_parse_segment_name(name, listing->segment_bytes, &segment.timeline,
                                                   &segment.number))
        return 0;
    struct wal_segment *items =
        tp_grow(list->items, &listing->capacity, list->count + 1, sizeof segment);
    if (!items)
        return -ENOMEM;
    items[list->count++] = segment;
    list->items = items;
    return 0;
}

static int compare_segments(const void *left_pointer, const void *right_pointer)
{
    const struct wal_segment *left = left_pointer, *right = right_pointer;
    return left->number != right->number ? COMPARE(left->number, right->number)
                                         : COMPARE(left->timeline, right->timeline);
}

int tp_wal_list_segments(const struct wal_folder *folder, struct wal_segment_list *out)
{
    *out = (struct wal_segment_list){0};
    struct listing listing = {.segment_bytes = folder->segment_bytes, .list = out};
    int error = folder->io->list(folder->io->context, folder->path, add_segment, &listing);
    if (error) {
        free(out->items);
        *out = (struct wal_segment_list){0};
        return tp_fail_errno(error, "cannot list %s", folder->path);
    }
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, compare_segments);
    return 0;
}

/* ---- Making ---- */

static int sync_folder(const struct wal_folder *folder)
{
    return folder->should_sync ? tp_path_sync(folder->io, folder->path) : 0;
}

static int move_to_segment(const struct wal_folder *folder, const char *from, struct wal_segment to)
{
    char path[PATH_MAX];
    int error = wal_segment_path(path, folder, to);
    if (!error && (error = folder->io->rename(folder->io->context, from, path)))
        return tp_fail_errno(error, "cannot rename %s to %s", from, path);
    return error;
}

static int rename_segment(const struct wal_folder *folder, struct wal_segment from,
                          struct wal_segment to)
{
    char path[PATH_MAX];
    int error = wal_segment_path(path, folder, from);
    return error ? error : move_to_segment(folder, path, to);
}

/* Leaves a file with zeros from `offset` to a segment's size, which only reserves new space unless
 * `should_fill`. */
static int zero_file(const struct wal_folder *folder, const char *path, int flags, uint32_t offset,
                     bool should_fill)
{
    static char zeros[WAL_WRITE_BYTES]; /* Never written. */
    const tide_io *io = folder->io;
    int file = tp_file_open(io, path, O_WRONLY | flags);
    if (file < 0)
        return file;
    int error = io->allocate(io->context, file, 0, folder->segment_bytes);
    if (error)
        (void)tp_fail_errno(error, "cannot reserve space for %s", path);
    while (!error && should_fill && offset < folder->segment_bytes) {
        uint32_t bytes = WAL_WRITE_BYTES - offset % WAL_WRITE_BYTES;
        error = tp_file_write(io, file, path, zeros, bytes, offset);
        offset += bytes;
    }
    /* pg_waldump takes the size from whichever segment it lists first, which may be a spare. */
    struct wal_long_page_header size_only = {.segment_bytes = folder->segment_bytes};
    if (!error && flags & O_CREAT)
        error = tp_file_write(io, file, path, &size_only, sizeof size_only, 0);
    if (!error && folder->should_sync)
        error = tp_file_sync(io, file, path);
    io->close(io->context, file);
    return error;
}

static int make_segment(const struct wal_folder *folder, struct wal_segment segment,
                        bool should_fill)
{
    char draft[PATH_MAX];
    int error = tp_path(draft, "%s/" DRAFT_FILE, folder->path);
    if (error)
        return error;
    /* A crash in mid-rename may have left the draft as a second name of a segment. */
    folder->io->unlink(folder->io->context, draft);
    if ((error = zero_file(folder, draft, O_CREAT | O_EXCL, 0, should_fill)))
        return error;
    return move_to_segment(folder, draft, segment);
}

/* Lowers the segment's timeline to the newest that has a file for it, or to 0. */
static int find_segment(const struct wal_folder *folder, struct wal_segment *segment,
                        char path[PATH_MAX])
{
    int result = wal_segment_path(path, folder, *segment) ?: tp_path_exists(folder->io, path);
    if (result != 0)
        return MIN(result, 0);
    uint32_t wanted = segment->timeline;
    struct wal_segment_list list = {0};
    result = wanted > 1 ? tp_wal_list_segments(folder, &list) : 0;
    segment->timeline = 0;
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].number == segment->number && list.items[i].timeline < wanted)
            *segment = list.items[i];
    }
    free(list.items);
    return segment->timeline ? wal_segment_path(path, folder, *segment) : result;
}

int tp_wal_provide_segment(const struct wal_folder *folder, struct wal_segment segment,
                           bool should_fill)
{
    char path[PATH_MAX];
    struct wal_segment found = segment;
    int error = find_segment(folder, &found, path);
    if (error || found.timeline == segment.timeline)
        return error;
    error = found.timeline ? move_to_segment(folder, path, segment)
                           : make_segment(folder, segment, should_fill);
    return error ? error : sync_folder(folder);
}

/* ---- Recycling and removing ---- */

int tp_wal_recycle_segments(const struct wal_folder *folder, uint64_t first_kept,
                            struct wal_segment current, uint64_t spares)
{
    struct wal_segment_list list;
    int error = tp_wal_list_segments(folder, &list);
    if (error || !list.count)
        return error;
    uint64_t newest = MAX(current.number, list.items[list.count - 1].number);
    struct wal_segment last = {newest, current.timeline};
    for (size_t i = 0; !error && i < list.count && list.items[i].number < first_kept; i++) {
        /* An earlier timeline's file may be a second name that a crash left. */
        if (last.number < current.number + spares && list.items[i].timeline == current.timeline) {
            last.number++;
            error = rename_segment(folder, list.items[i], last);
        }
    }
    free(list.items);
    return error || last.number == newest ? error : sync_folder(folder);
}

int tp_wal_remove_segments(const struct wal_folder *folder, uint64_t first, uint64_t end)
{
    struct wal_segment_list list;
    int error = tp_wal_list_segments(folder, &list);
    for (size_t i = list.count; !error && i--;) {
        char path[PATH_MAX];
        if (list.items[i].number < first || list.items[i].number >= end ||
            (error = wal_segment_path(path, folder, list.items[i])))
            continue;
        if ((error = folder->io->unlink(folder->io->context, path)))
            (void)tp_fail_errno(error, "cannot remove %s", path);
    }
    free(list.items);
    return error;
}

int tp_wal_erase_after(const struct wal_folder *folder, uint32_t timeline, tide_lsn end_lsn)
{
    uint64_t first_unused = howmany(end_lsn, folder->segment_bytes);
    uint32_t offset = (uint32_t)(end_lsn % folder->segment_bytes);
    int error = tp_wal_remove_segments(folder, first_unused, UINT64_MAX);
    if (error || (error = sync_folder(folder)) || !offset)
        return error;

    char path[PATH_MAX];
    struct wal_segment last = {first_unused - 1, timeline};
    error = find_segment(folder, &last, path);
    return error ? error : zero_file(folder, path, 0, offset, true);
}

/* ---- Timelines ---- */

#define HISTORY_FILE       "%s/%08X.history"
#define HISTORY_LINE_BYTES 48

int tp_wal_write_history(const struct wal_folder *folder, uint32_t parent, uint32_t timeline,
                         tide_lsn lsn)
{
    char path[PATH_MAX];
    int error = tp_path(path, HISTORY_FILE, folder->path, parent);
    char *text = error ? NULL : tp_allocate(parent, HISTORY_LINE_BYTES);
    if (!text)
        return error ? error : -ENOMEM;

    /* The parent's history, which the first timeline lacks, and one more line. */
    int64_t bytes = tp_file_load(folder->io, path, text, (parent - 1) * HISTORY_LINE_BYTES);
    bytes = bytes == -ENOENT ? 0 : bytes;
    error = bytes < 0 ? (int)bytes : tp_path(path, HISTORY_FILE, folder->path, timeline);
    if (!error) {
        bytes += snprintf(text + bytes, HISTORY_LINE_BYTES, "%u\t" TIDE_LSN_FORMAT "\tpromoted\n",
                          parent, TIDE_LSN_ARGS(lsn));
        error = tp_file_replace(folder->io, path, text, (size_t)bytes, folder->should_sync);
    }
    free(text);
    return error;
}
