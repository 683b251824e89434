/* Random logs, against a model that applies one record at a time. */
#include "replay/batch.h"
#include "tests/replay/fake_cluster.h"

#define RELATIONS   6
#define MOST_BLOCKS 40

struct model_page {
    uint64_t mark; /* 0: a page of zeros. */
    tide_lsn lsn;
};

struct model_relation {
    bool exists;
    uint32_t blocks;
    struct model_page pages[MOST_BLOCKS];
};

struct model {
    struct model_relation relations[RELATIONS];
};

static struct page page_of(const struct model_page *model)
{
    struct page page = model->mark ? marked_page(model->mark) : (struct page){0};
    tide_page_set_lsn(&page, model->lsn);
    return page;
}

static void log_random_record(struct fake *fake, struct model *model, struct random *random)
{
    uint32_t number = random_below(random, RELATIONS), block = random_below(random, MOST_BLOCKS);
    struct model_relation *relation = &model->relations[number];
    tide_page_id id = PAGE(100 + number, block);
    uint64_t mark = random_next(random) | 1;
    uint32_t choice = random_below(random, 400);
    if (!relation->exists) {
        struct wal_create create = {id.rel, TIDE_FORK_MAIN};
        APPEND(fake, TIDE_WAL_STORAGE, STORAGE_CREATE, DATA(create));
        relation->exists = true;
    } else if (choice == 0) {
        fake_append_drop(fake, id.rel);
        *relation = (struct model_relation){0};
    } else if (choice < 4 && block <= relation->blocks) {
        fake_append_truncate(fake, id.rel, block);
        memset(&relation->pages[block], 0, (MOST_BLOCKS - block) * sizeof *relation->pages);
        relation->blocks = block;
    } else {
        struct page page = marked_page(mark);
        if (relation->pages[block].mark)
            fake_append_delta(fake, id, mark);
        else
            fake_append_image(fake, id, &page);
        relation->pages[block] = (struct model_page){mark, fake->end_lsn};
        relation->blocks = MAX(relation->blocks, block + 1);
    }
}

static void put_files(struct fake *fake, const struct model *model)
{
    for (uint32_t number = 0; number < RELATIONS; number++) {
        const struct model_relation *relation = &model->relations[number];
        if (relation->exists)
            fake_write(fake, fake_file_of(PAGE(100 + number, 0)), "", 0, 0);
        for (uint32_t block = 0; block < relation->blocks; block++)
            fake_put_page(fake, PAGE(100 + number, block), page_of(&relation->pages[block]));
    }
}

static void expect_files(const struct fake *fake, const struct model *model)
{
    for (uint32_t number = 0; number < RELATIONS; number++) {
        const struct model_relation *relation = &model->relations[number];
        EXPECT_EQUAL(fake_size(fake, fake_file_of(PAGE(100 + number, 0))),
                     relation->exists ? (int64_t)relation->blocks * TIDE_PAGE_BYTES : -ENOENT);
        for (uint32_t block = 0; block < relation->blocks; block++) {
            struct page page = fake_get_page(fake, PAGE(100 + number, block));
            EXPECT_EQUAL(mark_of(&page), relation->pages[block].mark);
            EXPECT_EQUAL(tide_page_lsn(&page), relation->pages[block].lsn);
        }
    }
}

/* The log has no images but of new pages, as with full_page_writes=off. The files are as they
 * stood at some point after the checkpoint, so replay meets pages that later records removed. */
static struct fake *make_crash(struct model *model, struct random *random, unsigned records)
{
    struct fake *fake = fake_cluster();
    *model = (struct model){0};
    for (unsigned i = 0; i < 500; i++)
        log_random_record(fake, model, random);
    fake->control.checkpoint_lsn = fake->control.checkpoint.redo_lsn =
        APPEND(fake, TIDE_WAL_XLOG, XLOG_CHECKPOINT_SHUTDOWN, DATA(fake->control.checkpoint));
    unsigned written_at = random_below(random, 2) ? random_below(random, records) : 0;
    for (unsigned i = 0; i < records; i++) {
        if (i == written_at)
            put_files(fake, model);
        log_random_record(fake, model, random);
    }

    const size_t batch_sizes[] = {1, 3000, 100000, 1 << 20};
    fake->options.batch_bytes = batch_sizes[random_below(random, LENGTH_OF(batch_sizes))];
    fake->options.threads = 1 + random_below(random, 4);
    fake->pool.frames = random_below(random, 2) ? 16 : 512;
    fake->pool.drop_path = random_below(random, 3);
    return fake;
}

TEST_ROUNDS(any_batching_gives_the_files_of_the_model_and_so_does_a_second_run, 24)
{
    struct random random = random_stream(test_round);
    struct model model;
    struct fake *fake = make_crash(&model, &random, 6000);
    for (int run = 0; run < 2; run++) {
        EXPECT_OK(fake_replay(fake));
        EXPECT_EQUAL(fake->report->records, 6001);
        EXPECT_EQUAL(fake->report->end.end_lsn, fake->end_lsn);
        sim_disk_restart(fake->disk, SIM_LOSE_ALL);
        expect_files(fake, &model);
    }
}

/* Ends the process at ever later calls, each time going on from what the last try left. */
TEST_ROUNDS(replay_that_is_killed_can_be_run_again, 12)
{
    struct random random = random_stream(100 + test_round);
    struct model model;
    struct fake *fake = make_crash(&model, &random, 1500);
    fake_save(fake);
    unsigned kills = 0;
    for (uint64_t calls = 1;; calls += 1 + random_below(&random, 1 + calls / 2), kills++) {
        SIM_RULE(fake->disk, .calls = SIM_CHANGES, .skip = calls, .cuts_power = true);
        int result = tide_replay(fake->dir, &fake->options, NULL);
        EXPECT(result == 0 || !sim_disk_has_power(fake->disk));
        sim_disk_resume(fake->disk);
        if (result == 0)
            break;
    }
    EXPECT(kills > 3);
    expect_files(fake, &model);
}

/* Replay may get past a failure, as in a hint, but must never claim files that it did not make. */
TEST(each_failed_call_is_reported_or_overcome)
{
    for (uint64_t calls = 0, failures = 0;; calls += 1 + calls / 16) {
        struct random random = random_stream(200);
        struct model model;
        struct fake *fake = make_crash(&model, &random, 300);
        fake->options.threads = 1;
        fake_save(fake);
        struct sim_watch *watch = SIM_RULE(fake->disk, .skip = calls, .error = -EIO);
        int result = tide_replay(fake->dir, &fake->options, NULL);
        bool was_hit = sim_watch_hits(watch);
        sim_watch_remove(watch);
        EXPECT_EQUAL(sim_disk_usage(fake->disk).open_files, 0);
        if (result < 0) {
            EXPECT_ERROR(result, -EIO, "/db");
            EXPECT_OK(tide_replay(fake->dir, &fake->options, NULL));
            failures++;
        }
        expect_files(fake, &model);
        if (!was_hit) {
            EXPECT(failures > 30);
            return;
        }
    }
}

TEST_ROUNDS(a_batch_grows_to_its_limit_only_if_its_changes_are_spread_thinly, 2)
{
    const size_t first_bytes = 100000, most_bytes = 300000;
    struct batch batch = {0};
    EXPECT_OK(tp_batch_open(&batch, first_bytes, most_bytes));
    for (int fills = 0; fills < 4; fills++) {
        for (uint32_t i = 0; !batch_is_full(&batch); i++) {
            struct page_change change = {.block = test_round == 0 ? i : i % 8};
            EXPECT_OK(tp_batch_add(&batch, &(tide_wal_record){0}, 0, &change, &REL(1), 1));
        }
        EXPECT_OK(tp_batch_seal(&batch));
        EXPECT_EQUAL(batch.sorted_count, batch.change_count);
        tp_batch_clear(&batch);
    }
    EXPECT_EQUAL(batch.budget_bytes, test_round == 0 ? most_bytes : first_bytes);
    tp_batch_close(&batch);
}
