/* Crash tests prove nothing unless the simulated disk really loses what it may. */
#include "tests/support/harness.h"
#include "tests/support/sim_disk.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#define PAGE_BYTES 4096
#define SECTOR     512

static struct sim_disk *disk;
static const tide_io *io;

static void new_disk(void)
{
    if (disk)
        sim_disk_destroy(disk);
    disk = sim_disk_create();
    io = sim_disk_io(disk);
}

static int open_path(const char *path, int flags)
{
    int file = io->open(io->context, path, flags);
    EXPECT(file >= 0);
    return file;
}

static int64_t run(void (*call)(void *, tide_io_request *, size_t), int file, char *page,
                   uint64_t offset)
{
    struct iovec vector = {page, PAGE_BYTES};
    tide_io_request request = {file, false, 1, &vector, offset, 0};
    call(io->context, &request, 1);
    return request.result;
}

static int64_t write_page(int file, char fill, uint64_t offset)
{
    char page[PAGE_BYTES];
    return run(io->write, file, memset(page, fill, sizeof page), offset);
}

static int sync_file(int file)
{
    return (int)run(io->sync, file, NULL, 0);
}

static int make_durable_file(const char *path, char fill)
{
    int file = open_path(path, O_RDWR | O_CREAT);
    EXPECT_EQUAL(write_page(file, fill, 0), PAGE_BYTES);
    EXPECT_OK(sync_file(file));
    EXPECT_OK(sync_file(open_path("/", O_DIRECTORY)));
    return file;
}

/* How many of the first page's sectors are filled with `fill`. No sector may be mixed. */
static int sectors_of(const char *path, char fill)
{
    char page[PAGE_BYTES];
    EXPECT_EQUAL(run(io->read, open_path(path, O_RDONLY), page, 0), PAGE_BYTES);
    int count = 0;
    for (char *sector = page; sector < page + PAGE_BYTES; sector += SECTOR) {
        EXPECT(memcmp(sector, sector + 1, SECTOR - 1) == 0);
        count += *sector == fill;
    }
    return count;
}

TEST(unsynced_writes_are_kept_lost_or_torn)
{
    bool was_kept = false, was_lost = false, was_torn = false;
    for (uint64_t seed = 0; seed < 100; seed++) {
        new_disk();
        write_page(make_durable_file("/a", 'o'), 'n', 0);
        sim_disk_restart(disk, seed);
        int fresh = sectors_of("/a", 'n');
        EXPECT_EQUAL(fresh + sectors_of("/a", 'o'), 8);
        EXPECT(seed != SIM_LOSE_ALL || !fresh);
        was_kept |= fresh == 8;
        was_lost |= fresh == 0;
        was_torn |= fresh % 8 != 0;
    }
    EXPECT(was_kept && was_lost && was_torn);
}

TEST(unsynced_lengths_and_names_go_either_way)
{
    unsigned outcomes = 0;
    for (uint64_t seed = 1; seed < 300; seed++) {
        new_disk();
        int cut = make_durable_file("/cut", 'c');
        make_durable_file("/unlinked", 'u');
        EXPECT_OK(io->resize(io->context, cut, 0));
        EXPECT_OK(io->unlink(io->context, "/unlinked"));
        EXPECT_OK(sync_file(open_path("/new", O_RDWR | O_CREAT)));
        sim_disk_restart(disk, seed);
        outcomes |= 1U << ((sim_disk_file_bytes(disk, "/cut") == 0) +
                           2 * (sim_disk_file_bytes(disk, "/unlinked") == -ENOENT) +
                           4 * (sim_disk_file_bytes(disk, "/new") == 0));
    }
    EXPECT_EQUAL(outcomes, 0xff);
}

TEST(a_rename_is_atomic)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        new_disk();
        make_durable_file("/a", 'o');
        make_durable_file("/b", 'n');
        EXPECT_OK(io->rename(io->context, "/b", "/a"));
        sim_disk_restart(disk, seed);
        EXPECT_EQUAL(sectors_of("/a", sim_disk_file_bytes(disk, "/b") < 0 ? 'n' : 'o'), 8);
    }
}

TEST(neither_a_failed_sync_nor_a_resume_makes_a_write_durable)
{
    new_disk();
    int failed = make_durable_file("/failed", 'o');
    write_page(make_durable_file("/resumed", 'o'), 'n', 0);
    write_page(failed, 'n', 0);
    SIM_RULE(disk, .calls = SIM_SYNC, .error = -EIO);
    EXPECT_EQUAL(sync_file(failed), -EIO);
    EXPECT_OK(sync_file(failed));
    sim_disk_resume(disk);
    EXPECT_EQUAL(sectors_of("/failed", 'n') + sectors_of("/resumed", 'n'), 16);
    sim_disk_restart(disk, SIM_LOSE_ALL);
    EXPECT_EQUAL(sectors_of("/failed", 'o') + sectors_of("/resumed", 'o'), 16);
}

TEST(rules_pick_their_calls)
{
    new_disk();
    int a = make_durable_file("/a", 'a'), b = make_durable_file("/b", 'b');
    struct sim_watch *full = SIM_RULE(disk, .calls = SIM_WRITE, .path = "*b", .skip = 1,
                                      .is_lasting = true, .error = -ENOSPC);
    SIM_RULE(disk, .path = "/a", .max_bytes = 100);
    EXPECT_EQUAL(write_page(a, 1, 0), 100);
    EXPECT_EQUAL(write_page(a, 1, (uint64_t)1 << 45), PAGE_BYTES);
    EXPECT_EQUAL(write_page(b, 1, 0), PAGE_BYTES);
    EXPECT_EQUAL(write_page(b, 1, 0), -ENOSPC);
    EXPECT_EQUAL(write_page(b, 1, 0), -ENOSPC);
    EXPECT_EQUAL(sim_watch_hits(full), 2);
    sim_watch_remove(full);

    SIM_RULE(disk, .skip = 1, .cuts_power = true);
    EXPECT_EQUAL(write_page(b, 1, 0), PAGE_BYTES);
    EXPECT_EQUAL(write_page(b, 1, 0), -EIO);
    EXPECT_EQUAL(io->open(io->context, "/a", O_RDONLY), -EIO);
    EXPECT_EQUAL(sim_disk_count(disk, SIM_WRITE), 9);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, "/a"), ((int64_t)1 << 45) + PAGE_BYTES);
}

static void *unlink_a(void *unused)
{
    EXPECT_OK(io->unlink(io->context, "/a"));
    return unused;
}

TEST(a_paused_call_waits_for_its_rule_to_end)
{
    new_disk();
    int file = make_durable_file("/a", 'a');
    struct sim_watch *pause = SIM_RULE(disk, .calls = SIM_UNLINK, .pauses = true);
    pthread_t thread;
    EXPECT_OK(pthread_create(&thread, NULL, unlink_a, NULL));
    sim_watch_await(pause, 1);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, "/a"), PAGE_BYTES);
    sim_watch_remove(pause);
    pthread_join(thread, NULL);
    EXPECT_EQUAL(sim_disk_file_bytes(disk, "/a"), -ENOENT);
    write_page(file, 1, 0);
    EXPECT_EQUAL(sim_disk_usage(disk).writes_to_unlinked_files, 1);
}
