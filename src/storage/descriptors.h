/* The descriptor cache: segment files are opened on demand, within a budget. */
#ifndef TIDEPOOL_STORAGE_DESCRIPTORS_H
#define TIDEPOOL_STORAGE_DESCRIPTORS_H

#include "storage/storage.h"

#include <fcntl.h>

/* Guarded by storage->lock, but a user may read `name` and `file` without it. */
struct segment {
    struct segment_name name;
    int file; /* -1 while closed. */
    uint32_t users;
    bool is_opening;
    bool is_unsynced;  /* And so on a list, by sync_link. */
    bool is_forgotten; /* Its fork let go of it; the last user frees it. */
    TAILQ_ENTRY(segment) idle_link;
    LIST_ENTRY(segment) sync_link;
};

/* A fork's segments by number, NULL where none has been used. Guarded by storage->lock. */
struct segment_array {
    struct segment **items;
    size_t capacity;
};

/* Beside open(2)'s flags: fail with this error rather than wait for the budget. A thread that
 * already uses a segment must ask so, or two could wait for each other. */
#define SEGMENT_NO_WAIT O_NONBLOCK
#define SEGMENT_NO_ROOM (-EAGAIN)

/* Keeps a segment's file open until it is released. `flags` apply if it has to be opened. */
int tp_segment_acquire(struct storage *storage, struct segment_array *segments,
                       const struct segment_name *name, int flags, struct segment **out);
void tp_segment_release(struct storage *storage, struct segment *segment, bool was_changed);

/* The same, with storage->lock held. Opening lets go of it meanwhile. Release the segment even if
 * opening fails. */
int tp_segment_acquire_locked(struct storage *storage, struct segment *segment, int flags);
void tp_segment_release_locked(struct storage *storage, struct segment *segment, bool was_changed);

/* Lets go of the segments from `first` on, and of their pending syncs. Only a sync may be using
 * them. From 0, it frees the array too. */
void tp_segments_forget(struct storage *storage, struct segment_array *segments, uint32_t first);

#endif
