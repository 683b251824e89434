/* Tidepool's side of the pool suites. */
#include "bench/pool/side.h"

#include <unistd.h>

struct our_side {
    struct side side;
    const char *dir;
    tide_pool *pool;
    bool is_hollow;
    struct relation {
        tide_rel *handle;
        uint64_t pages_loaded; /* Since its last drop. */
    } * relations;
    uint32_t relation_capacity;
    uint64_t pages_dropped; /* As of the last drop. */
};

static struct our_side *ours(struct side *side)
{
    return (struct our_side *)side;
}

const char *our_directory(struct side *side)
{
    return ours(side)->dir;
}

tide_pool *our_pool(struct side *side)
{
    return ours(side)->pool;
}

tide_rel *our_relation(struct side *side, uint32_t relation)
{
    return ours(side)->relations[relation].handle;
}

tide_pool_stats our_stats(struct side *side)
{
    tide_pool_stats stats;
    tide_pool_get_stats(our_pool(side), &stats);
    return stats;
}

/* The pool itself zeroes a block that it added and never wrote, which would give the page memory.
 * So a hollow pool's files grow behind its back. */
static void grow_unseen(const struct our_side *self, tide_rel *rel, uint32_t blocks)
{
    for (uint64_t first = 0; first < blocks; first += SEGMENT_BLOCKS) {
        char name[PATH_MAX];
        tide_pool_block_path(self->pool,
                             &(tide_page_id){tide_rel_id(rel), TIDE_FORK_MAIN, (uint32_t)first},
                             name, sizeof name);
        const char *path = format_text("%s/%s", self->dir, name);
        write_file(path, "", 0);
        if (truncate(path, (off_t)(MIN(blocks - first, SEGMENT_BLOCKS) * PAGE_BYTES)) != 0)
            die("cannot extend %s: %m", path);
    }
    tide_rel_forget_sizes(rel);
}

static tide_rel *make_if_absent(struct our_side *self, uint32_t relation)
{
    if (relation >= self->relation_capacity) {
        self->relations =
            reallocate(self->relations, 2 * (size_t)relation + 1, sizeof(struct relation));
        while (self->relation_capacity <= 2 * relation)
            self->relations[self->relation_capacity++] = (struct relation){0};
    }
    if (!self->relations[relation].handle)
        must(tide_rel_create(self->pool, (tide_relid){TIDE_DEFAULT_TABLESPACE, 1, relation + 1},
                             &self->relations[relation].handle));
    return self->relations[relation].handle;
}

static struct outcome make_relations(struct side *side, uint32_t count)
{
    uint64_t start_ns = now_ns(), before = our_stats(side).relations;
    for (uint32_t i = 0; i < count; i++)
        make_if_absent(ours(side), i);
    return outcome_since(start_ns, our_stats(side).relations - before);
}

static void create(struct side *side, uint32_t relation, tide_fork fork, uint32_t blocks)
{
    tide_rel *rel = make_if_absent(ours(side), relation);
    if (ours(side)->is_hollow)
        grow_unseen(ours(side), rel, blocks);
    must(tide_rel_extend_to(rel, fork, blocks));
}

WALK_INLINE uint64_t touch_and_release(tide_buf *bufs, size_t count, enum touch touch)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += touch_page(bufs[i].page, touch);
        if (touch == TOUCH_UPDATE)
            tide_buf_mark_dirty(&bufs[i]);
        tide_buf_release(&bufs[i]);
    }
    return sum;
}

static uint64_t read_batched(struct side *side, const struct page_ref *pages, size_t count)
{
    uint64_t sum = 0;
    size_t limit = MIN(READS_IN_FLIGHT, side->frames / 4);
    for (size_t done = 0; done < count; done += limit) {
        size_t batch = MIN(limit, count - done);
        uint32_t blocks[READS_IN_FLIGHT];
        tide_buf bufs[READS_IN_FLIGHT];
        for (size_t i = 0; i < batch; i++)
            blocks[i] = pages[done + i].block;
        must(tide_buf_get_many(our_relation(side, pages->relation), pages->fork, blocks, batch,
                               TIDE_LATCH_SHARED, bufs));
        sum += touch_and_release(bufs, batch, TOUCH_READ);
    }
    return sum;
}

static uint64_t visit_singly(struct side *side, const struct page_ref *pages, size_t count,
                             enum visit visit)
{
    tide_latch latch = TIDE_LATCH_SHARED;
    if (visit <= VISIT_UPDATE)
        latch = TIDE_LATCH_EXCLUSIVE | (visit == VISIT_UPDATE ? 0 : TIDE_LATCH_OVERWRITE);
    uint64_t sum = 0;
    for (const struct page_ref *page = pages; page < pages + count; page++) {
        tide_buf buf;
        must(
            tide_buf_get(our_relation(side, page->relation), page->fork, page->block, latch, &buf));
        sum += visit_word(buf.page, page->block, visit);
        if (visit <= VISIT_UPDATE)
            tide_buf_mark_dirty(&buf);
        tide_buf_release(&buf);
    }
    return sum;
}

static struct outcome visit_pages(struct side *side, const struct page_ref *pages, size_t count,
                                  enum visit visit)
{
    for (size_t i = 0; i < count && visit <= VISIT_LOAD; i++)
        ours(side)->relations[pages[i].relation].pages_loaded++;
    uint64_t start_ns = now_ns();
    return outcome_since(start_ns, visit == VISIT_READ_BATCHED
                                       ? read_batched(side, pages, count)
                                       : visit_singly(side, pages, count, visit));
}

WALK_INLINE uint64_t touch_latched(void *rel, const uint32_t *blocks, uint32_t count,
                                   enum touch touch)
{
    tide_buf bufs[BATCH_PAGES];
    tide_latch latch = touch == TOUCH_UPDATE ? TIDE_LATCH_EXCLUSIVE : TIDE_LATCH_SHARED;
    must(count == 1 ? tide_buf_get(rel, TIDE_FORK_MAIN, *blocks, latch, bufs)
                    : tide_buf_get_many(rel, TIDE_FORK_MAIN, blocks, count, latch, bufs));
    return touch_and_release(bufs, count, touch);
}

WALK_INLINE uint64_t touch_unlatched(void *rel, const uint32_t *blocks, uint32_t count,
                                     enum touch touch)
{
    (void)touch;
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        tide_peek peek;
        uint64_t word;
        do {
            must(tide_buf_peek(rel, TIDE_FORK_MAIN, blocks[i], &peek));
            word = *word_of((void *)peek.page);
        } while (!tide_peek_is_valid(&peek));
        sum += word;
    }
    return sum;
}

static struct outcome walk_pages(struct side *side, struct walk walk)
{
    tide_rel *rel = our_relation(side, walk.relation);
    uint64_t start_ns = now_ns();
    return outcome_since(start_ns, walk.touch == TOUCH_PEEK ? take_walk(walk, touch_unlatched, rel)
                                                            : take_walk(walk, touch_latched, rel));
}

/* The pages left are those loaded into the relations, less those that the pool has dropped. */
static struct outcome finish_drop(struct side *side, uint64_t start_ns, uint32_t first,
                                  uint32_t count)
{
    struct outcome outcome = outcome_since(start_ns, 0);
    struct our_side *self = ours(side);
    for (uint32_t i = first; i < first + count; i++) {
        outcome.check += self->relations[i].pages_loaded;
        self->relations[i].pages_loaded = 0;
    }
    uint64_t dropped = our_stats(side).pages_dropped;
    outcome.check -= dropped - self->pages_dropped;
    self->pages_dropped = dropped;
    return outcome;
}

static struct outcome discard(struct side *side, uint32_t relation, bool is_in_recovery)
{
    tide_tail tail = {our_relation(side, relation), TIDE_FORK_MAIN, 0};
    (void)is_in_recovery;
    uint64_t start_ns = now_ns();
    must(tide_drop_buffers(&tail, 1, TIDE_DROP_DIRTY));
    return finish_drop(side, start_ns, relation, 1);
}

static struct outcome cut(struct side *side, uint32_t count)
{
    uint64_t start_ns = now_ns();
    for (uint32_t i = 0; i < count; i++) {
        tide_rel *rel = our_relation(side, i);
        tide_tail tails[] = {{rel, TIDE_FORK_MAIN, 0},
                             {rel, TIDE_FORK_FSM, FSM_BLOCKS_KEPT},
                             {rel, TIDE_FORK_VM, 0}};
        must(tide_rel_truncate(tails, LENGTH_OF(tails)));
    }
    return finish_drop(side, start_ns, 0, count);
}

static struct outcome remove_relations(struct side *side, uint32_t count)
{
    struct relation *relations = ours(side)->relations;
    uint64_t start_ns = now_ns();
    for (uint32_t i = 0; i < count; i++) {
        must(tide_rel_drop(&relations[i].handle, 1));
        tide_rel_close(relations[i].handle);
        relations[i].handle = NULL;
    }
    return finish_drop(side, start_ns, 0, count);
}

static void checkpoint(struct side *side)
{
    must(tide_pool_checkpoint(our_pool(side)));
}

static void close_side(struct side *side)
{
    must(tide_pool_abandon(our_pool(side)));
    remove_tree(ours(side)->dir);
    free(ours(side)->relations);
    free(side);
}

struct side *open_reserving_side(tide_pool_options options)
{
    struct our_side *self = allocate(1, sizeof *self);
    self->side = (struct side){.subject = side_subject(0),
                               .frames = (uint32_t)options.frames,
                               .make = make_relations,
                               .create = create,
                               .visit = visit_pages,
                               .walk = walk_pages,
                               .discard = discard,
                               .cut = cut,
                               .remove = remove_relations,
                               .checkpoint = checkpoint,
                               .close = close_side};
    self->dir = scratch_unique("pool");
    options.no_background_writer = true;
    options.overcommit = true; /* The suites make their own estimates. */
    must(tide_pool_open(self->dir, &options, &self->pool));
    return &self->side;
}

struct side *open_our_side(tide_pool_options options)
{
    options.sparse_files = true;
    return open_reserving_side(options);
}

/* Blocks that were never written read as zeros, which untouched memory already holds. */
static void read_hollow(void *context, tide_io_request *requests, size_t count)
{
    (void)context;
    for (tide_io_request *request = requests; request < requests + count; request++) {
        request->result = 0;
        for (int i = 0; i < request->vector_count; i++)
            request->result += (int64_t)request->vectors[i].iov_len;
    }
}

struct side *open_hollow_side(tide_pool_options options)
{
    static tide_io *system_io;
    if (!system_io)
        must(tide_io_open(TIDE_IO_PLAIN, &system_io));
    tide_io hollow = *system_io;
    hollow.read = read_hollow;
    options.io = &hollow;
    options.no_read_ahead = true;
    struct side *side = open_our_side(options);
    ours(side)->is_hollow = true;
    return side;
}
