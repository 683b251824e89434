#include "tests/replay/fake_cluster.h"

#include "access/maps.h"
#include "storage/file.h"
#include "storage/layout.h"

#define SYSTEM_ID   0x1122334455667788
#define MARK_OFFSET (TIDE_PAGE_BYTES - sizeof(uint64_t))

/* ---- The log ---- */

void *fake_log_at(struct fake *fake, tide_lsn lsn)
{
    EXPECT(lsn - FAKE_LOG_START < FAKE_LOG_BYTES);
    return fake->log + (lsn - FAKE_LOG_START);
}

static void start_page(struct fake *fake, size_t remaining_bytes)
{
    uint32_t bytes = wal_page_header_bytes(fake->end_lsn, FAKE_SEGMENT_BYTES);
    struct wal_long_page_header header = {
        {WAL_PAGE_MAGIC, fake->next_page_flags, fake->timeline, fake->end_lsn, remaining_bytes, 0},
        SYSTEM_ID,
        FAKE_SEGMENT_BYTES,
        WAL_PAGE_BYTES,
    };
    header.page.flags |= (remaining_bytes ? WAL_PAGE_CONTINUES : 0) |
                         (bytes == sizeof header ? WAL_PAGE_LONG_HEADER : 0);
    memset(fake_log_at(fake, fake->end_lsn), 0, WAL_PAGE_BYTES);
    memcpy(fake_log_at(fake, fake->end_lsn), &header, bytes);
    fake->end_lsn += bytes;
    fake->next_page_flags = 0;
}

static void put(FILE *stream, const void *data, size_t bytes)
{
    EXPECT(!bytes || fwrite(data, bytes, 1, stream) == 1);
}

static void put_block_header(FILE *stream, const tide_wal_block *block)
{
    struct wal_block_header header = {block->id, block->page.fork, block->data_bytes};
    header.fork_and_flags |= (block->image ? WAL_BLOCK_HAS_IMAGE : 0) |
                             (block->data_bytes ? WAL_BLOCK_HAS_DATA : 0) |
                             (block->flags & TIDE_BLOCK_WILL_INIT ? WAL_BLOCK_WILL_INIT : 0);
    put(stream, &header, sizeof header);
    struct wal_image_header image = {block->image_bytes, block->hole_offset,
                                     (block->flags & ~TIDE_BLOCK_WILL_INIT) | !!block->hole_bytes};
    if (block->image)
        put(stream, &image, sizeof image);
    if (block->hole_bytes && block->flags & WAL_IMAGE_COMPRESSED)
        put(stream, &block->hole_bytes, sizeof block->hole_bytes);
    put(stream, &block->page.rel, sizeof block->page.rel);
    put(stream, &block->page.block, sizeof block->page.block);
}

/* A bit at a time, so that the library's checksum is checked against another. */
static uint32_t slow_crc(uint32_t crc, const void *data, size_t bytes)
{
    static uint32_t table[256];
    for (uint32_t byte = 0; !table[255] && byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0x82F63B78 : 0);
    }
    for (size_t i = 0; i < bytes; i++)
        crc = crc >> 8 ^ table[(crc ^ ((const uint8_t *)data)[i]) & 0xFF];
    return crc;
}

static void seal_record(struct wal_record_header *header)
{
    uint32_t crc = slow_crc(UINT32_MAX, header + 1, header->total_bytes - sizeof *header);
    header->checksum = ~slow_crc(crc, header, offsetof(struct wal_record_header, checksum));
}

void fake_reseal(struct fake *fake, tide_lsn lsn)
{
    seal_record(fake_log_at(fake, lsn));
}

/* For free(). */
static struct wal_record_header *encode(const tide_wal_record *record, tide_lsn previous_lsn)
{
    char *bytes;
    size_t total;
    FILE *stream = open_memstream(&bytes, &total);
    struct wal_record_header header = {
        0, record->xid, previous_lsn, record->info, record->manager, 0, 0};
    put(stream, &header, sizeof header);
    for (unsigned i = 0; i < record->block_count; i++)
        put_block_header(stream, &record->blocks[i]);
    if (record->data_bytes) {
        fputc(record->data_bytes > UINT8_MAX ? WAL_PART_LONG_DATA : WAL_PART_SHORT_DATA, stream);
        put(stream, &record->data_bytes, record->data_bytes > UINT8_MAX ? 4 : 1);
    }
    for (unsigned i = 0; i < record->block_count; i++) {
        put(stream, record->blocks[i].image, record->blocks[i].image_bytes);
        put(stream, record->blocks[i].data, record->blocks[i].data_bytes);
    }
    put(stream, record->data, record->data_bytes);
    fclose(stream);
    struct wal_record_header *encoded = (void *)bytes;
    encoded->total_bytes = total;
    seal_record(encoded);
    return encoded;
}

tide_lsn fake_append(struct fake *fake, const tide_wal_record *record)
{
    struct wal_record_header *encoded = encode(record, fake->last_lsn);
    for (size_t done = 0, piece; done < encoded->total_bytes; done += piece) {
        if (fake->end_lsn % WAL_PAGE_BYTES == 0)
            start_page(fake, done ? encoded->total_bytes - done : 0);
        if (done == 0)
            fake->last_lsn = fake->end_lsn;
        piece = MIN(encoded->total_bytes - done, WAL_PAGE_BYTES - fake->end_lsn % WAL_PAGE_BYTES);
        memcpy(fake_log_at(fake, fake->end_lsn), (char *)encoded + done, piece);
        fake->end_lsn += piece;
    }
    free(encoded);
    bool is_switch = record->manager == TIDE_WAL_XLOG && record->info == XLOG_SWITCH;
    fake->end_lsn = roundup(fake->end_lsn, is_switch ? FAKE_SEGMENT_BYTES : 8);
    return fake->last_lsn;
}

tide_lsn fake_append_filler(struct fake *fake, size_t data_bytes)
{
    uint8_t *data = allocate(data_bytes, 1);
    for (size_t i = 0; i < data_bytes; i++)
        data[i] = (uint8_t)(i % 251);
    tide_lsn lsn = APPEND(fake, TIDE_WAL_XLOG, XLOG_NOOP, .data = data, .data_bytes = data_bytes);
    free(data);
    return lsn;
}

void fake_fill_to(struct fake *fake, tide_lsn lsn)
{
    const size_t overhead = sizeof(struct wal_record_header) + 2;
    while (lsn - fake->end_lsn > 2 * WAL_PAGE_BYTES)
        fake_append_filler(fake, WAL_PAGE_BYTES);
    while (lsn - fake->end_lsn > 256)
        fake_append_filler(fake, 128);
    fake_append_filler(fake, lsn - fake->end_lsn - overhead);
    EXPECT_EQUAL(fake->end_lsn, lsn);
}

tide_lsn fake_append_image(struct fake *fake, tide_page_id id, const struct page *page)
{
    const tide_page_header *header = tide_page_head(page);
    uint8_t image[TIDE_PAGE_BYTES];
    uint16_t hole_bytes = header->upper - header->lower;
    memcpy(mempcpy(image, page, header->lower), page->bytes + header->upper,
           TIDE_PAGE_BYTES - header->upper);
    return APPEND(fake, TIDE_WAL_XLOG, XLOG_FPI,
                  BLOCKS({.page = id,
                          .flags = TIDE_BLOCK_APPLY_IMAGE,
                          .image = image,
                          .image_bytes = TIDE_PAGE_BYTES - hole_bytes,
                          .hole_offset = hole_bytes ? header->lower : 0,
                          .hole_bytes = hole_bytes}));
}

tide_lsn fake_append_delta(struct fake *fake, tide_page_id id, uint64_t mark)
{
    struct __attribute__((packed)) {
        uint16_t offset, bytes;
        uint64_t mark;
    } fragment = {MARK_OFFSET, sizeof mark, mark};
    return APPEND(fake, TIDE_WAL_GENERIC, 0, BLOCKS({.page = id, DATA(fragment)}));
}

tide_lsn fake_append_truncate(struct fake *fake, tide_relid rel, uint32_t blocks)
{
    struct wal_truncate cut = {blocks, rel, TRUNCATE_HEAP | TRUNCATE_VM | TRUNCATE_FSM};
    return APPEND(fake, TIDE_WAL_STORAGE, STORAGE_TRUNCATE, DATA(cut));
}

tide_lsn fake_append_drop(struct fake *fake, tide_relid rel)
{
    return APPEND(
        fake, TIDE_WAL_TRANSACTION, TRANSACTION_COMMIT | TRANSACTION_HAS_PARTS, .xid = 900,
        WORDS_32(0, 0, OUTCOME_DROPPED_FILES, 1, rel.tablespace, rel.database, rel.number));
}

/* ---- Files ---- */

const char *fake_path(const struct fake *fake, const char *name)
{
    return format_text("%s/%s", fake->dir, name);
}

const char *fake_file_of(tide_page_id id)
{
    char path[PATH_MAX];
    return format_text("%s",
                       tp_segment_path(path, NULL, &(struct segment_name){id.rel, id.fork, 0}));
}

void fake_write(struct fake *fake, const char *name, const void *data, size_t bytes, size_t offset)
{
    const char *path = fake_path(fake, name);
    int file = tp_file_open(fake->io, path, O_WRONLY | O_CREAT);
    EXPECT(file >= 0);
    EXPECT_OK(tp_file_write(fake->io, file, path, data, bytes, offset));
    fake->io->close(fake->io->context, file);
    if (fake->disk)
        EXPECT_OK(tp_path_sync(fake->io, path) ?: tp_parent_sync(fake->io, path));
}

int64_t fake_size(const struct fake *fake, const char *name)
{
    tide_file_info info;
    int result = fake->io->stat(fake->io->context, fake_path(fake, name), &info);
    return result < 0 ? result : (int64_t)info.bytes;
}

struct page marked_page(uint64_t mark)
{
    struct page page;
    EXPECT_OK(tide_page_init(&page, sizeof mark));
    memcpy(page.bytes + MARK_OFFSET, &mark, sizeof mark);
    return page;
}

uint64_t mark_of(const struct page *page)
{
    return *(const uint64_t *)(page->bytes + MARK_OFFSET);
}

void fake_put_page(struct fake *fake, tide_page_id id, struct page page)
{
    tide_page_seal(&page, id.block);
    fake_write(fake, fake_file_of(id), &page, sizeof page, (size_t)id.block * sizeof page);
}

struct page fake_get_page(const struct fake *fake, tide_page_id id)
{
    struct page page;
    const char *path = fake_path(fake, fake_file_of(id));
    int file = tp_file_open(fake->io, path, O_RDONLY);
    EXPECT(file >= 0);
    EXPECT_EQUAL(
        tp_file_read(fake->io, file, path, &page, sizeof page, (size_t)id.block * sizeof page),
        sizeof page);
    fake->io->close(fake->io->context, file);
    EXPECT_OK(tide_page_verify(&page, id.block, TIDE_VERIFY_CHECKSUM));
    return page;
}

/* ---- The cluster ---- */

void fake_save(struct fake *fake)
{
    fake->control.checksum =
        ~slow_crc(UINT32_MAX, &fake->control, offsetof(struct pg_control, checksum));
    fake_write(fake, "global/pg_control", &fake->control, sizeof fake->control, 0);
    for (tide_lsn lsn = FAKE_LOG_START; lsn < fake->end_lsn; lsn += FAKE_SEGMENT_BYTES) {
        char name[PATH_MAX];
        EXPECT_OK(tp_wal_segment_path(name, "pg_wal", fake->timeline, lsn / FAKE_SEGMENT_BYTES,
                                      FAKE_SEGMENT_BYTES));
        fake_write(fake, name, fake_log_at(fake, lsn), FAKE_SEGMENT_BYTES, 0);
    }
}

int fake_replay(struct fake *fake)
{
    fake_save(fake);
    tide_replay_report_free(fake->report);
    return tide_replay(fake->dir, &fake->options, &fake->report);
}

static struct fake *make_cluster(struct sim_disk *disk, const tide_io *io, const char *dir)
{
    struct fake *fake = allocate_forever(sizeof *fake);
    *fake = (struct fake){
        .disk = disk,
        .io = io,
        .dir = dir,
        .wal_dir = format_text("%s/pg_wal", dir),
        .control = {.system_id = SYSTEM_ID,
                    .version = PG_CONTROL_VERSION,
                    .catalog_version = 202506291,
                    .state = PG_IN_PRODUCTION,
                    .checkpoint.timeline = 1,
                    .alignment = 8,
                    .page_bytes = TIDE_PAGE_BYTES,
                    .segment_blocks = 131072,
                    .wal_page_bytes = WAL_PAGE_BYTES,
                    .wal_segment_bytes = FAKE_SEGMENT_BYTES,
                    .checksum_version = 1},
        .log = allocate(FAKE_LOG_BYTES, 1),
        .end_lsn = FAKE_LOG_START,
        .timeline = 1,
        .options = TIDE_REPLAY_OPTIONS_INIT,
        .pool = TIDE_POOL_OPTIONS_INIT,
    };
    fake->pool.frames = 64;
    fake->pool.io = disk ? sim_disk_io(disk) : NULL;
    fake->pool.no_sync = !disk;
    fake->options.pool = &fake->pool;
    fake->options.threads = 1;
    fake->options.batch_bytes = 1 << 20;

    const char *const folders[] = {"base/5", "global", "pg_tblspc", "pg_wal", "pg_xact"};
    for (size_t i = 0; i < LENGTH_OF(folders); i++)
        EXPECT_OK(tp_directory_make(io, fake_path(fake, folders[i]), disk != NULL));
    fake_write(fake, "PG_VERSION", "18\n", 3, 0);
    fake->control.checkpoint_lsn = fake->control.checkpoint.redo_lsn =
        APPEND(fake, TIDE_WAL_XLOG, XLOG_CHECKPOINT_SHUTDOWN, DATA(fake->control.checkpoint));
    return fake;
}

struct fake *fake_cluster(void)
{
    struct sim_disk *disk = sim_disk_create();
    return make_cluster(disk, sim_disk_backdoor(disk), "/db");
}

struct fake *fake_cluster_on_disk(void)
{
    tide_io *io;
    EXPECT_OK(tide_io_open(TIDE_IO_PLAIN, &io));
    return make_cluster(NULL, io, scratch_path("db"));
}
