/* Records made by hand, for what PostgreSQL's workloads cannot show. */
#include "access/actions.h"
#include "access/maps.h"
#include "tests/support/harness.h"

static _Alignas(8) uint8_t page[TIDE_PAGE_BYTES];
static struct page_change changes[MAX_PAGE_CHANGES];
static int free_bytes = FREE_SPACE_UNCHANGED;

static tide_wal_block block_of(unsigned id, tide_fork fork, uint32_t number, const void *data,
                               size_t bytes)
{
    return (tide_wal_block){
        .page = {{1663, 5, 7}, fork, number},
        .id = (uint8_t)id,
        .data = data,
        .data_bytes = (uint16_t)bytes,
    };
}

static int split(unsigned manager, unsigned info, const void *main, size_t main_bytes,
                 const tide_wal_block *blocks, size_t block_count)
{
    tide_wal_record record = {
        .end_lsn = 1000,
        .blocks = blocks,
        .data = main,
        .data_bytes = (uint32_t)main_bytes,
        .xid = 50,
        .manager = (uint8_t)manager,
        .info = (uint8_t)info,
        .block_count = (uint8_t)block_count,
    };
    tide_relid ids[MAX_PAGE_CHANGES];
    return tp_record_split(&record, changes, ids);
}

static int redo(unsigned index)
{
    return tp_change_redo(&changes[index], page, &(struct apply_options){0}, &free_bytes);
}

static void make_heap_page(unsigned tuple_count)
{
    static const uint8_t tuple[32];
    EXPECT_OK(tide_page_init(page, 0));
    while (tuple_count-- > 0)
        EXPECT_OK(tide_page_add(page, TIDE_ANY_SLOT, tuple, sizeof tuple, 0, NULL));
}

/* Redoes a change of the map on a page that is all ones, and returns a block's bits. */
static unsigned bits_after(unsigned index, uint32_t heap_block)
{
    EXPECT_OK(tide_page_init(page, 0));
    memset(page + TIDE_PAGE_HEADER_BYTES, 0xFF, TIDE_PAGE_BYTES - TIDE_PAGE_HEADER_BYTES);
    EXPECT(changes[index].fork == TIDE_FORK_VM && changes[index].block == vm_block_of(heap_block));
    EXPECT_EQUAL(redo(index), 1);
    return vm_bits(page, heap_block);
}

TEST(an_update_clears_bits_on_one_map_page_or_two_whether_named_or_implied)
{
    const uint32_t far = VM_HEAP_BLOCKS_PER_PAGE + 1;
    struct update_record record = {.old.flags = CLEARS_VISIBILITY | UPDATE_CLEARS_NEW_VISIBILITY};
    tide_wal_block blocks[] = {block_of(0, TIDE_FORK_MAIN, 9, NULL, 0),
                               block_of(1, TIDE_FORK_MAIN, 4, NULL, 0),
                               block_of(2, TIDE_FORK_VM, 0, NULL, 0)};
    for (size_t named = 0; named < 2; named++) {
        blocks[1].page.block = 4;
        EXPECT_EQUAL(split(TIDE_WAL_HEAP, HEAP_UPDATE, &record, sizeof record, blocks, 2 + named),
                     3);
        EXPECT(bits_after(2, 9) == 0 && bits_after(2, 4) == 0 && bits_after(2, 5) == VM_ALL_BITS);
        EXPECT_EQUAL(tide_page_lsn(page), named ? 1000 : 0);

        blocks[1].page.block = far;
        EXPECT_EQUAL(split(TIDE_WAL_HEAP, HEAP_UPDATE, &record, sizeof record, blocks, 2 + named),
                     4);
        EXPECT(bits_after(named ? 2 : 3, 9) == 0 && bits_after(named ? 2 : 3, 1) == VM_ALL_BITS);
        EXPECT(bits_after(named ? 3 : 2, far) == 0);
    }
}

TEST(a_lock_clears_only_the_frozen_bit_even_beside_an_image)
{
    struct xmax_record record = {.slot = 1, .flags = CLEARS_VISIBILITY};
    tide_wal_block block = block_of(0, TIDE_FORK_MAIN, 6, NULL, 0);
    block.flags = TIDE_BLOCK_APPLY_IMAGE;
    EXPECT_EQUAL(split(TIDE_WAL_HEAP, HEAP_LOCK, &record, sizeof record, &block, 1), 2);
    EXPECT_EQUAL(changes[0].need, NEEDS_NOTHING);
    EXPECT_EQUAL(bits_after(1, 6), VM_ALL_VISIBLE);
}

TEST(a_prune_without_the_cleanup_flag_moves_no_tuple)
{
    static const uint16_t unused[] = {2, 1, 4};
    tide_wal_block block = block_of(0, TIDE_FORK_MAIN, 0, unused, sizeof unused);
    for (unsigned may_move = 0; may_move < 2; may_move++) {
        make_heap_page(4);
        tide_lp kept = *tide_page_lp(page, 2);
        uint8_t record[] = {0, (uint8_t)(PRUNE_HAS_UNUSED | (may_move ? PRUNE_MOVES_TUPLES : 0))};
        EXPECT_EQUAL(split(TIDE_WAL_HEAP2, HEAP2_PRUNE_VACUUM_CLEANUP, record, 2, &block, 1), 1);
        EXPECT_EQUAL(redo(0), 1);
        EXPECT_EQUAL(tide_page_slot_count(page), 3);
        EXPECT_EQUAL(*tide_page_lp(page, 2) != kept, may_move);

        /* The page has the change now, but the map may still lack it. */
        free_bytes = FREE_SPACE_UNCHANGED;
        EXPECT_EQUAL(redo(0), 0);
        EXPECT_EQUAL(free_bytes, tide_page_heap_free_space(page));
    }
}

TEST(a_record_that_does_not_suit_its_page_is_refused)
{
    struct xmax_record record = {.slot = 3};
    tide_wal_block block = block_of(0, TIDE_FORK_MAIN, 0, NULL, 0);
    EXPECT_EQUAL(split(TIDE_WAL_HEAP, HEAP_DELETE, &record, sizeof record, &block, 1), 1);
    EXPECT_EQUAL(redo(0), -ENODATA);
    make_heap_page(2);
    EXPECT_ERROR(redo(0), -EBADMSG, "slot 3");
    EXPECT_OK(tide_page_init(page, sizeof(struct btree_special)));
    EXPECT_ERROR(redo(0), -EBADMSG, "not of the kind");

    EXPECT_ERROR(split(TIDE_WAL_HEAP, HEAP_DELETE, &record, 7, &block, 1), -EBADMSG, "length");
    EXPECT_ERROR(split(TIDE_WAL_HEAP, HEAP_DELETE, &record, 8, NULL, 0), -EBADMSG, "blocks");
    EXPECT_ERROR(split(TIDE_WAL_HEAP, HEAP_INSERT | HEAP_INIT_PAGE, &record, 8, &block, 1),
                 -EBADMSG, "blocks");
    EXPECT_ERROR(split(TIDE_WAL_BTREE, 0xF0, &record, 8, &block, 1), -ENOTSUP, "unknown");
    EXPECT_ERROR(split(TIDE_WAL_GIN, 0, &record, 8, &block, 1), -ENOTSUP, "unknown");
}

TEST(a_delta_is_applied_whole_or_not_at_all)
{
    uint16_t fragments[] = {8190, 2, 0xABCD, offsetof(tide_page_header, lower), 2, 8190};
    tide_wal_block block = block_of(0, TIDE_FORK_MAIN, 0, fragments, sizeof fragments);
    make_heap_page(1);
    page[100] = 1;
    EXPECT_EQUAL(split(TIDE_WAL_GENERIC, 0, NULL, 0, &block, 1), 1);
    EXPECT_ERROR(redo(0), -EBADMSG, "impossible bounds");
    fragments[3] = 8191;
    EXPECT_ERROR(redo(0), -EBADMSG, "length");
    EXPECT(page[8191] == 0 && page[100] == 1);
    fragments[3] = 8170;
    EXPECT_EQUAL(redo(0), 1);
    EXPECT(page[8191] == 0xAB && page[100] == 0);
}
