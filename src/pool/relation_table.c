#include "pool/relation_table.h"

#include "base/error.h"
#include "pool/tag_table.h"
#include "storage/layout.h"

#include <pthread.h>
#include <stdlib.h>

/* liburcu before 0.15 does not tell ThreadSanitizer what it orders. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define HAPPENS_BEFORE(address) __tsan_release(address)
#define HAPPENS_AFTER(address)  __tsan_acquire(address)
#else
#define HAPPENS_BEFORE(address) (void)(address)
#define HAPPENS_AFTER(address)  (void)(address)
#endif

#define FIRST_BUCKETS 256
/* A grace period can sleep for milliseconds, so one serves many entries. */
#define RECLAIM_BATCH 1024

/* Without these, a child that opens its own pool could wait for a reader left in the parent. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent, urcu_bp_after_fork_child);
}

static void leave_read_section(struct relation_table *table)
{
    HAPPENS_BEFORE(table);
    urcu_bp_read_unlock();
}

static unsigned long hash_of(tide_relid id)
{
    return spread(make_tag(spread(make_tag(id.tablespace, id.database)), id.number));
}

static int has_id(struct cds_lfht_node *node, const void *id)
{
    struct relation_entry *entry = CONTAINER_OF(node, struct relation_entry, node);
    HAPPENS_AFTER(entry);
    return tp_relid_compare(&entry->id, id) == 0;
}

static void free_entries(struct relation_entry *entry)
{
    while (entry) {
        struct relation_entry *next = entry->next_retired;
        free(entry->allocation);
        entry = next;
    }
}

int tp_relation_table_init(struct relation_table *table)
{
    /* No automatic resizing, which would bring a worker thread. */
    table->buckets = FIRST_BUCKETS;
    table->hash = cds_lfht_new_flavor(FIRST_BUCKETS, FIRST_BUCKETS, 0, 0, &urcu_bp_flavor, NULL);
    return table->hash ? 0 : tide_fail(-ENOMEM, "out of memory for the relation table");
}

void tp_relation_table_destroy(struct relation_table *table)
{
    assert(table->count == 0);
    free_entries(table->retired);
    if (table->hash)
        cds_lfht_destroy(table->hash, NULL);
}

struct relation_entry *tp_relation_table_find(struct relation_table *table, tide_relid id)
{
    struct cds_lfht_iter found;
    urcu_bp_read_lock();
    cds_lfht_lookup(table->hash, hash_of(id), has_id, &id, &found);
    struct cds_lfht_node *node = cds_lfht_iter_get_node(&found);
    struct relation_entry *entry = node ? CONTAINER_OF(node, struct relation_entry, node) : NULL;
    RACE_POINT("relation lookup");
    uint32_t references = entry ? entry->references : 0;
    while (references &&
           !atomic_compare_exchange_weak(&entry->references, &references, references + 1))
        continue;
    leave_read_section(table);
    return references ? entry : NULL;
}

static void reclaim(struct relation_table *table)
{
    table->retired_count = 0;
    struct relation_entry *retired = atomic_exchange(&table->retired, NULL);
    urcu_bp_synchronize_rcu();
    HAPPENS_AFTER(table);
    free_entries(retired);
}

void tp_relation_table_add(struct relation_table *table, struct relation_entry *entry)
{
    if (table->retired_count >= RECLAIM_BATCH)
        reclaim(table);
    unsigned long buckets = table->buckets;
    if (++table->count > buckets &&
        atomic_compare_exchange_strong(&table->buckets, &buckets, buckets * 4))
        cds_lfht_resize(table->hash, buckets * 4);

    cds_lfht_node_init(&entry->node);
    unsigned long hash = hash_of(entry->id);
    HAPPENS_BEFORE(entry);
    urcu_bp_read_lock();
    cds_lfht_add(table->hash, hash, &entry->node);
    leave_read_section(table);
}

void tp_relation_table_remove(struct relation_table *table, struct relation_entry *entry)
{
    urcu_bp_read_lock();
    cds_lfht_del(table->hash, &entry->node);
    leave_read_section(table);
    table->count--;
}

void tp_relation_table_retire(struct relation_table *table, struct relation_entry *entry)
{
    entry->next_retired = table->retired;
    while (!atomic_compare_exchange_weak(&table->retired, &entry->next_retired, entry))
        continue;
    table->retired_count++;
}
