/* A file system in memory behind the I/O seam, whose calls a test can count, fail, shorten and
 * pause, and whose power it can cut. Files are sparse. Everything here is thread-safe.
 *
 *     struct sim_disk *disk = sim_disk_create();
 *     options.io = sim_disk_io(disk);
 *     SIM_RULE(disk, .calls = SIM_SYNC, .path = "/db/base/5/7", .error = -EIO);    fails once
 *     SIM_RULE(disk, .skip = 99, .cuts_power = true);                    cuts at the 100th call
 *     ... work until a call fails, abandon the pool ...
 *     sim_disk_restart(disk, seed);
 *
 * It promises only what POSIX does. A file's sync covers its bytes and length, and a directory's
 * sync its entries. As on Linux, no later sync covers the writes whose sync failed. Using a closed
 * file, or closing one that a call is using, fails the test. */
#ifndef TIDEPOOL_TESTS_SIM_DISK_H
#define TIDEPOOL_TESTS_SIM_DISK_H

#include <tidepool/io.h>

/* Kinds of call, as bits. Each request of a batch is one call. Closing is not one. */
enum sim_call {
    SIM_OPEN = 1 << 0,   /* Without O_CREAT. */
    SIM_CREATE = 1 << 1, /* With it. */
    SIM_READ = 1 << 2,
    SIM_WRITE = 1 << 3,
    SIM_SYNC = 1 << 4,
    SIM_ALLOCATE = 1 << 5,
    SIM_RESIZE = 1 << 6,
    SIM_LOCK = 1 << 7,
    SIM_STAT = 1 << 8,
    SIM_LIST = 1 << 9,
    SIM_RENAME = 1 << 10, /* Its path is the new name. */
    SIM_UNLINK = 1 << 11,
    SIM_MAKE_DIRECTORY = 1 << 12,
    SIM_REMOVE_DIRECTORY = 1 << 13,

    SIM_ANY = (1 << 14) - 1,
    SIM_CHANGES = SIM_ANY & ~(SIM_OPEN | SIM_READ | SIM_LOCK | SIM_STAT | SIM_LIST),
};

struct sim_event {
    enum sim_call call;
    const char *path;       /* For an open file, the path that it was opened by. */
    uint64_t offset, bytes; /* Of a read, write or allocation. A resize has the new length. */
};

/* Picks calls, and says what happens to them. */
struct sim_rule {
    unsigned calls;   /* 0: any kind. */
    const char *path; /* A shell pattern whose stars match slashes too. NULL: any path. */
    uint64_t skip;    /* Matching calls to let by first. */
    bool is_lasting;  /* Acts on every later match too, not just one. */

    /* Each of these is optional, and they happen in this order. */
    void (*observe)(void *argument, const struct sim_event *event); /* Must not call the disk. */
    void *argument;
    bool pauses;        /* The call waits, having done nothing, until the rule is removed. */
    bool cuts_power;    /* This call and all others give -EIO until the disk is restarted. */
    int error;          /* The call does nothing but fail with this negative errno. */
    uint64_t max_bytes; /* A read or write stops short; an allocation then gives -ENOSPC. */
    int64_t size_error; /* Added to the size that stat reports. */
};

struct sim_disk;
struct sim_watch; /* A rule in force. Valid until the disk is destroyed. */

/* An empty disk: only "/" exists. */
struct sim_disk *sim_disk_create(void);
void sim_disk_destroy(struct sim_disk *disk);

const tide_io *sim_disk_io(struct sim_disk *disk);
/* The same files for the test's own use: no rule, count or power cut touches these calls. */
const tide_io *sim_disk_backdoor(struct sim_disk *disk);

struct sim_watch *sim_disk_add_rule(struct sim_disk *disk, const struct sim_rule *rule);
#define SIM_RULE(disk, ...) sim_disk_add_rule(disk, &(struct sim_rule){__VA_ARGS__})

/* How many calls the rule has acted on, and a wait until that is at least `hits`. */
uint64_t sim_watch_hits(struct sim_watch *watch);
void sim_watch_await(struct sim_watch *watch, uint64_t hits);
/* Ends the rule, and lets the calls that it paused go on. */
void sim_watch_remove(struct sim_watch *watch);

/* Calls of these kinds since the disk was made. */
uint64_t sim_disk_count(struct sim_disk *disk, unsigned calls);

struct sim_usage {
    uint32_t open_files, peak_open_files; /* Directories too. */
    uint64_t writes_to_unlinked_files;
};

struct sim_usage sim_disk_usage(struct sim_disk *disk);

/* A file's length, or a negative errno, through the back door. */
int64_t sim_disk_file_bytes(struct sim_disk *disk, const char *path);

/* From now on every call gives -EIO. */
void sim_disk_cut_power(struct sim_disk *disk);
bool sim_disk_has_power(struct sim_disk *disk);

#define SIM_LOSE_ALL 0 /* The seed that keeps nothing unsynced. */

/* Starts again after a power cut, cutting it first if need be. The seed decides whether each
 * unsynced write was kept, lost or torn at 512-byte sectors, and whether each unsynced length and
 * directory entry was kept. Rules end, locks are freed, and files left open give -EIO. */
void sim_disk_restart(struct sim_disk *disk, uint64_t seed);

/* Likewise, as if only the process had died: nothing is lost, and nothing becomes durable. */
void sim_disk_resume(struct sim_disk *disk);

#endif
