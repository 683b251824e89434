/* The state behind table.h's handles.
 *
 * Locks are taken in this order: catalog_lock, txn_lock, heap pages (a second one only if it comes
 * later, or without waiting), a table's growth_lock, map and catalog pages. */
#ifndef TIDEPOOL_TABLE_TABLES_H
#define TIDEPOOL_TABLE_TABLES_H

#include "access/heap_format.h"
#include "base/error.h"
#include "base/wait.h"
#include "table/edit.h"

#include <sys/queue.h>
#include <tidepool/table.h>

struct tide_tables {
    tide_store *store;
    struct xact_log *xacts;
    tide_rel *catalog;
    uint32_t max_xid_age;

    struct lock catalog_lock; /* Guards the next five. */
    void *tree;               /* Of tide_table, for tsearch(). */
    size_t table_count;
    LIST_HEAD(, tide_table) dropped; /* Those that are still open. */
    uint32_t first_free_page;        /* No catalog page before it has room. */
    tide_tid stale_entry;            /* One that could not be removed, if its offset is not 0. */

    /* No table's frozen_xid is older. It lags, and is refreshed under catalog_lock. */
    _Atomic uint32_t oldest_xid;

    _Alignas(CACHE_LINE) struct lock txn_lock; /* Guards the rest. */
    _Atomic uint32_t horizon;                  /* May be read without it: it only advances. */
    uint32_t next_xid;
    uint32_t reserved_xid; /* The catalog says that no id from this one on has been used. */
    uint32_t open_count;
    TAILQ_HEAD(, tide_txn) open; /* Oldest first, so with ascending `xmin`. */
    uint32_t *running;           /* The ids of open transactions, oldest first. */
    size_t running_count, running_capacity;
};

#define INSERT_LANES 16

struct tide_table {
    struct relation relation; /* Its `rel` is open while `handles` is not 0. */
    tide_tables *tables;
    uint32_t fillfactor;
    _Atomic uint32_t frozen_xid; /* Set under catalog_lock. */
    atomic_flag is_in_vacuum;

    /* Guarded by catalog_lock. */
    tide_tid catalog_entry;
    size_t handles;
    bool is_dropped;
    LIST_ENTRY(tide_table) dropped_link;

    _Atomic uint32_t insert_blocks[INSERT_LANES]; /* Hints. Threads keep apart by lane. */
    /* Blocks that vacuum may be about to cut, where no row may go: first << 32 | end. */
    _Atomic uint64_t fence;

    struct lock growth_lock;         /* Held to extend or truncate. */
    uint32_t next_spare, spares_end; /* Blocks added and not yet handed out. Guarded by it. */
};

/* The part of a page that inserts leave free. */
static inline size_t table_reserve_bytes(const tide_table *table)
{
    return TIDE_PAGE_BYTES * (100 - table->fillfactor) / 100;
}

/* When one transaction has both made and deleted a version, its header has room only for the
 * index of a pair like this. */
struct command_pair {
    uint32_t made, deleted;
};

struct tide_txn {
    tide_tables *tables;
    TAILQ_ENTRY(tide_txn) link; /* Guarded by txn_lock. */
    uint32_t xid;               /* NO_XID until it writes. */
    bool must_abort;

    /* Changes carry the current command. Each scan starts a new one, and sees only earlier ones. */
    uint32_t command;
    bool is_command_used;
    struct command_pair *pairs;
    size_t pair_count, pair_capacity;

    /* The snapshot: ids before xmin had ended, and so had those before xmax that are not listed. */
    uint32_t xmin, xmax;
    uint32_t last_seen_xid; /* The latest one found to be visible. */
    size_t running_count;
    uint32_t running[];
};

static inline int check_same_store(const tide_txn *txn, const tide_table *table)
{
    ASSERT_OPEN(txn);
    ASSERT_OPEN(table);
    if (LIKELY(txn->tables == table->tables))
        return 0;
    return tide_fail(-EINVAL, "the transaction and the table belong to different stores");
}

/* ---- catalog.c ---- */

/* Opens or makes the catalog, and loads the tables and next_xid. */
int tp_catalog_open(tide_tables *tables, uint32_t first_xid);
void tp_catalog_close(tide_tables *tables);

/* Notes that no id from `xid` on has been used. */
int tp_catalog_set_reserved_xid(tide_tables *tables, uint32_t xid);

/* Records a vacuum's result, and trims pg_xact if that allows it. */
int tp_catalog_set_frozen_xid(tide_table *table, uint32_t xid);

/* Brings oldest_xid up to date. `stats` gets the facts about tables, and may be NULL. */
void tp_catalog_find_oldest(tide_tables *tables, tide_tables_stats *stats);

/* ---- txn.c ---- */

int tp_txn_assign_xid(tide_txn *txn);

/* Call this before latching any page for a write. */
static inline int txn_prepare_write(tide_txn *txn)
{
    txn->is_command_used = true;
    return LIKELY(txn->xid != NO_XID) ? 0 : tp_txn_assign_xid(txn);
}

/* Whether the snapshot was taken after that transaction had ended. */
bool tp_txn_began_after(const tide_txn *txn, uint32_t xid);

/* Makes the page of pg_xact that holds `xid`. */
int tp_xacts_start_page(tide_tables *tables, uint32_t xid);

/* Forgets the outcomes of transactions before `xid`, a file at a time. */
int tp_xacts_trim(tide_tables *tables, uint32_t xid);

/* ---- read.c ---- */

struct version {
    struct tuple *tuple;
    unsigned slot;
    size_t bytes; /* With its header. */
};

static inline const uint8_t *version_data(const struct version *version)
{
    return (const uint8_t *)version->tuple + version->tuple->shape.data_offset;
}

static inline size_t version_data_bytes(const struct version *version)
{
    return version->bytes - version->tuple->shape.data_offset;
}

/* Latches a row's page at least in that mode, prunes it if it is short of space or lacks
 * `needed_bytes`, and finds the version that the transaction sees. On failure nothing is held. */
int tp_row_find(tide_txn *txn, tide_table *table, tide_tid tid, tide_latch latch,
                size_t needed_bytes, tide_buf *buf, struct version *out);

/* ---- space.c ---- */

/* The longest tuple that fits. */
static inline size_t heap_page_room(const void *page)
{
    return tide_page_is_new(page) ? MAX_TUPLE_BYTES : tide_page_heap_free_space(page);
}

/* Latches a page that can take a tuple and keep the table's reserve. It may be new. A bulk insert
 * says in `coming_bytes` how much it has left. `held` is NULL, or a page that the caller has
 * latched, and which will not do. */
int tp_space_find(tide_table *table, size_t tuple_bytes, size_t coming_bytes, const tide_buf *held,
                  tide_buf *out);

/* A page that vacuum has cut can fail with -ESTALE, as one of a dropped table does. This turns
 * the first case into -ERANGE, and passes other errors through. */
int tp_space_explain(tide_table *table, int error);

/* Cuts empty pages from the end, unless the table grows meanwhile. */
int tp_space_truncate(tide_table *table, tide_vacuum_run *run, uint32_t *pages_cut);

#endif
