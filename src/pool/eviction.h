/* Which page leaves: S3-FIFO, with a first queue in which uses do not count, as in Clock2Q+.
 *
 * A page starts as a newcomer, where the burst of uses that follows its load is forgotten. Then it
 * is on probation: if it is used there it joins the regulars, and otherwise it leaves, so a scan
 * flows past the regulars. Those go round as in a clock, losing one use each time. A page that left
 * not long ago, by its ghost, comes back as a regular.
 *
 * All of this needs pool->lock. */
#ifndef TIDEPOOL_POOL_EVICTION_H
#define TIDEPOOL_POOL_EVICTION_H

#include <tidepool/pool.h>

/* As divisors of the frames: the newcomers, and those together with the pages on probation. */
#define NEWCOMER_SHARE 20
#define UNPROVEN_SHARE 5

struct frame_queue {
    uint32_t head, tail, count;
};

/* A frame joins a queue when first used. It keeps its place if its page is dropped. */
struct eviction {
    struct frame_queue newcomers, probation, regulars;
    uint32_t *links;  /* For each frame, the next in its queue plus one; 0 if it is in none. */
    uint16_t *ghosts; /* Hashes of tags that left, one for each frame; newer ones overwrite. */
};

/* A frame, and the page that it held when this was noted. */
struct page_place {
    uint64_t tag;
    uint32_t index;
};

enum eviction_outcome {
    EVICTED,    /* The frame is the caller's, and in no queue. */
    MUST_CLEAN, /* It is next to leave, but dirty. */
    MUST_WAIT,  /* It is in I/O, and nothing else can leave. */
    ALL_HELD,
};

/* No frame may be free. */
enum eviction_outcome tp_evict(tide_pool *pool, bool should_skip_dirty, uint32_t *index);

/* Starts loading what the two calls around it will read for this tag. Needs no lock. */
void tp_eviction_prefetch(const tide_pool *pool, uint64_t tag);

/* Queues a frame that has just been given a page. */
void tp_eviction_admit(tide_pool *pool, uint32_t index, uint64_t tag);

/* Lists the dirty pages that would leave among `depth` frames of a queue, from `index` on. */
size_t tp_eviction_list_dirty(tide_pool *pool, uint32_t index, size_t depth,
                              struct page_place *out);

#endif
