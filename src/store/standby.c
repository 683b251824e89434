/* A standby is a store that stays in recovery. Its directory is at every moment that of a crashed
 * store, since it replays only what its own log holds durably. */
#include "store/standby.h"

#include "base/memory.h"
#include "base/options.h"
#include "pool/pool.h"
#include "store/holds.h"
#include "store/receiver.h"
#include "wal/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

struct tide_standby {
    tide_store *store;
    tide_standby_options options;
    _Atomic bool is_paused;
    _Atomic bool is_stopping;
    _Atomic bool is_promoting;

    /* Guarded by `lock`. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    tide_lsn source_lsn, received_lsn, replayed_lsn;
    tide_lsn run_until_lsn;
    /* When the oldest log that is yet to be replayed was seen, and the oldest that is not part of
     * the run under way. 0 if there is none. */
    uint64_t behind_since_ns, next_behind_since_ns;
    struct failure failure;

    pthread_mutex_t replay_lock; /* Held through each run of the engine. */
    struct recovery recovery;
    bool has_replay_failed;
    struct worker replayer;

    pthread_mutex_t receive_lock; /* Held through each pass. */
    struct receiver receiver;
    pthread_t follower;
    bool is_following;
    bool wants_sparse_files; /* Once it is promoted. */
};

/* ---- Options ---- */

int tp_standby_read_options(const tide_standby_options *given, tide_standby_options *options)
{
    *options = (tide_standby_options)TIDE_STANDBY_OPTIONS_INIT;
    int error = tp_read_options(options, sizeof *options, given, "TIDE_STANDBY_OPTIONS_INIT");
    return error || !options->name ? error : tp_check_standby_name(options->name);
}

int tp_standby_choose_name(const char *given, char name[STANDBY_NAME_BYTES])
{
    uint64_t random;
    memset(name, 0, STANDBY_NAME_BYTES);
    if (given)
        snprintf(name, STANDBY_NAME_BYTES, "%s", given);
    else if (getrandom(&random, sizeof random, 0) >= 0)
        snprintf(name, STANDBY_NAME_BYTES, "standby-%016" PRIx64, random);
    return *name ? 0 : tp_fail_errno(-errno, "cannot choose a name for the standby");
}

/* ---- Failure ---- */

/* Keeps the first. What was received before a failure to receive is still replayed. */
static int keep_failure(tide_standby *standby, int code)
{
    if (!code)
        return 0;
    pthread_mutex_lock(&standby->lock);
    bool is_first = !standby->failure.code;
    (void)tp_failure_keep(&standby->failure, code);
    pthread_cond_broadcast(&standby->changed);
    pthread_mutex_unlock(&standby->lock);
    if (is_first && standby->options.on_failure)
        standby->options.on_failure(standby->options.context, code, standby->failure.message);
    return code;
}

static int check_standby(tide_standby *standby)
{
    pthread_mutex_lock(&standby->lock);
    int error = tp_failure_raise(&standby->failure);
    pthread_mutex_unlock(&standby->lock);
    return error;
}

/* ---- Replaying ---- */

static int note_progress(void *context, tide_lsn lsn)
{
    tide_standby *standby = context;
    pthread_mutex_lock(&standby->lock);
    standby->replayed_lsn = MAX(standby->replayed_lsn, lsn);
    if (lsn >= standby->source_lsn)
        standby->behind_since_ns = 0;
    else if (standby->next_behind_since_ns && lsn >= standby->run_until_lsn)
        standby->behind_since_ns = standby->next_behind_since_ns;
    pthread_cond_broadcast(&standby->changed);
    pthread_mutex_unlock(&standby->lock);
    return atomic_load(&standby->is_paused) || atomic_load(&standby->is_stopping);
}

/* The checkpointer makes the restart point, so that a promotion never waits for one. */
static int note_checkpoint(void *context, const tide_wal_record *record)
{
    tide_standby *standby = context;
    tide_store *store = standby->store;
    if (record->info != XLOG_CHECKPOINT_ONLINE || atomic_load(&standby->is_promoting) ||
        tp_engine_check_pages(standby->recovery.engine))
        return 0;
    struct fields fields = fields_of(record);
    tide_lsn redo_lsn = TAKE(&fields, struct wal_checkpoint).redo_lsn;
    if (redo_lsn > atomic_load(&store->restart_lsn)) {
        atomic_store(&store->restart_lsn, redo_lsn);
        tp_worker_wake(&store->checkpointer);
    }
    return 0;
}

static int run_engine(tide_standby *standby, tide_lsn until_lsn)
{
    tide_wal_end end;
    /* A segment that is renamed just as the reader opens it looks absent, once. */
    for (int attempt = 0; attempt < 2; attempt++) {
        int result = tp_engine_run(standby->recovery.engine, until_lsn);
        if (result < 0)
            return result;
        tide_wal_reader_get_end(standby->recovery.reader, &end);
        (void)note_progress(standby, end.end_lsn);
        if (result == ENGINE_PAUSED || end.end_lsn >= until_lsn)
            return 0;
    }
    return tp_engine_finish(standby->recovery.engine, until_lsn);
}

static void replay_received(void *argument)
{
    tide_standby *standby = argument;
    pthread_mutex_lock(&standby->replay_lock);
    pthread_mutex_lock(&standby->lock);
    tide_lsn until_lsn = standby->run_until_lsn = standby->received_lsn;
    bool has_work = until_lsn > standby->replayed_lsn;
    standby->next_behind_since_ns = 0;
    pthread_mutex_unlock(&standby->lock);
    if (has_work && !atomic_load(&standby->is_paused) && !standby->has_replay_failed)
        standby->has_replay_failed = keep_failure(standby, run_engine(standby, until_lsn)) != 0;
    pthread_mutex_unlock(&standby->replay_lock);
}

void tide_standby_pause(tide_standby *standby)
{
    ASSERT_OPEN(standby);
    atomic_store(&standby->is_paused, true);
    pthread_mutex_lock(&standby->replay_lock);
    pthread_mutex_unlock(&standby->replay_lock);
}

void tide_standby_resume(tide_standby *standby)
{
    ASSERT_OPEN(standby);
    atomic_store(&standby->is_paused, false);
    tp_worker_wake(&standby->replayer);
}

/* ---- Receiving ---- */

static bool note_received(void *context, tide_lsn received_lsn, tide_lsn source_lsn)
{
    tide_standby *standby = context;
    pthread_mutex_lock(&standby->lock);
    if (source_lsn > standby->source_lsn) {
        standby->source_lsn = source_lsn;
        standby->behind_since_ns = standby->behind_since_ns ?: tp_now_ns();
        standby->next_behind_since_ns = standby->next_behind_since_ns ?: tp_now_ns();
    }
    bool is_more = received_lsn > standby->received_lsn;
    standby->received_lsn = received_lsn;
    pthread_mutex_unlock(&standby->lock);
    if (is_more && !atomic_load(&standby->is_paused))
        tp_worker_wake(&standby->replayer);
    return !atomic_load(&standby->is_stopping);
}

static int receive(tide_standby *standby, enum pass_kind kind)
{
    pthread_mutex_lock(&standby->receive_lock);
    int error = check_standby(standby);
    if (!error && standby->receiver.reader)
        error = keep_failure(standby, tp_receiver_pass(&standby->receiver, kind));
    if (kind == PASS_LAST)
        tp_receiver_close(&standby->receiver);
    pthread_mutex_unlock(&standby->receive_lock);
    return error;
}

int tide_standby_receive(tide_standby *standby)
{
    ASSERT_OPEN(standby);
    return receive(standby, PASS_THOROUGH);
}

static void *follow(void *argument)
{
    tide_standby *standby = argument;
    int error = receive(standby, PASS_THOROUGH);
    while (!error && tp_watch_wait(&standby->store->watch, standby->options.recheck_interval_ms))
        error = receive(standby, PASS_ROUTINE);
    return NULL;
}

static void stop_following(tide_standby *standby)
{
    if (!standby->is_following)
        return;
    tp_watch_stop(&standby->store->watch);
    pthread_join(standby->follower, NULL);
    standby->is_following = false;
}

/* ---- Waiting and asking ---- */

static int await_replay(tide_standby *standby, tide_lsn lsn, uint32_t timeout_ms)
{
    struct timespec deadline = timespec_from_ns(tp_now_ns() + timeout_ms * NS_PER_MS);
    int error = 0;
    pthread_mutex_lock(&standby->lock);
    if (lsn == TIDE_LSN_ALL)
        lsn = standby->received_lsn;
    while (standby->replayed_lsn < lsn && !error) {
        if (standby->failure.code)
            error = tp_failure_raise(&standby->failure);
        else if (timeout_ms == TIDE_WAIT_FOREVER)
            pthread_cond_wait(&standby->changed, &standby->lock);
        else if (pthread_cond_clockwait(&standby->changed, &standby->lock, CLOCK_MONOTONIC,
                                        &deadline) == ETIMEDOUT)
            error = tide_fail(-ETIMEDOUT,
                              "the standby has replayed up to " TIDE_LSN_FORMAT
                              ", not " TIDE_LSN_FORMAT,
                              TIDE_LSN_ARGS(standby->replayed_lsn), TIDE_LSN_ARGS(lsn));
    }
    pthread_mutex_unlock(&standby->lock);
    return error;
}

int tide_standby_wait(tide_standby *standby, tide_lsn lsn, uint32_t timeout_ms)
{
    ASSERT_OPEN(standby);
    int error = lsn == TIDE_LSN_ALL ? tide_standby_receive(standby) : 0;
    return error ? error : await_replay(standby, lsn, timeout_ms);
}

int tide_standby_get_status(tide_standby *standby, tide_standby_status *out)
{
    ASSERT_OPEN(standby);
    struct store_control control = tp_store_get_control(standby->store);
    *out = (tide_standby_status){.restart_lsn = control.redo_lsn,
                                 .timeline = control.timeline,
                                 .is_paused = atomic_load(&standby->is_paused)};
    memcpy(out->name, control.standby_name, sizeof out->name);
    tide_pool_get_stats(standby->store->pool, &out->pool);
    pthread_mutex_lock(&standby->lock);
    out->received_lsn = standby->received_lsn;
    out->replayed_lsn = standby->replayed_lsn;
    out->lag_bytes = standby->source_lsn - standby->replayed_lsn;
    if (standby->behind_since_ns)
        out->lag_ms = (tp_now_ns() - standby->behind_since_ns) / NS_PER_MS;
    pthread_mutex_unlock(&standby->lock);
    return check_standby(standby);
}

/* ---- Opening and closing ---- */

/* Frees all but the store. */
static void dismantle(tide_standby *standby)
{
    atomic_store(&standby->is_stopping, true);
    stop_following(standby);
    tp_worker_stop(&standby->replayer);
    tp_recovery_close(&standby->recovery);
    tp_receiver_close(&standby->receiver);
    NOTE_CLOSED(standby);
    free(standby);
}

/* Opens the source first, so that a mistaken call leaves a primary's directory a primary's. */
static int take_role(tide_standby *standby, const char *wal_dir)
{
    tide_store *store = standby->store;
    struct store_control control = store->control;
    const char *name = standby->options.name;
    if (control.is_standby && name && strcmp(name, control.standby_name) != 0)
        return tide_fail(-EINVAL, "the standby %s is named %s, not %s", store->dir,
                         control.standby_name, name);
    standby->receiver =
        (struct receiver){.store = store, .on_received = note_received, .context = standby};
    int error = wal_dir ? tp_receiver_open(&standby->receiver, wal_dir) : 0;
    if (error || control.is_standby || (error = tp_standby_choose_name(name, control.standby_name)))
        return error;
    control.is_standby = true;
    return tp_store_save_control(store, &control);
}

static int start_threads(tide_standby *standby)
{
    int error = tp_store_start_checkpointer(standby->store);
    if (!error)
        error = tp_worker_start(&standby->replayer, "tide-replay", replay_received, standby, 0);
    if (error || !standby->receiver.reader)
        return error;
    bool has_own_io = !standby->store->system_io;
    error = tp_watch_open(&standby->store->watch, standby->receiver.source.path, has_own_io);
    standby->store->has_watch = !error;
    if (!error)
        error = tp_thread_start(&standby->follower, "tide-receive", follow, standby);
    standby->is_following = !error;
    return error;
}

static int start(tide_standby *standby, const char *dir, const char *wal_dir)
{
    struct engine_setup callbacks = {
        .context = standby, .on_progress = note_progress, .on_checkpoint = note_checkpoint};
    int error = tp_store_load(dir, standby->options.store, false, &standby->store);
    if (error)
        return error;
    /* Reserving space serves to refuse an extension, and the primary has already granted these. */
    standby->wants_sparse_files = atomic_exchange(&standby->store->pool->storage.is_sparse, true);
    if ((error = tp_store_recover(standby->store, callbacks, &standby->recovery)))
        return tp_fail_within(error, "cannot recover %s", standby->store->dir);
    standby->source_lsn = standby->received_lsn = standby->replayed_lsn =
        atomic_load(&standby->store->writer->end_lsn);
    atomic_store(&standby->is_paused, standby->options.starts_paused);
    error = take_role(standby, wal_dir);
    return error ? error : start_threads(standby);
}

int tide_standby_open(const char *dir, const char *wal_dir, const tide_standby_options *options,
                      tide_standby **out)
{
    *out = NULL;
    tide_standby *standby = tp_allocate(1, sizeof *standby);
    if (!standby)
        return -ENOMEM;
    NOTE_OPEN(standby);
    *standby = (tide_standby){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .replay_lock = PTHREAD_MUTEX_INITIALIZER,
                              .receive_lock = PTHREAD_MUTEX_INITIALIZER};
    int error = tp_standby_read_options(options, &standby->options);
    if (!error && !(error = start(standby, dir, wal_dir))) {
        *out = standby;
        return 0;
    }
    tide_store *store = standby->store;
    dismantle(standby);
    (void)tide_store_abandon(store);
    return error;
}

int tide_standby_close(tide_standby *standby)
{
    ASSERT_OPEN(standby);
    if (!standby)
        return 0;
    tide_store *store = standby->store;
    dismantle(standby);
    int error = tide_store_close(store);
    if (error)
        (void)tide_store_abandon(store);
    return error;
}

/* ---- Promotion ---- */

/* The syncs of the new timeline overlap the replay of what is left. */
static int take_over(tide_standby *standby)
{
    tide_store *store = standby->store;
    atomic_store(&standby->is_promoting, true);
    tide_standby_resume(standby);
    int error = receive(standby, PASS_LAST);
    if (error)
        return error;
    uint32_t timeline = store->writer->timeline;
    if ((error = tp_store_switch_timeline(store, timeline + 1, false)) ||
        (error = tp_store_log_end_of_recovery(store, timeline)) ||
        (error = await_replay(standby, TIDE_LSN_ALL, TIDE_WAIT_FOREVER)))
        return error;
    tide_standby_pause(standby);
    error = check_standby(standby);
    return error ? error : tp_engine_check_pages(standby->recovery.engine);
}

int tide_standby_promote(tide_standby *standby, tide_store **out)
{
    ASSERT_OPEN(standby);
    tide_store *store = standby->store;
    struct store_control control = tp_store_get_control(store);
    *out = NULL;
    int error = keep_failure(standby, take_over(standby));
    if (error)
        return error;
    if (standby->store->has_watch)
        (void)tp_hold_remove(&standby->receiver.source, control.standby_name);
    store->pool->storage.is_sparse = standby->wants_sparse_files;
    tp_store_accept_changes(store);
    dismantle(standby);
    *out = store;
    return 0;
}
