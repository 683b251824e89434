/* Applies a log to an open pool. It serves tide_replay(), a store's recovery, and a standby.
 *
 * It reads a batch of records, groups their changes by page, and shares the pages among threads
 * while it reads the next batch. One thread at a time may call an engine. */
#ifndef TIDEPOOL_REPLAY_ENGINE_H
#define TIDEPOOL_REPLAY_ENGINE_H

#include "access/access.h"
#include "access/xact_log.h"

#include <tidepool/replay.h>

/* It is copied. What it points at must outlive the engine. */
struct engine_setup {
    /* Its hooks see replay's creates, extends, truncates and drops, and must not log them. The log
     * must be durable as far as it is read, or be made so by the flush, truncate and drop hooks. */
    tide_pool *pool;
    tide_wal_reader *reader; /* Open at the redo point. */
    struct xact_log *xacts;  /* The caller flushes it. */
    const tide_io *io;
    const char *dir; /* Absolute. */
    /* Only for PostgreSQL: its folder in a tablespace, such as "PG_18_202506291". */
    const char *tablespace_folder;
    bool is_copy; /* A new tablespace becomes a folder in `dir`, not a link out of it. */
    bool no_sync;

    uint32_t threads;   /* 0: all cores. */
    size_t batch_bytes; /* 0: the default. */
    struct apply_options apply;
    const tide_record_type *record_types;
    size_t record_type_count;
    bool skips_unknown_blockless; /* Passes over other custom records if they name no block. */

    /* These may be NULL. They run on the calling thread, and a negative result fails the run. */
    void *context;
    /* All records that end at or before `lsn` are in the pool. A positive result pauses the run. */
    int (*on_progress)(void *context, tide_lsn lsn);
    /* Sees each checkpoint record once all before it is in the pool, and nothing after it is in
     * the pool's pages. No page is held, so it may checkpoint the pool, then flush `xacts`. */
    int (*on_checkpoint)(void *context, const tide_wal_record *record);
};

struct engine;

/* Fails with -EINVAL for a bad thread count, batch size or record type. Opening checks this too. */
int tp_engine_check_setup(const struct engine_setup *setup);

int tp_engine_open(const struct engine_setup *setup, struct engine **out);
/* NULL is allowed. */
void tp_engine_close(struct engine *engine);

enum {
    ENGINE_AT_END,
    ENGINE_PAUSED,
};

#define WHOLE_LOG UINT64_MAX

/* Applies the records that start before `until_lsn`, unless on_progress asks for a pause first.
 * Either way all that was read is then in the pool, so tide_wal_reader_get_end() tells how far
 * replay has come. Call it again to go on. After a failure it must not be run again; if that was
 * -ENOTSUP, the pool has all records before the one at fault. */
int tp_engine_run(struct engine *engine, tide_lsn until_lsn);

/* Fails with -EBADMSG if a record needed a page that was absent, and no truncate or drop has
 * excused that since. While it fails, replay must not move the directory's redo point. */
int tp_engine_check_pages(struct engine *engine);

/* For when the log's end is final: checks the pages, and fails with -EBADMSG if the log ended
 * before `durable_lsn`, which is known to have been synced. */
int tp_engine_finish(struct engine *engine, tide_lsn durable_lsn);

/* Checkpoints the pool, first writing its largest relations on several threads. */
int tp_engine_write_out(struct engine *engine);

/* The figures so far, for tide_replay_report_free(). The caller fills in start_lsn and the
 * phases' times. */
int tp_engine_report(struct engine *engine, tide_replay_report **out);

#endif
