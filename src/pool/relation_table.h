/* The table from ids to relations: liburcu's lock-free hash. No other file uses RCU. */
#ifndef TIDEPOOL_POOL_RELATION_TABLE_H
#define TIDEPOOL_POOL_RELATION_TABLE_H

#include <stdatomic.h>
#include <tidepool/pool.h>
#include <urcu/urcu-bp.h>

#include <urcu/rculfhash.h>

/* The part of a relation that a lookup may touch after the last reference has gone. */
struct relation_entry {
    struct cds_lfht_node node;
    tide_relid id;
    _Atomic uint32_t references; /* Handles, and one for the table. */
    struct relation_entry *next_retired;
    void *allocation; /* What to free. */
};

struct relation_table {
    struct cds_lfht *hash;
    _Atomic unsigned long buckets;
    _Atomic size_t count, retired_count;
    struct relation_entry *_Atomic retired;
};

int tp_relation_table_init(struct relation_table *table);

/* It must be empty. One of all zeros is allowed. */
void tp_relation_table_destroy(struct relation_table *table);

/* Returns the entry with one more reference, or NULL. */
struct relation_entry *tp_relation_table_find(struct relation_table *table, tide_relid id);

/* Its id must not be there. It may sleep, to grow the table or to free retired entries. */
void tp_relation_table_add(struct relation_table *table, struct relation_entry *entry);

void tp_relation_table_remove(struct relation_table *table, struct relation_entry *entry);

/* Frees a removed entry later, once no lookup can see it. Never waits. */
void tp_relation_table_retire(struct relation_table *table, struct relation_entry *entry);

#endif
