/* Vacuum prunes pages until their dead TIDs fill the budget, has the indexes forget those TIDs,
 * frees their slots, and goes on from where it stopped. */
#include "table/vacuum.h"

#include "access/maps.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "table/look_ahead.h"
#include "table/prune.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#define BATCH_BLOCKS 32U /* Read together, between reports of progress. */

/* A page's cleanup latch is tried at once so many times, and then after sleeps. */
#define QUICK_TRIES 8
#define SLOW_TRIES  20
#define SLEEP_NS    500000

struct tide_vacuum_run {
    const struct relation *relation;
    tide_vacuum_options options;
    tide_vacuum_stats *stats;
    struct prune_rules rules;
    bool is_thorough;    /* It passes over no page that is not frozen. */
    uint32_t oldest_xid; /* Left in the table; NO_XID if that is unknown. */

    tide_tids *dead;
    /* For each block in `dead`: its LSN after pruning, with prune_result.visibility in the low
     * bits. If the LSN is the same when the slots are freed, no tuple need be judged again. */
    uint64_t *notes;
    size_t note_count, note_capacity;
};

int tide_vacuum_poll(tide_vacuum_run *run)
{
    if (!run || !run->options.progress ||
        run->options.progress(run->options.progress_context, run->stats))
        return 0;
    return tide_fail(-ECANCELED, "vacuum was cancelled");
}

static int enter_phase(tide_vacuum_run *run, tide_vacuum_phase phase)
{
    run->stats->phase = phase;
    return tide_vacuum_poll(run);
}

static uint64_t note_of(const void *page, unsigned visibility)
{
    return tide_page_lsn(page) << 2 | visibility;
}

/* ---- The maps ---- */

static int mark_visible(tide_vacuum_run *run, tide_buf *buf, unsigned bits)
{
    tide_buf map;
    int error = tp_map_page_get(run->relation->rel, TIDE_FORK_VM, vm_block_of(buf->block), &map);
    if (error)
        return error;
    if ((bits & ~vm_bits(map.page, buf->block)) ||
        !tide_page_has_flag(buf->page, TIDE_PAGE_ALL_VISIBLE)) {
        struct visible_record record = {xid_round_down(run->rules.horizon - 1), (uint8_t)bits};
        struct edit edit;
        edit_start(&edit, run->relation, TIDE_WAL_HEAP2, HEAP2_VISIBLE, NO_XID, &record,
                   sizeof record);
        (void)edit_add(&edit, 0, TIDE_FORK_VM, &map, NULL, 0);
        (void)edit_add(&edit, 1, TIDE_FORK_MAIN, buf, NULL, 0);
        error = tp_edit_finish(&edit);
    }
    tide_buf_release(&map);
    return error;
}

/* Tells both maps about a page that vacuum is done with. */
static int update_maps(tide_vacuum_run *run, tide_buf *buf, unsigned visibility)
{
    return (visibility ? mark_visible(run, buf, visibility) : 0)
               ?: tp_fsm_set(run->relation->rel, buf->block, (unsigned)heap_page_room(buf->page));
}

/* ---- Freeing slots ---- */

static int free_slots(tide_vacuum_run *run, const tide_tids_walk *walk, uint64_t note)
{
    tide_buf buf;
    int error =
        tide_buf_get(run->relation->rel, TIDE_FORK_MAIN, walk->block, TIDE_LATCH_EXCLUSIVE, &buf);
    if (error)
        return error;
    bool is_unchanged = note_of(buf.page, note & VM_ALL_BITS) == note;

    uint16_t data[1 + TIDE_HEAP_MAX_SLOTS];
    data[0] = (uint16_t)walk->count;
    memcpy(&data[1], walk->offsets, walk->count * sizeof *data);
    struct prune_record record = {.flags = PRUNE_HAS_UNUSED};
    struct edit edit;
    edit_start(&edit, run->relation, TIDE_WAL_HEAP2, HEAP2_PRUNE_VACUUM_CLEANUP, NO_XID, &record,
               offsetof(struct prune_record, newest_xid));
    (void)edit_add(&edit, 0, TIDE_FORK_MAIN, &buf, data, (1 + walk->count) * sizeof *data);
    error = tp_edit_finish(&edit) ?: update_maps(run, &buf, is_unchanged ? note & VM_ALL_BITS : 0);
    tide_buf_release(&buf);
    if (!error)
        run->stats->tids_freed += walk->count;
    return error;
}

static int free_all_slots(tide_vacuum_run *run)
{
    tide_tids_walk walk = TIDE_TIDS_WALK_INIT;
    int error = 0;
    for (size_t i = 0; !error && tide_tids_next(run->dead, &walk); i++)
        error = (i % BATCH_BLOCKS == 0 ? enter_phase(run, TIDE_VACUUM_FREEING) : 0)
                    ?: free_slots(run, &walk, run->notes[i]);
    return error;
}

static int clean_indexes(tide_vacuum_run *run)
{
    /* An index outside the log must not forget a row whose delete a crash could take back. */
    tide_store *store = run->relation->store;
    int error = store ? tide_store_flush(store, TIDE_LSN_ALL) : 0;
    for (size_t i = 0; !error && i < run->options.index_count; i++) {
        const tide_index *index = &run->options.indexes[i];
        error = enter_phase(run, TIDE_VACUUM_INDEXES);
        if (error)
            break;
        tp_clear_error();
        error = index->remove(index->context, run->dead, run);
        if (error)
            error = tp_fail_within(error < 0 ? error : -EIO, "cannot vacuum index %zu", i);
    }
    return error;
}

static int release_dead_tids(tide_vacuum_run *run)
{
    if (run->note_count == 0)
        return 0;
    run->stats->index_passes++;
    int error = clean_indexes(run) ?: free_all_slots(run) ?: tp_fsm_summarize(run->relation->rel);
    tide_tids_reset(run->dead);
    run->note_count = 0;
    return error;
}

/* ---- Pruning ---- */

static int collect_dead_tids(tide_vacuum_run *run, uint32_t block,
                             const struct prune_result *result, uint64_t note)
{
    size_t used_bytes = tide_tids_bytes(run->dead) + (run->note_count + 1) * sizeof note;
    int error = run->note_count > 0 && used_bytes > run->options.budget_bytes
                    ? -ENOSPC
                    : tide_tids_add(run->dead, block, result->dead_slots, result->dead_count);
    if (error == -ENOSPC) {
        error = release_dead_tids(run) ?: enter_phase(run, TIDE_VACUUM_PRUNING);
        if (!error)
            error = tide_tids_add(run->dead, block, result->dead_slots, result->dead_count);
    }
    if (error)
        return error;
    uint64_t *notes = tp_grow(run->notes, &run->note_capacity, run->note_count + 1, sizeof note);
    if (!notes)
        return -ENOMEM;
    run->notes = notes;
    notes[run->note_count++] = note;
    return 0;
}

/* Never waits for the latch itself, so that it can be cancelled. -EAGAIN: it gave up. */
static int get_for_cleanup(tide_vacuum_run *run, uint32_t block, tide_buf *buf)
{
    for (unsigned tries = 0;; tries++) {
        int error = tide_buf_get(run->relation->rel, TIDE_FORK_MAIN, block,
                                 TIDE_LATCH_CLEANUP | TIDE_LATCH_NO_WAIT, buf);
        if (error != -EAGAIN || (!run->is_thorough && tries == QUICK_TRIES + SLOW_TRIES))
            return error;
        if (tries < QUICK_TRIES) {
            (void)sched_yield();
            continue;
        }
        (void)nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
        error = tide_vacuum_poll(run);
        if (error)
            return error;
    }
}

static void count_page(tide_vacuum_run *run, const struct prune_result *result)
{
    run->stats->versions_removed += result->removed;
    run->stats->versions_frozen += result->frozen;
    run->stats->rows_live += result->live;
    run->stats->versions_lingering += result->lingering;
    if (result->oldest_xid == NO_XID ||
        (run->oldest_xid != NO_XID && xid_precedes(result->oldest_xid, run->oldest_xid)))
        run->oldest_xid = result->oldest_xid;
}

static void prefetch_next_page(const tide_vacuum_run *run, const tide_buf *buf, uint32_t next_block)
{
    const char *next_page = look_ahead(run->relation->rel, buf->page, next_block);
    for (unsigned slot = 1; slot <= tide_page_slot_count(buf->page); slot++)
        look_ahead_to_row(next_page, *tide_page_lp(buf->page, slot), false);
}

static int prune_page(tide_vacuum_run *run, uint32_t block, uint32_t next_block)
{
    tide_buf buf;
    int error = get_for_cleanup(run, block, &buf);
    if (error == -EAGAIN) {
        run->stats->pages_skipped++;
        run->stats->pages_pinned++;
        run->oldest_xid = NO_XID;
        return 0;
    }
    if (error)
        return error;

    struct prune_result result;
    result.dead_count = result.visibility = 0;
    if (!tide_page_is_new(buf.page)) {
        prefetch_next_page(run, &buf, next_block);
        error = tp_prune(run->relation, &buf, &run->rules, &result);
        if (!error)
            count_page(run, &result);
    }
    if (!error && result.dead_count == 0)
        error = update_maps(run, &buf, result.visibility);
    uint64_t note = note_of(buf.page, result.visibility);
    tide_buf_release(&buf);
    run->stats->pages_scanned++;
    return error || result.dead_count == 0 ? error : collect_dead_tids(run, block, &result, note);
}

/* Lists the next blocks that the visibility map does not excuse, and moves *next past them.
 * A change that it misses is by a transaction newer than the horizon. */
static int choose_blocks(tide_vacuum_run *run, uint32_t *next, uint32_t blocks[BATCH_BLOCKS])
{
    tide_buf map;
    int error = tp_map_page_get(run->relation->rel, TIDE_FORK_VM, vm_block_of(*next), &map);
    if (error)
        return error;
    unsigned count = 0;
    for (; count < BATCH_BLOCKS && *next < run->stats->pages && vm_block_of(*next) == map.block;
         ++*next) {
        unsigned bits = vm_bits(map.page, *next);
        if (bits != VM_ALL_BITS && (bits != VM_ALL_VISIBLE || run->is_thorough)) {
            blocks[count++] = *next;
            continue;
        }
        run->stats->pages_skipped++;
        if (bits != VM_ALL_BITS)
            run->oldest_xid = NO_XID;
    }
    tide_buf_release(&map);
    return (int)count;
}

static int prune_table(tide_vacuum_run *run)
{
    int error = 0;
    for (uint32_t next = 0; !error && next < run->stats->pages;) {
        uint32_t blocks[BATCH_BLOCKS] = {0};
        int count = enter_phase(run, TIDE_VACUUM_PRUNING) ?: choose_blocks(run, &next, blocks);
        if (count < 0)
            return count;
        tide_buf_preload(run->relation->rel, TIDE_FORK_MAIN, blocks, (size_t)count);
        for (int i = 0; !error && i < count; i++)
            error = prune_page(run, blocks[i], i + 1 < count ? blocks[i + 1] : next);
    }
    return error;
}

/* ---- The whole ---- */

static int run_phases(tide_vacuum_run *run, tide_table *table)
{
    tide_vacuum_stats *stats = run->stats;
    int error = tide_rel_nblocks(run->relation->rel, TIDE_FORK_MAIN, &stats->pages);
    if (!error && !run->rules.has_no_index)
        error = tide_tids_create(run->options.budget_bytes, &run->dead);
    if (!error)
        error = prune_table(run) ?: release_dead_tids(run);
    if (!error && !run->options.no_truncate)
        error = enter_phase(run, TIDE_VACUUM_TRUNCATING)
                    ?: tp_space_truncate(table, run, &stats->pages_truncated);
    return error ?: tp_fsm_summarize(run->relation->rel);
}

int tp_vacuum(tide_table *table, uint32_t horizon, uint32_t max_xid_age,
              const tide_vacuum_options *options, tide_vacuum_stats *stats)
{
    *stats = (tide_vacuum_stats){.frozen_xid = table->frozen_xid};
    tide_vacuum_run run = {
        .relation = &table->relation,
        .options = TIDE_VACUUM_OPTIONS_INIT,
        .stats = stats,
        .oldest_xid = horizon,
    };
    int error =
        tp_read_options(&run.options, sizeof run.options, options, "TIDE_VACUUM_OPTIONS_INIT");
    for (size_t i = 0; !error && i < run.options.index_count; i++) {
        if (!run.options.indexes || !run.options.indexes[i].remove)
            error = tide_fail(-EINVAL, "index %zu has no remove() function", i);
    }
    if (error)
        return error;
    uint32_t table_age = MIN(run.options.freeze_table_age, max_xid_age / 2);
    run.is_thorough = horizon - stats->frozen_xid >= table_age;
    run.rules = (struct prune_rules){
        .horizon = horizon,
        .kind = HEAP2_PRUNE_VACUUM_SCAN,
        .has_no_index = run.options.index_count == 0,
        .freeze_min_age = MIN(run.options.freeze_min_age, max_xid_age / 4),
    };
    error = run_phases(&run, table);
    tide_tids_destroy(run.dead);
    free(run.notes);
    if (error)
        return error;
    if (run.oldest_xid != NO_XID && xid_precedes(stats->frozen_xid, run.oldest_xid))
        stats->frozen_xid = run.oldest_xid;
    stats->phase = TIDE_VACUUM_DONE;
    return 0;
}

int tide_vacuum(tide_table *table, const tide_vacuum_options *options, tide_vacuum_stats *stats)
{
    ASSERT_OPEN(table);
    tide_vacuum_stats unwanted;
    stats = stats ?: &unwanted;
    if (atomic_flag_test_and_set(&table->is_in_vacuum)) {
        *stats = (tide_vacuum_stats){.frozen_xid = table->frozen_xid};
        return tide_fail(-EBUSY, "table " RELID_FORMAT " is already being vacuumed",
                         RELID_ARGS(table->relation.id));
    }
    tide_tables *tables = table->tables;
    int error = tp_vacuum(table, tables->horizon, tables->max_xid_age, options, stats)
                    ?: tp_catalog_set_frozen_xid(table, stats->frozen_xid);
    stats->frozen_xid = table->frozen_xid;
    atomic_flag_clear(&table->is_in_vacuum);
    return error;
}
