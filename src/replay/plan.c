/* Turns records into a batch. Transactions' outcomes go straight to pg_xact. */
#include "replay/state.h"
#include "wal/reader.h"

/* Records that change no page take no room, so a batch also ends after this many times its size
 * of log. That keeps progress and pauses prompt. */
#define LOG_PER_BATCH 4

#define VM_BLOCKS(heap_blocks) ((uint32_t)howmany((uint64_t)(heap_blocks), VM_HEAP_BLOCKS_PER_PAGE))

static int check_fields(const struct fields *fields)
{
    return fields->is_overrun ? tide_fail(-EBADMSG, "its data is cut short") : 0;
}

static int refuse_kind(void)
{
    return tide_fail(-ENOTSUP, "replay cannot apply this kind of record");
}

static ALWAYS_INLINE int plan_pages(struct batch *batch, const tide_wal_record *record)
{
    struct page_change changes[MAX_PAGE_CHANGES];
    tide_relid ids[MAX_PAGE_CHANGES];
    int count = tp_record_split(record, changes, ids);
    if (UNLIKELY(count < 0))
        return count == -ENOTSUP ? refuse_kind() : count;
    return tp_batch_add(batch, record, kind_of(record), changes, ids, (size_t)count);
}

/* ---- Transactions ---- */

static struct fields take_list(struct fields *fields, bool is_present, size_t item_bytes)
{
    uint64_t bytes = is_present ? TAKE(fields, uint32_t) * item_bytes : 0;
    const uint8_t *start = fields->next;
    fields_skip(fields, bytes);
    return (struct fields){start, fields->next, false};
}

static int plan_drops(struct batch *batch, const tide_wal_record *record, struct fields ids)
{
    int result = 0;
    while (result == 0 && fields_left(&ids) >= sizeof(tide_relid))
        result = tp_batch_drop(batch, kind_of(record), TAKE(&ids, tide_relid));
    return result;
}

static int plan_outcome(struct engine *engine, struct batch *batch, const tide_wal_record *record,
                        enum xact_status status, bool was_prepared)
{
    struct xact_log *xacts = engine->setup.xacts;
    if (LIKELY(!(record->info & TRANSACTION_HAS_PARTS) && !was_prepared))
        return tp_xact_log_set(xacts, record->xid, status);

    struct fields fields = fields_of(record);
    fields_skip(&fields, sizeof(int64_t));
    uint32_t parts = TAKE(&fields, uint32_t);
    fields_skip(&fields, parts & OUTCOME_DATABASE ? 2 * sizeof(uint32_t) : 0);
    struct fields children = take_list(&fields, parts & OUTCOME_SUBTRANSACTIONS, sizeof(uint32_t));
    struct fields dropped = take_list(&fields, parts & OUTCOME_DROPPED_FILES, sizeof(tide_relid));
    take_list(&fields, parts & OUTCOME_DROPPED_STATS, 16);
    take_list(&fields, parts & OUTCOME_INVALIDATIONS && status == XACT_COMMITTED, 16);
    /* The record's own xid is that of the session which ended the prepared transaction. */
    uint32_t xid = was_prepared ? TAKE(&fields, uint32_t) : record->xid;
    if (was_prepared && !(parts & OUTCOME_PREPARED_XID))
        return tide_fail(-EBADMSG, "it names no prepared transaction");

    int result = check_fields(&fields) ?: tp_xact_log_set(xacts, xid, status);
    while (result == 0 && fields_left(&children) > 0)
        result = tp_xact_log_set(xacts, TAKE(&children, uint32_t), status);
    return result ?: plan_drops(batch, record, dropped);
}

static int plan_transaction(struct engine *engine, struct batch *batch,
                            const tide_wal_record *record)
{
    switch (record->info & TRANSACTION_KIND_BITS) {
    case TRANSACTION_COMMIT:
        return plan_outcome(engine, batch, record, XACT_COMMITTED, false);
    case TRANSACTION_COMMIT_PREPARED:
        return plan_outcome(engine, batch, record, XACT_COMMITTED, true);
    case TRANSACTION_ABORT:
        return plan_outcome(engine, batch, record, XACT_ABORTED, false);
    case TRANSACTION_ABORT_PREPARED:
        return plan_outcome(engine, batch, record, XACT_ABORTED, true);
    default:
        return tp_wal_kind_is_known(record->manager, record->info) ? 0 : refuse_kind();
    }
}

static int plan_clog(struct xact_log *xacts, const tide_wal_record *record)
{
    struct fields fields = fields_of(record);
    uint64_t page = TAKE(&fields, uint64_t);
    if (record->info == CLOG_TRUNCATE)
        return check_fields(&fields) ?: tp_xact_log_truncate(xacts, page);
    return check_fields(&fields) ?: tp_xact_log_shrink(xacts) ?: tp_xact_log_zero_page(xacts, page);
}

/* ---- Files ---- */

static int check_fork(const struct fields *fields, uint32_t fork)
{
    return fork < TIDE_FORK_COUNT ? check_fields(fields)
                                  : tide_fail(-EBADMSG, "it names the unknown fork %u", fork);
}

static int plan_create(struct batch *batch, const tide_wal_record *record)
{
    struct fields fields = fields_of(record);
    struct wal_create create = TAKE(&fields, struct wal_create);
    return check_fork(&fields, create.fork)
               ?: tp_batch_extend(batch, kind_of(record),
                                  &(tide_page_id){create.rel, create.fork, 0});
}

/* The map's last page stays in part, so clearing its tail takes its turn among its changes. */
static int plan_vm_cut(struct batch *batch, const tide_wal_record *record,
                       const struct wal_truncate *cut)
{
    uint32_t kept = VM_BLOCKS(cut->heap_blocks);
    int result =
        tp_batch_cut(batch, kind_of(record), &(tide_page_id){cut->rel, TIDE_FORK_VM, kept});
    if (result < 0 || cut->heap_blocks % VM_HEAP_BLOCKS_PER_PAGE == 0)
        return result;
    struct page_change trim = {
        .lsn = record->end_lsn,
        .block = kept - 1,
        .operands = {cut->heap_blocks},
        .action = ACTION_TRIM_VM,
        .need = NEEDS_MAP_PAGE,
        .fork = TIDE_FORK_VM,
    };
    return tp_batch_add(batch, record, kind_of(record), &trim, &cut->rel, 1);
}

static int plan_truncate(struct batch *batch, const tide_wal_record *record)
{
    struct fields fields = fields_of(record);
    struct wal_truncate cut = TAKE(&fields, struct wal_truncate);
    record_kind kind = kind_of(record);
    /* As in PostgreSQL, a relation that is absent comes back empty. */
    int result = check_fields(&fields)
                     ?: tp_batch_extend(batch, kind, &(tide_page_id){cut.rel, TIDE_FORK_MAIN, 0});
    if (result == 0 && cut.forks & TRUNCATE_HEAP)
        result =
            tp_batch_cut(batch, kind, &(tide_page_id){cut.rel, TIDE_FORK_MAIN, cut.heap_blocks});
    if (result == 0 && cut.forks & TRUNCATE_FSM)
        result = tp_batch_cut_fsm(batch, kind, cut.rel, cut.heap_blocks);
    if (result == 0 && cut.forks & TRUNCATE_VM)
        result = plan_vm_cut(batch, record, &cut);
    return result;
}

static int plan_pool_sizes(struct batch *batch, const tide_wal_record *record)
{
    int result = 0;
    for (struct fields fields = fields_of(record); result == 0 && fields_left(&fields) > 0;) {
        tide_page_id size = TAKE(&fields, tide_page_id);
        result = check_fork(&fields, size.fork)
                     ?: (record->info == POOL_EXTEND ? tp_batch_extend
                                                     : tp_batch_cut)(batch, kind_of(record), &size);
    }
    return result;
}

/* ---- An embedder's records ---- */

static int plan_embedder(struct engine *engine, struct batch *batch, const tide_wal_record *record)
{
    const tide_record_type *type = engine->types[record->manager];
    if (!type)
        return engine->setup.skips_unknown_blockless && !record->block_count ? 0 : refuse_kind();
    if (!record->block_count) {
        tp_clear_error();
        int result = type->apply(type->context, record, NULL, NULL);
        return MIN(result, 0);
    }
    /* One that is too large to copy is applied from the reader's bytes. */
    const void *bytes = tp_wal_reader_bytes(engine->setup.reader);
    bool is_copied = record->logged_bytes <= BATCH_KEEP_BYTES;
    if (is_copied)
        bytes = tp_batch_keep(batch, bytes, record->logged_bytes);

    struct page_change changes[TIDE_WAL_MAX_BLOCKS];
    tide_relid ids[TIDE_WAL_MAX_BLOCKS];
    for (uint32_t i = 0; i < record->block_count; i++) {
        const tide_wal_block *block = &record->blocks[i];
        bool is_rebuilt = block->flags & (TIDE_BLOCK_WILL_INIT | TIDE_BLOCK_APPLY_IMAGE);
        ids[i] = block->page.rel;
        changes[i] = (struct page_change){
            .lsn = record->end_lsn,
            .main = bytes,
            .block = block->page.block,
            .operands = {i},
            .action = ACTION_EMBEDDER,
            .need = is_rebuilt ? NEEDS_NOTHING : NEEDS_PAGE,
            .fork = (uint8_t)block->page.fork,
        };
    }
    return tp_batch_add(batch, record, kind_of(record), changes, ids, record->block_count)
               ?: (is_copied ? 0 : BATCH_AT_BARRIER);
}

/* ---- Any record ---- */

static NEVER_INLINE int plan_rare_record(struct engine *engine, struct batch *batch,
                                         const tide_wal_record *record)
{
    if (record->manager >= TIDE_WAL_FIRST_CUSTOM && record->manager <= TIDE_WAL_LAST_CUSTOM)
        return plan_embedder(engine, batch, record);
    if (!tp_wal_kind_is_known(record->manager, record->info))
        return refuse_kind();
    switch (record->manager) {
    case TIDE_WAL_XLOG:
        if (record->info == XLOG_FPI || record->info == XLOG_FPI_FOR_HINT)
            return plan_pages(batch, record);
        bool is_checkpoint = record->info <= XLOG_CHECKPOINT_ONLINE;
        return is_checkpoint && engine->setup.on_checkpoint ? BATCH_AT_BARRIER : 0;
    case TIDE_WAL_STORAGE:
        return (record->info == STORAGE_CREATE ? plan_create : plan_truncate)(batch, record);
    case TIDE_WAL_POOL:
        return record->info == POOL_DROP ? plan_drops(batch, record, fields_of(record))
                                         : plan_pool_sizes(batch, record);
    case TIDE_WAL_CLOG:
        return plan_clog(engine->setup.xacts, record);
    case TIDE_WAL_DATABASE:
    case TIDE_WAL_TABLESPACE:
        return BATCH_AT_BARRIER;
    default:
        /* The other known kinds change neither a relation nor pg_xact. */
        return record->block_count ? refuse_kind() : 0;
    }
}

/* Returns 0, BATCH_AT_BARRIER or a negative errno. */
static ALWAYS_INLINE int plan_record(struct engine *engine, struct batch *batch,
                                     const tide_wal_record *record)
{
    switch (record->manager) {
    case TIDE_WAL_HEAP:
    case TIDE_WAL_HEAP2:
    case TIDE_WAL_BTREE:
    case TIDE_WAL_SEQUENCE:
    case TIDE_WAL_GENERIC:
        return plan_pages(batch, record);
    case TIDE_WAL_TRANSACTION:
        return plan_transaction(engine, batch, record);
    default:
        return plan_rare_record(engine, batch, record);
    }
}

int tp_plan_batch(struct engine *engine, struct batch *batch, tide_lsn until_lsn,
                  const tide_wal_record **last)
{
    tide_wal_reader *reader = engine->setup.reader;
    tide_lsn lsn = tp_wal_reader_next_lsn(reader);
    tide_lsn full_lsn = lsn + LOG_PER_BATCH * batch->budget_bytes;
    while (!batch_is_full(batch) && lsn < full_lsn) {
        /* A page's header may lie between one record's end and the next one's start. */
        if (UNLIKELY(lsn + WAL_PAGE_BYTES > until_lsn) &&
            tp_wal_reader_next_lsn(reader) >= until_lsn)
            return BATCH_AT_END;
        int result = tide_wal_read(reader, last);
        const tide_wal_record *record = *last;
        if (UNLIKELY(!record))
            return result ?: BATCH_AT_END;
        struct kind_count *count = &engine->counts[kind_of(record)];
        count->records++;
        count->bytes += record->logged_bytes;
        result = plan_record(engine, batch, record);
        if (UNLIKELY(result != 0))
            return result < 0 ? tp_fail_record(result, kind_of(record), record->lsn) : result;
        lsn = record->end_lsn;
    }
    return BATCH_FULL;
}
