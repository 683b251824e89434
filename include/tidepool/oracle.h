/* Prune and vacuum on tables that PostgreSQL made, so that tests and benchmarks can have it as
 * their oracle and peer. This header is not installed, and its calls may change at any time.
 *
 * They write no log and keep page LSNs, so a crash damages the cluster. */
#ifndef TIDEPOOL_ORACLE_H
#define TIDEPOOL_ORACLE_H

#include <tidepool/table.h>

TIDE_BEGIN_API

/* A data directory is refused unless it holds a file of this name, to say that it is scratch. */
#define TIDE_ORACLE_MARKER "tidepool_scratch"

typedef struct tide_oracle tide_oracle;

/* Opens a pool of `frames` on a PostgreSQL 18 cluster, which must be cleanly shut down and have no
 * prepared transactions (-EINVAL). The horizon is its next transaction id. */
int tide_oracle_open(const char *dir, size_t frames, tide_oracle **out);

/* Writes the changed pages, without syncing; or with `should_discard`, does not. */
int tide_oracle_close(tide_oracle *oracle, bool should_discard);

tide_pool *tide_oracle_pool(tide_oracle *oracle);

/* As tide_vacuum(). `frozen_xid` is the table's relfrozenxid; the catalogs are not updated.
 * Name every index of the table. */
int tide_oracle_vacuum(tide_oracle *oracle, tide_rel *heap, uint32_t frozen_xid,
                       const tide_vacuum_options *options, tide_vacuum_stats *stats);

/* Prunes a page held with the cleanup latch: as a read would, or as a vacuum that freezes all it
 * can would. Returns the number of versions removed. */
int tide_oracle_prune(tide_oracle *oracle, tide_rel *heap, tide_buf *buf, bool should_freeze);

TIDE_END_API

#endif
