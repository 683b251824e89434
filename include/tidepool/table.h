/* Tables of opaque rows on a store, in PostgreSQL 18's heap format, with transactions and vacuum.
 *
 * A transaction sees the rows that were committed when it began, and its own changes: snapshot
 * isolation. Nothing waits for a row. Of two transactions that change one, the second gets an
 * error. An update or delete leaves the old version for those who still see it. Pruning takes its
 * space back as pages are used, and vacuum, which you must run, takes back the rest.
 *
 * Indexes are yours. Put a row's TID in them before its transaction ends, check what they give you
 * with tide_row_fetch(), and name them all to vacuum, which tells them what to forget.
 *
 * Every call is thread-safe, except that closing something must be its last use, and that one
 * thread at a time may use a transaction and its scans. No page stays held between calls, unless
 * you ask for a scan in place. Besides the errors named here, a call can fail as the pool and the
 * log do. */
#ifndef TIDEPOOL_TABLE_H
#define TIDEPOOL_TABLE_H

#include <tidepool/store.h>
#include <tidepool/tids.h>

TIDE_BEGIN_API

typedef struct tide_tables tide_tables;
typedef struct tide_table tide_table;
typedef struct tide_txn tide_txn;
typedef struct tide_scan tide_scan;
typedef struct tide_vacuum_run tide_vacuum_run;

/* ---- A store's tables ---- */

/* The relation global/1 lists the tables, and the transaction ids in use. Leave it alone. */
#define TIDE_CATALOG_NUMBER 1U

#define TIDE_MAX_XID_AGE 2144483647U /* Three million short of 2^31. */

typedef struct {
    size_t size; /* Of this struct; TIDE_TABLES_OPTIONS_INIT sets it. */
    /* Each transaction that writes takes a 32-bit id, and ids wrap. Writes are refused while a
     * table may hold an id this far behind. From 1 to TIDE_MAX_XID_AGE. */
    uint32_t max_xid_age;
    uint32_t first_xid; /* Where ids start in a store that has never had tables. At least 3. */
} tide_tables_options;

/* clang-format off */
#define TIDE_TABLES_OPTIONS_INIT {sizeof(tide_tables_options), TIDE_MAX_XID_AGE, 3}
/* clang-format on */

/* NULL options mean the defaults. Transactions that a crash cut short count as aborted.
 * Fails with -EBUSY (they are already open) or -ENOTSUP (another format version). */
int tide_tables_open(tide_store *store, const tide_tables_options *options, tide_tables **out);

/* Call this before closing or abandoning the store. It frees any table handles still open.
 * NULL is allowed. Fails only with -EBUSY, while a transaction is open. */
int tide_tables_close(tide_tables *tables);

typedef struct {
    uint32_t next_xid;
    uint32_t horizon_xid; /* Every transaction, open or to come, agrees on all ids before this. */
    uint32_t xids_left;   /* Until writes are refused. */
    uint32_t open_transactions;
    uint64_t table_count;
    tide_relid oldest_table; /* The one to vacuum to gain ids, if there is any table. */
    uint32_t spare_[7];
} tide_tables_stats;

void tide_tables_get_stats(tide_tables *tables, tide_tables_stats *out);

/* ---- Tables ---- */

/* A table is a relation: change and drop it only through these calls. Creating and dropping belong
 * to no transaction, and are durable on return. Each create or open pairs with one close. */

typedef struct {
    size_t size; /* Of this struct; TIDE_TABLE_OPTIONS_INIT sets it. */
    /* Inserts fill this percent of a page, from 10 to 100. The rest is for its rows' updates. */
    uint32_t fillfactor;
} tide_table_options;

/* clang-format off */
#define TIDE_TABLE_OPTIONS_INIT {sizeof(tide_table_options), 100}
/* clang-format on */

/* NULL options mean the defaults. Fails with -EEXIST if any relation has that id. */
int tide_table_create(tide_tables *tables, tide_relid id, const tide_table_options *options,
                      tide_table **out);
/* Fails with -ENOENT. */
int tide_table_open(tide_tables *tables, tide_relid id, tide_table **out);
/* NULL is allowed. */
void tide_table_close(tide_table *table);
/* Calls on the table then give -ESTALE. The handle must still be closed. */
int tide_table_drop(tide_table *table);

typedef struct {
    tide_relid id;
    uint32_t fillfactor;
    uint32_t frozen_xid; /* No row depends on an id before this one. */
    uint32_t spare_[3];
} tide_table_info;

void tide_table_get_info(tide_table *table, tide_table_info *out);

/* For its size, or to read its pages. It is valid while the table is open. */
tide_rel *tide_table_rel(tide_table *table);

/* Visits the tables that there were when the call began, in order of id. The visitor may make any
 * call. A nonzero result ends the walk and is returned from it. */
int tide_tables_list(tide_tables *tables, int (*visit)(void *argument, const tide_table_info *info),
                     void *argument);

/* ---- Transactions ---- */

/* Takes the snapshot. Each begin pairs with one commit or abort. While it is open, no version that
 * it could see is cleaned up. */
int tide_txn_begin(tide_tables *tables, tide_txn **out);

/* Makes the changes durable, then visible, and ends the transaction whatever happens. `flags` may
 * have TIDE_COMMIT_NO_WAIT. Fails with -ECANCELED (it was aborted, since a bulk insert stopped
 * half-way) or with the log's error, after which only recovery can tell whether it committed. */
int tide_txn_commit(tide_txn *txn, unsigned flags);

/* NULL is allowed. */
void tide_txn_abort(tide_txn *txn);

/* ---- Rows ---- */

#define TIDE_MAX_ROW_BYTES 8136U

/* A row's address. Once the row is gone or has moved, vacuum may give it to another. */
typedef struct {
    uint32_t block;
    uint16_t offset; /* From 1. */
} tide_tid;

typedef struct {
    const void *data;
    size_t bytes;
    tide_tid tid;
} tide_row;

/* A write that fails changes nothing, and the transaction can go on. Its errors are
 *   -EMSGSIZE   the row is longer than TIDE_MAX_ROW_BYTES;
 *   -ENOENT     the transaction sees no row at that TID;
 *   -EAGAIN     a conflict: another has changed the row, and is open or committed after this one
 *               began. Abort, and try again in a new transaction;
 *   -EOVERFLOW  transaction ids would wrap. Vacuum tide_tables_stats.oldest_table. */

/* `tid` may be NULL. */
int tide_row_insert(tide_txn *txn, tide_table *table, const void *data, size_t bytes,
                    tide_tid *tid);

/* Inserts rows with one log record for each page, and sets their TIDs. If the pool or the log fails
 * once some are in, the transaction can only abort. */
int tide_row_insert_many(tide_txn *txn, tide_table *table, tide_row *rows, size_t count);

/* No indexed column changed. If its page has room, the row then keeps its TID (a HOT update). */
#define TIDE_UPDATE_SAME_KEYS 1U

/* Replaces a row. If *tid changes, add the new one to every index, and leave the old to vacuum. */
int tide_row_update(tide_txn *txn, tide_table *table, tide_tid *tid, const void *data, size_t bytes,
                    unsigned flags);

int tide_row_delete(tide_txn *txn, tide_table *table, tide_tid tid);

/* Copies the row out, and sets *bytes to its length. Fails with -ENOENT, or with -EMSGSIZE if that
 * length is more than `capacity`. */
int tide_row_fetch(tide_txn *txn, tide_table *table, tide_tid tid, void *buffer, size_t capacity,
                   size_t *bytes);

/* A scan gives the rows in TID order, as the transaction saw them when the scan began, so it does
 * not meet the changes that you make meanwhile. Keep the transaction and the table open. */
int tide_scan_begin(tide_txn *txn, tide_table *table, tide_scan **out);

/* The same scan with no copying, which is much faster for wide rows. It keeps the current row's
 * page pinned between calls. That page is not pruned meanwhile, and a vacuum that must freeze it
 * waits, so do not vacuum the table from the thread that scans it. */
int tide_scan_begin_in_place(tide_txn *txn, tide_table *table, tide_scan **out);

/* Gives the next row, which is valid until the next call, or NULL at the end. */
int tide_scan_next(tide_scan *scan, const tide_row **row);

/* NULL is allowed. */
void tide_scan_end(tide_scan *scan);

/* ---- Vacuum ---- */

typedef struct {
    /* Removes each entry whose TID is in `dead`. Log that in the table's store, or else make it
     * durable before returning. A failure stops vacuum, with none of those TIDs freed. */
    int (*remove)(void *context, const tide_tids *dead, tide_vacuum_run *run);
    void *context;
} tide_index;

/* For an index's long pass: reports progress, and gives -ECANCELED if vacuum should stop. */
int tide_vacuum_poll(tide_vacuum_run *run);

typedef enum {
    TIDE_VACUUM_PRUNING, /* These three repeat each time that the dead TIDs fill their budget. */
    TIDE_VACUUM_INDEXES,
    TIDE_VACUUM_FREEING,
    TIDE_VACUUM_TRUNCATING,
    TIDE_VACUUM_DONE,
} tide_vacuum_phase;

typedef struct {
    tide_vacuum_phase phase;
    uint32_t pages; /* In the table when vacuum began. Each is scanned or skipped. */
    uint32_t pages_scanned;
    uint32_t pages_skipped;
    uint32_t pages_pinned; /* Skipped because someone else kept them pinned. */
    uint32_t pages_truncated;
    uint32_t index_passes;
    uint32_t frozen_xid; /* The table's, now. */
    uint64_t versions_removed;
    uint64_t versions_frozen;
    uint64_t rows_live;          /* These two count only the pages scanned. */
    uint64_t versions_lingering; /* Deleted or replaced, but an open transaction may see them. */
    uint64_t tids_freed;
    uint64_t spare_[4];
} tide_vacuum_stats;

typedef struct {
    size_t size;               /* Of this struct; TIDE_VACUUM_OPTIONS_INIT sets it. */
    const tide_index *indexes; /* All of the table's. With none, TIDs are freed at once. */
    size_t index_count;
    size_t budget_bytes; /* For dead TIDs. Any is enough; less means more passes. */
    /* A page's rows are frozen, and no longer depend on their ids, once one is this old. */
    uint32_t freeze_min_age;
    /* Once the table's frozen_xid is this old, vacuum skips only frozen pages and waits for pinned
     * ones, so that it can advance. 0 in both freezes all that it can. The two ages are capped at a
     * quarter and a half of max_xid_age. */
    uint32_t freeze_table_age;
    bool no_truncate;
    /* Called often, with no page held. Returning false cancels. May be NULL. */
    bool (*progress)(void *context, const tide_vacuum_stats *stats);
    void *progress_context;
} tide_vacuum_options;

/* clang-format off */
#define TIDE_VACUUM_OPTIONS_INIT                                                                   \
    {sizeof(tide_vacuum_options), NULL, 0, 64U << 20, 50000000, 150000000, false, NULL, NULL}
/* clang-format on */

/* Removes the versions that no transaction can see, frees their TIDs, freezes old rows, updates the
 * maps and cuts empty pages from the end, beside other transactions. NULL options mean the
 * defaults, and `stats` may be NULL. What was done before a failure stays done, and the next vacuum
 * does the rest: -ECANCELED, -EBUSY (the table is being vacuumed), or an index's error. */
int tide_vacuum(tide_table *table, const tide_vacuum_options *options, tide_vacuum_stats *stats);

/* An index in PostgreSQL's B-tree format, as the context of tide_pg_btree_remove(). */
typedef struct {
    tide_store *store; /* The one that logs `rel`'s changes, or NULL if none does. */
    tide_rel *rel;
    uint64_t tids_removed; /* Each pass adds to it. */
} tide_pg_btree;

/* A tide_index's remove(). It takes TIDs from every leaf, posting lists included, and leaves
 * emptied leaves in the tree. No page may split meanwhile. `run` may be NULL. */
int tide_pg_btree_remove(void *context, const tide_tids *dead, tide_vacuum_run *run);

TIDE_END_API

#endif
