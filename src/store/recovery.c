/* From a directory as it was left to a store that takes changes. Each step can be cut short by
 * another crash, and none checkpoints: opening takes as long as replay, and no longer. */
#include "storage/file.h"
#include "store/state.h"

#include <string.h>

int tp_store_open_reader(const struct wal_folder *folder, tide_lsn lsn, tide_wal_reader **out)
{
    tide_wal_reader_options options = TIDE_WAL_READER_OPTIONS_INIT;
    options.start_lsn = lsn;
    options.system_id = folder->system_id;
    options.segment_bytes = folder->segment_bytes;
    options.io = folder->io;
    return tide_wal_reader_open(folder->path, &options, out);
}

static int replay(tide_store *store, const struct wal_folder *folder, struct engine_setup setup,
                  struct recovery *recovery)
{
    const struct store_control *control = &store->control;
    tide_lsn durable_lsn;
    int error =
        tp_store_settle_log(&store->io, store->dir, control, store->should_sync, &durable_lsn);
    if (error || (error = tp_store_open_reader(folder, control->redo_lsn, &recovery->reader)))
        return error;
    setup.pool = store->pool;
    setup.reader = recovery->reader;
    setup.xacts = store->xacts;
    setup.io = &store->io;
    setup.dir = store->dir;
    setup.no_sync = !store->should_sync;
    setup.threads = store->options.recovery_threads;
    setup.apply.logs_hints = true;
    setup.record_types = store->record_types;
    setup.record_type_count = store->options.record_type_count;
    setup.skips_unknown_blockless = true;
    if ((error = tp_engine_open(&setup, &recovery->engine)) ||
        (error = tp_engine_run(recovery->engine, WHOLE_LOG)))
        return error;
    return tp_engine_finish(recovery->engine, durable_lsn);
}

/* Readies the log for more records. */
static int reopen_log(tide_store *store, const struct wal_folder *folder, struct wal_position end)
{
    struct store_control control = store->control;
    int error;
    if (control.is_closed) {
        control.is_closed = false;
        error = tp_store_save_control(store, &control);
    } else {
        store->recovered_bytes = end.end_lsn - control.redo_lsn;
        error = tp_wal_erase_after(folder, control.timeline, end.end_lsn);
    }
    return error ? error
                 : tp_wal_writer_open(folder, control.timeline, end,
                                      store->options.flush_interval_ms, &store->writer);
}

int tp_store_recover(tide_store *store, struct engine_setup setup, struct recovery *out)
{
    struct wal_folder folder;
    *out = (struct recovery){0};
    atomic_store(&store->restart_lsn, store->control.redo_lsn);
    int error =
        tp_store_wal_folder(&store->io, store->dir, &store->control, store->should_sync, &folder);
    /* Settling the log syncs the new folder's name. */
    if (error || (error = tp_directory_make(&store->io, folder.path, false)) ||
        (error = replay(store, &folder, setup, out)))
        return error;
    tide_wal_end end;
    tide_wal_reader_get_end(out->reader, &end);
    return reopen_log(store, &folder, (struct wal_position){end.last_lsn, end.end_lsn});
}

void tp_recovery_close(struct recovery *recovery)
{
    tp_engine_close(recovery->engine);
    tide_wal_reader_close(recovery->reader);
    *recovery = (struct recovery){0};
}

/* Writing the control file is the step that counts: after a crash the writer finishes the rest. */
int tp_store_switch_timeline(tide_store *store, uint32_t timeline, bool is_standby)
{
    struct wal_writer *writer = store->writer;
    if (timeline > STORE_MAX_TIMELINE)
        return tide_fail(-EOVERFLOW, "%s cannot go to timeline %u: the limit is %u", store->dir,
                         timeline, STORE_MAX_TIMELINE);
    int error = tp_wal_flush(writer, TIDE_LSN_ALL);
    if (error || (error = tp_wal_write_history(&writer->folder, writer->timeline, timeline,
                                               atomic_load(&writer->end_lsn))))
        return error;

    lock_acquire(&store->control_lock);
    struct store_control control = store->control;
    control.timeline = timeline;
    control.durable_lsn = atomic_load(&writer->durable_lsn);
    control.is_standby = is_standby;
    if (!is_standby)
        memset(control.standby_name, 0, sizeof control.standby_name);
    error = tp_store_save_control(store, &control);
    lock_release(&store->control_lock);
    if (!error)
        tp_wal_switch_timeline(writer, timeline);
    return error;
}

static int log_sizes_of(void *argument, tide_relid id)
{
    tide_store *store = argument;
    tide_page_id ends[TIDE_FORK_COUNT];
    size_t count = 0;
    tide_rel *rel = NULL;
    int error = tide_rel_open(store->pool, id, &rel);
    for (tide_fork fork = 0; !error && fork < TIDE_FORK_COUNT; fork++) {
        ends[count] = (tide_page_id){id, fork, 0};
        error = tide_rel_nblocks(rel, fork, &ends[count].block);
        count += fork == TIDE_FORK_MAIN || ends[count].block;
    }
    tide_rel_close(rel);
    tide_lsn end_lsn;
    return error ? error
                 : tp_store_log_data(store, TIDE_WAL_POOL, POOL_EXTEND, ends, count * sizeof *ends,
                                     &end_lsn);
}

int tp_store_log_sizes(tide_store *store)
{
    return tide_pool_list_relations(store->pool, log_sizes_of, store);
}

int tp_store_log_end_of_recovery(tide_store *store, uint32_t previous_timeline)
{
    struct wal_end_of_recovery record;
    memset(&record, 0, sizeof record); /* Its padding is logged too. */
    record.time_microseconds = wal_time_now();
    record.timeline = store->writer->timeline;
    record.previous_timeline = previous_timeline;
    record.wal_level = WAL_LEVEL_REPLICA;
    tide_lsn end_lsn;
    int error = tp_store_log_data(store, TIDE_WAL_XLOG, XLOG_END_OF_RECOVERY, &record,
                                  sizeof record, &end_lsn);
    return error ? error : tp_wal_flush(store->writer, end_lsn);
}

void tp_store_accept_changes(tide_store *store)
{
    /* The log may hold the redo point of a checkpoint that never ended, from which a standby would
     * restart. So each page needs a new image. */
    tide_lsn end_lsn = atomic_load(&store->writer->end_lsn);
    atomic_store(&store->image_lsn, end_lsn);

    /* A checkpoint that is overdue still lets the first commits go ahead of it. */
    uint64_t cycle_bytes = store->options.checkpoint_log_bytes;
    uint64_t used_bytes = MIN(cycle_bytes, end_lsn - tp_store_get_control(store).redo_lsn);
    tp_store_schedule_checkpoint(store, end_lsn, MAX(cycle_bytes - used_bytes, cycle_bytes / 16));
    atomic_store(&store->is_replaying, false);
}
