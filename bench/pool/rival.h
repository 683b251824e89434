/* What an embedder might use instead of Tidepool, to reach the pages of one file. */
#ifndef TIDEPOOL_BENCH_POOL_RIVAL_H
#define TIDEPOOL_BENCH_POOL_RIVAL_H

#include "bench/pool/side.h"

struct rival {
    const char *subject;
    /* Returns a side that can only walk and close, over `pages` pages of its own. Its cache, if it
     * has one, is the size of the options' pool. */
    struct side *(*open)(tide_pool_options options, uint32_t pages);
    bool has_direct_io, is_read_only;
};

extern const struct rival memory_rival, mmap_rival, pread_rival, berkeley_rival;

/* --rivals */
extern const struct cli_option rival_options[];
extern bool wants_rivals;

/* Plain memory, which is the limit, and with --rivals the others. The list ends with NULL. */
const struct rival *const *chosen_rivals(void);

struct side *rival_open(const struct rival *rival, tide_pool_options options, uint32_t pages);

/* Writes the pages to a new scratch file, one at a time as a pool would, and returns its path. */
const char *write_rival_file(uint32_t pages);

/* Why there is no room for one, or NULL. */
const char *rival_shortage(uint32_t pages);

#endif
