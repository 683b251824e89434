/* Transactions, vacuum, checkpoints and power cuts against a model. TIDEPOOL_STEPS runs longer. */
#include "tests/table/fixture.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static unsigned long steps_or(unsigned long usual)
{
    const char *text = getenv("TIDEPOOL_STEPS");
    return text ? strtoul(text, NULL, 10) : usual;
}

/* True if the call worked. It may fail only for want of power. */
static bool worked(int error)
{
    if (error && sim_disk_has_power(db.disk))
        FAIL("%d: %s", error, tide_last_error());
    return !error;
}

static size_t random_size(struct random *random)
{
    return 8 + random_below(random, random_below(random, 16) == 0 ? 3000 : 120);
}

static void tend(struct random *random)
{
    tide_vacuum_options options = vacuum_options(random_below(random, 3) == 0);
    options.budget_bytes = random_below(random, 2) ? 100 : 1 << 20;
    if (random_below(random, 4) == 0)
        (void)worked(tide_pool_checkpoint(tide_store_pool(db.store)));
    else
        (void)worked(tide_vacuum(db.table, &options, NULL));
}

/* A row's value has its key in the low bits, under a number that each write changes. */
#define KEYS 512

struct state {
    int64_t values[KEYS]; /* Or NO_ROW. */
    tide_tid tids[KEYS];
};

static bool read_state(tide_txn *txn, struct state *out)
{
    memset(out, 0, sizeof *out);
    for (size_t key = 0; key < KEYS; key++)
        out->values[key] = NO_ROW;
    tide_scan *scan;
    if (!worked(tide_scan_begin(txn, db.table, &scan)))
        return false;
    const tide_row *row;
    bool is_ok;
    while ((is_ok = worked(tide_scan_next(scan, &row))) && row) {
        int64_t value = value_of(row->data, row->bytes);
        EXPECT(out->values[value % KEYS] == NO_ROW);
        out->values[value % KEYS] = value;
        out->tids[value % KEYS] = row->tid;
    }
    tide_scan_end(scan);
    return is_ok;
}

static bool same_state(const struct state *left, const struct state *right)
{
    for (size_t key = 0; key < KEYS; key++) {
        if (left->values[key] != right->values[key] ||
            (left->values[key] != NO_ROW && !same_tid(left->tids[key], right->tids[key])))
            return false;
    }
    return true;
}

/* The index is not logged, so it is built anew. */
static void recover(struct random *random, struct state *out)
{
    db_crash(random_next(random));
    tide_txn *txn = begin();
    EXPECT(read_state(txn, out));
    commit(txn);
    index_clear();
    for (size_t key = 0; key < KEYS; key++) {
        if (out->values[key] != NO_ROW)
            index_add(out->tids[key]);
    }
}

/* ---- One thread, interleaving transactions, so that every answer is known ---- */

#define SESSIONS    4
#define MAX_PENDING 8

struct session {
    tide_txn *txn;
    uint64_t began_at;
    struct state view;
};

static struct model {
    struct random random;
    uint64_t clock;
    struct session sessions[SESSIONS];
    const struct session *writers[KEYS];
    uint64_t committed_at[KEYS];
    struct state history[MAX_PENDING + 1]; /* From the last durable commit to the latest. */
    size_t latest;
} model;

static void end_session(struct session *session, bool should_commit)
{
    struct state next = model.history[model.latest];
    bool has_written = false;
    for (size_t key = 0; key < KEYS; key++) {
        if (model.writers[key] != session)
            continue;
        has_written = true;
        model.writers[key] = NULL;
        model.committed_at[key] = should_commit ? model.clock : model.committed_at[key];
        next.values[key] = session->view.values[key];
        next.tids[key] = session->view.tids[key];
    }
    bool waits = model.latest + 1 == MAX_PENDING || random_below(&model.random, 3) == 0;
    if (should_commit && has_written)
        model.history[++model.latest] = next;
    if (!should_commit) {
        tide_txn_abort(session->txn);
    } else if (worked(tide_txn_commit(session->txn, waits ? 0 : TIDE_COMMIT_NO_WAIT)) && waits &&
               has_written) {
        model.history[0] = next;
        model.latest = 0;
    }
    session->txn = NULL;
}

static int write_row(struct session *session, size_t key, int64_t value)
{
    uint8_t data[TIDE_MAX_ROW_BYTES];
    tide_row row = {.data = data, .bytes = random_size(&model.random)};
    make_row(data, value, row.bytes);
    tide_tid *tid = &session->view.tids[key];
    if (value == NO_ROW)
        return tide_row_delete(session->txn, db.table, *tid);
    if (session->view.values[key] != NO_ROW)
        return update(session->txn, tid, value, row.bytes,
                      random_below(&model.random, 4) ? TIDE_UPDATE_SAME_KEYS : 0);
    int error = key % 2 ? tide_row_insert_many(session->txn, db.table, &row, 1)
                        : tide_row_insert(session->txn, db.table, data, row.bytes, &row.tid);
    if (!error)
        index_add(*tid = row.tid);
    return error;
}

static void change_key(struct session *session, size_t key)
{
    bool exists = session->view.values[key] != NO_ROW;
    bool conflicts = model.writers[key] ? model.writers[key] != session
                                        : model.committed_at[key] > session->began_at;
    if (conflicts && !exists)
        return;
    /* The table swells and shrinks, so that it has tails to cut. */
    bool is_shrinking = model.clock / 4000 % 2;
    if (!exists && is_shrinking && random_below(&model.random, 50))
        return;
    bool deletes = exists && random_below(&model.random, 10) < (is_shrinking ? 7 : 1);
    int64_t value = deletes ? NO_ROW : (int64_t)(model.clock * KEYS + key);
    int error = write_row(session, key, value);
    if (conflicts) {
        EXPECT(error == -EAGAIN || !worked(error));
    } else if (worked(error)) {
        model.writers[key] = session;
        session->view.values[key] = value;
    }
}

static void check_key(struct session *session, size_t key)
{
    uint8_t data[TIDE_MAX_ROW_BYTES];
    size_t bytes;
    if (session->view.values[key] != NO_ROW &&
        worked(tide_row_fetch(session->txn, db.table, session->view.tids[key], data, sizeof data,
                              &bytes)))
        EXPECT_EQUAL(value_of(data, bytes), session->view.values[key]);
}

static void take_step(void)
{
    struct session *session = &model.sessions[random_below(&model.random, SESSIONS)];
    size_t key = random_below(&model.random, random_below(&model.random, 4) ? KEYS : 8);
    uint32_t choice = random_below(&model.random, 200);
    struct state seen;
    model.clock++;
    if (!session->txn)
        *session = (struct session){begin(), model.clock, model.history[model.latest]};
    else if (choice < 130)
        change_key(session, key);
    else if (choice < 175)
        check_key(session, key);
    else if (choice < 196)
        end_session(session, choice < 192);
    else if (choice < 198)
        EXPECT(!read_state(session->txn, &seen) || same_state(&seen, &session->view));
    else
        tend(&model.random);
}

static void crash_and_check(void)
{
    sim_disk_cut_power(db.disk);
    for (struct session *session = model.sessions; session < model.sessions + SESSIONS; session++) {
        if (session->txn)
            end_session(session, false);
    }
    struct state recovered;
    recover(&model.random, &recovered);
    size_t match = 0;
    while (match <= model.latest && !same_state(&recovered, &model.history[match]))
        match++;
    EXPECT(match <= model.latest);
    model.history[0] = recovered;
    model.latest = 0;
}

TEST_ROUNDS(interleaved_transactions_vacuum_and_power_cuts_follow_the_model, 4)
{
    model.random = random_stream((uint64_t)test_round);
    db.frames = test_round % 2 ? 24 : 256;
    db.table_options.fillfactor = test_round < 2 ? 100 : 70;
    db.options.first_xid = 0U - 100000; /* Each crash skips ids, so they soon wrap. */
    db_open();
    recover(&model.random, &model.history[0]);
    for (unsigned long steps = steps_or(30000); model.clock < steps;) {
        SIM_RULE(db.disk, .calls = SIM_CHANGES, .skip = random_below(&model.random, 1000),
                 .cuts_power = true);
        while (sim_disk_has_power(db.disk) && model.clock < steps)
            take_step();
        crash_and_check();
    }
    db_finish();
}

/* ---- Many threads, moving money between accounts ---- */

#define TELLERS  4
#define ACCOUNTS 200 /* Keys after these count each teller's transfers. */
#define OPENING  1000

static _Atomic uint64_t addresses[KEYS]; /* The latest that a committed row is known to have. */
static _Atomic int64_t durable_counts[TELLERS];
static _Atomic unsigned long transfers_left;

static void publish(size_t key, tide_tid tid)
{
    addresses[key] = (uint64_t)tid.block << 16 | tid.offset;
}

/* Returns the new amount, or a negative errno. A stale address may lead to another key's row. */
static int64_t add_to(tide_txn *txn, size_t key, int64_t amount, tide_tid *tid,
                      struct random *random)
{
    uint8_t data[TIDE_MAX_ROW_BYTES];
    size_t bytes;
    uint64_t address = addresses[key];
    *tid = (tide_tid){(uint32_t)(address >> 16), (uint16_t)address};
    int error = tide_row_fetch(txn, db.table, *tid, data, sizeof data, &bytes);
    if (error)
        return error;
    int64_t value = value_of(data, bytes) + amount * KEYS;
    if (value < 0 || value % KEYS != (int64_t)key)
        return -EAGAIN;
    unsigned flags = random_below(random, 3) ? TIDE_UPDATE_SAME_KEYS : 0;
    return update(txn, tid, value, random_size(random), flags) ?: value / KEYS;
}

static void transfer(size_t teller, struct random *random)
{
    size_t from = random_below(random, ACCOUNTS);
    size_t keys[] = {from, (from + 1 + random_below(random, 5)) % ACCOUNTS, ACCOUNTS + teller};
    tide_tid tids[3];
    uint64_t olds[3];
    tide_txn *txn = begin();
    int64_t result = 0;
    for (size_t i = 0; result >= 0 && i < 3; i++) {
        result = add_to(txn, keys[i], i == 0 ? -1 : 1, &tids[i], random);
        olds[i] = addresses[keys[i]];
    }
    if (result < 0 || random_below(random, 10) == 0) {
        EXPECT(result >= 0 || result == -EAGAIN || result == -ENOENT || !worked((int)result));
        tide_txn_abort(txn);
        return;
    }
    bool waits = random_below(random, 4) == 0;
    if (!worked(tide_txn_commit(txn, waits ? 0 : TIDE_COMMIT_NO_WAIT)))
        return;
    for (size_t i = 0; i < 3; i++) /* Unless a later writer has got in first. */
        (void)atomic_compare_exchange_strong(&addresses[keys[i]], &olds[i],
                                             (uint64_t)tids[i].block << 16 | tids[i].offset);
    if (waits)
        durable_counts[teller] = result;
}

static bool is_working(void)
{
    return sim_disk_has_power(db.disk) && (long)transfers_left > 0;
}

static void *run_teller(void *random)
{
    static _Atomic size_t started;
    size_t teller = started++ % TELLERS;
    for (; is_working(); transfers_left--)
        transfer(teller, random);
    return NULL;
}

static void *run_tender(void *random)
{
    while (is_working())
        tend(random);
    return NULL;
}

static void check_books(const struct state *state)
{
    int64_t total = 0;
    for (size_t key = 0; key < ACCOUNTS + TELLERS; key++) {
        EXPECT(state->values[key] != NO_ROW);
        total += key < ACCOUNTS ? state->values[key] / KEYS : 0;
    }
    EXPECT_EQUAL(total, ACCOUNTS * OPENING);
}

static void run_bank(struct random *random)
{
    pthread_t threads[TELLERS + 1];
    struct random randoms[TELLERS + 1];
    for (size_t i = 0; i <= TELLERS; i++) {
        randoms[i] = random_stream(random_next(random));
        EXPECT_OK(
            pthread_create(&threads[i], NULL, i < TELLERS ? run_teller : run_tender, &randoms[i]));
    }
    while (is_working()) {
        struct state state;
        tide_txn *txn = begin();
        if (read_state(txn, &state))
            check_books(&state);
        commit(txn);
        sched_yield();
    }
    for (size_t i = 0; i <= TELLERS; i++)
        EXPECT_OK(pthread_join(threads[i], NULL));
}

TEST_ROUNDS(concurrent_transfers_keep_the_total_through_vacuum_and_power_cuts, 2)
{
    struct random random = random_stream((uint64_t)test_round);
    db.frames = test_round ? 48 : 1024;
    db_open();
    tide_txn *txn = begin();
    for (size_t key = 0; key < ACCOUNTS + TELLERS; key++)
        publish(key, insert(txn, (int64_t)(key < ACCOUNTS ? key + OPENING * KEYS : key), 40));
    commit(txn);
    for (transfers_left = steps_or(20000); is_working();) {
        SIM_RULE(db.disk, .calls = SIM_CHANGES, .skip = random_below(&random, 3000),
                 .cuts_power = true);
        run_bank(&random);
        struct state state;
        recover(&random, &state);
        check_books(&state);
        for (size_t key = 0; key < ACCOUNTS + TELLERS; key++)
            publish(key, state.tids[key]);
        for (size_t teller = 0; teller < TELLERS; teller++)
            EXPECT(state.values[ACCOUNTS + teller] / KEYS >= durable_counts[teller]);
    }
    EXPECT(durable_counts[0] + durable_counts[1] + durable_counts[2] + durable_counts[3] > 100);
    (void)vacuum(false);
    EXPECT_EQUAL(index_size(), ACCOUNTS + TELLERS);
    db_finish();
}
