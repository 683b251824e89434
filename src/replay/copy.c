#include "replay/copy.h"

#include "base/memory.h"
#include "replay/crew.h"
#include "storage/file.h"

#include <string.h>

#define CHUNK_BYTES ((size_t)256 << 10)
/* The seam cannot say that two paths name one folder, so a circle shows only by its length. */
#define MAX_NESTED_LINKS 8U
#define NO_ENTRY         SIZE_MAX

struct entry {
    char *name; /* Relative to the top, after a slash; empty for the top itself. */
    tide_file_info info;
    unsigned link_count;  /* Of links to folders in its name. */
    size_t next_unlisted; /* Chains the folders that are still to be listed, newest first. */
};

struct copier {
    const struct tree_copy *copy;
    struct entry *entries; /* Each folder comes before what it holds. */
    size_t count, capacity;
    size_t listed, first_unlisted;
    uint64_t total_bytes;
    _Atomic uint64_t done_bytes;
    pthread_t caller;
};

static bool is_top_file(const struct entry *entry, const char *name)
{
    return name && *entry->name && strcmp(entry->name + 1, name) == 0;
}

static bool has_just_gone(const struct tree_copy *copy, int result)
{
    return result == -ENOENT && copy->is_changing;
}

/* Gives 1 or 0, or an error. */
static int is_omitted(const struct tree_copy *copy, const char *path, const char *name,
                      bool is_directory)
{
    if (is_directory && strcmp(basename(name), LOST_AND_FOUND) == 0)
        return 1;
    return copy->omits ? copy->omits(copy->io, path, name, is_directory) : 0;
}

/* `link_count` is what the entry has if it proves to be a folder. */
static int add_entry(struct copier *copier, const char *name, unsigned link_count)
{
    const struct tree_copy *copy = copier->copy;
    char path[PATH_MAX];
    struct entry entry = {.link_count = link_count, .next_unlisted = copier->first_unlisted};
    int result = tp_path(path, "%s%s", copy->from, name);
    if (result == 0 && (result = copy->io->stat(copy->io->context, path, &entry.info)) < 0)
        return has_just_gone(copy, result) ? 0 : tp_fail_errno(result, "cannot copy %s", path);
    if (result == 0 && *name)
        result = is_omitted(copy, path, name, entry.info.is_directory);
    if (result)
        return MIN(result, 0);
    if (entry.info.is_directory && link_count > MAX_NESTED_LINKS)
        return tide_fail(-ELOOP, "links lead in a circle, or over %u deep: cannot copy %s",
                         MAX_NESTED_LINKS, path);
    struct entry *entries =
        tp_grow(copier->entries, &copier->capacity, copier->count + 1, sizeof *entries);
    if (!entries)
        return -ENOMEM;
    copier->entries = entries;
    entry.name = tp_allocate(strlen(name) + 1, 1);
    if (!entry.name)
        return -ENOMEM;
    memcpy(entry.name, name, strlen(name) + 1);
    if (entry.info.is_directory)
        copier->first_unlisted = copier->count;
    else
        copier->total_bytes += entry.info.bytes;
    entries[copier->count++] = entry;
    return 0;
}

/* A visitor's own failure comes back negated, to tell it from the listing's. */
static int add_listed(void *argument, const char *name, bool is_directory)
{
    struct copier *copier = argument;
    const struct entry *folder = &copier->entries[copier->listed];
    char relative[PATH_MAX];
    return -(tp_path(relative, "%s/%s", folder->name, name)
                 ?: add_entry(copier, relative, folder->link_count + !is_directory));
}

/* All is listed before anything is made, so a copy inside the original does not copy itself.
 * Going deep first meets a circle's limit before its branches have multiplied. */
static int list_tree(struct copier *copier)
{
    const tide_io *io = copier->copy->io;
    copier->first_unlisted = NO_ENTRY;
    int result = add_entry(copier, "", 0);
    while (result == 0 && copier->first_unlisted != NO_ENTRY) {
        char path[PATH_MAX];
        copier->listed = copier->first_unlisted;
        const struct entry *folder = &copier->entries[copier->listed];
        copier->first_unlisted = folder->next_unlisted;
        if ((result = tp_path(path, "%s%s", copier->copy->from, folder->name)) < 0)
            break;
        result = io->list(io->context, path, add_listed, copier);
        if (has_just_gone(copier->copy, result))
            result = 0;
        result = result < 0 ? tp_fail_errno(result, "cannot list %s", path) : -result;
    }
    return result;
}

static int note_progress(struct copier *copier, uint64_t bytes)
{
    const struct tree_copy *copy = copier->copy;
    uint64_t done = atomic_fetch_add(&copier->done_bytes, bytes) + bytes;
    if (!copy->progress || !pthread_equal(pthread_self(), copier->caller))
        return 0;
    int result = copy->progress(copy->context, done, MAX(done, copier->total_bytes));
    return MIN(result, 0);
}

static int copy_bytes(struct copier *copier, const char *from, int target, const char *to,
                      uint64_t most_bytes)
{
    const tide_io *io = copier->copy->io;
    int source = tp_file_open(io, from, O_RDONLY);
    if (source < 0)
        return source;
    void *chunk = tp_allocate_aligned(IO_ALIGNMENT, CHUNK_BYTES);
    int result = chunk ? 0 : -ENOMEM;
    int64_t bytes = CHUNK_BYTES;
    for (uint64_t offset = 0; result == 0 && bytes == CHUNK_BYTES; offset += CHUNK_BYTES) {
        bytes =
            tp_file_read(io, source, from, chunk, MIN(CHUNK_BYTES, most_bytes - offset), offset);
        if (bytes <= 0)
            result = (int)bytes;
        else
            result = tp_file_write(io, target, to, chunk, (size_t)bytes, offset)
                         ?: note_progress(copier, (uint64_t)bytes);
    }
    free(chunk);
    io->close(io->context, source);
    return result;
}

int tp_copy_bytes(const tide_io *io, const char *from, int target, const char *to,
                  uint64_t most_bytes)
{
    struct copier copier = {.copy = &(struct tree_copy){.io = io}};
    return copy_bytes(&copier, from, target, to, most_bytes);
}

static int copy_file(struct copier *copier, const struct entry *entry)
{
    const struct tree_copy *copy = copier->copy;
    char from[PATH_MAX], to[PATH_MAX];
    int target = tp_path(from, "%s%s", copy->from, entry->name)
                     ?: tp_path(to, "%s%s", copy->to, entry->name)
                     ?: tp_file_open(copy->io, to, O_WRONLY | O_CREAT | O_EXCL);
    if (target < 0)
        return target;
    /* A socket or a pipe has no length, and must not be opened. */
    int result = entry->info.bytes ? copy_bytes(copier, from, target, to, UINT64_MAX) : 0;
    if (result == 0 && copy->should_sync)
        result = tp_file_sync(copy->io, target, to);
    copy->io->close(copy->io->context, target);
    if (has_just_gone(copy, result) && (result = copy->io->unlink(copy->io->context, to)) < 0)
        return tp_fail_errno(result, "cannot remove %s", to);
    return result;
}

static int copy_ordinary_file(void *argument, size_t index)
{
    struct copier *copier = argument;
    const struct entry *entry = &copier->entries[index];
    if (entry->info.is_directory || is_top_file(entry, copier->copy->last_name))
        return 0;
    return copy_file(copier, entry);
}

/* Makes the folders, or syncs them. */
static int visit_folders(const struct copier *copier, bool is_syncing)
{
    const struct tree_copy *copy = copier->copy;
    int result = 0;
    for (size_t i = 0; i < copier->count && result == 0; i++) {
        char path[PATH_MAX];
        if (!copier->entries[i].info.is_directory ||
            (result = tp_path(path, "%s%s", copy->to, copier->entries[i].name)) < 0)
            continue;
        result =
            is_syncing ? tp_path_sync(copy->io, path) : tp_directory_make(copy->io, path, false);
    }
    return result;
}

static int copy_entries(struct copier *copier)
{
    const struct tree_copy *copy = copier->copy;
    int result = visit_folders(copier, false);
    if (result < 0)
        return result;
    struct crew crew;
    tp_crew_start(&crew, copy->threads, copier->count, copy_ordinary_file, copier);
    result = tp_crew_finish(&crew);
    if (result == 0 && copy->should_sync)
        result = visit_folders(copier, true) ?: tp_ancestors_sync(copy->io, copy->to);
    for (size_t i = 0; i < copier->count && result == 0; i++) {
        if (is_top_file(&copier->entries[i], copy->last_name))
            result = copy_file(copier, &copier->entries[i]);
    }
    return result == 0 && copy->last_name && copy->should_sync ? tp_path_sync(copy->io, copy->to)
                                                               : result;
}

int tp_copy_tree(const struct tree_copy *copy)
{
    struct copier copier = {.copy = copy, .caller = pthread_self()};
    int result = list_tree(&copier) ?: copy_entries(&copier);
    for (size_t i = 0; i < copier.count; i++)
        free(copier.entries[i].name);
    free(copier.entries);
    return result;
}
