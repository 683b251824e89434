/* Scenarios for a store and its standby, against the model of tests/store. */
#include "base/error.h"
#include "tests/faults/sweep.h"
#include "tests/store/model.h"

static struct fixture fixture;
static struct model model;
static tide_standby *standby;

/* Which directory must hold the acknowledged data. The standby lives in the site's other one. */
static enum {
    PRIMARY,
    COPY_IN_DOUBT, /* The primary; a copy that opens at all must have it too. */
    STANDBY_ALONE,
    STANDBY_AND_PRIMARYS_LOG,
} keeper;

/* ---- Steps ---- */

static int few_frames(void)
{
    fixture.pool.frames = 8;
    return 0;
}

static int two_threads(void)
{
    fixture.options.recovery_threads = 2;
    return 0;
}

static int open_store(void)
{
    return fixture_try_open(&fixture);
}

static int act(enum model_action action, unsigned times)
{
    int error = 0;
    while (!error && times--)
        error = model_act(&model, fixture.store, action);
    return error;
}

static int grow(void)
{
    return act(MODEL_GROW, 12);
}

static int flush(void)
{
    return act(MODEL_FLUSH, 1);
}

static int commit(void)
{
    return act(MODEL_CHANGE, 12) ?: flush();
}

static int fill_a_segment(void)
{
    return log_filler(fixture.store, SEGMENT_BYTES);
}

static int truncate_some(void)
{
    return act(MODEL_TRUNCATE, 4);
}

static int drop_some(void)
{
    return act(MODEL_DROP, 3);
}

static int drop_database(void)
{
    return act(MODEL_DROP_DATABASE, 1);
}

static int take_checkpoint(void)
{
    return act(MODEL_CHECKPOINT, 1);
}

static int close_store(void)
{
    int error = tide_store_close(fixture.store);
    if (!error) {
        fixture.store = NULL;
        model.acknowledged = model.attempted;
    }
    return error;
}

static int work(void)
{
    return act(MODEL_GROW, 3) ?: act(MODEL_CHANGE, 3) ?: take_checkpoint();
}

static int populate(void)
{
    return open_store() ?: grow() ?: commit() ?: take_checkpoint() ?: commit();
}

static int do_everything(void)
{
    return commit() ?: truncate_some() ?: drop_some() ?: grow() ?: commit();
}

/* ---- Steps of a standby ---- */

static int copy(void)
{
    keeper = COPY_IN_DOUBT;
    int error = tide_standby_create(site.dir, site.other_dir, &fixture.standby);
    if (!error)
        keeper = STANDBY_ALONE;
    return error;
}

static int stop_primary(void)
{
    fixture_abandon(&fixture);
    keeper = STANDBY_AND_PRIMARYS_LOG;
    return 0;
}

static int open_standby(void)
{
    const char *wal_dir = keeper == STANDBY_AND_PRIMARYS_LOG ? site.dir : NULL;
    return standby ? 0 : tide_standby_open(site.other_dir, wal_dir, &fixture.standby, &standby);
}

static int close_standby(void)
{
    int error = tide_standby_close(standby);
    standby = NULL;
    return error;
}

/* A standby that has failed can only be closed. */
static int close_standby_if(int error)
{
    struct failure failure = {0};
    if (tp_failure_keep(&failure, error))
        (void)close_standby();
    return tp_failure_raise(&failure);
}

static int catch_up(void)
{
    int error = open_standby() ?: tide_standby_wait(standby, TIDE_LSN_ALL, TIDE_WAIT_FOREVER);
    if (!error)
        keeper = STANDBY_ALONE;
    return close_standby_if(error);
}

static int receive_while_paused(void)
{
    fixture.standby.starts_paused = true;
    return tide_standby_open(site.other_dir, site.dir, &fixture.standby, &standby)
               ?: tide_standby_receive(standby);
}

static int promote(void)
{
    int error = open_standby() ?: tide_standby_promote(standby, &fixture.store);
    if (!error) {
        standby = NULL;
        fixture.dir = site.other_dir;
        keeper = PRIMARY;
    }
    return close_standby_if(error);
}

/* ---- The subject ---- */

static void start(void)
{
    fixture_on_disk(&fixture, site.dir);
    fixture.pool.io = site.io;
    model_start(&model, 0);
    keeper = PRIMARY;
}

static int resume(void)
{
    if (keeper == COPY_IN_DOUBT) /* A disk that has failed cannot be cleaned up. */
        site_remove(site.other_dir);
    return !fixture.store ? 0
                          : tide_store_flush(fixture.store, TIDE_LSN_ALL)
                                ?: model_check(&model, fixture.store);
}

static void abandon(void)
{
    /* Only a standby that cannot write anything is closed as a crash would close it. */
    struct sim_watch *cut =
        standby && site.disk ? SIM_RULE(site.disk, .error = -EIO, .is_lasting = true) : NULL;
    (void)close_standby();
    if (cut)
        sim_watch_remove(cut);
    fixture_abandon(&fixture);
}

static void recover(void)
{
    if (keeper == COPY_IN_DOUBT) {
        int error = open_standby();
        if (error && error != -ENOENT)
            FAIL("an unfinished copy gives %d: %s", error, tide_last_error());
        keeper = error ? PRIMARY : STANDBY_ALONE;
    }
    EXPECT_OK(keeper == PRIMARY ? open_store() : promote());
    EXPECT_OK(model_check(&model, fixture.store));
}

static const struct subject store = {start, resume, abandon, recover, work};

SCENARIO(a_new_store, &store, NULL, STEPS(open_store, grow, commit, close_store, open_store))

SCENARIO(a_commit, &store, STEPS(few_frames, populate), STEPS(commit, fill_a_segment, commit))

SCENARIO(a_stores_truncate, &store, STEPS(populate), STEPS(truncate_some, grow, commit))

SCENARIO(a_stores_drop, &store, STEPS(populate),
         STEPS(drop_some, grow, commit, drop_database, grow, commit))

SCENARIO(a_stores_checkpoint, &store, STEPS(populate, fill_a_segment, do_everything),
         STEPS(take_checkpoint, commit, fill_a_segment, commit))

SCENARIO(a_stores_recovery, &store, STEPS(populate, do_everything, crash, few_frames, two_threads),
         STEPS(open_store, commit))

SCENARIO(a_base_copy, &store, STEPS(populate), STEPS(copy))

SCENARIO(a_standby, &store,
         STEPS(populate, copy, fill_a_segment, take_checkpoint, do_everything, stop_primary),
         STEPS(catch_up, close_standby))

SCENARIO(a_promotion, &store,
         STEPS(populate, copy, commit, receive_while_paused, do_everything, stop_primary),
         STEPS(promote, commit))
