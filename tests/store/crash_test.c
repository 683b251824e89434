/* Seeded crashes of every kind, one after another on the same disk, and during recovery too.
 * TIDEPOOL_CRASHES sets how many each round has. */
#include "tests/store/model.h"

#define MAX_STEPS 150

enum crash {
    POWER_CUT,
    PROCESS_DEATH,
    FAILED_CALL, /* The process then gives up. The writes of a failed sync are lost for good. */
};

static enum crash arrange_crash(struct sim_disk *disk, struct random *random, uint32_t most_calls)
{
    enum crash crash = random_below(random, 4) ? POWER_CUT : 1 + random_below(random, 2);
    uint32_t calls = random_below(random, 1 + random_below(random, most_calls));
    if (crash == FAILED_CALL)
        SIM_RULE(disk, .calls = SIM_SYNC | SIM_WRITE, .skip = calls, .error = -EIO);
    else
        SIM_RULE(disk, .calls = SIM_CHANGES, .skip = calls, .cuts_power = true);
    return crash;
}

static void come_back(struct fixture *fixture, enum crash crash, struct random *random)
{
    sim_disk_cut_power(fixture->disk);
    fixture_abandon(fixture);
    if (crash == POWER_CUT)
        sim_disk_restart(fixture->disk,
                         random_below(random, 8) ? random_next(random) : SIM_LOSE_ALL);
    else
        sim_disk_resume(fixture->disk);
}

TEST_ROUNDS(every_crash_leaves_a_prefix_with_all_commits, 16)
{
    static struct model model;
    struct fixture fixture;
    struct random random = random_stream(test_round);
    fixture_simulate(&fixture);
    fixture.pool.frames = test_round % 2 ? 8 : 128;
    fixture.options.recovery_threads = 1 + test_round / 2 % 2;
    model_start(&model, 1000 + test_round);

    for (unsigned left = test_count_from("TIDEPOOL_CRASHES", 90); left--;) {
        enum crash crash = arrange_crash(fixture.disk, &random, 500);
        int error = fixture_try_open(&fixture) ?: model_check(&model, fixture.store);
        for (unsigned step = 0; step < MAX_STEPS && !error; step++)
            error = model_step(&model, fixture.store);
        if (!error && random_below(&random, 2) && !(error = tide_store_close(fixture.store))) {
            fixture.store = NULL;
            model.acknowledged = model.attempted;
        }
        if (error && error != -EIO)
            FAIL("with %u crashes left: %s", left, tide_last_error());
        come_back(&fixture, crash, &random);
    }
    fixture_open(&fixture);
    EXPECT_OK(model_check(&model, fixture.store));
    fixture_end(&fixture);
}

/* ---- Several threads, beside checkpoints and truncates ---- */

#define TELLERS  4
#define ACCOUNTS 40

struct bank {
    tide_store *store;
    tide_rel *accounts; /* Their sum is 0. */
    tide_rel *tallies;  /* How many transfers each teller has made. */
    tide_rel *notes;    /* Truncated all the time. */
    int64_t acknowledged[TELLERS], attempted[TELLERS];
    _Atomic unsigned tellers_started;
    uint64_t stream;
};

static int transfer(struct bank *bank, unsigned teller, struct random *random)
{
    uint32_t from = random_below(random, ACCOUNTS - 1);
    uint32_t to = from + 1 + random_below(random, ACCOUNTS - 1 - from);
    unsigned flags = random_below(random, 4) ? TIDE_COMMIT_NO_WAIT : 0;
    tide_change *change;
    void *payer, *payee, *tally, *note = NULL;
    EXPECT_OK(tide_change_begin(bank->store, &change));
    int error = tide_change_get(change, bank->accounts, TIDE_FORK_MAIN, from, &payer)
                    ?: tide_change_get(change, bank->accounts, TIDE_FORK_MAIN, to, &payee)
                    ?: tide_change_get(change, bank->tallies, TIDE_FORK_MAIN, teller, &tally);
    if (error) {
        tide_change_abandon(change);
        return error;
    }
    if (tide_change_get(change, bank->notes, TIDE_FORK_MAIN, teller, &note) == 0)
        ++*counter_in(note);
    *counter_in(payer) -= 7;
    *counter_in(payee) += 7;
    int64_t count = bank->attempted[teller] = ++*counter_in(tally);
    error = tide_change_commit(change, flags, NULL);
    if (!error && !flags)
        bank->acknowledged[teller] = count;
    return error == -ESTALE ? 0 : error;
}

static void *run_teller(void *argument)
{
    struct bank *bank = argument;
    unsigned teller = bank->tellers_started++;
    struct random random = random_stream(bank->stream + teller);
    int error = 0;
    while (!error) {
        error = transfer(bank, teller, &random);
        if (!error && random_below(&random, 32) == 0)
            error = tide_rel_truncate(&(tide_tail){bank->notes, TIDE_FORK_MAIN, teller}, 1)
                        ?: tide_rel_extend_to(bank->notes, TIDE_FORK_MAIN, TELLERS);
    }
    EXPECT_ERROR(error, -EIO, "");
    return NULL;
}

static void audit(struct bank *bank, tide_store *store)
{
    bank->store = store;
    bank->accounts = open_rel(store, 1);
    bank->tallies = open_rel(store, 2);
    bank->notes = open_rel(store, 3);
    int64_t sum = 0;
    for (uint32_t account = 0; account < ACCOUNTS; account++)
        sum += read_counter(bank->accounts, account);
    EXPECT_EQUAL(sum, 0);
    for (unsigned teller = 0; teller < TELLERS; teller++) {
        int64_t count = read_counter(bank->tallies, teller);
        EXPECT(count >= bank->acknowledged[teller] && count <= bank->attempted[teller]);
        bank->acknowledged[teller] = bank->attempted[teller] = count;
    }
}

TEST_ROUNDS(threads_lose_no_commit_and_tear_no_change, 4)
{
    struct fixture fixture;
    struct bank bank = {0};
    struct random random = random_stream(test_round);
    fixture_simulate(&fixture);
    fixture.pool.frames = 32;
    fixture.pool.no_background_writer = false;
    fixture.options.checkpoint_log_bytes = 20000;
    fixture.options.flush_interval_ms = 1;
    fixture_open(&fixture);
    make_counters(fixture.store, 1, ACCOUNTS);
    make_counters(fixture.store, 2, TELLERS);
    make_counters(fixture.store, 3, TELLERS);
    EXPECT_OK(tide_store_flush(fixture.store, TIDE_LSN_ALL));

    for (unsigned left = test_count_from("TIDEPOOL_CRASHES", 90) / 4;; left--) {
        audit(&bank, fixture.store);
        if (!left)
            break;
        SIM_RULE(fixture.disk, .calls = SIM_CHANGES, .skip = random_below(&random, 1500),
                 .cuts_power = true);
        pthread_t threads[TELLERS];
        bank.tellers_started = 0;
        bank.stream = random_next(&random);
        for (unsigned i = 0; i < TELLERS; i++)
            EXPECT_OK(pthread_create(&threads[i], NULL, run_teller, &bank));
        for (unsigned i = 0; i < TELLERS; i++)
            pthread_join(threads[i], NULL);
        come_back(&fixture, POWER_CUT, &random);
        fixture_open(&fixture);
    }
    fixture_end(&fixture);
}
