#include "pool/write_back.h"

#include "base/memory.h"
#include "pool/relation.h"
#include "storage/transfer.h"

#include <string.h>

/* Copies for buffered writes should still be in the CPU's cache when the kernel copies them again.
 * Direct writes need more in flight. */
#define BUFFERED_BATCH_BYTES ((size_t)256 << 10)
#define DIRECT_BATCH_BYTES   ((size_t)1 << 20)

struct batch {
    tide_pool *pool;
    char *copies;
    size_t count, capacity;
    struct page_place places[MAX_TRANSFER_PAGES];
    struct page_transfer pages[MAX_TRANSFER_PAGES];
};

/* Seals the copies, and flushes the log as far as they need. */
static int prepare(struct batch *batch)
{
    tide_pool *pool = batch->pool;
    const tide_page_format *format = &pool->format;
    /* A drop waits for pages in I/O, so their forks outlive the batch. */
    lock_acquire(&pool->lock);
    for (size_t i = 0; i < batch->count; i++)
        batch->pages[i].files = &fork_of_tag(pool, batch->places[i].tag)->files;
    lock_release(&pool->lock);

    uint64_t needed_lsn = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const struct page_transfer *page = &batch->pages[i];
        tide_page_id id = page_id(page->files, page->block);
        uint64_t lsn = format->lsn ? format->lsn(format->context, page->page) : UINT64_MAX;
        needed_lsn = MAX(needed_lsn, lsn);
        if (format->seal)
            format->seal(format->context, page->page, &id);
    }
    return CALL_HOOK(pool, flush, needed_lsn);
}

static int write_batch(struct batch *batch)
{
    tide_pool *pool = batch->pool;
    if (!batch->count)
        return 0;
    int log_error = prepare(batch);
    int error = log_error ? log_error : tp_write_pages(&pool->storage, batch->pages, batch->count);

    uint64_t written = 0;
    for (size_t i = 0; i < batch->count; i++)
        written += !log_error && !batch->pages[i].error;
    lock_acquire(&pool->lock);
    pool->counts.writes += written;
    lock_release(&pool->lock);

    for (size_t i = 0; i < batch->count; i++) {
        struct frame *frame = frame_at(pool, batch->places[i].index);
        if (log_error || batch->pages[i].error)
            atomic_fetch_or(&frame->state, DIRTY);
        frame_add(frame, -IN_IO);
    }
    batch->count = 0;
    return error;
}

static void add_copy(struct batch *batch, struct page_place place)
{
    tide_pool *pool = batch->pool;
    void *copy = batch->copies + batch->count * page_size(pool);
    RACE_POINT("write copy");
    memcpy(copy, frame_page(pool, place.index), page_size(pool));
    frame_add(frame_at(pool, place.index), -COPYING);
    batch->pages[batch->count] =
        (struct page_transfer){.page = copy, .block = tag_block(place.tag)};
    batch->places[batch->count++] = place;
}

static int add_page(struct batch *batch, struct page_place place, enum busy_pages busy)
{
    struct frame *frame = frame_at(batch->pool, place.index);
    for (;;) {
        uint64_t state = frame_state(frame);
        /* A page that has left was written first, or dropped. */
        if (!frame_holds(frame, state, place.tag) || !(state & (DIRTY | EXCLUSIVE | IN_IO)))
            return 0;
        if (!(state & (EXCLUSIVE | IN_IO))) {
            if (frame_swap(frame, state, (state & ~DIRTY) | IN_IO | COPYING))
                break;
        } else if (busy == SKIP_BUSY) {
            return 0;
        } else if (batch->count) {
            /* The latch's holder may be waiting for one of our pages, to evict or drop it. */
            int error = write_batch(batch);
            if (error)
                return error;
        } else {
            tp_frame_await(frame, state, EXCLUSIVE | IN_IO);
        }
    }
    add_copy(batch, place);
    return batch->count == batch->capacity ? write_batch(batch) : 0;
}

static int compare_tags(const void *left, const void *right)
{
    return COMPARE(((const struct page_place *)left)->tag, ((const struct page_place *)right)->tag);
}

int tp_write_back(tide_pool *pool, struct page_place *places, size_t count, enum busy_pages busy)
{
    if (!count)
        return 0;
    size_t batch_bytes = pool->storage.is_direct ? DIRECT_BATCH_BYTES : BUFFERED_BATCH_BYTES;
    struct batch batch; /* Too large to clear for one page. */
    batch.pool = pool;
    batch.count = 0;
    batch.capacity = MIN(MIN(count, MAX_TRANSFER_PAGES), batch_bytes / page_size(pool));
    if (!(batch.copies = tp_allocate_aligned(IO_ALIGNMENT, batch.capacity * page_size(pool))))
        return -ENOMEM;

    qsort(places, count, sizeof *places, compare_tags);
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = add_page(&batch, places[i], busy);
    if (!error)
        error = write_batch(&batch);
    free(batch.copies);
    return error;
}
