/* Copies a tree of files through the I/O seam. */
#ifndef TIDEPOOL_REPLAY_COPY_H
#define TIDEPOOL_REPLAY_COPY_H

#include <tidepool/io.h>

/* A folder that is a whole file system has this, which only root may read. It is never copied. */
#define LOST_AND_FOUND "lost+found"

/* Links are followed, so the copy has none and shares nothing with the original. */
struct tree_copy {
    const tide_io *io;
    const char *from, *to; /* Absolute. `to` is made if it is absent. */
    /* May be NULL. Gives 1 to leave a file or folder out, 0 to copy it, or an error. `name` is the
     * part of `path` after `from`, such as "/base/5". */
    int (*omits)(const tide_io *io, const char *path, const char *name, bool is_directory);
    /* NULL, or a file in the top folder without which nobody takes the tree for whole. It is copied
     * when all others are there. */
    const char *last_name;
    unsigned threads;
    bool should_sync;
    bool is_changing; /* What goes meanwhile is left out. */
    /* May be NULL. Runs on the calling thread, and a negative result stops the copy. */
    int (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
    void *context;
};

int tp_copy_tree(const struct tree_copy *copy);

/* Copies the start of one file to `target`, which is open on the path `to`. */
int tp_copy_bytes(const tide_io *io, const char *from, int target, const char *to,
                  uint64_t most_bytes);

#endif
