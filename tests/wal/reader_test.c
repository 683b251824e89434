#include "storage/file.h"
#include "tests/replay/fake_cluster.h"

#include <lz4.h>
#include <zstd.h>

#define SECOND_PAGE    (FAKE_LOG_START + WAL_PAGE_BYTES)
#define SECOND_SEGMENT (FAKE_LOG_START + FAKE_SEGMENT_BYTES)

static tide_wal_reader *open_at(struct fake *fake, tide_lsn lsn, uint32_t timeline)
{
    fake_save(fake);
    tide_wal_reader_options options = TIDE_WAL_READER_OPTIONS_INIT;
    options.io = sim_disk_io(fake->disk);
    options.start_lsn = lsn;
    options.timeline = timeline;
    tide_wal_reader *reader;
    EXPECT_OK(tide_wal_reader_open(fake->wal_dir, &options, &reader));
    return reader;
}

static const tide_wal_record *read_one(tide_wal_reader *reader)
{
    const tide_wal_record *record;
    EXPECT_OK(tide_wal_read(reader, &record));
    return record;
}

static void expect_filler(tide_wal_reader *reader, tide_lsn lsn, size_t data_bytes)
{
    const tide_wal_record *record = read_one(reader);
    EXPECT(record);
    EXPECT_EQUAL(record->lsn, lsn);
    EXPECT_EQUAL(record->data_bytes, data_bytes);
    for (size_t i = 0; i < data_bytes; i++)
        EXPECT_EQUAL(record->data[i], i % 251);
}

/* Reads to the end of the log, and closes the reader. */
static tide_wal_end finish(tide_wal_reader *reader)
{
    while (read_one(reader))
        continue;
    tide_wal_end end;
    tide_wal_reader_get_end(reader, &end);
    tide_wal_reader_close(reader);
    return end;
}

static void expect_end(struct fake *fake, tide_lsn last_lsn, tide_wal_end_cause cause,
                       const char *words)
{
    tide_wal_end end = finish(open_at(fake, 0, 0));
    EXPECT_EQUAL(end.last_lsn, last_lsn);
    EXPECT_EQUAL(end.cause, cause);
    if (!strstr(end.reason, words))
        FAIL("\"%s\" lacks \"%s\"", end.reason, words);
}

TEST_ROUNDS(a_bad_length_ends_the_log, 5)
{
    static const struct {
        uint32_t bytes;
        tide_wal_end_cause cause;
        const char *words;
    } cases[] = {
        {0, TIDE_WAL_END_ZEROS, "length of 0 at 0/"},
        {23, TIDE_WAL_END_BAD_LENGTH, "length of 23"},
        {1U << 31, TIDE_WAL_END_BAD_LENGTH, "length of 2147483648"},
        {UINT32_MAX, TIDE_WAL_END_BAD_LENGTH, "length of 4294967295"},
        {TIDE_WAL_MAX_RECORD_BYTES, TIDE_WAL_END_ZEROS, "a page of zeros"},
    };
    struct fake *fake = fake_cluster();
    tide_lsn good = fake_append_filler(fake, 10);
    struct wal_record_header *bad = fake_log_at(fake, fake_append_filler(fake, 10));
    bad->total_bytes = cases[test_round].bytes;
    expect_end(fake, good, cases[test_round].cause, cases[test_round].words);
}

TEST(a_bad_link_or_checksum_ends_the_log)
{
    struct fake *fake = fake_cluster();
    tide_lsn good = fake_append_filler(fake, 10);
    tide_lsn lsn = fake_append_filler(fake, 10);
    fake_append_filler(fake, 10);
    struct wal_record_header *bad = fake_log_at(fake, lsn);
    ((uint8_t *)(bad + 1))[5] ^= 1;
    expect_end(fake, good, TIDE_WAL_END_BAD_CHECKSUM, "wrong checksum");
    bad->previous_lsn -= 8;
    fake_reseal(fake, lsn);
    expect_end(fake, good, TIDE_WAL_END_BAD_LINK, "links back");
}

/* Even rounds damage a page between records, and odd ones a page within a record. */
TEST_ROUNDS(a_wrong_page_ends_the_log, 12)
{
    struct fake *fake = fake_cluster();
    bool is_within = test_round % 2;
    fake_fill_to(fake, SECOND_SEGMENT - (is_within ? 64 : 0));
    tide_lsn good = fake->last_lsn;
    fake_append_filler(fake, 500);
    struct wal_long_page_header *header = fake_log_at(fake, SECOND_SEGMENT);
    tide_wal_end_cause cause = TIDE_WAL_END_BAD_PAGE;
    switch (test_round / 2) {
    case 0:
        memset(header, 0, WAL_PAGE_BYTES);
        cause = TIDE_WAL_END_ZEROS;
        break;
    case 1:
        header->page.address = FAKE_LOG_START;
        cause = TIDE_WAL_END_OLD_PAGE;
        break;
    case 2:
        header->page.magic--;
        break;
    case 3:
        header->system_id++;
        break;
    case 4:
        header->page.flags ^= WAL_PAGE_CONTINUES;
        break;
    default:
        header->page.flags &= ~WAL_PAGE_LONG_HEADER;
    }
    expect_end(fake, good, cause, "at 0/200000");
    EXPECT_EQUAL(finish(open_at(fake, 0, 0)).missing_lsn, is_within ? SECOND_SEGMENT : 0);
}

TEST(records_are_read_across_pages_and_segments)
{
    struct fake *fake = fake_cluster();
    const size_t sizes[] = {100, 2 * WAL_PAGE_BYTES, 3000, 2 * FAKE_SEGMENT_BYTES, 0};
    /* The first one's header is itself split. */
    const tide_lsn starts[] = {SECOND_PAGE - 8, SECOND_PAGE + 4000, SECOND_SEGMENT - 16,
                               SECOND_SEGMENT + 5000, 5 * FAKE_SEGMENT_BYTES - 24};
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        fake_fill_to(fake, starts[i]);
        fake_append_filler(fake, sizes[i]);
    }
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        tide_wal_reader *reader = open_at(fake, starts[i], 1);
        expect_filler(reader, starts[i], sizes[i]);
        tide_wal_end end = finish(reader);
        EXPECT_EQUAL(end.end_lsn, fake->end_lsn);
        EXPECT_EQUAL(end.cause, TIDE_WAL_END_NO_SEGMENT);
    }
}

TEST_ROUNDS(a_switch_skips_the_rest_of_its_segment, 4)
{
    const tide_lsn starts[] = {SECOND_PAGE - 24, SECOND_PAGE - 8, SECOND_SEGMENT - 24,
                               SECOND_SEGMENT - 8};
    struct fake *fake = fake_cluster();
    fake_fill_to(fake, starts[test_round]);
    APPEND(fake, TIDE_WAL_XLOG, XLOG_SWITCH, .xid = 0);
    tide_lsn next = fake_append_filler(fake, 40);
    EXPECT_EQUAL(next, SECOND_SEGMENT + (test_round == 3 ? FAKE_SEGMENT_BYTES : 0) + 40);

    tide_wal_reader *reader = open_at(fake, starts[test_round], 0);
    EXPECT_EQUAL(read_one(reader)->info, XLOG_SWITCH);
    expect_filler(reader, next, 40);
    tide_wal_reader_close(reader);
}

TEST(an_overwritten_continuation_is_passed_over)
{
    struct fake *fake = fake_cluster();
    tide_lsn good = fake_append_filler(fake, 10);
    struct wal_overwrite overwrite = {.broken_lsn = fake_append_filler(fake, 3 * WAL_PAGE_BYTES)};
    fake->last_lsn = good;
    fake->end_lsn = SECOND_PAGE + WAL_PAGE_BYTES;
    fake->next_page_flags = WAL_PAGE_OVERWRITES;
    APPEND(fake, TIDE_WAL_XLOG, XLOG_OVERWRITE_CONTRECORD, DATA(overwrite));
    tide_lsn after = fake_append_filler(fake, 20);

    tide_wal_reader *reader = open_at(fake, good, 0);
    expect_filler(reader, good, 10);
    EXPECT_EQUAL(read_one(reader)->info, XLOG_OVERWRITE_CONTRECORD);
    expect_filler(reader, after, 20);
    tide_wal_reader_close(reader);
}

TEST(with_no_start_the_first_whole_record_is_found)
{
    struct fake *fake = fake_cluster();
    fake_fill_to(fake, SECOND_SEGMENT - 64);
    fake_append_filler(fake, 3 * WAL_PAGE_BYTES);
    tide_lsn first = fake_append_filler(fake, 30);
    fake_save(fake);
    EXPECT_OK(
        fake->io->unlink(fake->io->context, fake_path(fake, "pg_wal/000000010000000000000001")));
    tide_wal_reader_options options = TIDE_WAL_READER_OPTIONS_INIT;
    options.io = fake->io;
    tide_wal_reader *reader;
    EXPECT_OK(tide_wal_reader_open(fake->wal_dir, &options, &reader));
    expect_filler(reader, first, 30);
    tide_wal_reader_close(reader);
    EXPECT_ERROR(tide_wal_reader_open(fake_path(fake, "global"), &options, &reader), -ENOENT,
                 "no log segments");
}

TEST(a_reader_follows_a_file_that_grows_by_any_amount)
{
    struct fake *fake = fake_cluster();
    tide_wal_reader *reader = open_at(fake, fake->end_lsn, 0);
    const char *name = "pg_wal/000000010000000000000001";
    EXPECT_OK(fake->io->unlink(fake->io->context, fake_path(fake, name)));
    struct random random = random_stream(0);
    for (size_t written = 0; fake->end_lsn < FAKE_LOG_START + 100000;) {
        size_t bytes = random_below(&random, 2) ? random_below(&random, 100) : 9000;
        tide_lsn lsn = fake_append_filler(fake, bytes);
        for (size_t goal = fake->end_lsn - FAKE_LOG_START; written < goal;) {
            /* Up to 7 bytes at the end are only padding. */
            EXPECT(written + 8 > goal || !read_one(reader));
            size_t step = 1 + random_below(&random, bytes + 30) % 4000;
            written = MIN(goal, written + step);
            fake_write(fake, name, fake->log, written, 0);
        }
        expect_filler(reader, lsn, bytes);
    }
    tide_wal_reader_close(reader);
}

/* Round 0 goes by the history file, and round 1 by the segments' names. */
TEST_ROUNDS(a_reader_moves_to_a_newer_timeline, 2)
{
    struct fake *fake = fake_cluster();
    fake_fill_to(fake, SECOND_SEGMENT + 1000);
    struct fake branch = *fake;
    fake_append_filler(fake, 2 * FAKE_SEGMENT_BYTES);
    fake_save(fake);

    branch.timeline = 3;
    fake_append_filler(&branch, 2 * WAL_PAGE_BYTES);
    const char *history = "# a comment\n1\t0/2003E8\tno recovery target specified\r\n\n";
    fake_write(fake, "pg_wal/00000003.history", history, strlen(history), 0);
    fake_write(fake, "pg_wal/000000030000000000000002", fake_log_at(fake, SECOND_SEGMENT),
               FAKE_SEGMENT_BYTES, 0);

    tide_wal_reader_options options = TIDE_WAL_READER_OPTIONS_INIT;
    options.io = fake->io;
    options.timeline = test_round ? 0 : 3;
    tide_wal_reader *reader;
    EXPECT_OK(tide_wal_reader_open(fake->wal_dir, &options, &reader));
    tide_wal_end end = finish(reader);
    EXPECT_EQUAL(end.end_lsn, branch.end_lsn);
    EXPECT_EQUAL(end.timeline, 3);
}

TEST(a_failed_read_is_an_error_and_not_the_end)
{
    struct fake *fake = fake_cluster();
    tide_lsn lsn = fake_append_filler(fake, FAKE_SEGMENT_BYTES);
    const tide_wal_record *record;
    tide_wal_reader *reader = open_at(fake, lsn, 1);
    SIM_RULE(fake->disk, .calls = SIM_READ, .skip = 2, .error = -EIO);
    EXPECT_ERROR(tide_wal_read(reader, &record), -EIO, "000000010000000000000001");
    SIM_RULE(fake->disk, .calls = SIM_OPEN, .path = "*2", .error = -ENOMEM);
    EXPECT_ERROR(tide_wal_read(reader, &record), -ENOMEM, "000000010000000000000002");
    expect_filler(reader, lsn, FAKE_SEGMENT_BYTES);
    tide_wal_reader_close(reader);
}

static void expect_within(const tide_wal_record *record)
{
    const uint8_t *end = record->data + record->data_bytes;
    for (unsigned i = 0; i < record->block_count; i++) {
        const tide_wal_block *block = &record->blocks[i];
        EXPECT(block->data + block->data_bytes <= end && end - block->data < record->logged_bytes);
        EXPECT(block->page.fork < TIDE_FORK_COUNT);
        struct page page;
        int result = block->image ? tide_wal_restore_image(block, &page) : 0;
        EXPECT(result == 0 || result == -EBADMSG);
    }
}

TEST(nonsense_under_a_right_checksum_is_damage)
{
    struct fake *fake = fake_cluster();
    const uint8_t bytes[40] = {0};
    tide_lsn lsn =
        APPEND(fake, TIDE_WAL_GENERIC, 0, DATA(bytes),
               BLOCKS({.page = PAGE(7, 1), DATA(bytes)}, {.id = 2,
                                                          .page = PAGE(7, 2),
                                                          .image = bytes,
                                                          .image_bytes = 40,
                                                          .hole_offset = 24,
                                                          .hole_bytes = TIDE_PAGE_BYTES - 40}));
    tide_wal_reader *reader = open_at(fake, lsn, 1);
    uint8_t *parts = fake_log_at(fake, lsn + sizeof(struct wal_record_header));
    struct random random = random_stream(0);
    unsigned refused = 0;
    for (int round = 0; round < 3000; round++) {
        uint8_t *place = parts + random_below(&random, 47), before = *place;
        *place = (uint8_t)random_next(&random);
        fake_reseal(fake, lsn);
        fake_write(fake, "pg_wal/000000010000000000000001", fake->log, 512, 0);
        *place = before;

        const tide_wal_record *record;
        tide_wal_reader_seek(reader, lsn);
        int result = tide_wal_read(reader, &record);
        EXPECT(result == 0 ? record != NULL : result == -EBADMSG);
        refused += result < 0;
        if (record)
            expect_within(record);
    }
    EXPECT(refused > 500 && refused < 2500);
    tide_wal_reader_close(reader);
}

/* A literal 'a', a literal 'b', then matches two bytes back: 29 of 273 bytes, and one of 173. */
static size_t write_pglz(uint8_t *out)
{
    uint8_t *next = out;
    for (int item = 0; item < 32; item++) {
        if (item % 8 == 0)
            *next++ = item == 0 ? 0xFC : 0xFF;
        if (item < 2)
            *next++ = 'a' + item;
        else
            next = mempcpy(next, (uint8_t[]){0x0F, 2, item < 31 ? 255 : 155}, 3);
    }
    return (size_t)(next - out);
}

TEST_ROUNDS(compressed_images_are_restored_or_refused, 3)
{
    enum {
        HOLE_OFFSET = 30,
        HOLE_BYTES = 100,
        KEPT = TIDE_PAGE_BYTES - HOLE_BYTES
    };
    char kept[KEPT], image[TIDE_PAGE_BYTES];
    for (size_t i = 0; i < KEPT; i++)
        kept[i] = "ab"[i % 2];
    size_t bytes = test_round == 0   ? write_pglz((uint8_t *)image)
                   : test_round == 1 ? (size_t)LZ4_compress_default(kept, image, KEPT, KEPT)
                                     : ZSTD_compress(image, KEPT, kept, KEPT, 1);
    tide_wal_block block = {.flags = TIDE_BLOCK_IMAGE_PGLZ << test_round,
                            .image = (uint8_t *)image,
                            .image_bytes = bytes,
                            .hole_offset = HOLE_OFFSET,
                            .hole_bytes = HOLE_BYTES};
    struct page page;
    memset(&page, 0xFF, sizeof page);
    EXPECT_OK(tide_wal_restore_image(&block, &page));
    for (size_t i = 0; i < TIDE_PAGE_BYTES; i++)
        EXPECT_EQUAL(page.bytes[i], i - HOLE_OFFSET < HOLE_BYTES ? 0 : "ab"[i % 2]);

    for (block.image_bytes = 1; block.image_bytes < bytes; block.image_bytes++)
        EXPECT_ERROR(tide_wal_restore_image(&block, &page), -EBADMSG, "does not decompress");
    struct random random = random_stream(test_round);
    for (int round = 0; round < 2000; round++) {
        image[random_below(&random, bytes)] = (char)random_next(&random);
        int result = tide_wal_restore_image(&block, &page);
        EXPECT(result == 0 || result == -EBADMSG);
    }
}

TEST(kinds_have_the_names_that_pg_waldump_gives)
{
    char name[TIDE_WAL_KIND_NAME_BYTES];
    ck_assert_str_eq(tide_wal_kind_name(TIDE_WAL_HEAP, 0xC0, name), "Heap/HOT_UPDATE+INIT");
    ck_assert_str_eq(tide_wal_kind_name(TIDE_WAL_TRANSACTION, 0xA0, name), "Transaction/ABORT");
    ck_assert_str_eq(tide_wal_kind_name(TIDE_WAL_GIN, 0x20, name), "Gin/0x20");
    ck_assert_str_eq(tide_wal_kind_name(TIDE_WAL_POOL, 0x20, name), "Pool/DROP");
    ck_assert_str_eq(tide_wal_kind_name(22, 0, name), "unknown022/0x00");
    ck_assert_str_eq(tide_wal_kind_name(130, 0x10, name), "custom130/0x10");
}
