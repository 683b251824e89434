/* Who owns a directory, what it records about itself, and the lock on it. */
#ifndef TIDEPOOL_STORAGE_DIRECTORY_H
#define TIDEPOOL_STORAGE_DIRECTORY_H

#include <limits.h>
#include <tidepool/pool.h>

struct directory {
    char root[PATH_MAX]; /* Absolute, with room for any path of the layout. */
    tide_directory_info info;
    bool is_read_only;
    /* Its last writer did not sync all that it wrote, and the kernel may not have yet either. */
    bool may_be_unsynced;
    int locked_file;
};

/* Checks the options against the directory, or makes it to match them, and locks it. */
int tp_directory_open(struct directory *directory, const tide_io *io, const char *path,
                      const tide_pool_options *options);

/* `is_synced` says that everything in it is durable. */
void tp_directory_close(struct directory *directory, const tide_io *io, bool is_synced);

#endif
