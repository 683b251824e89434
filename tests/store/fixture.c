#include "tests/store/fixture.h"

#include "storage/file.h"
#include "wal/segments.h"

void add_item(void *page, const void *item, size_t bytes)
{
    if (tide_page_is_new(page) || tide_page_free_space(page, 1) < TIDE_PAGE_ALIGN(bytes))
        EXPECT_OK(tide_page_init(page, 0));
    EXPECT_OK(tide_page_add(page, TIDE_ANY_SLOT, item, bytes, 0, NULL));
}

static int apply_item(void *context, const tide_wal_record *record, const tide_wal_block *block,
                      void *page)
{
    struct fixture *fixture = context;
    if (!block)
        fixture->pageless_records_replayed++;
    else if (record->info == INFO_FAILS_ON_SECOND && block->id == 1)
        return tide_fail(-EDOM, "it refuses");
    else
        add_item(page, record->data, record->data_bytes);
    return 0;
}

void fixture_on_disk(struct fixture *fixture, const char *dir)
{
    *fixture = (struct fixture){.dir = dir,
                                .type = {ITEM_MANAGER, fixture, apply_item},
                                .pool = TIDE_POOL_OPTIONS_INIT,
                                .options = TIDE_STORE_OPTIONS_INIT,
                                .standby = TIDE_STANDBY_OPTIONS_INIT};
    fixture->pool.frames = 64;
    fixture->pool.segment_blocks = 8;
    fixture->pool.no_background_writer = true;
    fixture->options.pool = &fixture->pool;
    fixture->options.record_types = &fixture->type;
    fixture->options.record_type_count = 1;
    fixture->options.checkpoint_log_bytes = 0;
    fixture->options.checkpoint_interval_ms = 0;
    fixture->options.flush_interval_ms = 0;
    fixture->options.log_segment_bytes = SEGMENT_BYTES;
    fixture->options.recovery_threads = 1;
    fixture->standby.store = &fixture->options;
    fixture->standby.recheck_interval_ms = 0;
}

void fixture_simulate(struct fixture *fixture)
{
    fixture_on_disk(fixture, "/db");
    fixture->disk = sim_disk_create();
    fixture->pool.io = sim_disk_io(fixture->disk);
}

void fixture_end(struct fixture *fixture)
{
    fixture_abandon(fixture);
    if (!fixture->disk)
        return;
    EXPECT_EQUAL(sim_disk_usage(fixture->disk).open_files, 0);
    sim_disk_destroy(fixture->disk);
}

int fixture_try_open(struct fixture *fixture)
{
    fixture->pageless_records_replayed = 0;
    return tide_store_open(fixture->dir, &fixture->options, &fixture->store);
}

void fixture_open(struct fixture *fixture)
{
    EXPECT_OK(fixture_try_open(fixture));
}

void fixture_close(struct fixture *fixture)
{
    EXPECT_OK(tide_store_close(fixture->store));
    fixture->store = NULL;
}

void fixture_abandon(struct fixture *fixture)
{
    EXPECT_OK(tide_store_abandon(fixture->store));
    fixture->store = NULL;
}

void fixture_crash_and_open(struct fixture *fixture)
{
    sim_disk_cut_power(fixture->disk);
    fixture_abandon(fixture);
    sim_disk_restart(fixture->disk, SIM_LOSE_ALL);
    fixture_open(fixture);
}

tide_store_stats stats_of(tide_store *store)
{
    tide_store_stats stats;
    tide_store_get_stats(store, &stats);
    return stats;
}

void checkpoint(tide_store *store)
{
    EXPECT_OK(tide_pool_checkpoint(tide_store_pool(store)));
}

/* ---- Counters ---- */

tide_rel *make_counters(tide_store *store, uint32_t number, uint32_t blocks)
{
    tide_rel *rel;
    EXPECT_OK(tide_rel_create(tide_store_pool(store), RELID(number), &rel));
    EXPECT_OK(tide_rel_extend_to(rel, TIDE_FORK_MAIN, blocks));
    return rel;
}

tide_rel *open_rel(tide_store *store, uint32_t number)
{
    tide_rel *rel;
    EXPECT_OK(tide_rel_open(tide_store_pool(store), RELID(number), &rel));
    return rel;
}

int64_t *counter_in(void *page)
{
    if (tide_page_is_new(page))
        EXPECT_OK(tide_page_init(page, sizeof(int64_t)));
    return tide_page_special(page, sizeof(int64_t));
}

int64_t read_counter(tide_rel *rel, uint32_t block)
{
    tide_buf buf;
    EXPECT_OK(tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf));
    int64_t value = tide_page_is_new(buf.page) ? 0 : *counter_in(buf.page);
    tide_buf_release(&buf);
    return value;
}

int add_to_counter(tide_store *store, tide_rel *rel, uint32_t block, int64_t amount, unsigned flags)
{
    tide_change *change;
    void *page;
    EXPECT_OK(tide_change_begin(store, &change));
    int error = tide_change_get(change, rel, TIDE_FORK_MAIN, block, &page);
    if (error) {
        tide_change_abandon(change);
        return error;
    }
    *counter_in(page) += amount;
    return tide_change_commit(change, flags, NULL);
}

/* ---- The log ---- */

int log_filler(tide_store *store, size_t bytes)
{
    static char filler[TIDE_MAX_RECORD_DATA];
    int error = 0;
    for (size_t taken; bytes && !error; bytes -= taken) {
        taken = MIN(bytes, sizeof filler);
        error = tide_store_append(store, ITEM_MANAGER, 0, filler, taken, TIDE_COMMIT_NO_WAIT, NULL);
    }
    return error;
}

const char *segment_path(const char *wal_dir, tide_lsn lsn)
{
    static char path[PATH_MAX];
    EXPECT_OK(tp_wal_segment_path(path, wal_dir, 1, lsn / SEGMENT_BYTES, SEGMENT_BYTES));
    return path;
}

unsigned count_segments(const tide_io *io, const char *wal_dir)
{
    struct wal_folder folder = {.io = io, .segment_bytes = SEGMENT_BYTES};
    struct wal_segment_list list;
    EXPECT_OK(tp_path(folder.path, "%s", wal_dir));
    EXPECT_OK(tp_wal_list_segments(&folder, &list));
    free(list.items);
    return (unsigned)list.count;
}

size_t read_bytes(struct sim_disk *disk, const char *path, void *out, size_t bytes, uint64_t offset)
{
    const tide_io *io = sim_disk_backdoor(disk);
    int file = tp_file_open(io, path, O_RDONLY);
    EXPECT_OK(MIN(file, 0));
    int64_t count = tp_file_read(io, file, path, out, bytes, offset);
    EXPECT_OK(MIN(count, 0));
    io->close(io->context, file);
    return (size_t)count;
}

void write_bytes(struct sim_disk *disk, const char *path, const void *data, size_t bytes,
                 uint64_t offset)
{
    const tide_io *io = sim_disk_backdoor(disk);
    int file = tp_file_open(io, path, O_WRONLY | O_CREAT);
    EXPECT_OK(MIN(file, 0));
    EXPECT_OK(tp_file_write(io, file, path, data, bytes, offset));
    EXPECT_OK(tp_file_sync(io, file, path));
    io->close(io->context, file);
}

void flip_bit(struct sim_disk *disk, const char *path, uint64_t offset)
{
    uint8_t byte = 0;
    EXPECT_EQUAL(read_bytes(disk, path, &byte, 1, offset), 1);
    byte ^= 0x10;
    write_bytes(disk, path, &byte, 1, offset);
}
