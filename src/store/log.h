/* What the layers above the store use of it, beside its public calls. */
#ifndef TIDEPOOL_STORE_LOG_H
#define TIDEPOOL_STORE_LOG_H

#include <tidepool/store.h>

struct xact_log;

/* Logs a record whose change is already made. bufs[i] holds the page of record->blocks[i], latched
 * exclusively; `bufs` may be NULL without blocks. The record's LSNs and its blocks' image fields
 * are not read. Marks the pages dirty, stamps them, and gives the record's end. It does not wait
 * for the log: tide_store_flush() does.
 *
 * A page's first change after a checkpoint logs its image in place of its data, unless the block
 * has TIDE_BLOCK_WILL_INIT; TIDE_BLOCK_APPLY_IMAGE asks for an image anyway. Images leave out the
 * free gap, except in the map forks.
 *
 * With -ESTALE a truncate or drop has claimed one of the pages, nothing was logged, and the caller
 * must undo its change to the others. After any other failure the log has failed for good, and the
 * pages are stamped so that they are never written. */
int tp_store_log(tide_store *store, const tide_wal_record *record, tide_buf *const *bufs,
                 tide_lsn *end_lsn);

/* Recovery has brought it up to date, and each checkpoint flushes it. */
struct xact_log *tp_store_xacts(tide_store *store);

/* One layer at a time may run transactions on a store. Claiming gives false if another has. */
bool tp_store_claim_xacts(tide_store *store);
void tp_store_release_xacts(tide_store *store);

#endif
