/* What the pool suites do alike to either side. */
#include "bench/pool/side.h"

#define FILL_CHUNK_PAGES  65536
#define PEER_DISK_BYTES   (128 * MIB)
#define SUITE_FRAME_BYTES 16 /* A suite's own lists of pages. */

const char *side_subject(size_t index)
{
    return index ? bench.peers[index - 1]->label : "tidepool";
}

struct side *side_open(size_t index, tide_pool_options options, uint32_t threads)
{
    return index ? open_peer_side(bench.peers[index - 1], options, threads)
                 : open_our_side(options);
}

const char *side_shortage(size_t index, tide_pool_options options, uint64_t pages_used)
{
    uint64_t whole = tide_pool_memory_needed(&options) + options.frames * SUITE_FRAME_BYTES;
    if (index) /* The kernel will not overcommit PostgreSQL's shared memory by much. */
        return bench_shortage(whole + whole / 50, PEER_DISK_BYTES);
    return bench_shortage(whole - (options.frames - MIN(pages_used, options.frames)) * PAGE_BYTES,
                          0);
}

void note_if_overcommitted(struct table *table, uint64_t pool_bytes)
{
    tide_pool_options pool = pool_options_for(pool_bytes);
    if (tide_pool_memory_needed(&pool) > tide_memory_available())
        table_note(
            table,
            "The pool of %s is overcommitted: only its metadata and the pages in use take memory.",
            format_size(pool_bytes));
}

struct page_ref *random_pages(uint32_t relation, uint32_t count, uint32_t blocks, uint64_t *rng)
{
    /* One block from each of `count` equal stretches, and the stretches in random order. */
    struct page_ref *pages = allocate(count, sizeof *pages);
    uint32_t *order = allocate(count, sizeof *order);
    rng_permutation(rng, order, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t start = (uint32_t)((uint64_t)order[i] * blocks / count);
        uint32_t end = (uint32_t)(((uint64_t)order[i] + 1) * blocks / count);
        pages[i] = (struct page_ref){relation, TIDE_FORK_MAIN, start + rng_below(rng, end - start)};
    }
    free(order);
    return pages;
}

void fill_relation(struct side *side, uint32_t relation, uint32_t blocks, enum visit visit)
{
    struct page_ref *pages = allocate(blocks, sizeof *pages);
    for (uint32_t block = 0; block < blocks; block++)
        pages[block] = (struct page_ref){relation, TIDE_FORK_MAIN, block};
    side->create(side, relation, TIDE_FORK_MAIN, blocks);
    side->visit(side, pages, blocks, visit);
    free(pages);
}

uint32_t reservable_pages(size_t frames)
{
    return (uint32_t)(frames - frames / 4);
}

uint32_t reserve_pages(uint32_t *room, uint32_t pages)
{
    if (pages > *room)
        return 0;
    *room -= pages;
    return pages;
}

void fill_scattered(struct side *side, const uint32_t *reserved, uint32_t count, enum visit visit)
{
    /* A few frames stay free, so that nothing is evicted. */
    uint32_t total = side->frames - side->frames / 256;
    uint64_t rng = bench.seed;
    struct page_ref *pages = random_pages(count, total, side->frames, &rng);
    for (uint32_t relation = 0; relation <= count; relation++) {
        side->create(side, relation, TIDE_FORK_MAIN, side->frames);
        for (uint32_t left = relation < count ? reserved[relation] : 0; left;) {
            struct page_ref *page = &pages[rng_below(&rng, total)];
            if (page->relation == count) {
                page->relation = relation;
                left--;
            }
        }
    }

    const char *what = format_text("filling %s's pool of %s", side->subject,
                                   format_size((uint64_t)side->frames * PAGE_BYTES));
    for (uint32_t done = 0; done < total; done += FILL_CHUNK_PAGES) {
        progress_share(what, done, total);
        side->visit(side, pages + done, MIN(FILL_CHUNK_PAGES, total - done), visit);
    }
    free(pages);
}

double checked_ns(const char *subject, const char *case_name, struct outcome outcome,
                  uint64_t expected)
{
    if (outcome.check != expected)
        die("%s did not do the work of \"%s\": its check is %" PRIu64 ", not %" PRIu64, subject,
            case_name, outcome.check, expected);
    return outcome.ns;
}

static inline uint64_t touch_model(void *unused, const uint32_t *blocks, uint32_t count,
                                   enum touch touch)
{
    (void)unused, (void)touch;
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++)
        sum += first_word(blocks[i]);
    return sum;
}

uint64_t walk_check(struct walk walk)
{
    return take_walk(walk, touch_model, NULL);
}

const char *pool_suffix(const struct number_list *sizes, size_t index)
{
    return sizes->count > 1 ? format_text(", %s", format_size(sizes->items[index])) : "";
}
