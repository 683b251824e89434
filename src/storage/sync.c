#include "storage/sync.h"

#include "base/macros.h"
#include "base/memory.h"
#include "storage/file.h"

/* Syncs in flight together share the file system's journal commits and the device's flushes. */
#define SYNC_BATCH 64

static void note_database(struct storage *storage, struct database_id id)
{
    size_t count = storage->unsynced_database_count;
    for (size_t i = count; i-- > 0;) {
        const struct database_id *known = &storage->unsynced_databases[i];
        if (known->tablespace == id.tablespace && known->database == id.database)
            return;
    }
    struct database_id *ids = tp_grow(storage->unsynced_databases,
                                      &storage->unsynced_database_capacity, count + 1, sizeof id);
    if (!ids) {
        storage->must_sync_everything = true;
        return;
    }
    ids[storage->unsynced_database_count++] = id;
    storage->unsynced_databases = ids;
}

void tp_sync_note_directory(struct storage *storage, tide_relid rel)
{
    if (!storage->should_sync)
        return;
    pthread_mutex_lock(&storage->lock);
    note_database(storage, (struct database_id){rel.tablespace, rel.database});
    pthread_mutex_unlock(&storage->lock);
}

void tp_sync_note_everything(struct storage *storage)
{
    pthread_mutex_lock(&storage->lock);
    storage->must_sync_everything = storage->should_sync;
    pthread_mutex_unlock(&storage->lock);
}

static int check_sync(struct storage *storage, const tide_io_request *request,
                      const struct segment_name *name)
{
    char path[PATH_MAX];
    if (!request->result)
        return 0;
    return tp_storage_fail(storage,
                           tp_fail_errno((int)request->result, "cannot sync %s",
                                         tp_segment_path(path, storage->directory.root, name)));
}

/* One that was removed meanwhile needs no sync. A failure to open it is not lasting. */
static int sync_path(struct storage *storage, const char *path)
{
    int file = tp_file_open(&storage->io, path, O_RDONLY);
    if (file < 0)
        return file == -ENOENT ? 0 : file;
    int error = tp_storage_fail(storage, tp_file_sync(&storage->io, file, path));
    storage->io.close(storage->io.context, file);
    return error;
}

/* Files that a walk has opened, to be synced together. */
struct walked_files {
    struct storage *storage;
    size_t count, capacity;
    tide_io_request requests[SYNC_BATCH];
    struct segment_name names[SYNC_BATCH];
};

static int sync_walked_files(struct walked_files *files)
{
    struct storage *storage = files->storage;
    if (files->count)
        storage->io.sync(storage->io.context, files->requests, files->count);
    int error = 0;
    for (size_t i = 0; i < files->count; i++) {
        error = error ?: check_sync(storage, &files->requests[i], &files->names[i]);
        storage->io.close(storage->io.context, files->requests[i].file);
    }
    files->count = 0;
    return error;
}

static int sync_walked_path(void *argument, const char *path, const struct segment_name *name)
{
    struct walked_files *files = argument;
    int file = name ? tp_file_open(&files->storage->io, path, O_RDONLY) : -EISDIR;
    /* The batch may hold the descriptors that this one lacks. */
    if (file == -EISDIR || file == -EMFILE || file == -ENFILE)
        return sync_walked_files(files) ?: sync_path(files->storage, path);
    if (file < 0)
        return file == -ENOENT ? 0 : file;
    files->names[files->count] = *name;
    files->requests[files->count++] = (tide_io_request){.file = file};
    return files->count == files->capacity ? sync_walked_files(files) : 0;
}

/* The functions below hold storage->lock, and let go of it around I/O. */

static int sync_everything(struct storage *storage)
{
    storage->must_sync_everything = false;
    /* With a small budget of descriptors, they go one at a time. */
    struct walked_files files = {.storage = storage,
                                 .capacity = MIN(1 + storage->max_open_files / 8, SYNC_BATCH)};
    pthread_mutex_unlock(&storage->lock);
    int error = tp_layout_walk(&storage->io, storage->directory.root, sync_walked_path, &files);
    /* A folder comes after its files, so only a walk that failed leaves some. */
    while (files.count)
        storage->io.close(storage->io.context, files.requests[--files.count].file);
    pthread_mutex_lock(&storage->lock);
    storage->must_sync_everything |= error != 0;
    return error;
}

static int sync_directories(struct storage *storage)
{
    struct database_id *ids = storage->unsynced_databases;
    size_t count = storage->unsynced_database_count, synced = 0;
    storage->unsynced_databases = NULL;
    storage->unsynced_database_count = storage->unsynced_database_capacity = 0;

    pthread_mutex_unlock(&storage->lock);
    int error = 0;
    while (synced < count && !error) {
        char path[PATH_MAX];
        tp_database_path(path, storage->directory.root, ids[synced].tablespace,
                         ids[synced].database);
        error = sync_path(storage, path);
        synced += !error;
    }
    pthread_mutex_lock(&storage->lock);

    for (size_t i = synced; i < count; i++)
        note_database(storage, ids[i]);
    free(ids);
    return error;
}

static int sync_open_segments(struct storage *storage, struct segment **segments, size_t count)
{
    tide_io_request requests[SYNC_BATCH];
    for (size_t i = 0; i < count; i++)
        requests[i] = (tide_io_request){.file = segments[i]->file, .is_direct = storage->is_direct};

    pthread_mutex_unlock(&storage->lock);
    RACE_POINT("file sync");
    storage->io.sync(storage->io.context, requests, count);
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = check_sync(storage, &requests[i], &segments[i]->name);
    pthread_mutex_lock(&storage->lock);
    return error;
}

static void move_segment(struct segment *segment, struct segment_list *list)
{
    LIST_REMOVE(segment, sync_link);
    LIST_INSERT_HEAD(list, segment, sync_link);
}

/* Syncs some of `round`, and takes them off it. */
static int sync_batch(struct storage *storage, struct segment_list *round)
{
    struct segment *batch[SYNC_BATCH];
    size_t count = 0;
    int open_error = 0;
    while (count < SYNC_BATCH && !LIST_EMPTY(round) && !open_error) {
        struct segment *segment = LIST_FIRST(round);
        open_error = tp_segment_acquire_locked(storage, segment, count ? SEGMENT_NO_WAIT : 0);
        if (segment->is_forgotten)
            open_error = 0;
        if (open_error || segment->is_forgotten) {
            tp_segment_release_locked(storage, segment, false);
            continue;
        }
        /* Before the sync, so that a write that ends after this point asks for another. */
        LIST_REMOVE(segment, sync_link);
        segment->is_unsynced = false;
        batch[count++] = segment;
    }
    if (!count)
        return open_error;
    int error = sync_open_segments(storage, batch, count);
    for (size_t i = 0; i < count; i++)
        tp_segment_release_locked(storage, batch[i], false);
    return error;
}

static int sync_files(struct storage *storage, const struct segment_array *const *forks,
                      size_t count)
{
    struct segment_list round = LIST_HEAD_INITIALIZER(round);
    while (!forks && !LIST_EMPTY(&storage->unsynced))
        move_segment(LIST_FIRST(&storage->unsynced), &round);
    for (size_t fork = 0; forks && fork < count; fork++)
        for (size_t i = 0; i < forks[fork]->capacity; i++)
            if (forks[fork]->items[i] && forks[fork]->items[i]->is_unsynced)
                move_segment(forks[fork]->items[i], &round);

    int error = 0;
    while (!error && !LIST_EMPTY(&round))
        error = sync_batch(storage, &round);
    while (!LIST_EMPTY(&round))
        move_segment(LIST_FIRST(&round), &storage->unsynced);
    return error;
}

/* One round at a time: a second must not succeed while the first still waits for a sync that the
 * second counts on, nor after that sync has failed. */
static int begin_round(struct storage *storage)
{
    pthread_mutex_lock(&storage->sync_lock);
    pthread_mutex_lock(&storage->lock);
    return tp_storage_check_writable(storage);
}

static int end_round(struct storage *storage, int error)
{
    pthread_mutex_unlock(&storage->lock);
    pthread_mutex_unlock(&storage->sync_lock);
    return error;
}

int tp_sync_files(struct storage *storage, const struct segment_array *const *forks, size_t count)
{
    int error = begin_round(storage);
    if (!error)
        error = sync_files(storage, forks, count);
    if (!error && storage->must_sync_everything)
        error = sync_everything(storage);
    return end_round(storage, error);
}

int tp_sync_directories(struct storage *storage)
{
    int error = begin_round(storage);
    if (!error && storage->must_sync_everything)
        error = sync_everything(storage);
    return end_round(storage, error ? error : sync_directories(storage));
}
