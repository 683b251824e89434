/* postmaster.pid, by which PostgreSQL's servers keep each other out of a data directory.
 * Opening a pool refuses a server that is running; these calls do the rest. */
#ifndef TIDEPOOL_REPLAY_SERVER_LOCK_H
#define TIDEPOOL_REPLAY_SERVER_LOCK_H

#include <limits.h>
#include <tidepool/io.h>

#define SERVER_LOCK_FILE "postmaster.pid"

struct server_lock {
    const tide_io *io;
    char path[PATH_MAX];
    char found[2 * PATH_MAX]; /* What the file held at the first look. */
    bool is_held;
};

/* Call this before opening the pool. Fails with -EBUSY if a dead server's backends live on. */
int tp_server_lock_look(struct server_lock *lock, const tide_io *io, const char *dir);

/* Call this after. It replaces the file that was found, and fails with -EBUSY at any other. */
int tp_server_lock_take(struct server_lock *lock, const char *dir, bool should_sync);

/* Does nothing unless the lock was taken. */
void tp_server_lock_release(struct server_lock *lock);

#endif
