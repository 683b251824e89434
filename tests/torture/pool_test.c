/* Threads make every kind of call on a small pool at once, with no lock of their own, and each page
 * that they see is checked against the model. TIDEPOOL_LAPS sets the length of a round. */
#include "tests/torture/crowd.h"
#include "tests/torture/pool_model.h"

#define STEPS_PER_LAP 1024
#define STEADY        0 /* The relation that is never cut, so no call on it has an excuse. */
#define BATCH         3
#define HOT_BLOCKS    3

static uint32_t threads;

struct visit {
    struct member *member;
    tide_rel *rel;
    uint32_t number;
    tide_fork fork;
    uint32_t block;
};

static void expect_excuse(const struct visit *visit, int error)
{
    bool may_run_out = threads * BATCH >= FRAMES;
    bool may_be_cut = visit->number != STEADY;
    if (error != -ECANCELED && !(may_run_out && error == -ENOBUFS) &&
        !(may_be_cut && (error == -ERANGE || error == -ESTALE)))
        EXPECT_OK(error);
}

/* ---- Pages ---- */

static uint32_t version_in(const struct visit *visit, const tide_buf *buf)
{
    return version_of(buf->page, (struct stamp){visit->number, visit->fork, buf->block, 0});
}

static void write_page(const struct visit *visit, tide_buf *buf)
{
    uint32_t version = model_write(buf);
    if (!version)
        return;
    delay_at("page write");
    stamp_page(buf->page, (struct stamp){visit->number, visit->fork, buf->block, version});
    tide_buf_mark_dirty(buf);
}

/* Does what the latch allows. Even a page that is cut meanwhile must stay as it was. */
static void use_page(const struct visit *visit, tide_buf *buf)
{
    tide_latch mode = tide_buf_latch(buf);
    model_note_held(buf);
    uint32_t version = mode == TIDE_LATCH_PIN ? 0 : version_in(visit, buf);
    delay_at("page held");
    if (mode != TIDE_LATCH_PIN) {
        EXPECT_EQUAL(version_in(visit, buf), version);
        model_expect(buf, version);
    }
    if (mode >= TIDE_LATCH_EXCLUSIVE && roll(visit->member, 8))
        write_page(visit, buf);
    model_note_released(buf);
}

static tide_latch any_latch(struct member *member)
{
    return roll(member, 4) | (roll(member, 6) ? 0 : TIDE_LATCH_NO_WAIT);
}

static int get_and_relatch(struct visit *visit)
{
    tide_latch latch = any_latch(visit->member);
    tide_buf buf;
    int error =
        tide_buf_get(visit->rel, visit->fork, visit->block, latch | TIDE_LATCH_EXTEND, &buf);
    while (!error) {
        use_page(visit, &buf);
        if (roll(visit->member, 2))
            break;
        error = tide_buf_relatch(&buf, latch = any_latch(visit->member));
    }
    tide_buf_release(&buf);
    bool was_refused = error == -EAGAIN ? latch & TIDE_LATCH_NO_WAIT
                                        : error == -EDEADLK && latch == TIDE_LATCH_CLEANUP;
    return was_refused ? 0 : error;
}

static int overwrite(struct visit *visit)
{
    tide_buf buf;
    int error = tide_buf_get(visit->rel, visit->fork, visit->block,
                             TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_OVERWRITE, &buf);
    if (!error && roll(visit->member, 4))
        write_page(visit, &buf);
    tide_buf_release(&buf);
    return error;
}

/* In a row, so that the pool reads ahead. */
static int scan(struct visit *visit)
{
    int error = 0;
    for (uint32_t block = visit->block; !error && block < MIN(visit->block + 8, MAX_BLOCKS);
         block++) {
        tide_buf buf;
        if (!(error = tide_buf_get(visit->rel, visit->fork, block, TIDE_LATCH_SHARED, &buf)))
            use_page(visit, &buf);
        tide_buf_release(&buf);
    }
    return error;
}

static int get_many(struct visit *visit)
{
    uint32_t first = MIN(visit->block, MAX_BLOCKS - 2 * BATCH), ascending[BATCH];
    for (uint32_t i = 0; i < BATCH; i++)
        ascending[i] = first + 2 * i;
    if (roll(visit->member, 4) == 0)
        tide_buf_preload(visit->rel, visit->fork, ascending, BATCH);
    tide_buf bufs[BATCH];
    int error = tide_buf_get_many(visit->rel, visit->fork, ascending, BATCH,
                                  roll(visit->member, TIDE_LATCH_CLEANUP), bufs);
    for (uint32_t i = 0; !error && i < BATCH; i++) {
        use_page(visit, &bufs[i]);
        tide_buf_release(&bufs[i]);
    }
    return error;
}

/* An optimistic read races by design. */
__attribute__((no_sanitize("thread"), noinline)) static struct stamp
peek_stamp(const volatile struct stamp *stamp)
{
    return (struct stamp){stamp->number, stamp->fork, stamp->block, stamp->version};
}

static int peek(struct visit *visit)
{
    uint32_t least = visit->number == STEADY ? model_version(STEADY, visit->fork, visit->block) : 0;
    tide_peek peek;
    int error = tide_buf_peek(visit->rel, visit->fork, visit->block, &peek);
    if (error)
        return error;
    struct stamp first = peek_stamp(peek.page);
    delay_at("page peeked");
    struct stamp later = peek_stamp((const struct stamp *)peek.page + 200);
    if (!tide_peek_is_valid(&peek))
        return 0;
    EXPECT(first.version >= least && later.version == first.version);
    EXPECT(!first.version || (first.number == visit->number && first.fork == visit->fork &&
                              first.block == visit->block));
    return 0;
}

/* ---- Relations ---- */

static int extend(struct visit *visit)
{
    return tide_rel_extend_to(visit->rel, visit->fork, visit->block + 1);
}

/* Half of the time, while holding a page that may be among those cut. */
static int truncate_forks(struct visit *visit)
{
    tide_tail tails[] = {{visit->rel, visit->fork, visit->block},
                         {visit->rel, 1 - visit->fork, roll(visit->member, MAX_BLOCKS)}};
    tide_buf buf = {0};
    if (roll(visit->member, 2))
        expect_excuse(visit, tide_buf_get(visit->rel, visit->fork, roll(visit->member, MAX_BLOCKS),
                                          roll(visit->member, TIDE_LATCH_CLEANUP), &buf));
    int error = tide_rel_truncate(tails, 1 + roll(visit->member, 2));
    if (buf.page)
        use_page(visit, &buf);
    tide_buf_release(&buf);
    return error;
}

static int drop(struct visit *visit)
{
    tide_rel *rels[] = {visit->rel, NULL};
    int error = tide_rel_open(pool, model_relid(1 + roll(visit->member, RELATIONS - 1)), &rels[1]);
    if (!error || error == -ENOENT)
        error = tide_rel_drop(rels, rels[1] && roll(visit->member, 3) == 0 ? 2 : 1);
    tide_rel_close(rels[1]);
    return error;
}

static int drop_database(struct visit *visit)
{
    (void)visit;
    return tide_database_drop(pool, TIDE_DEFAULT_TABLESPACE, SIDE_DATABASE);
}

static int drop_clean_buffers(struct visit *visit)
{
    int error = tide_drop_buffers(&(tide_tail){visit->rel, visit->fork, visit->block}, 1, 0);
    return error == -EBUSY ? 0 : error;
}

static int flush(struct visit *visit)
{
    return tide_rel_flush(visit->rel);
}

static int checkpoint(struct visit *visit)
{
    (void)visit;
    return tide_pool_checkpoint(pool);
}

static int unsettle(struct visit *visit)
{
    tide_rel_forget_sizes(visit->rel);
    EXPECT(resident_pages_of(visit->number) <= FRAMES);
    return tide_pool_set_drop_path(pool, (tide_drop_path)roll(visit->member, 3));
}

/* ---- The run ---- */

static const struct action {
    int (*run)(struct visit *visit);
    uint32_t percent;
    bool is_cut;
} actions[] = {
    {get_and_relatch, 44, false},   {overwrite, 8, false}, {scan, 8, false},
    {get_many, 10, false},          {peek, 10, false},     {extend, 5, false},
    {truncate_forks, 6, true},      {drop, 2, true},       {drop_database, 1, true},
    {drop_clean_buffers, 2, false}, {flush, 1, false},     {checkpoint, 1, false},
    {unsettle, 2, false},
};

static void take_step(struct member *member)
{
    uint32_t number = roll(member, RELATIONS);
    struct visit visit = {member, NULL, number, number != STEADY && roll(member, 4) == 0, 0};
    EXPECT_OK(tide_rel_ensure(pool, model_relid(number), visit.fork, &visit.rel));
    for (int i = 0; i < 2; i++) { /* So that some calls meet a handle that has gone stale. */
        const struct action *action = actions;
        for (uint32_t choice = roll(member, 100); choice >= action->percent; action++)
            choice -= action->percent;
        visit.block = roll(member, roll(member, 2) ? MAX_BLOCKS : HOT_BLOCKS);
        if (!action->is_cut || number != STEADY)
            expect_excuse(&visit, action->run(&visit));
    }
    tide_rel_close(visit.rel);
}

static void expect_no_frame_lost(void)
{
    tide_rel *rel = open_rel(STEADY);
    tide_buf bufs[FRAMES];
    for (uint32_t block = 0; block < FRAMES; block++)
        bufs[block] = hold(rel, block, TIDE_LATCH_CLEANUP | TIDE_LATCH_NO_WAIT);
    for (uint32_t block = 0; block < FRAMES; block++)
        tide_buf_release(&bufs[block]);
    tide_rel_close(rel);
}

static void open_any_pool(struct random *random)
{
    (random_below(random, 5) ? use_sim_disk : use_real_files)(FRAMES);
    options.page_size = 4096;
    options.segment_blocks = 8U << random_below(random, 4);
    options.max_open_files = random_below(random, 2) * (1 + random_below(random, 6));
    options.format = random_below(random, 2) ? &checked_format : NULL;
    options.no_background_writer = random_below(random, 4) == 0;
    options.log = &model_hooks;
    open_pool();
    tide_rel *steady;
    EXPECT_OK(tide_rel_create(pool, model_relid(STEADY), &steady));
    EXPECT_OK(tide_rel_extend_to(steady, MAIN, MAX_BLOCKS));
    reopen_pool();
}

TEST_ROUNDS(a_crowded_pool_follows_its_model, CROWD_ROUNDS)
{
    struct random random = random_stream((uint64_t)test_round);
    threads = crowd_size(test_round);
    delays_start();
    open_any_pool(&random);
    for (uint32_t laps = test_count_from("TIDEPOOL_LAPS", 3); laps > 0; laps--) {
        run_crowd(threads, STEPS_PER_LAP, &random, take_step);
        model_check_all();
        expect_no_frame_lost();
        if (disk) {
            lose_power();
            model_check_after_power_cut();
        } else {
            reopen_pool();
            model_check_all();
        }
    }
    EXPECT(!disk || !sim_disk_usage(disk).writes_to_unlinked_files);
    close_pool();
}
