#include "tests/torture/pool_model.h"

#include "tests/support/delays.h"

#include <unistd.h>

#define UNSEEN __attribute__((no_sanitize("thread"), noinline))

#define CANCEL_EVERY 9

/* A version or a size. */
struct value {
    uint32_t now;
    uint32_t at_begin; /* Of the checkpoint under way. */
    uint32_t durable;  /* At the beginning of the last one that ended. */
    uint32_t cut_tick; /* When it was last truncated or dropped. */
};

static struct {
    bool is_locked;
    uint32_t tick, begin_tick, durable_tick, flushed_tick;
    uint32_t hook_calls;
    struct fork_model {
        struct value size, blocks[MAX_BLOCKS];
    } forks[RELATIONS * FORKS];
    uint32_t holders[512][TIDE_LATCH_CLEANUP + 1]; /* By frame and mode. */
} model;

UNSEEN static void lock_model(void)
{
    while (__atomic_test_and_set(&model.is_locked, __ATOMIC_ACQUIRE))
        usleep(1);
}

UNSEEN static int unlock_model(int result)
{
    __atomic_clear(&model.is_locked, __ATOMIC_RELEASE);
    return result;
}

static struct fork_model *fork_of(uint32_t number, tide_fork fork)
{
    return &model.forks[number * FORKS + fork];
}

/* ---- Pages ---- */

UNSEEN void model_expect(const tide_buf *buf, uint32_t version)
{
    tide_page_id id = tide_buf_id(buf);
    lock_model();
    uint32_t latest = fork_of(id.rel.number, id.fork)->blocks[id.block].now;
    if (tide_buf_is_current(buf) && version != latest)
        FAIL("block %u of fork %u of %u has version %u, not %u", id.block, id.fork, id.rel.number,
             version, latest);
    unlock_model(0);
}

UNSEEN uint32_t model_write(const tide_buf *buf)
{
    tide_page_id id = tide_buf_id(buf);
    uint32_t version = 0;
    lock_model();
    if (tide_buf_is_current(buf))
        version = fork_of(id.rel.number, id.fork)->blocks[id.block].now = ++model.tick;
    unlock_model(0);
    return version;
}

UNSEEN uint32_t model_version(uint32_t number, tide_fork fork, uint32_t block)
{
    lock_model();
    uint32_t version = fork_of(number, fork)->blocks[block].now;
    unlock_model(0);
    return version;
}

static uint32_t *holders_of(const tide_buf *buf)
{
    return model.holders[(uintptr_t)buf->page / options.page_size % LENGTH_OF(model.holders)];
}

UNSEEN void model_note_held(const tide_buf *buf)
{
    uint32_t *holders = holders_of(buf);
    tide_latch mode = tide_buf_latch(buf);
    lock_model();
    if (mode >= TIDE_LATCH_SHARED)
        EXPECT(!holders[TIDE_LATCH_EXCLUSIVE] && !holders[TIDE_LATCH_CLEANUP]);
    if (mode >= TIDE_LATCH_EXCLUSIVE)
        EXPECT(!holders[TIDE_LATCH_SHARED]);
    holders[mode]++;
    unlock_model(0);
}

UNSEEN void model_note_released(const tide_buf *buf)
{
    lock_model();
    holders_of(buf)[tide_buf_latch(buf)]--;
    unlock_model(0);
}

/* ---- Hooks ---- */

/* Locks the model, unless it cancels the operation. */
UNSEEN static int enter_hook(void)
{
    delay_at("hook");
    lock_model();
    if (++model.hook_calls % CANCEL_EVERY == 0)
        return unlock_model(tide_fail(-ECANCELED, "the model cancelled it"));
    model.tick++;
    return 0;
}

UNSEEN static void cut_fork(struct fork_model *fork, uint32_t nblocks)
{
    fork->size.now = MIN(fork->size.now, nblocks);
    fork->size.cut_tick = model.tick;
    for (uint32_t block = nblocks; block < MAX_BLOCKS; block++) {
        fork->blocks[block].now = 0;
        fork->blocks[block].cut_tick = model.tick;
    }
}

static void cut_relation(uint32_t number)
{
    for (tide_fork fork = 0; fork < FORKS; fork++)
        cut_fork(fork_of(number, fork), 0);
}

UNSEEN static int on_extend(void *context, tide_relid rel, tide_fork fork, uint32_t nblocks)
{
    (void)context;
    int error = enter_hook();
    if (error)
        return error;
    EXPECT(nblocks > fork_of(rel.number, fork)->size.now);
    fork_of(rel.number, fork)->size.now = nblocks;
    return unlock_model(0);
}

static int on_truncate(void *context, const tide_tail *tails, size_t count)
{
    (void)context;
    int error = enter_hook();
    for (size_t i = 0; !error && i < count; i++)
        cut_fork(fork_of(tide_rel_id(tails[i].rel).number, tails[i].fork), tails[i].first_block);
    return error ?: unlock_model(0);
}

static int on_drop(void *context, tide_rel *const *rels, size_t count)
{
    (void)context;
    int error = enter_hook();
    for (size_t i = 0; !error && i < count; i++)
        cut_relation(tide_rel_id(rels[i]).number);
    return error ?: unlock_model(0);
}

static int on_drop_database(void *context, uint32_t tablespace, uint32_t database)
{
    (void)context, (void)tablespace;
    int error = enter_hook();
    for (uint32_t number = 0; !error && number < RELATIONS; number++)
        if (model_relid(number).database == database)
            cut_relation(number);
    return error ?: unlock_model(0);
}

UNSEEN static int on_flush(void *context, uint64_t lsn)
{
    (void)context;
    delay_at("log flush");
    lock_model();
    model.flushed_tick = MAX(model.flushed_tick, (uint32_t)MIN(lsn, model.tick));
    return unlock_model(0);
}

UNSEEN static int on_checkpoint_begin(void *context)
{
    (void)context;
    lock_model();
    model.begin_tick = model.tick;
    for (struct fork_model *fork = model.forks; fork < fork_of(RELATIONS, 0); fork++) {
        fork->size.at_begin = fork->size.now;
        for (struct value *block = fork->blocks; block < fork->blocks + MAX_BLOCKS; block++)
            block->at_begin = block->now;
    }
    return unlock_model(0);
}

UNSEEN static int on_checkpoint_end(void *context)
{
    (void)context;
    lock_model();
    model.durable_tick = model.begin_tick;
    for (struct fork_model *fork = model.forks; fork < fork_of(RELATIONS, 0); fork++) {
        fork->size.durable = fork->size.at_begin;
        for (struct value *block = fork->blocks; block < fork->blocks + MAX_BLOCKS; block++)
            block->durable = block->at_begin;
    }
    return unlock_model(0);
}

const tide_log_hooks model_hooks = {
    .flush = on_flush,
    .extend = on_extend,
    .truncate = on_truncate,
    .drop = on_drop,
    .drop_database = on_drop_database,
    .checkpoint_begin = on_checkpoint_begin,
    .checkpoint_end = on_checkpoint_end,
};

/* ---- Checking everything ---- */

typedef bool judge(struct value *value, uint32_t found);

static void judge_fork(uint32_t number, tide_fork fork, judge *judge_size, judge *judge_version)
{
    struct fork_model *expected = fork_of(number, fork);
    tide_rel *rel;
    int error = tide_rel_open(pool, model_relid(number), &rel);
    EXPECT(!error || error == -ENOENT);
    uint32_t nblocks = rel ? nblocks_of(rel, fork) : 0;
    if (!judge_size(&expected->size, nblocks))
        FAIL("fork %u of %u has %u blocks; it last had %u, and %u at the checkpoint", fork, number,
             nblocks, expected->size.now, expected->size.durable);
    for (uint32_t block = 0; block < MAX_BLOCKS; block++) {
        struct value *value = &expected->blocks[block];
        uint32_t version = 0;
        if (block < nblocks)
            EXPECT_OK(try_read(rel, fork, block, &version));
        if (!judge_version(value, version))
            FAIL("block %u of fork %u of %u has version %u; it last had %u, and %u at the "
                 "checkpoint",
                 block, fork, number, version, value->now, value->durable);
    }
    tide_rel_close(rel);
}

static void judge_forks(judge *judge_size, judge *judge_version)
{
    for (uint32_t number = 0; number < RELATIONS; number++)
        for (tide_fork fork = 0; fork < FORKS; fork++)
            judge_fork(number, fork, judge_size, judge_version);
}

static bool is_latest(struct value *value, uint32_t found)
{
    return found == value->now;
}

void model_check_all(void)
{
    judge_forks(is_latest, is_latest);
}

static bool adopt_if(bool is_allowed, struct value *value, uint32_t found)
{
    if (is_allowed)
        *value = (struct value){.now = found, .durable = found};
    return is_allowed;
}

static bool adopt_size(struct value *size, uint32_t found)
{
    return adopt_if(found >= size->durable || size->cut_tick > model.durable_tick, size, found);
}

UNSEEN static bool adopt_version(struct value *version, uint32_t found)
{
    bool is_later = found ? found > model.durable_tick : version->cut_tick > model.durable_tick;
    return adopt_if((found == version->durable || is_later) && found <= model.flushed_tick, version,
                    found);
}

void model_check_after_power_cut(void)
{
    judge_forks(adopt_size, adopt_version);
    model.durable_tick = model.tick;
}
