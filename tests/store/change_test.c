/* Changes: what they log, what they refuse, and who sees them when. */
#include "store/delta.h"
#include "tests/store/fixture.h"

#include <sys/wait.h>
#include <unistd.h>

static struct fixture fixture;
static tide_rel *rel;

static void start(void)
{
    fixture_simulate(&fixture);
    fixture_open(&fixture);
    rel = make_counters(fixture.store, 1, TIDE_CHANGE_MAX_PAGES + 1);
}

static tide_change *begin(void)
{
    tide_change *change;
    EXPECT_OK(tide_change_begin(fixture.store, &change));
    return change;
}

static void *get(tide_change *change, uint32_t block)
{
    void *page;
    EXPECT_OK(tide_change_get(change, rel, TIDE_FORK_MAIN, block, &page));
    return page;
}

static void crash(void)
{
    fixture_crash_and_open(&fixture);
    rel = open_rel(fixture.store, 1);
}

TEST(a_commit_is_durable_unless_told_not_to_wait)
{
    start();
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 5, 0));
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, TIDE_COMMIT_NO_WAIT));
    EXPECT_EQUAL(read_counter(rel, 0), 6);
    crash();
    EXPECT_EQUAL(read_counter(rel, 0), 5);

    /* A commit that changes nothing still vouches for what it saw. */
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 2, TIDE_COMMIT_NO_WAIT));
    uint64_t records = stats_of(fixture.store).records;
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 0, 0));
    EXPECT_EQUAL(stats_of(fixture.store).records, records);
    crash();
    EXPECT_EQUAL(read_counter(rel, 0), 7);
    fixture_end(&fixture);
}

TEST(only_the_first_change_after_a_checkpoint_logs_an_image)
{
    start();
    for (uint64_t images = 1; images <= 3; images++) {
        EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
        tide_lsn lsn = stats_of(fixture.store).end_lsn;
        EXPECT_OK(add_to_counter(fixture.store, rel, 0, 1, 0));
        EXPECT_EQUAL(stats_of(fixture.store).page_images, images);
        EXPECT_EQUAL(stats_of(fixture.store).end_lsn - lsn, 56);
        checkpoint(fixture.store);
    }
    fixture_end(&fixture);
}

TEST(a_change_takes_pages_up_to_its_limit)
{
    start();
    char item[8000];
    memset(item, 'x', sizeof item);
    tide_change *change = begin();
    for (uint32_t block = 0; block < TIDE_CHANGE_MAX_PAGES; block++) {
        void *page = get(change, block);
        *counter_in(page) = block + 1;
        EXPECT_OK(tide_page_add(page, TIDE_ANY_SLOT, item, sizeof item, 0, NULL));
        EXPECT(get(change, block) == page);
    }
    void *page;
    EXPECT_ERROR(tide_change_get(change, rel, TIDE_FORK_MAIN, TIDE_CHANGE_MAX_PAGES, &page), -E2BIG,
                 "at most 32 pages");
    EXPECT_ERROR(tide_change_get(change, rel, TIDE_FORK_MAIN, 99, &page), -ERANGE, "");
    EXPECT_OK(tide_change_commit(change, 0, NULL));
    crash();
    for (uint32_t block = 0; block < TIDE_CHANGE_MAX_PAGES; block++)
        EXPECT_EQUAL(read_counter(rel, block), block + 1);
    fixture_end(&fixture);
}

TEST(a_refused_change_is_undone)
{
    start();
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 5, 0));
    uint64_t records = stats_of(fixture.store).records;

    tide_change *change = begin();
    *counter_in(get(change, 0)) = 6;
    tide_change_abandon(change);

    change = begin();
    *counter_in(get(change, 0)) = 7;
    memset(get(change, 1), 0xAB, 100);
    EXPECT_ERROR(tide_change_commit(change, 0, NULL), -EINVAL, "block 1 unsound");

    change = begin();
    ((char *)get(change, 1))[4000] = 1;
    EXPECT_ERROR(tide_change_commit(change, 0, NULL), -EINVAL, "tide_page_init");

    change = begin();
    *counter_in(get(change, 0)) = 8;
    EXPECT_ERROR(tide_change_commit(change, 2, NULL), -EINVAL, "flags");

    EXPECT_EQUAL(stats_of(fixture.store).records, records);
    EXPECT_EQUAL(read_counter(rel, 0), 5);
    EXPECT_EQUAL(read_counter(rel, 1), 0);
    fixture_end(&fixture);
}

TEST(a_change_never_follows_the_truncate_of_its_page)
{
    start();
    tide_change *change = begin();
    *counter_in(get(change, 0)) = 1;
    *counter_in(get(change, 5)) = 1;
    EXPECT_OK(tide_rel_truncate(&(tide_tail){rel, TIDE_FORK_MAIN, 3}, 1));
    EXPECT_OK(tide_rel_extend_to(rel, TIDE_FORK_MAIN, 6));
    EXPECT_ERROR(tide_change_commit(change, 0, NULL), -ESTALE, "block 5");
    EXPECT_EQUAL(read_counter(rel, 0), 0);
    EXPECT_OK(add_to_counter(fixture.store, rel, 0, 2, 0));
    crash();
    EXPECT_EQUAL(read_counter(rel, 0), 2);
    EXPECT_EQUAL(read_counter(rel, 5), 0);
    fixture_end(&fixture);
}

TEST(a_change_takes_pages_that_its_caller_latched)
{
    start();
    tide_buf buf;
    tide_change *change = begin();
    EXPECT_OK(tide_buf_get(rel, TIDE_FORK_MAIN, 2, TIDE_LATCH_SHARED, &buf));
    EXPECT_ERROR(tide_change_add(change, &buf), -EINVAL, "exclusively");
    EXPECT_OK(tide_buf_relatch(&buf, TIDE_LATCH_EXCLUSIVE));
    EXPECT_OK(tide_change_add(change, &buf));
    *counter_in(buf.page) = 9;
    EXPECT_OK(tide_change_add(change, &buf));
    EXPECT(get(change, 2) == buf.page);
    tide_lsn lsn;
    EXPECT_OK(tide_change_commit(change, 0, &lsn));
    EXPECT_EQUAL(tide_page_lsn(buf.page), lsn);
    EXPECT_ERROR(tide_store_close(fixture.store), -EBUSY, "");

    /* An edit that escapes its change stops the store before anything builds on it. */
    change = begin();
    EXPECT_OK(tide_change_add(change, &buf));
    *counter_in(buf.page) = 10;
    tide_buf_release(&buf);
    EXPECT_ERROR(tide_change_commit(change, 0, NULL), -EINVAL, "released");
    EXPECT_ERROR(tide_pool_checkpoint(tide_store_pool(fixture.store)), -EINVAL, "released");
    crash();
    EXPECT_EQUAL(read_counter(rel, 2), 9);
    fixture_end(&fixture);
}

static void *commit_one(void *argument)
{
    EXPECT_OK(add_to_counter(fixture.store, rel, (uint32_t)(uintptr_t)argument, 1, 0));
    return NULL;
}

TEST(no_one_sees_a_commit_before_it_is_durable_and_waiters_share_a_sync)
{
    start();
    struct sim_watch *sync = SIM_RULE(fixture.disk, .calls = SIM_SYNC, .pauses = true);
    tide_store_stats before = stats_of(fixture.store);
    pthread_t threads[8];
    for (uintptr_t i = 0; i < LENGTH_OF(threads); i++) {
        EXPECT_OK(pthread_create(&threads[i], NULL, commit_one, (void *)i));
        sim_watch_await(sync, 1);
    }
    while (stats_of(fixture.store).records < before.records + LENGTH_OF(threads))
        sched_yield();
    tide_buf buf;
    EXPECT_ERROR(tide_buf_get(rel, TIDE_FORK_MAIN, 0, TIDE_LATCH_SHARED | TIDE_LATCH_NO_WAIT, &buf),
                 -EAGAIN, "");
    sim_watch_remove(sync);
    for (size_t i = 0; i < LENGTH_OF(threads); i++)
        pthread_join(threads[i], NULL);
    EXPECT_EQUAL(stats_of(fixture.store).flushes - before.flushes, 2);
    fixture_end(&fixture);
}

static unsigned count_items(uint32_t block)
{
    tide_buf buf;
    EXPECT_OK(tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf));
    unsigned count = tide_page_slot_count(buf.page);
    tide_buf_release(&buf);
    return count;
}

static int commit_item(uint8_t manager, uint8_t info, size_t bytes)
{
    tide_change *change = begin();
    get(change, 0);
    get(change, 1);
    return tide_change_commit_record(change, manager, info, "item", bytes, 0, NULL);
}

TEST(an_own_record_is_applied_alike_live_and_in_recovery)
{
    start();
    for (int i = 0; i < 3; i++)
        EXPECT_OK(commit_item(ITEM_MANAGER, 0, 4));
    EXPECT_OK(tide_store_append(fixture.store, ITEM_MANAGER, 0, "note", 4, 0, NULL));
    EXPECT_ERROR(commit_item(ITEM_MANAGER, INFO_FAILS_ON_SECOND, 4), -EDOM, "block 1: it refuses");
    EXPECT_ERROR(commit_item(ITEM_MANAGER + 1, 0, 4), -EINVAL, "no record type");
    EXPECT_ERROR(commit_item(ITEM_MANAGER, 1, 4), -EINVAL, "multiple of 0x10");
    EXPECT_ERROR(commit_item(ITEM_MANAGER, 0, TIDE_MAX_RECORD_DATA + 1), -EMSGSIZE, "at most");
    tide_change *change = begin();
    add_item(get(change, 0), "x", 1);
    EXPECT_ERROR(tide_change_commit_record(change, ITEM_MANAGER, 0, "y", 1, 0, NULL), -EINVAL,
                 "was edited");
    EXPECT_EQUAL(count_items(0), 3);

    fixture_abandon(&fixture);
    fixture.options.record_type_count = 0;
    EXPECT_ERROR(fixture_try_open(&fixture), -ENOTSUP, "200");
    fixture.options.record_type_count = 1;
    crash();
    EXPECT_EQUAL(count_items(0), 3);
    EXPECT_EQUAL(count_items(1), 3);
    EXPECT_EQUAL(fixture.pageless_records_replayed, 1);
    fixture_end(&fixture);
}

TEST_UNLESS(a_forked_child_cannot_log, 1, test_lacks_wipe_on_fork)
{
    start();
    pid_t child = fork();
    if (child == 0)
        _exit(log_filler(fixture.store, 10) != -ECHILD ||
              tide_store_flush(fixture.store, TIDE_LSN_ALL) != -ECHILD ||
              tide_store_close(fixture.store) != -ECHILD);
    int status;
    EXPECT_EQUAL(waitpid(child, &status, 0), child);
    EXPECT_EQUAL(status, 0);
    fixture_end(&fixture);
}

/* ---- Deltas ---- */

static void scribble(struct random *random, uint8_t *page, unsigned count)
{
    tide_page_header *header = tide_page_head(page);
    while (count--)
        page[TIDE_PAGE_HEADER_BYTES +
             random_below(random, TIDE_PAGE_BYTES - TIDE_PAGE_HEADER_BYTES)]++;
    if (header->upper && random_below(random, 2))
        return;
    header->lower = TIDE_PAGE_HEADER_BYTES + random_below(random, 8169);
    header->upper = header->lower + random_below(random, TIDE_PAGE_BYTES + 1 - header->lower);
}

static void fill_gap(uint8_t *page, int byte)
{
    const tide_page_header *header = tide_page_head(page);
    memset(page + header->lower, byte, header->upper - header->lower);
}

TEST_ROUNDS(a_delta_rebuilds_its_page_whatever_was_in_the_gap, 3)
{
    if (tide_isa_set(test_round))
        return;
    struct random random = random_stream(0);
    static _Alignas(8) uint8_t before[TIDE_PAGE_BYTES], after[TIDE_PAGE_BYTES];
    uint8_t *delta = malloc(MAX_DELTA_BYTES);
    for (int trial = 0; trial < 3000; trial++) {
        scribble(&random, before, 50);
        memcpy(after, before, sizeof after);
        scribble(&random, after, random_below(&random, 1U << trial % 16));
        fill_gap(after, 0);
        size_t bytes = DISPATCH(tp_page_delta)(before, after, delta);
        EXPECT(bytes <= MAX_DELTA_BYTES);

        fill_gap(before, 0xEE);
        for (size_t at = 0; at < bytes;) {
            uint16_t header[2];
            memcpy(header, delta + at, sizeof header);
            memcpy(before + header[0], delta + at + sizeof header, header[1]);
            at += sizeof header + header[1];
        }
        fill_gap(before, 0);
        EXPECT(memcmp(before, after, sizeof after) == 0);
        EXPECT_EQUAL(DISPATCH(tp_page_delta)(before, after, delta), 0);
    }
    free(delta);
}
