/* The pool's log hooks: write-ahead order, and the records for changes to whole files. */
#include "base/memory.h"
#include "store/state.h"

static int flush_for_page(void *context, uint64_t lsn)
{
    tide_store *store = context;
    return atomic_load(&store->is_replaying) ? 0 : tp_wal_flush(store->writer, lsn);
}

static int log_growth(tide_store *store, uint8_t manager, uint8_t info, const void *data,
                      size_t bytes)
{
    tide_lsn end_lsn;
    if (atomic_load(&store->is_replaying))
        return 0;
    return tp_store_log_data(store, manager, info, data, bytes, &end_lsn);
}

/* Logs items in as few records as they fit in, and waits until those are durable. */
static int log_loss(tide_store *store, uint8_t manager, uint8_t info, const void *items,
                    size_t count, size_t item_bytes)
{
    if (atomic_load(&store->is_replaying))
        return 0;
    tide_lsn end_lsn = 0;
    for (size_t done = 0, taken; done < count; done += taken) {
        taken = MIN(count - done, TIDE_MAX_RECORD_DATA / item_bytes);
        int error = tp_store_log_data(store, manager, info, (const char *)items + done * item_bytes,
                                      taken * item_bytes, &end_lsn);
        if (error)
            return error;
    }
    return tp_wal_flush(store->writer, end_lsn);
}

static int log_create(void *context, tide_relid rel, tide_fork fork)
{
    struct wal_create create = {rel, fork};
    return log_growth(context, TIDE_WAL_STORAGE, STORAGE_CREATE, &create, sizeof create);
}

static int log_extend(void *context, tide_relid rel, tide_fork fork, uint32_t nblocks)
{
    tide_page_id end = {rel, fork, nblocks};
    return log_growth(context, TIDE_WAL_POOL, POOL_EXTEND, &end, sizeof end);
}

static int log_truncate(void *context, const tide_tail *tails, size_t count)
{
    tide_page_id *ends = tp_allocate(count, sizeof *ends);
    if (!ends)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        ends[i] = (tide_page_id){tide_rel_id(tails[i].rel), tails[i].fork, tails[i].first_block};
    int error = log_loss(context, TIDE_WAL_POOL, POOL_TRUNCATE, ends, count, sizeof *ends);
    free(ends);
    return error;
}

static int log_drop(void *context, tide_rel *const *rels, size_t count)
{
    tide_relid *ids = tp_allocate(count, sizeof *ids);
    if (!ids)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        ids[i] = tide_rel_id(rels[i]);
    int error = log_loss(context, TIDE_WAL_POOL, POOL_DROP, ids, count, sizeof *ids);
    free(ids);
    return error;
}

static int log_drop_database(void *context, uint32_t tablespace, uint32_t database)
{
    uint32_t drop[] = {database, 1, tablespace};
    return log_loss(context, TIDE_WAL_DATABASE, DATABASE_DROP, drop, 1, sizeof drop);
}

tide_log_hooks tp_store_hooks(tide_store *store)
{
    return (tide_log_hooks){
        .context = store,
        .flush = flush_for_page,
        .create = log_create,
        .extend = log_extend,
        .truncate = log_truncate,
        .drop = log_drop,
        .drop_database = log_drop_database,
        .checkpoint_begin = tp_store_begin_checkpoint,
        .checkpoint_end = tp_store_end_checkpoint,
    };
}
