/* Page changes against PostgreSQL's own redo, beyond what replay's tests compare: states that a
 * later record overwrites, the free space map, and records that are damaged. */
#include "access/actions.h"
#include "access/maps.h"
#include "bench/replay/compare.h"
#include "bench/replay/crash_case.h"
#include "tests/support/harness.h"
#include "wal/pg_control.h"

#include <sys/mman.h>
#include <tidepool/replay.h>
#include <unistd.h>

static const char *const workloads[] = {"heap", "btree"};

struct crash {
    struct pg_cluster *cluster;
    struct pg_control control;
};

/* Without page images, every record is redone from its own data. */
static struct crash crash_workload(const char *name)
{
    scratch_parent_option = scratch_path("");
    char *script = read_file(source_path(format_text("tests/replay/workloads/%s.sql", name)), NULL);
    struct crash_recipe recipe = {
        .postgres = pg_find(postgres_bindir()),
        .script = script,
        .is_stale = true,
        .settings = WORDS("full_page_writes=off", "max_prepared_transactions=2"),
    };
    struct crash crash = {.cluster = make_crash_case(&recipe, scratch_file("crashed"))};
    free(script);
    tide_io *io;
    EXPECT_OK(tide_io_open(TIDE_IO_PLAIN, &io));
    EXPECT_OK(tp_pg_control_read(io, crash.cluster->dir, &crash.control));
    tide_io_close(io);
    return crash;
}

static tide_wal_reader *read_from_checkpoint(const struct crash *crash)
{
    tide_wal_reader_options options = TIDE_WAL_READER_OPTIONS_INIT;
    options.start_lsn = crash->control.checkpoint.redo_lsn;
    tide_wal_reader *reader;
    EXPECT_OK(
        tide_wal_reader_open(format_text("%s/pg_wal", crash->cluster->dir), &options, &reader));
    return reader;
}

static const tide_wal_record *next_record(tide_wal_reader *reader)
{
    const tide_wal_record *record;
    EXPECT_OK(tide_wal_read(reader, &record));
    return record;
}

static tide_pool *open_cluster(const char *dir)
{
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.owner = TIDE_OWNER_POSTGRES;
    options.no_sync = true;
    tide_pool *pool;
    EXPECT_OK(tide_pool_open(dir, &options, &pool));
    return pool;
}

/* ---- Recovering part of the log ---- */

struct map_comparison {
    tide_pool *pools[2];
    uint64_t blocks_with_room;
};

static int compare_free_space(void *argument, tide_relid id)
{
    struct map_comparison *comparison = argument;
    tide_rel *theirs, *ours;
    uint32_t nblocks;
    EXPECT_OK(tide_rel_open(comparison->pools[0], id, &theirs));
    EXPECT_OK(tide_rel_open(comparison->pools[1], id, &ours));
    EXPECT_OK(tide_rel_nblocks(theirs, TIDE_FORK_MAIN, &nblocks));
    for (uint32_t block = 0; block < nblocks + 20; block++) {
        unsigned expected, actual;
        EXPECT_OK(tp_fsm_get(theirs, block, &expected));
        EXPECT_OK(tp_fsm_get(ours, block, &actual));
        if (actual != expected)
            FAIL("block %u of %u has %u free, not %u", block, id.number, actual, expected);
        comparison->blocks_with_room += actual > 0;
    }
    tide_rel_close(theirs);
    tide_rel_close(ours);
    return 0;
}

static void compare_recoveries(const struct crash *crash, tide_lsn end_lsn)
{
    struct pg_cluster *theirs = pg_copy(crash->cluster, scratch_file("theirs"));
    uint32_t segment_bytes = crash->control.wal_segment_bytes;
    char path[PATH_MAX];
    EXPECT_OK(tp_wal_segment_path(path, format_text("%s/pg_wal", theirs->dir), 1,
                                  end_lsn / segment_bytes, segment_bytes));
    EXPECT(truncate(path, (off_t)(end_lsn % segment_bytes)) == 0);
    EXPECT(truncate(path, segment_bytes) == 0);

    tide_replay_options options = TIDE_REPLAY_OPTIONS_INIT;
    tide_pool_options pool = TIDE_POOL_OPTIONS_INIT;
    pool.no_sync = true;
    options.pool = &pool;
    options.output = scratch_file("ours");
    tide_replay_report *report;
    EXPECT_OK(tide_replay(theirs->dir, &options, &report));
    EXPECT_EQUAL(report->end.end_lsn, end_lsn);
    tide_replay_report_free(report);
    (void)recover_with_postgres(theirs, false);
    const char *difference = compare_clusters(theirs->dir, options.output, SAME_BYTES).difference;
    if (difference)
        FAIL("up to " TIDE_LSN_FORMAT ": %s", TIDE_LSN_ARGS(end_lsn), difference);

    struct map_comparison maps = {{open_cluster(theirs->dir), open_cluster(options.output)}, 0};
    EXPECT_OK(tide_pool_list_relations(maps.pools[0], compare_free_space, &maps));
    EXPECT(maps.blocks_with_room > 0);
    EXPECT_OK(tide_pool_abandon(maps.pools[0]));
    EXPECT_OK(tide_pool_abandon(maps.pools[1]));
    remove_tree(theirs->dir);
    remove_tree(options.output);
}

/* No crash between statements shows what these leave. */
static bool is_fleeting(const tide_wal_record *record)
{
    if (record->manager == TIDE_WAL_BTREE)
        return record->info == BTREE_MARK_HALF_DEAD ||
               (record->info == BTREE_UNLINK && record->block_count == 4);
    return record->manager == TIDE_WAL_HEAP2 && record->info == HEAP2_PRUNE_VACUUM_SCAN &&
           record->block_count == 1 && (record->data[1] & PRUNE_HAS_DEAD);
}

/* TIDEPOOL_CUTS=N cuts the log after the first N records of every shape, not just the fleeting. */
POSTGRES_TEST_ROUNDS(redo_matches_postgres_part_way_and_in_the_free_space_map, LENGTH_OF(workloads))
{
    struct crash crash = crash_workload(workloads[test_round]);
    const char *cuts = getenv("TIDEPOOL_CUTS");
    static unsigned long counts[TIDE_WAL_BTREE + 1][16][6];
    tide_wal_reader *reader = read_from_checkpoint(&crash);
    tide_lsn last_lsn = 0;
    unsigned cut_count = 0;
    for (const tide_wal_record *record; (record = next_record(reader));) {
        if (record->manager < TIDE_WAL_HEAP2 || record->manager > TIDE_WAL_BTREE)
            continue;
        last_lsn = record->end_lsn;
        unsigned long *count = &counts[record->manager][record->info >> 4][record->block_count];
        if (cuts ? *count < strtoul(cuts, NULL, 10) : *count == 0 && is_fleeting(record)) {
            compare_recoveries(&crash, record->end_lsn);
            ++*count;
            cut_count++;
        }
    }
    tide_wal_reader_close(reader);
    EXPECT(cut_count >= (test_round == 0 ? 1 : 3));
    compare_recoveries(&crash, last_lsn);
}

/* ---- Damage ---- */

#define FENCED_BYTES 65536

/* Memory with a fault on either side. */
static uint8_t *map_fenced(size_t bytes)
{
    uint8_t *memory =
        mmap(NULL, bytes + 2 * FENCED_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED);
    EXPECT(mprotect(memory + FENCED_BYTES, bytes, PROT_READ | PROT_WRITE) == 0);
    return memory + FENCED_BYTES;
}

struct vandal {
    struct random random;
    uint8_t *page, *main, *data;
    uint64_t refused, accepted;
};

static void scribble(struct random *random, uint8_t *bytes, size_t count)
{
    for (unsigned left = count > 0 ? 1 + random_below(random, 3) : 0; left > 0; left--) {
        uint32_t reach = (uint32_t)(random_below(random, 2) ? MIN(count, 32) : count);
        uint8_t *byte = &bytes[random_below(random, reach)];
        *byte = (uint8_t)(random_below(random, 2) ? random_next(random)
                                                  : *byte ^ 1U << random_below(random, 8));
    }
}

static uint8_t *copy_to_fence(uint8_t *area, const uint8_t *bytes, size_t count)
{
    uint8_t *copy = area + FENCED_BYTES - count;
    return count > 0 ? memcpy(copy, bytes, count) : copy;
}

/* Damages the record or the page, and applies the one to the other. */
static void try_damaged(struct vandal *vandal, const tide_wal_record *sound, unsigned index,
                        const void *sound_page)
{
    struct random *random = &vandal->random;
    tide_wal_record record = *sound;
    tide_wal_block blocks[TIDE_WAL_MAX_BLOCKS];
    record.blocks = memcpy(blocks, sound->blocks, sound->block_count * sizeof *blocks);
    tide_wal_block *block = &blocks[index];
    unsigned target = random_below(random, 8);
    if (target == 0)
        record.data_bytes = random_below(random, record.data_bytes + 1);
    if (target == 1)
        block->data_bytes = (uint16_t)random_below(random, block->data_bytes + 1U);
    if (target == 2)
        record.info = (uint8_t)(random_below(random, 16) << 4);
    uint8_t *main = copy_to_fence(vandal->main, record.data, record.data_bytes);
    uint8_t *data = copy_to_fence(vandal->data, block->data, block->data_bytes);
    record.data = main;
    block->data = data;
    memcpy(vandal->page, sound_page, TIDE_PAGE_BYTES);
    if (target == 3)
        scribble(random, main, record.data_bytes);
    if (target == 4 || target == 5)
        scribble(random, data, block->data_bytes);
    for (unsigned i = 0; target >= 6 && i < 10; i++)
        scribble(random, vandal->page + (i > 0 ? TIDE_PAGE_HEADER_BYTES : 0),
                 target == 6 ? tide_page_head(sound_page)->lower % 4096 : 8000);

    struct page_change changes[MAX_PAGE_CHANGES];
    tide_relid ids[MAX_PAGE_CHANGES];
    int count = tp_record_split(&record, changes, ids);
    if (count <= (int)index)
        return;
    int error = tp_change_apply(&changes[index], vandal->page, &(struct apply_options){0});
    vandal->refused += error != 0;
    vandal->accepted += error == 0;
    EXPECT(error == 0 || error == -EBADMSG);
    if (error && target < 6 && changes[index].need != NEEDS_NOTHING &&
        memcmp(vandal->page, sound_page, TIDE_PAGE_BYTES) != 0)
        FAIL("action %u changed the page and failed: %s", changes[index].action, tide_last_error());
}

/* Before 18.6, a heap record did not name the map page whose bits it cleared. */
static void check_implied_form(const tide_wal_record *named, const struct page_change *change,
                               const void *before, const void *after, uint8_t *page)
{
    tide_wal_record record = *named;
    while (record.blocks[record.block_count - 1].page.fork == TIDE_FORK_VM)
        record.block_count--;
    struct page_change changes[MAX_PAGE_CHANGES];
    tide_relid ids[MAX_PAGE_CHANGES];
    EXPECT_EQUAL(tp_record_split(&record, changes, ids), record.block_count + 1);
    const struct page_change *implied = &changes[record.block_count];
    EXPECT(implied->fork == TIDE_FORK_VM && implied->block == change->block);
    memcpy(page, before, TIDE_PAGE_BYTES);
    tide_page_set_lsn(page, UINT64_MAX);
    int free_bytes;
    EXPECT_EQUAL(tp_change_redo(implied, page, &(struct apply_options){0}, &free_bytes), 1);
    EXPECT(tide_page_lsn(page) == UINT64_MAX);
    EXPECT(memcmp(page + 8, (const uint8_t *)after + 8, TIDE_PAGE_BYTES - 8) == 0);
}

static void redo_with_damage(struct vandal *vandal, tide_pool *pool, const tide_wal_record *record)
{
    static unsigned seen[256];
    static _Alignas(8) uint8_t before[TIDE_PAGE_BYTES];
    struct page_change changes[MAX_PAGE_CHANGES];
    tide_relid ids[MAX_PAGE_CHANGES];
    int count = tp_record_split(record, changes, ids);
    for (int i = 0; i < count; i++) {
        const struct page_change *change = &changes[i];
        tide_rel *rel;
        tide_buf buf;
        EXPECT_OK(tide_rel_ensure(pool, ids[i], change->fork, &rel));
        EXPECT_OK(tp_map_page_get(rel, change->fork, change->block, &buf));
        bool is_named = i < record->block_count;
        /* Rare actions get as many trials as common ones. */
        unsigned trials = is_named ? 1000 / ++seen[change->action] : 0;
        while (trials-- > 0)
            try_damaged(vandal, record, (unsigned)i, buf.page);
        memcpy(before, buf.page, sizeof before);
        int free_bytes;
        int result = tp_change_redo(change, buf.page, &(struct apply_options){0}, &free_bytes);
        EXPECT(result >= 0);
        if (change->action == ACTION_VM_CLEAR && is_named && result == 1)
            check_implied_form(record, change, before, buf.page, vandal->page);
        tide_buf_mark_dirty(&buf);
        tide_buf_release(&buf);
        tide_rel_close(rel);
    }
}

POSTGRES_TEST_ROUNDS(damaged_records_and_pages_stay_within_their_memory, LENGTH_OF(workloads))
{
    struct crash crash = crash_workload(workloads[test_round]);
    struct vandal vandal = {
        .random = random_stream(0),
        .page = map_fenced(TIDE_PAGE_BYTES),
        .main = map_fenced(FENCED_BYTES),
        .data = map_fenced(FENCED_BYTES),
    };
    tide_wal_reader *reader = read_from_checkpoint(&crash);
    tide_pool *pool = open_cluster(crash.cluster->dir);
    for (const tide_wal_record *record; (record = next_record(reader));)
        redo_with_damage(&vandal, pool, record);
    EXPECT(vandal.refused > 5000 && vandal.accepted > 5000);
    EXPECT_OK(tide_pool_abandon(pool));
    tide_wal_reader_close(reader);
}
