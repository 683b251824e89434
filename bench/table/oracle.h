/* Prune and vacuum on tables that PostgreSQL made, so that tests and benchmarks can have it as
 * their oracle and peer. These calls write no log and keep page LSNs, so a crash damages the
 * cluster. That is why they are not in the library. */
#ifndef TIDEPOOL_BENCH_TABLE_ORACLE_H
#define TIDEPOOL_BENCH_TABLE_ORACLE_H

#include <tidepool/table.h>

/* A data directory is refused unless it holds a file of this name, to say that it is scratch. */
#define ORACLE_MARKER "tidepool_scratch"

struct oracle;

/* Opens a pool of `frames` on a PostgreSQL 18 cluster, which must be cleanly shut down and have no
 * prepared transactions (-EINVAL). The horizon is its next transaction id. */
int oracle_open(const char *dir, size_t frames, struct oracle **out);

/* Writes the changed pages, without syncing; or with `should_discard`, does not. */
int oracle_close(struct oracle *oracle, bool should_discard);

tide_pool *oracle_pool(struct oracle *oracle);

/* As tide_vacuum(). `frozen_xid` is the table's relfrozenxid; the catalogs are not updated.
 * Name every index of the table. */
int oracle_vacuum(struct oracle *oracle, tide_rel *heap, uint32_t frozen_xid,
                  const tide_vacuum_options *options, tide_vacuum_stats *stats);

/* Prunes a page held with the cleanup latch: as a read would, or as a vacuum that freezes all it
 * can would. Returns the number of versions removed. */
int oracle_prune(struct oracle *oracle, tide_rel *heap, tide_buf *buf, bool should_freeze);

#endif
