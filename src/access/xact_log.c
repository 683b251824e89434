/* pg_xact, cached a file at a time, so that asking about a transaction takes no lock. */
#include "access/xact_log.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/wait.h"
#include "storage/file.h"

#include <string.h>

#define PAGE_BYTES     (XACTS_PER_PAGE / 4)
#define PAGES_PER_FILE (XACTS_PER_FILE / XACTS_PER_PAGE)
#define FILES          4096U
#define PAGES          (FILES * PAGES_PER_FILE)
#define SHRINK_FILES   16U

struct xact_file {
    _Atomic uint32_t made_pages;  /* A bit for each. */
    _Atomic uint32_t dirty_pages; /* Set after a change, and cleared before the page is copied. */
    _Alignas(CACHE_LINE) _Atomic uint8_t bytes[PAGES_PER_FILE * PAGE_BYTES];
};

struct xact_log {
    _Atomic(struct xact_file *) files[FILES]; /* Set under load_lock. */
    _Atomic uint32_t cached_files;
    const tide_io *io;
    bool should_sync;
    char path[PATH_MAX];
    struct lock load_lock;
    struct lock write_lock;      /* Held to write, remove or forget files. */
    struct failure sync_failure; /* Guarded by write_lock. The kernel may have dropped the data. */
    _Alignas(CACHE_LINE) pthread_rwlock_t change_gate;
};

int tp_xact_log_open(const tide_io *io, const char *dir, bool should_sync, struct xact_log **out)
{
    char path[PATH_MAX];
    struct xact_log *log = tp_allocate_aligned(CACHE_LINE, sizeof *log);
    if (!log)
        return -ENOMEM;
    *log = (struct xact_log){
        .io = io,
        .should_sync = should_sync,
        .change_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
    };
    int error = tp_path(path, "%s/pg_xact", dir) ?: tp_absolute_path(log->path, path);
    if (error)
        free(log);
    else
        *out = log;
    return error;
}

static void forget_file(struct xact_log *log, uint32_t number)
{
    struct xact_file *file = log->files[number];
    if (file) {
        log->files[number] = NULL;
        log->cached_files--;
        free(file);
    }
}

static void forget_files(struct xact_log *log)
{
    for (uint32_t number = 0; number < FILES; number++)
        forget_file(log, number);
}

void tp_xact_log_close(struct xact_log *log)
{
    if (log)
        forget_files(log);
    free(log);
}

static int file_path(const struct xact_log *log, uint32_t number, char out[PATH_MAX])
{
    return tp_path(out, "%s/%04X", log->path, number);
}

/* ---- Reading and changing ---- */

static int read_file(struct xact_log *log, uint32_t number)
{
    char path[PATH_MAX];
    int error = file_path(log, number, path);
    if (error)
        return error;
    struct xact_file *file = tp_allocate_aligned(CACHE_LINE, sizeof *file);
    if (!file)
        return -ENOMEM;
    memset(file, 0, sizeof *file);
    int64_t bytes = tp_file_load(log->io, path, file->bytes, sizeof file->bytes);
    if (bytes < 0 && bytes != -ENOENT) {
        free(file);
        return (int)bytes;
    }
    file->made_pages = (uint32_t)((UINT64_C(1) << MAX(bytes, 0) / PAGE_BYTES) - 1);
    log->files[number] = file;
    log->cached_files++;
    return 0;
}

static NEVER_INLINE int load_file(struct xact_log *log, uint32_t number)
{
    lock_acquire(&log->load_lock);
    int error = log->files[number] ? 0 : read_file(log, number);
    lock_release(&log->load_lock);
    return error;
}

static inline int file_of(struct xact_log *log, uint32_t xid, struct xact_file **out)
{
    uint32_t number = xid / XACTS_PER_FILE;
    int error = LIKELY(log->files[number]) ? 0 : load_file(log, number);
    *out = log->files[number];
    return error;
}

static inline uint32_t page_bit(uint32_t xid)
{
    return 1U << xid / XACTS_PER_PAGE % PAGES_PER_FILE;
}

static inline unsigned status_in(const struct xact_file *file, uint32_t xid)
{
    return (unsigned)file->bytes[xid % XACTS_PER_FILE / 4] >> xid % 4 * 2 & 3;
}

static inline void mark_changed(struct xact_file *file, uint32_t xid)
{
    if (!(file->dirty_pages & page_bit(xid))) {
        file->made_pages |= page_bit(xid);
        file->dirty_pages |= page_bit(xid);
    }
}

int tp_xact_log_get(struct xact_log *log, uint32_t xid)
{
    struct xact_file *file;
    int error = file_of(log, xid, &file);
    if (UNLIKELY(error))
        return error;
    RACE_POINT("status read");
    if (UNLIKELY(!(file->made_pages & page_bit(xid))))
        return tide_fail(-EBADMSG, "%s has no entry for transaction %u", log->path, xid);
    return (int)status_in(file, xid);
}

int tp_xact_log_set(struct xact_log *log, uint32_t xid, enum xact_status status)
{
    struct xact_file *file;
    int error = file_of(log, xid, &file);
    if (UNLIKELY(error))
        return error;
    /* Other threads change the neighbours in this byte, but not these two bits. */
    unsigned flipped = (status_in(file, xid) ^ status) << xid % 4 * 2;
    file->bytes[xid % XACTS_PER_FILE / 4] ^= (uint8_t)flipped;
    RACE_POINT("status set");
    mark_changed(file, xid);
    return 0;
}

static int check_page(uint64_t page)
{
    if (page < PAGES)
        return 0;
    return tide_fail(-EBADMSG, "pg_xact has no page %llu", (unsigned long long)page);
}

int tp_xact_log_zero_page(struct xact_log *log, uint64_t page)
{
    uint32_t xid = (uint32_t)page * XACTS_PER_PAGE;
    struct xact_file *file;
    int error = check_page(page) ?: file_of(log, xid, &file);
    if (error)
        return error;
    for (uint32_t i = 0; i < PAGE_BYTES; i++)
        atomic_store_explicit(&file->bytes[xid % XACTS_PER_FILE / 4 + i], 0, memory_order_relaxed);
    file->made_pages |= page_bit(xid);
    file->dirty_pages |= page_bit(xid);
    return 0;
}

void tp_xact_log_begin_change(struct xact_log *log)
{
    pthread_rwlock_rdlock(&log->change_gate);
}

void tp_xact_log_end_change(struct xact_log *log)
{
    pthread_rwlock_unlock(&log->change_gate);
}

/* ---- Truncating ---- */

struct truncation {
    struct xact_log *log;
    uint32_t first_kept_page;
};

static bool page_precedes(uint32_t page, uint32_t other)
{
    return (other - page - 1) % PAGES < PAGES / 2 - 1;
}

static bool is_obsolete(uint32_t file_number, uint32_t first_kept_page)
{
    uint32_t first = file_number * PAGES_PER_FILE;
    return page_precedes(first, first_kept_page) &&
           page_precedes(first + PAGES_PER_FILE - 1, first_kept_page);
}

static int remove_if_obsolete(void *argument, const char *name, bool is_directory)
{
    const struct truncation *truncation = argument;
    const tide_io *io = truncation->log->io;
    if (is_directory || strlen(name) != 4 || strspn(name, "0123456789ABCDEF") != 4)
        return 0;
    uint32_t number = (uint32_t)strtoul(name, NULL, 16);
    if (number >= FILES || !is_obsolete(number, truncation->first_kept_page))
        return 0;
    char path[PATH_MAX];
    return file_path(truncation->log, number, path) ?: io->unlink(io->context, path);
}

int tp_xact_log_truncate(struct xact_log *log, uint64_t first_kept_page)
{
    int error = check_page(first_kept_page);
    if (error)
        return error;
    struct truncation truncation = {log, (uint32_t)first_kept_page};
    lock_acquire(&log->write_lock);
    for (uint32_t number = 0; number < FILES; number++) {
        if (is_obsolete(number, truncation.first_kept_page))
            forget_file(log, number);
    }
    error = log->io->list(log->io->context, log->path, remove_if_obsolete, &truncation);
    lock_release(&log->write_lock);
    return error && error != -ENOENT ? tp_fail_errno(error, "cannot trim %s", log->path) : 0;
}

/* ---- Writing ---- */

struct page_copy {
    uint32_t page;
    uint8_t bytes[PAGE_BYTES];
};

struct copies {
    struct page_copy *pages; /* In ascending order. */
    size_t count, capacity;
};

static int copy_dirty_pages(struct xact_log *log, struct copies *copies)
{
    for (uint32_t number = 0; number < FILES; number++) {
        struct xact_file *file = log->files[number];
        for (uint32_t dirty = file ? file->dirty_pages : 0; dirty != 0; dirty &= dirty - 1) {
            struct page_copy *pages =
                tp_grow(copies->pages, &copies->capacity, copies->count + 1, sizeof *pages);
            if (!pages)
                return -ENOMEM;
            copies->pages = pages;
            struct page_copy *copy = &pages[copies->count++];
            uint32_t index = (uint32_t)__builtin_ctz(dirty);
            copy->page = number * PAGES_PER_FILE + index;
            file->dirty_pages &= ~(1U << index);
            for (uint32_t i = 0; i < PAGE_BYTES; i++)
                copy->bytes[i] = file->bytes[index * PAGE_BYTES + i];
        }
    }
    return 0;
}

/* Writes those of the pages that belong to the first one's file, and counts them off. */
static int write_file(struct xact_log *log, const struct copies *copies, size_t *done)
{
    uint32_t number = copies->pages[*done].page / PAGES_PER_FILE;
    char path[PATH_MAX];
    int error = file_path(log, number, path);
    int file = error ?: tp_file_open(log->io, path, O_WRONLY | O_CREAT);
    if (file < 0)
        return file;
    for (; !error && *done < copies->count; ++*done) {
        const struct page_copy *copy = &copies->pages[*done];
        if (copy->page / PAGES_PER_FILE != number)
            break;
        error = tp_file_write(log->io, file, path, copy->bytes, PAGE_BYTES,
                              (uint64_t)(copy->page % PAGES_PER_FILE) * PAGE_BYTES);
    }
    if (!error && log->should_sync)
        error = tp_failure_keep(&log->sync_failure, tp_file_sync(log->io, file, path));
    log->io->close(log->io->context, file);
    return error;
}

static int write_copies(struct xact_log *log, const struct copies *copies)
{
    int error = tp_directory_make(log->io, log->path, log->should_sync);
    for (size_t done = 0; !error && done < copies->count;)
        error = write_file(log, copies, &done);
    if (!error && log->should_sync)
        error = tp_failure_keep(&log->sync_failure, tp_path_sync(log->io, log->path));
    return error;
}

int tp_xact_log_flush(struct xact_log *log, int (*flush_wal)(void *argument), void *argument)
{
    /* Passing through the gate waits out each change whose record is already appended. */
    pthread_rwlock_wrlock(&log->change_gate);
    pthread_rwlock_unlock(&log->change_gate);

    struct copies copies = {0};
    lock_acquire(&log->write_lock);
    int error = tp_failure_raise(&log->sync_failure) ?: copy_dirty_pages(log, &copies);
    if (!error && copies.count > 0)
        error = (flush_wal ? flush_wal(argument) : 0) ?: write_copies(log, &copies);
    for (size_t i = 0; error && i < copies.count; i++) {
        uint32_t page = copies.pages[i].page;
        mark_changed(log->files[page / PAGES_PER_FILE], page * XACTS_PER_PAGE);
    }
    lock_release(&log->write_lock);
    free(copies.pages);
    return error;
}

int tp_xact_log_shrink(struct xact_log *log)
{
    if (LIKELY(log->cached_files <= SHRINK_FILES))
        return 0;
    int error = tp_xact_log_flush(log, NULL, NULL);
    if (error)
        return error;
    lock_acquire(&log->write_lock);
    forget_files(log);
    lock_release(&log->write_lock);
    return 0;
}
