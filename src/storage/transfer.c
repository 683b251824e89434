#include "storage/transfer.h"

#include "base/macros.h"
#include "storage/file.h"

#include <string.h>

/* Several requests of this size keep a device busier than one large one. */
#define DIRECT_REQUEST_BYTES (256U << 10)
/* The kernel caches a write in folios of its size, and ext4 walks a whole folio for each later
 * write of one page in it. */
#define BUFFERED_WRITE_BYTES (32U << 10)

/* Neighbouring pages of one segment. */
struct run {
    struct page_transfer *pages;
    size_t count;
    struct segment *segment;
};

struct batch {
    struct storage *storage;
    bool is_write;
    int first_error;
    size_t run_count, vector_count;
    struct run runs[MAX_TRANSFER_PAGES];
    tide_io_request requests[MAX_TRANSFER_PAGES]; /* One for each run. */
    struct iovec vectors[MAX_TRANSFER_PAGES];
};

/* An `error` of 0 means that the file ended. */
static void fail_pages(struct batch *batch, struct page_transfer *pages, size_t count, int error)
{
    for (size_t i = 0; i < count; i++)
        pages[i].error = error ? error : -EIO;
    if (batch->first_error)
        return;
    char path[PATH_MAX];
    tp_fork_block_path(path, batch->storage, pages->files, pages->block);
    if (error)
        batch->first_error = tp_fail_errno(error, "cannot %s block %u in %s",
                                           batch->is_write ? "write" : "read", pages->block, path);
    else
        batch->first_error = tide_fail(-EIO, "%s ends before block %u does", path, pages->block);
}

static void submit(struct batch *batch)
{
    struct storage *storage = batch->storage;
    if (!batch->run_count)
        return;
    RACE_POINT("transfer");
    tp_file_transfer(&storage->io, batch->is_write, batch->requests, batch->run_count);

    pthread_mutex_lock(&storage->lock);
    for (size_t i = 0; i < batch->run_count; i++)
        tp_segment_release_locked(storage, batch->runs[i].segment, batch->is_write);
    pthread_mutex_unlock(&storage->lock);

    for (size_t i = 0; i < batch->run_count; i++) {
        const struct run *run = &batch->runs[i];
        int64_t result = batch->requests[i].result;
        size_t moved = (size_t)MAX(result, 0) / storage->directory.info.page_size;
        if (moved < run->count)
            fail_pages(batch, run->pages + moved, run->count - moved, (int)MIN(result, 0));
    }
    batch->run_count = batch->vector_count = 0;
}

static int acquire_segment(struct batch *batch, struct run *run)
{
    struct fork_files *files = run->pages->files;
    struct storage *storage = batch->storage;
    struct segment_name name = {files->rel, files->fork,
                                run->pages->block / storage->directory.info.segment_blocks};
    if (batch->run_count) {
        int error =
            tp_segment_acquire(storage, &files->segments, &name, SEGMENT_NO_WAIT, &run->segment);
        if (error != SEGMENT_NO_ROOM)
            return error;
        submit(batch);
    }
    return tp_segment_acquire(storage, &files->segments, &name, 0, &run->segment);
}

static void add_run(struct batch *batch, struct run run)
{
    int error = acquire_segment(batch, &run);
    if (error) {
        fail_pages(batch, run.pages, run.count, error);
        return;
    }
    const tide_directory_info *info = &batch->storage->directory.info;
    struct iovec *vectors = batch->vectors + batch->vector_count, *last = vectors;
    *last = (struct iovec){run.pages->page, info->page_size};
    for (size_t i = 1; i < run.count; i++) {
        if ((char *)last->iov_base + last->iov_len == run.pages[i].page)
            last->iov_len += info->page_size;
        else
            *++last = (struct iovec){run.pages[i].page, info->page_size};
    }
    batch->vector_count = (size_t)(last + 1 - batch->vectors);
    batch->requests[batch->run_count] = (tide_io_request){
        .file = run.segment->file,
        .is_direct = batch->storage->is_direct,
        .vector_count = (int)(last + 1 - vectors),
        .vectors = vectors,
        .offset = (uint64_t)(run.pages->block % info->segment_blocks) * info->page_size,
    };
    batch->runs[batch->run_count++] = run;
}

static size_t run_length(const struct batch *batch, const struct page_transfer *pages, size_t most)
{
    const struct storage *storage = batch->storage;
    const tide_directory_info *info = &storage->directory.info;
    most = MIN(most, info->segment_blocks - pages->block % info->segment_blocks);
    if (storage->is_direct)
        most = MIN(most, DIRECT_REQUEST_BYTES / info->page_size);
    else if (batch->is_write)
        most = MIN(most, BUFFERED_WRITE_BYTES / info->page_size);
    size_t count = 1;
    while (count < most && pages[count].files == pages->files &&
           pages[count].block == pages->block + count)
        count++;
    return count;
}

static void note_written(struct fork_files *files, uint32_t end)
{
    uint32_t first_blank = files->first_blank;
    while (first_blank < end &&
           !atomic_compare_exchange_weak(&files->first_blank, &first_blank, end))
        continue;
}

static int transfer(struct storage *storage, bool is_write, struct page_transfer *pages,
                    size_t count)
{
    assert(count <= MAX_TRANSFER_PAGES);
    struct batch batch; /* Too large to clear for every miss. */
    batch.storage = storage;
    batch.is_write = is_write;
    batch.first_error = 0;
    batch.run_count = batch.vector_count = 0;

    for (size_t i = 0; i < count; i++)
        pages[i].error = 0;
    for (struct page_transfer *page = pages, *end = pages + count; page < end;) {
        if (!is_write && page->block >= page->files->first_blank) {
            memset(page++->page, 0, storage->directory.info.page_size);
            continue;
        }
        size_t length = run_length(&batch, page, (size_t)(end - page));
        if (is_write)
            note_written(page->files, page->block + (uint32_t)length);
        add_run(&batch, (struct run){page, length, NULL});
        page += length;
    }
    submit(&batch);
    return batch.first_error;
}

int tp_read_pages(struct storage *storage, struct page_transfer *pages, size_t count)
{
    return transfer(storage, false, pages, count);
}

int tp_write_pages(struct storage *storage, struct page_transfer *pages, size_t count)
{
    return transfer(storage, true, pages, count);
}
