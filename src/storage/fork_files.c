#include "storage/fork_files.h"

#include "base/macros.h"
#include "storage/file.h"
#include "storage/sync.h"

#include <inttypes.h>

static struct segment_name name_of(const struct fork_files *files, uint32_t number)
{
    return (struct segment_name){files->rel, files->fork, number};
}

static char *path_of(char out[PATH_MAX], const struct storage *storage,
                     const struct fork_files *files, uint32_t number)
{
    struct segment_name name = name_of(files, number);
    return tp_segment_path(out, storage->directory.root, &name);
}

char *tp_fork_block_path(char out[PATH_MAX], const struct storage *storage,
                         const struct fork_files *files, uint32_t block)
{
    return path_of(out, storage, files, block / storage->directory.info.segment_blocks);
}

/* Even an empty fork has its first segment. */
static uint32_t segment_count(const struct storage *storage, uint32_t nblocks)
{
    return nblocks ? (nblocks - 1) / storage->directory.info.segment_blocks + 1 : 1;
}

/* The length of one segment in a fork of `nblocks`. */
static uint64_t segment_bytes(const struct storage *storage, uint32_t number, uint32_t nblocks)
{
    const tide_directory_info *info = &storage->directory.info;
    uint64_t first = (uint64_t)number * info->segment_blocks;
    return MIN(nblocks - MIN(nblocks, first), info->segment_blocks) * info->page_size;
}

int tp_fork_measure(struct storage *storage, struct fork_files *files)
{
    const tide_directory_info *info = &storage->directory.info;
    uint64_t full_bytes = (uint64_t)info->segment_blocks * info->page_size, nblocks = 0;
    tide_file_info file = {.bytes = full_bytes};
    for (uint32_t number = 0; file.bytes == full_bytes; number++) {
        char path[PATH_MAX];
        int error =
            storage->io.stat(storage->io.context, path_of(path, storage, files, number), &file);
        if (error == -ENOENT)
            break;
        if (error || file.is_directory)
            return tp_fail_errno(error ? error : -EISDIR, "cannot measure %s", path);
        if (file.bytes > full_bytes)
            return tide_fail(-EBADMSG, "%s has %" PRIu64 " bytes, but a segment holds %" PRIu64,
                             path, file.bytes, full_bytes);
        nblocks += file.bytes / info->page_size;
        if (nblocks > TIDE_MAX_BLOCKS)
            return tide_fail(-EFBIG, "%s lies past a fork's limit of %u blocks", path,
                             TIDE_MAX_BLOCKS);
        files->exists = true;
        files->has_no_later_segments &= number == 0;
        files->has_partial_block = file.bytes % info->page_size != 0;
    }
    files->first_blank = MAX(files->nblocks, (uint32_t)nblocks);
    files->nblocks = files->first_blank;
    files->is_size_known = true;
    return 0;
}

static int acquire(struct storage *storage, struct fork_files *files, uint32_t number, int flags,
                   struct segment **out)
{
    struct segment_name name = name_of(files, number);
    int error = tp_segment_acquire(storage, &files->segments, &name, flags, out);
    if (!error && (flags & O_CREAT))
        tp_sync_note_directory(storage, files->rel);
    return error;
}

int tp_fork_create(struct storage *storage, struct fork_files *files)
{
    struct segment *segment;
    int error = acquire(storage, files, 0, O_CREAT | O_EXCL, &segment);
    if (error == -ENOENT) {
        char folder[PATH_MAX];
        tp_database_path(folder, storage->directory.root, files->rel.tablespace,
                         files->rel.database);
        if ((error = tp_directory_make(&storage->io, folder, storage->should_sync)))
            tp_sync_note_everything(storage); /* Another thread may have seen it unsynced. */
        else
            error = acquire(storage, files, 0, O_CREAT | O_EXCL, &segment);
    }
    if (error)
        return error;
    tp_segment_release(storage, segment, true);
    files->exists = true;
    return 0;
}

static int resize_segment(struct storage *storage, struct fork_files *files, uint32_t number,
                          int flags, uint64_t from_bytes, uint64_t to_bytes)
{
    const tide_io *io = &storage->io;
    struct segment *segment;
    int error = acquire(storage, files, number, flags, &segment);
    if (error)
        return error;
    bool is_growing = to_bytes > from_bytes;
    if (is_growing && !storage->is_sparse)
        error = io->allocate(io->context, segment->file, from_bytes, to_bytes - from_bytes);
    else
        error = io->resize(io->context, segment->file, to_bytes);
    tp_segment_release(storage, segment, true);

    char path[PATH_MAX];
    if (!error)
        return 0;
    return tp_fail_errno(error, "cannot %s %s to %" PRIu64 " bytes",
                         is_growing ? "extend" : "truncate", path_of(path, storage, files, number),
                         to_bytes);
}

/* Returns 1 if there was such a file, 0 if not, or an error. */
static int unlink_segment(struct storage *storage, struct fork_files *files, uint32_t number)
{
    char path[PATH_MAX];
    RACE_POINT("file unlink");
    int error = storage->io.unlink(storage->io.context, path_of(path, storage, files, number));
    if (error)
        return error == -ENOENT ? 0 : tp_fail_errno(error, "cannot remove %s", path);
    tp_sync_note_directory(storage, files->rel);
    return 1;
}

/* The last goes first, so that a crash leaves a whole fork of some size in between. */
static int unlink_segments(struct storage *storage, struct fork_files *files, uint32_t first,
                           uint32_t end)
{
    tp_segments_forget(storage, &files->segments, first);
    int result = 0;
    for (uint32_t number = end; number-- > first && result >= 0;)
        result = unlink_segment(storage, files, number);
    return MIN(result, 0);
}

/* Returns how many there were, or an error. */
static int unlink_stale_segments(struct storage *storage, struct fork_files *files, uint32_t first)
{
    if (files->has_no_later_segments)
        return 0;
    int result, count = 0;
    while ((result = unlink_segment(storage, files, first + (uint32_t)count)) > 0)
        count++;
    return result < 0 ? result : count;
}

/* Filling a segment would make its stale successor part of the fork, after a power cut too. */
static int prepare_to_fill(struct storage *storage, struct fork_files *files, uint32_t number)
{
    char path[PATH_MAX];
    int removed = unlink_stale_segments(storage, files, number + 1);
    if (removed <= 0 || !storage->should_sync)
        return MIN(removed, 0);
    return tp_storage_fail(storage, tp_parent_sync(&storage->io, path_of(path, storage, files, 0)));
}

/* `to` lies in the segment that follows block `from`, or at its end. */
static int grow_segment(struct storage *storage, struct fork_files *files, uint32_t from,
                        uint32_t to)
{
    uint32_t segment_blocks = storage->directory.info.segment_blocks;
    uint32_t number = from / segment_blocks;
    uint64_t from_bytes = segment_bytes(storage, number, from);
    int flags = number > 0 && from_bytes == 0 ? O_CREAT | O_TRUNC : 0;
    int error = 0;
    files->has_no_later_segments &= number == 0;
    if (files->has_partial_block)
        error = resize_segment(storage, files, number, flags, from_bytes, from_bytes);
    files->has_partial_block &= error != 0;
    if (!error && to % segment_blocks == 0)
        error = prepare_to_fill(storage, files, number);
    if (error)
        return error;
    return resize_segment(storage, files, number, flags, from_bytes,
                          segment_bytes(storage, number, to));
}

int tp_fork_grow(struct storage *storage, struct fork_files *files, uint32_t from, uint32_t to)
{
    uint32_t segment_blocks = storage->directory.info.segment_blocks;
    for (uint32_t reached = from; reached < to;) {
        uint32_t step = MIN(to - reached, segment_blocks - reached % segment_blocks);
        int error = grow_segment(storage, files, reached, reached + step);
        reached += step;
        if (error)
            return tp_fork_undo_grow(storage, files, from, reached, error);
    }
    return 0;
}

int tp_fork_undo_grow(struct storage *storage, struct fork_files *files, uint32_t from, uint32_t to,
                      int error)
{
    struct failure cause = {0};
    tp_failure_keep(&cause, error);
    int cut_error = tp_fork_cut(storage, files, to, from);
    /* Blocks that stay would appear at the next open, and no log would know of them. There are none
     * if the grow too could not open the file, for lack of memory or descriptors. */
    struct fork_files left = {.rel = files->rel, .fork = files->fork};
    if (cut_error && (tp_fork_measure(storage, &left) != 0 || left.nblocks > from))
        tp_storage_fail(storage, cut_error);
    return tp_failure_raise(&cause);
}

int tp_fork_cut(struct storage *storage, struct fork_files *files, uint32_t from, uint32_t to)
{
    uint32_t first_blank = files->first_blank;
    while (first_blank > to && !atomic_compare_exchange_weak(&files->first_blank, &first_blank, to))
        continue;

    uint32_t kept = segment_count(storage, to);
    uint32_t end = segment_count(storage, from) + files->has_partial_block;
    uint64_t from_bytes = segment_bytes(storage, kept - 1, from);
    uint64_t to_bytes = segment_bytes(storage, kept - 1, to);
    int error = unlink_segments(storage, files, kept, end);
    if (!error && to_bytes < from_bytes)
        error = resize_segment(storage, files, kept - 1, 0, from_bytes, to_bytes);
    files->has_partial_block &= error != 0;
    return error;
}

int tp_fork_remove(struct storage *storage, struct fork_files *files, uint32_t nblocks)
{
    uint32_t count = segment_count(storage, nblocks);
    int error = unlink_stale_segments(storage, files, count);
    if (error >= 0 && !(error = unlink_segments(storage, files, 0, count)))
        files->exists = false;
    return error;
}
