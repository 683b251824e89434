#include "tests/page/directory.h"

#include <fcntl.h>
#include <unistd.h>

tide_pool *open_slotted_pool(const char *dir, bool has_checksums)
{
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.frames = 64;
    options.segment_blocks = SLOTTED_SEGMENT_BLOCKS;
    options.format = tide_page_slotted_format(has_checksums);
    tide_pool *pool;
    EXPECT_OK(tide_pool_open(dir, &options, &pool));
    return pool;
}

const char *make_slotted_directory(bool has_checksums)
{
    const char *dir = scratch_path("slotted");
    tide_pool *pool = open_slotted_pool(dir, has_checksums);
    tide_rel *rel;
    EXPECT_OK(tide_rel_create(pool, SLOTTED_RELATION, &rel));
    EXPECT_OK(tide_rel_extend(rel, TIDE_FORK_MAIN, SLOTTED_BLOCKS, NULL));
    for (uint32_t block = 0; block < SLOTTED_BLOCKS - 1; block++) {
        tide_buf buf;
        EXPECT_OK(tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_EXCLUSIVE, &buf));
        EXPECT_OK(tide_page_init(buf.page, 0));
        EXPECT_OK(tide_page_add(buf.page, TIDE_ANY_SLOT, &block, sizeof block, 0, NULL));
        tide_buf_mark_dirty(&buf);
        tide_buf_release(&buf);
    }
    EXPECT_OK(tide_pool_close(pool));
    return dir;
}

void flip_byte(const char *dir, const char *name, size_t position)
{
    int folder = open(dir, O_RDONLY | O_CLOEXEC);
    int file = openat(folder, name, O_RDWR | O_CLOEXEC);
    unsigned char byte;
    EXPECT_EQUAL(pread(file, &byte, 1, (off_t)position), 1);
    byte ^= 0xff;
    EXPECT_EQUAL(pwrite(file, &byte, 1, (off_t)position), 1);
    close(file);
    close(folder);
}
