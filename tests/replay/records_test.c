/* What single records must do, and must not. */
#include "access/heap_format.h"
#include "access/maps.h"
#include "access/xact_log.h"
#include "tests/replay/fake_cluster.h"

#define TUPLE_BYTES 1000

/* As a record carries it. */
static const struct {
    struct tuple_shape shape;
    uint8_t padding;
} empty_tuple = {{.data_offset = 24}, 0};

static struct page heap_page(unsigned tuples)
{
    struct page page;
    EXPECT_OK(tide_page_init(&page, 0));
    for (unsigned i = 0; i < tuples; i++) {
        uint8_t tuple[TUPLE_BYTES] = {i + 1};
        EXPECT_OK(tide_page_add(&page, TIDE_ANY_SLOT, tuple, sizeof tuple, 0, NULL));
    }
    return page;
}

static struct page full_vm_page(void)
{
    struct page page = heap_page(0);
    memset(page.bytes + TIDE_PAGE_HEADER_BYTES, 0xFF, TIDE_PAGE_BYTES - TIDE_PAGE_HEADER_BYTES);
    return page;
}

static void tear(struct fake *fake, tide_page_id id)
{
    fake_write(fake, fake_file_of(id), "torn", 4, (size_t)id.block * TIDE_PAGE_BYTES + 4096);
}

static uint64_t mark_at(const struct fake *fake, tide_page_id id)
{
    struct page page = fake_get_page(fake, id);
    return mark_of(&page);
}

static unsigned vm_bits_of(const struct fake *fake, uint32_t number, uint32_t heap_block)
{
    struct page page = fake_get_page(fake, VM_PAGE(number));
    return vm_bits(&page, heap_block);
}

static const char *lsn_text(tide_lsn lsn)
{
    return format_text(TIDE_LSN_FORMAT, TIDE_LSN_ARGS(lsn));
}

/* Round 0 takes all records in one batch, and round 1 each in its own. */
static struct fake *fake_for_round(int round)
{
    struct fake *fake = fake_cluster();
    if (round % 2)
        fake->options.batch_bytes = 1;
    return fake;
}

/* ---- Absent and torn pages ---- */

TEST_ROUNDS(absent_pages_are_an_error_unless_a_later_record_removes_them, 2)
{
    struct fake *fake = fake_for_round(test_round);
    fake_put_page(fake, PAGE(7, 3), marked_page(1));
    tide_lsn of_zeros = fake_append_delta(fake, PAGE(7, 2), 2);
    fake_append_delta(fake, PAGE(7, 9), 2);
    fake_append_delta(fake, PAGE(8, 0), 2);
    tide_lsn no_database = fake_append_delta(fake, (tide_page_id){{1663, 6, 9}, 0, 0}, 2);

    fake_append_truncate(fake, REL(7), 3);
    fake_append_drop(fake, REL(8));
    APPEND(fake, TIDE_WAL_DATABASE, DATABASE_DROP, WORDS_32(7, 1, 1663));
    EXPECT_EQUAL(fake_replay(fake), -EBADMSG);
    const char *first = format_text("%s", tide_last_error());
    EXPECT(strstr(first, lsn_text(of_zeros)) || strstr(first, lsn_text(no_database)));

    APPEND(fake, TIDE_WAL_DATABASE, DATABASE_DROP, WORDS_32(6, 1, 1663));
    EXPECT_ERROR(fake_replay(fake), -EBADMSG,
                 format_text("%s changes block 2 of base/5/7", lsn_text(of_zeros)));
    fake_append_truncate(fake, REL(7), 2);
    EXPECT_OK(fake_replay(fake));
    EXPECT_EQUAL(fake_size(fake, "base/5/7"), 2 * TIDE_PAGE_BYTES);
    EXPECT_EQUAL(fake_size(fake, "base/5/8"), -ENOENT);
}

TEST_ROUNDS(a_truncate_never_raises_a_size, 2)
{
    struct fake *fake = fake_for_round(test_round);
    fake_put_page(fake, PAGE(7, 0), marked_page(1));
    fake_append_delta(fake, PAGE(7, 0), 2);
    fake_append_truncate(fake, REL(7), 10);
    EXPECT_OK(fake_replay(fake));
    EXPECT_EQUAL(fake_size(fake, "base/5/7"), TIDE_PAGE_BYTES);
    fake_append_delta(fake, PAGE(7, 5), 2);
    EXPECT_ERROR(fake_replay(fake), -EBADMSG, "block 5 of base/5/7");
}

TEST(a_torn_page_is_not_read_if_an_image_or_an_init_comes_first)
{
    struct fake *fake = fake_cluster();
    for (uint32_t block = 0; block < 2; block++) {
        fake_put_page(fake, PAGE(7, block), marked_page(1));
        tear(fake, PAGE(7, block));
    }
    struct page page = marked_page(2);
    fake_append_image(fake, PAGE(7, 0), &page);
    fake_append_delta(fake, PAGE(7, 0), 3);
    struct insert_record insert = {.slot = 1};
    APPEND(fake, TIDE_WAL_HEAP, HEAP_INSERT | HEAP_INIT_PAGE, .xid = 77, DATA(insert),
           BLOCKS({.page = PAGE(7, 1), .flags = TIDE_BLOCK_WILL_INIT, DATA(empty_tuple)}));

    struct sim_watch *reads = SIM_RULE(fake->disk, .calls = SIM_READ, .path = "*/base/5/7");
    EXPECT_OK(fake_replay(fake));
    EXPECT_EQUAL(sim_watch_hits(reads), 0);
    EXPECT_EQUAL(mark_at(fake, PAGE(7, 0)), 3);
    page = fake_get_page(fake, PAGE(7, 1));
    EXPECT_EQUAL(heap_tuple(&page, 1)->xmin, 77);
}

TEST(a_torn_page_that_no_image_covers_is_an_error)
{
    struct fake *fake = fake_cluster();
    fake_put_page(fake, PAGE(7, 0), marked_page(1));
    tear(fake, PAGE(7, 0));
    tide_lsn lsn = fake_append_delta(fake, PAGE(7, 0), 3);
    EXPECT_ERROR(fake_replay(fake), -EBADMSG,
                 format_text("Generic/Generic record at %s", lsn_text(lsn)));
    EXPECT(strstr(tide_last_error(), "base/5/7") && strstr(tide_last_error(), "checksum"));
}

/* ---- The maps ---- */

static void append_delete(struct fake *fake, uint32_t block, bool names_map)
{
    struct xmax_record record = {.xmax = 88, .slot = 1, .flags = CLEARS_VISIBILITY};
    const tide_wal_block blocks[] = {{.page = PAGE(7, block)}, {.id = 1, .page = VM_PAGE(7)}};
    APPEND(fake, TIDE_WAL_HEAP, HEAP_DELETE, .xid = 88, DATA(record), .blocks = blocks,
           .block_count = 1 + names_map);
}

TEST(a_torn_map_page_is_zeroed)
{
    struct fake *fake = fake_cluster();
    fake_put_page(fake, PAGE(7, 0), heap_page(1));
    fake_put_page(fake, VM_PAGE(7), full_vm_page());
    tear(fake, VM_PAGE(7));
    append_delete(fake, 0, false);
    EXPECT_OK(fake_replay(fake));
    EXPECT_EQUAL(vm_bits_of(fake, 7, 100), 0);
}

TEST_ROUNDS(visibility_bits_are_cleared_even_if_the_heap_change_is_skipped, 2)
{
    struct fake *fake = fake_cluster();
    struct page newer = heap_page(1);
    tide_page_set_lsn(&newer, UINT32_MAX);
    fake_put_page(fake, PAGE(7, 1), newer);
    fake_put_page(fake, VM_PAGE(7), full_vm_page());
    append_delete(fake, 1, test_round);
    EXPECT_OK(fake_replay(fake));

    struct page page = fake_get_page(fake, PAGE(7, 1));
    EXPECT_EQUAL(heap_tuple(&page, 1)->xmax, 0);
    for (uint32_t block = 0; block < 3; block++)
        EXPECT_EQUAL(vm_bits_of(fake, 7, block), block == 1 ? 0 : VM_ALL_BITS);
    page = fake_get_page(fake, VM_PAGE(7));
    EXPECT_EQUAL(tide_page_lsn(&page), test_round ? fake->end_lsn : 0);
}

/* An update within one page has no block 1, so the map is second in the list with a later id. */
TEST(block_references_are_found_by_id)
{
    struct fake *fake = fake_cluster();
    fake_put_page(fake, PAGE(7, 0), heap_page(1));
    fake_put_page(fake, VM_PAGE(7), full_vm_page());
    struct update_record update = {{.xmax = 88, .slot = 1, .flags = CLEARS_VISIBILITY},
                                   .new_slot = 2};
    APPEND(fake, TIDE_WAL_HEAP, HEAP_HOT_UPDATE, .xid = 88, DATA(update),
           BLOCKS({.page = PAGE(7, 0), DATA(empty_tuple)}, {.id = 3, .page = VM_PAGE(7)}));
    EXPECT_OK(fake_replay(fake));
    struct page page = fake_get_page(fake, PAGE(7, 0));
    EXPECT_EQUAL(heap_tuple(&page, 1)->xmax, 88);
    EXPECT_EQUAL(heap_tuple(&page, 2)->xmin, 88);
    EXPECT_EQUAL(vm_bits_of(fake, 7, 0), 0);
}

static void append_prune(struct fake *fake, uint32_t block, unsigned flags)
{
    const uint8_t record[] = {0, PRUNE_HAS_UNUSED | flags};
    const uint16_t unused[] = {1, 1};
    APPEND(fake, TIDE_WAL_HEAP2, HEAP2_PRUNE_VACUUM_CLEANUP, DATA(record),
           BLOCKS({.page = PAGE(7, block), DATA(unused)}));
}

static int count_compaction(void *context, void *page)
{
    ++*(int *)context;
    return tide_page_compact(page);
}

TEST(a_prune_moves_tuples_only_under_the_cleanup_lock)
{
    struct fake *fake = fake_cluster();
    struct page before = heap_page(3);
    for (uint32_t block = 0; block < 2; block++) {
        fake_put_page(fake, PAGE(7, block), before);
        append_prune(fake, block, block ? PRUNE_MOVES_TUPLES : 0);
    }
    int compactions = 0;
    fake->options.compact = count_compaction;
    fake->options.context = &compactions;
    EXPECT_OK(fake_replay(fake));
    EXPECT_EQUAL(compactions, 1);
    for (uint32_t block = 0; block < 2; block++) {
        struct page after = fake_get_page(fake, PAGE(7, block));
        EXPECT_EQUAL(*tide_page_lp(&after, 1), 0);
        EXPECT_EQUAL(*tide_page_lp(&after, 3), *tide_page_lp(&before, 3) + block * TUPLE_BYTES);
        EXPECT_EQUAL(heap_tuple(&after, 3)->xmin, 3);
    }
}

static void expect_free_space(struct fake *fake, uint32_t kept_blocks)
{
    tide_pool_options options = fake->pool;
    options.owner = TIDE_OWNER_POSTGRES;
    options.format = tide_page_slotted_format(true);
    tide_pool *pool;
    tide_rel *rel;
    EXPECT_OK(tide_pool_open(fake->dir, &options, &pool));
    EXPECT_OK(tide_rel_open(pool, REL(7), &rel));
    for (uint32_t block = 0; block < 10; block++) {
        unsigned bytes;
        EXPECT_OK(tp_fsm_get(rel, block, &bytes));
        struct page page =
            block < kept_blocks ? fake_get_page(fake, PAGE(7, block)) : (struct page){0};
        EXPECT_EQUAL(bytes, tide_page_free_space(&page, 1) / 32 * 32);
    }
    EXPECT_OK(tp_fsm_summarize(rel));
    for (int search = 0; search < 20; search++) {
        uint32_t block;
        EXPECT_OK(tp_fsm_search(rel, 100, &block));
        EXPECT(block < kept_blocks);
    }
    EXPECT_OK(tide_pool_close(pool));
}

TEST_ROUNDS(a_truncate_clears_the_tails_of_the_maps, 2)
{
    struct fake *fake = fake_for_round(test_round);
    for (uint32_t block = 0; block < 10; block++) {
        fake_put_page(fake, PAGE(7, block), heap_page(2 + block % 5));
        append_prune(fake, block, PRUNE_MOVES_TUPLES);
    }
    fake_put_page(fake, (tide_page_id){REL(7), TIDE_FORK_VM, 1}, full_vm_page());
    /* The image comes first, so the tail must be cleared after it. */
    struct page map = full_vm_page();
    APPEND(fake, TIDE_WAL_XLOG, XLOG_FPI,
           BLOCKS({.page = VM_PAGE(7),
                   .flags = TIDE_BLOCK_APPLY_IMAGE,
                   .image = map.bytes,
                   .image_bytes = sizeof map}));
    EXPECT_OK(fake_replay(fake));
    expect_free_space(fake, 10);

    fake_append_truncate(fake, REL(7), 5);
    EXPECT_OK(fake_replay(fake));
    expect_free_space(fake, 5);
    EXPECT_EQUAL(fake_size(fake, "base/5/7_vm"), TIDE_PAGE_BYTES);
    map = fake_get_page(fake, VM_PAGE(7));
    for (uint32_t block = 0; block < VM_HEAP_BLOCKS_PER_PAGE; block++)
        EXPECT_EQUAL(vm_bits(&map, block), block < 5 ? VM_ALL_BITS : 0);
}

/* ---- Transactions ---- */

/* The rounds are commit and abort, then the same for a prepared transaction. */
TEST_ROUNDS(an_outcome_changes_exactly_the_listed_ids_and_files, 4)
{
    const uint8_t kinds[] = {TRANSACTION_COMMIT, TRANSACTION_ABORT, TRANSACTION_COMMIT_PREPARED,
                             TRANSACTION_ABORT_PREPARED};
    bool is_commit = test_round % 2 == 0, was_prepared = test_round >= 2;
    struct fake *fake = fake_cluster();
    for (uint32_t number = 7; number <= 9; number++) {
        fake_put_page(fake, PAGE(number, 0), heap_page(1));
        fake_put_page(fake, VM_PAGE(number), full_vm_page());
    }
    uint32_t parts = OUTCOME_DATABASE | OUTCOME_SUBTRANSACTIONS | OUTCOME_DROPPED_FILES |
                     OUTCOME_DROPPED_STATS | (is_commit ? OUTCOME_INVALIDATIONS : 0) |
                     (was_prepared ? OUTCOME_PREPARED_XID : 0);
    /* The statistics and invalidations look like relation 8 and transaction 8, to catch a parser
     * that loses its place. */
    uint32_t words[32] = {
        0, 0, parts, 5,    1663, 2, 21, XACTS_PER_PAGE + 1, 2, 1663, 5, 7, 1663, 5, 9, 1, 1663, 5,
        8, 8, 1,     1663, 5,    8, 8};
    size_t count = is_commit ? 25 : 20;
    words[count] = 20;
    APPEND(fake, TIDE_WAL_TRANSACTION, kinds[test_round] | TRANSACTION_HAS_PARTS,
           .xid = was_prepared ? 8 : 20, .data = (void *)words,
           .data_bytes = (count + was_prepared) * 4);
    EXPECT_OK(fake_replay(fake));

    for (uint32_t number = 7; number <= 9; number++) {
        EXPECT_EQUAL(fake_size(fake, fake_file_of(PAGE(number, 0))) > 0, number == 8);
        EXPECT_EQUAL(fake_size(fake, fake_file_of(VM_PAGE(number))) > 0, number == 8);
    }
    struct xact_log *xacts;
    EXPECT_OK(tp_xact_log_open(fake->io, fake->dir, false, &xacts));
    for (uint32_t xid = 3; xid < 2 * XACTS_PER_PAGE; xid++) {
        bool is_listed = xid == 20 || xid == 21 || xid == XACTS_PER_PAGE + 1;
        EXPECT_EQUAL(tp_xact_log_get(xacts, xid), !is_listed  ? XACT_IN_PROGRESS
                                                  : is_commit ? XACT_COMMITTED
                                                              : XACT_ABORTED);
    }
    tp_xact_log_close(xacts);
}

/* Round 0 lists the folder. It cannot in round 1, and in round 2 the folder is too large. */
TEST_ROUNDS(many_drops_and_creates_leave_the_same_files_whether_or_not_the_folder_is_listed, 3)
{
    const char *const suffixes[] = {"", "_fsm", "_vm", "_init", ".1"};
    const uint32_t count = 64;
    struct fake *fake = fake_cluster();
    for (uint32_t i = 0; i < count; i++) {
        for (size_t j = 0; j < LENGTH_OF(suffixes); j++) {
            if ((i | 1) >> j & 1)
                fake_write(fake, format_text("base/5/%u%s", 100 + i, suffixes[j]), "", 0, 0);
        }
        fake_append_drop(fake, REL(100 + i));
        struct wal_create create = {REL(i % 2 ? 100 + i : 200 + i), TIDE_FORK_MAIN};
        APPEND(fake, TIDE_WAL_STORAGE, STORAGE_CREATE, DATA(create));
    }
    fake_put_page(fake, PAGE(200, 0), marked_page(7));
    for (uint32_t i = 0; test_round == 2 && i < 32 * count; i++)
        fake_write(fake, format_text("base/5/%u", 1000 + i), "", 0, 0);
    fake_save(fake);
    SIM_RULE(fake->disk, .calls = SIM_LIST, .path = "*/base/5", .is_lasting = true,
             .error = test_round == 1 ? -EIO : 0);
    struct sim_watch *lookups =
        SIM_RULE(fake->disk, .calls = SIM_STAT, .path = "*/base/5/2??*", .is_lasting = true);
    fake->pool.no_sync = true;

    EXPECT_OK(tide_replay(fake->dir, &fake->options, NULL));
    EXPECT_EQUAL(sim_watch_hits(lookups), test_round == 0 ? 1 : count / 2 * TIDE_FORK_COUNT);
    EXPECT_EQUAL(fake_size(fake, "base/5/200"), TIDE_PAGE_BYTES);
    for (uint32_t i = 0; i < count; i++) {
        for (size_t j = 0; j < LENGTH_OF(suffixes); j++)
            EXPECT_EQUAL(fake_size(fake, format_text("base/5/%u%s", 100 + i, suffixes[j])),
                         i % 2 && j == 0 ? 0 : -ENOENT);
        if (i > 0)
            EXPECT_EQUAL(fake_size(fake, format_text("base/5/%u", 200 + i)), i % 2 ? -ENOENT : 0);
    }
}

TEST(pages_of_pg_xact_are_zeroed_and_its_old_files_removed)
{
    struct fake *fake = fake_cluster();
    struct page committed;
    memset(&committed, 0x55, sizeof committed);
    for (const char *const *name = WORDS("pg_xact/0000", "pg_xact/0001"); *name; name++)
        fake_write(fake, *name, &committed, sizeof committed, 0);
    APPEND(fake, TIDE_WAL_CLOG, CLOG_ZERO_PAGE, WORDS_32(32, 0));
    APPEND(fake, TIDE_WAL_CLOG, CLOG_TRUNCATE, WORDS_32(32, 0, 32 * XACTS_PER_PAGE, 5));
    EXPECT_OK(fake_replay(fake));
    EXPECT_EQUAL(fake_size(fake, "pg_xact/0000"), -ENOENT);
    struct xact_log *xacts;
    EXPECT_OK(tp_xact_log_open(fake->io, fake->dir, false, &xacts));
    EXPECT_EQUAL(tp_xact_log_get(xacts, 32 * XACTS_PER_PAGE + 9), XACT_IN_PROGRESS);
    tp_xact_log_close(xacts);
}

TEST_ROUNDS(a_record_that_is_cut_short_is_damage, 6)
{
    static const uint8_t kinds[][2] = {
        {TIDE_WAL_TRANSACTION, TRANSACTION_COMMIT | TRANSACTION_HAS_PARTS},
        {TIDE_WAL_STORAGE, STORAGE_TRUNCATE},
        {TIDE_WAL_POOL, POOL_EXTEND},
        {TIDE_WAL_DATABASE, DATABASE_DROP},
        {TIDE_WAL_STORAGE, STORAGE_CREATE},
        {TIDE_WAL_TABLESPACE, TABLESPACE_CREATE},
    };
    struct fake *fake = fake_cluster();
    const uint32_t ones = UINT32_MAX;
    tide_lsn lsn = APPEND(fake, kinds[test_round][0], kinds[test_round][1], .xid = 20,
                          WORDS_32(ones, ones, ones, ones));
    EXPECT_ERROR(fake_replay(fake), -EBADMSG, format_text("record at %s", lsn_text(lsn)));
}

/* ---- Other kinds ---- */

TEST_ROUNDS(replay_stops_at_a_kind_that_it_cannot_apply, 9)
{
    static const struct {
        uint8_t manager, info;
        const char *name;
    } kinds[] = {
        {TIDE_WAL_GIN, 0x20, "Gin/0x20"},
        {TIDE_WAL_GIST, 0, "Gist/0x00"},
        {TIDE_WAL_SPGIST, 0x10, "SPGist/0x10"},
        {TIDE_WAL_BRIN, 0x10, "BRIN/0x10"},
        {TIDE_WAL_HASH, 0x20, "Hash/0x20"},
        {TIDE_WAL_BTREE, 0xF0, "Btree/0xF0"},
        {TIDE_WAL_XLOG, 0xC0, "XLOG/0xC0"},
        {50, 0, "unknown050/0x00"},
        {130, 0, "custom130/0x00"},
    };
    struct fake *fake = fake_cluster();
    fake->options.threads = 2;
    fake_put_page(fake, PAGE(7, 0), marked_page(1));
    fake_append_delta(fake, PAGE(7, 0), 2);
    tide_lsn lsn = APPEND(fake, kinds[test_round].manager, kinds[test_round].info, .xid = 0);
    fake_append_drop(fake, REL(7));
    EXPECT_ERROR(fake_replay(fake), -ENOTSUP,
                 format_text("%s record at %s", kinds[test_round].name, lsn_text(lsn)));
    EXPECT_EQUAL(mark_at(fake, PAGE(7, 0)), 2);
}

/* Multiplies the page's mark by 10 and adds the record's digit, so that order shows. */
static int append_digit(void *context, const tide_wal_record *record, const tide_wal_block *block,
                        void *page)
{
    uint8_t digit = record->data[record->data_bytes - 1];
    if (digit > 9)
        return tide_fail(-EDOM, "%u is no digit", digit);
    uint64_t *number = block ? (uint64_t *)((char *)page + TIDE_PAGE_BYTES) - 1 : context;
    if (block && block->flags & TIDE_BLOCK_WILL_INIT)
        EXPECT_OK(tide_page_init(page, sizeof *number));
    *number = *number * 10 + digit;
    return 0;
}

TEST_ROUNDS(an_embedders_records_are_applied_once_and_in_order, 2)
{
    struct fake *fake = fake_for_round(test_round);
    uint64_t blockless = 0;
    const tide_record_type type = {200, &blockless, append_digit};
    fake->options.record_types = &type;
    fake->options.record_type_count = 1;
    fake->options.threads = 2;
    fake_put_page(fake, PAGE(7, 0), marked_page(9));

    static uint8_t huge[3 << 20];
    huge[sizeof huge - 1] = 2; /* An initializer this long takes clang-tidy many minutes. */
    uint8_t digit = 1;
    APPEND(
        fake, 200, 0, DATA(digit),
        BLOCKS({.page = PAGE(7, 0)}, {.id = 4, .page = PAGE(7, 1), .flags = TIDE_BLOCK_WILL_INIT}));
    APPEND(fake, 200, 0, DATA(huge), BLOCKS({.page = PAGE(7, 1)}, {.id = 1, .page = PAGE(7, 0)}));
    for (digit = 3; digit <= 4; digit++) {
        APPEND(fake, 200, 0, DATA(digit), BLOCKS({.page = PAGE(7, 0)}));
        APPEND(fake, 200, 0, DATA(digit));
    }
    EXPECT_OK(fake_replay(fake));
    EXPECT_EQUAL(blockless, 34);
    EXPECT_OK(fake_replay(fake));
    EXPECT_EQUAL(mark_at(fake, PAGE(7, 0)), 91234);
    EXPECT_EQUAL(mark_at(fake, PAGE(7, 1)), 12);

    digit = 10;
    APPEND(fake, 200, 0x30, DATA(digit), BLOCKS({.page = PAGE(7, 0)}));
    EXPECT_ERROR(fake_replay(fake), -EDOM, "block 0 of base/5/7: 10 is no digit");
}

TEST(the_report_counts_each_kind)
{
    struct fake *fake = fake_cluster();
    fake_put_page(fake, PAGE(7, 0), marked_page(1));
    for (uint32_t i = 0; i < 500; i++)
        fake_append_delta(fake, PAGE(7 + (i < 200), 0), i);
    fake_append_drop(fake, REL(8));
    EXPECT_OK(fake_replay(fake));

    const tide_replay_report *report = fake->report;
    EXPECT_EQUAL(report->start_lsn, fake->control.checkpoint_lsn);
    EXPECT_EQUAL(report->end.last_lsn, fake->last_lsn);
    EXPECT_EQUAL(report->records, 502);
    EXPECT_EQUAL(report->changes, 500);
    EXPECT_EQUAL(report->changes_discarded, 200);
    EXPECT_EQUAL(report->kind_count, 3);
    EXPECT_EQUAL(report->kinds[1].info, TRANSACTION_COMMIT);
    EXPECT_EQUAL(report->kinds[2].manager, TIDE_WAL_GENERIC);
    EXPECT_EQUAL(report->kinds[2].records, 500);
    EXPECT_EQUAL(report->kinds[2].bytes, 500 * (24 + 20 + 12));
    EXPECT(report->kinds[2].apply_ns > 0);
}
