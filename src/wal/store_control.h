/* A store's control file: which log is its own, and where recovery starts in it. */
#ifndef TIDEPOOL_WAL_STORE_CONTROL_H
#define TIDEPOOL_WAL_STORE_CONTROL_H

#include "wal/segments.h"

#define STORE_CONTROL_FILE "store_control"
#define STORE_MAX_TIMELINE 1000000U /* A timeline's history has a line for each before it. */
#define STORE_WAL_FOLDER   "pg_wal"
#define STANDBY_NAME_BYTES 64

/* As it is stored, between a magic word with the format's version and a checksum. */
struct store_control {
    uint64_t system_id;
    tide_lsn redo_lsn;
    tide_lsn durable_lsn; /* The log was synced at least this far. */
    uint32_t segment_bytes;
    uint32_t timeline;                     /* The newest; redo_lsn may lie in an earlier one. */
    uint32_t is_closed;                    /* The log is synced, and nothing follows it. */
    uint32_t is_standby;                   /* Its log is another store's, and it may add nothing. */
    char standby_name[STANDBY_NAME_BYTES]; /* Empty in a primary. */
};

/* Fails with -ENOENT, -ENOTSUP (another version) or -EBADMSG. */
int tp_store_control_read(const tide_io *io, const char *dir, struct store_control *out);

/* A crash leaves either the old file or the new one. */
int tp_store_control_write(const tide_io *io, const char *dir, const struct store_control *control,
                           bool should_sync);

/* Describes the log of the store in `dir`. */
int tp_store_wal_folder(const tide_io *io, const char *dir, const struct store_control *control,
                        bool should_sync, struct wal_folder *out);

/* For recovery, before it changes any page. Makes durable whatever log a crash left unsynced, and
 * gives the point below which the log is known to be whole: the control file's, or a later one
 * that the log's pages record. */
int tp_store_settle_log(const tide_io *io, const char *dir, const struct store_control *control,
                        bool should_sync, tide_lsn *durable_lsn);

/* Whether a directory has a store's log folder: 1 or 0, or an error. */
int tp_store_has_log(const tide_io *io, const char *dir);

#endif
