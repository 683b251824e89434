/* Copies a running store without its help. That is sound because of the order:
 *
 *   1. A hold makes the store keep its log.
 *   2. Its control file gives a redo point. A page that changes after that has an image in the log.
 *   3. The files are copied, so pages may be torn, or of any age.
 *   4. The log is copied to its end, which is past every change that those pages show.
 *   5. The copy's control file is written. Until then nothing opens it. */
#include "base/memory.h"
#include "storage/file.h"
#include "store/holds.h"
#include "store/standby.h"
#include "store/state.h"
#include "wal/survey.h"

#include <string.h>

#define CHUNK_BYTES    (1U << 20)
#define LOST_AND_FOUND "lost+found" /* A directory that is a whole file system has this. */

struct copy {
    const tide_io *io;
    bool should_sync;
    char *chunk;
    struct store_control control;
    struct wal_folder from_log, to_log;
    char from[PATH_MAX], to[PATH_MAX];
};

/* ---- Files ---- */

static int copy_bytes(const struct copy *copy, const char *from, const char *to, int target,
                      uint64_t limit_bytes)
{
    const tide_io *io = copy->io;
    int source = tp_file_open(io, from, O_RDONLY);
    if (source < 0)
        return source;
    int error = 0;
    int64_t bytes = CHUNK_BYTES;
    for (uint64_t done = 0; !error && bytes == CHUNK_BYTES; done += CHUNK_BYTES) {
        bytes =
            tp_file_read(io, source, from, copy->chunk, MIN(CHUNK_BYTES, limit_bytes - done), done);
        error = bytes <= 0 ? (int)bytes
                           : tp_file_write(io, target, to, copy->chunk, (size_t)bytes, done);
    }
    io->close(io->context, source);
    return error;
}

/* Leaves a segment that holds the first `used_bytes` of a log's segment, and zeros. */
static int finish_segment(const struct copy *copy, const char *path, int file, uint64_t used_bytes)
{
    /* The last page's stamp may speak of records that came after the copy's end. */
    uint32_t no_stamp = 0;
    uint64_t offset = wal_page_start(used_bytes - 1) + offsetof(struct wal_page_header, padding);
    int error = tp_file_write(copy->io, file, path, &no_stamp, sizeof no_stamp, offset);
    if (!error &&
        (error = copy->io->allocate(copy->io->context, file, 0, copy->control.segment_bytes)))
        return tp_fail_errno(error, "cannot reserve space for %s", path);
    return error;
}

/* `log_bytes` is 0, except for a segment of the log. */
static int copy_file(const struct copy *copy, const char *from, const char *to, uint64_t log_bytes)
{
    int file = tp_file_open(copy->io, to, O_WRONLY | O_CREAT | O_EXCL);
    if (file < 0)
        return file;
    int error = copy_bytes(copy, from, to, file, log_bytes ?: UINT64_MAX);
    if (!error && log_bytes)
        error = finish_segment(copy, to, file, log_bytes);
    if (!error && copy->should_sync)
        error = tp_file_sync(copy->io, file, to);
    copy->io->close(copy->io->context, file);
    if (error)
        copy->io->unlink(copy->io->context, to);
    return error;
}

struct folder_copy {
    const struct copy *copy;
    const char *from, *to;
    bool has_set_error;
};

static int copy_folder(const struct copy *copy, const char *from, const char *to);

/* Gives 1 or 0, or an error. */
static int has_log(const tide_io *io, const char *dir)
{
    char path[PATH_MAX];
    return tp_path(path, "%s/" STORE_WAL_FOLDER, dir) ?: tp_path_exists(io, path);
}

static int copy_path(const struct copy *copy, const char *from, const char *to)
{
    const tide_io *io = copy->io;
    tide_file_info info;
    int error = io->stat(io->context, from, &info);
    if (error)
        return tp_fail_errno(error, "cannot examine %s", from);
    if (!info.is_directory)
        return copy_file(copy, from, to, 0);
    int is_store = has_log(io, from); /* Another, or perhaps this very copy. */
    if (is_store)
        return MIN(is_store, 0);
    error = tp_directory_make(io, to, false);
    return error ? error : copy_folder(copy, from, to);
}

static int copy_entry(void *argument, const char *name, bool is_directory)
{
    (void)is_directory; /* A link to one is copied as one too. */
    struct folder_copy *folder = argument;
    if (strcmp(name, STORE_WAL_FOLDER) == 0 || strcmp(name, LOST_AND_FOUND) == 0 ||
        strncmp(name, STORE_CONTROL_FILE, strlen(STORE_CONTROL_FILE)) == 0)
        return 0;
    char from[PATH_MAX], to[PATH_MAX];
    int error = tp_path(from, "%s/%s", folder->from, name);
    if (!error && !(error = tp_path(to, "%s/%s", folder->to, name)))
        error = copy_path(folder->copy, from, to);
    /* What has just gone was truncated or dropped, and the log says so. */
    folder->has_set_error = error && error != -ENOENT;
    return folder->has_set_error ? error : 0;
}

static int copy_folder(const struct copy *copy, const char *from, const char *to)
{
    struct folder_copy folder = {copy, from, to, false};
    int error = copy->io->list(copy->io->context, from, copy_entry, &folder);
    if (error)
        return folder.has_set_error ? error : tp_fail_errno(error, "cannot list %s", from);
    return copy->should_sync ? tp_path_sync(copy->io, to) : 0;
}

/* ---- The log ---- */

static int find_log_end(const struct copy *copy, tide_lsn *end_lsn)
{
    struct wal_survey survey;
    tide_wal_reader *reader;
    int error = tp_wal_survey(&copy->from_log, copy->control.redo_lsn, CHUNK_BYTES, &survey);
    if (error || (error = tp_store_open_reader(&copy->from_log, copy->control.redo_lsn, &reader)))
        return error;
    const tide_wal_record *record;
    while (!(error = tide_wal_read(reader, &record)) && record)
        continue;
    tide_wal_end end;
    tide_wal_reader_get_end(reader, &end);
    tide_wal_reader_close(reader);
    *end_lsn = end.end_lsn;
    if (!error &&
        (!end.last_lsn || end.end_lsn < MAX(survey.durable_lsn, copy->control.durable_lsn)))
        return tide_fail(-EBADMSG, "the log in %s ends too soon: %s", copy->from_log.path,
                         end.reason);
    return error;
}

static int copy_segment(struct copy *copy, struct wal_segment segment, tide_lsn end_lsn)
{
    char from[PATH_MAX], to[PATH_MAX];
    uint32_t segment_bytes = copy->control.segment_bytes;
    copy->control.timeline = MAX(copy->control.timeline, segment.timeline);
    int error = wal_segment_path(from, &copy->from_log, segment);
    if (error || (error = wal_segment_path(to, &copy->to_log, segment)))
        return error;
    return copy_file(copy, from, to, MIN(segment_bytes, end_lsn - segment.number * segment_bytes));
}

static int copy_log(struct copy *copy)
{
    struct store_control *control = &copy->control;
    struct wal_segment_list list;
    tide_lsn end_lsn;
    int error = find_log_end(copy, &end_lsn);
    if (error || (error = tp_wal_list_segments(&copy->from_log, &list)))
        return error;
    uint64_t next = control->redo_lsn / control->segment_bytes;
    uint64_t end = howmany(end_lsn, control->segment_bytes);
    for (size_t i = 0; !error && i < list.count && next < end; i++) {
        bool is_newest = i + 1 == list.count || list.items[i + 1].number != next;
        if (list.items[i].number == next && is_newest) {
            error = copy_segment(copy, list.items[i], end_lsn);
            next++;
        }
    }
    free(list.items);
    if (!error && next < end)
        return tide_fail(-ENODATA, "%s lost segments while it was being copied",
                         copy->from_log.path);
    control->durable_lsn = end_lsn;
    return error || !copy->should_sync ? error : tp_path_sync(copy->io, copy->to_log.path);
}

/* ---- The whole ---- */

static int copy_store(struct copy *copy, const char *name)
{
    const tide_io *io = copy->io;
    struct store_control *control = &copy->control;
    int error = tp_hold_write(&copy->from_log, name, 0);
    if (error || (error = tp_store_control_read(io, copy->from, control)) ||
        (error = tp_hold_write(&copy->from_log, name, control->redo_lsn)) ||
        (error = tp_directory_make(io, copy->to_log.path, false)) ||
        (copy->should_sync && (error = tp_ancestors_sync(io, copy->to))) ||
        (error = copy_folder(copy, copy->from, copy->to)) || (error = copy_log(copy)))
        return error;
    control->is_closed = control->is_standby = true;
    memcpy(control->standby_name, name, STANDBY_NAME_BYTES);
    return tp_store_control_write(io, copy->to, control, copy->should_sync);
}

static int refuse_entry(void *argument, const char *name, bool is_directory)
{
    (void)argument;
    return is_directory && strcmp(name, LOST_AND_FOUND) == 0 ? 0 : -ENOTEMPTY;
}

static int remove_entry(void *argument, const char *name, bool is_directory)
{
    const struct copy *copy = argument;
    char path[PATH_MAX];
    if (!refuse_entry(NULL, name, is_directory) || tp_path(path, "%s/%s", copy->to, name))
        return 0;
    return is_directory ? tp_directory_remove(copy->io, path)
                        : copy->io->unlink(copy->io->context, path);
}

static int describe_primary(const tide_io *io, const char *given_dir, bool should_sync,
                            char dir[PATH_MAX], struct store_control *control,
                            struct wal_folder *log)
{
    int error = tp_absolute_path(dir, given_dir);
    if (error || (error = tp_store_control_read(io, dir, control)))
        return tp_fail_within(error, "%s is not a store", given_dir);
    return tp_store_wal_folder(io, dir, control, should_sync, log);
}

static int create(struct copy *copy, const char *primary_dir, const char *dir, const char *given)
{
    const tide_io *io = copy->io;
    char name[STANDBY_NAME_BYTES];
    int error = describe_primary(io, primary_dir, copy->should_sync, copy->from, &copy->control,
                                 &copy->from_log);
    if (error || (error = tp_absolute_path(copy->to, dir)) ||
        (error =
             tp_store_wal_folder(io, copy->to, &copy->control, copy->should_sync, &copy->to_log)) ||
        (error = tp_standby_choose_name(given, name)))
        return error;
    if ((error = io->list(io->context, copy->to, refuse_entry, NULL)) && error != -ENOENT)
        return tp_fail_errno(error, "cannot make a base copy in %s", copy->to);
    if ((error = tp_hold_refuse_existing(&copy->from_log, name)))
        return error;

    struct failure failure = {0};
    if (tp_failure_keep(&failure, copy_store(copy, name))) {
        (void)io->list(io->context, copy->to, remove_entry, copy);
        (void)tp_hold_remove(&copy->from_log, name);
    }
    return tp_failure_raise(&failure);
}

int tide_standby_create(const char *primary_dir, const char *dir,
                        const tide_standby_options *options)
{
    tide_standby_options settings;
    tide_store_options store_options;
    tide_pool_options pool_options;
    tide_io *system_io = NULL;
    int error = tp_standby_read_options(options, &settings);
    if (error || (error = tp_store_read_options(settings.store, &store_options, &pool_options)) ||
        (!pool_options.io && (error = tide_io_open(TIDE_IO_PLAIN, &system_io))))
        return error;
    struct copy copy = {.io = pool_options.io ?: system_io,
                        .should_sync = !pool_options.no_sync,
                        .chunk = tp_allocate_aligned(IO_ALIGNMENT, CHUNK_BYTES)};
    error = copy.chunk ? create(&copy, primary_dir, dir, settings.name) : -ENOMEM;
    free(copy.chunk);
    tide_io_close(system_io);
    return error;
}

int tide_standby_forget(const char *primary_dir, const char *name, const tide_io *io)
{
    char dir[PATH_MAX];
    struct store_control control;
    struct wal_folder log;
    tide_io *system_io = NULL;
    int error = tp_check_standby_name(name);
    if (error || (!io && (error = tide_io_open(TIDE_IO_PLAIN, &system_io))))
        return error;
    if (!(error = describe_primary(io ?: system_io, primary_dir, true, dir, &control, &log)))
        error = tp_hold_remove(&log, name);
    tide_io_close(system_io);
    return error;
}
