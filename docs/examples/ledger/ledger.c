#include "ledger.h"

#include "journal.h"

#include <pthread.h>
#include <stdlib.h>

struct ledger {
    tide_pool *pool;
    pthread_mutex_t mutex;  /* Taken after page latches, never before. */
    struct journal journal; /* Guarded by mutex. */
    bool is_recovered;      /* Guarded by mutex. Until then the hooks see only redo. */
};

/* ---- The page format ---- */

struct page {
    uint64_t checksum; /* Right only on disk. */
    uint64_t lsn;      /* Of the last transfer. */
    int64_t balances[LEDGER_ACCOUNTS_PER_BLOCK];
};

static uint64_t page_checksum(const struct page *page, const tide_page_id *id)
{
    return checksum(id->block + 1ULL, &page->lsn, sizeof *page - sizeof page->checksum);
}

static int verify_page(void *context, const void *page, const tide_page_id *id)
{
    (void)context;
    bool is_sound = ((const struct page *)page)->checksum == page_checksum(page, id);
    return is_sound ? 0 : tide_fail(-EBADMSG, "the checksum is wrong");
}

static void seal_page(void *context, void *page, const tide_page_id *id)
{
    (void)context;
    ((struct page *)page)->checksum = page_checksum(page, id);
}

static uint64_t page_lsn(void *context, const void *page)
{
    (void)context;
    return ((const struct page *)page)->lsn;
}

/* The name carries the version of the pages and of the records. */
static const tide_page_format page_format = {
    .name = "ledger-1", .verify = verify_page, .seal = seal_page, .lsn = page_lsn};

/* ---- Records ---- */

struct record {
    enum {
        GROW, /* A fork exists, with at least `at.block` blocks. */
        TRUNCATE,
        DROP,
        DROP_DATABASE,
        IMAGE,
        TRANSFER,
    } kind;
    tide_page_id at;
    uint32_t from, to;
    int64_t amount;
};

struct image_record {
    struct record head;
    struct page page;
};

/* The pages of a transfer's two accounts. If they share one, bufs[1] stays empty. */
struct transfer_pages {
    tide_buf bufs[2];
    size_t count;
    struct page *from, *to;
};

/* In block order, so that two transfers cannot deadlock. */
static int latch_pages(tide_rel *book, const struct record *transfer, struct transfer_pages *out)
{
    uint32_t from = transfer->from / LEDGER_ACCOUNTS_PER_BLOCK;
    uint32_t to = transfer->to / LEDGER_ACCOUNTS_PER_BLOCK;
    uint32_t blocks[] = {from < to ? from : to, from < to ? to : from};
    *out = (struct transfer_pages){.count = from == to ? 1 : 2};
    int error = tide_buf_get_many(book, TIDE_FORK_MAIN, blocks, out->count, TIDE_LATCH_EXCLUSIVE,
                                  out->bufs);
    out->from = out->bufs[from > to].page;
    out->to = out->bufs[to > from].page;
    return error;
}

/* The live path and redo both change pages here. */
static void apply_transfer(const struct record *transfer, struct transfer_pages *pages,
                           uint64_t lsn)
{
    pages->from->balances[transfer->from % LEDGER_ACCOUNTS_PER_BLOCK] -= transfer->amount;
    pages->to->balances[transfer->to % LEDGER_ACCOUNTS_PER_BLOCK] += transfer->amount;
    pages->from->lsn = pages->to->lsn = lsn;
    for (size_t i = 0; i < pages->count; i++)
        tide_buf_mark_dirty(&pages->bufs[i]);
}

static void release_pages(struct transfer_pages *pages)
{
    for (size_t i = 0; i < pages->count; i++)
        tide_buf_release(&pages->bufs[i]);
}

/* ---- The log hooks ---- */

static int flush_journal(void *context, uint64_t lsn)
{
    struct ledger *ledger = context;
    pthread_mutex_lock(&ledger->mutex);
    int error = ledger->is_recovered ? journal_flush(&ledger->journal, lsn) : 0;
    pthread_mutex_unlock(&ledger->mutex);
    return error;
}

/* A record that removes pages must be durable before the pool touches their files. */
static int log_shape(struct ledger *ledger, struct record record)
{
    pthread_mutex_lock(&ledger->mutex);
    int error = ledger->is_recovered ? journal_append(&ledger->journal, &record, sizeof record) : 0;
    pthread_mutex_unlock(&ledger->mutex);
    return error || record.kind == GROW ? error : flush_journal(ledger, UINT64_MAX);
}

static int log_extend(void *ledger, tide_relid rel, tide_fork fork, uint32_t nblocks)
{
    return log_shape(ledger, (struct record){.kind = GROW, .at = {rel, fork, nblocks}});
}

static int log_create(void *ledger, tide_relid rel, tide_fork fork)
{
    return log_extend(ledger, rel, fork, 0);
}

static int log_truncate(void *ledger, const tide_tail *tails, size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++) {
        tide_page_id at = {tide_rel_id(tails[i].rel), tails[i].fork, tails[i].first_block};
        error = log_shape(ledger, (struct record){.kind = TRUNCATE, .at = at});
    }
    return error;
}

static int log_drop(void *ledger, tide_rel *const *rels, size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = log_shape(ledger, (struct record){.kind = DROP, .at.rel = tide_rel_id(rels[i])});
    return error;
}

static int log_drop_database(void *ledger, uint32_t tablespace, uint32_t database)
{
    tide_relid any = {tablespace, database, 1};
    return log_shape(ledger, (struct record){.kind = DROP_DATABASE, .at.rel = any});
}

static int begin_checkpoint(void *context)
{
    struct ledger *ledger = context;
    pthread_mutex_lock(&ledger->mutex);
    ledger->is_recovered = true; /* The first checkpoint ends recovery. */
    int error = journal_begin_file(&ledger->journal);
    pthread_mutex_unlock(&ledger->mutex);
    return error;
}

static int end_checkpoint(void *context)
{
    struct ledger *ledger = context;
    pthread_mutex_lock(&ledger->mutex);
    int error = journal_remove_old_files(&ledger->journal);
    pthread_mutex_unlock(&ledger->mutex);
    return error;
}

/* ---- Recovery ---- */

/* The page on disk may be torn, so it is not read. */
static int redo_image(tide_rel *book, const struct image_record *image)
{
    tide_buf buf;
    int error = tide_buf_get(book, TIDE_FORK_MAIN, image->head.at.block,
                             TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_OVERWRITE | TIDE_LATCH_EXTEND, &buf);
    if (error)
        return error;
    *(struct page *)buf.page = image->page;
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);
    return 0;
}

/* An image earlier in the same file has put each page back, so no transfer is applied twice. */
static int redo_transfer(tide_rel *book, const struct record *transfer, uint64_t lsn)
{
    struct transfer_pages pages;
    int error = latch_pages(book, transfer, &pages);
    if (!error)
        apply_transfer(transfer, &pages, lsn);
    release_pages(&pages);
    return error;
}

/* A book whose files a later drop has removed is made again, until redo reaches that drop. */
static int redo(void *pool, const void *bytes, uint64_t lsn)
{
    const struct record *record = bytes;
    const tide_page_id *at = &record->at;
    if (record->kind == DROP_DATABASE)
        return tide_database_drop(pool, at->rel.tablespace, at->rel.database);
    tide_rel *book;
    int error = tide_rel_ensure(pool, at->rel, at->fork, &book);
    if (error)
        return error;
    if (record->kind == GROW)
        error = tide_rel_extend_to(book, at->fork, at->block);
    else if (record->kind == TRUNCATE)
        error = tide_rel_truncate(&(tide_tail){book, at->fork, at->block}, 1);
    else if (record->kind == DROP)
        error = tide_rel_drop(&book, 1);
    else if (record->kind == IMAGE)
        error = redo_image(book, bytes);
    else
        error = redo_transfer(book, record, lsn);
    tide_rel_close(book);
    return error;
}

/* ---- Calls ---- */

static void free_ledger(struct ledger *ledger)
{
    journal_close(&ledger->journal);
    pthread_mutex_destroy(&ledger->mutex);
    free(ledger);
}

int ledger_open(const char *dir, tide_pool_options options, struct ledger **out)
{
    struct ledger *ledger = malloc(sizeof *ledger);
    if (!ledger)
        return tide_fail(-ENOMEM, "out of memory");
    *ledger = (struct ledger){.mutex = PTHREAD_MUTEX_INITIALIZER, .journal.file = -1};
    options.page_size = sizeof(struct page);
    options.format = &page_format;
    options.log = &(tide_log_hooks){
        .context = ledger,
        .flush = flush_journal,
        .create = log_create,
        .extend = log_extend,
        .truncate = log_truncate,
        .drop = log_drop,
        .drop_database = log_drop_database,
        .checkpoint_begin = begin_checkpoint,
        .checkpoint_end = end_checkpoint,
    };
    int error = tide_pool_open(dir, &options, &ledger->pool);
    if (!error &&
        ((error = journal_replay(&ledger->journal, options.io, dir, redo, ledger->pool)) ||
         (error = tide_pool_checkpoint(ledger->pool))))
        tide_pool_abandon(ledger->pool);
    if (error)
        free_ledger(ledger);
    else
        *out = ledger;
    return error;
}

int ledger_close(struct ledger *ledger)
{
    int error = tide_pool_close(ledger->pool);
    if (error)
        tide_pool_abandon(ledger->pool);
    free_ledger(ledger);
    return error;
}

tide_pool *ledger_pool(struct ledger *ledger)
{
    return ledger->pool;
}

/* Needs the mutex, which keeps a checkpoint from beginning, and a truncate or drop from being
 * logged, between these tests and the record. */
static int log_transfer(struct journal *journal, const struct record *transfer,
                        const struct transfer_pages *pages)
{
    for (const tide_buf *buf = pages->bufs; buf < pages->bufs + pages->count; buf++) {
        if (!tide_buf_is_current(buf))
            return tide_fail(-ESTALE, "the account was removed");
        const struct page *page = buf->page;
        if (page->lsn >> JOURNAL_OFFSET_BITS == journal->number)
            continue;
        /* Its first change since the checkpoint began: a crash may now tear it. */
        tide_page_id at = {transfer->at.rel, TIDE_FORK_MAIN, buf->block};
        struct image_record image = {{.kind = IMAGE, .at = at}, *page};
        int error = journal_append(journal, &image, sizeof image);
        if (error)
            return error;
    }
    return journal_append(journal, transfer, sizeof *transfer);
}

int ledger_transfer(struct ledger *ledger, tide_rel *book, uint32_t from, uint32_t to,
                    int64_t amount)
{
    struct record transfer = {TRANSFER, {.rel = tide_rel_id(book)}, from, to, amount};
    struct transfer_pages pages;
    int error = latch_pages(book, &transfer, &pages);
    if (error)
        return error;
    pthread_mutex_lock(&ledger->mutex);
    error = log_transfer(&ledger->journal, &transfer, &pages);
    uint64_t lsn = ledger->journal.end_lsn;
    pthread_mutex_unlock(&ledger->mutex);
    if (!error)
        apply_transfer(&transfer, &pages, lsn);
    release_pages(&pages);
    return error ? error : flush_journal(ledger, lsn);
}

int ledger_balance(tide_rel *book, uint32_t account, int64_t *out)
{
    tide_buf buf;
    int error = tide_buf_get(book, TIDE_FORK_MAIN, account / LEDGER_ACCOUNTS_PER_BLOCK,
                             TIDE_LATCH_SHARED, &buf);
    if (!error)
        *out = ((const struct page *)buf.page)->balances[account % LEDGER_ACCOUNTS_PER_BLOCK];
    tide_buf_release(&buf);
    return error;
}
