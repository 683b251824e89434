#include "base/error.h"
#include "base/options.h"
#include "base/wait.h"
#include "tests/support/harness.h"

#include <stdio.h>
#include <sys/sysinfo.h>

TEST(errors_gather_their_context)
{
    EXPECT_ERROR(tp_fail_errno(-ENOSPC, "cannot write %s", "a"), -ENOSPC,
                 "cannot write a: No space left on device");
    EXPECT_ERROR(tp_fail_within(-ENOSPC, "block 3"), -ENOSPC, "block 3: cannot write a: No space");
    tp_clear_error();
    EXPECT_ERROR(tp_fail_within(-EIO, "the hook"), -EIO, "the hook: Input/output error");
}

TEST(the_first_failure_is_kept)
{
    struct failure failure = {0};
    EXPECT_OK(tp_failure_raise(&failure));
    tp_failure_keep(&failure, tide_fail(-EIO, "first"));
    tp_failure_keep(&failure, tide_fail(-ENOSPC, "second"));
    EXPECT_ERROR(tp_failure_raise(&failure), -EIO, "first");
}

TEST(the_version_macros_match_the_library)
{
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", TIDE_VERSION_MAJOR, TIDE_VERSION_MINOR,
             TIDE_VERSION_PATCH);
    ck_assert_str_eq(version, tide_version());
}

TEST(older_options_keep_the_newer_defaults)
{
    size_t options[3] = {sizeof options, 1, 2};
    size_t older[2] = {sizeof older, 7};
    EXPECT_OK(tp_read_options(options, sizeof options, older, "INIT"));
    EXPECT(options[1] == 7 && options[2] == 2);
    size_t zeroed[3] = {0};
    EXPECT_ERROR(tp_read_options(options, sizeof options, zeroed, "INIT"), -EINVAL, "from INIT");
}

TEST(available_memory_is_part_of_what_is_installed)
{
    struct sysinfo machine;
    EXPECT_OK(sysinfo(&machine));
    uint64_t available = tide_memory_available();
    EXPECT(available > 0 && available < (uint64_t)machine.totalram * machine.mem_unit);
}

enum {
    COUNTING_THREADS = 8,
    COUNTS_EACH = 50000,
};

static struct lock counter_lock;
static int counter;

static void *count_under_lock(void *unused)
{
    for (int i = 0; i < COUNTS_EACH; i++) {
        lock_acquire(&counter_lock);
        counter++;
        lock_release(&counter_lock);
    }
    return unused;
}

TEST(the_lock_excludes)
{
    pthread_t threads[COUNTING_THREADS];
    for (int i = 0; i < COUNTING_THREADS; i++)
        EXPECT_OK(tp_thread_start(&threads[i], "counter", count_under_lock, NULL));
    for (int i = 0; i < COUNTING_THREADS; i++)
        pthread_join(threads[i], NULL);
    EXPECT_EQUAL(counter, COUNTING_THREADS * COUNTS_EACH);
}
