/* Pending syncs. A failed sync is lasting: the kernel may have dropped the data and would let a
 * second try succeed. */
#ifndef TIDEPOOL_STORAGE_SYNC_H
#define TIDEPOOL_STORAGE_SYNC_H

#include "storage/descriptors.h"

/* Notes that a file of this relation's database was made or removed. */
void tp_sync_note_directory(struct storage *storage, tide_relid rel);

/* Makes durable every change that was finished before the call. */
int tp_sync_all(struct storage *storage);

/* Likewise for some forks' files, and for directories. */
int tp_sync_forks(struct storage *storage, const struct segment_array *const *forks, size_t count);

#endif
