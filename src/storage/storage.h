/* A directory of relations' files, open for one pool. */
#ifndef TIDEPOOL_STORAGE_STORAGE_H
#define TIDEPOOL_STORAGE_STORAGE_H

#include "base/error.h"
#include "storage/directory.h"
#include "storage/vacancy.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

LIST_HEAD(segment_list, segment);

struct database_id {
    uint32_t tablespace, database;
};

struct storage {
    tide_io io;
    tide_io *system_io; /* Ours to close; NULL if the caller brought a table. */
    struct directory directory;
    struct vacancy vacancy;
    bool is_direct, should_sync;
    _Atomic bool is_sparse;
    _Atomic bool has_failed; /* Set after `failure`, which never changes again. */

    pthread_mutex_t sync_lock; /* Held for a whole round of syncs. Taken before `lock`. */

    pthread_mutex_t lock;   /* Guards all below, every segment, and each fork's array of them. */
    pthread_cond_t changed; /* A file was opened, closed or left idle. */
    uint32_t open_files, max_open_files;
    TAILQ_HEAD(, segment) idle; /* Open and not in use, least recently used first. */
    struct segment_list unsynced;
    struct database_id *unsynced_databases;
    size_t unsynced_database_count, unsynced_database_capacity;
    bool must_sync_everything;
    struct failure failure;
};

uint32_t tp_default_open_files(void);

int tp_storage_open(struct storage *storage, const char *path, const tide_pool_options *options);

/* Every fork must have been closed. `is_checkpointed` says that a full sync came last. */
void tp_storage_close(struct storage *storage, bool is_checkpointed);

/* Makes the last error lasting, if `code` is one, and returns `code`. */
int tp_storage_fail(struct storage *storage, int code);

/* Fails if the storage is read-only, or has a lasting failure. */
int tp_storage_check_writable(struct storage *storage);

/* Removes a database's folder, whose forks must all have been closed. */
int tp_storage_remove_database(struct storage *storage, struct database_id id);

#endif
