/* The work that the pool suites give both Tidepool and PostgreSQL. The extension includes this. */
#ifndef TIDEPOOL_BENCH_POOL_WORK_H
#define TIDEPOOL_BENCH_POOL_WORK_H

#include "bench/harness/rng.h"

#include <stdbool.h>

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

/* The calls that `bench calls` repeats. Each is on a relation of CALL_BLOCKS resident pages. */
enum call {
    CALL_OPEN,
    CALL_SIZE,
    CALL_RELATCH, /* To the exclusive latch, and back to the shared one. */
    CALL_FLUSH,   /* After dirtying a page, as is the next. */
    CALL_CHECKPOINT,
    CALL_DROP_DATABASE, /* Of one that has no pages. */
    CALL_LIST,
    CALL_EXTEND, /* By one block, which is then written. Last, as it grows the relation. */
};

#define CALL_BLOCKS 8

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

/* What a walk does to each page. */
enum touch {
    TOUCH_READ,
    TOUCH_PEEK,   /* Read it with no latch. Only Tidepool can. */
    TOUCH_UPDATE, /* Read it, and add 1 to its count of updates. */
    TOUCH_TALLY,  /* Read that count, and of every page in turn. */
};

/* A random walk over some of a relation's pages. Each choice depends on the last read, so that the
 * processor cannot overlap one step's cache misses with the next one's. */
struct walk {
    uint32_t relation, first_block, pages;
    uint32_t steps;
    uint32_t width;  /* Pages chosen at each step: 1, or to read them, BATCH_PAGES. */
    uint32_t thread; /* Walks that run at once differ in this. */
    enum touch touch;
    bool is_skewed; /* Four choices in five fall on a sixth of the pages. */
    uint64_t seed;
};

static inline uint64_t *updates_of(void *page)
{
    return word_of(page) + 1;
}

static inline uint64_t touch_page(void *page, enum touch touch)
{
    if (touch == TOUCH_UPDATE)
        ++*updates_of(page);
    return touch == TOUCH_TALLY ? *updates_of(page) : *word_of(page);
}

/* Returns the sum of touch_page() over these blocks. */
typedef uint64_t page_toucher(void *source, const uint32_t *blocks, uint32_t count,
                              enum touch touch);

#define WALK_INLINE static inline __attribute__((always_inline))

WALK_INLINE uint64_t walk_randomly(struct walk walk, uint32_t width, enum touch touch,
                                   page_toucher *touch_pages, void *source)
{
    uint64_t sum = 0, last = 0;
    for (uint32_t step = 0; step < walk.steps; step++) {
        uint32_t blocks[BATCH_PAGES];
        for (uint32_t i = 0; i < width; i++) {
            uint64_t fraction = (uint32_t)(rng_next(&walk.seed) ^ last);
            for (int squarings = 0; walk.is_skewed && squarings < 3; squarings++)
                fraction = fraction * fraction >> 32;
            blocks[i] = walk.first_block + (uint32_t)(fraction * walk.pages >> 32);
        }
        last = touch_pages(source, blocks, width, touch);
        sum += last;
    }
    return sum;
}

/* Inlined, with its toucher, so that each subject's loop holds nothing but that subject's calls. */
WALK_INLINE uint64_t take_walk(struct walk walk, page_toucher *touch_pages, void *source)
{
    if (walk.touch == TOUCH_TALLY) {
        uint64_t sum = 0;
        for (uint32_t block = walk.first_block; block - walk.first_block < walk.pages; block++)
            sum += touch_pages(source, &block, 1, TOUCH_TALLY);
        return sum;
    }
    if (walk.touch == TOUCH_UPDATE)
        return walk_randomly(walk, 1, TOUCH_UPDATE, touch_pages, source);
    return walk.width == 1 ? walk_randomly(walk, 1, TOUCH_READ, touch_pages, source)
                           : walk_randomly(walk, BATCH_PAGES, TOUCH_READ, touch_pages, source);
}

#endif
