#include "wal/pg_control.h"

#include "base/error.h"
#include "storage/file.h"

#include <stdlib.h>
#include <string.h>

/* Control files of different major versions can share a version number, so ask PG_VERSION. */
static int check_major_version(const tide_io *io, const char *dir)
{
    char path[PATH_MAX];
    char text[16] = "";
    int result = tp_path(path, "%s/PG_VERSION", dir);
    int64_t bytes = result < 0 ? result : tp_file_load(io, path, text, sizeof text - 1);
    if (bytes < 0)
        return (int)bytes;
    text[strspn(text, "0123456789.")] = '\0';
    if (strtol(text, NULL, 10) == PG_MAJOR_VERSION)
        return 0;
    return tide_fail(-ENOTSUP, "%s is from PostgreSQL %s, and only version %d can be replayed", dir,
                     *text ? text : "of an unknown version", PG_MAJOR_VERSION);
}

int tp_pg_control_read(const tide_io *io, const char *dir, struct pg_control *out)
{
    char path[PATH_MAX];
    int result = check_major_version(io, dir);
    if (result == 0)
        result = tp_path(path, "%s/global/pg_control", dir);
    int64_t bytes = result < 0 ? result : tp_file_load(io, path, out, sizeof *out);
    if (bytes < 0)
        return (int)bytes;
    if (bytes < (int64_t)sizeof *out)
        return tide_fail(-EBADMSG, "%s is cut short", path);
    if (out->version != PG_CONTROL_VERSION)
        return tide_fail(-ENOTSUP, "%s has version %u, where PostgreSQL %d writes %d", path,
                         out->version, PG_MAJOR_VERSION, PG_CONTROL_VERSION);
    if (out->checksum != ~tp_crc32c(WAL_CRC_START, out, offsetof(struct pg_control, checksum)))
        return tide_fail(-EBADMSG, "%s has a wrong checksum", path);
    if (out->page_bytes != WAL_IMAGE_BYTES || out->wal_page_bytes != WAL_PAGE_BYTES ||
        out->alignment != 8)
        return tide_fail(-ENOTSUP,
                         "%s is from a PostgreSQL built with pages of %u bytes, log pages of %u "
                         "and alignment to %u; replay needs 8192, 8192 and 8",
                         dir, out->page_bytes, out->wal_page_bytes, out->alignment);
    return 0;
}
