/* The real I/O table's methods, and kernels that refuse io_uring. */
#include "tests/pool/fixture.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BATCH 24

static const int refusals[] = {EPERM, ENOSYS, ENOMEM};

static const char *lacks_seccomp(void)
{
    return prctl(PR_GET_SECCOMP, 0, 0, 0, 0) < 0 ? "needs seccomp filters" : NULL;
}

/* Affects this thread and those that it starts, as a container's filter would. */
static void refuse_call(unsigned number, int error)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    EXPECT_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXPECT_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                    &(struct sock_fprog){LENGTH_OF(steps), steps}, 0, 0));
}

/* Scattered blocks in two files, so that reads, writes and syncs all come in batches. */
static void use_batches(tide_rel *rel, uint32_t version)
{
    uint32_t blocks[BATCH];
    tide_buf bufs[BATCH];
    for (uint32_t i = 0; i < BATCH; i++) {
        blocks[i] = 2 * i;
        write_blocks(rel, 2 * i, 2 * i + 1, version);
    }
    EXPECT_OK(tide_pool_checkpoint(pool));
    EXPECT_OK(discard_buffers(rel, 0));
    EXPECT_OK(tide_buf_get_many(rel, MAIN, blocks, BATCH, TIDE_LATCH_SHARED, bufs));
    for (uint32_t i = 0; i < BATCH; i++) {
        EXPECT_EQUAL(version_of(bufs[i].page, (struct stamp){7, MAIN, 2 * i, 0}), version);
        tide_buf_release(&bufs[i]);
    }
}

static tide_rel *start_batches(tide_io_method method)
{
    use_real_files(128);
    options.io_method = method;
    options.segment_blocks = BATCH;
    options.direct_io = true;
    open_pool();
    return make_rel(7, 2 * BATCH);
}

TEST_UNLESS(the_default_falls_back_when_io_uring_is_refused, LENGTH_OF(refusals), lacks_seccomp)
{
    refuse_call(SYS_io_uring_setup, refusals[test_round]);
    use_batches(start_batches(TIDE_IO_AUTO), 2);
    close_pool();
    options.io_method = TIDE_IO_URING;
    EXPECT_ERROR(tide_pool_open(pool_dir, &options, &pool), -refusals[test_round], "io_uring");
}

static int run_refused(void *rel)
{
    refuse_call(SYS_io_uring_setup, EPERM);
    refuse_call(SYS_io_uring_enter, EPERM);
    use_batches(rel, 3);
    return 0;
}

TEST_UNLESS(one_thread_alone_may_be_refused_io_uring, 1, lacks_seccomp)
{
    tide_rel *rel = start_batches(TIDE_IO_AUTO);
    use_batches(rel, 2);
    EXPECT_OK(task_finish(task_start(run_refused, rel)));
    use_batches(rel, 4);
    close_pool();
}

TEST(io_uring_by_name_works_or_gives_the_kernels_error)
{
    /* A kernel that allows io_uring objects only to the missing parameters. */
    EXPECT(syscall(SYS_io_uring_setup, 1, NULL) < 0);
    int refusal = errno == EFAULT ? 0 : errno;
    tide_io *io = NULL;
    EXPECT_ERROR(tide_io_open(TIDE_IO_URING, &io), -refusal, refusal ? "io_uring" : "");
    if (refusal)
        return;
    tide_io_close(io);
    use_batches(start_batches(TIDE_IO_URING), 2);
    close_pool();
}
