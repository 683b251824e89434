#include "wal/store_control.h"

#include "base/error.h"
#include "storage/file.h"
#include "wal/survey.h"

#include <string.h>

#define CONTROL_MAGIC   "TIDEPOOL STORE\n"
#define CONTROL_VERSION 1

/* Every version starts with the magic word and the version. */
struct control_file {
    char magic[sizeof CONTROL_MAGIC];
    uint32_t version;
    uint32_t checksum; /* CRC-32C of the rest. */
    struct store_control control;
};

static_assert(sizeof(struct control_file) == 128, "a stored format, without padding");

static uint32_t checksum_of(const struct store_control *control)
{
    return ~tp_crc32c(WAL_CRC_START, control, sizeof *control);
}

static bool is_sound(const struct store_control *control)
{
    return wal_is_segment_size(control->segment_bytes) && control->timeline &&
           control->timeline <= STORE_MAX_TIMELINE && control->redo_lsn &&
           !control->standby_name[STANDBY_NAME_BYTES - 1];
}

int tp_store_control_read(const tide_io *io, const char *dir, struct store_control *out)
{
    char path[PATH_MAX];
    struct control_file file = {0};
    int error = tp_path(path, "%s/" STORE_CONTROL_FILE, dir);
    int64_t bytes = error ? error : tp_file_load(io, path, &file, sizeof file);
    if (bytes < 0)
        return (int)bytes;

    bool has_version = bytes >= (int64_t)offsetof(struct control_file, checksum) &&
                       memcmp(file.magic, CONTROL_MAGIC, sizeof file.magic) == 0;
    if (has_version && file.version != CONTROL_VERSION)
        return tide_fail(-ENOTSUP, "%s has format version %u, but this library reads version %d",
                         path, file.version, CONTROL_VERSION);
    if (!has_version || bytes != sizeof file || file.checksum != checksum_of(&file.control) ||
        !is_sound(&file.control))
        return tide_fail(-EBADMSG, "%s is damaged", path);
    *out = file.control;
    return 0;
}

int tp_store_control_write(const tide_io *io, const char *dir, const struct store_control *control,
                           bool should_sync)
{
    char path[PATH_MAX];
    struct control_file file = {CONTROL_MAGIC, CONTROL_VERSION, checksum_of(control), *control};
    int error = tp_path(path, "%s/" STORE_CONTROL_FILE, dir);
    return error ? error : tp_file_replace(io, path, &file, sizeof file, should_sync);
}

int tp_store_has_log(const tide_io *io, const char *dir)
{
    char path[PATH_MAX];
    return tp_path(path, "%s/" STORE_WAL_FOLDER, dir) ?: tp_path_exists(io, path);
}

int tp_store_wal_folder(const tide_io *io, const char *dir, const struct store_control *control,
                        bool should_sync, struct wal_folder *out)
{
    out->io = io;
    out->system_id = control->system_id;
    out->segment_bytes = control->segment_bytes;
    out->should_sync = should_sync;
    return tp_path(out->path, "%s/" STORE_WAL_FOLDER, dir);
}

int tp_store_settle_log(const tide_io *io, const char *dir, const struct store_control *control,
                        bool should_sync, tide_lsn *durable_lsn)
{
    *durable_lsn = control->durable_lsn;
    if (control->is_closed)
        return 0;
    struct wal_folder folder;
    struct wal_survey survey;
    int error = tp_store_wal_folder(io, dir, control, should_sync, &folder);
    if (error || (error = tp_wal_survey(&folder, control->redo_lsn, folder.segment_bytes, &survey)))
        return error;
    *durable_lsn = MAX(*durable_lsn, survey.durable_lsn);
    /* The last writer may have died before it synced the names of this file and the folder. */
    if (!should_sync || (error = tp_path_sync(io, dir)))
        return error;
    return tp_wal_rewrite_tail(&folder, &survey);
}
