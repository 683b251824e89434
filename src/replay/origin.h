/* What a directory's owner recorded about its recovery, in the same terms for either owner. */
#ifndef TIDEPOOL_REPLAY_ORIGIN_H
#define TIDEPOOL_REPLAY_ORIGIN_H

#include <limits.h>
#include <tidepool/wal.h>

struct origin {
    tide_owner owner;
    char wal_dir[PATH_MAX];
    tide_wal_reader_options log; /* From the redo point. */
    tide_lsn durable_lsn;        /* The log must reach this far. */
    tide_lsn segments_end_lsn;   /* It cannot reach further. */
    bool has_checksums;
    bool logs_hints;
    char tablespace_folder[32]; /* Empty for a store. */
    const char *label_name;     /* The file that marks the directory as its owner's. */
};

/* Changes nothing, and refuses a directory that replay must leave alone. `dir` is absolute. */
int tp_origin_read(const tide_io *io, const char *dir, struct origin *out);

/* Before any page changes: makes durable what a crash left of the log, so that no page can get
 * ahead of it. That may raise durable_lsn. */
int tp_origin_settle_log(const tide_io *io, const char *dir, bool should_sync,
                         struct origin *origin);

#endif
