/* Relations as files: names, segments, sizes and descriptors. */
#include "storage/file.h"
#include "tests/pool/fixture.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

TEST(files_have_postgresqls_names)
{
    static const struct {
        tide_page_id id;
        const char *path;
    } cases[] = {
        {{{1663, 5, 7}, MAIN, 131071}, "base/5/7"},
        {{{1663, 5, 7}, MAIN, 131072}, "base/5/7.1"},
        {{{1663, 5, 7}, TIDE_FORK_FSM, 0}, "base/5/7_fsm"},
        {{{1663, 5, 7}, TIDE_FORK_VM, 262144}, "base/5/7_vm.2"},
        {{{1664, 0, 4294967295}, TIDE_FORK_INIT, 0}, "global/4294967295_init"},
        {{{16400, 5, 7}, MAIN, 0}, "pg_tblspc/16400/PG_18_202506291/5/7"},
    };
    start_pool(16);
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        const tide_page_id *id = &cases[i].id;
        char path[128] = "/db/";
        EXPECT_EQUAL(tide_pool_block_path(pool, id, NULL, 0), strlen(cases[i].path));
        EXPECT_EQUAL(tide_pool_block_path(pool, id, path + 4, 100), strlen(cases[i].path));
        ck_assert_str_eq(path + 4, cases[i].path);
        tide_rel *rel;
        EXPECT_OK(tide_rel_ensure(pool, id->rel, id->fork, &rel));
        EXPECT_OK(tide_rel_extend_to(rel, id->fork, id->block + 1));
        EXPECT_OK(tide_pool_checkpoint(pool));
        lose_power();
        EXPECT_EQUAL(sim_disk_file_bytes(disk, path), (id->block % 131072 + 1) * PAGE_BYTES);
    }
    close_pool();
}

TEST(a_relation_exists_while_any_fork_has_a_file)
{
    start_pool(16);
    tide_rel *rel;
    EXPECT_ERROR(tide_rel_open(pool, relid(7), &rel), -ENOENT, "base/5/7");
    EXPECT_OK(tide_rel_ensure(pool, relid(7), TIDE_FORK_INIT, &rel));
    reopen_pool();
    EXPECT_ERROR(tide_rel_create(pool, relid(7), &rel), -EEXIST, "base/5/7");
    uint64_t changes = sim_disk_count(disk, SIM_CHANGES);
    rel = open_rel(7);
    EXPECT_EQUAL(nblocks_of(rel, MAIN), 0);
    EXPECT_ERROR(try_read(rel, MAIN, 0, &(uint32_t){0}), -ERANGE, "");
    tide_buf_preload(rel, TIDE_FORK_VM, &(uint32_t){0}, 1);
    EXPECT_EQUAL(sim_disk_count(disk, SIM_CHANGES), changes);
    EXPECT_OK(run_drop(rel));
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7_init"), -ENOENT);
    close_pool();
}

TEST(many_creates_stop_asking_about_forks_but_still_find_old_ones)
{
    start_pool(16);
    tide_rel *rel;
    EXPECT_OK(tide_rel_ensure(pool, relid(100), TIDE_FORK_VM, &rel));
    reopen_pool();
    for (uint32_t number = 1; number < 100; number++)
        EXPECT_OK(tide_rel_create(pool, relid(number), &rel));
    EXPECT_ERROR(tide_rel_create(pool, relid(100), &rel), -EEXIST, "base/5/100");

    uint64_t questions = sim_disk_count(disk, SIM_STAT);
    EXPECT_OK(tide_rel_ensure(pool, relid(102), TIDE_FORK_VM, &rel));
    EXPECT(sim_disk_count(disk, SIM_STAT) > questions);
    questions = sim_disk_count(disk, SIM_STAT);
    EXPECT_OK(tide_rel_create(pool, relid(101), &rel));
    EXPECT_ERROR(tide_rel_create(pool, relid(102), &rel), -EEXIST, "base/5/102");
    EXPECT_EQUAL(sim_disk_count(disk, SIM_STAT), questions);
    close_pool();
}

static void put_file(const char *path, uint64_t nblocks)
{
    const tide_io *io = sim_disk_backdoor(disk);
    int file = tp_file_open(io, path, O_RDWR | O_CREAT);
    EXPECT(file >= 0);
    EXPECT_OK(io->resize(io->context, file, nblocks * PAGE_BYTES));
    if (nblocks)
        EXPECT_OK(tp_file_write(io, file, path, "stale", 5, 0));
    io->close(io->context, file);
}

static int list_and_drop(void *text, tide_relid id)
{
    tide_rel *rel;
    sprintf(strchr(text, '\0'), "%u/%u/%u ", id.tablespace, id.database, id.number);
    if (id.tablespace == 16400)
        return 42;
    EXPECT_OK(tide_rel_open(pool, id, &rel));
    return run_drop(rel);
}

TEST(relations_are_listed_once_each_in_order)
{
    static const tide_relid ids[] = {{16400, 5, 2}, {1663, 10, 1}, {1663, 5, 100},
                                     {1664, 0, 3},  {1663, 5, 20}, {16400, 5, 1}};
    use_sim_disk(16);
    options.segment_blocks = 2;
    open_pool();
    for (size_t i = 0; i < LENGTH_OF(ids); i++) {
        tide_rel *rel;
        EXPECT_OK(tide_rel_ensure(pool, ids[i], i % TIDE_FORK_COUNT, &rel));
        EXPECT_OK(tide_rel_extend(rel, TIDE_FORK_VM, 5, NULL));
    }
    static const char *const strangers[] = {"PG_VERSION", "t3_9", "9_other",
                                            "09",         "9.x",  "4294967296"};
    for (size_t i = 0; i < LENGTH_OF(strangers); i++) {
        char path[64];
        snprintf(path, sizeof path, REL_PATH "%s", strangers[i]);
        put_file(path, 1);
    }
    char text[256] = "";
    EXPECT_EQUAL(tide_pool_list_relations(pool, list_and_drop, text), 42);
    ck_assert_str_eq(text, "1663/5/20 1663/5/100 1663/10/1 1664/0/3 16400/5/1 ");
    close_pool();
}

TEST(a_truncate_leaves_the_right_segments)
{
    use_sim_disk(64);
    options.segment_blocks = 4;
    open_pool();
    tide_rel *rel = make_cold_rel(7, 18);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7.4"), 2 * PAGE_BYTES);
    EXPECT_OK(truncate_to(rel, 5));
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7"), 4 * PAGE_BYTES);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7.1"), PAGE_BYTES);
    EXPECT(sim_disk_file_bytes(disk, REL_PATH "7.2") <= 0);
    EXPECT_OK(tide_rel_extend_to(rel, MAIN, 8));
    reopen_pool();
    rel = open_rel(7);
    EXPECT_EQUAL(nblocks_of(rel, MAIN), 8);
    expect_blocks(rel, 0, 5, 1);
    expect_blocks(rel, 5, 8, 0);
    close_pool();
}

/* A crash can leave later segments behind a short or absent one. */
TEST_ROUNDS(stale_segments_never_rejoin_a_relation, 8)
{
    uint32_t nblocks = (uint32_t[]){4, 6, 8, 13}[test_round % 4];
    use_sim_disk(64);
    options.segment_blocks = 4;
    open_pool();
    make_rel(test_round < 4 ? 7 : 8, 2);
    close_pool();
    put_file(REL_PATH "7.1", 4);
    put_file(REL_PATH "7.2", 4);
    put_file(REL_PATH "7.3", 3);

    open_pool();
    tide_rel *rel = test_round < 4 ? open_rel(7) : make_rel(7, 2);
    EXPECT_EQUAL(nblocks_of(rel, MAIN), 2);
    EXPECT_OK(tide_rel_extend_to(rel, MAIN, nblocks));
    EXPECT_OK(tide_pool_checkpoint(pool));
    lose_power();
    EXPECT_EQUAL(nblocks_of(open_rel(7), MAIN), nblocks);
    expect_blocks(open_rel(7), 2, nblocks, 0);
    close_pool();
}

TEST(sizes_are_cached_until_forgotten)
{
    start_pool(16);
    tide_rel *rel = make_cold_rel(7, 3);
    uint64_t calls = sim_disk_count(disk, SIM_ANY);
    put_file(REL_PATH "7", 5);
    EXPECT_EQUAL(nblocks_of(rel, MAIN), 3);
    EXPECT_EQUAL(sim_disk_count(disk, SIM_ANY), calls);
    tide_rel_forget_sizes(rel);
    expect_blocks(rel, 4, 5, 0);
    EXPECT_EQUAL(nblocks_of(rel, MAIN), 5);
    close_pool();
}

TEST(a_size_reported_short_hands_out_no_block_twice)
{
    start_pool(3200);
    tide_rel *rel = make_rel(7, 10);
    SIM_RULE(disk, .calls = SIM_STAT, .is_lasting = true, .size_error = -PAGE_BYTES);
    tide_rel_forget_sizes(rel);
    uint32_t first;
    EXPECT_OK(tide_rel_extend(rel, MAIN, 1, &first));
    EXPECT_EQUAL(first, 10);
    expect_blocks(rel, 0, 10, 1);
    write_blocks(rel, 10, 11, 1);

    tide_rel_forget_sizes(rel);
    EXPECT_EQUAL(nblocks_of(rel, MAIN), 11);
    EXPECT_OK(run_drop(rel));
    EXPECT_EQUAL(stats().resident, 0);
    close_pool();
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "7"), -ENOENT);
}

TEST(a_file_that_shrank_is_an_error_and_not_zeros)
{
    start_pool(16);
    tide_rel *rel = make_cold_rel(7, 3);
    put_file(REL_PATH "7", 2);
    EXPECT(try_read(rel, MAIN, 2, &(uint32_t){0}) < 0);
    EXPECT(strstr(tide_last_error(), "base/5/7"));
    close_pool();
}

static void start_with_huge_segments(size_t frames)
{
    use_sim_disk(frames);
    options.segment_blocks = 1U << 27;
    options.overcommit = true;
    open_pool();
}

TEST(a_fork_reaches_the_last_block_and_no_further)
{
    start_with_huge_segments(16);
    tide_rel *rel = make_rel(7, 2);
    EXPECT_ERROR(tide_rel_extend(rel, MAIN, TIDE_MAX_BLOCKS - 1, NULL), -EFBIG, "base/5/7");
    EXPECT_OK(tide_rel_extend(rel, MAIN, TIDE_MAX_BLOCKS - 2, NULL));
    write_blocks(rel, TIDE_MAX_BLOCKS - 40, TIDE_MAX_BLOCKS, 2);
    reopen_pool();
    rel = open_rel(7);
    EXPECT_ERROR(tide_rel_extend(rel, MAIN, 1, NULL), -EFBIG, "");
    EXPECT_ERROR(try_write(rel, MAIN, UINT32_MAX, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, 1),
                 -EFBIG, "");
    EXPECT_EQUAL(nblocks_of(rel, MAIN), TIDE_MAX_BLOCKS);
    expect_blocks(rel, TIDE_MAX_BLOCKS - 40, TIDE_MAX_BLOCKS, 2);
    expect_blocks(rel, 0, 2, 1);
    close_pool();
}

/* In 32 bits the sum would be 1, and choose four billion lookups. */
TEST(a_drop_sums_its_blocks_in_64_bits)
{
    start_with_huge_segments(3200);
    tide_rel *rels[] = {make_rel(7, 1), make_rel(8, 1)};
    for (uint32_t i = 0; i < 2; i++) {
        EXPECT_OK(tide_rel_extend_to(rels[i], MAIN, (1U << 31) + i));
        write_blocks(rels[i], (1U << 31) + i - 1, (1U << 31) + i, 1);
    }
    EXPECT_OK(tide_rel_drop(rels, 2));
    EXPECT(stats().drops_by_scan == 1 && stats().pages_dropped == 4);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, REL_PATH "8.16"), -ENOENT);
    close_pool();
}

static int run_mixed_use(void *first_rel)
{
    tide_rel **rels = first_rel;
    for (uint32_t version = 1; version < 4; version++)
        for (int i = 0; i < 25; i++) {
            expect_blocks(rels[i], 0, 6, version);
            write_blocks(rels[i], 0, 6, version + 1);
        }
    return 0;
}

/* The simulated disk fails the test if a file is closed while in use. */
TEST(many_files_share_few_descriptors_and_all_get_synced)
{
    tide_rel *rels[100];
    struct task *tasks[4];
    use_sim_disk(32);
    options.segment_blocks = 2;
    options.max_open_files = 8;
    open_pool();
    for (uint32_t i = 0; i < LENGTH_OF(rels); i++)
        rels[i] = make_rel(100 + i, 6);
    for (int i = 0; i < 4; i++)
        tasks[i] = task_start(run_mixed_use, &rels[25 * i]);
    for (int i = 0; i < 4; i++)
        EXPECT_OK(task_finish(tasks[i]));
    EXPECT_OK(tide_pool_checkpoint(pool));
    EXPECT(stats().open_files <= 8);
    EXPECT(sim_disk_usage(disk).peak_open_files <= 2 * 8); /* Files in use may exceed it. */
    lose_power();
    for (uint32_t i = 0; i < LENGTH_OF(rels); i++)
        expect_blocks(open_rel(100 + i), 0, 6, 4);
    close_pool();
}

TEST_ROUNDS(an_extension_reserves_space_unless_files_are_sparse, 2)
{
    use_real_files(16);
    options.sparse_files = test_round;
    open_pool();
    EXPECT_OK(tide_rel_extend(make_rel(7, 0), MAIN, 100, NULL));
    close_pool();
    struct stat info;
    EXPECT_OK(stat(scratch_path("db/base/5/7"), &info));
    EXPECT_EQUAL(info.st_size, 100 * PAGE_BYTES);
    EXPECT_EQUAL(info.st_blocks * 512 >= info.st_size, !options.sparse_files);
}
