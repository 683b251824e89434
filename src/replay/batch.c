#include "replay/batch.h"

#include "base/memory.h"

#include <string.h>

#define FIRST_SLOT_COUNT  1024
#define WRITE_AHEAD_BYTES 1024 /* How far ahead the arena is prefetched as it fills. */

/* With pages of this many times its own size, a batch spends most of its time fetching them. */
#define THIN_SPREAD 4

/* What one more item costs outside the arena, with room for its array to grow. */
#define CHANGE_CHARGE   (sizeof(struct change_entry) + sizeof(change_place))
#define SLOT_CHARGE     (4 * sizeof(struct batch_slot))
#define PAGE_CHARGE     (SLOT_CHARGE + 2 * (sizeof(struct batch_page) + sizeof(struct page_order)))
#define RELATION_CHARGE (SLOT_CHARGE + 2 * sizeof(struct batch_relation))

/* The most that one record can add to a batch that is not yet full. */
#define RECORD_SLACK_BYTES                                                                         \
    (BATCH_KEEP_BYTES + MAX_PAGE_CHANGES * (sizeof(struct queued_change) + 2 * ((size_t)1 << 16)))

static const struct net_effect no_effect = {
    .cut_at = {NO_BLOCK, NO_BLOCK, NO_BLOCK, NO_BLOCK},
    .fsm_forgets_from = NO_BLOCK,
};

static size_t most_changes(const struct batch *batch)
{
    return batch->most_budget_bytes / sizeof(struct queued_change) + MAX_PAGE_CHANGES +
           BATCH_LOOKAHEAD;
}

/* The arena, the entries and the sorted places share one mapping. */
static size_t mapped_bytes(const struct batch *batch)
{
    return batch->most_budget_bytes + RECORD_SLACK_BYTES + most_changes(batch) * CHANGE_CHARGE;
}

int tp_batch_open(struct batch *batch, size_t budget_bytes, size_t most_budget_bytes)
{
    batch->budget_bytes = budget_bytes;
    batch->most_budget_bytes = roundup(most_budget_bytes, (size_t)8);
    batch->arena = tp_map(mapped_bytes(batch));
    batch->slots = tp_allocate(FIRST_SLOT_COUNT, sizeof *batch->slots);
    if (!batch->arena || !batch->slots)
        return -ENOMEM;
    batch->slot_count = FIRST_SLOT_COUNT;
    batch->entries = (void *)(batch->arena + batch->most_budget_bytes + RECORD_SLACK_BYTES);
    batch->sorted = (void *)(batch->entries + most_changes(batch));
    return 0;
}

void tp_batch_close(struct batch *batch)
{
    tp_unmap(batch->arena, mapped_bytes(batch));
    free(batch->relations);
    free(batch->pages);
    free(batch->slots);
    free(batch->order);
}

void tp_batch_clear(struct batch *batch)
{
    if (batch->order_count * TIDE_PAGE_BYTES > THIN_SPREAD * batch->budget_bytes)
        batch->budget_bytes = MIN(2 * batch->budget_bytes, batch->most_budget_bytes);
    /* A standby's small batches should not pay for a large one that came before. */
    if (batch->slots_used < batch->slot_count / 16)
        batch->slot_count = MAX(batch->slot_count / 4, FIRST_SLOT_COUNT);
    memset(batch->slots, 0, batch->slot_count * sizeof *batch->slots);
    batch->charged_bytes = batch->arena_bytes = batch->slots_used = 0;
    batch->relation_count = batch->page_count = batch->entry_count = batch->change_count = 0;
    batch->unfiled_count = batch->order_count = batch->sorted_count = 0;
}

/* ---- Finding relations and pages ---- */

static ALWAYS_INLINE size_t first_slot(const struct batch *batch, tide_page_id id)
{
    uint64_t mixed = ((uint64_t)(id.rel.number + id.rel.database * 0x9E3779B1U) << 32 | id.block) +
                     ((uint64_t)id.fork << 29) + ((uint64_t)id.rel.tablespace << 44);
    return mixed * 0x9E3779B97F4A7C15 >> (__builtin_clzl(batch->slot_count) + 1);
}

/* The slot that holds `id`, or else the empty one where it belongs. */
static ALWAYS_INLINE struct batch_slot *find_slot(const struct batch *batch, tide_page_id id)
{
    for (size_t i = first_slot(batch, id);; i = (i + 1) & (batch->slot_count - 1)) {
        struct batch_slot *slot = &batch->slots[i];
        const tide_page_id *held = &slot->id;
        if (!slot->index_plus_one ||
            (held->block == id.block && held->rel.number == id.rel.number &&
             held->fork == id.fork && held->rel.database == id.rel.database &&
             held->rel.tablespace == id.rel.tablespace))
            return slot;
    }
}

static int grow_slots(struct batch *batch)
{
    struct batch_slot *old = batch->slots;
    size_t old_count = batch->slot_count;
    struct batch_slot *slots = tp_allocate(2 * old_count, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    batch->slots = slots;
    batch->slot_count = 2 * old_count;
    for (size_t i = 0; i < old_count; i++) {
        if (old[i].index_plus_one)
            *find_slot(batch, old[i].id) = old[i];
    }
    free(old);
    return 0;
}

static int set_slot(struct batch *batch, tide_page_id id, size_t index)
{
    struct batch_slot *slot = find_slot(batch, id);
    batch->slots_used += !slot->index_plus_one;
    *slot = (struct batch_slot){id, (uint32_t)index + 1};
    return batch->slots_used * 2 > batch->slot_count ? grow_slots(batch) : 0;
}

static tide_page_id relation_key(tide_relid id)
{
    return (tide_page_id){id, TIDE_FORK_COUNT, 0};
}

struct batch_relation *tp_batch_relation(const struct batch *batch, tide_relid id)
{
    uint32_t known = find_slot(batch, relation_key(id))->index_plus_one;
    return known ? &batch->relations[known - 1] : NULL;
}

/* Adds it if need be. NULL if memory is short. */
static struct batch_relation *find_relation(struct batch *batch, tide_relid id)
{
    struct batch_relation *known = tp_batch_relation(batch, id);
    if (known)
        return known;
    struct batch_relation *relations = tp_grow(batch->relations, &batch->relation_capacity,
                                               batch->relation_count + 1, sizeof *relations);
    if (!relations)
        return NULL;
    batch->relations = relations;
    batch->charged_bytes += RELATION_CHARGE;
    relations[batch->relation_count] =
        (struct batch_relation){.id = id, .effect = no_effect, .newest_page = NO_INDEX};
    if (set_slot(batch, relation_key(id), batch->relation_count) < 0)
        return NULL;
    return &relations[batch->relation_count++];
}

static NEVER_INLINE uint32_t add_page(struct batch *batch, tide_page_id id)
{
    struct batch_relation *relation = find_relation(batch, id.rel);
    if (!relation)
        return NO_INDEX;
    struct batch_page *pages =
        tp_grow(batch->pages, &batch->page_capacity, batch->page_count + 1, sizeof *pages);
    if (!pages)
        return NO_INDEX;
    batch->pages = pages;
    batch->charged_bytes += PAGE_CHARGE;
    uint32_t index = (uint32_t)batch->page_count++;
    pages[index] = (struct batch_page){
        .relation = (uint32_t)(relation - batch->relations),
        .block = id.block,
        .fork = (uint8_t)id.fork,
        .older_page = relation->newest_page,
    };
    relation->newest_page = index;
    relation->page_count++;
    relation->page_limit[id.fork] = MAX(relation->page_limit[id.fork], id.block + 1);
    return set_slot(batch, id, index) < 0 ? NO_INDEX : index;
}

/* Likewise. A page that comes back after being discarded is a new one. */
static ALWAYS_INLINE uint32_t find_page(struct batch *batch, tide_page_id id)
{
    uint32_t known = find_slot(batch, id)->index_plus_one;
    return LIKELY(known && !batch->pages[known - 1].is_discarded) ? known - 1 : add_page(batch, id);
}

/* ---- Changes ---- */

static ALWAYS_INLINE uint8_t *reserve(struct batch *batch, size_t bytes)
{
    uint8_t *start = batch->arena + batch->arena_bytes;
    batch->arena_bytes += roundup(bytes, (size_t)8);
    batch->charged_bytes += roundup(bytes, (size_t)8);
    return start;
}

const uint8_t *tp_batch_keep(struct batch *batch, const void *bytes, size_t count)
{
    assert(count <= BATCH_KEEP_BYTES);
    return memcpy(reserve(batch, count), bytes, count);
}

/* An empty part keeps its pointer, which ACTION_EMBEDDER relies on. */
static ALWAYS_INLINE const uint8_t *copy_part(uint8_t *to, const uint8_t *from, size_t bytes)
{
    return bytes ? memcpy(to, from, bytes) : from;
}

/* Gives each of the newest changes an entry, under its page. */
static NEVER_INLINE int file_changes(struct batch *batch)
{
    for (size_t i = 0; i < batch->unfiled_count; i++) {
        uint32_t known = batch->slots[first_slot(batch, batch->unfiled[i].id)].index_plus_one;
        /* The slot may be another page's, or even a relation's. */
        if (LIKELY(known && known <= batch->page_count))
            prefetch(&batch->pages[known - 1]);
    }
    const struct unfiled_change *change = batch->unfiled, *end = change + batch->unfiled_count;
    for (batch->unfiled_count = 0; change < end; change++) {
        uint32_t index = find_page(batch, change->id);
        if (UNLIKELY(index == NO_INDEX))
            return -ENOMEM;
        struct batch_page *page = &batch->pages[index];
        if (page->change_count++ == 0)
            page->is_read = change->needs_old_page;
        if (!change->needs_old_page) {
            uint32_t *least = &batch->relations[page->relation].effect.least_blocks[page->fork];
            *least = MAX(*least, page->block + 1);
        }
        batch->entries[batch->entry_count++] = (struct change_entry){index, change->place};
    }
    return 0;
}

int tp_batch_add(struct batch *batch, const tide_wal_record *record, record_kind kind,
                 const struct page_change *changes, const tide_relid *ids, size_t count)
{
    for (const struct page_change *change = changes; change < changes + count; change++) {
        if (UNLIKELY(batch->unfiled_count == MAX_UNFILED_CHANGES) && file_changes(batch) < 0)
            return -ENOMEM;
        tide_page_id id = {*ids++, change->fork, change->block};
        prefetch(&batch->slots[first_slot(batch, id)]);
        batch->unfiled[batch->unfiled_count++] = (struct unfiled_change){
            id, change->need != NEEDS_NOTHING, (change_place)(batch->arena_bytes / 8)};
        batch->charged_bytes += CHANGE_CHARGE;
        struct queued_change *queued =
            (void *)reserve(batch, sizeof *queued + change->main_bytes + change->data_bytes);
        uint8_t *bytes = (uint8_t *)(queued + 1);
        prefetch_range(bytes + WRITE_AHEAD_BYTES, 2 * CACHE_LINE);
        *queued = (struct queued_change){*change, (uint32_t)(record->end_lsn - record->lsn), kind};
        queued->change.main = copy_part(bytes, change->main, change->main_bytes);
        queued->change.data =
            copy_part(bytes + change->main_bytes, change->data, change->data_bytes);
    }
    batch->change_count += count;
    return 0;
}

/* ---- File operations ---- */

static struct batch_relation *act_on_files(struct batch *batch, record_kind kind, tide_relid id)
{
    struct batch_relation *relation = file_changes(batch) < 0 ? NULL : find_relation(batch, id);
    if (relation)
        relation->kind = kind;
    return relation;
}

/* A vacuum logs its maps' images just before it cuts them off, so this can free most of a batch. */
static void take_back_discarded_changes(struct batch *batch)
{
    for (; batch->entry_count > 0; batch->entry_count--) {
        struct change_entry last = batch->entries[batch->entry_count - 1];
        if (!batch->pages[last.page].is_discarded)
            break;
        size_t freed_bytes = batch->arena_bytes - (size_t)last.place * 8;
        batch->arena_bytes -= freed_bytes;
        batch->charged_bytes -= freed_bytes + CHANGE_CHARGE;
    }
}

static void discard_pages(struct batch *batch, struct batch_relation *relation, tide_fork fork,
                          uint32_t first_block)
{
    if (relation->page_limit[fork] <= first_block)
        return;
    relation->page_limit[fork] = first_block;
    for (uint32_t *link = &relation->newest_page; *link != NO_INDEX;) {
        struct batch_page *page = &batch->pages[*link];
        page->is_discarded = page->fork == fork && page->block >= first_block;
        if (page->is_discarded)
            *link = page->older_page;
        else
            link = &page->older_page;
    }
    take_back_discarded_changes(batch);
}

int tp_batch_extend(struct batch *batch, record_kind kind, const tide_page_id *size)
{
    struct batch_relation *relation = act_on_files(batch, kind, size->rel);
    if (!relation)
        return -ENOMEM;
    struct net_effect *effect = &relation->effect;
    effect->made_forks |= (uint8_t)(1U << size->fork);
    effect->least_blocks[size->fork] = MAX(effect->least_blocks[size->fork], size->block);
    return 0;
}

int tp_batch_cut(struct batch *batch, record_kind kind, const tide_page_id *size)
{
    struct batch_relation *relation = act_on_files(batch, kind, size->rel);
    if (!relation)
        return -ENOMEM;
    struct net_effect *effect = &relation->effect;
    effect->cut_at[size->fork] = MIN(effect->cut_at[size->fork], size->block);
    effect->least_blocks[size->fork] = MIN(effect->least_blocks[size->fork], size->block);
    discard_pages(batch, relation, size->fork, size->block);
    return 0;
}

int tp_batch_cut_fsm(struct batch *batch, record_kind kind, tide_relid id, uint32_t heap_blocks)
{
    struct batch_relation *relation = act_on_files(batch, kind, id);
    if (!relation)
        return -ENOMEM;
    struct net_effect *effect = &relation->effect;
    effect->fsm_forgets_from = MIN(effect->fsm_forgets_from, heap_blocks);
    /* Its queued images would bring the cut blocks back. It is only a hint, and can spare them. */
    effect->least_blocks[TIDE_FORK_FSM] = 0;
    discard_pages(batch, relation, TIDE_FORK_FSM, 0);
    return 0;
}

int tp_batch_drop(struct batch *batch, record_kind kind, tide_relid id)
{
    struct batch_relation *relation = act_on_files(batch, kind, id);
    if (!relation)
        return -ENOMEM;
    relation->effect = no_effect;
    relation->effect.is_dropped = true;
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++)
        discard_pages(batch, relation, fork, 0);
    return 0;
}

/* ---- Sealing ---- */

/* A radix sort that skips the bytes in which no keys differ. `spare` is as long as `items`. */
static void sort_pages(struct page_order *items, struct page_order *spare, size_t count)
{
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing |= items[i].key ^ items[0].key;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(differing >> shift & 0xFF))
            continue;
        uint32_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(items[i].key >> shift & 0xFF) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[items[i].key >> shift & 0xFF]++] = items[i];
        memcpy(items, spare, count * sizeof *items);
    }
}

int tp_batch_seal(struct batch *batch)
{
    if (file_changes(batch) < 0)
        return -ENOMEM;
    struct page_order *order =
        tp_grow(batch->order, &batch->order_capacity, 2 * batch->page_count, sizeof *order);
    if (!order)
        return -ENOMEM;
    batch->order = order;
    for (uint32_t i = 0; i < batch->page_count; i++) {
        const struct batch_page *page = &batch->pages[i];
        uint64_t file = (uint64_t)page->relation * TIDE_FORK_COUNT + page->fork;
        if (!page->is_discarded)
            order[batch->order_count++] = (struct page_order){file << 32 | page->block, i};
    }
    sort_pages(order, order + batch->order_count, batch->order_count);

    /* Each page's run is filled from its end, which leaves first_change at its start. */
    for (size_t i = 0; i < batch->order_count; i++) {
        struct batch_page *page = &batch->pages[order[i].page];
        batch->sorted_count += page->change_count;
        page->first_change = (uint32_t)batch->sorted_count;
    }
    for (size_t i = batch->entry_count; i-- > 0;) {
        struct batch_page *page = &batch->pages[batch->entries[i].page];
        if (!page->is_discarded)
            batch->sorted[--page->first_change] = batch->entries[i].place;
    }
    return 0;
}
