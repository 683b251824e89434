/* Scenarios for a pool without a log. Each word of a page holds its version. Until a checkpoint a
 * crash may leave any mix of a page's versions, but none from before the last checkpoint. */
#include "base/macros.h"
#include "tests/faults/sweep.h"

#include <string.h>
#include <tidepool/pool.h>

#define RELATIONS    3
#define BLOCKS       10
#define PAGE_BYTES   4096
#define PAGE_WORDS   (PAGE_BYTES / sizeof(uint32_t))
#define SECTOR_WORDS (512 / sizeof(uint32_t))

static tide_pool *pool;
static tide_pool_options options;
static uint32_t last_version;

static struct relation {
    tide_rel *rel; /* NULL while it does not exist, or the pool is closed. */
    uint32_t nblocks, versions[BLOCKS];

    /* What a crash may leave. */
    bool must_exist, may_exist;
    uint32_t least_blocks, most_blocks;
    uint32_t least_versions[BLOCKS];
    bool may_be_zeros[BLOCKS];
} relations[RELATIONS];

#define FOR_EACH(relation)                                                                         \
    for (struct relation * (relation) = relations; (relation) < relations + RELATIONS; (relation)++)

/* The last has a database to itself. */
static tide_relid id_of(const struct relation *relation)
{
    uint32_t index = (uint32_t)(relation - relations);
    return (tide_relid){TIDE_DEFAULT_TABLESPACE, index + 1 < RELATIONS ? 5 : 6, index + 1};
}

static void acknowledge(struct relation *relation)
{
    relation->must_exist = relation->may_exist = relation->rel != NULL;
    relation->least_blocks = relation->most_blocks = relation->nblocks;
    for (uint32_t block = 0; block < BLOCKS; block++) {
        relation->least_versions[block] = relation->versions[block] ?: last_version + 1;
        relation->may_be_zeros[block] = !relation->versions[block];
    }
}

static void expect_cut(struct relation *relation, uint32_t nblocks, bool is_drop)
{
    relation->must_exist &= !is_drop;
    relation->least_blocks = MIN(relation->least_blocks, nblocks);
    memset(relation->may_be_zeros + nblocks, true, BLOCKS - nblocks);
}

static void note_cut(struct relation *relation, uint32_t nblocks, bool is_drop)
{
    relation->nblocks = nblocks;
    memset(relation->versions + nblocks, 0, (BLOCKS - nblocks) * sizeof(uint32_t));
    if (is_drop) {
        tide_rel_close(relation->rel);
        relation->rel = NULL;
    }
}

/* ---- Steps ---- */

static int few_frames(void)
{
    options.frames = 8;
    return 0;
}

static int few_descriptors(void)
{
    options.max_open_files = 4;
    return 0;
}

static int by_scanning(void)
{
    return tide_pool_set_drop_path(pool, TIDE_DROP_SCAN);
}

static int open_pool(void)
{
    int error = pool ? 0 : tide_pool_open(site.dir, &options, &pool);
    FOR_EACH(relation)
        if (!error && relation->must_exist && !relation->rel)
            error = tide_rel_open(pool, id_of(relation), &relation->rel);
    return error;
}

static int grow_one(struct relation *relation)
{
    relation->may_exist = true;
    relation->most_blocks = BLOCKS;
    tide_rel *rel = relation->rel;
    int error = rel ? 0 : tide_rel_create(pool, id_of(relation), &rel);
    if (error)
        return error;
    relation->rel = rel;
    if (!(error = tide_rel_extend_to(rel, TIDE_FORK_MAIN, BLOCKS)))
        relation->nblocks = BLOCKS;
    return error;
}

static int grow(void)
{
    int error = 0;
    FOR_EACH(relation)
        error = error ?: grow_one(relation);
    return error;
}

static int write_page(struct relation *relation, uint32_t block)
{
    tide_buf buf;
    tide_latch latch = TIDE_LATCH_EXCLUSIVE | (block % 2 ? TIDE_LATCH_OVERWRITE : 0);
    int error = tide_buf_get(relation->rel, TIDE_FORK_MAIN, block, latch, &buf);
    if (error)
        return error;
    relation->versions[block] = ++last_version;
    for (size_t i = 0; i < PAGE_WORDS; i++)
        ((uint32_t *)buf.page)[i] = last_version;
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);
    return 0;
}

static int write_pages(void)
{
    int error = 0;
    FOR_EACH(relation)
        for (uint32_t block = 0; block < relation->nblocks && !error; block++)
            error = write_page(relation, block);
    return error;
}

static int read_blocks(const struct relation *relation, const uint32_t *blocks, size_t count)
{
    tide_buf bufs[BLOCKS];
    int error = count == 1
                    ? tide_buf_get(relation->rel, TIDE_FORK_MAIN, *blocks, TIDE_LATCH_SHARED, bufs)
                    : tide_buf_get_many(relation->rel, TIDE_FORK_MAIN, blocks, count,
                                        TIDE_LATCH_SHARED, bufs);
    for (size_t i = 0; i < count && !error; i++) {
        for (size_t word = 0; word < PAGE_WORDS; word += SECTOR_WORDS)
            EXPECT_EQUAL(((uint32_t *)bufs[i].page)[word], relation->versions[blocks[i]]);
        tide_buf_release(&bufs[i]);
    }
    return error;
}

static int read_relation(const struct relation *relation)
{
    uint32_t nblocks;
    int error = tide_rel_nblocks(relation->rel, TIDE_FORK_MAIN, &nblocks);
    if (error)
        return error;
    EXPECT_EQUAL(nblocks, relation->nblocks);
    for (uint32_t block = 0; block < nblocks && !error; block++)
        error = read_blocks(relation, &block, 1);
    if (error || nblocks < BLOCKS)
        return error;
    tide_buf_preload(relation->rel, TIDE_FORK_MAIN, (uint32_t[]){0, 6}, 2);
    return read_blocks(relation, (uint32_t[]){5, 0, 1, 3}, 4);
}

static int read_pages(void)
{
    int error = 0;
    FOR_EACH(relation)
        if (!error && relation->rel)
            error = read_relation(relation);
    return error;
}

static int truncate_all(void)
{
    tide_tail tails[RELATIONS];
    for (uint32_t i = 0; i < RELATIONS; i++) {
        tails[i] = (tide_tail){relations[i].rel, TIDE_FORK_MAIN, 2 * i};
        expect_cut(&relations[i], tails[i].first_block, false);
    }
    int error = tide_rel_truncate(tails, RELATIONS);
    for (uint32_t i = 0; i < RELATIONS && !error; i++)
        note_cut(&relations[i], tails[i].first_block, false);
    return error;
}

static int drop_two(void)
{
    expect_cut(&relations[0], 0, true);
    expect_cut(&relations[1], 0, true);
    int error = tide_rel_drop((tide_rel *[]){relations[0].rel, relations[1].rel}, 2);
    for (uint32_t i = 0; i < 2 && !error; i++)
        note_cut(&relations[i], 0, true);
    return error;
}

static int drop_database(void)
{
    struct relation *relation = &relations[RELATIONS - 1];
    expect_cut(relation, 0, true);
    int error = tide_database_drop(pool, TIDE_DEFAULT_TABLESPACE, id_of(relation).database);
    if (!error)
        note_cut(relation, 0, true);
    return error;
}

static int flush_one(void)
{
    int error = tide_rel_flush(relations[0].rel);
    if (!error)
        acknowledge(&relations[0]);
    return error;
}

static int acknowledge_all_unless(int error)
{
    FOR_EACH(relation)
        if (!error)
            acknowledge(relation);
    return error;
}

static int checkpoint(void)
{
    return acknowledge_all_unless(tide_pool_checkpoint(pool));
}

static void forget_pool(void)
{
    pool = NULL;
    FOR_EACH(relation)
        relation->rel = NULL;
}

static int close_pool(void)
{
    int error = acknowledge_all_unless(tide_pool_close(pool));
    if (!error)
        forget_pool();
    return error;
}

/* ---- The subject ---- */

static void start(void)
{
    memset(relations, 0, sizeof relations);
    FOR_EACH(relation)
        acknowledge(relation);
    options = (tide_pool_options)TIDE_POOL_OPTIONS_INIT;
    options.frames = 64;
    options.page_size = PAGE_BYTES;
    options.segment_blocks = 4;
    options.drop_path = TIDE_DROP_LOOKUP;
    options.io = site.io;
}

/* A pool that can still checkpoint is as if the failed call had never been made. */
static int resume(void)
{
    return !pool ? 0 : open_pool() ?: checkpoint() ?: read_pages();
}

static void abandon(void)
{
    EXPECT_OK(tide_pool_abandon(pool));
    forget_pool();
}

static void check_page(const struct relation *relation, uint32_t block)
{
    tide_buf buf;
    EXPECT_OK(tide_buf_get(relation->rel, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf));
    for (size_t word = 0; word < PAGE_WORDS; word += SECTOR_WORDS) {
        uint32_t version = ((uint32_t *)buf.page)[word];
        EXPECT(version <= last_version);
        EXPECT(version ? version >= relation->least_versions[block]
                       : relation->may_be_zeros[block]);
    }
    tide_buf_release(&buf);
}

static void recover(void)
{
    EXPECT_OK(open_pool());
    FOR_EACH(relation) {
        relation->nblocks = 0;
        int error = relation->rel ? 0 : tide_rel_open(pool, id_of(relation), &relation->rel);
        if (error == -ENOENT)
            continue;
        EXPECT_OK(error);
        EXPECT(relation->may_exist);
        EXPECT_OK(tide_rel_nblocks(relation->rel, TIDE_FORK_MAIN, &relation->nblocks));
        EXPECT(relation->nblocks >= relation->least_blocks);
        EXPECT(relation->nblocks <= relation->most_blocks);
        for (uint32_t block = 0; block < relation->nblocks; block++)
            check_page(relation, block);
    }
}

static int work(void)
{
    return grow() ?: write_pages() ?: checkpoint();
}

static const struct subject bare_pool = {start, resume, abandon, recover, work};

SCENARIO(a_new_pool, &bare_pool, NULL, STEPS(open_pool, grow, write_pages, close_pool))

SCENARIO(pool_work, &bare_pool, STEPS(few_frames, few_descriptors, open_pool, work, close_pool),
         STEPS(open_pool, read_pages, write_pages, read_pages, checkpoint))

SCENARIO(a_pools_truncate, &bare_pool, STEPS(open_pool, work, write_pages),
         STEPS(truncate_all, checkpoint, grow, checkpoint))

SCENARIO(a_pools_drop, &bare_pool, STEPS(open_pool, work, write_pages, by_scanning),
         STEPS(drop_two, drop_database, checkpoint, grow, checkpoint))

SCENARIO(a_pools_checkpoint, &bare_pool, STEPS(open_pool, work, write_pages),
         STEPS(flush_one, checkpoint))
