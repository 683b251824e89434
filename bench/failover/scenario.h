/* One failover. A primary fills its relations, and its standby catches up and pauses. The primary
 * empties them all and is killed. The time is from the order to promote to the first commit. */
#ifndef TIDEPOOL_BENCH_FAILOVER_SCENARIO_H
#define TIDEPOOL_BENCH_FAILOVER_SCENARIO_H

#include "bench/harness/bench.h"

/* Six 64-bit integers, of which a heap page takes this many. */
#define ROW_WORDS     6
#define ROWS_PER_PAGE 107

struct scenario {
    bool is_truncate; /* Otherwise the rows are deleted and the relations vacuumed. */
    bool is_kept;     /* Close the new primary cleanly, for the user to look at. */
    uint32_t relations;
    uint32_t pages;      /* Of rows, in each relation. */
    uint32_t blocks;     /* If more than `pages`, blank blocks make up the size. Tidepool only. */
    uint64_t pool_bytes; /* The standby's. */
};

struct takeover {
    double ms;
    uint64_t frames_visited;
};

option_parser parse_relation_count; /* uint64_t */

/* Why this machine cannot run it, or NULL. `peer` is NULL for Tidepool. */
const char *scenario_shortage(const struct scenario *scenario, const struct postgres *peer);

/* Each then checks what the new primary holds, and dies if that is wrong. */
struct takeover fail_over(const struct scenario *scenario, tide_drop_path path);
double fail_over_postgres(const struct scenario *scenario, const struct postgres *peer);

/* Moves primary/ and standby/ of Tidepool's last failover into a folder. */
void keep_last_failover(const char *dir);

/* PostgreSQL's work as a psql script, with a checkpoint at which replay is to start. */
const char *scenario_as_script(const struct scenario *scenario);

#endif
