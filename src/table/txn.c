/* Transactions: their snapshots, their ids and their outcomes. */
#include "access/xact_log.h"
#include "base/error.h"
#include "base/memory.h"
#include "store/log.h"
#include "table/tables.h"
#include "wal/format.h"

#include <string.h>

static int log_without_pages(tide_tables *tables, unsigned manager, unsigned info, uint32_t xid,
                             const void *data, size_t bytes, tide_lsn *lsn)
{
    tide_wal_record record = {
        .data = data,
        .data_bytes = (uint32_t)bytes,
        .xid = xid,
        .manager = (uint8_t)manager,
        .info = (uint8_t)info,
    };
    return tp_store_log(tables->store, &record, NULL, lsn);
}

/* ---- pg_xact's extent ---- */

int tp_xacts_start_page(tide_tables *tables, uint32_t xid)
{
    uint64_t page = xid / XACTS_PER_PAGE;
    tide_lsn lsn;
    tp_xact_log_begin_change(tables->xacts);
    int error =
        log_without_pages(tables, TIDE_WAL_CLOG, CLOG_ZERO_PAGE, 0, &page, sizeof page, &lsn)
            ?: tp_xact_log_zero_page(tables->xacts, page);
    tp_xact_log_end_change(tables->xacts);
    return error;
}

int tp_xacts_trim(tide_tables *tables, uint32_t xid)
{
    struct {
        uint64_t page;
        uint32_t xid, database;
    } record = {xid / XACTS_PER_PAGE, xid, 0};
    tide_lsn lsn;
    /* The freezing that made these outcomes needless must be durable before they go. */
    return log_without_pages(tables, TIDE_WAL_CLOG, CLOG_TRUNCATE, 0, &record, sizeof record, &lsn)
               ?: tide_store_flush(tables->store, lsn)
               ?: tp_xact_log_truncate(tables->xacts, record.page);
}

/* ---- Snapshots ---- */

int tide_txn_begin(tide_tables *tables, tide_txn **out)
{
    ASSERT_OPEN(tables);
    lock_acquire(&tables->txn_lock);
    size_t count = tables->running_count;
    tide_txn *txn = malloc(sizeof *txn + count * sizeof *txn->running);
    if (txn) {
        NOTE_OPEN(txn);
        *txn = (tide_txn){
            .tables = tables,
            .xmin = count > 0 ? tables->running[0] : tables->next_xid,
            .xmax = tables->next_xid,
            .last_seen_xid = FROZEN_XID,
            .running_count = count,
        };
        if (count > 0)
            memcpy(txn->running, tables->running, count * sizeof *txn->running);
        TAILQ_INSERT_TAIL(&tables->open, txn, link);
        tables->open_count++;
    }
    lock_release(&tables->txn_lock);
    *out = txn;
    return txn ? 0 : tide_fail(-ENOMEM, "out of memory for a transaction");
}

static int compare_xids(const void *left, const void *right)
{
    return (int32_t)(*(const uint32_t *)left - *(const uint32_t *)right);
}

bool tp_txn_began_after(const tide_txn *txn, uint32_t xid)
{
    return xid_precedes(xid, txn->xmin) ||
           (xid_precedes(xid, txn->xmax) &&
            !bsearch(&xid, txn->running, txn->running_count, sizeof xid, compare_xids));
}

/* ---- Ids ---- */

/* Takes the rest of a page of pg_xact at once. The record precedes any that uses those ids, so
 * after a crash none is given out twice. */
static int reserve_xids(tide_tables *tables)
{
    uint32_t page_start = tables->next_xid / XACTS_PER_PAGE * XACTS_PER_PAGE;
    uint32_t end = xid_round_up(page_start + XACTS_PER_PAGE);
    int error = 0;
    if (tables->next_xid == xid_round_up(page_start))
        error = tp_xacts_start_page(tables, tables->next_xid);
    if (!error)
        error = tp_catalog_set_reserved_xid(tables, end);
    if (!error)
        tables->reserved_xid = end;
    return error;
}

/* Gives 1, setting no error, if the oldest id seems too far behind. */
static int take_xid(tide_txn *txn)
{
    tide_tables *tables = txn->tables;
    if (UNLIKELY(tables->next_xid - tables->oldest_xid >= tables->max_xid_age))
        return 1;
    uint32_t *running = tp_grow(tables->running, &tables->running_capacity,
                                tables->running_count + 1, sizeof *running);
    if (!running)
        return -ENOMEM;
    tables->running = running;
    int error = UNLIKELY(tables->next_xid == tables->reserved_xid) ? reserve_xids(tables) : 0;
    if (error)
        return error;
    txn->xid = tables->next_xid;
    running[tables->running_count++] = txn->xid;
    tables->next_xid = xid_round_up(txn->xid + 1);
    return 0;
}

static int try_to_assign(tide_txn *txn)
{
    lock_acquire(&txn->tables->txn_lock);
    int result = take_xid(txn);
    lock_release(&txn->tables->txn_lock);
    return result;
}

int tp_txn_assign_xid(tide_txn *txn)
{
    int result = try_to_assign(txn);
    if (result <= 0)
        return result;
    tide_tables_stats stats = {0};
    tp_catalog_find_oldest(txn->tables, &stats);
    result = try_to_assign(txn);
    if (result <= 0)
        return result;
    return tide_fail(-EOVERFLOW,
                     "writes are refused, since transaction ids would wrap: end any old "
                     "transaction, then vacuum table " RELID_FORMAT,
                     RELID_ARGS(stats.oldest_table));
}

/* ---- Ending ---- */

static int record_outcome(tide_txn *txn, enum xact_status status, tide_lsn *lsn)
{
    int64_t microseconds = wal_time_now();
    unsigned info = status == XACT_COMMITTED ? TRANSACTION_COMMIT : TRANSACTION_ABORT;

    struct xact_log *xacts = txn->tables->xacts;
    tp_xact_log_begin_change(xacts);
    int error = log_without_pages(txn->tables, TIDE_WAL_TRANSACTION, info, txn->xid, &microseconds,
                                  sizeof microseconds, lsn)
                    ?: tp_xact_log_set(xacts, txn->xid, status);
    tp_xact_log_end_change(xacts);
    return error;
}

/* From here on, new snapshots go by pg_xact, where anything but a commit reads as an abort. */
static void leave(tide_txn *txn)
{
    tide_tables *tables = txn->tables;
    lock_acquire(&tables->txn_lock);
    if (txn->xid != NO_XID) {
        uint32_t *own =
            bsearch(&txn->xid, tables->running, tables->running_count, sizeof *own, compare_xids);
        const uint32_t *last = tables->running + --tables->running_count;
        for (; own && own < last; own++)
            own[0] = own[1];
    }
    TAILQ_REMOVE(&tables->open, txn, link);
    tables->open_count--;
    const tide_txn *oldest = TAILQ_FIRST(&tables->open);
    atomic_store_explicit(&tables->horizon, oldest ? oldest->xmin : tables->next_xid,
                          memory_order_release);
    lock_release(&tables->txn_lock);
    NOTE_CLOSED(txn);
    free(txn->pairs);
    free(txn);
}

int tide_txn_commit(tide_txn *txn, unsigned flags)
{
    ASSERT_OPEN(txn);
    if (txn->must_abort || (flags & ~TIDE_COMMIT_NO_WAIT)) {
        bool has_failed = txn->must_abort;
        tide_txn_abort(txn);
        if (has_failed)
            return tide_fail(-ECANCELED, "the transaction was aborted: a bulk insert had failed");
        return tide_fail(-EINVAL, "the transaction was aborted: flags %#x are unknown", flags);
    }
    int error = 0;
    if (txn->xid != NO_XID) {
        tide_lsn lsn;
        error = record_outcome(txn, XACT_COMMITTED, &lsn);
        if (!error && !(flags & TIDE_COMMIT_NO_WAIT))
            error = tide_store_flush(txn->tables->store, lsn);
        /* The log has failed, so this stays in memory: it hides rows that may not last. */
        if (error)
            (void)tp_xact_log_set(txn->tables->xacts, txn->xid, XACT_IN_PROGRESS);
    }
    leave(txn);
    return error;
}

void tide_txn_abort(tide_txn *txn)
{
    ASSERT_OPEN(txn);
    if (!txn)
        return;
    tide_lsn lsn;
    if (txn->xid != NO_XID)
        (void)record_outcome(txn, XACT_ABORTED, &lsn);
    leave(txn);
}
