/* Runs prune and vacuum on a PostgreSQL cluster that is there to be compared with. */
#include "bench/table/oracle.h"

#include "access/xact_log.h"
#include "base/error.h"
#include "base/memory.h"
#include "storage/file.h"
#include "table/prune.h"
#include "table/vacuum.h"
#include "wal/pg_control.h"

struct oracle {
    tide_io *io;
    tide_pool *pool;
    struct xact_log *xacts;
    uint32_t horizon;
};

static int stop_at_entry(void *argument, const char *name, bool is_directory)
{
    (void)argument, (void)name, (void)is_directory;
    return 1;
}

static int check_cluster(const tide_io *io, const char *dir, struct pg_control *control)
{
    char path[PATH_MAX];
    tide_file_info info;
    int error = tp_pg_control_read(io, dir, control) ?: tp_path(path, "%s/" ORACLE_MARKER, dir);
    if (error)
        return error;
    if (io->stat(io->context, path, &info) != 0)
        return tide_fail(-EINVAL, "%s is not marked as a scratch cluster", dir);
    if (control->state != PG_SHUT_DOWN)
        return tide_fail(-EINVAL, "%s was not shut down cleanly", dir);
    int listed =
        tp_path(path, "%s/pg_twophase", dir) ?: io->list(io->context, path, stop_at_entry, NULL);
    if (listed < 0)
        return tp_fail_errno(listed, "cannot list %s/pg_twophase", dir);
    return listed ? tide_fail(-EINVAL, "%s has prepared transactions", dir) : 0;
}

static int open_cluster(struct oracle *oracle, const char *dir, size_t frames)
{
    struct pg_control control;
    int error = tide_io_open(TIDE_IO_AUTO, &oracle->io) ?: check_cluster(oracle->io, dir, &control);
    if (error)
        return error;
    oracle->horizon = xid_round_up((uint32_t)control.checkpoint.next_xid);
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.frames = frames;
    options.owner = TIDE_OWNER_POSTGRES;
    options.no_sync = true;
    options.no_background_writer = true;
    options.format = tide_page_slotted_format(control.checksum_version != 0);
    return tp_xact_log_open(oracle->io, dir, false, &oracle->xacts)
               ?: tide_pool_open(dir, &options, &oracle->pool);
}

static void free_oracle(struct oracle *oracle)
{
    tp_xact_log_close(oracle->xacts);
    if (oracle->io)
        tide_io_close(oracle->io);
    free(oracle);
}

int oracle_open(const char *dir, size_t frames, struct oracle **out)
{
    struct oracle *oracle = tp_allocate(1, sizeof *oracle);
    if (!oracle)
        return -ENOMEM;
    int error = open_cluster(oracle, dir, frames);
    if (error)
        free_oracle(oracle);
    *out = error ? NULL : oracle;
    return error;
}

int oracle_close(struct oracle *oracle, bool should_discard)
{
    int error = should_discard ? tide_pool_abandon(oracle->pool) : tide_pool_close(oracle->pool);
    if (!error)
        free_oracle(oracle);
    return error;
}

tide_pool *oracle_pool(struct oracle *oracle)
{
    return oracle->pool;
}

static struct relation unlogged(const struct oracle *oracle, tide_rel *heap)
{
    return (struct relation){heap, tide_rel_id(heap), NULL, oracle->xacts};
}

int oracle_vacuum(struct oracle *oracle, tide_rel *heap, uint32_t frozen_xid,
                  const tide_vacuum_options *options, tide_vacuum_stats *stats)
{
    tide_table table = {.relation = unlogged(oracle, heap), .frozen_xid = frozen_xid};
    return tp_vacuum(&table, oracle->horizon, TIDE_MAX_XID_AGE, options, stats);
}

int oracle_prune(struct oracle *oracle, tide_rel *heap, tide_buf *buf, bool should_freeze)
{
    struct relation relation = unlogged(oracle, heap);
    struct prune_rules rules = {
        .horizon = oracle->horizon,
        .kind = should_freeze ? HEAP2_PRUNE_VACUUM_SCAN : HEAP2_PRUNE_ON_ACCESS,
    };
    struct prune_result result;
    return tp_prune(&relation, buf, &rules, &result) ?: (int)result.removed;
}
