/* What replay refuses, what it locks and syncs, and how it copies. */
#include "storage/file.h"
#include "tests/replay/fake_cluster.h"

#include <sys/stat.h>
#include <unistd.h>

#define FIRST_SEGMENT "pg_wal/000000010000000000000001"

static struct fake *with_one_change(struct fake *fake)
{
    fake_put_page(fake, PAGE(7, 0), marked_page(1));
    fake_append_delta(fake, PAGE(7, 0), 2);
    return fake;
}

static uint64_t mark_in(const struct fake *fake, const char *dir, tide_page_id id)
{
    struct fake other = *fake;
    other.dir = dir;
    struct page page = fake_get_page(&other, id);
    return mark_of(&page);
}

static void expect_refusal(struct fake *fake, int code, const char *words)
{
    for (int is_copy = 0; is_copy <= 1; is_copy++) {
        fake->options.output = is_copy ? "/copy" : NULL;
        EXPECT_ERROR(fake_replay(fake), code, words);
        EXPECT(!fake->report);
        EXPECT_EQUAL(sim_disk_count(fake->disk, SIM_CHANGES), 0);
    }
}

TEST(other_versions_and_builds_are_refused_before_any_change)
{
    struct fake *fake = with_one_change(fake_cluster());
    fake_write(fake, "PG_VERSION", "17\n", 3, 0);
    expect_refusal(fake, -ENOTSUP, "PostgreSQL 17");
    fake_write(fake, "PG_VERSION", "18\r\n", 4, 0);
    fake->control.version = 1700;
    expect_refusal(fake, -ENOTSUP, "version 1700");
    fake->control.version = PG_CONTROL_VERSION;
    fake->control.page_bytes = 16384;
    expect_refusal(fake, -ENOTSUP, "pages of 16384");
}

TEST(standbys_and_backups_are_refused_before_any_change)
{
    struct fake *fake = with_one_change(fake_cluster());
    const char *const files[] = {"backup_label", "standby.signal", "recovery.signal"};
    for (size_t i = 0; i < LENGTH_OF(files); i++) {
        fake_write(fake, files[i], "", 0, 0);
        expect_refusal(fake, -ENOTSUP, files[i]);
        EXPECT_OK(fake->io->unlink(fake->io->context, fake_path(fake, files[i])));
    }
    fake->control.state = PG_IN_ARCHIVE_RECOVERY;
    expect_refusal(fake, -ENOTSUP, "a standby");
    fake->control.state = PG_IN_CRASH_RECOVERY;
    fake->control.backup_start_lsn = FAKE_LOG_START;
    expect_refusal(fake, -ENOTSUP, "a base backup");
}

TEST(bad_options_and_a_lost_checkpoint_are_refused_before_any_change)
{
    struct fake *fake = with_one_change(fake_cluster());
    fake->options.threads = TIDE_REPLAY_MAX_THREADS + 1;
    expect_refusal(fake, -EINVAL, "at most 256 threads");
    fake->options.threads = 1;
    fake->options.record_types = &(tide_record_type){.manager = TIDE_WAL_HEAP};
    fake->options.record_type_count = 1;
    expect_refusal(fake, -EINVAL, "manager 10");
    fake->options.record_type_count = 0;
    fake->control.checkpoint_lsn = fake->end_lsn;
    expect_refusal(fake, -EBADMSG, "lacks the last checkpoint");
    EXPECT_ERROR(tide_replay("/nowhere", &fake->options, NULL), -ENOENT, "/nowhere");
}

TEST(a_damaged_control_file_is_refused)
{
    struct fake *fake = fake_cluster();
    fake_save(fake);
    fake_write(fake, "global/pg_control", "x", 1, 100);
    EXPECT_ERROR(tide_replay(fake->dir, &fake->options, NULL), -EBADMSG, "wrong checksum");
}

TEST(a_log_that_ends_before_its_checkpoint_is_damaged)
{
    struct fake *fake = with_one_change(fake_cluster());
    memset(fake_log_at(fake, fake->last_lsn + 30), 0xFF, 1);
    fake->control.checkpoint_lsn =
        APPEND(fake, TIDE_WAL_XLOG, XLOG_CHECKPOINT_ONLINE, DATA(fake->control.checkpoint));
    EXPECT_ERROR(fake_replay(fake), -EBADMSG, "but has a record with a wrong checksum");
}

static void expect_log_is_synced(void *argument, const struct sim_event *event)
{
    (void)event;
    EXPECT(*(const bool *)argument);
}

static void note_sync(void *argument, const struct sim_event *event)
{
    (void)event;
    *(bool *)argument = true;
}

TEST(the_log_is_synced_first_and_neither_it_nor_the_control_file_changes)
{
    struct fake *fake = with_one_change(fake_cluster());
    fake_append_truncate(fake, REL(8), 0);
    bool is_synced = false;
    SIM_RULE(fake->disk, .calls = SIM_SYNC, .path = "*" FIRST_SEGMENT, .observe = note_sync,
             .argument = &is_synced);
    struct sim_watch *changes =
        SIM_RULE(fake->disk, .calls = SIM_CHANGES, .path = "/db/base/*", .is_lasting = true,
                 .observe = expect_log_is_synced, .argument = &is_synced);
    unsigned alterations = SIM_CHANGES & ~SIM_SYNC;
    struct sim_watch *log = SIM_RULE(fake->disk, .calls = alterations, .path = "*/pg_wal/*");
    struct sim_watch *control = SIM_RULE(fake->disk, .calls = alterations, .path = "*/pg_control");
    EXPECT_OK(fake_replay(fake));
    EXPECT(sim_watch_hits(changes) > 0);
    EXPECT_EQUAL(sim_watch_hits(log) + sim_watch_hits(control), 0);

    uint64_t syncs = sim_disk_count(fake->disk, SIM_SYNC);
    fake->pool.no_sync = true;
    EXPECT_OK(fake_replay(fake));
    EXPECT_EQUAL(sim_disk_count(fake->disk, SIM_SYNC), syncs);
}

TEST(a_copy_is_durable_and_the_original_is_untouched)
{
    struct fake *fake = with_one_change(fake_cluster());
    fake_write(fake, "postmaster.pid", "999999999\n", 10, 0);
    EXPECT_OK(tp_directory_make(sim_disk_backdoor(fake->disk), "/db/pg_wal/lost+found", true));
    fake_write(fake, "pg_wal/lost+found/#12", "?", 1, 0);
    fake->options.output = "/new/copy";
    fake->options.threads = 3;
    struct sim_watch *changes = SIM_RULE(fake->disk, .calls = SIM_CHANGES, .path = "/db*");
    EXPECT_OK(fake_replay(fake));
    EXPECT_EQUAL(sim_watch_hits(changes), 0);
    sim_disk_restart(fake->disk, SIM_LOSE_ALL);
    EXPECT_EQUAL(mark_in(fake, "/db", PAGE(7, 0)), 1);
    EXPECT_EQUAL(mark_in(fake, "/new/copy", PAGE(7, 0)), 2);
    EXPECT_EQUAL(sim_disk_file_bytes(fake->disk, "/new/copy/" FIRST_SEGMENT), FAKE_SEGMENT_BYTES);
    /* The replay's own lock may be back. A server would take an empty one for another's start. */
    EXPECT(sim_disk_file_bytes(fake->disk, "/new/copy/postmaster.pid") != 0);
    EXPECT_EQUAL(sim_disk_file_bytes(fake->disk, "/new/copy/pg_wal/lost+found/#12"), -ENOENT);
    EXPECT_ERROR(fake_replay(fake), -ENOTEMPTY, "/new/copy is not empty");
}

TEST(half_a_copy_does_not_pass_for_a_data_directory)
{
    struct fake *fake = with_one_change(fake_cluster());
    fake->options.output = "/copy";
    SIM_RULE(fake->disk, .calls = SIM_WRITE, .path = "/copy/base/5/7", .error = -ENOSPC);
    EXPECT_ERROR(fake_replay(fake), -ENOSPC, "/copy/base/5/7");
    EXPECT_EQUAL(sim_disk_file_bytes(fake->disk, "/copy/PG_VERSION"), -ENOENT);
}

static void append_tablespace(struct fake *fake, uint32_t id, const char *location)
{
    char data[PATH_MAX];
    memcpy(mempcpy(data, &id, sizeof id), location, strlen(location) + 1);
    APPEND(fake, TIDE_WAL_TABLESPACE, TABLESPACE_CREATE, .data = (void *)data,
           .data_bytes = sizeof id + strlen(location) + 1);
}

/* Tablespace 70 exists as a link, and the log makes 71. */
static struct fake *cluster_with_links(tide_page_id pages[2])
{
    struct fake *fake = fake_cluster_on_disk();
    run_shell("cd '%s' && mkdir -p outside/old/PG_18_202506291/5 outside/new && "
              "mv db/pg_wal outside && ln -s ../outside/pg_wal db && "
              "ln -s \"$PWD/outside/old\" db/pg_tblspc/70 && mkfifo db/pipe",
              scratch_path(""));
    pages[0] = (tide_page_id){{70, 5, 7}, TIDE_FORK_MAIN, 0};
    pages[1] = (tide_page_id){{71, 5, 8}, TIDE_FORK_MAIN, 0};
    fake_put_page(fake, pages[0], marked_page(1));
    fake_append_delta(fake, pages[0], 2);
    append_tablespace(fake, 71, scratch_path("outside/new"));
    struct page page = marked_page(2);
    fake_append_image(fake, pages[1], &page);
    fake_save(fake);
    return fake;
}

TEST(nothing_is_written_through_a_link_into_the_original)
{
    tide_page_id pages[2];
    struct fake *fake = cluster_with_links(pages);
    run_shell("cd '%s' && cp -a outside before", scratch_path(""));
    fake->options.output = scratch_path("db/copy inside/");
    EXPECT_OK(tide_replay(fake->dir, &fake->options, NULL));
    run_shell("cd '%s' && diff -r outside before && test -z \"$(find db/copy* -type l)\"",
              scratch_path(""));
    for (int i = 0; i < 2; i++)
        EXPECT_EQUAL(mark_in(fake, fake->options.output, pages[i]), 2);
}

TEST(a_tablespace_may_lie_around_the_directory_that_is_copied)
{
    tide_page_id pages[2];
    struct fake *fake = cluster_with_links(pages);
    run_shell("cd '%s' && mv outside/old/PG_* . && ln -sfn ../.. db/pg_tblspc/70",
              scratch_path(""));
    fake->options.output = scratch_path("copy");
    EXPECT_OK(tide_replay(fake->dir, &fake->options, NULL));
    EXPECT_EQUAL(mark_in(fake, fake->options.output, pages[0]), 2);
    run_shell("test \"$(ls '%s')\" = PG_18_202506291", scratch_path("copy/pg_tblspc/70"));
}

/* Level by level, these would make 20^8 folders before any path had too many links. */
TEST(a_circle_of_links_is_refused_before_anything_is_copied)
{
    struct fake *fake = with_one_change(fake_cluster_on_disk());
    run_shell("cd '%s' && for n in $(seq 20); do ln -s .. base/up$n; done", fake->dir);
    fake->options.output = scratch_path("copy");
    EXPECT_ERROR(fake_replay(fake), -ELOOP, "links lead in a circle");
    EXPECT(access(fake->options.output, F_OK) != 0);
}

TEST(in_place_a_tablespace_is_a_link_until_it_is_dropped)
{
    tide_page_id pages[2];
    struct fake *fake = cluster_with_links(pages);
    EXPECT_OK(fake_replay(fake));
    run_shell("cd '%s' && test -L db/pg_tblspc/71 -a -s outside/new/PG_18_202506291/5/8",
              scratch_path(""));
    fake_append_drop(fake, pages[1].rel);
    APPEND(fake, TIDE_WAL_TABLESPACE, TABLESPACE_DROP, WORDS_32(71));
    EXPECT_OK(fake_replay(fake));
    run_shell("cd '%s' && test ! -L db/pg_tblspc/71 && rmdir outside/new", scratch_path(""));
}

TEST(a_tablespace_at_a_relative_location_is_damage)
{
    struct fake *fake = with_one_change(fake_cluster());
    append_tablespace(fake, 71, "somewhere");
    EXPECT_ERROR(fake_replay(fake), -EBADMSG, "not an absolute path");
}

TEST(only_the_owner_may_replay_in_place)
{
    struct fake *fake = with_one_change(fake_cluster_on_disk());
    fake_save(fake);
    /* Only root can make another user's folder. */
    if (chown(fake->dir, geteuid() + 1, (gid_t)-1) != 0)
        return;
    EXPECT_ERROR(fake_replay(fake), -EPERM, "belongs to user");
    EXPECT_EQUAL(mark_in(fake, fake->dir, PAGE(7, 0)), 1);
    fake->options.output = scratch_path("copy");
    EXPECT_OK(fake_replay(fake));
}

static int look_at_lock(void *context, tide_replay_phase phase, uint64_t done, uint64_t total)
{
    struct fake *fake = context;
    EXPECT(done <= total);
    char *text = read_file(fake_path(fake, "postmaster.pid"), NULL);
    EXPECT_EQUAL(strtol(text, NULL, 10), -getpid());
    free(text);
    tide_replay_options plain = TIDE_REPLAY_OPTIONS_INIT;
    EXPECT_ERROR(tide_replay(fake->dir, &plain, NULL), -EBUSY, "in use");
    return phase == TIDE_REPLAY_WRITING ? tide_fail(-ECANCELED, "enough") : 0;
}

TEST(the_directory_is_locked_while_replay_runs_and_a_callback_can_stop_it)
{
    struct fake *fake = with_one_change(fake_cluster_on_disk());
    fake_write(fake, "postmaster.pid", "999999999\n", 10, 0);
    fake->options.progress = look_at_lock;
    fake->options.context = fake;
    EXPECT_ERROR(fake_replay(fake), -ECANCELED, "enough");
    EXPECT_EQUAL(fake_size(fake, "postmaster.pid"), -ENOENT);
    EXPECT_EQUAL(mark_in(fake, fake->dir, PAGE(7, 0)), 1);
}
