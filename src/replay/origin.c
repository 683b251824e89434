#include "replay/origin.h"

#include "base/error.h"
#include "storage/file.h"
#include "wal/pg_control.h"
#include "wal/store_control.h"

#include <stdio.h>

/* ---- PostgreSQL ---- */

/* These need a recovery that knows of archives, backups and recovery targets. */
static int refuse_other_recoveries(const tide_io *io, const char *dir,
                                   const struct pg_control *control)
{
    static const struct {
        const char *file, *meaning;
    } signs[] = {
        {"backup_label", "a base backup"},
        {"standby.signal", "a standby"},
        {"recovery.signal", "set up for archive recovery"},
    };
    for (size_t i = 0; i < LENGTH_OF(signs); i++) {
        char path[PATH_MAX];
        int exists = tp_path(path, "%s/%s", dir, signs[i].file) ?: tp_path_exists(io, path);
        if (exists < 0)
            return exists;
        if (exists)
            return tide_fail(-ENOTSUP, "%s is %s (it has %s); replay does only crash recovery", dir,
                             signs[i].meaning, signs[i].file);
    }
    bool is_backup = control->backup_start_lsn || control->needs_backup_end;
    if (is_backup || control->state == PG_IN_ARCHIVE_RECOVERY ||
        control->state == PG_SHUT_DOWN_IN_RECOVERY)
        return tide_fail(-ENOTSUP, "%s is %s, says its pg_control; replay does only crash recovery",
                         dir, is_backup ? "a base backup" : "a standby");
    return 0;
}

static int check_checkpoint(const struct origin *origin, tide_lsn lsn)
{
    tide_wal_reader_options options = origin->log;
    options.start_lsn = lsn;
    tide_wal_reader *reader;
    const tide_wal_record *record = NULL;
    int result =
        tide_wal_reader_open(origin->wal_dir, &options, &reader) ?: tide_wal_read(reader, &record);
    if (result == 0 &&
        !(record && record->manager == TIDE_WAL_XLOG && record->info <= XLOG_CHECKPOINT_ONLINE)) {
        tide_wal_end end;
        tide_wal_reader_get_end(reader, &end);
        result = tide_fail(-EBADMSG, "%s lacks the last checkpoint, at " TIDE_LSN_FORMAT ": %s",
                           origin->wal_dir, TIDE_LSN_ARGS(lsn),
                           record ? "another record is there" : end.reason);
    }
    tide_wal_reader_close(reader);
    return result;
}

static int read_postgres(const tide_io *io, const char *dir, struct origin *out)
{
    struct pg_control control;
    int result =
        tp_pg_control_read(io, dir, &control) ?: refuse_other_recoveries(io, dir, &control);
    if (result < 0)
        return result;
    out->log.start_lsn = control.checkpoint.redo_lsn;
    out->log.system_id = control.system_id;
    out->log.segment_bytes = control.wal_segment_bytes;
    /* A promoted standby can crash before it has checkpointed on its new timeline. */
    out->log.timeline = MAX(control.checkpoint.timeline, control.min_recovery_timeline);
    out->durable_lsn = MAX(control.checkpoint_lsn + 1, control.min_recovery_lsn);
    out->has_checksums = control.checksum_version != 0;
    out->logs_hints = out->has_checksums || control.wal_log_hints;
    out->label_name = "PG_VERSION";
    snprintf(out->tablespace_folder, sizeof out->tablespace_folder, "PG_%d_%u", PG_MAJOR_VERSION,
             control.catalog_version);
    return check_checkpoint(out, control.checkpoint_lsn);
}

/* ---- A store ---- */

static int read_store(const tide_io *io, const char *dir, struct origin *out)
{
    struct store_control control;
    int result = tp_store_control_read(io, dir, &control);
    if (result < 0)
        return result;
    out->log.start_lsn = control.redo_lsn;
    out->log.system_id = control.system_id;
    out->log.segment_bytes = control.segment_bytes;
    out->durable_lsn = control.durable_lsn;
    out->has_checksums = out->logs_hints = true;
    out->label_name = STORE_CONTROL_FILE;
    return 0;
}

/* ---- Either ---- */

struct segment_walk {
    const tide_io *io;
    struct origin *origin;
    bool should_sync;
    int result;
};

static int visit_segment(void *argument, const char *name, bool is_directory)
{
    struct segment_walk *walk = argument;
    struct origin *origin = walk->origin;
    uint32_t timeline;
    uint64_t segment;
    if (is_directory ||
        !tp_wal_parse_segment_name(name, origin->log.segment_bytes, &timeline, &segment))
        return 0;
    tide_lsn end_lsn = (segment + 1) * origin->log.segment_bytes;
    origin->segments_end_lsn = MAX(origin->segments_end_lsn, end_lsn);
    char path[PATH_MAX];
    if (walk->should_sync && end_lsn > origin->log.start_lsn)
        walk->result =
            tp_path(path, "%s/%s", origin->wal_dir, name) ?: tp_path_sync(walk->io, path);
    return walk->result < 0;
}

static int walk_segments(const tide_io *io, struct origin *origin, bool should_sync)
{
    struct segment_walk walk = {io, origin, should_sync, 0};
    int result = io->list(io->context, origin->wal_dir, visit_segment, &walk);
    if (result < 0)
        return tp_fail_errno(result, "cannot list %s", origin->wal_dir);
    return walk.result ?: should_sync ? tp_path_sync(io, origin->wal_dir) : 0;
}

int tp_origin_read(const tide_io *io, const char *dir, struct origin *out)
{
    *out = (struct origin){.log = TIDE_WAL_READER_OPTIONS_INIT};
    out->log.io = io;
    tide_directory_info info;
    int result = tide_directory_inspect(dir, io, &info) ?: tp_path(out->wal_dir, "%s/pg_wal", dir);
    if (result < 0)
        return result;
    out->owner = info.owner;
    if (info.owner == TIDE_OWNER_POOL)
        return tide_fail(-ENOTSUP, "%s belongs to a plain pool, which has no log to replay", dir);
    result =
        info.owner == TIDE_OWNER_STORE ? read_store(io, dir, out) : read_postgres(io, dir, out);
    if (result == 0 && !wal_is_segment_size(out->log.segment_bytes))
        return tide_fail(-EBADMSG, "the control file of %s gives log segments of %u bytes", dir,
                         out->log.segment_bytes);
    return result ?: walk_segments(io, out, false);
}

int tp_origin_settle_log(const tide_io *io, const char *dir, bool should_sync,
                         struct origin *origin)
{
    if (origin->owner == TIDE_OWNER_POSTGRES)
        return should_sync ? walk_segments(io, origin, true) : 0;
    struct store_control control;
    return tp_store_control_read(io, dir, &control)
               ?: tp_store_settle_log(io, dir, &control, should_sync, &origin->durable_lsn);
}
