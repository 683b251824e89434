/* Getting pages: latch modes, their modifiers, relatching, and the limits. */
#include "tests/pool/fixture.h"

#define MODES    4
#define MAX_PINS 2047 /* And one more shared latch than that. */

static bool may_join(tide_latch held, tide_latch wanted)
{
    if (wanted == TIDE_LATCH_CLEANUP)
        return false;
    return held == TIDE_LATCH_PIN || wanted == TIDE_LATCH_PIN ||
           (held == TIDE_LATCH_SHARED && wanted == TIDE_LATCH_SHARED);
}

TEST(each_pair_of_modes_joins_or_waits)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 1);
    for (tide_latch held = 0; held < MODES; held++) {
        for (tide_latch wanted = 0; wanted < MODES; wanted++) {
            tide_buf first = hold(rel, 0, held), second;
            int result = tide_buf_get(rel, MAIN, 0, wanted | TIDE_LATCH_NO_WAIT, &second);
            if (result != (may_join(held, wanted) ? 0 : -EAGAIN))
                FAIL("mode %u beside mode %u gave %d", wanted, held, result);
            EXPECT(second.page == (result ? NULL : first.page));
            tide_buf_release(&second);

            struct get_call call = {.rel = rel, .latch = wanted};
            struct task *task = task_start(run_get, &call);
            if (result) {
                EXPECT(task_is_blocked(task));
                tide_buf_release(&first);
            }
            EXPECT_OK(task_finish(task));
            tide_buf_release(&call.buf);
            tide_buf_release(&first);
        }
    }
    close_pool();
}

TEST(a_held_page_is_aligned_and_released_once)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 3);
    tide_buf buf = hold(rel, 2, TIDE_LATCH_SHARED), other = hold(rel, 2, TIDE_LATCH_SHARED);
    EXPECT_EQUAL((uintptr_t)buf.page % 4096, 0);
    tide_page_id id = tide_buf_id(&buf);
    EXPECT(buf.block == 2 && id.block == 2 && id.fork == MAIN && id.rel.number == 7);
    tide_buf_release(&buf);
    EXPECT(!buf.page);
    tide_buf_release(&buf);
    EXPECT_ERROR(tide_pool_close(pool), -EBUSY, "");
    EXPECT_ERROR(tide_pool_abandon(pool), -EBUSY, "");

    tide_rel_close(rel);
    tide_rel_close(NULL);
    EXPECT_EQUAL(version_of(other.page, (struct stamp){7, MAIN, 2, 0}), 1);
    tide_buf_release(&other);
    close_pool();
    EXPECT_EQUAL(stored_version(7, 2), 1);
    EXPECT_OK(tide_pool_close(NULL));
}

TEST(a_page_stays_dirty_after_its_handle_is_closed)
{
    start_pool(16);
    tide_rel *rel = make_cold_rel(7, 1);
    tide_buf buf = hold(rel, 0, TIDE_LATCH_EXCLUSIVE);
    tide_rel_close(rel);
    tide_buf_mark_dirty(&buf);
    stamp_page(buf.page, (struct stamp){7, MAIN, 0, 2});
    tide_buf_release(&buf);
    close_pool();
    EXPECT_EQUAL(stored_version(7, 0), 2);
}

TEST(a_waiting_writer_does_not_hold_back_readers)
{
    start_pool(16);
    struct get_call call = {.rel = make_rel(7, 1), .latch = TIDE_LATCH_EXCLUSIVE};
    tide_buf first = hold(call.rel, 0, TIDE_LATCH_SHARED);
    struct task *writer = task_start(run_get, &call);
    EXPECT(task_is_blocked(writer));
    tide_buf second = hold(call.rel, 0, TIDE_LATCH_SHARED | TIDE_LATCH_NO_WAIT);
    tide_buf_release(&first);
    EXPECT(task_is_blocked(writer));
    tide_buf_release(&second);
    EXPECT_OK(task_finish(writer));
    tide_buf_release(&call.buf);
    close_pool();
}

TEST(relatching_keeps_the_pin_even_when_it_fails)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 1);
    tide_buf buf = hold(rel, 0, TIDE_LATCH_PIN), other;
    void *page = buf.page;
    for (tide_latch step = 0; step < MODES * MODES; step++) {
        EXPECT_OK(tide_buf_relatch(&buf, step / MODES));
        EXPECT_OK(tide_buf_relatch(&buf, step % MODES));
        EXPECT(buf.page == page && tide_buf_latch(&buf) == step % MODES);
        EXPECT_EQUAL(tide_buf_get(rel, MAIN, 0, TIDE_LATCH_SHARED | TIDE_LATCH_NO_WAIT, &other),
                     may_join(step % MODES, TIDE_LATCH_SHARED) ? 0 : -EAGAIN);
        tide_buf_release(&other);
    }

    EXPECT_OK(tide_buf_relatch(&buf, TIDE_LATCH_SHARED));
    other = hold(rel, 0, TIDE_LATCH_SHARED);
    EXPECT_EQUAL(tide_buf_relatch(&buf, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_NO_WAIT), -EAGAIN);
    EXPECT_EQUAL(tide_buf_relatch(&other, TIDE_LATCH_CLEANUP | TIDE_LATCH_NO_WAIT), -EAGAIN);
    EXPECT_OK(tide_buf_relatch(&other, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_NO_WAIT));
    tide_buf_release(&other);
    tide_buf_release(&buf);
    close_pool();
}

static int run_cleanup_relatch(void *buf)
{
    return tide_buf_relatch(buf, TIDE_LATCH_CLEANUP);
}

TEST(two_pins_cannot_both_wait_for_cleanup)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 1);
    tide_buf first = hold(rel, 0, TIDE_LATCH_PIN), second = hold(rel, 0, TIDE_LATCH_PIN);
    struct task *waiter = task_start(run_cleanup_relatch, &first);
    EXPECT(task_is_blocked(waiter));
    EXPECT_ERROR(tide_buf_relatch(&second, TIDE_LATCH_CLEANUP), -EDEADLK, "");
    tide_buf_release(&second);
    EXPECT_OK(task_finish(waiter));
    tide_buf_release(&first);
    close_pool();
}

static int run_get_and_release(void *get_call)
{
    int error = run_get(get_call);
    tide_buf_release(&((struct get_call *)get_call)->buf);
    return error;
}

TEST(several_gets_may_wait_for_cleanup)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 1);
    tide_buf pin = hold(rel, 0, TIDE_LATCH_PIN);
    struct get_call calls[3];
    struct task *tasks[3];
    for (int i = 0; i < 3; i++) {
        calls[i] = (struct get_call){.rel = rel, .latch = TIDE_LATCH_CLEANUP};
        tasks[i] = task_start(run_get_and_release, &calls[i]);
        EXPECT(task_is_blocked(tasks[i]));
    }
    tide_buf_release(&pin);
    for (int i = 0; i < 3; i++)
        EXPECT_OK(task_finish(tasks[i]));
    close_pool();
}

TEST(an_overwrite_reads_nothing_and_counts_only_if_dirtied)
{
    static const tide_latch overwrite = TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_OVERWRITE;
    start_pool(16);
    tide_rel *rel = make_cold_rel(7, 3);
    uint64_t reads = sim_disk_count(disk, SIM_READ);
    EXPECT_OK(try_write(rel, MAIN, 0, overwrite, 2));

    tide_buf buf = hold(rel, 1, overwrite);
    EXPECT_EQUAL(sim_disk_count(disk, SIM_READ), reads);
    EXPECT_EQUAL(version_of(buf.page, (struct stamp){0}), 0);
    EXPECT_ERROR(tide_buf_relatch(&buf, TIDE_LATCH_SHARED), -EINVAL, "");
    struct get_call call = {.rel = rel, .block = 1, .latch = TIDE_LATCH_SHARED};
    struct task *reader = task_start(run_get, &call);
    EXPECT(task_is_blocked(reader));
    tide_buf_release(&buf);
    EXPECT_OK(task_finish(reader));
    EXPECT_EQUAL(version_of(call.buf.page, (struct stamp){7, MAIN, 1, 0}), 1);
    tide_buf_release(&call.buf);

    buf = hold(rel, 2, overwrite);
    stamp_page(buf.page, (struct stamp){7, MAIN, 2, 3});
    tide_buf_mark_dirty(&buf);
    EXPECT_OK(tide_buf_relatch(&buf, TIDE_LATCH_SHARED));
    tide_buf_release(&buf);
    close_pool();
    EXPECT(stored_version(7, 0) == 2 && stored_version(7, 1) == 1 && stored_version(7, 2) == 3);
}

TEST(a_get_past_the_end_fails_or_extends)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 2);
    tide_buf buf;
    EXPECT_ERROR(tide_buf_get(rel, MAIN, 2, TIDE_LATCH_SHARED, &buf), -ERANGE, "base/5/7");
    EXPECT_ERROR(tide_buf_get(rel, MAIN, UINT32_MAX, TIDE_LATCH_PIN, &buf), -ERANGE, "4294967295");
    EXPECT_ERROR(tide_buf_get(rel, TIDE_FORK_VM, 0, TIDE_LATCH_PIN, &buf), -ERANGE, "7_vm");
    EXPECT_OK(try_write(rel, MAIN, 9, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, 2));
    EXPECT_OK(try_write(rel, TIDE_FORK_VM, 0, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, 2));
    EXPECT(nblocks_of(rel, MAIN) == 10 && nblocks_of(rel, TIDE_FORK_VM) == 1);
    expect_blocks(rel, 2, 9, 0);
    expect_blocks(rel, 9, 10, 2);
    close_pool();
}

TEST(arguments_that_mean_nothing_are_refused)
{
    start_pool(16);
    tide_rel *rel = make_rel(7, 1), *other;
    tide_fork no_fork = TIDE_FORK_COUNT;
    tide_buf buf;
    tide_peek peek;
    uint32_t nblocks;
    EXPECT_ERROR(tide_buf_get(rel, no_fork, 0, TIDE_LATCH_PIN, &buf), -EINVAL, "fork");
    EXPECT_ERROR(tide_buf_get(rel, MAIN, 0, 1U << 20, &buf), -EINVAL, "latch");
    EXPECT_ERROR(tide_buf_get(rel, MAIN, 0, TIDE_LATCH_SHARED | TIDE_LATCH_OVERWRITE, &buf),
                 -EINVAL, "");
    EXPECT_ERROR(tide_buf_get_many(rel, no_fork, &(uint32_t){0}, 1, 0, &buf), -EINVAL, "fork");
    EXPECT_ERROR(tide_buf_peek(rel, no_fork, 0, &peek), -EINVAL, "fork");
    EXPECT_ERROR(tide_rel_nblocks(rel, no_fork, &nblocks), -EINVAL, "fork");
    EXPECT_ERROR(tide_rel_extend(rel, no_fork, 1, NULL), -EINVAL, "fork");
    EXPECT_ERROR(tide_rel_ensure(pool, relid(8), no_fork, &other), -EINVAL, "fork");
    EXPECT_ERROR(tide_rel_truncate(&(tide_tail){rel, no_fork, 0}, 1), -EINVAL, "fork");
    EXPECT_ERROR(tide_pool_set_drop_divisor(pool, 0), -EINVAL, "divisor");
    EXPECT_ERROR(tide_pool_set_drop_path(pool, (tide_drop_path)9), -EINVAL, "path");
    close_pool();
}

TEST(a_pool_with_every_frame_pinned_gives_an_error)
{
    tide_buf held[32], buf;
    start_pool(LENGTH_OF(held));
    tide_rel *rel = make_rel(7, 100);
    for (uint32_t i = 0; i < LENGTH_OF(held); i++)
        held[i] = hold(rel, i, i % MODES);
    EXPECT_ERROR(tide_buf_get(rel, MAIN, 99, TIDE_LATCH_SHARED, &buf), -ENOBUFS, "pinned");
    tide_buf_preload(rel, MAIN, &(uint32_t){99}, 1);

    tide_buf_release(&held[17]);
    expect_blocks(rel, LENGTH_OF(held), 100, 1);
    for (uint32_t i = 0; i < LENGTH_OF(held); i++) {
        EXPECT(i == 17 || version_of(held[i].page, (struct stamp){7, MAIN, i, 0}) == 1);
        tide_buf_release(&held[i]);
    }
    close_pool();
}

TEST_ROUNDS(too_many_holders_is_an_error, 2)
{
    static tide_buf held[MAX_PINS + 2];
    int limit = MAX_PINS + test_round;
    tide_latch latch = test_round ? TIDE_LATCH_SHARED : TIDE_LATCH_PIN;
    start_pool(16);
    tide_rel *rel = make_rel(7, 1);
    for (int i = 0; i < limit; i++)
        held[i] = hold(rel, 0, latch);
    EXPECT_ERROR(tide_buf_get(rel, MAIN, 0, latch, &held[limit]), -EOVERFLOW, "");
    for (int i = 0; i <= limit; i++)
        tide_buf_release(&held[i]);
    EXPECT_OK(try_write(rel, MAIN, 0, TIDE_LATCH_CLEANUP | TIDE_LATCH_NO_WAIT, 2));
    close_pool();
}
