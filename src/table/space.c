/* A table's space: finding a page with room, growing, and giving back an empty tail. */
#include "access/maps.h"
#include "table/tables.h"
#include "wal/format.h"

/* A row too long to leave the reserve takes any page that has this much, rather than a new one. */
#define NEARLY_EMPTY_BYTES (MAX_TUPLE_BYTES - TIDE_HEAP_MAX_SLOTS / 8 * sizeof(tide_lp))
#define MAX_GROWTH_BLOCKS  128U
#define POLL_BLOCKS        256U

int tp_space_explain(tide_table *table, int error)
{
    uint32_t nblocks;
    if (error != -ESTALE)
        return error;
    return tide_rel_nblocks(table->relation.rel, TIDE_FORK_MAIN, &nblocks) ?: -ERANGE;
}

/* ---- Finding room ---- */

static _Atomic uint32_t *lane_of_this_thread(tide_table *table)
{
    static _Atomic unsigned threads_seen;
    static _Thread_local unsigned number;
    if (UNLIKELY(number == 0))
        number = ++threads_seen;
    return &table->insert_blocks[number % INSERT_LANES];
}

enum trial {
    ACCEPTED,
    TOO_FULL, /* And the map now knows. */
    UNAVAILABLE,
};

/* Vacuum fences a page before it latches it to see that it is empty, and lifts the fence after the
 * cut. So whoever holds the latch later sees either the fence or a page that is not current. */
static inline bool is_being_cut(const tide_table *table, const tide_buf *buf)
{
    uint64_t fence = table->fence;
    return (buf->block >= fence >> 32 && buf->block < (uint32_t)fence) || !tide_buf_is_current(buf);
}

/* Returns an enum trial, or an error. The page stays latched only if it is ACCEPTED. */
static inline int try_page(tide_table *table, uint32_t block, size_t needed_bytes,
                           const tide_buf *held, tide_buf *out)
{
    const tide_buf *buf = held;
    if (!held || block != held->block) {
        tide_latch wait = held && block < held->block ? TIDE_LATCH_NO_WAIT : 0;
        int error = tide_buf_get(table->relation.rel, TIDE_FORK_MAIN, block,
                                 TIDE_LATCH_EXCLUSIVE | wait, out);
        if (UNLIKELY(error)) {
            error = tp_space_explain(table, error);
            return error == -ERANGE || error == -EAGAIN ? UNAVAILABLE : error;
        }
        buf = out;
    }
    size_t room = heap_page_room(buf->page);
    bool fits = room >= needed_bytes;
    if (LIKELY(fits && buf == out && !is_being_cut(table, buf)))
        return ACCEPTED;
    tide_buf_release(out);
    return fits ? UNAVAILABLE : tp_fsm_set(table->relation.rel, block, (unsigned)room) ?: TOO_FULL;
}

/* Each extension costs a record and a system call, so a larger table or load takes larger steps. */
static int take_spare(tide_table *table, size_t coming_bytes, uint32_t *block)
{
    int error = 0;
    lock_acquire(&table->growth_lock);
    if (table->next_spare == table->spares_end) {
        uint32_t nblocks = 0;
        error = tide_rel_nblocks(table->relation.rel, TIDE_FORK_MAIN, &nblocks);
        size_t wanted = MIN(MAX(nblocks / 16, coming_bytes / TIDE_PAGE_BYTES), MAX_GROWTH_BLOCKS);
        uint32_t step = (uint32_t)MAX(MIN(wanted, TIDE_MAX_BLOCKS - nblocks), 1);
        if (!error)
            error = tide_rel_extend(table->relation.rel, TIDE_FORK_MAIN, step, &nblocks);
        if (!error) {
            table->next_spare = nblocks;
            table->spares_end = nblocks + step;
        }
    }
    if (!error)
        *block = table->next_spare++;
    lock_release(&table->growth_lock);
    return error;
}

/* Tries the pages that the map offers, then the last, then new ones. */
static NEVER_INLINE int search(tide_table *table, size_t needed_bytes, size_t coming_bytes,
                               const tide_buf *held, bool is_first_insert, tide_buf *out)
{
    uint32_t block;
    int result = TOO_FULL;
    for (unsigned refusals = 0; result > ACCEPTED && refusals < 3;) {
        int error = tp_fsm_search(table->relation.rel, (unsigned)needed_bytes, &block);
        if (error)
            return error;
        if (block == NO_BLOCK)
            break;
        result = try_page(table, block, needed_bytes, held, out);
        refusals += result == UNAVAILABLE;
    }
    /* A table that gets one row each time it is opened should not get a page for each. */
    if (result > ACCEPTED && is_first_insert &&
        tide_rel_nblocks(table->relation.rel, TIDE_FORK_MAIN, &block) == 0 && block > 0)
        result = try_page(table, block - 1, needed_bytes, held, out);
    while (result > ACCEPTED)
        result = take_spare(table, coming_bytes, &block)
                     ?: try_page(table, block, needed_bytes, held, out);
    return result;
}

int tp_space_find(tide_table *table, size_t tuple_bytes, size_t coming_bytes, const tide_buf *held,
                  tide_buf *out)
{
    size_t bytes = TIDE_PAGE_ALIGN(tuple_bytes);
    size_t needed_bytes = MIN(bytes + table_reserve_bytes(table), MAX(bytes, NEARLY_EMPTY_BYTES));
    _Atomic uint32_t *lane = lane_of_this_thread(table);
    uint32_t block = atomic_load_explicit(lane, memory_order_relaxed);
    out->page = NULL;
    int result = block == NO_BLOCK ? UNAVAILABLE : try_page(table, block, needed_bytes, held, out);
    if (LIKELY(result == ACCEPTED))
        return 0;
    /* Start again if vacuum cut a page of the map from under us. */
    while (result > ACCEPTED || tp_space_explain(table, result) == -ERANGE)
        result = search(table, needed_bytes, coming_bytes, held, block == NO_BLOCK, out);
    if (result == ACCEPTED)
        atomic_store_explicit(lane, out->block, memory_order_relaxed);
    return result;
}

/* ---- Truncating ---- */

/* 1 or 0, or an error. */
static int is_empty(tide_rel *rel, uint32_t block)
{
    tide_buf buf;
    int error = tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf);
    if (error)
        return error;
    unsigned slot = tide_page_slot_count(buf.page);
    while (slot > 0 && *tide_page_lp(buf.page, slot) == 0)
        slot--;
    tide_buf_release(&buf);
    return slot == 0;
}

/* Redo of a cut knows nothing of maps, so the map page that loses its last bits is logged whole. */
static int log_map_tail(const struct relation *relation, uint32_t nblocks)
{
    uint32_t map_blocks;
    int error = tide_rel_nblocks(relation->rel, TIDE_FORK_VM, &map_blocks);
    if (error || nblocks % VM_HEAP_BLOCKS_PER_PAGE == 0 || vm_block_of(nblocks) >= map_blocks)
        return error;
    tide_buf buf;
    error = tp_map_page_get(relation->rel, TIDE_FORK_VM, vm_block_of(nblocks), &buf);
    if (error)
        return error;
    struct edit edit;
    edit_start(&edit, relation, TIDE_WAL_XLOG, XLOG_FPI, NO_XID, NULL, 0);
    edit_add(&edit, 0, TIDE_FORK_VM, &buf, NULL, 0)->flags = TIDE_BLOCK_APPLY_IMAGE;
    error = tp_edit_log(&edit);
    tide_buf_release(&buf);
    return error;
}

static int cut(tide_table *table, uint32_t nblocks)
{
    tide_tail tails[3];
    int count = tp_maps_prepare_truncate(table->relation.rel, nblocks,
                                         TRUNCATE_HEAP | TRUNCATE_VM | TRUNCATE_FSM, tails);
    if (count < 0)
        return count;
    table->next_spare = table->spares_end = 0;
    return log_map_tail(&table->relation, nblocks) ?: tide_rel_truncate(tails, (size_t)count);
}

int tp_space_truncate(tide_table *table, tide_vacuum_run *run, uint32_t *pages_cut)
{
    tide_rel *rel = table->relation.rel;
    uint32_t end = 0;
    int result = tide_rel_nblocks(rel, TIDE_FORK_MAIN, &end);
    uint32_t kept = end;
    for (; result >= 0 && kept > 0; kept--) {
        table->fence = (uint64_t)(kept - 1) << 32 | end;
        result = (kept % POLL_BLOCKS == 0 ? tide_vacuum_poll(run) : 0) ?: is_empty(rel, kept - 1);
        if (result == 0)
            break;
    }
    int error = MIN(result, 0);
    if (!error && kept < end) {
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it misses the cast. */
        table->fence = (uint64_t)kept << 32 | end;
        uint32_t nblocks;
        lock_acquire(&table->growth_lock);
        error = tide_rel_nblocks(rel, TIDE_FORK_MAIN, &nblocks);
        if (!error && nblocks == end) {
            error = cut(table, kept);
            *pages_cut = error ? 0 : end - kept;
        }
        lock_release(&table->growth_lock);
    }
    table->fence = 0;
    return error;
}
