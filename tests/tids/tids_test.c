/* The dead-TID store against a model: a sorted array of TIDs. */
#include "base/macros.h"
#include "tests/page/each_isa.h"
#include "tests/support/harness.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tidepool/tids.h>
#include <unistd.h>

#define MIB          ((size_t)1 << 20)
#define MODEL_TIDS   20000
#define LOOKUP_BATCH 700

struct model {
    uint64_t tids[MODEL_TIDS + TIDE_TIDS_MAX_OFFSET]; /* block << 16 | offset */
    size_t count;
    size_t block_count;
    tide_tids *store;
};

static int compare_tids(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static bool model_contains(const struct model *model, uint32_t block, uint16_t offset)
{
    uint64_t tid = (uint64_t)block << 16 | offset;
    return bsearch(&tid, model->tids, model->count, sizeof tid, compare_tids);
}

static tide_tids *new_store(size_t budget_bytes)
{
    tide_tids *store;
    EXPECT_OK(tide_tids_create(budget_bytes, &store));
    return store;
}

/* From 1 to 2^bits, and as likely to be small as large. */
static uint32_t random_size(struct random *random, unsigned bits)
{
    return 1 + random_below(random, 1U << random_below(random, bits + 1));
}

/* Unsorted, and with repeats. False if the store is full. */
static bool add_block(struct model *model, struct random *random, uint32_t block, unsigned count,
                      unsigned highest_offset)
{
    uint16_t offsets[TIDE_TIDS_MAX_OFFSET];
    bool is_chosen[TIDE_TIDS_MAX_OFFSET + 1] = {0};
    for (unsigned i = 0; i < count; i++) {
        offsets[i] = 1 + random_below(random, highest_offset);
        is_chosen[offsets[i]] = true;
    }
    size_t bytes_before = tide_tids_bytes(model->store);
    int result = tide_tids_add(model->store, block, offsets, count);
    if (result != 0) {
        EXPECT_ERROR(result, -ENOSPC, "budget");
        EXPECT_EQUAL(tide_tids_bytes(model->store), bytes_before);
        return false;
    }
    for (unsigned offset = 1; offset <= highest_offset; offset++) {
        if (is_chosen[offset])
            model->tids[model->count++] = (uint64_t)block << 16 | offset;
    }
    model->block_count++;
    return true;
}

/* Stretches of blocks, each with its own spacing and its own kind of offsets. */
static void fill(struct model *model, struct random *random)
{
    static const unsigned highest_offsets[] = {1, 7, 60, 200, 256, 257, 291, TIDE_TIDS_MAX_OFFSET};
    model->count = model->block_count = 0;
    uint64_t block = random_size(random, 31) - 1;
    for (unsigned stretches = random_size(random, 6); stretches > 0; stretches--) {
        uint32_t widest_step = random_size(random, random_below(random, 4) ? 7 : 28);
        unsigned most_offsets = random_size(random, random_below(random, 4) ? 5 : 11);
        unsigned highest = highest_offsets[random_below(random, LENGTH_OF(highest_offsets))];
        for (unsigned blocks = random_size(random, 9); blocks > 0; blocks--) {
            if (block > UINT32_MAX || model->count >= MODEL_TIDS ||
                !add_block(model, random, block, 1 + random_below(random, most_offsets), highest))
                return;
            block += 1 + random_below(random, widest_step);
        }
    }
}

static void expect_same_walk(const struct model *model)
{
    size_t seen = 0;
    for (tide_tids_walk walk = TIDE_TIDS_WALK_INIT; tide_tids_next(model->store, &walk);) {
        EXPECT(walk.count > 0 && seen + walk.count <= model->count);
        for (unsigned i = 0; i < walk.count; i++)
            EXPECT_EQUAL((uint64_t)walk.block << 16 | walk.offsets[i], model->tids[seen++]);
    }
    EXPECT_EQUAL(seen, model->count);
    EXPECT_EQUAL(tide_tids_count(model->store), model->count);
}

/* Asks about TIDs in the store and near them, in runs of any length. */
static void expect_same_lookups(const struct model *model, struct random *random)
{
    static const int nudges[] = {0, 0, 0, 0, 0, 1, -1, 8, 64, -64, 256, 65535};
    uint32_t blocks[LOOKUP_BATCH];
    uint16_t offsets[LOOKUP_BATCH];
    bool found[LOOKUP_BATCH + 1];
    size_t count = random_below(random, LOOKUP_BATCH + 1);
    unsigned mean_run = random_size(random, 8);
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        bool starts_run = i == 0 || random_below(random, mean_run) == 0;
        first = starts_run ? random_below(random, model->count) : first;
        uint64_t tid = model->tids[(first + random_below(random, 4)) % model->count];
        blocks[i] = starts_run ? (tid >> 16) + nudges[random_below(random, LENGTH_OF(nudges))]
                               : blocks[i - 1];
        offsets[i] = tid + nudges[random_below(random, LENGTH_OF(nudges))];
    }

    memset(found, true, sizeof found);
    size_t found_count = tide_tids_contains_many(model->store, blocks, offsets, count, found);
    for (size_t i = 0; i < count; i++) {
        bool expected = model_contains(model, blocks[i], offsets[i]);
        EXPECT_EQUAL(found[i], expected);
        EXPECT_EQUAL(tide_tids_contains(model->store, blocks[i], offsets[i]), expected);
        found_count -= expected;
    }
    EXPECT_EQUAL(found_count, 0);
    EXPECT(found[count]);
}

TEST_ROUNDS(the_store_matches_the_model_within_its_budget, 4)
{
    static const size_t budgets[] = {SIZE_MAX, 20000, 1000, 0};
    static struct model model;
    struct random random = random_stream(test_round);
    model.store = new_store(budgets[test_round]);
    for (unsigned i = 0; i < 150; i++) {
        fill(&model, &random);
        EXPECT(model.block_count > 0);
        EXPECT(model.block_count == 1 || tide_tids_bytes(model.store) <= budgets[test_round]);
        expect_same_walk(&model);
        FOR_EACH_ISA(isa)
        {
            for (unsigned batch = 0; batch < 4; batch++)
                expect_same_lookups(&model, &random);
        }
        tide_tids_reset(model.store);
    }
    tide_tids_destroy(model.store);
}

static void *read_store(void *model)
{
    struct random random = random_stream(gettid());
    expect_same_walk(model);
    for (unsigned batch = 0; batch < 50; batch++)
        expect_same_lookups(model, &random);
    return NULL;
}

TEST(many_threads_read_at_once)
{
    static struct model model;
    struct random random = random_stream(0);
    model.store = new_store(MIB);
    for (uint32_t block = 0; block < 2000; block++)
        EXPECT(add_block(&model, &random, 3 * block, 1 + block % 9, 291));
    pthread_t readers[4];
    for (size_t i = 0; i < LENGTH_OF(readers); i++)
        EXPECT(pthread_create(&readers[i], NULL, read_store, &model) == 0);
    for (size_t i = 0; i < LENGTH_OF(readers); i++)
        EXPECT(pthread_join(readers[i], NULL) == 0);
    tide_tids_destroy(model.store);
}

TEST(an_empty_store_has_nothing)
{
    tide_tids *store = new_store(MIB);
    size_t empty_bytes = tide_tids_bytes(store);
    for (int round = 0; round < 2; round++) {
        EXPECT_OK(tide_tids_add(store, 9, NULL, 0));
        EXPECT_EQUAL(tide_tids_bytes(store), empty_bytes);
        EXPECT(!tide_tids_contains(store, 0, 1));
        EXPECT(!tide_tids_next(store, &(tide_tids_walk)TIDE_TIDS_WALK_INIT));
        EXPECT_EQUAL(tide_tids_contains_many(store, NULL, NULL, 0, NULL), 0);
        EXPECT_OK(tide_tids_add(store, 0, (uint16_t[]){1}, 1));
        tide_tids_reset(store);
    }
    tide_tids_destroy(store);
    tide_tids_destroy(NULL);
}

TEST(blocks_far_apart_take_little_memory)
{
    static const uint32_t blocks[] = {0, 1U << 20, 1U << 31, UINT32_MAX - 1, UINT32_MAX};
    tide_tids *store = new_store(512);
    for (size_t i = 0; i < LENGTH_OF(blocks); i++)
        EXPECT_OK(tide_tids_add(store, blocks[i], (uint16_t[]){TIDE_TIDS_MAX_OFFSET}, 1));
    tide_tids_walk walk = TIDE_TIDS_WALK_INIT;
    for (size_t i = 0; i < LENGTH_OF(blocks); i++) {
        EXPECT(tide_tids_contains(store, blocks[i], TIDE_TIDS_MAX_OFFSET));
        EXPECT(!tide_tids_contains(store, blocks[i], 0));
        walk.from_block = i == 0 ? 0 : blocks[i - 1] + 1;
        EXPECT(tide_tids_next(store, &walk));
        EXPECT_EQUAL(walk.block, blocks[i]);
    }
    EXPECT(!tide_tids_next(store, &walk));
    tide_tids_destroy(store);
}

TEST(bad_blocks_and_offsets_are_refused)
{
    tide_tids *store = new_store(MIB);
    EXPECT_OK(tide_tids_add(store, 7, (uint16_t[]){3}, 1));
    EXPECT_ERROR(tide_tids_add(store, 7, (uint16_t[]){4}, 1), -EINVAL, "7 follows 7");
    EXPECT_ERROR(tide_tids_add(store, 6, (uint16_t[]){4}, 1), -EINVAL, "6 follows 7");
    EXPECT_ERROR(tide_tids_add(store, 8, (uint16_t[]){0, 4}, 2), -EINVAL, "offset 0 of block 8");
    EXPECT_ERROR(tide_tids_add(store, 8, (uint16_t[]){4, 2049}, 2), -EINVAL, "offset 2049");
    EXPECT_EQUAL(tide_tids_count(store), 1);
    EXPECT(!tide_tids_contains(store, 8, 4));
    tide_tids_destroy(store);
}

static size_t resident_bytes(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    EXPECT(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtoul(strchr(line, ' '), NULL, 10) * getpagesize();
}

/* ThreadSanitizer keeps several bytes of its own for each of ours. */
#ifndef __SANITIZE_THREAD__
TEST(the_budget_bounds_real_memory)
{
    size_t before = resident_bytes();
    tide_tids *store = new_store(21 * MIB);
    uint16_t offsets[20];
    for (size_t i = 0; i < LENGTH_OF(offsets); i++)
        offsets[i] = 10 * (i + 1);
    uint32_t block = 0;
    while (tide_tids_add(store, block, offsets, LENGTH_OF(offsets)) == 0)
        block++;
    EXPECT(block > 800000);
    EXPECT(tide_tids_contains(store, block - 1, 200));
    EXPECT(resident_bytes() <= before + tide_tids_bytes(store) + MIB);
    tide_tids_reset(store);
    EXPECT(resident_bytes() <= before + MIB);
    tide_tids_destroy(store);
}
#endif
