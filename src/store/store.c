/* Opening and closing a store. */
#include "base/memory.h"
#include "base/options.h"
#include "pool/pool.h"
#include "storage/file.h"
#include "store/state.h"

#include <string.h>
#include <sys/random.h>

#define DEFAULT_SEGMENT_BYTES (16U << 20)

int tp_store_read_options(const tide_store_options *given, tide_store_options *options,
                          tide_pool_options *pool_options)
{
    *options = (tide_store_options)TIDE_STORE_OPTIONS_INIT;
    *pool_options = (tide_pool_options)TIDE_POOL_OPTIONS_INIT;
    int error = tp_read_options(options, sizeof *options, given, "TIDE_STORE_OPTIONS_INIT");
    if (error || (error = tp_read_options(pool_options, sizeof *pool_options, options->pool,
                                          "TIDE_POOL_OPTIONS_INIT")))
        return error;
    options->pool = NULL;
    pool_options->size = sizeof *pool_options;
    if (pool_options->format || pool_options->log)
        return tide_fail(-EINVAL, "a store has its own page format and log hooks; leave them NULL");
    if (pool_options->read_only)
        return tide_fail(-EINVAL, "a store cannot be read-only; open its directory as a pool");
    if (pool_options->page_size != TIDE_PAGE_BYTES)
        return tide_fail(-EINVAL, "a store's page size is %u, not %u", TIDE_PAGE_BYTES,
                         pool_options->page_size);
    if (options->log_segment_bytes && !wal_is_segment_size(options->log_segment_bytes))
        return tide_fail(-EINVAL, "log_segment_bytes is %u, not a power of two from 1 MiB to 1 GiB",
                         options->log_segment_bytes);
    if (options->record_type_count && !options->record_types)
        return tide_fail(-EINVAL, "record_type_count is %zu, but record_types is NULL",
                         options->record_type_count);
    return 0;
}

/* ---- The control file ---- */

int tp_store_save_control(tide_store *store, const struct store_control *control)
{
    int error = tp_store_control_write(&store->io, store->dir, control, store->should_sync);
    if (!error)
        store->control = *control;
    return error;
}

struct store_control tp_store_get_control(tide_store *store)
{
    lock_acquire(&store->control_lock);
    struct store_control control = store->control;
    lock_release(&store->control_lock);
    return control;
}

static int stop_at_first(void *argument, tide_relid id)
{
    (void)argument;
    (void)id;
    return 1;
}

/* The control file comes first. What follows is the recovery of a store with an empty log. */
static int create_control(tide_store *store)
{
    int result = tp_store_has_log(&store->io, store->dir)
                     ?: tide_pool_list_relations(store->pool, stop_at_first, NULL);
    if (result < 0)
        return result;
    if (result)
        return tide_fail(-EBADMSG,
                         "%s has data but no " STORE_CONTROL_FILE
                         ": it is a damaged store, or an unfinished copy of one",
                         store->dir);

    uint32_t segment_bytes = store->options.log_segment_bytes ?: DEFAULT_SEGMENT_BYTES;
    struct store_control control = {.redo_lsn = segment_bytes,
                                    .durable_lsn = segment_bytes,
                                    .segment_bytes = segment_bytes,
                                    .timeline = 1};
    if (getrandom(&control.system_id, sizeof control.system_id, 0) < 0)
        return tp_fail_errno(-errno, "cannot choose an id for %s", store->dir);
    control.system_id |= 1; /* To a reader, 0 means any. */
    return tp_store_save_control(store, &control);
}

static int load_control(tide_store *store, bool may_create)
{
    int error = tp_store_control_read(&store->io, store->dir, &store->control);
    if (error)
        return error == -ENOENT && may_create ? create_control(store) : error;
    uint32_t wanted_bytes = store->options.log_segment_bytes;
    if (wanted_bytes && wanted_bytes != store->control.segment_bytes)
        return tide_fail(-EINVAL, "%s has log segments of %u bytes, not %u", store->dir,
                         store->control.segment_bytes, wanted_bytes);
    return 0;
}

/* ---- Opening ---- */

static int copy_record_types(tide_store *store)
{
    size_t count = store->options.record_type_count;
    if (!count)
        return 0;
    if (!(store->record_types = tp_allocate(count, sizeof *store->record_types)))
        return -ENOMEM;
    memcpy(store->record_types, store->options.record_types, count * sizeof *store->record_types);
    store->options.record_types = NULL;
    return 0;
}

static int load(tide_store *store, const char *dir, const tide_store_options *given,
                bool may_create)
{
    tide_pool_options pool_options;
    int error = tp_store_read_options(given, &store->options, &pool_options);
    if (error || (error = tp_absolute_path(store->dir, dir)) ||
        (error = copy_record_types(store)) ||
        (!pool_options.io && (error = tide_io_open(TIDE_IO_PLAIN, &store->system_io))))
        return error;
    store->io = pool_options.io ? *pool_options.io : *store->system_io;
    store->should_sync = !pool_options.no_sync;
    /* Opening the pool would make the directory. */
    if (!may_create && (error = load_control(store, false)))
        return tp_fail_within(error, "cannot open the store %s", store->dir);

    tide_log_hooks hooks = tp_store_hooks(store);
    pool_options.owner = TIDE_OWNER_STORE;
    pool_options.format = tide_page_slotted_format(true);
    pool_options.log = &hooks;
    if ((error = tide_pool_open(store->dir, &pool_options, &store->pool)) ||
        (error = load_control(store, may_create)))
        return error;
    return tp_xact_log_open(&store->io, store->dir, store->should_sync, &store->xacts);
}

int tp_store_load(const char *dir, const tide_store_options *options, bool may_create,
                  tide_store **out)
{
    tide_store *store = tp_allocate_aligned(CACHE_LINE, sizeof *store);
    if (!store)
        return -ENOMEM;
    NOTE_OPEN(store);
    *store = (tide_store){.is_replaying = true, .checkpoint_due_lsn = TIDE_LSN_ALL};
    int error = load(store, dir, options, may_create);
    if (error) {
        (void)tide_store_abandon(store);
        return error;
    }
    *out = store;
    return 0;
}

static int recover_primary(tide_store *store)
{
    if (store->control.is_standby)
        return tide_fail(-EINVAL, "%s is a standby; promote it to open it as a store", store->dir);
    bool was_closed = store->control.is_closed;
    struct recovery recovery;
    int error = tp_store_recover(store, (struct engine_setup){0}, &recovery);
    tp_recovery_close(&recovery);
    if (error)
        return tp_fail_within(error, "cannot recover %s", store->dir);
    if (!was_closed && ((error = tp_store_log_sizes(store)) ||
                        (error = tp_store_log_end_of_recovery(store, store->control.timeline))))
        return error;
    tp_store_accept_changes(store);
    return tp_store_start_checkpointer(store);
}

int tide_store_open(const char *dir, const tide_store_options *options, tide_store **out)
{
    tide_store *store;
    *out = NULL;
    int error = tp_store_load(dir, options, true, &store);
    if (error)
        return error;
    if ((error = recover_primary(store)))
        (void)tide_store_abandon(store);
    else
        *out = store;
    return error;
}

/* ---- Closing ---- */

/* It only spares the next open some work, so a failure loses nothing. */
static void mark_closed(tide_store *store)
{
    struct store_control control = store->control;
    control.is_closed = true;
    control.durable_lsn = atomic_load(&store->writer->end_lsn);
    if (tide_store_flush(store, TIDE_LSN_ALL) == 0)
        (void)tp_store_save_control(store, &control);
}

static int end_store(tide_store *store, bool should_checkpoint)
{
    ASSERT_OPEN(store);
    if (!store)
        return 0;
    bool had_checkpointer = tp_worker_stop(&store->checkpointer);
    int error = store->pool ? tp_pool_stop(store->pool, should_checkpoint) : 0;
    if (error) {
        struct failure cause = {0};
        tp_failure_keep(&cause, error);
        if (had_checkpointer)
            atomic_store(&store->checkpoint_error, tp_store_start_checkpointer(store));
        return tp_failure_raise(&cause);
    }
    if (should_checkpoint)
        mark_closed(store);
    if (store->has_watch)
        tp_watch_close(&store->watch);
    tp_wal_writer_close(store->writer);
    tp_xact_log_close(store->xacts);
    if (store->pool) /* Only now may another open the directory. */
        tp_pool_shut_down(store->pool, should_checkpoint);
    tide_io_close(store->system_io);
    free(store->record_types);
    NOTE_CLOSED(store);
    free(store);
    return 0;
}

int tide_store_close(tide_store *store)
{
    return end_store(store, true);
}

int tide_store_abandon(tide_store *store)
{
    return end_store(store, false);
}

/* ---- Looking inside ---- */

tide_pool *tide_store_pool(tide_store *store)
{
    ASSERT_OPEN(store);
    return store->pool;
}

void tide_store_get_stats(tide_store *store, tide_store_stats *out)
{
    ASSERT_OPEN(store);
    struct wal_writer *writer = store->writer;
    struct store_control control = tp_store_get_control(store);
    *out = (tide_store_stats){
        .durable_lsn = atomic_load(&writer->durable_lsn),
        .redo_lsn = control.redo_lsn,
        .system_id = control.system_id,
        .timeline = control.timeline,
        .checkpoint_error = atomic_load(&store->checkpoint_error),
        .recovered_bytes = store->recovered_bytes,
        .flushes = atomic_load(&writer->flushes),
        .checkpoints = atomic_load(&store->checkpoints),
    };
    append_lock_acquire(&writer->append_lock);
    out->end_lsn = atomic_load(&writer->end_lsn);
    out->records = writer->records;
    out->page_images = store->page_images;
    append_lock_release(&writer->append_lock);
}
