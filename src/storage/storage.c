#include "storage/storage.h"

#include "base/macros.h"
#include "storage/file.h"

#include <stdlib.h>
#include <sys/resource.h>

#define MOST_DEFAULT_OPEN_FILES 4096

uint32_t tp_default_open_files(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (uint32_t)MAX(MIN(limit.rlim_cur / 2, MOST_DEFAULT_OPEN_FILES), 1);
}

static bool is_complete(const tide_io *io)
{
    return io->open && io->close && io->read && io->write && io->sync && io->allocate &&
           io->resize && io->lock && io->stat && io->list && io->rename && io->unlink &&
           io->make_directory && io->remove_directory;
}

int tp_storage_open(struct storage *storage, const char *path, const tide_pool_options *options)
{
    *storage = (struct storage){
        .is_direct = options->direct_io,
        .is_sparse = options->sparse_files,
        .should_sync = !options->no_sync,
        .sync_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .changed = PTHREAD_COND_INITIALIZER,
        .max_open_files =
            options->max_open_files ? options->max_open_files : tp_default_open_files(),
    };
    TAILQ_INIT(&storage->idle);
    if (options->io && !is_complete(options->io))
        return tide_fail(-EINVAL, "the I/O table lacks a function");
    int error = options->io ? 0 : tide_io_open(options->io_method, &storage->system_io);
    if (error)
        return error;
    storage->io = options->io ? *options->io : *storage->system_io;
    if ((error = tp_directory_open(&storage->directory, &storage->io, path, options)))
        tide_io_close(storage->system_io);
    storage->must_sync_everything = storage->directory.may_be_unsynced && storage->should_sync;
    return error;
}

void tp_storage_close(struct storage *storage, bool is_checkpointed)
{
    assert(storage->open_files == 0);
    tp_directory_close(&storage->directory, &storage->io, is_checkpointed && storage->should_sync);
    tide_io_close(storage->system_io);
    free(storage->unsynced_databases);
    pthread_cond_destroy(&storage->changed);
    pthread_mutex_destroy(&storage->lock);
    pthread_mutex_destroy(&storage->sync_lock);
}

int tp_storage_fail(struct storage *storage, int code)
{
    if (!code)
        return 0;
    pthread_mutex_lock(&storage->lock);
    tp_failure_keep(&storage->failure, code);
    storage->has_failed = true;
    pthread_mutex_unlock(&storage->lock);
    return code;
}

int tp_storage_check_writable(struct storage *storage)
{
    static const char *const reasons[] = {
        [TIDE_OWNER_POOL] = "",
        [TIDE_OWNER_STORE] = ", and belongs to a store",
        [TIDE_OWNER_POSTGRES] = ", and belongs to PostgreSQL",
    };
    const struct directory *directory = &storage->directory;
    if (directory->is_read_only)
        return tide_fail(-EROFS, "%s is open read-only%s", directory->root,
                         reasons[directory->info.owner]);
    if (!storage->has_failed)
        return 0;
    return tide_fail(storage->failure.code, "%s must be opened again after an earlier failure: %s",
                     directory->root, storage->failure.message);
}

int tp_storage_remove_database(struct storage *storage, struct database_id id)
{
    char path[PATH_MAX];
    tp_database_path(path, storage->directory.root, id.tablespace, id.database);
    int error = tp_directory_remove(&storage->io, path);
    if (!error && storage->should_sync)
        error = tp_parent_sync(&storage->io, path);
    return error == -ENOENT ? 0 : error;
}
