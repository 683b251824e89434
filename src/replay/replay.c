/* tide_replay(): claims a directory or copies it, and runs the engine on it. */
#include "base/memory.h"
#include "base/options.h"
#include "replay/copy.h"
#include "replay/origin.h"
#include "replay/server_lock.h"
#include "replay/state.h"
#include "storage/file.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <tidepool/page.h>
#include <unistd.h>

struct replay {
    tide_replay_options options;
    tide_pool_options pool_options;
    tide_io *own_io;
    char dir[PATH_MAX]; /* The one to change, once any copy is made. */
    struct origin origin;
    struct server_lock server_lock;
    struct engine_setup setup;
    struct engine *engine;
    uint64_t copy_ns;
};

static int report_progress(struct replay *replay, tide_replay_phase phase, uint64_t done_bytes,
                           uint64_t total_bytes)
{
    if (!replay->options.progress)
        return 0;
    tp_clear_error();
    int result = replay->options.progress(replay->options.context, phase, done_bytes, total_bytes);
    return result < 0 ? tp_fail_within(result, "replay was stopped") : 0;
}

static int on_copied(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    return report_progress(context, TIDE_REPLAY_COPYING, done_bytes, total_bytes);
}

static int on_applied(void *context, tide_lsn lsn)
{
    struct replay *replay = context;
    tide_lsn start_lsn = replay->origin.log.start_lsn;
    return report_progress(replay, TIDE_REPLAY_APPLYING, lsn - start_lsn,
                           MAX(replay->origin.segments_end_lsn, lsn) - start_lsn);
}

static int read_options(struct replay *replay, const tide_replay_options *given)
{
    tide_replay_options *options = &replay->options;
    tide_pool_options wanted = TIDE_POOL_OPTIONS_INIT;
    *options = (tide_replay_options)TIDE_REPLAY_OPTIONS_INIT;
    int result =
        tp_read_options(options, sizeof *options, given, "TIDE_REPLAY_OPTIONS_INIT")
            ?: tp_read_options(&wanted, sizeof wanted, options->pool, "TIDE_POOL_OPTIONS_INIT");
    if (result == 0 && !wanted.io)
        result = tide_io_open(wanted.io_method, &replay->own_io);

    tide_pool_options *pool = &replay->pool_options;
    *pool = (tide_pool_options)TIDE_POOL_OPTIONS_INIT;
    pool->frames = wanted.frames;
    pool->drop_divisor = wanted.drop_divisor;
    pool->drop_path = wanted.drop_path;
    pool->max_open_files = wanted.max_open_files;
    pool->direct_io = wanted.direct_io;
    pool->no_sync = wanted.no_sync;
    pool->overcommit = wanted.overcommit;
    pool->io = wanted.io ?: replay->own_io;
    /* Replay knows which pages come next, keeps every core busy, and can always be run again. */
    pool->no_read_ahead = pool->no_background_writer = pool->sparse_files = true;

    replay->setup = (struct engine_setup){
        .io = pool->io,
        .dir = replay->dir,
        .is_copy = options->output != NULL,
        .no_sync = pool->no_sync,
        .threads = tp_crew_size(options->threads),
        .batch_bytes = options->batch_bytes,
        .apply = {.compact = options->compact, .compact_context = options->context},
        .record_types = options->record_types,
        .record_type_count = options->record_type_count,
        .context = replay,
        .on_progress = on_applied,
    };
    return result ?: tp_engine_check_setup(&replay->setup);
}

/* Locks the directory with a pool. What it said before that may have changed since. */
static int open_pool(struct replay *replay, bool is_read_only, tide_pool **out)
{
    const tide_io *io = replay->setup.io;
    bool is_postgres = replay->origin.owner == TIDE_OWNER_POSTGRES;
    tide_pool_options options = replay->pool_options;
    options.owner = replay->origin.owner;
    options.read_only = is_read_only;
    options.format = tide_page_slotted_format(replay->origin.has_checksums);
    int result = is_postgres ? tp_server_lock_look(&replay->server_lock, io, replay->dir) : 0;
    if (result == 0)
        result = tide_pool_open(replay->dir, &options, out);
    if (result == 0 && is_postgres && !is_read_only)
        result = tp_server_lock_take(&replay->server_lock, replay->dir, !replay->setup.no_sync);
    return result ?: tp_origin_read(io, replay->dir, &replay->origin);
}

/* Files made by another user would be useless to the directory's owner. */
static int check_owner(const struct replay *replay)
{
    struct stat info;
    if (!replay->own_io || stat(replay->dir, &info) != 0 || info.st_uid == geteuid())
        return 0;
    return tide_fail(-EPERM, "%s belongs to user %u; replay it in place as that user, or to a copy",
                     replay->dir, info.st_uid);
}

static int stop_at_any_entry(void *argument, const char *name, bool is_directory)
{
    (void)argument, (void)name, (void)is_directory;
    return 1;
}

static int check_output(const tide_io *io, const char *output)
{
    int result = io->list(io->context, output, stop_at_any_entry, NULL);
    if (result > 0)
        return tide_fail(-ENOTEMPTY, "the output %s is not empty", output);
    return result == 0 || result == -ENOENT
               ? 0
               : tp_fail_errno(result, "cannot use %s as the output", output);
}

/* A tablespace's location may hold anything beside its own folder, even the data directory. */
static int is_omitted(const tide_io *io, const char *path, const char *name, bool is_directory)
{
    (void)io, (void)path;
    if (fnmatch("/pg_tblspc/*/*", name, FNM_PATHNAME) == 0)
        return fnmatch("PG_[0-9]*_[0-9]*", basename(name), 0) != 0;
    return !is_directory && strcmp(basename(name), SERVER_LOCK_FILE) == 0;
}

/* Makes the output the directory to change. */
static int make_copy(struct replay *replay)
{
    char output[PATH_MAX];
    struct tree_copy copy = {
        .io = replay->setup.io,
        .from = replay->dir,
        .to = output,
        .omits = is_omitted,
        .last_name = replay->origin.label_name,
        .threads = replay->setup.threads,
        .should_sync = !replay->setup.no_sync,
        .progress = on_copied,
        .context = replay,
    };
    uint64_t start_ns = clock_ns();
    tide_pool *original = NULL;
    int result = tp_absolute_path(output, replay->options.output)
                     ?: check_output(copy.io, output)
                     ?: open_pool(replay, true, &original) ?: tp_copy_tree(&copy);
    if (original)
        tide_pool_abandon(original);
    memcpy(replay->dir, output, sizeof output);
    replay->copy_ns = clock_ns() - start_ns;
    return result;
}

static int open_engine(struct replay *replay)
{
    struct engine_setup *setup = &replay->setup;
    struct origin *origin = &replay->origin;
    int result = open_pool(replay, false, &setup->pool)
                     ?: tp_origin_settle_log(setup->io, replay->dir, !setup->no_sync, origin)
                     ?: tide_wal_reader_open(origin->wal_dir, &origin->log, &setup->reader)
                     ?: tp_xact_log_open(setup->io, replay->dir, !setup->no_sync, &setup->xacts);
    setup->apply.logs_hints = origin->logs_hints;
    setup->tablespace_folder = *origin->tablespace_folder ? origin->tablespace_folder : NULL;
    setup->skips_unknown_blockless = origin->owner == TIDE_OWNER_STORE;
    return result ?: tp_engine_open(setup, &replay->engine);
}

static int write_out(struct replay *replay)
{
    return report_progress(replay, TIDE_REPLAY_WRITING, 0, 0)
               ?: tp_engine_write_out(replay->engine)
               ?: tp_xact_log_flush(replay->setup.xacts, NULL, NULL);
}

static int run(struct replay *replay, tide_replay_report **report)
{
    uint64_t start_ns = clock_ns();
    int result = tp_engine_run(replay->engine, WHOLE_LOG);
    if (result == -ENOTSUP) {
        struct failure refusal = {0};
        tp_failure_keep(&refusal, result);
        return write_out(replay) ?: tp_failure_raise(&refusal);
    }
    uint64_t applied_ns = clock_ns();
    if (result == 0)
        result = tp_engine_finish(replay->engine, replay->origin.durable_lsn) ?: write_out(replay);
    if (result < 0 || !report || (result = tp_engine_report(replay->engine, report)) < 0)
        return result;
    (*report)->start_lsn = replay->origin.log.start_lsn;
    (*report)->copy_ns = replay->copy_ns;
    (*report)->apply_ns = applied_ns - start_ns;
    (*report)->write_ns = clock_ns() - applied_ns;
    return 0;
}

/* After a failure the dirty pages are left unwritten: the log still has their changes. */
static int close_replay(struct replay *replay, int result)
{
    struct failure failure = {0};
    tp_failure_keep(&failure, result);
    tp_engine_close(replay->engine);
    tp_xact_log_close(replay->setup.xacts);
    tide_wal_reader_close(replay->setup.reader);
    if (replay->setup.pool &&
        (result < 0 || tp_failure_keep(&failure, tide_pool_close(replay->setup.pool)) < 0))
        tide_pool_abandon(replay->setup.pool);
    tp_server_lock_release(&replay->server_lock);
    tide_io_close(replay->own_io);
    free(replay);
    return tp_failure_raise(&failure);
}

int tide_replay(const char *dir, const tide_replay_options *options, tide_replay_report **report)
{
    if (report)
        *report = NULL;
    struct replay *replay = tp_allocate(1, sizeof *replay);
    if (!replay)
        return -ENOMEM;
    int result = read_options(replay, options)
                     ?: tp_absolute_path(replay->dir, dir)
                     ?: tp_origin_read(replay->setup.io, replay->dir, &replay->origin);
    if (result == 0)
        result = replay->options.output ? make_copy(replay) : check_owner(replay);
    result = close_replay(replay, result ?: open_engine(replay) ?: run(replay, report));
    if (result < 0 && report) {
        tide_replay_report_free(*report);
        *report = NULL;
    }
    return result;
}
