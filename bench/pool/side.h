/* One side of a comparison: Tidepool's pool or PostgreSQL's, behind the same few operations. */
#ifndef TIDEPOOL_BENCH_POOL_SIDE_H
#define TIDEPOOL_BENCH_POOL_SIDE_H

#include "bench/harness/bench.h"
#include "bench/pool/work.h"

#define PEEK_SUBJECT    "optimistic" /* Tidepool, with TOUCH_PEEK. */
#define SEGMENT_BLOCKS  (GIB / PAGE_BYTES)
#define READS_IN_FLIGHT 64 /* For VISIT_READ_BATCHED. */

struct outcome {
    double ns;
    uint64_t check; /* The sum of the words seen; after a drop, its relations' pages left. */
};

static inline struct outcome outcome_since(uint64_t start_ns, uint64_t check)
{
    return (struct outcome){(double)(now_ns() - start_ns), check};
}

struct side {
    const char *subject;
    uint32_t frames;

    /* Makes the first `count` relations, empty, through the system's own calls. */
    struct outcome (*make)(struct side *side, uint32_t count);
    /* Makes a fork, as a sparse file. */
    void (*create)(struct side *side, uint32_t relation, tide_fork fork, uint32_t blocks);
    struct outcome (*visit)(struct side *side, const struct page_ref *pages, size_t count,
                            enum visit visit);
    struct outcome (*walk)(struct side *side, struct walk walk);
    /* Discards a main fork's buffers. PostgreSQL trusts its cached size only in recovery. */
    struct outcome (*discard)(struct side *side, uint32_t relation, bool is_in_recovery);
    /* Cuts the first `count` relations as VACUUM does, or removes them, with one call each. */
    struct outcome (*cut)(struct side *side, uint32_t count);
    struct outcome (*remove)(struct side *side, uint32_t count);
    void (*checkpoint)(struct side *side);
    /* Writes nothing out, and removes the files. */
    void (*close)(struct side *side);
};

/* The suites' sides are numbered: 0 is Tidepool, and the peers follow. */
#define SIDE_COUNT (1 + bench.peer_count)
const char *side_subject(size_t index);

/* Neither side has a background writer. PostgreSQL takes the pool's size, sync and direct I/O
 * settings from the options, and has a process for each thread that is to walk at once. */
struct side *side_open(size_t index, tide_pool_options options, uint32_t threads);
struct side *open_our_side(tide_pool_options options);
struct side *open_peer_side(const struct postgres *peer, tide_pool_options options,
                            uint32_t threads);

/* Our side with the library's default of reserving a file's space, rather than sparse files. */
struct side *open_reserving_side(tide_pool_options options);

/* The check counts the calls that gave the right answer. */
struct outcome peer_repeat_call(struct side *side, enum call call, uint32_t relation,
                                uint32_t count);

/* Why that side lacks room for a pool that will hold this many pages, or NULL. */
const char *side_shortage(size_t index, tide_pool_options options, uint64_t pages_used);

/* Says so under the table if Tidepool's pool is larger than the free memory. */
void note_if_overcommitted(struct table *table, uint64_t pool_bytes);

/* For what only Tidepool's side does. */
const char *our_directory(struct side *side);
tide_pool *our_pool(struct side *side);
tide_rel *our_relation(struct side *side, uint32_t relation);
tide_pool_stats our_stats(struct side *side);

/* A pool that reads its pages without touching them. They take no memory, so a machine can fill a
 * pool far larger than itself, for work that looks at no page. It has main forks only. */
struct side *open_hollow_side(tide_pool_options options);

/* ---- Setting a pool up ---- */

/* `count` different blocks of a main fork that has `blocks`, in random order, for free(). */
struct page_ref *random_pages(uint32_t relation, uint32_t count, uint32_t blocks, uint64_t *rng);

/* Makes a main fork, and visits each of its pages in order. */
void fill_relation(struct side *side, uint32_t relation, uint32_t blocks, enum visit visit);

/* Fills the pool as long use would, with the pages of several relations in scattered frames.
 * Relation i < count gets reserved[i] of them: discarding it frees that many frames, all over the
 * pool. Relation `count` gets the rest. */
void fill_scattered(struct side *side, const uint32_t *reserved, uint32_t count, enum visit visit);

/* The most pages that can be reserved. */
uint32_t reservable_pages(size_t frames);
/* Takes the pages from `room` and returns their number, or returns 0 if they do not fit. */
uint32_t reserve_pages(uint32_t *room, uint32_t pages);

#define POOL_TOO_SMALL "the pool is too small for that many pages"

/* What tells one pool size's cases from another's: ", 1 GB", or nothing if there is one size. */
const char *pool_suffix(const struct number_list *sizes, size_t index);

/* Dies unless a side's outcome has the check that the suite worked out. Returns its time. */
double checked_ns(const char *subject, const char *case_name, struct outcome outcome,
                  uint64_t expected);

/* The check of a walk that is not a tally. */
uint64_t walk_check(struct walk walk);

#endif
