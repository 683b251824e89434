#include "pool/load.h"

#include "pool/residency.h"
#include "pool/write_back.h"

#include <string.h>

#define READING (EXCLUSIVE | UNFILLED | IN_IO)

/* A miss that must write its victim takes along the dirty pages among this many after it. */
#define CLEAN_AHEAD 32
/* Read-ahead starts after this many misses on consecutive blocks. */
#define STREAM_THRESHOLD 3

/* Pages that have their frames, and are about to be read. */
struct load {
    struct fork *fork;
    size_t count;
    uint32_t indexes[MAX_TRANSFER_PAGES];
    struct page_transfer pages[MAX_TRANSFER_PAGES];
};

/* ---- Finding a frame. These hold pool->lock, and let go of it to write or wait. ---- */

static int clean_from(tide_pool *pool, uint32_t index)
{
    struct page_place places[CLEAN_AHEAD];
    size_t count = tp_eviction_list_dirty(pool, index, CLEAN_AHEAD, places);
    tp_background_writer_nudge(pool, true);
    lock_release(&pool->lock);
    int error = tp_write_back(pool, places, count, SKIP_BUSY);
    lock_acquire(&pool->lock);
    return error;
}

static void await_io(tide_pool *pool, struct frame *frame)
{
    uint64_t state = frame_state(frame);
    lock_release(&pool->lock);
    if (state & IN_IO)
        tp_frame_await(frame, state, IN_IO);
    lock_acquire(&pool->lock);
}

static int occupy(struct load *load, uint32_t block, uint32_t index, uint64_t bits)
{
    struct fork *fork = load->fork;
    tide_pool *pool = fork->rel->pool;
    install_page(pool, fork, block, index, bits);
    tp_eviction_admit(pool, index, make_tag(fork->id, block));
    load->indexes[load->count] = index;
    load->pages[load->count++] =
        (struct page_transfer){&fork->files, frame_page(pool, index), block, 0};
    return 0;
}

/* Adds a block to the load. Only the first may wait: others could be waiting for this load. */
static int claim(struct load *load, uint32_t block, uint64_t bits)
{
    struct fork *fork = load->fork;
    tide_pool *pool = fork->rel->pool;
    for (int write_error = 0;;) {
        /* Rule 6: a truncate or drop publishes these before it takes the lock to look for pages. */
        if (fork->rel->is_dropped || block >= fork->files.nblocks ||
            tag_table_find(&pool->table, pool->frames, make_tag(fork->id, block)) != NO_FRAME)
            return LOOK_AGAIN;
        if (pool->free.taken_count < pool->frame_count)
            return occupy(load, block, take_free_frame(pool, fork, block), bits);

        uint32_t index;
        enum eviction_outcome outcome = tp_evict(pool, write_error != 0, &index);
        if (outcome == EVICTED) {
            tp_background_writer_nudge(pool, false);
            return occupy(load, block, index, bits);
        }
        if (outcome == MUST_CLEAN)
            write_error = clean_from(pool, index);
        else if (write_error)
            return write_error;
        else if (outcome == MUST_WAIT && load->count == 0)
            await_io(pool, frame_at(pool, index));
        else
            return tp_fail_block(-ENOBUFS, fork, block, "cannot be loaded: every frame is pinned");
    }
}

static struct read_stream *stream_of(tide_pool *pool, uint64_t tag)
{
    return &pool->streams[(uint64_t)spread(tag) * READ_STREAMS >> 32];
}

/* If this miss continues a run, claims the blocks after it: twice as many as the run has had. */
static void claim_ahead(struct load *load, uint32_t block)
{
    struct fork *fork = load->fork;
    tide_pool *pool = fork->rel->pool;
    uint64_t tag = make_tag(fork->id, block);
    struct read_stream *stream = stream_of(pool, tag);
    uint32_t run = stream->next_tag == tag ? stream->length : 0;
    if (run)
        stream->next_tag = 0;

    uint32_t wanted = run < STREAM_THRESHOLD ? 1 : MIN(2 * run, pool->max_read_ahead), length = 1;
    /* Blank blocks take no I/O, and are likely to be overwritten. */
    while (length < wanted && block + length < fork->files.first_blank &&
           claim(load, block + length, READING) >= 0)
        length++;
    *stream_of(pool, tag + length) =
        (struct read_stream){tag + length, MIN(run + length, MAX_TRANSFER_PAGES)};
}

/* ---- Reading. These run without the lock. ---- */

void tp_withdraw_unfilled(tide_pool *pool, struct frame *frame)
{
    lock_acquire(&pool->lock);
    uint64_t state;
    do
        state = frame_state(frame);
    while ((state & LIVE) && !try_detach_page(pool, fork_of_tag(pool, frame_tag(frame)),
                                              index_of(pool, frame), state));
    lock_release(&pool->lock);
}

void tp_free_if_detached(tide_pool *pool, struct frame *frame)
{
    uint32_t index = index_of(pool, frame);
    if (is_inherited(pool))
        return;
    lock_acquire(&pool->lock);
    if (!(frame_state(frame) & (LIVE | HOLDERS)) && !free_frames_has(&pool->free, index))
        free_frames_give(&pool->free, index);
    lock_release(&pool->lock);
}

static bool is_all_zeros(const char *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static int verify(const tide_pool *pool, const struct page_transfer *page)
{
    const tide_page_format *format = &pool->format;
    if (!format->verify)
        return 0;
    tide_page_id id = page_id(page->files, page->block);
    tp_clear_error();
    if (format->verify(format->context, page->page, &id) == 0 ||
        is_all_zeros(page->page, page_size(pool)))
        return 0;
    char path[PATH_MAX];
    return tp_fail_within(-EBADMSG, "block %u of %s is damaged", page->block,
                          tp_fork_block_path(path, &pool->storage, page->files, page->block));
}

/* Ends a page's read: it is left with the state bits `hold`, or on failure taken out again. */
static int finish(tide_pool *pool, const struct load *load, size_t i, uint64_t hold)
{
    struct frame *frame = frame_at(pool, load->indexes[i]);
    int error = load->pages[i].error ? load->pages[i].error : verify(pool, &load->pages[i]);
    if (!error) {
        frame_add(frame, hold - READING);
        return 0;
    }
    frame_add(frame, -IN_IO);
    tp_withdraw_unfilled(pool, frame);
    frame_add(frame, -EXCLUSIVE);
    tp_free_if_detached(pool, frame);
    return error;
}

/* The first page is the one that was asked for. Failures of the others are no one's concern yet. */
static int read_for_miss(tide_pool *pool, struct load *load, uint64_t hold)
{
    tp_read_pages(&pool->storage, load->pages, load->count);
    for (size_t i = 1; i < load->count; i++)
        finish(pool, load, i, 0);
    if (load->count > 1 && load->pages[0].error) /* The fault may have been a neighbour's. */
        tp_read_pages(&pool->storage, load->pages, 1);
    return finish(pool, load, 0, hold);
}

int tp_load(struct fork *fork, uint32_t block, uint64_t hold, bool will_overwrite, uint32_t *index)
{
    tide_pool *pool = fork->rel->pool;
    struct load load; /* Too large to clear for one page. */
    load.fork = fork;
    load.count = 0;

    tp_eviction_prefetch(pool, make_tag(fork->id, block));
    lock_acquire(&pool->lock);
    int result = claim(&load, block, will_overwrite ? EXCLUSIVE | UNFILLED : READING);
    if (result == 0 && !will_overwrite) {
        if (pool->max_read_ahead > 1)
            claim_ahead(&load, block);
        pool->counts.reads += load.count;
    }
    pool->counts.misses += result == 0;
    lock_release(&pool->lock);
    if (result)
        return result;

    *index = load.indexes[0];
    if (!will_overwrite)
        return read_for_miss(pool, &load, hold);
    memset(load.pages[0].page, 0, page_size(pool));
    return 0;
}

static int compare_blocks(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

size_t tp_preload(struct fork *fork, const uint32_t *blocks, size_t count, bool are_misses)
{
    tide_pool *pool = fork->rel->pool;
    uint32_t absent[MAX_TRANSFER_PAGES];
    size_t absent_count = 0;
    for (size_t i = 0; i < count; i++)
        if (tag_table_find(&pool->table, pool->frames, make_tag(fork->id, blocks[i])) == NO_FRAME)
            absent[absent_count++] = blocks[i];
    if (!absent_count)
        return 0;
    qsort(absent, absent_count, sizeof *absent, compare_blocks);

    struct load load;
    load.fork = fork;
    load.count = 0;
    lock_acquire(&pool->lock);
    for (size_t i = 0; i < absent_count && claim(&load, absent[i], READING) >= 0; i++)
        continue;
    pool->counts.reads += load.count;
    pool->counts.misses += are_misses ? load.count : 0;
    lock_release(&pool->lock);

    tp_read_pages(&pool->storage, load.pages, load.count);
    size_t loaded = 0;
    for (size_t i = 0; i < load.count; i++)
        loaded += finish(pool, &load, i, 0) == 0;
    return loaded;
}
