/* A store's state, and the calls that its files share. */
#ifndef TIDEPOOL_STORE_STATE_H
#define TIDEPOOL_STORE_STATE_H

#include "replay/engine.h"
#include "store/log.h"
#include "store/watch.h"
#include "wal/store_control.h"
#include "wal/writer.h"

#define WAL_LEVEL_REPLICA 1

struct tide_store {
    tide_pool *pool;
    struct wal_writer *writer; /* NULL until recovery has found the log's end. */
    struct xact_log *xacts;
    /* While this is set the pool's pages come from a log that is durable, and nothing is logged. */
    _Atomic bool is_replaying;
    _Atomic bool are_xacts_claimed;

    /* A page with an LSN up to here needs an image. Changed only under the writer's append_lock. */
    _Atomic tide_lsn image_lsn;
    _Atomic tide_lsn checkpoint_due_lsn; /* Logging past here wakes the checkpointer. */

    /* Guarded by the writer's append_lock. */
    _Alignas(CACHE_LINE) uint64_t page_images;
    uint64_t records_when_idle; /* The writer's count while the last checkpoint covers all. */

    /* The checkpoint under way; the pool runs one at a time. */
    _Alignas(CACHE_LINE) tide_lsn checkpoint_redo_lsn;
    bool is_restart_point;
    /* In a standby: the redo point of the last of its primary's checkpoints that it replayed. */
    _Atomic tide_lsn restart_lsn;
    _Atomic uint64_t checkpoints;
    _Atomic int checkpoint_error;
    struct worker checkpointer;

    /* A standby's, on its primary's log. Closing it is too slow to be part of a promotion. */
    struct watch watch;
    bool has_watch;

    struct lock control_lock;
    struct store_control control; /* As it is on disk. Guarded by control_lock. */

    /* These do not change once it is open. */
    tide_store_options options; /* `pool` is not kept. */
    tide_record_type *record_types;
    uint64_t recovered_bytes;
    bool should_sync;
    tide_io io;
    tide_io *system_io; /* If `io` is ours. */
    char dir[PATH_MAX];
};

/* ---- store.c ---- */

/* Reads and checks options, and the pool's among them. `given` may be NULL. */
int tp_store_read_options(const tide_store_options *given, tide_store_options *options,
                          tide_pool_options *pool_options);

/* Locks the directory, and opens its pool and control file. With `may_create`, makes a store in
 * one that has none. End it with tide_store_abandon() if recovery fails. */
int tp_store_load(const char *dir, const tide_store_options *options, bool may_create,
                  tide_store **out);

/* Writes the control file, and on success takes it as the store's. Needs control_lock. */
int tp_store_save_control(tide_store *store, const struct store_control *control);
struct store_control tp_store_get_control(tide_store *store);

/* ---- recovery.c ---- */

struct recovery {
    tide_wal_reader *reader;
    struct engine *engine;
};

/* Opens a reader of the log that `folder` describes. */
int tp_store_open_reader(const struct wal_folder *folder, tide_lsn lsn, tide_wal_reader **out);

/* Replays the store's log to its end, and opens the writer there. `setup` brings only callbacks.
 * The caller closes `out` whatever the result, and until then may go on replaying with it. */
int tp_store_recover(tide_store *store, struct engine_setup setup, struct recovery *out);
void tp_recovery_close(struct recovery *recovery);

/* Moves the log, which nothing else is appending to, onto a later timeline. */
int tp_store_switch_timeline(tide_store *store, uint32_t timeline, bool is_standby);

/* After a crash, logs the size of each relation. A file is made or extended before its record is
 * written, so there may be blocks that neither a later recovery nor a standby would know of. */
int tp_store_log_sizes(tide_store *store);

/* Durably logs that the store's own records follow, and on which timeline. */
int tp_store_log_end_of_recovery(tide_store *store, uint32_t previous_timeline);

/* Ends replay: from now on changes are logged. */
void tp_store_accept_changes(tide_store *store);

/* ---- log.c ---- */

/* Logs a record that names no page. */
int tp_store_log_data(tide_store *store, uint8_t manager, uint8_t info, const void *data,
                      size_t bytes, tide_lsn *end_lsn);

/* Logs a checkpoint's redo point: each page's next change will log its image. */
int tp_store_log_redo_point(tide_store *store, tide_lsn *redo_lsn);

/* ---- hooks.c ---- */

tide_log_hooks tp_store_hooks(tide_store *store);

/* ---- checkpoint.c ---- */

int tp_store_begin_checkpoint(void *context);
int tp_store_end_checkpoint(void *context);
int tp_store_start_checkpointer(tide_store *store);
/* The next background checkpoint starts this much log after `lsn`, unless they are turned off. */
void tp_store_schedule_checkpoint(tide_store *store, tide_lsn lsn, uint64_t log_bytes);

#endif
