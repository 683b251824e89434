/* Splits a record into the changes that it makes to each page. */
#include "access/actions.h"
#include "access/maps.h"
#include "wal/format.h"

#define ROLES   5 /* Block ids that the kinds below use. */
#define NO_PEER ROLES

/* What happens to the block with some id. Its operands are the numbers of the peers' blocks. */
struct role {
    uint8_t action;
    uint8_t flags;
    uint8_t peers[2];
};

struct kind {
    bool is_known;
    uint8_t main_bytes;   /* The fixed part. */
    uint8_t required_ids; /* A bit for each. */
    /* In a heap record that can clear visibility bits: those bits, and where its flags are. */
    uint8_t cleared_bits;
    uint8_t flags_offset;
    struct role roles[ROLES];
};

/* clang-format off */
#define DO(action)               {ACTION_##action, 0, {NO_PEER, NO_PEER}}
#define DO_NOTING(action, flags) {ACTION_##action, flags, {NO_PEER, NO_PEER}}
#define DO_WITH(action, peer)    {ACTION_##action, 0, {peer, NO_PEER}}

#define KIND(info)               [(info) >> 4]
#define CHANGES_NO_PAGE          {.is_known = true}
#define PLAIN(bytes, ids, ...)   {true, bytes, ids, 0, 0, {__VA_ARGS__}}
#define CLEARING(record, bits, flags, ...) \
    {true, sizeof(struct record), 0x1, bits, offsetof(struct record, flags), {__VA_ARGS__}}

#define UPDATE(space) CLEARING(update_record, VM_ALL_BITS, old.flags, \
    {ACTION_HEAP_UPDATE, space, {1, NO_PEER}}, DO_WITH(HEAP_UPDATE_OLD, 0), DO(VM_CLEAR), DO(VM_CLEAR))
#define PRUNE PLAIN(offsetof(struct prune_record, newest_xid), 0x1, DO(HEAP_PRUNE))
#define SPLIT PLAIN(sizeof(struct btree_split_record), 0x3, DO_WITH(BTREE_SPLIT_LEFT, 1), \
    {ACTION_BTREE_SPLIT_RIGHT, 0, {0, 2}}, DO_WITH(BTREE_LINK_LEFT, 1), DO(BTREE_FINISH_SPLIT))
#define UNLINK(ids) PLAIN(sizeof(struct btree_unlink_record), ids, DO(BTREE_DELETED), \
    DO_WITH(BTREE_LINK_RIGHT, 2), DO_WITH(BTREE_LINK_LEFT, 1), DO(BTREE_HALF_DEAD), DO(BTREE_META))

static const struct kind heap_kinds[8] = {
    KIND(HEAP_INSERT) = CLEARING(insert_record, VM_ALL_BITS, flags,
                                 DO_NOTING(HEAP_INSERT, CHANGE_TAKES_SPACE), DO(VM_CLEAR)),
    KIND(HEAP_DELETE) = CLEARING(xmax_record, VM_ALL_BITS, flags, DO(HEAP_DELETE), DO(VM_CLEAR)),
    KIND(HEAP_UPDATE) = UPDATE(CHANGE_TAKES_SPACE),
    KIND(HEAP_TRUNCATE) = CHANGES_NO_PAGE,
    KIND(HEAP_HOT_UPDATE) = UPDATE(0), /* Pruning will give the space back. */
    KIND(HEAP_CONFIRM) = PLAIN(sizeof(uint16_t), 0x1, DO(HEAP_CONFIRM)),
    KIND(HEAP_LOCK) = CLEARING(xmax_record, VM_ALL_FROZEN, flags, DO(HEAP_LOCK), DO(VM_CLEAR)),
    KIND(HEAP_INPLACE) = PLAIN(sizeof(uint16_t), 0x1, DO(HEAP_INPLACE)),
};

static const struct kind heap2_kinds[8] = {
    KIND(HEAP2_REWRITE) = CHANGES_NO_PAGE,
    KIND(HEAP2_PRUNE_ON_ACCESS) = PRUNE,
    KIND(HEAP2_PRUNE_VACUUM_SCAN) = PRUNE,
    KIND(HEAP2_PRUNE_VACUUM_CLEANUP) = PRUNE,
    KIND(HEAP2_VISIBLE) = PLAIN(sizeof(struct visible_record), 0x3,
                                DO_WITH(VM_SET, 1), DO_NOTING(HEAP_VISIBLE, CHANGE_FREES_SPACE)),
    KIND(HEAP2_MULTI_INSERT) = CLEARING(multi_insert_record, VM_ALL_BITS, flags,
                                        DO_NOTING(HEAP_MULTI_INSERT, CHANGE_TAKES_SPACE),
                                        DO(VM_CLEAR)),
    KIND(HEAP2_LOCK_UPDATED) = CLEARING(xmax_record, VM_ALL_FROZEN, flags,
                                        DO(HEAP_LOCK_UPDATED), DO(VM_CLEAR)),
    KIND(HEAP2_NEW_CID) = CHANGES_NO_PAGE,
};

static const struct kind btree_kinds[16] = {
    KIND(BTREE_INSERT_LEAF) = PLAIN(sizeof(uint16_t), 0x1, DO(BTREE_INSERT)),
    KIND(BTREE_INSERT_UPPER) = PLAIN(sizeof(uint16_t), 0x3,
                                     DO(BTREE_INSERT), DO(BTREE_FINISH_SPLIT)),
    KIND(BTREE_INSERT_META) = PLAIN(sizeof(uint16_t), 0x7,
                                    DO(BTREE_INSERT), DO(BTREE_FINISH_SPLIT), DO(BTREE_META)),
    KIND(BTREE_SPLIT_LEFT) = SPLIT,
    KIND(BTREE_SPLIT_RIGHT) = SPLIT,
    KIND(BTREE_INSERT_POSTING) = PLAIN(sizeof(uint16_t), 0x1, DO(BTREE_INSERT_POSTING)),
    KIND(BTREE_DEDUPLICATE) = PLAIN(sizeof(uint16_t), 0x1, DO(BTREE_DEDUPLICATE)),
    KIND(BTREE_DELETE) = PLAIN(sizeof(uint32_t) + sizeof(struct btree_removal_record), 0x1,
                               DO(BTREE_REMOVE)),
    KIND(BTREE_UNLINK) = UNLINK(0x05),
    KIND(BTREE_UNLINK_META) = UNLINK(0x15),
    KIND(BTREE_NEW_ROOT) = PLAIN(sizeof(struct btree_new_root_record), 0x5,
                                 DO(BTREE_ROOT), DO(BTREE_FINISH_SPLIT), DO(BTREE_META)),
    KIND(BTREE_MARK_HALF_DEAD) = PLAIN(sizeof(struct btree_half_dead_record), 0x3,
                                       DO(BTREE_HALF_DEAD), DO(BTREE_DROP_CHILD)),
    KIND(BTREE_VACUUM) = PLAIN(sizeof(struct btree_removal_record), 0x1, DO(BTREE_REMOVE)),
    KIND(BTREE_REUSE_PAGE) = CHANGES_NO_PAGE,
    KIND(BTREE_META_CLEANUP) = PLAIN(0, 0x1, DO(BTREE_META)),
};

static const struct kind sequence_kind = PLAIN(sizeof(tide_relid), 0x1, DO(SEQUENCE));
/* clang-format on */

#define ACTION_NEED(name, function, need, kind) [ACTION_##name] = (need),
static const uint8_t needs[] = {FOR_EACH_ACTION(ACTION_NEED)};

static inline struct page_change change_of_block(const tide_wal_record *record,
                                                 const tide_wal_block *block, unsigned action,
                                                 unsigned flags)
{
    struct page_change change = {
        .lsn = record->end_lsn,
        .main = record->data,
        .data = block->data,
        .block = block->page.block,
        .xid = record->xid,
        .main_bytes = (uint16_t)MIN(record->data_bytes, UINT16_MAX),
        .data_bytes = block->data_bytes,
        .action = (uint8_t)action,
        .flags = (uint8_t)(flags | (unsigned)record->info >> 4),
        .need = needs[action],
        .fork = (uint8_t)block->page.fork,
    };
    if (UNLIKELY(block->flags & TIDE_BLOCK_APPLY_IMAGE)) {
        change.data = block->image;
        change.data_bytes = block->image_bytes;
        change.operands[0] = block->hole_offset | (uint32_t)block->hole_bytes << 16;
        change.operands[1] = block->flags;
        change.action = ACTION_IMAGE;
        change.flags = (uint8_t)(flags & CHANGE_FREES_SPACE);
        change.need = NEEDS_NOTHING;
    }
    return change;
}

static int fail_blocks(void)
{
    return tide_fail(-EBADMSG, "the record's blocks do not suit its kind");
}

/* Adds a heap block to the change of its map page. Later 18.x releases name that page in the
 * record if the bits were set; earlier ones leave it implied. Returns the new count. */
static int clear_visibility(const struct kind *kind, const struct page_change *heap_change,
                            struct page_change *changes, tide_relid *ids, int count)
{
    uint32_t map_block = vm_block_of(heap_change->block);
    struct page_change *change = changes;
    while (change < changes + count && (change->fork != TIDE_FORK_VM || change->block != map_block))
        change++;
    if (change == changes + count) {
        *change = (struct page_change){
            .lsn = heap_change->lsn,
            .block = map_block,
            .operands = {NO_BLOCK, NO_BLOCK},
            .action = ACTION_VM_CLEAR,
            .flags = CHANGE_IS_IMPLIED,
            .need = NEEDS_MAP_PAGE,
            .fork = TIDE_FORK_VM,
        };
        ids[count++] = ids[0];
    }
    if (change->action == ACTION_VM_CLEAR) {
        change->operands[change->operands[0] != NO_BLOCK] = heap_change->block;
        change->flags = (uint8_t)((change->flags & ~CHANGE_KIND_BITS) | kind->cleared_bits);
    }
    return count;
}

static NEVER_INLINE int add_visibility_changes(const tide_wal_record *record,
                                               const struct kind *kind, struct page_change *changes,
                                               tide_relid *ids)
{
    unsigned flags = record->data[kind->flags_offset];
    bool is_update = kind->roles[0].action == ACTION_HEAP_UPDATE;
    bool has_old_page = is_update && tide_wal_find_block(record, 1);
    int count = record->block_count;
    if (flags & CLEARS_VISIBILITY)
        count = clear_visibility(kind, &changes[has_old_page], changes, ids, count);
    if (is_update && (flags & UPDATE_CLEARS_NEW_VISIBILITY))
        count = clear_visibility(kind, &changes[0], changes, ids, count);
    return count;
}

/* `first_flags` go to the change of block 0. */
static ALWAYS_INLINE int split_by_roles(const tide_wal_record *record, const struct kind *kind,
                                        unsigned first_flags, struct page_change *changes,
                                        tide_relid *ids)
{
    if (UNLIKELY(!kind->is_known))
        return tide_fail(-ENOTSUP, "the record's kind is unknown");
    if (UNLIKELY(record->data_bytes < kind->main_bytes))
        return fail_length();

    uint32_t numbers[ROLES + 1] = {NO_BLOCK, NO_BLOCK, NO_BLOCK, NO_BLOCK, NO_BLOCK, NO_BLOCK};
    unsigned missing_ids = kind->required_ids;
    for (unsigned i = 0; i < record->block_count; i++) {
        unsigned id = record->blocks[i].id;
        if (UNLIKELY(id >= ROLES || kind->roles[id].action == NO_ACTION))
            return fail_blocks();
        numbers[id] = record->blocks[i].page.block;
        missing_ids &= ~(1U << id);
    }
    if (UNLIKELY(missing_ids != 0))
        return fail_blocks();

    for (unsigned i = 0; i < record->block_count; i++) {
        const tide_wal_block *block = &record->blocks[i];
        const struct role *role = &kind->roles[block->id];
        struct page_change *change = &changes[i];
        *change = change_of_block(record, block, role->action, role->flags | (i ? 0 : first_flags));
        ids[i] = block->page.rel;
        if (UNLIKELY(change->action == ACTION_IMAGE))
            continue;
        change->operands[0] = numbers[role->peers[0]];
        change->operands[1] = numbers[role->peers[1]];
        if (change->flags & CHANGE_STARTS_AFRESH)
            change->need = NEEDS_NOTHING;
        bool will_init = block->flags & TIDE_BLOCK_WILL_INIT;
        if (UNLIKELY(will_init != (change->need == NEEDS_NOTHING)))
            return fail_blocks();
    }
    unsigned clearing = CLEARS_VISIBILITY | UPDATE_CLEARS_NEW_VISIBILITY;
    if (kind->cleared_bits != 0 && UNLIKELY(record->data[kind->flags_offset] & clearing))
        return add_visibility_changes(record, kind, changes, ids);
    return record->block_count;
}

/* Any number of blocks, each with an image or with `action`. With NO_ACTION, a block that has no
 * image is passed over. */
static int split_alike(const tide_wal_record *record, enum page_action action,
                       struct page_change *changes, tide_relid *ids)
{
    int count = 0;
    for (unsigned i = 0; i < record->block_count; i++) {
        const tide_wal_block *block = &record->blocks[i];
        bool will_init = block->flags & TIDE_BLOCK_WILL_INIT;
        changes[count] =
            change_of_block(record, block, action, will_init ? CHANGE_STARTS_AFRESH : 0);
        if (will_init)
            changes[count].need = NEEDS_NOTHING;
        ids[count] = block->page.rel;
        count += changes[count].action != NO_ACTION;
    }
    return count;
}

static int split_images(const tide_wal_record *record, struct page_change *changes, tide_relid *ids)
{
    if (record->info != XLOG_FPI && record->info != XLOG_FPI_FOR_HINT)
        return tide_fail(-ENOTSUP, "the record changes no page");
    int count = split_alike(record, NO_ACTION, changes, ids);
    /* A hint's record has no image when full-page writes are off. */
    return record->info == XLOG_FPI && count != record->block_count ? fail_blocks() : count;
}

static unsigned heap_flags(const tide_wal_record *record, const struct kind *kind)
{
    unsigned flags = record->info & HEAP_INIT_PAGE ? CHANGE_STARTS_AFRESH : 0;
    if (kind->roles[0].action == ACTION_HEAP_PRUNE && record->data_bytes >= kind->main_bytes &&
        (record->data[offsetof(struct prune_record, flags)] & PRUNE_CHANGES_SLOTS))
        flags |= CHANGE_FREES_SPACE;
    return flags;
}

int tp_record_split(const tide_wal_record *record, struct page_change *changes, tide_relid *ids)
{
    static const struct kind unknown_kind;
    const struct kind *kind = &unknown_kind;
    unsigned first_flags = 0;

    switch (record->manager) {
    case TIDE_WAL_HEAP:
    case TIDE_WAL_HEAP2:
        kind = record->manager == TIDE_WAL_HEAP ? heap_kinds : heap2_kinds;
        kind += (record->info & HEAP_KIND_BITS) >> 4;
        first_flags = heap_flags(record, kind);
        break;
    case TIDE_WAL_BTREE:
        kind = &btree_kinds[record->info >> 4];
        break;
    case TIDE_WAL_SEQUENCE:
        kind = record->info == 0 ? &sequence_kind : kind;
        break;
    case TIDE_WAL_GENERIC:
        return split_alike(record, ACTION_DELTA, changes, ids);
    case TIDE_WAL_XLOG:
        return split_images(record, changes, ids);
    default:
        break;
    }
    return split_by_roles(record, kind, first_flags, changes, ids);
}
