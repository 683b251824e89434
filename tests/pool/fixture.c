#include "tests/pool/fixture.h"

#include "storage/file.h"

#include <stdio.h>
#include <string.h>

struct sim_disk *disk;
const char *pool_dir;
tide_pool_options options;
tide_pool *pool;

static void reset_options(size_t frames)
{
    options = (tide_pool_options)TIDE_POOL_OPTIONS_INIT;
    options.frames = frames;
    options.no_background_writer = true;
}

void use_sim_disk(size_t frames)
{
    reset_options(frames);
    if (disk)
        sim_disk_destroy(disk);
    disk = sim_disk_create();
    options.io = sim_disk_io(disk);
    pool_dir = "/db";
}

void use_real_files(size_t frames)
{
    reset_options(frames);
    options.no_sync = true; /* Syncs are tested on the simulated disk. */
    pool_dir = scratch_path("db");
}

void open_pool(void)
{
    EXPECT_OK(tide_pool_open(pool_dir, &options, &pool));
}

void start_pool(size_t frames)
{
    use_sim_disk(frames);
    open_pool();
}

static void forget_pool(void)
{
    pool = NULL;
    if (disk)
        EXPECT_EQUAL(sim_disk_usage(disk).open_files, 0);
}

void close_pool(void)
{
    EXPECT_OK(tide_pool_close(pool));
    forget_pool();
}

void abandon_pool(void)
{
    EXPECT_OK(tide_pool_abandon(pool));
    forget_pool();
}

void reopen_pool(void)
{
    close_pool();
    open_pool();
}

void lose_power(void)
{
    sim_disk_cut_power(disk);
    abandon_pool();
    sim_disk_restart(disk, SIM_LOSE_ALL);
    open_pool();
}

tide_pool_stats stats(void)
{
    tide_pool_stats now;
    tide_pool_get_stats(pool, &now);
    return now;
}

tide_rel *make_rel(uint32_t number, uint32_t nblocks)
{
    tide_rel *rel;
    EXPECT_OK(tide_rel_create(pool, relid(number), &rel));
    EXPECT_OK(tide_rel_extend_to(rel, MAIN, nblocks));
    write_blocks(rel, 0, nblocks, 1);
    return rel;
}

tide_rel *make_cold_rel(uint32_t number, uint32_t nblocks)
{
    tide_rel *rel = make_rel(number, nblocks);
    EXPECT_OK(tide_pool_checkpoint(pool));
    EXPECT_OK(discard_buffers(rel, 0));
    return rel;
}

tide_rel *open_rel(uint32_t number)
{
    tide_rel *rel;
    EXPECT_OK(tide_rel_open(pool, relid(number), &rel));
    return rel;
}

uint32_t nblocks_of(tide_rel *rel, tide_fork fork)
{
    uint32_t nblocks;
    EXPECT_OK(tide_rel_nblocks(rel, fork, &nblocks));
    return nblocks;
}

struct tally {
    uint32_t number, pages;
};

static int tally_page(void *pointer, const tide_resident_page *page)
{
    struct tally *tally = pointer;
    tally->pages += page->id.rel.number == tally->number;
    return 0;
}

uint32_t resident_pages_of(uint32_t number)
{
    struct tally tally = {number, 0};
    EXPECT_OK(tide_pool_list_resident(pool, tally_page, &tally));
    return tally.pages;
}

int truncate_to(tide_rel *rel, uint32_t nblocks)
{
    return tide_rel_truncate(&(tide_tail){rel, MAIN, nblocks}, 1);
}

int discard_buffers(tide_rel *rel, unsigned flags)
{
    return tide_drop_buffers(&(tide_tail){rel, MAIN, 0}, 1, flags);
}

static size_t stamped_bytes(void)
{
    return options.page_size - (options.format ? sizeof(struct stamp) : 0);
}

void stamp_page(void *page, struct stamp stamp)
{
    size_t bytes = stamped_bytes();
    memcpy(page, &stamp, sizeof stamp);
    for (size_t done = sizeof stamp; done < bytes; done *= 2)
        memcpy((char *)page + done, page, MIN(done, bytes - done));
}

uint32_t version_of(const void *page, struct stamp owner)
{
    const struct stamp *stamps = page;
    if (memcmp(stamps, stamps + 1, stamped_bytes() - sizeof owner) != 0)
        FAIL("block %u of fork %u of %u is not whole", owner.block, owner.fork, owner.number);
    owner.version = stamps->version;
    if (memcmp(stamps, owner.version ? &owner : &(struct stamp){0}, sizeof owner) != 0)
        FAIL("block %u of fork %u of %u holds block %u of fork %u of %u", owner.block, owner.fork,
             owner.number, stamps->block, stamps->fork, stamps->number);
    return owner.version;
}

int try_write(tide_rel *rel, tide_fork fork, uint32_t block, tide_latch latch, uint32_t version)
{
    tide_buf buf;
    int error = tide_buf_get(rel, fork, block, latch, &buf);
    if (error)
        return error;
    stamp_page(buf.page, (struct stamp){tide_rel_id(rel).number, fork, block, version});
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);
    return 0;
}

int try_read(tide_rel *rel, tide_fork fork, uint32_t block, uint32_t *version)
{
    tide_buf buf;
    int error = tide_buf_get(rel, fork, block, TIDE_LATCH_SHARED, &buf);
    EXPECT(error ? !buf.page : !!buf.page);
    if (!error)
        *version = version_of(buf.page, (struct stamp){tide_rel_id(rel).number, fork, block, 0});
    tide_buf_release(&buf);
    return error;
}

void write_blocks(tide_rel *rel, uint32_t first, uint32_t end, uint32_t version)
{
    for (uint32_t block = first; block < end; block++)
        EXPECT_OK(try_write(rel, MAIN, block, TIDE_LATCH_EXCLUSIVE, version));
}

void expect_blocks(tide_rel *rel, uint32_t first, uint32_t end, uint32_t version)
{
    for (uint32_t block = first, found = 0; block < end; block++) {
        EXPECT_OK(try_read(rel, MAIN, block, &found));
        if (found != version)
            FAIL("block %u of %u has version %u, not %u", block, tide_rel_id(rel).number, found,
                 version);
    }
}

tide_buf hold(tide_rel *rel, uint32_t block, tide_latch latch)
{
    tide_buf buf;
    EXPECT_OK(tide_buf_get(rel, MAIN, block, latch, &buf));
    return buf;
}

uint32_t stored_version(uint32_t number, uint32_t block)
{
    const tide_io *io = sim_disk_backdoor(disk);
    char path[64];
    struct stamp page[PAGE_BYTES / sizeof(struct stamp)];
    snprintf(path, sizeof path, REL_PATH "%u", number);
    int file = tp_file_open(io, path, O_RDONLY);
    EXPECT(file >= 0);
    EXPECT_EQUAL(tp_file_read(io, file, path, page, PAGE_BYTES, (uint64_t)block * PAGE_BYTES),
                 PAGE_BYTES);
    io->close(io->context, file);
    return version_of(page, (struct stamp){number, MAIN, block, 0});
}

/* One word of each sector shows any tear, and costs little under a sanitizer. */
static uint64_t checksum(const uint64_t *words, const tide_page_id *id)
{
    uint64_t sum = id->block + 1ULL;
    for (size_t i = 1; i < options.page_size / sizeof *words; i += 64)
        sum = sum * 1000003 + words[i];
    return sum;
}

static int verify_checksum(void *context, const void *page, const tide_page_id *id)
{
    (void)context;
    if (((const uint64_t *)page)[stamped_bytes() / 8] != checksum(page, id))
        return tide_fail(-EBADMSG, "the test's checksum is wrong");
    return 0;
}

static void seal_checksum(void *context, void *page, const tide_page_id *id)
{
    (void)context;
    ((uint64_t *)page)[stamped_bytes() / 8] = checksum(page, id);
}

static uint64_t version_as_lsn(void *context, const void *page)
{
    (void)context;
    return ((const struct stamp *)page)->version;
}

const tide_page_format checked_format = {
    .name = "checked",
    .verify = verify_checksum,
    .seal = seal_checksum,
    .lsn = version_as_lsn,
};

int run_checkpoint(void *unused)
{
    (void)unused;
    return tide_pool_checkpoint(pool);
}

int run_drop(void *rel)
{
    return tide_rel_drop(&(tide_rel *){rel}, 1);
}

int run_truncate_to_zero(void *rel)
{
    return truncate_to(rel, 0);
}

int run_get(void *get_call)
{
    struct get_call *call = get_call;
    return tide_buf_get(call->rel, MAIN, call->block, call->latch, &call->buf);
}
