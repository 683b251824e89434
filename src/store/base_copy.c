/* Copies a running store without its help. That is sound because of the order:
 *
 *   1. A hold makes the store keep its log.
 *   2. Its control file gives a redo point. A page that changes after that has an image in the log.
 *   3. The files are copied, so pages may be torn, or of any age.
 *   4. The log is copied to a point past every change that those pages show.
 *   5. The copy's control file is written. Until then nothing opens it. */
#include "replay/copy.h"
#include "replay/crew.h"
#include "storage/file.h"
#include "store/holds.h"
#include "store/standby.h"
#include "store/state.h"
#include "wal/survey.h"

#include <stdlib.h>
#include <string.h>

#define SURVEY_PATIENCE_BYTES (1U << 20)

struct copy {
    const tide_io *io;
    bool should_sync;
    unsigned threads;
    struct store_control control;
    struct wal_folder from_log, to_log;
    char from[PATH_MAX], to[PATH_MAX];
};

/* ---- Files ---- */

/* The log and the control file come later. A folder with a log is another store, or this copy. */
static int is_omitted(const tide_io *io, const char *path, const char *name, bool is_directory)
{
    name = basename(name);
    if (strcmp(name, STORE_WAL_FOLDER) == 0 ||
        strncmp(name, STORE_CONTROL_FILE, strlen(STORE_CONTROL_FILE)) == 0)
        return 1;
    return is_directory ? tp_store_has_log(io, path) : 0;
}

/* What goes meanwhile was truncated or dropped, and the log says so. */
static int copy_files(const struct copy *copy)
{
    return tp_copy_tree(&(struct tree_copy){.io = copy->io,
                                            .from = copy->from,
                                            .to = copy->to,
                                            .threads = copy->threads,
                                            .should_sync = copy->should_sync,
                                            .is_changing = true,
                                            .omits = is_omitted});
}

/* ---- The log ---- */

static int find_log_end(const struct copy *copy, tide_lsn *end_lsn)
{
    struct wal_survey survey;
    tide_wal_reader *reader;
    int error =
        tp_wal_survey(&copy->from_log, copy->control.redo_lsn, SURVEY_PATIENCE_BYTES, &survey);
    if (error || (error = tp_store_open_reader(&copy->from_log, copy->control.redo_lsn, &reader)))
        return error;
    /* A busy primary could keep ahead of the reader for ever. The survey came after the files were
     * copied, and can have missed only a segment that was being renamed. */
    tide_lsn enough_lsn =
        MAX(survey.written_lsn, copy->control.redo_lsn) + 2 * (tide_lsn)copy->control.segment_bytes;
    const tide_wal_record *record;
    while (!(error = tide_wal_read(reader, &record)) && record && record->end_lsn < enough_lsn)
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
    return error || !copy->should_sync ? error : tp_file_sync(copy->io, file, path);
}

static int copy_segment(struct copy *copy, struct wal_segment segment, tide_lsn end_lsn)
{
    char from[PATH_MAX], to[PATH_MAX];
    uint32_t segment_bytes = copy->control.segment_bytes;
    copy->control.timeline = MAX(copy->control.timeline, segment.timeline);
    int error = wal_segment_path(from, &copy->from_log, segment);
    if (error || (error = wal_segment_path(to, &copy->to_log, segment)))
        return error;
    int file = tp_file_open(copy->io, to, O_WRONLY | O_CREAT | O_EXCL);
    if (file < 0)
        return file;
    uint64_t bytes = MIN(segment_bytes, end_lsn - segment.number * segment_bytes);
    error = tp_copy_bytes(copy->io, from, file, to, bytes) ?: finish_segment(copy, to, file, bytes);
    copy->io->close(copy->io->context, file);
    return error;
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
        (error = tp_directory_make(io, copy->to_log.path, false)) || (error = copy_files(copy)) ||
        (error = copy_log(copy)))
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
    struct copy copy = {
        .io = pool_options.io ?: system_io,
        .should_sync = !pool_options.no_sync,
        .threads = MIN(tp_crew_size(store_options.recovery_threads), TIDE_REPLAY_MAX_THREADS)};
    error = create(&copy, primary_dir, dir, settings.name);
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
