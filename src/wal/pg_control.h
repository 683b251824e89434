/* PostgreSQL's global/pg_control, which says where its recovery starts. We only read it. */
#ifndef TIDEPOOL_WAL_PG_CONTROL_H
#define TIDEPOOL_WAL_PG_CONTROL_H

#include "wal/format.h"

#define PG_MAJOR_VERSION   18
#define PG_CONTROL_VERSION 1800

enum pg_state {
    PG_STARTING,
    PG_SHUT_DOWN,
    PG_SHUT_DOWN_IN_RECOVERY,
    PG_SHUTTING_DOWN,
    PG_IN_CRASH_RECOVERY,
    PG_IN_ARCHIVE_RECOVERY,
    PG_IN_PRODUCTION,
};

struct pg_control {
    uint64_t system_id;
    uint32_t version;
    uint32_t catalog_version;
    uint32_t state; /* enum pg_state */
    int64_t time_seconds;
    tide_lsn checkpoint_lsn;
    struct wal_checkpoint checkpoint;
    tide_lsn unlogged_lsn;
    tide_lsn min_recovery_lsn; /* After a promotion, until the next checkpoint. */
    uint32_t min_recovery_timeline;
    tide_lsn backup_start_lsn;
    tide_lsn backup_end_lsn;
    uint8_t needs_backup_end;
    int32_t wal_level;
    uint8_t wal_log_hints;
    int32_t process_limits[5];
    uint8_t tracks_commit_times;
    uint32_t alignment;
    double float_sample;
    uint32_t page_bytes;
    uint32_t segment_blocks;
    uint32_t wal_page_bytes;
    uint32_t wal_segment_bytes;
    uint32_t catalog_limits[4];
    uint8_t passes_float8_by_value;
    uint32_t checksum_version; /* 0: pages have no checksums. */
    uint8_t char_is_signed;
    uint8_t authentication_nonce[32];
    uint32_t checksum;
};

static_assert(offsetof(struct pg_control, checksum) == 292, "PostgreSQL's layout");

/* Fails with -ENOTSUP for another major version, or a build with other page sizes. */
int tp_pg_control_read(const tide_io *io, const char *dir, struct pg_control *out);

#endif
