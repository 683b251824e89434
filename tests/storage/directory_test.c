/* Opening a directory: its options, its label, its owner and its lock. */
#include "storage/file.h"
#include "tests/pool/fixture.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int try_open(tide_pool_options changed)
{
    tide_pool *opened;
    int error = tide_pool_open(pool_dir, &changed, &opened);
    return error ? error : tide_pool_close(opened);
}

#define EXPECT_REFUSED(field, value, code, words)                                                  \
    do {                                                                                           \
        tide_pool_options changed = options;                                                       \
        changed.field = value;                                                                     \
        EXPECT_ERROR(try_open(changed), code, words);                                              \
    } while (0)

TEST(bad_options_are_refused_before_anything_is_made)
{
    use_sim_disk(16);
    EXPECT_REFUSED(size, 0, -EINVAL, "TIDE_POOL_OPTIONS_INIT");
    EXPECT_REFUSED(frames, 0, -EINVAL, "frames");
    EXPECT_REFUSED(frames, TIDE_MAX_FRAMES + (size_t)1, -EINVAL, "frames");
    EXPECT_REFUSED(frames, TIDE_MAX_FRAMES, -ENOMEM, "overcommit");
    EXPECT_REFUSED(page_size, 2048, -EINVAL, "2048");
    EXPECT_REFUSED(page_size, 12288, -EINVAL, "12288");
    EXPECT_REFUSED(page_size, 131072, -EINVAL, "131072");
    EXPECT_REFUSED(drop_divisor, 0, -EINVAL, "divisor");
    EXPECT_REFUSED(drop_path, (tide_drop_path)9, -EINVAL, "path");
    EXPECT_REFUSED(owner, (tide_owner)9, -EINVAL, "owner");
    EXPECT_REFUSED(format, &(tide_page_format){.name = "two words"}, -EINVAL, "two words");
    EXPECT_REFUSED(format, &(tide_page_format){.page_size = 4096}, -EINVAL, "4096");
    EXPECT_REFUSED(read_only, true, -ENOENT, "/db");
    EXPECT_EQUAL(sim_disk_count(disk, SIM_CHANGES), 0);
}

TEST(a_directory_records_its_shape_and_refuses_another)
{
    use_sim_disk(16);
    tide_directory_info info;
    EXPECT_ERROR(tide_directory_inspect(pool_dir, options.io, &info), -ENOENT, "/db");
    options.page_size = 16384;
    options.segment_blocks = 5;
    options.format = &checked_format;
    open_pool();
    make_cold_rel(7, 12);
    lose_power();
    EXPECT_OK(tide_directory_inspect(pool_dir, options.io, &info));
    EXPECT(!info.is_clean && !tide_pool_is_read_only(pool));
    close_pool();

    EXPECT_OK(tide_directory_inspect(pool_dir, options.io, &info));
    EXPECT(info.owner == TIDE_OWNER_POOL && info.page_size == 16384 && info.segment_blocks == 5);
    EXPECT(info.is_clean);
    ck_assert_str_eq(info.page_format, "checked");
    EXPECT_REFUSED(page_size, 8192, -EINVAL, "16384");
    EXPECT_REFUSED(segment_blocks, 6, -EINVAL, "5");
    EXPECT_REFUSED(format, NULL, -EINVAL, "checked");
    EXPECT_REFUSED(format, &(tide_page_format){.name = "other"}, -EINVAL, "checked");
    EXPECT_REFUSED(owner, TIDE_OWNER_STORE, -EINVAL, "store");

    options.segment_blocks = 0;
    open_pool();
    expect_blocks(open_rel(7), 0, 12, 1);
    close_pool();
}

static void put_label(const char *text)
{
    EXPECT_OK(tp_directory_make(options.io, "/db", false));
    EXPECT_OK(tp_file_replace(options.io, "/db/TIDEPOOL", text, strlen(text), false));
}

/* Every later release must open this label. */
TEST(a_label_of_format_1_opens_and_others_do_not)
{
    use_sim_disk(16);
    put_label("format 1\npage_size 8192\nsegment_blocks 131072\nowner pool\npage_format (none)\n");
    EXPECT_OK(try_open(options));
    put_label("format 2\nsomething new\n");
    EXPECT_ERROR(try_open(options), -ENOTSUP, "version 2");
    put_label("format 1\npage_size 81");
    EXPECT_ERROR(try_open(options), -EBADMSG, "TIDEPOOL");
    put_label("");
    EXPECT_ERROR(try_open(options), -EBADMSG, "TIDEPOOL");
}

/* Read-only by choice, and then because a store owns the directory. */
TEST_ROUNDS(a_read_only_pool_changes_nothing, 2)
{
    use_sim_disk(16);
    options.owner = test_round ? TIDE_OWNER_STORE : TIDE_OWNER_POOL;
    open_pool();
    make_rel(7, 40);
    close_pool();

    uint64_t changes = sim_disk_count(disk, SIM_CHANGES);
    options.owner = TIDE_OWNER_POOL;
    options.read_only = !test_round;
    options.no_background_writer = false;
    open_pool();
    EXPECT(tide_pool_is_read_only(pool));
    EXPECT_OK(try_open(options));
    tide_rel *rel = open_rel(7), *other;
    expect_blocks(rel, 0, 40, 1);
    EXPECT_EQUAL(nblocks_of(rel, TIDE_FORK_VM), 0);
    EXPECT_ERROR(try_write(rel, MAIN, 39, TIDE_LATCH_EXCLUSIVE, 2), -EROFS, "read-only");
    EXPECT_ERROR(try_write(rel, MAIN, 0, TIDE_LATCH_CLEANUP, 2), -EROFS, "");
    tide_buf buf;
    EXPECT_ERROR(tide_buf_get(rel, MAIN, 40, TIDE_LATCH_EXTEND, &buf), -EROFS, "");
    buf = hold(rel, 0, TIDE_LATCH_SHARED);
    EXPECT_ERROR(tide_buf_relatch(&buf, TIDE_LATCH_EXCLUSIVE), -EROFS, "");
    tide_buf_release(&buf);
    EXPECT_ERROR(tide_rel_create(pool, relid(8), &other), -EROFS, "");
    EXPECT_ERROR(tide_rel_ensure(pool, relid(7), TIDE_FORK_VM, &other), -EROFS, "");
    EXPECT_ERROR(tide_rel_extend(rel, MAIN, 1, NULL), -EROFS, "");
    EXPECT_ERROR(truncate_to(rel, 0), -EROFS, "");
    EXPECT_ERROR(run_drop(rel), -EROFS, "");
    EXPECT_ERROR(tide_database_drop(pool, TIDE_DEFAULT_TABLESPACE, DATABASE), -EROFS, "");
    EXPECT_OK(discard_buffers(rel, 0));
    expect_blocks(rel, 0, 40, 1);
    close_pool();
    EXPECT_EQUAL(sim_disk_count(disk, SIM_CHANGES), changes);
}

TEST(a_second_opener_is_refused)
{
    use_real_files(16);
    open_pool();
    EXPECT_ERROR(try_open(options), -EBUSY, pool_dir);
    EXPECT_REFUSED(read_only, true, -EBUSY, pool_dir);
    EXPECT_OK(symlink(pool_dir, scratch_path("alias")));
    pool_dir = scratch_path("alias/");
    EXPECT_ERROR(try_open(options), -EBUSY, "alias");

    options.read_only = true;
    reopen_pool();
    EXPECT_OK(try_open(options));
    EXPECT_REFUSED(read_only, false, -EBUSY, "alias");
    close_pool();
}

TEST(a_killed_process_leaves_no_lock)
{
    use_real_files(16);
    pid_t child = fork();
    if (child == 0) {
        open_pool();
        make_cold_rel(7, 3);
        raise(SIGSTOP);
    }
    int status;
    EXPECT(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    int result_while_alive = try_open(options);
    EXPECT(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    EXPECT_EQUAL(result_while_alive, -EBUSY);
    open_pool();
    expect_blocks(open_rel(7), 0, 3, 1);
    close_pool();
}

#define DEEPEST (PATH_MAX / 2 - 1)

/* A disk that has only /d, /d/d and so on, as far as the depth in `context`. */
static int make_next_level(void *context, const char *path)
{
    size_t *depth = context;
    if (strlen(path) != 2 * (*depth + 1))
        return -ENOENT;
    ++*depth;
    return 0;
}

static void *make_deepest(void *depth)
{
    char path[PATH_MAX] = "";
    for (size_t level = 0; level < DEEPEST; level++)
        memcpy(path + 2 * level, "/d", sizeof "/d");
    tide_io io = {.context = depth, .make_directory = make_next_level};
    EXPECT_OK(tp_directory_make(&io, path, false));
    return NULL;
}

TEST(the_deepest_folder_is_made_on_a_small_stack)
{
    size_t depth = 0;
    pthread_t thread;
    pthread_attr_t attributes;
    EXPECT_OK(pthread_attr_init(&attributes));
    EXPECT_OK(pthread_attr_setstacksize(&attributes, 1 << 20));
    EXPECT_OK(pthread_create(&thread, &attributes, make_deepest, &depth));
    EXPECT_OK(pthread_join(thread, NULL));
    EXPECT_OK(pthread_attr_destroy(&attributes));
    EXPECT_EQUAL(depth, DEEPEST);
}

TEST(a_path_may_be_relative_deep_or_odd)
{
    use_real_files(16);
    EXPECT_OK(chdir(scratch_path("")));
    EXPECT_OK(tide_pool_open("./a b/%s\n//db/", NULL, &pool));
    EXPECT_OK(chdir("/"));
    make_rel(7, 1);
    close_pool();
    EXPECT_OK(access(scratch_path("a b/%s\n/db/base/5/7"), F_OK));

    pool_dir = scratch_path("a b/%s\n/db/base/5/7");
    EXPECT_ERROR(try_open(options), -ENOTDIR, "base/5/7");
    char long_path[2 * PATH_MAX];
    snprintf(long_path, sizeof long_path, "%s%0*d", scratch_path(""), PATH_MAX, 0);
    pool_dir = long_path;
    EXPECT_ERROR(try_open(options), -ENAMETOOLONG, "");
}

TEST_ROUNDS(a_first_open_may_be_cut_short_anywhere, 2)
{
    for (uint64_t call = 0;; call++) {
        use_sim_disk(16);
        struct sim_watch *fault =
            SIM_RULE(disk, .skip = call, .error = -EIO, .cuts_power = test_round);
        if (tide_pool_open(pool_dir, &options, &pool) == 0)
            abandon_pool();
        if (!sim_watch_hits(fault))
            break;
        EXPECT_EQUAL(sim_disk_usage(disk).open_files, 0);
        if (test_round)
            sim_disk_restart(disk, call);
        open_pool();
        make_cold_rel(7, 1);
        lose_power();
        expect_blocks(open_rel(7), 0, 1, 1);
        close_pool();
    }
}
