/* A fork's segment files and their sizes.
 *
 * Every segment but the last is full. Files after one that is not full are stale: a crash or
 * PostgreSQL left them, and they are removed before the fork grows up to them.
 *
 * The caller runs one of these calls at a time on a fork, and publishes `nblocks` itself, so that
 * its log can come between a change and its visibility. */
#ifndef TIDEPOOL_STORAGE_FORK_FILES_H
#define TIDEPOOL_STORAGE_FORK_FILES_H

#include "storage/descriptors.h"

struct fork_files {
    tide_relid rel;
    tide_fork fork;
    _Atomic uint32_t nblocks;
    /* Blocks from here on have never been written, so reading them takes no I/O. */
    _Atomic uint32_t first_blank;
    _Atomic bool is_size_known;
    bool exists;
    bool has_partial_block;     /* Stray bytes follow the last block. */
    bool has_no_later_segments; /* Not even stale ones. False if that is not known. */
    struct segment_array segments;
};

/* Learns the size from the files, but never lowers it: blocks may have been handed out. */
int tp_fork_measure(struct storage *storage, struct fork_files *files);

/* Makes the first segment, empty. */
int tp_fork_create(struct storage *storage, struct fork_files *files);

/* These take the files from one size to another. A grow that fails is undone. */
int tp_fork_grow(struct storage *storage, struct fork_files *files, uint32_t from, uint32_t to);
int tp_fork_cut(struct storage *storage, struct fork_files *files, uint32_t from, uint32_t to);

/* Takes back a grow because of `error`, which it returns with its message. If that leaves the files
 * too long, the storage has failed. */
int tp_fork_undo_grow(struct storage *storage, struct fork_files *files, uint32_t from, uint32_t to,
                      int error);

/* Removes all the files of a fork that had `nblocks`. */
int tp_fork_remove(struct storage *storage, struct fork_files *files, uint32_t nblocks);

/* Writes the full path of the file that holds a block, and returns `out`. */
char *tp_fork_block_path(char out[PATH_MAX], const struct storage *storage,
                         const struct fork_files *files, uint32_t block);

#endif
