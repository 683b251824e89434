/* The segment files of a log that we write: listing, making, recycling and repairing them.
 *
 * A segment appears under its name only at its full size. A number has one file: when a new
 * timeline starts, the current segment is renamed, not copied. These calls take no lock. */
#ifndef TIDEPOOL_WAL_SEGMENTS_H
#define TIDEPOOL_WAL_SEGMENTS_H

#include "wal/format.h"

/* Longer writes make page-cache folios so large that each later commit in them syncs slower. */
#define WAL_WRITE_BYTES (64U << 10)

struct wal_folder {
    const tide_io *io;
    uint64_t system_id;
    uint32_t segment_bytes;
    bool should_sync;
    char path[PATH_MAX];
};

struct wal_segment {
    uint64_t number;
    uint32_t timeline;
};

struct wal_segment_list {
    struct wal_segment *items; /* For free(). By number, then timeline. */
    size_t count;
};

int tp_wal_list_segments(const struct wal_folder *folder, struct wal_segment_list *out);

static inline int wal_segment_path(char out[PATH_MAX], const struct wal_folder *folder,
                                   struct wal_segment segment)
{
    return tp_wal_segment_path(out, folder->path, segment.timeline, segment.number,
                               folder->segment_bytes);
}

static inline tide_lsn wal_page_start(tide_lsn lsn)
{
    return lsn & ~(tide_lsn)(WAL_PAGE_BYTES - 1);
}

/* Sees that a segment durably exists: it may be there already, or under an earlier timeline's name.
 * A new one is filled with zeros if `should_fill`, so that syncing it changes no metadata. */
int tp_wal_provide_segment(const struct wal_folder *folder, struct wal_segment segment,
                           bool should_fill);

/* Renames segments numbered below `first_kept` to follow the newest, until `spares` of them follow
 * `current`. The caller keeps tp_wal_provide_segment() from running meanwhile. */
int tp_wal_recycle_segments(const struct wal_folder *folder, uint64_t first_kept,
                            struct wal_segment current, uint64_t spares);

/* Removes the segments numbered from `first` up to, but not including, `end`. */
int tp_wal_remove_segments(const struct wal_folder *folder, uint64_t first, uint64_t end);

/* Durably erases all that follows the log's end. A crash can keep later records while it loses
 * earlier ones, and new records might happen to end just where one of those begins. */
int tp_wal_erase_after(const struct wal_folder *folder, uint32_t timeline, tide_lsn end_lsn);

/* Writes the history file of a timeline that leaves its parent at `lsn`. */
int tp_wal_write_history(const struct wal_folder *folder, uint32_t parent, uint32_t timeline,
                         tide_lsn lsn);

#endif
