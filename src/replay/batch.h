/* A stretch of the log, reduced to what it does to each relation and each page.
 *
 * A truncate or drop does not split a batch. It discards the queued changes to the pages that it
 * removes, so no change that is left can tell when the files were cut. All of a relation's file
 * operations therefore fold into one net effect, which comes before its pages. */
#ifndef TIDEPOOL_REPLAY_BATCH_H
#define TIDEPOOL_REPLAY_BATCH_H

#include "access/access.h"
#include "access/maps.h"
#include "base/wait.h"
#include "storage/layout.h"

#define NO_INDEX UINT32_MAX

/* A kind of record as one number: the manager, then the high bits of info. */
typedef uint16_t record_kind;
#define RECORD_KIND_COUNT 4096

/* Actions of replay's own, beside those of src/access. */
enum {
    ACTION_TRIM_VM = 250, /* Clears the bits of the heap's blocks from operands[0] on. */
    ACTION_EMBEDDER,      /* `main` is a whole logged record, and operands[0] a block's index. */
};

struct queued_change {
    struct page_change change;
    uint32_t record_span; /* From the record's start to change.lsn. */
    record_kind kind;
    /* The bytes that the change points at follow. */
};

/* In this order: the drop, the cuts, then new forks and their growth. */
struct net_effect {
    bool is_dropped;
    uint8_t made_forks;               /* A bit for each. */
    uint32_t cut_at[TIDE_FORK_COUNT]; /* NO_BLOCK if it is not cut. */
    uint32_t least_blocks[TIDE_FORK_COUNT];
    uint32_t fsm_forgets_from; /* The heap block from which the free space map is cut. */
};

struct batch_relation {
    tide_relid id;
    struct net_effect effect;
    record_kind kind; /* Of the last record that acts on its files. */
    uint32_t page_count;
    uint32_t newest_page;                 /* Heads the list of its pages that are not discarded. */
    uint32_t page_limit[TIDE_FORK_COUNT]; /* No page in that list is at or past these blocks. */
    struct listed_files listed;           /* As they were before the batch. */

    struct lock lock; /* Guards the rest. */
    bool is_prepared;
    tide_rel *rel; /* NULL if it has no files. */
};

struct batch_page {
    uint32_t relation;
    uint32_t block;
    uint8_t fork;
    bool is_read; /* Its first change needs what it held. */
    bool is_discarded;
    uint32_t older_page; /* In the relation's list. */
    uint32_t change_count;
    uint32_t first_change; /* In `sorted`, once the batch is sealed. */
};

/* Finds a page, or under the fork TIDE_FORK_COUNT a relation. */
struct batch_slot {
    tide_page_id id;
    uint32_t index_plus_one; /* 0: empty. */
};

/* Where a change lies in the arena, in units of 8 bytes. */
typedef uint32_t change_place;

struct change_entry {
    uint32_t page;
    change_place place;
};

/* Finding a page costs two cache misses, which overlap if several are found together. */
#define MAX_UNFILED_CHANGES 32

struct unfiled_change {
    tide_page_id id;
    bool needs_old_page;
    change_place place;
};

struct page_order {
    uint64_t key;
    uint32_t page;
};

struct batch {
    size_t budget_bytes, most_budget_bytes;
    size_t charged_bytes; /* The arena in use, and what the arrays below need for it. */
    uint8_t *arena;
    size_t arena_bytes;

    struct batch_relation *relations;
    size_t relation_count, relation_capacity;
    struct batch_page *pages;
    size_t page_count, page_capacity;
    struct batch_slot *slots; /* Open-addressed, and at most half full. */
    size_t slot_count, slots_used;
    struct change_entry *entries; /* In log order. */
    size_t entry_count;
    struct unfiled_change unfiled[MAX_UNFILED_CHANGES]; /* The newest, with no entries yet. */
    size_t unfiled_count;
    size_t change_count; /* With those that were discarded and have no entry. */

    /* Sealing lists the pages that are left in file order, and their changes in that order. */
    struct page_order *order;
    size_t order_count, order_capacity;
    change_place *sorted;
    size_t sorted_count;
};

/* A batch that is all zeros is ready for this. Memory is touched only as the batch fills. */
int tp_batch_open(struct batch *batch, size_t budget_bytes, size_t most_budget_bytes);
void tp_batch_close(struct batch *batch);
/* Raises the budget too, if the changes were spread thinly over their pages. */
void tp_batch_clear(struct batch *batch);

/* While this is false, the batch has room for any one record's changes. */
static inline bool batch_is_full(const struct batch *batch)
{
    return batch->charged_bytes >= batch->budget_bytes;
}

/* The most that tp_batch_keep() takes. */
#define BATCH_KEEP_BYTES (1U << 20)

/* Copies bytes into the batch, aligned to 8. */
const uint8_t *tp_batch_keep(struct batch *batch, const void *bytes, size_t count);

/* Queues a record's changes, with copies of their bytes. */
int tp_batch_add(struct batch *batch, const tide_wal_record *record, record_kind kind,
                 const struct page_change *changes, const tide_relid *ids, size_t count);

/* Each of these folds a file operation into a relation's net effect. */
int tp_batch_extend(struct batch *batch, record_kind kind, const tide_page_id *size);
int tp_batch_cut(struct batch *batch, record_kind kind, const tide_page_id *size);
int tp_batch_cut_fsm(struct batch *batch, record_kind kind, tide_relid id, uint32_t heap_blocks);
int tp_batch_drop(struct batch *batch, record_kind kind, tide_relid id);

/* NULL if the batch does nothing to it. */
struct batch_relation *tp_batch_relation(const struct batch *batch, tide_relid id);

int tp_batch_seal(struct batch *batch);

/* Any place up to this far past the end of `sorted` may be read, and prefetched. */
#define BATCH_LOOKAHEAD 16

static inline const struct queued_change *batch_change(const struct batch *batch, size_t index)
{
    return (const struct queued_change *)(batch->arena + (size_t)batch->sorted[index] * 8);
}

#endif
