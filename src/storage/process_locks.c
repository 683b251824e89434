#include "storage/process_locks.h"

#include "base/memory.h"
#include "base/wait.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/queue.h>
#include <unistd.h>

struct locked_file {
    LIST_ENTRY(locked_file) link;
    int file;
};

static struct lock list_lock;
static LIST_HEAD(, locked_file) locked_files; /* Guarded by list_lock. */

static void lock_list(void)
{
    lock_acquire(&list_lock);
}

static void unlock_list(void)
{
    lock_release(&list_lock);
}

static void close_in_child(void)
{
    for (struct locked_file *entry = LIST_FIRST(&locked_files), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        close(entry->file);
        free(entry);
    }
    LIST_INIT(&locked_files);
    unlock_list();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_list, unlock_list, close_in_child);
}

static struct locked_file *find(int file)
{
    struct locked_file *entry = LIST_FIRST(&locked_files);
    while (entry && entry->file != file)
        entry = LIST_NEXT(entry, link);
    return entry;
}

int tp_process_lock(int file, bool is_exclusive)
{
    struct locked_file *entry = tp_allocate(1, sizeof *entry);
    if (!entry)
        return -ENOMEM;
    entry->file = file;

    lock_list();
    int error = flock(file, (is_exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) ? -errno : 0;
    if (error || find(file))
        free(entry);
    else
        LIST_INSERT_HEAD(&locked_files, entry, link);
    unlock_list();
    return error;
}

void tp_process_unlock(int file)
{
    lock_list();
    struct locked_file *entry = find(file);
    if (entry) {
        /* Closing is not enough while a spawned child has yet to exec. */
        flock(file, LOCK_UN);
        LIST_REMOVE(entry, link);
        free(entry);
    }
    unlock_list();
}
