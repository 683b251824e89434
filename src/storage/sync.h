/* Pending syncs. A failed sync is lasting: the kernel may have dropped the data and would let a
 * second try succeed. */
#ifndef TIDEPOOL_STORAGE_SYNC_H
#define TIDEPOOL_STORAGE_SYNC_H

#include "storage/descriptors.h"

/* Notes that a file of this relation's database was made or removed. */
void tp_sync_note_directory(struct storage *storage, tide_relid rel);

/* Makes the next round sync every relation file and directory. */
void tp_sync_note_everything(struct storage *storage);

/* Syncs the changes to these forks' files that were finished before the call, or with NULL those
 * to all files. A file that is removed meanwhile is passed over. */
int tp_sync_files(struct storage *storage, const struct segment_array *const *forks, size_t count);

/* Likewise for the files that were made and removed. */
int tp_sync_directories(struct storage *storage);

#endif
