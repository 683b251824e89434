/* Any records, with the right checksums, through the reader and the whole of replay.
 *
 * The page is planted in the first block that a record names. The tail is the settings, then the
 * records, each with its header. */
#include "storage/file.h"
#include "storage/layout.h"
#include "tests/fuzz/disk.h"
#include "tests/fuzz/fixtures.h"

#define SEGMENT_BLOCKS (GIB / TIDE_PAGE_BYTES)

struct settings {
    uint8_t has_checksums;
    uint8_t damage_bits; /* Flipped in one byte of the finished log. */
    uint16_t damage_offset;
};

/* Returns whether the record names a block. */
static bool plant_page(struct sim_disk *disk, const struct wal_record_header *record,
                       struct page *page)
{
    struct decoded_record decoded;
    if (tp_wal_decode(record, &decoded) || decoded.record.block_count == 0)
        return false;
    tide_page_id id = decoded.blocks[0].page;
    char path[PATH_MAX];
    tp_segment_path(path, DIR_PATH, &(struct segment_name){id.rel, id.fork, 0});
    tide_page_set_lsn(page, 0);
    tide_page_seal(page, id.block);

    const tide_io *io = sim_disk_backdoor(disk);
    EXPECT_OK(put_file(disk, path, "", 0));
    int file = tp_file_open(io, path, O_WRONLY);
    EXPECT_OK(tp_file_write(io, file, path, page, sizeof *page,
                            id.block % SEGMENT_BLOCKS * sizeof *page));
    io->close(io->context, file);
    return true;
}

static bool run(struct fields input)
{
    static struct log log;
    struct page page = TAKE(&input, struct page);
    struct settings settings = TAKE(&input, struct settings);
    struct sim_disk *disk = small_disk();
    log_start(&log);
    for (bool is_planted = false; fields_left(&input) >= sizeof(struct wal_record_header);) {
        uint32_t bytes;
        memcpy(&bytes, input.next, sizeof bytes);
        bytes = MIN(MAX(bytes, sizeof(struct wal_record_header)), fields_left(&input));
        struct wal_record_header *record = exact_copy(fields_skip(&input, bytes), bytes);
        record->total_bytes = bytes;
        log_append(&log, record);
        is_planted = is_planted || plant_page(disk, record, &page);
        free(record);
    }
    log.bytes[settings.damage_offset % log.length] ^= settings.damage_bits;
    put_cluster(disk, &log, settings.has_checksums & 1);
    bool is_done = replay_disk(disk);
    sim_disk_destroy(disk);
    return is_done;
}

/* ---- Seeds ---- */

static void add_records(struct seeds *seeds, const struct page *page, const void *records,
                        size_t bytes)
{
    uint8_t head[sizeof *page + sizeof(struct settings)] = {[sizeof *page] = 1};
    if (page)
        memcpy(head, page, sizeof *page);
    add_seed(seeds, head, sizeof head, records, bytes);
}

static void add_sample(struct seeds *seeds, const struct sample *sample)
{
    if (!sample->change || (sample->change->block == sample->record->blocks[0].page.block &&
                            sample->change->fork == sample->record->blocks[0].page.fork))
        add_records(seeds, sample->page, sample->bytes, sample->bytes->total_bytes);
}

static uint8_t *put_record(uint8_t *out, uint8_t manager, uint8_t info, const void *data,
                           uint8_t bytes)
{
    struct wal_record_header header = {sizeof header + 2 + bytes, .info = info, .manager = manager};
    out = mempcpy(out, &header, sizeof header);
    *out++ = WAL_PART_SHORT_DATA;
    *out++ = bytes;
    return mempcpy(out, data, bytes);
}

/* Kinds that the fixtures lack, and that act on each other's results. */
static void add_file_changes(struct seeds *seeds)
{
    const tide_page_id size = {TABLE_ID, TIDE_FORK_MAIN, 9}, map = {TABLE_ID, TIDE_FORK_VM, 1};
    const struct wal_truncate cut = {3, TABLE_ID, 7};
    const uint32_t databases[] = {6, TIDE_DEFAULT_TABLESPACE, 5, TIDE_DEFAULT_TABLESPACE};
    const uint64_t xact_pages[] = {32, 0};
    uint8_t records[1024], *end = records;
    end = put_record(end, TIDE_WAL_POOL, POOL_EXTEND, &size, sizeof size);
    end = put_record(end, TIDE_WAL_POOL, POOL_EXTEND, &map, sizeof map);
    end = put_record(end, TIDE_WAL_STORAGE, STORAGE_TRUNCATE, &cut, sizeof cut);
    end = put_record(end, TIDE_WAL_DATABASE, DATABASE_COPY, databases, sizeof databases);
    end = put_record(end, TIDE_WAL_POOL, POOL_TRUNCATE, &size, sizeof size);
    end = put_record(end, TIDE_WAL_POOL, POOL_DROP, &size.rel, sizeof size.rel);
    end = put_record(end, TIDE_WAL_CLOG, CLOG_ZERO_PAGE, xact_pages, sizeof *xact_pages);
    end = put_record(end, TIDE_WAL_CLOG, CLOG_TRUNCATE, xact_pages, sizeof xact_pages);
    end = put_record(end, TIDE_WAL_FIRST_CUSTOM, 0, "own", 3);
    add_records(seeds, NULL, records, (size_t)(end - records));
}

static void make_seeds(struct seeds *seeds)
{
    add_file_changes(seeds);
    sample_fixtures(seeds, add_sample);
}

const struct fuzz_target log_target = {"log", 1, make_seeds, run, 500};
