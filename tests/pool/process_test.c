/* The pool as a guest in someone's process: threads, signals, descriptors, fork() and memory. */
#include "tests/pool/fixture.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Threads that io_uring starts belong to the kernel, so these pools do without it. */
static tide_rel *start_plain_pool(void)
{
    use_real_files(16);
    options.io_method = TIDE_IO_PLAIN;
    options.no_background_writer = false;
    open_pool();
    return make_cold_rel(7, 100);
}

static int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    EXPECT(directory);
    int count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static int run_a_pool(void *unused)
{
    (void)unused;
    start_plain_pool();
    return run_drop(open_rel(7));
}

TEST(closing_leaves_no_thread_and_no_descriptor)
{
    /* The thread that opened the pool may be gone. By now a sanitizer has its own thread, too. */
    EXPECT_OK(task_finish(task_start(run_a_pool, NULL)));
    close_pool();

    int threads = count_entries("/proc/self/task"), descriptors = count_entries("/proc/self/fd");
    start_plain_pool();
    close_pool();
    EXPECT_EQUAL(count_entries("/proc/self/fd"), descriptors);
    while (count_entries("/proc/self/task") > threads) /* A joined thread lingers briefly. */
        usleep(1000);
}

TEST(the_pools_threads_take_no_signal)
{
    start_plain_pool();
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGUSR1);
    EXPECT_OK(pthread_sigmask(SIG_BLOCK, &fatal, NULL));
    EXPECT_OK(kill(getpid(), SIGUSR1));
    close_pool();
    EXPECT_EQUAL(sigwaitinfo(&fatal, NULL), SIGUSR1);
}

TEST(the_pools_files_close_on_exec)
{
    bool was_open[64];
    for (int file = 0; file < 64; file++)
        was_open[file] = fcntl(file, F_GETFD) >= 0;
    start_plain_pool();
    int opened = 0;
    for (int file = 0; file < 64; file++) {
        int flags = fcntl(file, F_GETFD);
        if (flags >= 0 && !was_open[file]) {
            EXPECT(flags & FD_CLOEXEC);
            opened++;
        }
    }
    EXPECT(opened >= 2);
    close_pool();
}

static bool refuses_everything(tide_rel *rel)
{
    tide_rel *other;
    tide_buf buf;
    const int results[] = {
        tide_buf_get(rel, MAIN, 0, TIDE_LATCH_EXCLUSIVE, &buf),
        tide_buf_get(rel, MAIN, 50, TIDE_LATCH_SHARED, &buf),
        tide_buf_get_many(rel, MAIN, (uint32_t[]){0, 60}, 1, TIDE_LATCH_SHARED, &buf),
        tide_buf_peek(rel, MAIN, 0, &(tide_peek){0}),
        tide_rel_extend(rel, MAIN, 1, NULL),
        tide_rel_create(pool, relid(8), &other),
        tide_rel_flush(rel),
        truncate_to(rel, 0),
        run_drop(rel),
        tide_database_drop(pool, TIDE_DEFAULT_TABLESPACE, DATABASE),
        tide_pool_checkpoint(pool),
        tide_pool_close(pool),
    };
    for (size_t i = 0; i < LENGTH_OF(results); i++)
        if (results[i] != -ECHILD)
            FAIL("call %zu gave %d in the child", i, results[i]);
    return true;
}

TEST_UNLESS(a_forked_child_can_do_no_harm_and_holds_no_lock, 1, test_lacks_wipe_on_fork)
{
    tide_rel *rel = start_plain_pool();
    write_blocks(rel, 0, 1, 2);
    pid_t child = fork();
    if (child == 0 && refuses_everything(rel))
        raise(SIGSTOP);
    int status;
    EXPECT(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    close_pool();
    int result_while_alive = tide_pool_open(pool_dir, &options, &pool);
    EXPECT(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    EXPECT_OK(result_while_alive);
    expect_blocks(open_rel(7), 0, 1, 2);
    expect_blocks(open_rel(7), 1, 100, 1);
    close_pool();
}

/* Touches no byte of a page, so that frames fill without taking memory. */
static void pretend_to_read(void *context, tide_io_request *requests, size_t count)
{
    if (requests->vectors->iov_len < options.page_size) {
        sim_disk_io(disk)->read(context, requests, count);
        return;
    }
    for (tide_io_request *request = requests; request < requests + count; request++) {
        request->result = 0;
        for (int i = 0; i < request->vector_count; i++)
            request->result += (int64_t)request->vectors[i].iov_len;
    }
}

static int compare_addresses(const void *left, const void *right)
{
    return COMPARE((uintptr_t)((const tide_buf *)left)->page,
                   (uintptr_t)((const tide_buf *)right)->page);
}

TEST(frames_past_4_gib_are_distinct)
{
    static tide_buf held[70000];
    use_sim_disk(LENGTH_OF(held));
    options.page_size = 65536;
    options.overcommit = true;
    tide_io pretending = *options.io;
    pretending.read = pretend_to_read;
    options.io = &pretending;
    open_pool();
    EXPECT_OK(tide_rel_extend(make_rel(7, 0), MAIN, LENGTH_OF(held), NULL));
    reopen_pool(); /* Or the pool would know that the blocks are blank, and zero them itself. */
    tide_rel *rel = open_rel(7);
    for (uint32_t block = 0; block < LENGTH_OF(held); block++)
        held[block] = hold(rel, block, TIDE_LATCH_PIN);

    qsort(held, LENGTH_OF(held), sizeof *held, compare_addresses);
    for (size_t i = 1; i < LENGTH_OF(held); i++) {
        EXPECT((char *)held[i].page >= (char *)held[i - 1].page + options.page_size);
        tide_buf_release(&held[i - 1]);
    }
    tide_buf *highest = &held[LENGTH_OF(held) - 1];
    uint32_t block = highest->block;
    write_blocks(rel, block, block + 1, 2);
    EXPECT_EQUAL(version_of(highest->page, (struct stamp){7, MAIN, block, 0}), 2);
    tide_buf_release(highest);
    options.io = sim_disk_io(disk);
    reopen_pool();
    expect_blocks(open_rel(7), block, block + 1, 2);
    close_pool();
}
