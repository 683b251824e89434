/* pg_xact: the outcome of each transaction, in two bits. Every call is thread-safe. */
#ifndef TIDEPOOL_ACCESS_XACT_LOG_H
#define TIDEPOOL_ACCESS_XACT_LOG_H

#include <tidepool/io.h>

#define XACTS_PER_PAGE 32768U
#define XACTS_PER_FILE (32 * XACTS_PER_PAGE)

enum xact_status {
    XACT_IN_PROGRESS, /* Or lost in a crash. */
    XACT_COMMITTED,
    XACT_ABORTED,
    XACT_SUB_COMMITTED,
};

struct xact_log;

/* Opens DIR/pg_xact, touching no file until one is needed. `io` must outlive the log. */
int tp_xact_log_open(const tide_io *io, const char *dir, bool should_sync, struct xact_log **out);

/* Writes nothing. NULL is allowed. */
void tp_xact_log_close(struct xact_log *log);

/* Returns an xact_status, or a negative errno. If its page was never made, or the file is lost,
 * that is -EBADMSG: to guess would be to lose rows. */
int tp_xact_log_get(struct xact_log *log, uint32_t xid);

/* Makes the page if it is absent. */
int tp_xact_log_set(struct xact_log *log, uint32_t xid, enum xact_status status);

/* These two make the changes of the CLOG records. No thread may still ask about ids that go. */
int tp_xact_log_zero_page(struct xact_log *log, uint64_t page);
int tp_xact_log_truncate(struct xact_log *log, uint64_t first_kept_page);

/* A live writer brackets "append the record, then change the log" with these, so that a flush
 * sees the change of every record appended before the flush began. Redo does not need them. */
void tp_xact_log_begin_change(struct xact_log *log);
void tp_xact_log_end_change(struct xact_log *log);

/* Writes the changed pages and syncs them. It copies them first, then calls `flush_wal`, unless
 * that is NULL, which must make durable all that has been appended so far. */
int tp_xact_log_flush(struct xact_log *log, int (*flush_wal)(void *argument), void *argument);

/* Keeps redo's memory bounded: if more than a few megabytes are cached, flushes and forgets them.
 * The WAL must be durable, and other threads may only be flushing. Cheap when it does nothing. */
int tp_xact_log_shrink(struct xact_log *log);

#endif
