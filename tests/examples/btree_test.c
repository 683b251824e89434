/* The B+tree example against a model, through power cuts and kill -9. Three threads own alternating
 * keys of one tree, so they share its leaves. A fourth has a tree of its own, and drops it at
 * times. Keys are long, so that inner nodes split too. */
#include "docs/examples/btree/btree.h"
#include "docs/examples/btree/node.h"
#include "tests/examples/crashes.h"
#include "tests/support/task.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORKERS     4
#define DROPPER     (WORKERS - 1)
#define KEYS        250 /* Of each worker. */
#define KEY_DIGITS  5
#define ROUNDS      4
#define MAX_IN_SCAN 40

static tide_pool_options pool_options = TIDE_POOL_OPTIONS_INIT;
static const char *dir;
static struct sim_disk *disk; /* NULL with real files. */
static tide_store *store;

/* A key's version, or 0 if it is absent. The two arrays differ only by the call in progress.
 * They are in memory that outlives a killed process. */
static struct worker {
    uint32_t index;
    struct random dice;
    uint32_t last_version;
    _Atomic uint32_t commits;
    uint32_t acknowledged[KEYS], attempted[KEYS];
} * workers;

static struct bytes key_for(uint32_t number, char *out)
{
    memset(out, '-', BTREE_MAX_KEY_BYTES);
    snprintf(out, KEY_DIGITS + 1, "%0*u", KEY_DIGITS, number % 100000);
    return (struct bytes){out, BTREE_MAX_KEY_BYTES - number * 7 % 300};
}

static struct bytes value_for(uint32_t number, uint32_t version, char *out)
{
    size_t size = sizeof version + (version * 997 + number) % (BTREE_MAX_VALUE_BYTES - 3);
    memset(out, (char)(number + version), size);
    memcpy(out, &version, sizeof version);
    return (struct bytes){out, size};
}

static uint32_t version_in(uint32_t number, struct bytes value)
{
    char buffer[BTREE_MAX_VALUE_BYTES];
    uint32_t version;
    EXPECT(value.size >= sizeof version);
    memcpy(&version, value.data, sizeof version);
    EXPECT(compare_keys(value, value_for(number, version, buffer)) == 0);
    return version;
}

static int open_tree(const struct worker *worker, struct btree *tree)
{
    uint32_t number = worker->index == DROPPER ? 101 : 100;
    return btree_open(store, (tide_relid){TIDE_DEFAULT_TABLESPACE, 1, number}, tree);
}

static int get_version(struct btree *tree, uint32_t number, uint32_t *version)
{
    char key[BTREE_MAX_KEY_BYTES], value[BTREE_MAX_VALUE_BYTES];
    size_t size;
    int error = btree_get(tree, key_for(number, key), value, &size);
    *version = error ? 0 : version_in(number, (struct bytes){value, size});
    return error == -ENOENT ? 0 : error;
}

struct scan {
    uint32_t owner, least_number, end_number;
    uint32_t versions[KEYS];
};

static int note_entry(void *pointer, struct bytes key, struct bytes value)
{
    struct scan *scan = pointer;
    char buffer[BTREE_MAX_KEY_BYTES];
    uint32_t number = (uint32_t)strtoul(key.data, NULL, 10);
    EXPECT(number >= scan->least_number && number < scan->end_number);
    EXPECT(compare_keys(key, key_for(number, buffer)) == 0);
    scan->least_number = number + 1;
    uint32_t version = version_in(number, value);
    if (number % WORKERS == scan->owner)
        scan->versions[number / WORKERS] = version;
    return 0;
}

/* The scan must give keys in order, and agree with `versions` on the worker's own. */
static int check_range(const struct worker *worker, struct btree *tree, uint32_t first,
                       uint32_t end, const uint32_t *versions)
{
    char from[BTREE_MAX_KEY_BYTES], to[BTREE_MAX_KEY_BYTES];
    struct scan scan = {worker->index, first * WORKERS, end * WORKERS, {0}};
    int error = btree_scan(tree, key_for(scan.least_number, from),
                           end < KEYS ? key_for(scan.end_number, to) : (struct bytes){NULL, 0},
                           note_entry, &scan);
    for (uint32_t key = first; key < end && !error; key++)
        EXPECT_EQUAL(scan.versions[key], versions[key]);
    return error;
}

static int change_key(struct worker *worker, struct btree *tree, uint32_t index, bool is_delete)
{
    char key[BTREE_MAX_KEY_BYTES], value[BTREE_MAX_VALUE_BYTES];
    uint32_t number = index * WORKERS + worker->index;
    uint32_t version = worker->attempted[index] = is_delete ? 0 : ++worker->last_version;
    int error = is_delete
                    ? btree_delete(tree, key_for(number, key), 0)
                    : btree_put(tree, key_for(number, key), value_for(number, version, value), 0);
    if (is_delete && !worker->acknowledged[index]) {
        EXPECT(error != 0);
        return error == -ENOENT ? 0 : error;
    }
    if (!error) {
        worker->acknowledged[index] = version;
        worker->commits++;
    }
    return error;
}

static int drop_and_reopen(struct worker *worker, struct btree *tree)
{
    memset(worker->attempted, 0, sizeof worker->attempted);
    int error = btree_drop(tree);
    if (error)
        return error;
    memset(worker->acknowledged, 0, sizeof worker->acknowledged);
    btree_close(tree);
    return open_tree(worker, tree);
}

static int take_step(struct worker *worker, struct btree *tree)
{
    uint32_t choice = random_below(&worker->dice, 200), key = random_below(&worker->dice, KEYS);
    if (choice < 160)
        return change_key(worker, tree, key, choice < 30);
    if (choice < 185) {
        uint32_t version;
        int error = get_version(tree, key * WORKERS + worker->index, &version);
        EXPECT(error || version == worker->acknowledged[key]);
        return error;
    }
    if (choice < 198)
        return check_range(worker, tree, key, key + MAX_IN_SCAN < KEYS ? key + MAX_IN_SCAN : KEYS,
                           worker->acknowledged);
    return worker->index == DROPPER ? drop_and_reopen(worker, tree)
                                    : tide_pool_checkpoint(tide_store_pool(store));
}

static int work_until_the_crash(void *worker)
{
    struct btree tree;
    int error = open_tree(worker, &tree);
    while (!error)
        error = take_step(worker, &tree);
    if (!disk || sim_disk_has_power(disk))
        FAIL("a call gave %d: %s", error, tide_last_error());
    btree_close(&tree);
    return 0;
}

static void run_workers(void)
{
    struct task *tasks[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        tasks[i] = task_start(work_until_the_crash, &workers[i]);
    for (int i = 0; i < WORKERS; i++)
        EXPECT_OK(task_finish(tasks[i]));
}

/* Gets go through the inner nodes and scans along the leaves, so half a split would part them. */
static void check_trees(void)
{
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
        struct btree tree;
        uint32_t found[KEYS];
        EXPECT_OK(open_tree(worker, &tree));
        for (uint32_t key = 0; key < KEYS; key++)
            EXPECT_OK(get_version(&tree, key * WORKERS + worker->index, &found[key]));
        EXPECT_OK(check_range(worker, &tree, 0, KEYS, found));
        btree_close(&tree);
        EXPECT(memcmp(found, worker->acknowledged, sizeof found) == 0 ||
               memcmp(found, worker->attempted, sizeof found) == 0);
        /* One of the two stays equal to `found` throughout, in case of a kill just here. */
        memcpy(worker->acknowledged, found, sizeof found);
        memcpy(worker->attempted, found, sizeof found);
    }
}

static uint32_t commits(void)
{
    uint32_t total = 0;
    for (int i = 0; i < WORKERS; i++)
        total += workers[i].commits;
    return total;
}

static int open_store(void)
{
    tide_store_options options = TIDE_STORE_OPTIONS_INIT;
    options.pool = &pool_options;
    options.log_segment_bytes = 1 << 20;
    options.checkpoint_log_bytes = 1 << 20;
    return tide_store_open(dir, &options, &store);
}

static void abandon_store(void)
{
    EXPECT_OK(tide_store_abandon(store));
}

static void prepare(int round, bool is_simulated)
{
    disk = is_simulated ? sim_disk_create() : NULL;
    dir = is_simulated ? "/store" : scratch_path("store");
    pool_options.io = is_simulated ? sim_disk_io(disk) : NULL;
    pool_options.frames = round % 2 ? 512 : 48;
    pool_options.segment_blocks = round / 2 % 2 ? 0 : 32;
    workers = mmap(NULL, WORKERS * sizeof *workers, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(workers != MAP_FAILED);
    for (uint32_t i = 0; i < WORKERS; i++) {
        workers[i].index = i;
        workers[i].dice = random_stream(1000 + round * WORKERS + i);
    }
}

static uint32_t depth_of_shared_tree(void)
{
    struct btree tree;
    tide_buf root;
    EXPECT_OK(open_tree(&workers[0], &tree));
    EXPECT_OK(tide_buf_get(tree.rel, TIDE_FORK_MAIN, 0, TIDE_LATCH_SHARED, &root));
    uint32_t depth = node_of(root.page)->level + 1U;
    tide_buf_release(&root);
    btree_close(&tree);
    return depth;
}

/* TIDEPOOL_CRASHES sets the number of power cuts in each round. */
TEST_ROUNDS(the_btree_survives_power_cuts, ROUNDS)
{
    prepare(test_round, true);
    struct crashes crashes = {.disk = disk,
                              .dice = random_stream(test_round),
                              .open = open_store,
                              .abandon = abandon_store};
    while (crashes.power_cuts < test_count_from("TIDEPOOL_CRASHES", 40)) {
        recover_through_cuts(&crashes);
        check_trees();
        cut_within(&crashes, 500);
        run_workers();
        abandon_store();
        restart(&crashes);
    }
    EXPECT_OK(open_store());
    check_trees();
    EXPECT(depth_of_shared_tree() >= 3 && crashes.crashes_in_recovery > 0);
    EXPECT_OK(tide_store_close(store));
    printf("# %u power cuts and %u process deaths, %u of them in recovery; %u commits\n",
           crashes.power_cuts, crashes.process_deaths, crashes.crashes_in_recovery, commits());
    fflush(stdout);
}

/* TIDEPOOL_KILLS sets the number of kills in each round. Each victim first recovers and checks what
 * the last one left. A kill that waits for no commit may land in that recovery. */
TEST_ROUNDS(the_btree_survives_kill_9, 2)
{
    prepare(test_round, false);
    struct random dice = random_stream(test_round);
    uint32_t kills = test_count_from("TIDEPOOL_KILLS", 4);
    for (uint32_t left = kills; left; left--) {
        uint32_t goal = commits() + (left % 4 == 2 ? 0 : 1 + random_below(&dice, 300));
        pid_t victim = fork();
        if (victim == 0) {
            EXPECT_OK(open_store());
            check_trees();
            run_workers();
        }
        EXPECT(victim > 0);
        usleep(random_below(&dice, 10000));
        for (; commits() < goal; usleep(200))
            EXPECT(waitpid(victim, NULL, WNOHANG) == 0);
        int status;
        EXPECT(kill(victim, SIGKILL) == 0 && waitpid(victim, &status, 0) == victim);
        EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }
    EXPECT_OK(open_store());
    check_trees();
    EXPECT_OK(tide_store_close(store));
    printf("# %u kills, %u commits\n", kills, commits());
    fflush(stdout);
}

static int count_and_delete(void *tree, struct bytes key, struct bytes value)
{
    (void)value;
    workers->commits++;
    return btree_delete(tree, key, TIDE_COMMIT_NO_WAIT);
}

TEST(the_btree_takes_entries_of_every_size_up_to_its_limits)
{
    static const char zeros[BTREE_MAX_VALUE_BYTES + 1];
    const struct bytes none = {NULL, 0};
    char value[BTREE_MAX_VALUE_BYTES];
    size_t size;
    struct btree tree;
    prepare(0, true);
    EXPECT_OK(open_store());
    EXPECT_OK(open_tree(workers, &tree));
    EXPECT_ERROR(btree_put(&tree, (struct bytes){zeros, BTREE_MAX_KEY_BYTES + 1}, none, 0),
                 -EMSGSIZE, "512");
    EXPECT_ERROR(btree_put(&tree, none, (struct bytes){zeros, sizeof zeros}, 0), -EMSGSIZE, "2048");

    for (size_t bytes = 0; bytes <= BTREE_MAX_KEY_BYTES; bytes++)
        EXPECT_OK(btree_put(&tree, (struct bytes){zeros, bytes}, (struct bytes){zeros, 4 * bytes},
                            TIDE_COMMIT_NO_WAIT));
    for (uint16_t key = 1; key <= 3000; key++)
        EXPECT_OK(btree_put(&tree, (struct bytes){&key, sizeof key}, none, TIDE_COMMIT_NO_WAIT));
    for (size_t bytes = 0; bytes <= BTREE_MAX_KEY_BYTES; bytes++) {
        EXPECT_OK(btree_get(&tree, (struct bytes){zeros, bytes}, value, &size));
        EXPECT_EQUAL(size, 4 * bytes);
    }
    for (int pass = 0; pass < 2; pass++) {
        EXPECT_OK(btree_scan(&tree, none, none, count_and_delete, &tree));
        EXPECT_EQUAL(commits(), 3000 + BTREE_MAX_KEY_BYTES + 1);
    }

    EXPECT_OK(btree_drop(&tree));
    EXPECT_ERROR(btree_put(&tree, none, none, 0), -ESTALE, "");
    btree_close(&tree);
    EXPECT_OK(tide_store_close(store));
}
