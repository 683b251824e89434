/* Logging a change: which pages need their image, and whether they may still be logged at all. */
#include "store/state.h"
#include "wal/append.h"

enum {
    CHECKPOINT_CAME_BETWEEN = 1,
};

static struct wal_image image_of(const void *page, tide_fork fork)
{
    const tide_page_header *header = tide_page_head(page);
    bool has_hole = fork != TIDE_FORK_FSM && fork != TIDE_FORK_VM &&
                    header->lower >= TIDE_PAGE_HEADER_BYTES && header->lower < header->upper &&
                    header->upper <= TIDE_PAGE_BYTES;
    if (!has_hole)
        return (struct wal_image){.page = page};
    return (struct wal_image){page, header->lower, (uint16_t)(header->upper - header->lower)};
}

/* Returns how many pages need one. */
static unsigned choose_images(const tide_wal_record *record, tide_buf *const *bufs,
                              tide_lsn image_lsn, struct wal_image *images)
{
    unsigned count = 0;
    for (unsigned i = 0; i < record->block_count; i++) {
        const tide_wal_block *block = &record->blocks[i];
        bool is_needed =
            block->flags & TIDE_BLOCK_APPLY_IMAGE ||
            (!(block->flags & TIDE_BLOCK_WILL_INIT) && tide_page_lsn(bufs[i]->page) <= image_lsn);
        images[i] = is_needed ? image_of(bufs[i]->page, block->page.fork) : (struct wal_image){0};
        count += is_needed;
    }
    return count;
}

/* Checkpoints, truncates and drops all log under append_lock, so this holds while that is held. */
static int check_pages(const tide_store *store, const tide_wal_record *record,
                       tide_buf *const *bufs, tide_lsn image_lsn)
{
    for (unsigned i = 0; i < record->block_count; i++) {
        const tide_page_id *id = &record->blocks[i].page;
        if (UNLIKELY(!tide_buf_is_current(bufs[i])))
            return tide_fail(-ESTALE, "block %u of relation %u/%u/%u was truncated or dropped",
                             id->block, id->rel.tablespace, id->rel.database, id->rel.number);
    }
    bool has_moved = atomic_load_explicit(&store->image_lsn, memory_order_relaxed) != image_lsn;
    return has_moved ? CHECKPOINT_CAME_BETWEEN : 0;
}

static bool is_redo_point(const tide_wal_record *record)
{
    return record->manager == TIDE_WAL_XLOG && record->info == XLOG_CHECKPOINT_REDO;
}

static int try_to_log(tide_store *store, const tide_wal_record *record, tide_buf *const *bufs,
                      tide_lsn *end_lsn)
{
    struct wal_writer *writer = store->writer;
    struct wal_image images[TIDE_WAL_MAX_BLOCKS];
    struct wal_draft draft;
    tide_lsn image_lsn = atomic_load_explicit(&store->image_lsn, memory_order_relaxed);
    unsigned image_count = choose_images(record, bufs, image_lsn, images);
    int result = wal_draft_begin(&draft, record, images);
    if (UNLIKELY(result))
        return tp_wal_writer_fail(writer, result);

    append_lock_acquire(&writer->append_lock);
    result = check_pages(store, record, bufs, image_lsn);
    if (LIKELY(!result && !(result = wal_append_draft(writer, &draft)))) {
        *end_lsn = atomic_load_explicit(&writer->end_lsn, memory_order_relaxed);
        if (image_count)
            store->page_images += image_count;
        if (UNLIKELY(is_redo_point(record))) {
            atomic_store_explicit(&store->image_lsn, writer->last_lsn, memory_order_relaxed);
            store->records_when_idle = writer->records + 1;
        }
    }
    append_lock_release(&writer->append_lock);
    wal_draft_end(&draft);
    return result;
}

int tp_store_log(tide_store *store, const tide_wal_record *record, tide_buf *const *bufs,
                 tide_lsn *end_lsn)
{
    int result;
    *end_lsn = TIDE_LSN_ALL; /* A failed log is never flushed this far. */
    do
        result = try_to_log(store, record, bufs, end_lsn);
    while (UNLIKELY(result == CHECKPOINT_CAME_BETWEEN));
    /* A file system can give -ESTALE too, but that has failed the log. */
    if (UNLIKELY(result == -ESTALE && atomic_load(&store->writer->is_sound)))
        return result;

    RACE_POINT("logged");
    for (unsigned i = 0; i < record->block_count; i++) {
        tide_page_set_lsn(bufs[i]->page, *end_lsn);
        tide_buf_mark_dirty(bufs[i]);
    }
    tide_lsn due_lsn = atomic_load_explicit(&store->checkpoint_due_lsn, memory_order_relaxed);
    if (UNLIKELY(*end_lsn > due_lsn) &&
        atomic_compare_exchange_strong(&store->checkpoint_due_lsn, &due_lsn, TIDE_LSN_ALL))
        tp_worker_wake(&store->checkpointer);
    return result;
}

int tp_store_log_data(tide_store *store, uint8_t manager, uint8_t info, const void *data,
                      size_t bytes, tide_lsn *end_lsn)
{
    tide_wal_record record = {
        .manager = manager, .info = info, .data = data, .data_bytes = (uint32_t)bytes};
    return tp_store_log(store, &record, NULL, end_lsn);
}

int tp_store_log_redo_point(tide_store *store, tide_lsn *redo_lsn)
{
    int32_t level = WAL_LEVEL_REPLICA;
    tide_lsn end_lsn;
    int error = tp_store_log_data(store, TIDE_WAL_XLOG, XLOG_CHECKPOINT_REDO, &level, sizeof level,
                                  &end_lsn);
    *redo_lsn = atomic_load(&store->image_lsn);
    return error;
}

int tide_store_flush(tide_store *store, tide_lsn lsn)
{
    ASSERT_OPEN(store);
    return tp_wal_flush(store->writer, lsn);
}

struct xact_log *tp_store_xacts(tide_store *store)
{
    return store->xacts;
}

bool tp_store_claim_xacts(tide_store *store)
{
    ASSERT_OPEN(store);
    return !atomic_exchange(&store->are_xacts_claimed, true);
}

void tp_store_release_xacts(tide_store *store)
{
    atomic_store(&store->are_xacts_claimed, false);
}
