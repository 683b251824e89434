/* The simulated disk's tide_io. */
#include "base/macros.h"
#include "tests/support/sim_disk_state.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define DIRECT_ALIGNMENT 4096
#define MAX_DEPTH        64

/* A call in progress. It holds the disk's mutex from begin_*() to finish(). */
struct call {
    struct sim_disk *disk;
    struct sim_verdict verdict;
    int error;
    struct sim_file *file;
    struct sim_node *node;   /* NULL if the path's last name is absent. */
    struct sim_node *parent; /* NULL for the root, or a path that ends in a dot. */
    char name[NAME_MAX + 1];
};

static int resolve(struct call *call, const char *path)
{
    if (*path != '/')
        FAIL("the I/O seam was given the relative path %s", path);
    struct sim_node *trail[MAX_DEPTH] = {call->disk->root};
    size_t depth = 0;
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length > NAME_MAX || depth + 1 == MAX_DEPTH)
            return -ENAMETOOLONG;
        if (!trail[depth] || !sim_node_is_directory(trail[depth]))
            return trail[depth] ? -ENOTDIR : -ENOENT;
        *(char *)mempcpy(call->name, path, length) = '\0';
        call->parent = NULL;
        if (strcmp(call->name, "..") == 0) {
            depth -= depth > 0;
        } else if (strcmp(call->name, ".") != 0) {
            call->parent = trail[depth++];
            trail[depth] = sim_node_find(call->parent, call->name);
        }
    }
    call->node = trail[depth];
    return 0;
}

static struct call begin_by_path(struct sim_door *door, enum sim_call kind, const char *path)
{
    struct call call = {.disk = door->disk};
    pthread_mutex_lock(&call.disk->mutex);
    call.verdict = sim_judge(door, &(struct sim_event){.call = kind, .path = path});
    call.error = call.verdict.error ? call.verdict.error : resolve(&call, path);
    bool may_be_absent = kind & (SIM_CREATE | SIM_MAKE_DIRECTORY | SIM_RENAME);
    if (!call.error && !call.node && !may_be_absent)
        call.error = -ENOENT;
    return call;
}

static struct sim_file *open_file(struct sim_disk *disk, int file)
{
    if (file < 0 || file >= disk->file_limit || !disk->files[file].node)
        FAIL("file %d is used, but is not open", file);
    return &disk->files[file];
}

static struct call begin_by_file(struct sim_door *door, int file, struct sim_event event)
{
    struct call call = {.disk = door->disk};
    pthread_mutex_lock(&call.disk->mutex);
    call.file = open_file(call.disk, file);
    call.node = call.file->node;
    event.path = call.file->path;
    call.file->calls_in_flight++;
    call.verdict = sim_judge(door, &event);
    call.file->calls_in_flight--;

    int forbidden_mode = event.call == SIM_READ ? O_WRONLY : O_RDONLY;
    call.error = call.file->is_stale ? -EIO : call.verdict.error;
    if (call.error || event.call & (SIM_SYNC | SIM_LOCK))
        return call;
    if ((call.file->flags & O_ACCMODE) == forbidden_mode)
        call.error = -EBADF;
    else if (sim_node_is_directory(call.node))
        call.error = -EISDIR;
    return call;
}

static int finish(struct call *call, int result)
{
    pthread_mutex_unlock(&call->disk->mutex);
    return result;
}

static void create_node(struct call *call, bool is_directory)
{
    call->node = sim_node_create(is_directory);
    sim_node_relink(call->parent, NULL, call->name, call->node);
    sim_node_release(call->node);
}

static int add_file(struct sim_disk *disk, struct sim_node *node, const char *path, int flags)
{
    /* The lowest free number, as the kernel does, so that a stale number hits another file. */
    int file = 0;
    while (file < SIM_MAX_OPEN_FILES && disk->files[file].node)
        file++;
    if (file == SIM_MAX_OPEN_FILES)
        return -EMFILE;
    disk->files[file] =
        (struct sim_file){.node = sim_node_hold(node), .path = sim_copy_text(path), .flags = flags};
    disk->file_limit = MAX(disk->file_limit, file + 1);
    disk->usage.open_files++;
    disk->usage.peak_open_files = MAX(disk->usage.peak_open_files, disk->usage.open_files);
    return file;
}

static int sim_open(void *door, const char *path, int flags)
{
    struct call call = begin_by_path(door, flags & O_CREAT ? SIM_CREATE : SIM_OPEN, path);
    if (call.error)
        return finish(&call, call.error);
    if (!call.node)
        create_node(&call, false);
    else if (flags & O_CREAT && flags & O_EXCL)
        return finish(&call, -EEXIST);

    if (sim_node_is_directory(call.node) && flags & (O_ACCMODE | O_CREAT | O_TRUNC))
        return finish(&call, -EISDIR);
    if (!sim_node_is_directory(call.node) && flags & O_DIRECTORY)
        return finish(&call, -ENOTDIR);
    if (flags & O_TRUNC)
        sim_node_resize(call.node, 0);
    return finish(&call, add_file(call.disk, call.node, path, flags));
}

static void sim_close(void *door, int number)
{
    struct sim_disk *disk = ((struct sim_door *)door)->disk;
    pthread_mutex_lock(&disk->mutex);
    struct sim_file *file = open_file(disk, number);
    if (file->calls_in_flight)
        FAIL("%s was closed while in use", file->path);
    sim_node_release(file->node);
    free(file->path);
    *file = (struct sim_file){0};
    disk->usage.open_files--;
    pthread_mutex_unlock(&disk->mutex);
}

static int64_t transfer(void *door, enum sim_call kind, const tide_io_request *request)
{
    const struct iovec *vectors = request->vectors;
    uint64_t wanted = 0, alignment_bits = request->offset;
    for (int i = 0; i < request->vector_count; i++) {
        wanted += vectors[i].iov_len;
        alignment_bits |= (uintptr_t)vectors[i].iov_base | vectors[i].iov_len;
    }
    struct call call =
        begin_by_file(door, request->file, (struct sim_event){kind, NULL, request->offset, wanted});
    if (call.error)
        return finish(&call, call.error);
    if (request->vector_count > IOV_MAX ||
        (call.file->flags & O_DIRECT && alignment_bits % DIRECT_ALIGNMENT))
        return finish(&call, -EINVAL);

    uint64_t moved = 0;
    for (int i = 0; i < request->vector_count; i++) {
        size_t bytes = MIN(vectors[i].iov_len, call.verdict.max_bytes - moved);
        if (kind == SIM_WRITE)
            sim_node_write(call.node, request->offset + moved, vectors[i].iov_base, bytes);
        else
            bytes = sim_node_read(call.node, request->offset + moved, vectors[i].iov_base, bytes);
        moved += bytes;
    }
    if (kind == SIM_WRITE && !sim_node_is_linked(call.node))
        call.disk->usage.writes_to_unlinked_files++;
    finish(&call, 0);
    return (int64_t)moved;
}

static void sim_read(void *door, tide_io_request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        requests[i].result = transfer(door, SIM_READ, &requests[i]);
}

static void sim_write(void *door, tide_io_request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        requests[i].result = transfer(door, SIM_WRITE, &requests[i]);
}

static void sim_sync(void *door, tide_io_request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct call call =
            begin_by_file(door, requests[i].file, (struct sim_event){.call = SIM_SYNC});
        if (!call.error)
            sim_node_sync(call.node);
        else if (call.disk->has_power && !call.file->is_stale)
            sim_node_fail_sync(call.node);
        requests[i].result = finish(&call, call.error);
    }
}

static int sim_reserve(void *door, int file, uint64_t offset, uint64_t bytes)
{
    struct call call =
        begin_by_file(door, file, (struct sim_event){SIM_ALLOCATE, NULL, offset, bytes});
    if (call.error || !bytes)
        return finish(&call, call.error ? call.error : -EINVAL);
    uint64_t granted = MIN(bytes, call.verdict.max_bytes);
    if (offset + granted > sim_node_bytes(call.node))
        sim_node_resize(call.node, offset + granted);
    return finish(&call, granted < bytes ? -ENOSPC : 0);
}

static int sim_resize(void *door, int file, uint64_t bytes)
{
    struct call call = begin_by_file(door, file, (struct sim_event){SIM_RESIZE, NULL, 0, bytes});
    if (!call.error)
        sim_node_resize(call.node, bytes);
    return finish(&call, call.error);
}

static int sim_lock(void *door, int file, bool is_exclusive)
{
    struct call call = begin_by_file(door, file, (struct sim_event){.call = SIM_LOCK});
    for (int i = 0; i < call.disk->file_limit && !call.error; i++) {
        const struct sim_file *other = &call.disk->files[i];
        if (i != file && other->node == call.node && other->is_locked &&
            (is_exclusive || other->is_lock_exclusive))
            call.error = -EAGAIN;
    }
    if (!call.error) {
        call.file->is_locked = true;
        call.file->is_lock_exclusive = is_exclusive;
    }
    return finish(&call, call.error);
}

static int sim_stat(void *door, const char *path, tide_file_info *out)
{
    struct call call = begin_by_path(door, SIM_STAT, path);
    if (!call.error) {
        int64_t bytes = (int64_t)sim_node_bytes(call.node) + call.verdict.size_error;
        *out = (tide_file_info){(uint64_t)MAX(bytes, 0), sim_node_is_directory(call.node)};
    }
    return finish(&call, call.error);
}

static int sim_list(void *door, const char *path, tide_entry_visitor *visit, void *argument)
{
    struct call call = begin_by_path(door, SIM_LIST, path);
    if (call.error || !sim_node_is_directory(call.node))
        return finish(&call, call.error ? call.error : -ENOTDIR);
    struct sim_listing listing = sim_node_list(call.node);
    int result = finish(&call, 0);
    /* Backwards, so that nothing can come to rely on a sorted listing. */
    for (size_t i = listing.count; i-- && !result;)
        result = visit(argument, listing.entries[i].name, listing.entries[i].is_directory);
    sim_listing_free(&listing);
    return result;
}

/* Whether a call that expects a directory, or a file, may remove the node from its parent. */
static int check_removable(const struct call *call, bool as_directory)
{
    if (sim_node_is_directory(call->node) != as_directory)
        return as_directory ? -ENOTDIR : -EISDIR;
    if (!call->parent)
        return -EBUSY;
    struct sim_listing listing = sim_node_list(call->node);
    sim_listing_free(&listing);
    return listing.count ? -ENOTEMPTY : 0;
}

static int sim_rename(void *door, const char *from_path, const char *to_path)
{
    struct call to = begin_by_path(door, SIM_RENAME, to_path), from = {.disk = to.disk};
    int error = to.error ? to.error : resolve(&from, from_path);
    if (!error && (!from.node || !from.parent))
        error = -ENOENT;
    if (error || from.node == to.node)
        return finish(&to, error);
    error = to.node ? check_removable(&to, sim_node_is_directory(from.node)) : 0;
    if (error)
        return finish(&to, error);

    sim_node_relink(to.parent, from.parent == to.parent ? from.name : NULL, to.name, from.node);
    if (from.parent != to.parent)
        sim_node_relink(from.parent, from.name, NULL, NULL);
    return finish(&to, 0);
}

static int remove_node(void *door, enum sim_call kind, const char *path)
{
    struct call call = begin_by_path(door, kind, path);
    int error = call.error ? call.error : check_removable(&call, kind == SIM_REMOVE_DIRECTORY);
    if (!error)
        sim_node_relink(call.parent, call.name, NULL, NULL);
    return finish(&call, error);
}

static int sim_unlink(void *door, const char *path)
{
    return remove_node(door, SIM_UNLINK, path);
}

static int sim_remove_directory(void *door, const char *path)
{
    return remove_node(door, SIM_REMOVE_DIRECTORY, path);
}

static int sim_make_directory(void *door, const char *path)
{
    struct call call = begin_by_path(door, SIM_MAKE_DIRECTORY, path);
    if (call.error || call.node)
        return finish(&call, call.error ? call.error : -EEXIST);
    create_node(&call, true);
    return finish(&call, 0);
}

const tide_io sim_calls = {
    .open = sim_open,
    .close = sim_close,
    .read = sim_read,
    .write = sim_write,
    .sync = sim_sync,
    .allocate = sim_reserve,
    .resize = sim_resize,
    .lock = sim_lock,
    .stat = sim_stat,
    .list = sim_list,
    .rename = sim_rename,
    .unlink = sim_unlink,
    .make_directory = sim_make_directory,
    .remove_directory = sim_remove_directory,
};
