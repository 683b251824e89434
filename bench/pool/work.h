/* The work that the pool suites give both Tidepool and PostgreSQL. The extension includes this. */
#ifndef TIDEPOOL_BENCH_POOL_WORK_H
#define TIDEPOOL_BENCH_POOL_WORK_H

#include "bench/harness/rng.h"

#define BATCH_PAGES 16

/* VACUUM leaves a table's free space map its two upper pages when it empties the table. */
#define FSM_BLOCKS_KEPT 2

/* The suites number their relations from 0. Both systems number forks alike. */
struct page_ref {
    uint32_t relation, fork, block;
};

/* What to do with each page of a list. */
enum visit {
    VISIT_WRITE, /* Fill it without reading it, and set its word to first_word(). */
    VISIT_WRITE_IN_ORDER,
    VISIT_UPDATE, /* Read it, and add 1 to its word. */
    VISIT_LOAD,   /* Bring it in, and look at none of it. */
    VISIT_READ,
    VISIT_READ_IN_ORDER,
    VISIT_READ_BATCHED, /* With the reads overlapped. The pages must be of one fork. */
};

/* The word follows PostgreSQL's page header. */
static inline uint64_t *word_of(void *page)
{
    return (uint64_t *)page + 3;
}

static inline uint64_t first_word(uint32_t block)
{
    uint64_t state = block;
    return rng_next(&state);
}

/* Returns the word as the visit leaves it. */
static inline uint64_t visit_word(void *page, uint32_t block, enum visit visit)
{
    if (visit <= VISIT_WRITE_IN_ORDER)
        *word_of(page) = first_word(block);
    if (visit == VISIT_UPDATE)
        ++*word_of(page);
    return visit == VISIT_LOAD ? 0 : *word_of(page);
}

/* A random walk over a relation's pages. Each choice depends on the last read, so that the
 * processor cannot overlap one step's cache misses with the next one's. */
struct walk {
    uint32_t relation, pages;
    uint32_t steps;
    uint32_t width; /* Pages chosen at each step: 1 or BATCH_PAGES. */
    uint64_t seed;
};

/* Returns the sum of these blocks' words. */
typedef uint64_t word_reader(void *source, const uint32_t *blocks, uint32_t count);

static inline __attribute__((always_inline)) uint64_t
walk_at_width(struct walk walk, uint32_t width, word_reader *read, void *source)
{
    uint64_t sum = 0, last = 0;
    for (uint32_t step = 0; step < walk.steps; step++) {
        uint32_t blocks[BATCH_PAGES];
        for (uint32_t i = 0; i < width; i++) {
            uint64_t choice = (uint32_t)(rng_next(&walk.seed) ^ last);
            blocks[i] = (uint32_t)(choice * walk.pages >> 32);
        }
        last = read(source, blocks, width);
        sum += last;
    }
    return sum;
}

/* Inlined, with its reader, so that each subject's loop holds nothing but that subject's calls. */
static inline __attribute__((always_inline)) uint64_t take_walk(struct walk walk, word_reader *read,
                                                                void *source)
{
    return walk.width == 1 ? walk_at_width(walk, 1, read, source)
                           : walk_at_width(walk, BATCH_PAGES, read, source);
}

#endif
