#include "tests/faults/site.h"

#include "storage/file.h"
#include "tests/support/harness.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MOUNT_OPTIONS "size=16m"

struct site site;
static const char *mount_point, *ballast;

static bool write_setting(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    return file && (fputs(text, file) >= 0) & (fclose(file) == 0);
}

static bool become_root_of_own_namespaces(void)
{
    char user[32], group[32];
    snprintf(user, sizeof user, "0 %u 1", geteuid());
    snprintf(group, sizeof group, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/uid_map", user) && write_setting("/proc/self/gid_map", group);
}

static bool make_mounts_private(void)
{
    return (unshare(CLONE_NEWNS) == 0 || become_root_of_own_namespaces()) &&
           mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

static bool mount_at(const char *path)
{
    return mount("tidepool-test", path, "tmpfs", 0, MOUNT_OPTIONS) == 0;
}

static bool can_mount(const void *path)
{
    return make_mounts_private() && mount_at(path);
}

const char *site_cannot_mount(void)
{
    return test_holds_in_child(can_mount, P_tmpdir)
               ? NULL
               : "needs root or user namespaces, to mount a private tmpfs";
}

void site_use_real_files(void)
{
    mount_point = scratch_path("");
    ballast = scratch_path("ballast");
    EXPECT(make_mounts_private());
}

void site_open(void)
{
    site.disk = mount_point ? NULL : sim_disk_create();
    site.io = site.disk ? sim_disk_io(site.disk) : NULL;
    EXPECT(site.disk || mount_at(mount_point));
    EXPECT_OK(tp_path(site.dir, "%sa/b/db", mount_point ?: "/"));
    EXPECT_OK(tp_path(site.other_dir, "%sc/other", mount_point ?: "/"));
}

static void expect_no_open_file(void)
{
    EXPECT_EQUAL(sim_disk_usage(site.disk).open_files, 0);
}

void site_close(void)
{
    if (!site.disk) {
        EXPECT(umount(mount_point) == 0); /* A file left open prevents it. */
        return;
    }
    expect_no_open_file();
    sim_disk_destroy(site.disk);
}

void site_restart(uint64_t seed)
{
    if (!site.disk)
        return;
    expect_no_open_file();
    sim_disk_restart(site.disk, seed);
}

void site_resume(void)
{
    if (!site.disk)
        return;
    expect_no_open_file();
    sim_disk_resume(site.disk);
}

void site_remove(const char *dir)
{
    if (!site.disk) {
        run_shell("rm -rf '%s'", dir);
        return;
    }
    const tide_io *io = sim_disk_backdoor(site.disk);
    EXPECT_OK(tp_directory_remove(io, dir));
}

static uint64_t free_bytes(void)
{
    struct statvfs space;
    EXPECT(statvfs(mount_point, &space) == 0);
    return space.f_bavail * space.f_frsize;
}

void site_fill(uint64_t bytes_left)
{
    int file = open(ballast, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    EXPECT(file >= 0 && free_bytes() > bytes_left);
    EXPECT_OK(posix_fallocate(file, 0, (off_t)(free_bytes() - bytes_left)));
    close(file);
}

uint64_t site_make_room(void)
{
    uint64_t bytes_left = free_bytes();
    EXPECT(unlink(ballast) == 0);
    return bytes_left;
}
