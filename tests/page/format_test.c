/* The slotted format in a pool. */
#include "tests/page/directory.h"

#include <string.h>

TEST_ROUNDS(a_damaged_page_is_an_error_that_names_its_file_and_block, 2)
{
    bool has_checksums = test_round;
    const char *dir = make_slotted_directory(has_checksums);
    flip_byte(dir, "base/5/7.1", 2 * TIDE_PAGE_BYTES + 5000);
    flip_byte(dir, "base/5/7", 3 * TIDE_PAGE_BYTES + offsetof(tide_page_header, special) + 1);

    tide_pool *pool = open_slotted_pool(dir, has_checksums);
    tide_rel *rel;
    tide_buf buf;
    EXPECT_OK(tide_rel_open(pool, SLOTTED_RELATION, &rel));
    for (uint32_t block = 0; block < SLOTTED_BLOCKS; block++) {
        int result = tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf);
        if (block == 3) {
            EXPECT_ERROR(result, -EBADMSG, has_checksums ? "wrong checksum" : "impossible page");
            EXPECT(strstr(tide_last_error(), "base/5/7") && strstr(tide_last_error(), "block 3"));
        } else if (block == SLOTTED_SEGMENT_BLOCKS + 2 && has_checksums) {
            EXPECT_ERROR(result, -EBADMSG, "base/5/7.1");
        } else {
            EXPECT_OK(result);
            bool is_blank = block == SLOTTED_BLOCKS - 1;
            EXPECT_EQUAL(tide_page_slot_count(buf.page), is_blank ? 0 : 1);
            EXPECT_EQUAL(tide_page_head(buf.page)->checksum != 0, has_checksums && !is_blank);
        }
        tide_buf_release(&buf);
    }
    EXPECT_OK(tide_pool_close(pool));
}

TEST(the_format_gives_the_lsn_and_suits_one_page_size)
{
    _Alignas(8) char page[TIDE_PAGE_BYTES] = {0};
    tide_page_set_lsn(page, 77);
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.format = tide_page_slotted_format(true);
    EXPECT_EQUAL(options.format->lsn(options.format->context, page), 77);
    options.page_size = 4096;
    tide_pool *pool;
    EXPECT_ERROR(tide_pool_open(scratch_path("data"), &options, &pool), -EINVAL, "8192");
}
