/* The I/O seam: every file operation of the library goes through one table of functions.
 *
 * Fill a table to put the files elsewhere, or forward to tide_io_open()'s table to count, delay
 * or fail calls. The functions are called from many threads at once, with absolute paths. They
 * return a negative errno on failure, and need not set tide_last_error(). */
#ifndef TIDEPOOL_IO_H
#define TIDEPOOL_IO_H

#include <sys/uio.h>
#include <tidepool/base.h>

TIDE_BEGIN_API

/* One read, write or sync. The requests of a batch may run in any order, or at once. */
typedef struct {
    int file;
    bool is_direct; /* The file was opened with O_DIRECT. */
    int vector_count;
    const struct iovec *vectors;
    uint64_t offset;
    /* Out: the bytes moved (0 for a sync), or a negative errno. The library resumes a transfer
     * that stops short. A read of 0 bytes means the end of the file. */
    int64_t result;
} tide_io_request;

typedef struct {
    uint64_t bytes;
    bool is_directory;
} tide_file_info;

/* Sees one entry of a directory. A link to a directory is not a directory here.
 * A nonzero result ends the listing and is returned from it. */
typedef int tide_entry_visitor(void *argument, const char *name, bool is_directory);

typedef struct tide_io {
    void *context;

    /* Takes open(2)'s flags, and returns a number >= 0 that names the open file.
     * Directories are opened too, with O_DIRECTORY, to be synced or locked. */
    int (*open)(void *context, const char *path, int flags);
    void (*close)(void *context, int file);

    /* These return once every request has its result. A sync is fdatasync(2): it covers a file's
     * bytes and length, or a directory's entries. */
    void (*read)(void *context, tide_io_request *requests, size_t count);
    void (*write)(void *context, tide_io_request *requests, size_t count);
    void (*sync)(void *context, tide_io_request *requests, size_t count);

    /* Reserves space as posix_fallocate(3) does. */
    int (*allocate)(void *context, int file, uint64_t offset, uint64_t bytes);
    /* Cuts or grows a file as ftruncate(2) does. */
    int (*resize)(void *context, int file, uint64_t bytes);
    /* Locks an open file until it is closed or the process dies. Never waits: gives -EAGAIN. */
    int (*lock)(void *context, int file, bool is_exclusive);

    /* Follows links. */
    int (*stat)(void *context, const char *path, tide_file_info *out);
    /* Leaves out "." and "..". The visitor may call the table, and may remove its entry. */
    int (*list)(void *context, const char *path, tide_entry_visitor *visit, void *argument);
    int (*rename)(void *context, const char *from, const char *to);
    int (*unlink)(void *context, const char *path);
    int (*make_directory)(void *context, const char *path);
    int (*remove_directory)(void *context, const char *path);
    /* As symlink(2). Only the replay of a tablespace's creation needs it, so it may be NULL. */
    int (*make_link)(void *context, const char *target, const char *path);
} tide_io;

typedef enum {
    TIDE_IO_AUTO,  /* io_uring for the batches that gain from it, where the kernel allows it. */
    TIDE_IO_PLAIN, /* One system call for each request. */
    TIDE_IO_URING, /* io_uring for every batch; a kernel that refuses it is an error. */
} tide_io_method;

/* Makes the table for the real file system. It must outlive whatever uses it. */
int tide_io_open(tide_io_method method, tide_io **out);
void tide_io_close(tide_io *io);

TIDE_END_API

#endif
