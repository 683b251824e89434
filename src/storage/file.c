#include "storage/file.h"

#include "base/error.h"
#include "base/macros.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int tp_path(char out[PATH_MAX], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out, PATH_MAX, format, arguments);
    va_end(arguments);
    return length < PATH_MAX ? 0 : tp_fail_errno(-ENAMETOOLONG, "cannot use %.200s...", out);
}

int tp_absolute_path(char out[PATH_MAX], const char *path)
{
    if (!path || !path[0])
        return tide_fail(-EINVAL, "the path is empty");
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    int shown = (int)MIN(length, PATH_MAX);
    if (path[0] == '/')
        return tp_path(out, "%.*s", shown, path);
    char working[PATH_MAX];
    if (!getcwd(working, sizeof working))
        return tp_fail_errno(-errno, "cannot find the working directory, which holds %s", path);
    return tp_path(out, "%s/%.*s", working[1] ? working : "", shown, path);
}

int tp_file_open(const tide_io *io, const char *path, int flags)
{
    int file = io->open(io->context, path, flags);
    if (file >= 0)
        return file;
    return tp_fail_errno(file, "cannot %s %s%s", flags & O_CREAT ? "create" : "open", path,
                         flags & O_DIRECT ? " for direct I/O" : "");
}

/* Moves the rest of a transfer that stopped short, a vector at a time. */
static int64_t resume(const tide_io *io, bool is_write, const tide_io_request *whole)
{
    size_t moved = (size_t)whole->result, vector_end = 0;
    for (int i = 0; i < whole->vector_count; i++) {
        const struct iovec *vector = &whole->vectors[i];
        for (vector_end += vector->iov_len; moved < vector_end;) {
            size_t left = vector_end - moved;
            struct iovec rest = {(char *)vector->iov_base + vector->iov_len - left, left};
            tide_io_request part = {whole->file, whole->is_direct,      1,
                                    &rest,       whole->offset + moved, 0};
            (is_write ? io->write : io->read)(io->context, &part, 1);
            if (part.result == 0)
                return is_write ? -ENOSPC : (int64_t)moved;
            if (part.result < 0)
                return part.result;
            moved += (size_t)part.result;
        }
    }
    return (int64_t)moved;
}

void tp_file_transfer(const tide_io *io, bool is_write, tide_io_request *requests, size_t count)
{
    (is_write ? io->write : io->read)(io->context, requests, count);
    for (size_t i = 0; i < count; i++)
        if (requests[i].result > 0 || (requests[i].result == 0 && is_write))
            requests[i].result = resume(io, is_write, &requests[i]);
}

static int64_t transfer_bytes(const tide_io *io, bool is_write, int file, const char *path,
                              struct iovec bytes, uint64_t offset)
{
    tide_io_request request = {
        .file = file, .vector_count = 1, .vectors = &bytes, .offset = offset};
    tp_file_transfer(io, is_write, &request, 1);
    if (request.result >= 0)
        return request.result;
    return tp_fail_errno((int)request.result, "cannot %s %s", is_write ? "write" : "read", path);
}

int64_t tp_file_read(const tide_io *io, int file, const char *path, void *out, size_t bytes,
                     uint64_t offset)
{
    return transfer_bytes(io, false, file, path, (struct iovec){out, bytes}, offset);
}

int tp_file_write(const tide_io *io, int file, const char *path, const void *data, size_t bytes,
                  uint64_t offset)
{
    int64_t result =
        transfer_bytes(io, true, file, path, (struct iovec){(void *)data, bytes}, offset);
    return (int)MIN(result, 0);
}

int tp_file_sync(const tide_io *io, int file, const char *path)
{
    tide_io_request request = {.file = file};
    io->sync(io->context, &request, 1);
    return request.result ? tp_fail_errno((int)request.result, "cannot sync %s", path) : 0;
}

int64_t tp_file_load(const tide_io *io, const char *path, void *out, size_t bytes)
{
    int file = tp_file_open(io, path, O_RDONLY);
    if (file < 0)
        return file;
    int64_t result = tp_file_read(io, file, path, out, bytes, 0);
    io->close(io->context, file);
    return result;
}

int tp_path_exists(const tide_io *io, const char *path)
{
    tide_file_info info;
    int error = io->stat(io->context, path, &info);
    if (error && error != -ENOENT)
        return tp_fail_errno(error, "cannot examine %s", path);
    return !error;
}

int tp_file_replace(const tide_io *io, const char *path, const void *data, size_t bytes,
                    bool should_sync)
{
    char draft[PATH_MAX];
    int error = tp_path(draft, "%s.new", path);
    if (error)
        return error;
    int file = tp_file_open(io, draft, O_WRONLY | O_CREAT | O_TRUNC);
    if (file < 0)
        return file;
    error = tp_file_write(io, file, draft, data, bytes, 0);
    if (!error && should_sync)
        error = tp_file_sync(io, file, draft);
    io->close(io->context, file);
    if (!error && (error = io->rename(io->context, draft, path)))
        (void)tp_fail_errno(error, "cannot replace %s", path);
    if (error) {
        io->unlink(io->context, draft);
        return error;
    }
    return should_sync ? tp_parent_sync(io, path) : 0;
}

int tp_path_sync(const tide_io *io, const char *path)
{
    int file = tp_file_open(io, path, O_RDONLY);
    if (file < 0)
        return file;
    int error = tp_file_sync(io, file, path);
    io->close(io->context, file);
    return error;
}

static int parent_path(char out[PATH_MAX], const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? tp_path(out, "%.*s", (int)MAX(slash - path, 1), path) : tp_path(out, ".");
}

int tp_parent_sync(const tide_io *io, const char *path)
{
    char parent[PATH_MAX];
    int error = parent_path(parent, path);
    return error ? error : tp_path_sync(io, parent);
}

/* A folder above ours may be closed to us, or on a file system that takes no writes. */
static int sync_name(const tide_io *io, const char *path)
{
    int error = tp_parent_sync(io, path);
    return error == -EACCES || error == -EINVAL || error == -EROFS ? 0 : error;
}

int tp_ancestors_sync(const tide_io *io, const char *path)
{
    char rest[PATH_MAX];
    int error = tp_path(rest, "%s", path);
    for (char *slash; !error && (slash = strrchr(rest, '/')); *slash = '\0')
        error = sync_name(io, rest);
    return error;
}

/* Cuts the path at its slashes until a folder can be made, then mends the cuts one by one. */
int tp_directory_make(const tide_io *io, const char *path, bool should_sync)
{
    char part[PATH_MAX], *slash;
    int error = tp_path(part, "%s", path);
    if (error)
        return error;
    while ((error = io->make_directory(io->context, part)) == -ENOENT &&
           (slash = strrchr(part, '/')) && slash != part)
        *slash = '\0';
    for (;; error = io->make_directory(io->context, part)) {
        if (error && error != -EEXIST)
            return tp_fail_errno(error, "cannot make the directory %s", part);
        error = should_sync ? sync_name(io, part) : 0;
        size_t length = strlen(part);
        if (error || !path[length])
            return error;
        part[length] = '/';
    }
}

struct removal {
    const tide_io *io;
    const char *parent;
    bool has_set_error;
};

static int remove_entry(void *argument, const char *name, bool is_directory)
{
    struct removal *removal = argument;
    const tide_io *io = removal->io;
    char path[PATH_MAX];
    int error = tp_path(path, "%s/%s", removal->parent, name);
    if (!error && is_directory)
        error = tp_directory_remove(io, path);
    else if (!error && (error = io->unlink(io->context, path)))
        error = error == -ENOENT ? 0 : tp_fail_errno(error, "cannot remove %s", path);
    removal->has_set_error = error != 0;
    return error;
}

int tp_directory_remove(const tide_io *io, const char *path)
{
    struct removal removal = {io, path, false};
    int error = io->list(io->context, path, remove_entry, &removal);
    if (removal.has_set_error)
        return error;
    if (!error)
        error = io->remove_directory(io->context, path);
    if (error == -ENOTDIR) /* A link to the directory, which is now empty. */
        error = io->unlink(io->context, path);
    return error && error != -ENOENT ? tp_fail_errno(error, "cannot remove %s", path) : 0;
}
