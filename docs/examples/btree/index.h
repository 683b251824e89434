/* The B+tree as an index of a table in the same store. An entry's key is the row's key followed by
 * its TID, so that many rows, and many versions of one, can have the same key. */
#ifndef BTREE_INDEX_H
#define BTREE_INDEX_H

#include "btree.h"

#include <tidepool/table.h>

#define INDEX_TID_BYTES     6
#define INDEX_MAX_KEY_BYTES (BTREE_MAX_KEY_BYTES - INDEX_TID_BYTES)

/* Call this before the row's transaction ends. Its commit makes the entry durable. */
int index_add(struct btree *tree, struct bytes key, tide_tid tid);

/* Visits each TID filed under the key. tide_row_fetch() says which of them a transaction sees.
 * A negative result ends the walk, and is returned from it. */
int index_find(struct btree *tree, struct bytes key, int (*visit)(void *argument, tide_tid tid),
               void *argument);

/* For tide_vacuum_options.indexes. */
tide_index index_for_vacuum(struct btree *tree);

#endif
