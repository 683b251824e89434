/* A hold is a small file, pg_wal/standbys/NAME, that tells a store to keep its log from a position
 * on. The standby writes it, so it works between processes, and rsync can carry it back. */
#ifndef TIDEPOOL_STORE_HOLDS_H
#define TIDEPOOL_STORE_HOLDS_H

#include "wal/segments.h"

/* -EINVAL unless it is a name that a standby can have. */
int tp_check_standby_name(const char *name);

/* -EEXIST if there is one of that name. */
int tp_hold_refuse_existing(const struct wal_folder *folder, const char *name);
int tp_hold_write(const struct wal_folder *folder, const char *name, tide_lsn lsn);
int tp_hold_remove(const struct wal_folder *folder, const char *name);

/* Gives UINT64_MAX if there is no hold. One that makes no sense holds everything. */
int tp_oldest_hold(const struct wal_folder *folder, tide_lsn *lsn);

#endif
