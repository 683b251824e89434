/* What the manual's excerpts of C take from the text around them. See docs_test.sh. */
#include "docs/examples/btree/index.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <tidepool/tidepool.h>

extern tide_store_options options;
extern tide_store *store;
extern tide_change *change;
extern tide_tables *tables;
extern tide_table *table;
extern tide_txn *txn;
extern tide_rel *rel;
extern tide_buf leaf;
extern tide_item item;
extern struct btree tree;
extern void *page;
extern uint32_t block, leaf_blocks[];
extern uint16_t offsets[], leaf_offsets[];
extern size_t bytes, count, leaf_count;
extern unsigned slot;
extern bool is_dead[];

void free_slots(uint32_t in_block, const uint16_t *slots, size_t slot_count);
