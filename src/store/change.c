/* Atomic changes. Pages are edited in place, and a copy of each as it was serves both to find what
 * changed and to undo it. */
#include "base/memory.h"
#include "store/delta.h"
#include "store/state.h"

#include <string.h>

static_assert(TIDE_CHANGE_MAX_PAGES <= TIDE_WAL_MAX_BLOCKS, "a change is one record");

struct edited_page {
    uint8_t before[TIDE_PAGE_BYTES];
    tide_page_id id;
    void *page;
    tide_buf *buf; /* The caller's, or own_buf. */
    tide_buf own_buf;
    uint8_t delta[MAX_DELTA_BYTES];
};

struct tide_change {
    tide_store *store;
    unsigned count;
    struct edited_page *pages[TIDE_CHANGE_MAX_PAGES];
};

/* A change's record, and the pages that it names. */
struct entry {
    tide_wal_record record;
    tide_wal_block blocks[TIDE_CHANGE_MAX_PAGES];
    tide_buf *bufs[TIDE_CHANGE_MAX_PAGES];
};

int tide_change_begin(tide_store *store, tide_change **out)
{
    ASSERT_OPEN(store);
    tide_change *change = *out = malloc(sizeof *change);
    if (!change)
        return tide_fail(-ENOMEM, "no memory for a change");
    NOTE_OPEN(change);
    change->store = store;
    change->count = 0;
    return 0;
}

/* ---- Gathering pages ---- */

static struct edited_page *find_page(const tide_change *change, tide_page_id id)
{
    ASSERT_OPEN(change);
    for (unsigned i = 0; i < change->count; i++) {
        if (memcmp(&change->pages[i]->id, &id, sizeof id) == 0)
            return change->pages[i];
    }
    return NULL;
}

/* Keeps the page as it is now. With `is_own`, the change takes the latch over. */
static int add_page(tide_change *change, tide_buf *buf, tide_page_id id, bool is_own)
{
    if (buf->pool_ != change->store->pool)
        return tide_fail(-EINVAL, "block %u is not in this store's pool", id.block);
    if (change->count == TIDE_CHANGE_MAX_PAGES)
        return tide_fail(-E2BIG, "a change can have at most %d pages", TIDE_CHANGE_MAX_PAGES);
    struct edited_page *edited = malloc(sizeof *edited);
    if (!edited)
        return tide_fail(-ENOMEM, "no memory for a change's copy of block %u", id.block);
    memcpy(edited->before, buf->page, TIDE_PAGE_BYTES);
    edited->id = id;
    edited->page = buf->page;
    edited->own_buf = is_own ? *buf : (tide_buf){0};
    edited->buf = is_own ? &edited->own_buf : buf;
    change->pages[change->count++] = edited;
    return 0;
}

int tide_change_get(tide_change *change, tide_rel *rel, tide_fork fork, uint32_t block, void **page)
{
    tide_page_id id = {tide_rel_id(rel), fork, block};
    const struct edited_page *known = find_page(change, id);
    *page = known ? known->page : NULL;
    if (known)
        return 0;
    tide_buf buf;
    int error = tide_buf_get(rel, fork, block, TIDE_LATCH_EXCLUSIVE, &buf);
    if (error || (error = add_page(change, &buf, id, true)))
        tide_buf_release(&buf);
    *page = buf.page;
    return error;
}

static bool is_held_exclusively(const tide_buf *buf)
{
    return buf->page && tide_buf_latch(buf) >= TIDE_LATCH_EXCLUSIVE;
}

int tide_change_add(tide_change *change, tide_buf *buf)
{
    if (!is_held_exclusively(buf))
        return tide_fail(-EINVAL, "a change needs its pages latched exclusively");
    tide_page_id id = tide_buf_id(buf);
    const struct edited_page *known = find_page(change, id);
    return known && known->page == buf->page ? 0 : add_page(change, buf, id, false);
}

/* ---- Ending ---- */

static bool is_still_held(const struct edited_page *edited)
{
    return edited->buf->page == edited->page && is_held_exclusively(edited->buf);
}

/* An edit that was let go can be neither logged nor undone, so nothing may be logged after it. */
static int check_latches(const tide_change *change)
{
    ASSERT_OPEN(change);
    for (unsigned i = 0; i < change->count; i++) {
        if (UNLIKELY(!is_still_held(change->pages[i])))
            return tp_wal_writer_fail(change->store->writer,
                                      tide_fail(-EINVAL,
                                                "block %u was released or moved during its change",
                                                change->pages[i]->id.block));
    }
    return 0;
}

static void undo_edits(struct wal_writer *writer, const struct edited_page *edited)
{
    memcpy(edited->page, edited->before, TIDE_PAGE_BYTES);
    /* It may be dirty now, and a page that was latched to be overwritten began as zeros. */
    if (!atomic_load(&writer->is_sound))
        tide_page_set_lsn(edited->page, TIDE_LSN_ALL);
}

static void end_change(tide_change *change, bool should_undo)
{
    for (unsigned i = 0; i < change->count; i++) {
        struct edited_page *edited = change->pages[i];
        if (should_undo && is_still_held(edited))
            undo_edits(change->store->writer, edited);
        tide_buf_release(&edited->own_buf);
        free(edited);
    }
    NOTE_CLOSED(change);
    free(change);
}

void tide_change_abandon(tide_change *change)
{
    if (!change)
        return;
    (void)check_latches(change);
    end_change(change, true);
}

/* ---- Committing ---- */

static int check_flags(unsigned flags)
{
    return flags & ~TIDE_COMMIT_NO_WAIT ? tide_fail(-EINVAL, "%#x are not a commit's flags", flags)
                                        : 0;
}

static int await_commit(tide_store *store, tide_lsn end_lsn, unsigned flags, tide_lsn *lsn)
{
    int error = flags & TIDE_COMMIT_NO_WAIT ? 0 : tp_wal_flush(store->writer, end_lsn);
    if (!error && lsn)
        *lsn = end_lsn;
    return error;
}

/* A page with a bad header could be logged and written, but never read back. */
static int check_header(const struct edited_page *edited)
{
    if (tide_page_is_new(edited->page))
        return tide_fail(-EINVAL, "block %u needs tide_page_init()", edited->id.block);
    if (tide_page_verify(edited->page, edited->id.block, 0))
        return tp_fail_within(-EINVAL, "the change leaves block %u unsound", edited->id.block);
    return 0;
}

static tide_wal_block *name_page(struct entry *entry, const struct edited_page *edited)
{
    uint8_t id = entry->record.block_count++;
    entry->bufs[id] = edited->buf;
    entry->blocks[id] = (tide_wal_block){.page = edited->id, .id = id};
    return &entry->blocks[id];
}

static int describe_edits(struct entry *entry, struct edited_page *edited)
{
    uint8_t *page = edited->page;
    if (tide_page_is_new(page) && memcmp(page, edited->before, TIDE_PAGE_BYTES) == 0)
        return 0;
    int error = check_header(edited);
    if (error)
        return error;
    /* Redo zeroes the gap. Doing so here shows at once that bytes put there are not kept. */
    const tide_page_header *header = tide_page_head(page);
    memset(page + header->lower, 0, (size_t)(header->upper - header->lower));
    tide_page_set_lsn(page, tide_page_lsn(edited->before));

    size_t bytes = DISPATCH(tp_page_delta)(edited->before, page, edited->delta);
    if (bytes) {
        tide_wal_block *block = name_page(entry, edited);
        block->data = edited->delta;
        block->data_bytes = (uint16_t)bytes;
    }
    return 0;
}

static int log_edits(tide_change *change, tide_lsn *end_lsn)
{
    struct entry entry;
    entry.record = (tide_wal_record){.manager = TIDE_WAL_GENERIC, .blocks = entry.blocks};
    *end_lsn = 0;
    for (unsigned i = 0; i < change->count; i++) {
        int error = describe_edits(&entry, change->pages[i]);
        if (error)
            return error;
        *end_lsn = MAX(*end_lsn, tide_page_lsn(change->pages[i]->page));
    }
    /* With nothing to log, the commit still vouches for the changes that it saw. */
    return entry.record.block_count
               ? tp_store_log(change->store, &entry.record, entry.bufs, end_lsn)
               : wal_writer_check(change->store->writer);
}

int tide_change_commit(tide_change *change, unsigned flags, tide_lsn *lsn)
{
    tide_lsn end_lsn;
    int error = check_flags(flags);
    if (!error && !(error = check_latches(change)) && !(error = log_edits(change, &end_lsn)))
        error = await_commit(change->store, end_lsn, flags, lsn);
    end_change(change, error != 0);
    return error;
}

/* ---- The embedder's own records ---- */

static int find_record_type(const tide_store *store, uint8_t manager, uint8_t info, size_t bytes,
                            const tide_record_type **out)
{
    if (info & ~WAL_INFO_MANAGER_BITS)
        return tide_fail(-EINVAL, "a record's info is a multiple of 0x10, not %#x", info);
    if (bytes > TIDE_MAX_RECORD_DATA)
        return tide_fail(-EMSGSIZE, "a record holds at most %u bytes, not %zu",
                         TIDE_MAX_RECORD_DATA, bytes);
    for (size_t i = 0; i < store->options.record_type_count; i++) {
        *out = &store->record_types[i];
        if ((*out)->manager == manager)
            return 0;
    }
    return tide_fail(-EINVAL, "the store's options have no record type with manager %u", manager);
}

static int apply_record(const tide_change *change, const tide_record_type *type,
                        struct entry *entry)
{
    for (unsigned i = 0; i < change->count; i++) {
        const struct edited_page *edited = change->pages[i];
        if (memcmp(edited->page, edited->before, TIDE_PAGE_BYTES) != 0)
            return tide_fail(-EINVAL, "block %u was edited, which its record would not redo",
                             edited->id.block);
        name_page(entry, edited);
    }
    for (unsigned i = 0; i < change->count; i++) {
        const struct edited_page *edited = change->pages[i];
        tp_clear_error();
        int error = type->apply(type->context, &entry->record, &entry->blocks[i], edited->page);
        if (error < 0)
            return tp_fail_within(error, "cannot apply a record to block %u", edited->id.block);
        if ((error = check_header(edited)))
            return error;
        tide_page_set_lsn(edited->page, tide_page_lsn(edited->before));
    }
    return 0;
}

int tide_change_commit_record(tide_change *change, uint8_t manager, uint8_t info, const void *data,
                              size_t bytes, unsigned flags, tide_lsn *lsn)
{
    struct entry entry;
    entry.record = (tide_wal_record){.manager = manager,
                                     .info = info,
                                     .blocks = entry.blocks,
                                     .data = data,
                                     .data_bytes = (uint32_t)bytes};
    const tide_record_type *type;
    tide_lsn end_lsn;
    int error = check_flags(flags);
    if (!error && !(error = check_latches(change)) &&
        !(error = find_record_type(change->store, manager, info, bytes, &type)) &&
        !(error = apply_record(change, type, &entry)) &&
        !(error = tp_store_log(change->store, &entry.record, entry.bufs, &end_lsn)))
        error = await_commit(change->store, end_lsn, flags, lsn);
    end_change(change, error != 0);
    return error;
}

int tide_store_append(tide_store *store, uint8_t manager, uint8_t info, const void *data,
                      size_t bytes, unsigned flags, tide_lsn *lsn)
{
    ASSERT_OPEN(store);
    const tide_record_type *type;
    tide_lsn end_lsn;
    int error = check_flags(flags);
    if (error || (error = find_record_type(store, manager, info, bytes, &type)) ||
        (error = tp_store_log_data(store, manager, info, data, bytes, &end_lsn)))
        return error;
    return await_commit(store, end_lsn, flags, lsn);
}
