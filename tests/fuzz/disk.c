#include "tests/fuzz/disk.h"

#include "storage/file.h"

#include <libgen.h>

#define SYSTEM_ID    42
#define DISK_CHANGES 2000 /* Calls that it takes before it is full. */

struct sim_disk *small_disk(void)
{
    struct sim_disk *disk = sim_disk_create();
    SIM_RULE(disk, .calls = SIM_CREATE | SIM_WRITE | SIM_ALLOCATE, .skip = DISK_CHANGES,
             .is_lasting = true, .error = -ENOSPC);
    return disk;
}

int put_file(struct sim_disk *disk, const char *path, const void *data, size_t bytes)
{
    const tide_io *io = sim_disk_backdoor(disk);
    char folder[PATH_MAX];
    return tp_path(folder, "%s", path)
               ?: tp_directory_make(io, dirname(folder), false)
               ?: tp_file_replace(io, path, data, bytes, false);
}

tide_pool_options small_pool(struct sim_disk *disk)
{
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.frames = 64;
    options.io = sim_disk_io(disk);
    options.overcommit = options.no_background_writer = true;
    return options;
}

bool open_store(struct sim_disk *disk, tide_store **out)
{
    tide_pool_options pool = small_pool(disk);
    tide_store_options options = TIDE_STORE_OPTIONS_INIT;
    options.pool = &pool;
    options.checkpoint_log_bytes = options.checkpoint_interval_ms = options.flush_interval_ms = 0;
    options.log_segment_bytes = sim_disk_file_bytes(disk, DIR_PATH) < 0 ? SEGMENT_BYTES : 0;
    options.recovery_threads = 1;
    return TOLERATE(tide_store_open(DIR_PATH, &options, out));
}

/* An embedder's record that reads all of its bytes. */
static int apply_sum(void *context, const tide_wal_record *record, const tide_wal_block *block,
                     void *page)
{
    (void)context;
    uint32_t sum = tp_crc32c(0, record->data, record->data_bytes);
    if (block)
        tide_page_head(page)->prune_xid = tp_crc32c(sum, block->data, block->data_bytes);
    return 0;
}

bool replay_disk(struct sim_disk *disk)
{
    tide_pool_options pool = small_pool(disk);
    tide_replay_options options = TIDE_REPLAY_OPTIONS_INIT;
    options.pool = &pool;
    options.batch_bytes = 4096;
    options.threads = 1;
    options.record_types = &(tide_record_type){TIDE_WAL_FIRST_CUSTOM, NULL, apply_sum};
    options.record_type_count = 1;
    tide_replay_report *report = NULL;
    bool is_done = TOLERATE(tide_replay(DIR_PATH, &options, &report));
    tide_replay_report_free(report);
    EXPECT_EQUAL(sim_disk_usage(disk).open_files, 0);
    return is_done;
}

/* ---- PostgreSQL's files ---- */

static void start_page(struct log *log, uint32_t remaining_bytes)
{
    uint16_t flags = log->length == 0  ? WAL_PAGE_LONG_HEADER
                     : remaining_bytes ? WAL_PAGE_CONTINUES
                                       : 0;
    tide_lsn lsn = SEGMENT_BYTES + log->length;
    struct wal_long_page_header header = {
        {WAL_PAGE_MAGIC, flags, 1, lsn, remaining_bytes, 0},
        SYSTEM_ID,
        SEGMENT_BYTES,
        WAL_PAGE_BYTES,
    };
    size_t bytes = wal_page_header_bytes(lsn, SEGMENT_BYTES);
    EXPECT(log->length < sizeof log->bytes);
    memset(log->bytes + log->length, 0, WAL_PAGE_BYTES);
    memcpy(log->bytes + log->length, &header, bytes);
    log->length += bytes;
}

void log_append(struct log *log, struct wal_record_header *record)
{
    if (log->length % WAL_PAGE_BYTES == 0)
        start_page(log, 0);
    record->previous_lsn = log->last_lsn;
    record->checksum = tp_wal_record_checksum(record);
    log->last_lsn = SEGMENT_BYTES + log->length;
    for (size_t left = record->total_bytes; left > 0;) {
        if (log->length % WAL_PAGE_BYTES == 0)
            start_page(log, left);
        size_t piece = MIN(left, WAL_PAGE_BYTES - log->length % WAL_PAGE_BYTES);
        memcpy(log->bytes + log->length, (char *)record + record->total_bytes - left, piece);
        log->length = wal_align(log->length + piece);
        left -= piece;
    }
}

void log_start(struct log *log)
{
    struct {
        struct wal_record_header header;
        uint8_t body[2 + sizeof(struct wal_checkpoint)];
    } checkpoint = {
        {.total_bytes = sizeof checkpoint.header + sizeof checkpoint.body},
        {WAL_PART_SHORT_DATA, sizeof(struct wal_checkpoint)},
    };
    log->length = log->last_lsn = 0;
    log_append(log, &checkpoint.header);
}

void seal_pg_control(struct pg_control *control)
{
    control->checksum = ~tp_crc32c(WAL_CRC_START, control, offsetof(struct pg_control, checksum));
}

void put_cluster(struct sim_disk *disk, const struct log *log, bool has_checksums)
{
    static struct pg_control control = {
        .system_id = SYSTEM_ID,
        .version = PG_CONTROL_VERSION,
        .state = PG_IN_PRODUCTION,
        .checkpoint_lsn = FIRST_LSN,
        .checkpoint = {.redo_lsn = FIRST_LSN, .timeline = 1},
        .alignment = 8,
        .page_bytes = TIDE_PAGE_BYTES,
        .segment_blocks = GIB / TIDE_PAGE_BYTES,
        .wal_page_bytes = WAL_PAGE_BYTES,
        .wal_segment_bytes = SEGMENT_BYTES,
    };
    control.checksum_version = has_checksums;
    seal_pg_control(&control);
    EXPECT_OK(put_file(disk, DIR_PATH "/PG_VERSION", "18\n", 3));
    EXPECT_OK(put_file(disk, DIR_PATH "/global/pg_control", &control, sizeof control));
    EXPECT_OK(put_file(disk, SEGMENT_FILE, log->bytes, roundup(log->length, WAL_PAGE_BYTES)));
    for (const char *const *folder = WORDS(DIR_PATH "/pg_xact", DIR_PATH "/pg_tblspc"); *folder;
         folder++)
        EXPECT_OK(tp_directory_make(sim_disk_backdoor(disk), *folder, false));
}
