#include "replay/server_lock.h"

#include "base/error.h"
#include "storage/file.h"

#include <stdio.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SHARED_MEMORY_LINE  7 /* It has a System V key and id. */
#define SHARED_MEMORY_MAGIC 679834894

/* The start of that memory, which each of a server's processes has attached. */
struct server_memory {
    int32_t magic;
    pid_t creator;
    uint64_t other_fields[4];
    dev_t device; /* Of the data directory. */
    ino_t inode;
};

/* An absent file reads as an empty one. */
static int load(const struct server_lock *lock, char *out)
{
    int64_t bytes = tp_file_load(lock->io, lock->path, out, sizeof lock->found - 1);
    out[bytes > 0 ? bytes : 0] = '\0';
    return bytes >= 0 || bytes == -ENOENT ? 0 : (int)bytes;
}

static bool has_live_backends(const char *text, const char *dir)
{
    for (int line = 1; text && line < SHARED_MEMORY_LINE; line++) {
        text = strchr(text, '\n');
        text = text ? text + 1 : NULL;
    }
    int id;
    struct shmid_ds segment;
    struct stat directory;
    if (!text || sscanf(text, "%*s %10d", &id) != 1 || shmctl(id, IPC_STAT, &segment) != 0 ||
        segment.shm_nattch == 0 || segment.shm_segsz < sizeof(struct server_memory) ||
        stat(dir, &directory) != 0)
        return false;
    const struct server_memory *memory = shmat(id, NULL, SHM_RDONLY);
    if ((intptr_t)memory == -1)
        return false;
    bool is_ours = memory->magic == SHARED_MEMORY_MAGIC && memory->device == directory.st_dev &&
                   memory->inode == directory.st_ino;
    shmdt(memory);
    return is_ours;
}

int tp_server_lock_look(struct server_lock *lock, const tide_io *io, const char *dir)
{
    lock->io = io;
    int result = tp_path(lock->path, "%s/" SERVER_LOCK_FILE, dir) ?: load(lock, lock->found);
    if (result == 0 && has_live_backends(lock->found, dir))
        return tide_fail(
            -EBUSY, "processes of a PostgreSQL server are running in %s; stop them first", dir);
    return result;
}

int tp_server_lock_take(struct server_lock *lock, const char *dir, bool should_sync)
{
    const tide_io *io = lock->io;
    char text[sizeof lock->found];
    int result = load(lock, text);
    if (result < 0)
        return result;
    if (strcmp(text, lock->found) == 0)
        io->unlink(io->context, lock->path);
    int file = tp_file_open(io, lock->path, O_WRONLY | O_CREAT | O_EXCL);
    if (file < 0)
        return file != -EEXIST ? file
                               : tide_fail(-EBUSY, "a PostgreSQL server is starting in %s", dir);
    lock->is_held = true;

    /* A negative id is a single-user server's, which pg_ctl does not try to signal. */
    int length =
        snprintf(text, sizeof text, "%d\n%s\n%lld\n", -getpid(), dir, (long long)time(NULL));
    result = tp_file_write(io, file, lock->path, text, (size_t)length, 0);
    /* A power cut may bring the file back, and no server starts beside an empty one. */
    if (result == 0 && should_sync)
        result = tp_file_sync(io, file, lock->path);
    io->close(io->context, file);
    return result;
}

void tp_server_lock_release(struct server_lock *lock)
{
    /* If it stays, the next server finds this process gone. */
    if (lock->is_held)
        lock->io->unlink(lock->io->context, lock->path);
    lock->is_held = false;
}
