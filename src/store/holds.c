#include "store/holds.h"

#include "base/error.h"
#include "storage/file.h"
#include "wal/store_control.h"

#include <stdio.h>
#include <string.h>

#define HOLDS_FOLDER    "%s/standbys"
#define HOLD_TEXT_BYTES 64
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

static bool is_standby_name(const char *name)
{
    size_t length = strspn(name, NAME_CHARACTERS);
    return length && length < STANDBY_NAME_BYTES && !name[length];
}

int tp_check_standby_name(const char *name)
{
    if (is_standby_name(name))
        return 0;
    return tide_fail(-EINVAL,
                     "the standby's name \"%s\" is not 1 to %d letters, digits, '-' or '_'", name,
                     STANDBY_NAME_BYTES - 1);
}

static int hold_path(char out[PATH_MAX], const struct wal_folder *folder, const char *name)
{
    return tp_path(out, HOLDS_FOLDER "/%s", folder->path, name);
}

int tp_hold_refuse_existing(const struct wal_folder *folder, const char *name)
{
    char path[PATH_MAX];
    int exists = hold_path(path, folder, name) ?: tp_path_exists(folder->io, path);
    if (exists <= 0)
        return exists;
    return tide_fail(-EEXIST, "there is already a standby named %s; if it is gone, remove %s", name,
                     path);
}

int tp_hold_write(const struct wal_folder *folder, const char *name, tide_lsn lsn)
{
    char path[PATH_MAX], text[HOLD_TEXT_BYTES];
    int length =
        snprintf(text, sizeof text, "format 1\nkeep " TIDE_LSN_FORMAT "\n", TIDE_LSN_ARGS(lsn));
    int error = tp_path(path, HOLDS_FOLDER, folder->path);
    if (error || (error = tp_directory_make(folder->io, path, folder->should_sync)) ||
        (error = hold_path(path, folder, name)))
        return error;
    return tp_file_replace(folder->io, path, text, (size_t)length, folder->should_sync);
}

int tp_hold_remove(const struct wal_folder *folder, const char *name)
{
    char path[PATH_MAX];
    int error = hold_path(path, folder, name);
    if (!error && (error = folder->io->unlink(folder->io->context, path)))
        return tp_fail_errno(error, "cannot remove %s", path);
    return error;
}

struct hold_search {
    const struct wal_folder *folder;
    tide_lsn oldest_lsn;
};

static int read_hold(void *argument, const char *name, bool is_directory)
{
    struct hold_search *search = argument;
    if (is_directory || !is_standby_name(name))
        return 0;
    char path[PATH_MAX], text[HOLD_TEXT_BYTES] = "", last;
    int error = hold_path(path, search->folder, name);
    int64_t bytes = error ? error : tp_file_load(search->folder->io, path, text, sizeof text - 1);
    if (bytes < 0)
        return bytes == -ENOENT ? 0 : (int)bytes;
    uint32_t high, low;
    bool is_whole = sscanf(text, "format 1 keep %8X/%8X%c", &high, &low, &last) == 3;
    search->oldest_lsn = MIN(search->oldest_lsn, is_whole ? (tide_lsn)high << 32 | low : 0);
    return 0;
}

int tp_oldest_hold(const struct wal_folder *folder, tide_lsn *lsn)
{
    char path[PATH_MAX];
    struct hold_search search = {folder, UINT64_MAX};
    int error = tp_path(path, HOLDS_FOLDER, folder->path);
    if (error)
        return error;
    error = folder->io->list(folder->io->context, path, read_hold, &search);
    *lsn = search.oldest_lsn;
    return error && error != -ENOENT ? tp_fail_errno(error, "cannot read the files in %s", path)
                                     : 0;
}
