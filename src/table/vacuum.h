/* Vacuum's work on a table's pages, apart from where its horizon comes from and its result goes. */
#ifndef TIDEPOOL_TABLE_VACUUM_H
#define TIDEPOOL_TABLE_VACUUM_H

#include "table/tables.h"

/* Of `table`, this uses only the relation, frozen_xid, and what tp_space_truncate() does. On
 * success stats->frozen_xid is what the table's may become. */
int tp_vacuum(tide_table *table, uint32_t horizon, uint32_t max_xid_age,
              const tide_vacuum_options *options, tide_vacuum_stats *stats);

#endif
