/* Copies a tree of files through the I/O seam. */
#ifndef TIDEPOOL_REPLAY_COPY_H
#define TIDEPOOL_REPLAY_COPY_H

#include <tidepool/io.h>

/* Links are followed, so the copy has none and shares nothing with the original. */
struct tree_copy {
    const tide_io *io;
    const char *from, *to; /* Absolute. `to` is made if it is absent. */
    /* Files in the top folder, or NULL: one to leave out, and one without which nobody takes the
     * tree for whole, which is copied when all others are there. */
    const char *omitted_name, *last_name;
    unsigned threads;
    bool should_sync;
    /* May be NULL. Runs on the calling thread, and a negative result stops the copy. */
    int (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
    void *context;
};

int tp_copy_tree(const struct tree_copy *copy);

#endif
