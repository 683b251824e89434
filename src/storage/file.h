/* Whole file operations over the I/O seam. Each failure sets an error that names the path. */
#ifndef TIDEPOOL_STORAGE_FILE_H
#define TIDEPOOL_STORAGE_FILE_H

#include <fcntl.h>
#include <limits.h>
#include <tidepool/io.h>

/* Formats a path, or fails with -ENAMETOOLONG. */
int tp_path(char out[PATH_MAX], const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts the working directory before a relative path, so that a later chdir() does no harm. */
int tp_absolute_path(char out[PATH_MAX], const char *path);

/* Returns the open file, or a negative errno. */
int tp_file_open(const tide_io *io, const char *path, int flags);

/* Runs reads or writes as one batch, and resumes those that stop short. Each result is then a
 * negative errno or the bytes moved, which fall short only where a read met the file's end.
 * Sets no error. */
void tp_file_transfer(const tide_io *io, bool is_write, tide_io_request *requests, size_t count);

/* Returns the bytes read, fewer than asked only at the file's end, or a negative errno. */
int64_t tp_file_read(const tide_io *io, int file, const char *path, void *out, size_t bytes,
                     uint64_t offset);
int tp_file_write(const tide_io *io, int file, const char *path, const void *data, size_t bytes,
                  uint64_t offset);
int tp_file_sync(const tide_io *io, int file, const char *path);

/* Reads the start of a small file. Returns the bytes read, or a negative errno. */
int64_t tp_file_load(const tide_io *io, const char *path, void *out, size_t bytes);

/* Gives 1 or 0, or the error that left it unknown. */
int tp_path_exists(const tide_io *io, const char *path);

/* Replaces a small file, so that a crash leaves either the old one or the new one. */
int tp_file_replace(const tide_io *io, const char *path, const void *data, size_t bytes,
                    bool should_sync);

/* Syncs a file or a directory by name. */
int tp_path_sync(const tide_io *io, const char *path);

/* Syncs the directory that holds `path`, which makes its creation or removal durable. */
int tp_parent_sync(const tide_io *io, const char *path);

/* Makes every name in an absolute path durable. */
int tp_ancestors_sync(const tide_io *io, const char *path);

/* Makes a directory and any missing parents. One that exists has its name synced too: whoever made
 * it may not have got that far. */
int tp_directory_make(const tide_io *io, const char *path, bool should_sync);

/* Removes a directory and all in it, following no link inside. One that is absent is no error. */
int tp_directory_remove(const tide_io *io, const char *path);

#endif
