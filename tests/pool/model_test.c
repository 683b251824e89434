/* Random operations against a simple model: on a sound disk, with one call failing, and with the
 * power cut. */
#include "tests/pool/fixture.h"

#include <string.h>

#define RELATIONS  6
#define MAX_BLOCKS 80
#define MAX_BATCH  6

/* "Settled" means untouched since the last checkpoint, so that a power cut must not change it. */
struct model_fork {
    uint32_t nblocks;
    uint32_t least_nblocks; /* Since the last checkpoint. */
    bool is_size_settled;
    uint32_t versions[MAX_BLOCKS];
    uint32_t settled_versions[MAX_BLOCKS];
};

static struct model_rel {
    tide_rel *handle; /* NULL if the relation does not exist. */
    bool is_existence_settled;
    struct model_fork forks[TIDE_FORK_COUNT];
} model[RELATIONS];

static struct random dice;
static uint32_t last_version;

static tide_relid id_of(const struct model_rel *rel)
{
    uint32_t index = (uint32_t)(rel - model);
    return (tide_relid){TIDE_DEFAULT_TABLESPACE, DATABASE + index % 2, 10 + index};
}

static uint32_t roll(uint32_t bound)
{
    return random_below(&dice, bound);
}

static void settle(struct model_rel *rel)
{
    rel->is_existence_settled = true;
    for (struct model_fork *fork = rel->forks; fork < rel->forks + TIDE_FORK_COUNT; fork++) {
        fork->least_nblocks = fork->nblocks;
        fork->is_size_settled = true;
        memcpy(fork->settled_versions, fork->versions, sizeof fork->versions);
    }
}

static void resize(struct model_fork *fork, uint32_t nblocks)
{
    for (uint32_t block = nblocks; block < fork->nblocks; block++)
        fork->versions[block] = fork->settled_versions[block] = 0;
    fork->is_size_settled &= nblocks == fork->nblocks;
    fork->least_nblocks = MIN(fork->least_nblocks, nblocks);
    fork->nblocks = nblocks;
}

static void forget(struct model_rel *rel)
{
    tide_rel_close(rel->handle);
    *rel = (struct model_rel){0};
}

/* ---- Operations. Each changes the model first, as a failed call may take effect. ---- */

struct target {
    struct model_rel *rel;
    tide_fork fork;
    struct model_fork *state;
    uint32_t block; /* May be just past the end. */
};

static struct target pick_in(struct model_rel *rel)
{
    tide_fork fork = roll(2) ? MAIN : roll(TIDE_FORK_COUNT);
    return (struct target){rel, fork, &rel->forks[fork], roll(rel->forks[fork].nblocks + 1)};
}

static int expect_block(struct target at, uint32_t block)
{
    uint32_t version = 0;
    int error = try_read(at.rel->handle, at.fork, block, &version);
    if (block >= at.state->nblocks) {
        EXPECT(error != 0);
        return error == -ERANGE ? 0 : error;
    }
    if (!error && version != at.state->versions[block])
        FAIL("block %u of fork %d of %u has version %u, not %u", block, at.fork,
             id_of(at.rel).number, version, at.state->versions[block]);
    return error;
}

static int read_run(struct target at)
{
    int error = 0;
    for (uint32_t i = 0, length = roll(4) ? 1 : roll(30); i < length && !error; i++)
        error = expect_block(at, at.block + i);
    return error;
}

static int read_batch(struct target at)
{
    uint32_t blocks[MAX_BATCH], count = at.state->nblocks ? roll(MAX_BATCH + 1) : 0;
    tide_buf bufs[MAX_BATCH];
    for (uint32_t i = 0; i < count; i++)
        blocks[i] = roll(at.state->nblocks);
    if (roll(2))
        tide_buf_preload(at.rel->handle, at.fork, blocks, count);
    int error = tide_buf_get_many(at.rel->handle, at.fork, blocks, count, roll(2), bufs);
    for (uint32_t i = 0; i < count && !error; i++) {
        struct stamp owner = {id_of(at.rel).number, at.fork, blocks[i], 0};
        EXPECT_EQUAL(version_of(bufs[i].page, owner), at.state->versions[blocks[i]]);
        tide_buf_release(&bufs[i]);
    }
    return error;
}

static int write_run(struct target at)
{
    uint32_t length = 1 + roll(8), end = MIN(at.block + length, MAX_BLOCKS);
    tide_latch latch = TIDE_LATCH_EXTEND | (roll(4) ? TIDE_LATCH_EXCLUSIVE : TIDE_LATCH_CLEANUP) |
                       (roll(4) ? 0 : TIDE_LATCH_OVERWRITE);
    int error = 0;
    for (uint32_t block = at.block; block < end && !error; block++) {
        resize(at.state, MAX(at.state->nblocks, block + 1));
        at.state->versions[block] = ++last_version;
        error = try_write(at.rel->handle, at.fork, block, latch, last_version);
    }
    return error;
}

static int extend(struct target at)
{
    uint32_t first = 0, expected = at.state->nblocks, count = roll(MAX_BLOCKS - expected + 1);
    resize(at.state, expected + count);
    int error = tide_rel_extend(at.rel->handle, at.fork, count, &first);
    EXPECT(error || first == expected);
    return error;
}

static int truncate_some(struct target at)
{
    tide_tail tails[RELATIONS];
    size_t count = 0;
    for (struct model_rel *rel = model; rel < model + RELATIONS; rel++) {
        if (rel != at.rel && (!rel->handle || roll(4)))
            continue;
        struct target cut = pick_in(rel);
        tails[count++] = (tide_tail){rel->handle, cut.fork, cut.block};
        resize(cut.state, cut.block);
    }
    return tide_rel_truncate(tails, count);
}

static int drop_some(struct target at)
{
    struct model_rel *other = &model[roll(RELATIONS)];
    tide_relid id = id_of(at.rel);
    if (roll(4) == 0) {
        for (struct model_rel *rel = model; rel < model + RELATIONS; rel++)
            if (id_of(rel).database == id.database)
                forget(rel);
        return tide_database_drop(pool, id.tablespace, id.database);
    }
    int error = tide_rel_drop((tide_rel *[]){at.rel->handle, other->handle}, other->handle ? 2 : 1);
    forget(at.rel);
    forget(other);
    return error;
}

/* A discarded page falls back to some version since the last checkpoint. */
static int discard(struct target at)
{
    struct model_fork *fork = at.state;
    if (roll(2))
        tide_rel_forget_sizes(at.rel->handle);
    int error =
        tide_drop_buffers(&(tide_tail){at.rel->handle, at.fork, at.block}, 1, TIDE_DROP_DIRTY);
    for (uint32_t block = at.block, version = 0; block < fork->nblocks && !error; block++) {
        error = try_read(at.rel->handle, at.fork, block, &version);
        if (error)
            break;
        EXPECT(version >= fork->settled_versions[block] && version <= fork->versions[block]);
        fork->versions[block] = version;
    }
    return error;
}

static int flush(struct target at)
{
    int error = tide_rel_flush(at.rel->handle);
    if (!error)
        settle(at.rel);
    return error;
}

static int checkpoint(struct target at)
{
    (void)at;
    int error = tide_pool_checkpoint(pool);
    for (size_t i = 0; i < RELATIONS && !error; i++)
        settle(&model[i]);
    return error;
}

static int reopen_handle(struct target at)
{
    tide_rel_close(at.rel->handle);
    at.rel->handle = NULL;
    int error = tide_rel_open(pool, id_of(at.rel), &at.rel->handle);
    if (error)
        forget(at.rel);
    return error;
}

static int random_step(void)
{
    static const struct operation {
        int (*run)(struct target at);
        uint32_t percent;
    } operations[] = {
        {read_run, 25}, {read_batch, 10}, {write_run, 36}, {extend, 6},        {truncate_some, 7},
        {drop_some, 2}, {discard, 3},     {flush, 3},      {reopen_handle, 4}, {checkpoint, 4},
    };
    struct model_rel *rel = &model[roll(RELATIONS)];
    if (!rel->handle) {
        forget(rel);
        return tide_rel_create(pool, id_of(rel), &rel->handle);
    }
    const struct operation *operation = operations;
    for (uint32_t left = roll(100); left >= operation->percent; operation++)
        left -= operation->percent;
    return operation->run(pick_in(rel));
}

/* ---- Checking a directory that was opened again ---- */

/* Checks what was settled, and overwrites the rest, which may be torn. */
static void reconcile_fork(struct target at)
{
    struct model_fork *fork = at.state;
    uint32_t nblocks = nblocks_of(at.rel->handle, at.fork);
    EXPECT(fork->is_size_settled ? nblocks == fork->nblocks : nblocks >= fork->least_nblocks);
    EXPECT(nblocks <= MAX_BLOCKS);
    resize(fork, nblocks);
    for (uint32_t block = 0; block < nblocks; block++) {
        if (block < fork->least_nblocks && fork->versions[block] == fork->settled_versions[block]) {
            EXPECT_OK(expect_block(at, block));
            continue;
        }
        fork->versions[block] = ++last_version;
        EXPECT_OK(try_write(at.rel->handle, at.fork, block,
                            TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_OVERWRITE, last_version));
    }
}

static void open_and_reconcile(void)
{
    open_pool();
    for (struct model_rel *rel = model; rel < model + RELATIONS; rel++) {
        bool existed = rel->handle;
        rel->handle = NULL;
        int error = tide_rel_open(pool, id_of(rel), &rel->handle);
        if (rel->is_existence_settled)
            EXPECT_EQUAL(error, existed ? 0 : -ENOENT);
        if (error) {
            EXPECT_EQUAL(error, -ENOENT);
            forget(rel);
        }
        for (tide_fork fork = 0; fork < TIDE_FORK_COUNT && !error; fork++)
            reconcile_fork((struct target){rel, fork, &rel->forks[fork], 0});
    }
    EXPECT_OK(checkpoint((struct target){0}));
}

static void vary_options(int round)
{
    dice = random_stream((uint64_t)round);
    options.frames = 16 + roll(roll(2) ? 32 : 600);
    options.page_size = round % 3 ? 4096 : 4096U << round / 3 % 5;
    options.segment_blocks = roll(4) ? 1 + roll(20) : 0;
    options.max_open_files = roll(2) ? 1 + roll(8) : 0;
    options.drop_path = (tide_drop_path)(round / 3 % 3);
    options.drop_divisor = 1 + roll(32);
    options.format = roll(2) ? &checked_format : NULL;
    options.no_background_writer = roll(2);
    options.no_read_ahead = roll(4) == 0;
    options.sparse_files = roll(2);
    tide_isa_set((tide_isa)((round + round / 9) % 3)); /* A CPU that lacks it keeps its best. */
}

static void run_without_faults(int steps)
{
    for (int pass = 0; pass < 3; pass++) {
        open_and_reconcile();
        for (int step = 0; step < steps; step++)
            EXPECT_OK(random_step());
        close_pool();
        for (struct model_rel *rel = model; rel < model + RELATIONS; rel++)
            settle(rel);
    }
    open_and_reconcile();
    close_pool();
}

TEST_ROUNDS(the_pool_matches_its_model, 18)
{
    use_sim_disk(0);
    vary_options(test_round);
    options.direct_io = roll(2);
    run_without_faults(300);
    EXPECT_EQUAL(sim_disk_usage(disk).writes_to_unlinked_files, 0);
}

TEST_ROUNDS(the_pool_matches_its_model_on_real_files, 4)
{
    use_real_files(0);
    vary_options(100 + test_round);
    options.direct_io = test_round % 2;
    options.io_method = test_round / 2 ? TIDE_IO_PLAIN : TIDE_IO_AUTO;
    options.no_sync = test_round != 0;
    run_without_faults(options.no_sync ? 150 : 40);
}

/* Even rounds cut the power at some call. Odd rounds fail that call alone, go on until the pool
 * reports it, and then cut the power. TIDEPOOL_CRASHES sets the number in each round. */
TEST_ROUNDS(what_a_checkpoint_covered_survives_any_fault, 12)
{
    use_sim_disk(0);
    vary_options(200 + test_round);
    options.page_size = 4096;
    for (uint32_t left = test_count_from("TIDEPOOL_CRASHES", 20); left; left--) {
        open_and_reconcile();
        struct sim_watch *fault = SIM_RULE(disk, .calls = 1U << roll(14) | SIM_SYNC, .error = -EIO,
                                           .skip = roll(60), .cuts_power = test_round % 2 == 0);
        int error = 0;
        for (int step = 0; step < 200 && !error; step++)
            error = random_step();
        if (error && (error != -EIO || !sim_watch_hits(fault)))
            FAIL("a call gave %d: %s", error, tide_last_error());
        abandon_pool();
        sim_disk_restart(disk, random_next(&dice));
    }
    open_and_reconcile();
    close_pool();
}
