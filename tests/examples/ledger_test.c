/* The ledger example under power cuts: each thread keeps a book of its own and a model of it. */
#include "docs/examples/ledger/ledger.h"
#include "tests/examples/crashes.h"
#include "tests/support/task.h"

#include <string.h>

#define BOOKS             3
#define BLOCKS            12
#define ACCOUNTS_IN_USE   2 /* In each block: its first and last, which lie in different sectors. */
#define ACCOUNTS_PER_BOOK (BLOCKS * ACCOUNTS_IN_USE)

static struct ledger *ledger;
static struct sim_disk *disk;
static tide_pool_options options = TIDE_POOL_OPTIONS_INIT;

/* An account that does not exist counts as 0. */
static struct book {
    tide_relid id;
    struct random dice;
    int64_t acknowledged[ACCOUNTS_PER_BOOK], attempted[ACCOUNTS_PER_BOOK];
    uint64_t transfers;
} books[BOOKS];

static uint32_t account_number(uint32_t index)
{
    return (index / ACCOUNTS_IN_USE + index % ACCOUNTS_IN_USE) * LEDGER_ACCOUNTS_PER_BLOCK -
           index % ACCOUNTS_IN_USE;
}

static int take_step(struct book *book, tide_rel *rel)
{
    uint32_t choice = random_below(&book->dice, 100);
    if (choice < 8)
        return tide_pool_checkpoint(ledger_pool(ledger));
    if (choice < 14) {
        uint32_t kept = choice < 12 ? random_below(&book->dice, BLOCKS) : 0;
        memset(&book->attempted[kept * ACCOUNTS_IN_USE], 0,
               (BLOCKS - kept) * ACCOUNTS_IN_USE * sizeof(int64_t));
        if (choice < 12)
            return tide_rel_truncate(&(tide_tail){rel, TIDE_FORK_MAIN, kept}, 1);
        return choice == 12 ? tide_rel_drop(&rel, 1)
                            : tide_database_drop(ledger_pool(ledger), book->id.tablespace,
                                                 book->id.database);
    }
    uint32_t from = random_below(&book->dice, ACCOUNTS_PER_BOOK);
    uint32_t to = random_below(&book->dice, ACCOUNTS_PER_BOOK);
    book->attempted[from] -= choice;
    book->attempted[to] += choice;
    int error = tide_rel_extend_to(rel, TIDE_FORK_MAIN, BLOCKS);
    if (!error)
        error = ledger_transfer(ledger, rel, account_number(from), account_number(to), choice);
    book->transfers += !error;
    return error;
}

static int work_until_the_cut(void *pointer)
{
    struct book *book = pointer;
    for (int error = 0; !error;) {
        memcpy(book->acknowledged, book->attempted, sizeof book->attempted);
        tide_rel *rel = NULL;
        error = tide_rel_ensure(ledger_pool(ledger), book->id, TIDE_FORK_MAIN, &rel);
        if (!error)
            error = take_step(book, rel);
        if (error && sim_disk_has_power(disk))
            return error;
        tide_rel_close(rel);
    }
    return 0;
}

/* Reads the book into `attempted`, from where the next run goes on. */
static void check_book(struct book *book)
{
    int64_t found[ACCOUNTS_PER_BOOK] = {0};
    tide_rel *rel = NULL;
    int error = tide_rel_open(ledger_pool(ledger), book->id, &rel);
    for (uint32_t i = 0; i < ACCOUNTS_PER_BOOK && !error; i++)
        error = ledger_balance(rel, account_number(i), &found[i]);
    if (error != -ENOENT && error != -ERANGE)
        EXPECT_OK(error);
    tide_rel_close(rel);
    EXPECT(memcmp(found, book->acknowledged, sizeof found) == 0 ||
           memcmp(found, book->attempted, sizeof found) == 0);
    memcpy(book->attempted, found, sizeof found);
}

static int open_ledger(void)
{
    return ledger_open("/ledger", options, &ledger);
}

static void abandon_ledger(void)
{
    EXPECT_EQUAL(ledger_close(ledger), -EIO);
}

/* TIDEPOOL_CRASHES sets the number of power cuts in each round. */
TEST_ROUNDS(the_ledger_survives_power_cuts, 4)
{
    disk = sim_disk_create();
    struct crashes crashes = {.disk = disk,
                              .dice = random_stream(test_round),
                              .open = open_ledger,
                              .abandon = abandon_ledger};
    options.io = sim_disk_io(disk);
    options.frames = 24;
    options.segment_blocks = test_round % 2 ? 5 : 0;
    for (uint32_t i = 0; i < BOOKS; i++)
        books[i] = (struct book){.id = {TIDE_DEFAULT_TABLESPACE, 1 + i, 100},
                                 .dice = random_stream(random_next(&crashes.dice))};

    while (crashes.power_cuts < test_count_from("TIDEPOOL_CRASHES", 40)) {
        recover_through_cuts(&crashes);
        for (int i = 0; i < BOOKS; i++)
            check_book(&books[i]);
        cut_within(&crashes, 300);
        struct task *tasks[BOOKS];
        for (int i = 0; i < BOOKS; i++)
            tasks[i] = task_start(work_until_the_cut, &books[i]);
        for (int i = 0; i < BOOKS; i++)
            EXPECT_OK(task_finish(tasks[i]));
        abandon_ledger();
        restart(&crashes);
    }
    EXPECT(books[0].transfers + books[1].transfers + books[2].transfers > 100);
    EXPECT(crashes.crashes_in_recovery > 0);
    sim_disk_destroy(disk);
}
