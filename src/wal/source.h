/* The reader's view of a folder of segments: which file holds a position, and its bytes. */
#ifndef TIDEPOOL_WAL_SOURCE_H
#define TIDEPOOL_WAL_SOURCE_H

#include "wal/format.h"

struct timeline_start {
    uint32_t timeline;
    uint64_t segment; /* The first that it has a file for. */
};

struct wal_source {
    const tide_io *io;
    uint64_t system_id;
    uint32_t segment_bytes;
    uint32_t target_timeline; /* 0: those that the folder has. */
    struct timeline_start *timelines;
    size_t timeline_count, timeline_capacity;
    bool knows_timelines;

    int file; /* Negative while none is open. */
    uint64_t segment;
    char path[PATH_MAX]; /* Of the segment last asked for. */
    char dir[PATH_MAX];
};

/* Takes what the options leave out from the oldest segment. If they give no start, *start_lsn
 * becomes that segment's. The source must be closed even if this fails. */
int tp_wal_source_open(struct wal_source *source, const char *dir, const tide_io *io,
                       const tide_wal_reader_options *options, tide_lsn *start_lsn);
void tp_wal_source_close(struct wal_source *source);

/* Reads from one segment. Returns the bytes read, which are 0 if its file is absent. */
int64_t tp_wal_source_read(struct wal_source *source, tide_lsn lsn, void *out, size_t bytes);

/* Makes the next read look at the folder again, where a file may have been renamed or replaced. */
void tp_wal_source_forget(struct wal_source *source);

#endif
