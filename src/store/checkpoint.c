/* Checkpoints. The pool writes and syncs the pages between these two hooks.
 *
 * A standby logs nothing, so its checkpoints are restart points: they move recovery's start to a
 * redo point of its primary's, because only after those does the log have an image of each page. */
#include "store/holds.h"
#include "store/state.h"

#include <string.h>

#define FIRST_NORMAL_XID 3
/* Of recycled log, if checkpoints do not go by volume. */
#define DEFAULT_SPARE_BYTES (512U << 20)

void tp_store_schedule_checkpoint(tide_store *store, tide_lsn lsn, uint64_t log_bytes)
{
    tide_lsn due_lsn;
    if (!store->options.checkpoint_log_bytes || __builtin_add_overflow(lsn, log_bytes, &due_lsn))
        due_lsn = TIDE_LSN_ALL;
    atomic_store(&store->checkpoint_due_lsn, due_lsn);
}

int tp_store_begin_checkpoint(void *context)
{
    tide_store *store = context;
    store->is_restart_point = atomic_load(&store->is_replaying);
    if (store->is_restart_point) {
        store->checkpoint_redo_lsn = atomic_load(&store->restart_lsn);
        return 0;
    }
    int error = tp_store_log_redo_point(store, &store->checkpoint_redo_lsn);
    tp_store_schedule_checkpoint(store, store->checkpoint_redo_lsn,
                                 store->options.checkpoint_log_bytes);
    return error;
}

static int flush_whole_log(void *context)
{
    return tide_store_flush(context, TIDE_LSN_ALL);
}

static int log_checkpoint(tide_store *store)
{
    uint32_t timeline = tp_store_get_control(store).timeline;
    struct wal_checkpoint checkpoint;
    memset(&checkpoint, 0, sizeof checkpoint); /* Its padding is logged too. */
    checkpoint.redo_lsn = store->checkpoint_redo_lsn;
    checkpoint.timeline = checkpoint.previous_timeline = timeline;
    checkpoint.full_page_writes = true;
    checkpoint.wal_level = WAL_LEVEL_REPLICA;
    checkpoint.next_xid = FIRST_NORMAL_XID;
    checkpoint.time_seconds = time(NULL);
    tide_lsn end_lsn;
    int error = tp_store_log_data(store, TIDE_WAL_XLOG, XLOG_CHECKPOINT_ONLINE, &checkpoint,
                                  sizeof checkpoint, &end_lsn);
    return error ? error : tide_store_flush(store, end_lsn);
}

static int save_redo_point(tide_store *store)
{
    lock_acquire(&store->control_lock);
    struct store_control control = store->control;
    control.redo_lsn = store->checkpoint_redo_lsn;
    control.durable_lsn = atomic_load(&store->writer->durable_lsn);
    int error = tp_store_save_control(store, &control);
    lock_release(&store->control_lock);
    return error;
}

/* A base copy makes its hold and then reads the control file. This runs after that file was
 * written, so either it sees the hold, or the copy starts from the new redo point. */
static int release_old_log(tide_store *store)
{
    struct wal_writer *writer = store->writer;
    tide_lsn held_lsn;
    int error = tp_oldest_hold(&writer->folder, &held_lsn);
    if (error)
        return error;
    tide_lsn end_lsn = atomic_load(&writer->end_lsn);
    uint64_t limit_bytes = store->options.max_standby_log_bytes;
    if (limit_bytes && end_lsn > limit_bytes)
        held_lsn = MAX(held_lsn, end_lsn - limit_bytes);
    uint64_t spare_bytes = store->options.checkpoint_log_bytes ?: DEFAULT_SPARE_BYTES;
    return tp_wal_release_before(writer, MIN(held_lsn, store->checkpoint_redo_lsn), spare_bytes);
}

int tp_store_end_checkpoint(void *context)
{
    tide_store *store = context;
    int error = tp_xact_log_flush(store->xacts, flush_whole_log, store);
    if (!error && !store->is_restart_point)
        error = log_checkpoint(store);
    if (error || (error = save_redo_point(store)))
        return error;
    atomic_fetch_add(&store->checkpoints, 1);
    return release_old_log(store);
}

static bool is_idle(tide_store *store)
{
    if (atomic_load(&store->checkpoint_error))
        return false;
    if (atomic_load(&store->is_replaying))
        return atomic_load(&store->restart_lsn) == tp_store_get_control(store).redo_lsn;
    append_lock_acquire(&store->writer->append_lock);
    bool is_covered = store->writer->records == store->records_when_idle;
    append_lock_release(&store->writer->append_lock);
    return is_covered;
}

static void checkpoint_in_background(void *argument)
{
    tide_store *store = argument;
    if (!is_idle(store))
        atomic_store(&store->checkpoint_error, tide_pool_checkpoint(store->pool));
}

int tp_store_start_checkpointer(tide_store *store)
{
    return tp_worker_start(&store->checkpointer, "tide-checkpoint", checkpoint_in_background, store,
                           store->options.checkpoint_interval_ms);
}
