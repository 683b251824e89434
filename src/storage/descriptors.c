#include "storage/descriptors.h"

#include "base/debug.h"
#include "base/memory.h"
#include "storage/file.h"

#include <string.h>

/* Closing can be slow, so it happens outside the lock, and the file counts until it is over. */
static void close_unlocked(struct storage *storage, int file)
{
    pthread_mutex_unlock(&storage->lock);
    RACE_POINT("file close");
    storage->io.close(storage->io.context, file);
    pthread_mutex_lock(&storage->lock);
    storage->open_files--;
    pthread_cond_broadcast(&storage->changed);
}

/* A pending sync stays pending, and opens the file again. */
static bool close_idlest(struct storage *storage)
{
    struct segment *idlest = TAILQ_FIRST(&storage->idle);
    if (!idlest)
        return false;
    TAILQ_REMOVE(&storage->idle, idlest, idle_link);
    int file = idlest->file;
    idlest->file = -1;
    close_unlocked(storage, file);
    return true;
}

static int open_unlocked(struct storage *storage, struct segment *segment, int flags)
{
    char path[PATH_MAX];
    flags |= storage->directory.is_read_only ? O_RDONLY : O_RDWR;
    flags |= storage->is_direct ? O_DIRECT : 0;
    segment->is_opening = true;
    storage->open_files++;
    pthread_mutex_unlock(&storage->lock);
    RACE_POINT("file open");
    int file = tp_file_open(&storage->io,
                            tp_segment_path(path, storage->directory.root, &segment->name), flags);
    pthread_mutex_lock(&storage->lock);
    segment->is_opening = false;
    pthread_cond_broadcast(&storage->changed);
    if (file < 0) {
        storage->open_files--;
        return file;
    }
    segment->file = file;
    return 0;
}

static void add_user(struct storage *storage, struct segment *segment)
{
    if (segment->users++ == 0 && segment->file >= 0)
        TAILQ_REMOVE(&storage->idle, segment, idle_link);
}

int tp_segment_acquire_locked(struct storage *storage, struct segment *segment, int flags)
{
    add_user(storage, segment);
    while (segment->file < 0) {
        if (segment->is_opening) {
            pthread_cond_wait(&storage->changed, &storage->lock);
        } else if (storage->open_files < storage->max_open_files) {
            int error = open_unlocked(storage, segment, flags & ~SEGMENT_NO_WAIT);
            bool lacks_descriptors = error == -EMFILE || error == -ENFILE;
            if (error && !(lacks_descriptors && close_idlest(storage)))
                return lacks_descriptors && (flags & SEGMENT_NO_WAIT) ? SEGMENT_NO_ROOM : error;
        } else if (!close_idlest(storage)) {
            if (flags & SEGMENT_NO_WAIT)
                return SEGMENT_NO_ROOM;
            pthread_cond_wait(&storage->changed, &storage->lock);
        }
    }
    return 0;
}

void tp_segment_release_locked(struct storage *storage, struct segment *segment, bool was_changed)
{
    if (was_changed && storage->should_sync && !segment->is_unsynced && !segment->is_forgotten) {
        segment->is_unsynced = true;
        LIST_INSERT_HEAD(&storage->unsynced, segment, sync_link);
    }
    if (--segment->users > 0)
        return;
    if (segment->is_forgotten) {
        if (segment->file >= 0)
            close_unlocked(storage, segment->file);
        free(segment);
    } else if (segment->file >= 0) {
        TAILQ_INSERT_TAIL(&storage->idle, segment, idle_link);
        pthread_cond_broadcast(&storage->changed);
    }
}

static struct segment *find_or_add(struct segment_array *segments, const struct segment_name *name)
{
    size_t known = segments->capacity;
    if (name->number >= known) {
        struct segment **items = tp_grow(segments->items, &segments->capacity,
                                         (size_t)name->number + 1, sizeof(struct segment *));
        if (!items)
            return NULL;
        memset(items + known, 0, (segments->capacity - known) * sizeof(struct segment *));
        segments->items = items;
    }
    struct segment **slot = &segments->items[name->number];
    if (!*slot && (*slot = tp_allocate(1, sizeof **slot)))
        **slot = (struct segment){.name = *name, .file = -1};
    return *slot;
}

int tp_segment_acquire(struct storage *storage, struct segment_array *segments,
                       const struct segment_name *name, int flags, struct segment **out)
{
    pthread_mutex_lock(&storage->lock);
    struct segment *segment = find_or_add(segments, name);
    int error = segment ? tp_segment_acquire_locked(storage, segment, flags) : -ENOMEM;
    if (error && segment)
        tp_segment_release_locked(storage, segment, false);
    pthread_mutex_unlock(&storage->lock);
    *out = error ? NULL : segment;
    return error;
}

void tp_segment_release(struct storage *storage, struct segment *segment, bool was_changed)
{
    pthread_mutex_lock(&storage->lock);
    tp_segment_release_locked(storage, segment, was_changed);
    pthread_mutex_unlock(&storage->lock);
}

void tp_segments_forget(struct storage *storage, struct segment_array *segments, uint32_t first)
{
    pthread_mutex_lock(&storage->lock);
    for (size_t number = first; number < segments->capacity; number++) {
        struct segment *segment = segments->items[number];
        if (!segment)
            continue;
        segments->items[number] = NULL;
        if (segment->is_unsynced)
            LIST_REMOVE(segment, sync_link);
        segment->is_forgotten = true;
        add_user(storage, segment);
        tp_segment_release_locked(storage, segment, false);
    }
    if (first == 0) {
        free(segments->items);
        *segments = (struct segment_array){0};
    }
    pthread_mutex_unlock(&storage->lock);
}
