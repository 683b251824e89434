/* Finding the version of a row that a transaction sees: fetches and scans.
 *
 * Readers set no hint bits, and so dirty no page unless they prune it. pg_xact is in memory, and
 * a page that is all-visible needs no test at all. */
#include "access/xact_log.h"
#include "base/error.h"
#include "base/memory.h"
#include "table/look_ahead.h"
#include "table/prune.h"
#include "table/tables.h"

#include <string.h>

#define ANY_COMMAND       UINT32_MAX
#define PRUNE_BELOW_BYTES (TIDE_PAGE_BYTES / 10)

/* ---- Visibility. Each test gives 1 or 0, or a negative errno. ---- */

static NEVER_INLINE int look_up_commit(tide_txn *txn, uint32_t xid)
{
    if (!tp_txn_began_after(txn, xid))
        return 0;
    int status = tp_xact_log_get(txn->tables->xacts, xid);
    if (status == XACT_COMMITTED)
        txn->last_seen_xid = xid;
    return status < 0 ? status : status == XACT_COMMITTED;
}

static inline int sees_commit_of(tide_txn *txn, uint32_t xid)
{
    return xid == txn->last_seen_xid ? 1 : look_up_commit(txn, xid);
}

/* For a tuple that this transaction made or deleted. */
static inline struct command_pair commands_of(const tide_txn *txn, const struct tuple *tuple)
{
    if ((tuple->shape.flags & TUPLE_COMBO_COMMAND) && tuple->command < txn->pair_count)
        return txn->pairs[tuple->command];
    return (struct command_pair){tuple->command, tuple->command};
}

static inline int sees_insert(tide_txn *txn, uint32_t command, const struct tuple *tuple)
{
    if (tuple->shape.flags & TUPLE_XMIN_COMMITTED) /* So it is frozen. */
        return 1;
    if (UNLIKELY(tuple->xmin == txn->xid))
        return commands_of(txn, tuple).made < command;
    return sees_commit_of(txn, tuple->xmin);
}

static inline int sees_delete(tide_txn *txn, uint32_t command, const struct tuple *tuple)
{
    if (tuple->shape.flags & TUPLE_XMAX_INVALID)
        return 0;
    if (UNLIKELY(tuple->xmax == txn->xid))
        return commands_of(txn, tuple).deleted < command;
    return sees_commit_of(txn, tuple->xmax);
}

static NEVER_INLINE int fail_chain(unsigned root)
{
    return tide_fail(-EBADMSG, "the row at slot %u is damaged", root);
}

/* Follows the chain from a root, which must be a slot of the page. Each version's insert is the
 * delete of the one before, so the first whose delete is unseen is the only candidate. */
static ALWAYS_INLINE int find_version(tide_txn *txn, uint32_t command, const void *page,
                                      unsigned root, struct version *out)
{
    tide_lp lp = *tide_page_lp(page, root);
    bool is_redirect = tide_lp_get_state(lp) == TIDE_LP_REDIRECT;
    if (!is_redirect && tide_lp_get_state(lp) != TIDE_LP_NORMAL)
        return 0;
    unsigned slot = is_redirect ? tide_lp_position(lp) : root;
    struct tuple *tuple = is_redirect ? heap_tuple(page, slot) : heap_lp_tuple(page, lp);
    if (UNLIKELY(!tuple))
        return fail_chain(root);
    if (!is_redirect && (tuple->shape.flags2 & TUPLE2_HEAP_ONLY))
        return 0;

    if (!tide_page_has_flag(page, TIDE_PAGE_ALL_VISIBLE)) {
        int seen = sees_insert(txn, command, tuple);
        if (seen <= 0)
            return seen;
        for (unsigned steps = 0; (seen = sees_delete(txn, command, tuple)) != 0; steps++) {
            if (seen < 0 || !(tuple->shape.flags2 & TUPLE2_HOT_UPDATED))
                return MIN(seen, 0);
            uint32_t updater = tuple->xmax;
            slot = tuple->next.slot;
            tuple = heap_tuple(page, slot);
            if (UNLIKELY(!tuple || tuple->xmin != updater || steps == TIDE_HEAP_MAX_SLOTS))
                return fail_chain(root);
        }
    }
    *out = (struct version){tuple, slot, tide_lp_bytes(*tide_page_lp(page, slot))};
    return LIKELY(tuple->shape.data_offset <= out->bytes) ? 1 : fail_chain(root);
}

/* ---- Getting a page ---- */

static inline bool wants_pruning(const tide_table *table, const void *page, size_t needed_bytes)
{
    uint32_t prune_xid = tide_page_head(page)->prune_xid;
    if (prune_xid == NO_XID || !xid_precedes(prune_xid, table->tables->horizon))
        return false;
    size_t wanted_bytes = MAX(MAX(table_reserve_bytes(table), PRUNE_BELOW_BYTES), needed_bytes);
    return tide_page_has_flag(page, TIDE_PAGE_FULL) ||
           tide_page_heap_free_space(page) < wanted_bytes;
}

static NEVER_INLINE int prune_if_free(tide_table *table, tide_buf *buf, tide_latch latch,
                                      size_t needed_bytes)
{
    int error = tide_buf_relatch(buf, TIDE_LATCH_CLEANUP | TIDE_LATCH_NO_WAIT);
    if (error == -EAGAIN || error == -EDEADLK)
        return tide_buf_relatch(buf, latch);
    if (error || !wants_pruning(table, buf->page, needed_bytes))
        return error;
    struct prune_rules rules = {.horizon = table->tables->horizon, .kind = HEAP2_PRUNE_ON_ACCESS};
    struct prune_result result;
    return tp_prune(&table->relation, buf, &rules, &result);
}

/* Gives -ERANGE for a block past the end, even if vacuum cut it during the wait. */
static inline int get_page(tide_table *table, uint32_t block, tide_latch latch, size_t needed_bytes,
                           tide_buf *buf)
{
    int error = tide_buf_get(table->relation.rel, TIDE_FORK_MAIN, block, latch, buf);
    if (LIKELY(!error) && UNLIKELY(wants_pruning(table, buf->page, needed_bytes)))
        error = prune_if_free(table, buf, latch, needed_bytes);
    if (LIKELY(!error))
        return 0;
    tide_buf_release(buf);
    return tp_space_explain(table, error);
}

/* ---- Fetching ---- */

/* Asks for the places where a new version would go, while the old one is being found. */
static inline void prefetch_room(const char *page, size_t bytes)
{
    const tide_page_header *header = tide_page_head(page);
    prefetch(page + header->lower);
    if (header->lower + bytes <= header->upper) {
        size_t start = (header->upper - bytes) / CACHE_LINE * CACHE_LINE;
        prefetch_range(page + start, header->upper - start);
    }
}

int tp_row_find(tide_txn *txn, tide_table *table, tide_tid tid, tide_latch latch,
                size_t needed_bytes, tide_buf *buf, struct version *out)
{
    int error =
        check_same_store(txn, table) ?: get_page(table, tid.block, latch, needed_bytes, buf);
    if (UNLIKELY(error && error != -ERANGE))
        return error;
    if (!error && needed_bytes > 0)
        prefetch_room(buf->page, needed_bytes);
    int found = 0;
    if (!error && tide_page_has_slot(buf->page, tid.offset))
        found = find_version(txn, ANY_COMMAND, buf->page, tid.offset, out);
    if (LIKELY(found > 0))
        return 0;
    tide_buf_release(buf);
    if (found < 0)
        return tp_fail_at(found, &table->relation, tid.block);
    return tide_fail(-ENOENT, "the transaction sees no row at (%u,%u)", tid.block, tid.offset);
}

int tide_row_fetch(tide_txn *txn, tide_table *table, tide_tid tid, void *buffer, size_t capacity,
                   size_t *bytes)
{
    tide_buf buf;
    struct version version = {0};
    int error = tp_row_find(txn, table, tid, TIDE_LATCH_SHARED, 0, &buf, &version);
    if (!version.tuple || error)
        return error;
    *bytes = version_data_bytes(&version);
    if (*bytes > capacity)
        error = tide_fail(-EMSGSIZE, "the row has %zu bytes, but the buffer only %zu", *bytes,
                          capacity);
    else if (*bytes > 0)
        memcpy(buffer, version_data(&version), *bytes);
    tide_buf_release(&buf);
    return error;
}

/* ---- Scanning ---- */

struct tide_scan {
    tide_txn *txn;
    tide_table *table;
    uint32_t command;
    uint32_t next_block, end_block; /* Rows on later pages are too new to see. */
    const tide_row *next_row, *end_row;
    /* Rows point into the page that `buf` pins, or else into a copy. */
    bool is_in_place;
    tide_buf buf;
    tide_row rows[TIDE_HEAP_MAX_SLOTS];
    _Alignas(CACHE_LINE) uint8_t copy[TIDE_PAGE_BYTES];
};

static int begin_scan(tide_txn *txn, tide_table *table, bool is_in_place, tide_scan **out)
{
    uint32_t nblocks;
    *out = NULL;
    int error = check_same_store(txn, table)
                    ?: tide_rel_nblocks(table->relation.rel, TIDE_FORK_MAIN, &nblocks);
    if (error)
        return error;
    if (txn->command + txn->is_command_used == ANY_COMMAND)
        return tide_fail(-EOVERFLOW,
                         "the transaction has turned from writing to scanning too often");
    tide_scan *scan = tp_allocate_aligned(CACHE_LINE, sizeof *scan);
    if (!scan)
        return -ENOMEM;
    txn->command += txn->is_command_used;
    txn->is_command_used = false;
    NOTE_OPEN(scan);
    scan->txn = txn;
    scan->table = table;
    scan->command = txn->command;
    scan->next_block = 0;
    scan->end_block = nblocks;
    scan->next_row = scan->end_row = scan->rows;
    scan->is_in_place = is_in_place;
    scan->buf.page = NULL;
    *out = scan;
    return 0;
}

int tide_scan_begin(tide_txn *txn, tide_table *table, tide_scan **out)
{
    return begin_scan(txn, table, false, out);
}

int tide_scan_begin_in_place(tide_txn *txn, tide_table *table, tide_scan **out)
{
    return begin_scan(txn, table, true, out);
}

/* This runs under the latch, since only that keeps vacuum from letting pg_xact forget the ids.
 * Returns how many rows there are, or an error. */
static int list_rows(tide_scan *scan, const void *page, uint32_t block)
{
    unsigned slot_count = tide_page_slot_count(page);
    if (slot_count > TIDE_HEAP_MAX_SLOTS)
        return tp_fail_at(fail_chain(slot_count), &scan->table->relation, block);
    tide_txn *txn = scan->txn;
    uint32_t command = scan->command;
    bool will_copy = !scan->is_in_place;
    tide_row *row = scan->rows;
    const char *next_page = look_ahead(scan->table->relation.rel, page, block + 1);
    for (unsigned slot = 1; slot <= slot_count; slot++) {
        look_ahead_to_row(next_page, *tide_page_lp(page, slot), will_copy);
        struct version version = {0};
        int found = find_version(txn, command, page, slot, &version);
        if (UNLIKELY(found < 0))
            return tp_fail_at(found, &scan->table->relation, block);
        if (version.tuple)
            *row++ = (tide_row){
                version_data(&version), version_data_bytes(&version), {block, (uint16_t)slot}};
    }
    return (int)(row - scan->rows);
}

/* Lists the next block's rows, and returns as list_rows() does. */
static int read_page(tide_scan *scan)
{
    tide_buf *buf = &scan->buf;
    int error = get_page(scan->table, scan->next_block, TIDE_LATCH_SHARED, 0, buf);
    if (error)
        return error;
    const void *page =
        scan->is_in_place ? buf->page : memcpy(scan->copy, buf->page, TIDE_PAGE_BYTES);
    int count = list_rows(scan, page, buf->block);
    /* A row's bytes never change, and move only under the cleanup latch. */
    if (count > 0 && scan->is_in_place && !(error = tide_buf_relatch(buf, TIDE_LATCH_PIN)))
        return count;
    tide_buf_release(buf);
    return error ?: count;
}

static NEVER_INLINE int next_page_with_rows(tide_scan *scan, const tide_row **row)
{
    *row = NULL;
    tide_buf_release(&scan->buf);
    for (; scan->next_row == scan->end_row; scan->next_block++) {
        if (scan->next_block == scan->end_block)
            return 0;
        int count = read_page(scan);
        if (count < 0)
            return count == -ERANGE ? 0 : count;
        scan->next_row = scan->rows;
        scan->end_row = scan->rows + count;
    }
    *row = scan->next_row++;
    return 0;
}

int tide_scan_next(tide_scan *scan, const tide_row **row)
{
    ASSERT_OPEN(scan);
    ASSERT_OPEN(scan->txn);
    ASSERT_OPEN(scan->table);
    if (UNLIKELY(scan->next_row == scan->end_row))
        return next_page_with_rows(scan, row);
    *row = scan->next_row++;
    return 0;
}

void tide_scan_end(tide_scan *scan)
{
    ASSERT_OPEN(scan);
    if (!scan)
        return;
    tide_buf_release(&scan->buf);
    NOTE_CLOSED(scan);
    free(scan);
}
