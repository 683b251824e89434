/* The I/O table for the real file system. */
#include "base/error.h"
#include "base/memory.h"
#include "storage/process_locks.h"
#include "storage/ring.h"
#include "storage/storage.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Private to the owner, as PostgreSQL requires of a data directory. */
#define FILE_MODE      0600
#define DIRECTORY_MODE 0700

/* A system call's result, with a negative errno for failure. */
#define CHECKED(call) or_errno(TEMP_FAILURE_RETRY(call))

struct system_io {
    tide_io table;
    tide_io_method method;
    struct ring_shelf rings;
};

static int64_t or_errno(int64_t result)
{
    return result < 0 ? -errno : result;
}

static int system_open(void *context, const char *path, int flags)
{
    (void)context;
    return (int)CHECKED(open(path, flags | O_CLOEXEC, FILE_MODE));
}

static void system_close(void *context, int file)
{
    (void)context;
    tp_process_unlock(file);
    close(file);
}

static int64_t run_plainly(enum io_operation operation, const tide_io_request *request)
{
    const struct iovec *vectors = request->vectors;
    int file = request->file, count = request->vector_count;
    off_t offset = (off_t)request->offset;
    if (operation == IO_SYNC)
        return CHECKED(fdatasync(file));
    if (operation == IO_READ)
        return CHECKED(count == 1 ? pread(file, vectors->iov_base, vectors->iov_len, offset)
                                  : preadv(file, vectors, count, offset));
    return CHECKED(count == 1 ? pwrite(file, vectors->iov_base, vectors->iov_len, offset)
                              : pwritev(file, vectors, count, offset));
}

/* One request has nothing to overlap with. A buffered write only copies to the kernel's cache, and
 * on most file systems io_uring would pass it to a worker thread. */
static bool gains_from_ring(enum io_operation operation, const tide_io_request *requests,
                            size_t count)
{
    return count > 1 && (operation != IO_WRITE || requests->is_direct);
}

static void run(struct system_io *system, enum io_operation operation, tide_io_request *requests,
                size_t count)
{
    for (size_t i = 0; i < count; i++)
        requests[i].result = REQUEST_PENDING;

    bool must_use_ring = system->method == TIDE_IO_URING;
    int refusal = 0;
    if (must_use_ring ||
        (system->method == TIDE_IO_AUTO && gains_from_ring(operation, requests, count)))
        refusal = tp_ring_run(&system->rings, operation, requests, count);

    for (size_t i = 0; i < count; i++)
        if (requests[i].result == REQUEST_PENDING)
            requests[i].result = must_use_ring ? refusal : run_plainly(operation, &requests[i]);
}

static void system_read(void *context, tide_io_request *requests, size_t count)
{
    run(context, IO_READ, requests, count);
}

static void system_write(void *context, tide_io_request *requests, size_t count)
{
    run(context, IO_WRITE, requests, count);
}

static void system_sync(void *context, tide_io_request *requests, size_t count)
{
    run(context, IO_SYNC, requests, count);
}

static int system_allocate(void *context, int file, uint64_t offset, uint64_t bytes)
{
    (void)context;
    int error;
    do
        error = posix_fallocate(file, (off_t)offset, (off_t)bytes);
    while (error == EINTR);
    return -error;
}

static int system_resize(void *context, int file, uint64_t bytes)
{
    (void)context;
    return (int)CHECKED(ftruncate(file, (off_t)bytes));
}

static int system_lock(void *context, int file, bool is_exclusive)
{
    (void)context;
    return tp_process_lock(file, is_exclusive);
}

static int system_stat(void *context, const char *path, tide_file_info *out)
{
    (void)context;
    struct stat info;
    if (stat(path, &info) != 0)
        return -errno;
    *out = (tide_file_info){(uint64_t)info.st_size, S_ISDIR(info.st_mode)};
    return 0;
}

static bool is_directory(DIR *parent, const struct dirent *entry)
{
    struct stat info;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(parent), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(info.st_mode);
}

static int system_list(void *context, const char *path, tide_entry_visitor *visit, void *argument)
{
    (void)context;
    DIR *directory = opendir(path);
    if (!directory)
        return -errno;
    int result = 0;
    while (!result) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry) {
            result = -errno;
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            result = visit(argument, entry->d_name, is_directory(directory, entry));
    }
    closedir(directory);
    return result;
}

static int system_rename(void *context, const char *from, const char *to)
{
    (void)context;
    return (int)or_errno(rename(from, to));
}

static int system_unlink(void *context, const char *path)
{
    (void)context;
    return (int)or_errno(unlink(path));
}

static int system_make_directory(void *context, const char *path)
{
    (void)context;
    return (int)or_errno(mkdir(path, DIRECTORY_MODE));
}

static int system_remove_directory(void *context, const char *path)
{
    (void)context;
    return (int)or_errno(rmdir(path));
}

static int system_make_link(void *context, const char *target, const char *path)
{
    (void)context;
    return (int)or_errno(symlink(target, path));
}

/* Each time the kernel doubles the descriptor table of a process with threads, the open() that
 * needed it waits milliseconds for a grace period. So grow it once, ahead of the work. */
static void grow_descriptor_table(void)
{
    int file = open("/", O_PATH | O_CLOEXEC);
    if (file < 0)
        return;
    int high = fcntl(file, F_DUPFD_CLOEXEC, tp_default_open_files() + 64);
    if (high >= 0)
        close(high);
    close(file);
}

int tide_io_open(tide_io_method method, tide_io **out)
{
    *out = NULL;
    if (method > TIDE_IO_URING)
        return tide_fail(-EINVAL, "%u is not an I/O method", method);
    struct system_io *system = tp_allocate(1, sizeof *system);
    if (!system)
        return -ENOMEM;
    int refusal = method == TIDE_IO_URING ? tp_ring_run(&system->rings, IO_READ, NULL, 0) : 0;
    if (refusal) {
        free(system);
        return tp_fail_errno(refusal, "cannot set up io_uring");
    }
    NOTE_OPEN(&system->table);
    grow_descriptor_table();
    system->method = method;
    system->table = (tide_io){
        .context = system,
        .open = system_open,
        .close = system_close,
        .read = system_read,
        .write = system_write,
        .sync = system_sync,
        .allocate = system_allocate,
        .resize = system_resize,
        .lock = system_lock,
        .stat = system_stat,
        .list = system_list,
        .rename = system_rename,
        .unlink = system_unlink,
        .make_directory = system_make_directory,
        .remove_directory = system_remove_directory,
        .make_link = system_make_link,
    };
    *out = &system->table;
    return 0;
}

void tide_io_close(tide_io *io)
{
    if (!io)
        return;
    ASSERT_OPEN(io);
    NOTE_CLOSED(io);
    struct system_io *system = CONTAINER_OF(io, struct system_io, table);
    tp_ring_shelf_clear(&system->rings);
    free(system);
}
