/* A standby: a copy of a store that replays its primary's log, ready to take over.
 *
 * One of its threads takes records from a folder of the primary's segments into the standby's own
 * log, and syncs them. Another replays that log. The folder is the primary's pg_wal, perhaps on a
 * shared file system, or a copy that rsync keeps. A commit that has reached the folder survives the
 * death of either process at any moment.
 *
 * Every call is thread-safe, except that closing or promoting a standby must be its last use. */
#ifndef TIDEPOOL_STANDBY_H
#define TIDEPOOL_STANDBY_H

#include <tidepool/store.h>

TIDE_BEGIN_API

typedef struct tide_standby tide_standby;

typedef struct {
    size_t size; /* Of this struct; TIDE_STANDBY_OPTIONS_INIT sets it. */
    /* For replay, and for the store that the standby will become. NULL means the defaults. */
    const tide_store_options *store;
    /* Names the file in the primary's pg_wal/standbys that makes it keep log for this standby:
     * up to 63 letters, digits, '-' or '_'. NULL: the name that it has, or else a random one. */
    const char *name;
    /* The kernel reports each write that this machine makes to the folder, but not those of other
     * machines. So a standby that has heard nothing for this long looks anyway. 0: never. */
    uint32_t recheck_interval_ms;
    bool starts_paused;

    /* May be NULL. Runs on a standby's thread when it has stopped on an error, perhaps before
     * tide_standby_open() returns. It must not call the standby. */
    void (*on_failure)(void *context, int code, const char *message);
    void *context;
} tide_standby_options;

/* clang-format off */
#define TIDE_STANDBY_OPTIONS_INIT                                                                  \
    {sizeof(tide_standby_options), NULL, NULL, 1000, false, NULL, NULL}
/* clang-format on */

/* Makes a base copy of a store, which may be running in this process or another, and has that store
 * keep its log for the copy. `dir` must be absent or empty (-ENOTEMPTY). NULL options mean the
 * defaults. Fails with -EEXIST if the primary has a standby of that name. */
int tide_standby_create(const char *primary_dir, const char *dir,
                        const tide_standby_options *options);

/* Lets a primary recycle the log that it keeps for a standby that is gone. `io` may be NULL. */
int tide_standby_forget(const char *primary_dir, const char *name, const tide_io *io);

/* Opens a base copy, a standby that was closed or crashed, or a stopped store, which becomes a
 * standby. It replays its own log, then follows `wal_dir` in the background. With a NULL `wal_dir`
 * it follows nothing, and can be promoted with what it has. Fails as tide_store_open() does. */
int tide_standby_open(const char *dir, const char *wal_dir, const tide_standby_options *options,
                      tide_standby **out);

/* Stops following, writes its pages out, and frees the standby even if that fails: its log has
 * all that it received. The primary goes on keeping log for it. NULL is allowed. */
int tide_standby_close(tide_standby *standby);

/* Pauses replay, and returns once no record is being applied. The log is still received. */
void tide_standby_pause(tide_standby *standby);
void tide_standby_resume(tide_standby *standby);

/* Takes all that the folder holds now into the standby's own log. This also serves to announce
 * new log where the kernel cannot, as with your own tide_io. Fails as the standby has failed. */
int tide_standby_receive(tide_standby *standby);

#define TIDE_WAIT_FOREVER UINT32_MAX

/* Sleeps until the log is replayed up to `lsn`; TIDE_LSN_ALL means all that the folder holds now.
 * Fails with -ETIMEDOUT, or as the standby has failed: -ENODATA for a gap in the folder's log,
 * -EBADMSG for damage, or -EXDEV for the log of another store or of another course of history. */
int tide_standby_wait(tide_standby *standby, tide_lsn lsn, uint32_t timeout_ms);

typedef struct {
    tide_lsn received_lsn; /* Durable in the standby's own log. */
    tide_lsn replayed_lsn;
    tide_lsn restart_lsn; /* Where replay would start after a crash. */
    /* From replayed_lsn to the furthest log seen in the folder, and how long the oldest of that has
     * waited. Both are 0 for a standby that has caught up. */
    uint64_t lag_bytes;
    uint64_t lag_ms;
    uint32_t timeline;
    bool is_paused;
    char name[64];
    tide_pool_stats pool;
    uint64_t spare_[4];
} tide_standby_status;

/* Fills in the status, then fails if the standby has stopped on an error. */
int tide_standby_get_status(tide_standby *standby, tide_standby_status *out);

/* Takes what is left in the folder, replays it even if paused, starts a new timeline, and gives the
 * open store. The standby is then gone. It writes no pages and visits no more frames than replay
 * does, so its time does not depend on the pool's size. Stop the old primary first.
 *
 * It fails rather than lose a commit that the folder is known to hold, and the standby can then
 * only be closed. To accept that loss, open it again with no `wal_dir`, and promote that. */
int tide_standby_promote(tide_standby *standby, tide_store **out);

TIDE_END_API

#endif
