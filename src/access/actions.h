/* The kinds of page change, and what the functions that make them share. */
#ifndef TIDEPOOL_ACCESS_ACTIONS_H
#define TIDEPOOL_ACCESS_ACTIONS_H

#include "access/access.h"
#include "access/btree_format.h"
#include "base/error.h"
#include "wal/record.h"

/* Where a page's special area must start for an action to suit it. */
#define ANY_PAGE   0
#define HEAP_PAGE  TIDE_PAGE_BYTES
#define BTREE_PAGE BTREE_SPECIAL_START

/* Each action's name, its function, what it needs, and its kind of page. */
#define FOR_EACH_ACTION(X)                                                                         \
    X(IMAGE, tp_restore_image, NEEDS_NOTHING, ANY_PAGE)                                            \
    X(SEQUENCE, tp_rewrite_sequence, NEEDS_NOTHING, ANY_PAGE)                                      \
    X(DELTA, tp_apply_delta, NEEDS_PAGE, ANY_PAGE)                                                 \
    X(VM_SET, tp_vm_set_bits, NEEDS_MAP_PAGE, ANY_PAGE)                                            \
    X(VM_CLEAR, tp_vm_clear_bits, NEEDS_MAP_PAGE, ANY_PAGE)                                        \
    X(HEAP_INSERT, tp_heap_insert, NEEDS_PAGE, HEAP_PAGE)                                          \
    X(HEAP_MULTI_INSERT, tp_heap_multi_insert, NEEDS_PAGE, HEAP_PAGE)                              \
    X(HEAP_DELETE, tp_heap_delete, NEEDS_PAGE, HEAP_PAGE)                                          \
    X(HEAP_UPDATE, tp_heap_update, NEEDS_PAGE, HEAP_PAGE)                                          \
    X(HEAP_UPDATE_OLD, tp_heap_update_old, NEEDS_PAGE, HEAP_PAGE)                                  \
    X(HEAP_CONFIRM, tp_heap_confirm, NEEDS_PAGE, HEAP_PAGE)                                        \
    X(HEAP_LOCK, tp_heap_lock, NEEDS_PAGE, HEAP_PAGE)                                              \
    X(HEAP_LOCK_UPDATED, tp_heap_lock_updated, NEEDS_PAGE, HEAP_PAGE)                              \
    X(HEAP_INPLACE, tp_heap_overwrite, NEEDS_PAGE, HEAP_PAGE)                                      \
    X(HEAP_PRUNE, tp_heap_prune, NEEDS_PAGE, HEAP_PAGE)                                            \
    X(HEAP_VISIBLE, tp_heap_set_visible, NEEDS_PAGE, HEAP_PAGE)                                    \
    X(BTREE_INSERT, tp_btree_insert, NEEDS_PAGE, BTREE_PAGE)                                       \
    X(BTREE_INSERT_POSTING, tp_btree_insert_posting, NEEDS_PAGE, BTREE_PAGE)                       \
    X(BTREE_DEDUPLICATE, tp_btree_deduplicate, NEEDS_PAGE, BTREE_PAGE)                             \
    X(BTREE_REMOVE, tp_btree_remove, NEEDS_PAGE, BTREE_PAGE)                                       \
    X(BTREE_SPLIT_LEFT, tp_btree_split_left, NEEDS_PAGE, BTREE_PAGE)                               \
    X(BTREE_SPLIT_RIGHT, tp_btree_split_right, NEEDS_NOTHING, ANY_PAGE)                            \
    X(BTREE_FINISH_SPLIT, tp_btree_finish_split, NEEDS_PAGE, BTREE_PAGE)                           \
    X(BTREE_LINK_LEFT, tp_btree_link_left, NEEDS_PAGE, BTREE_PAGE)                                 \
    X(BTREE_LINK_RIGHT, tp_btree_link_right, NEEDS_PAGE, BTREE_PAGE)                               \
    X(BTREE_DROP_CHILD, tp_btree_drop_child, NEEDS_PAGE, BTREE_PAGE)                               \
    X(BTREE_HALF_DEAD, tp_btree_write_half_dead, NEEDS_NOTHING, ANY_PAGE)                          \
    X(BTREE_DELETED, tp_btree_write_deleted, NEEDS_NOTHING, ANY_PAGE)                              \
    X(BTREE_ROOT, tp_btree_write_root, NEEDS_NOTHING, ANY_PAGE)                                    \
    X(BTREE_META, tp_btree_write_meta, NEEDS_NOTHING, ANY_PAGE)

#define ACTION_NAME(name, function, need, kind) ACTION_##name,
enum page_action {
    NO_ACTION,
    FOR_EACH_ACTION(ACTION_NAME)
};

/* An action may trust that the main data has its record's fixed part. It checks all else before
 * it changes a byte, and returns 0, HAD_NO_EFFECT or a negative errno. */
typedef int action_function(const struct page_change *change, void *page,
                            const struct apply_options *options);

#define HAD_NO_EFFECT 1

#define UNUSED __attribute__((unused))

#define ACTION_DECLARATION(name, function, need, kind) action_function function;
FOR_EACH_ACTION(ACTION_DECLARATION)

enum {
    /* The record's kind, for actions that serve several. A VM_CLEAR has its bits here instead. */
    CHANGE_KIND_BITS = 0x0F,
    CHANGE_STARTS_AFRESH = 0x10, /* The page is first emptied. */
    CHANGE_IS_IMPLIED = 0x20,    /* The record does not name the page, so LSNs play no part. */
    CHANGE_FREES_SPACE = 0x40,   /* Tell the free space map, even if the change is skipped. */
    CHANGE_TAKES_SPACE = 0x80,   /* Tell it if the change is made and leaves little. */
};

static inline unsigned change_kind(const struct page_change *change)
{
    return (change->flags & CHANGE_KIND_BITS) << 4;
}

/* Gives an empty B-tree page the items in the block's data, which lie as they will in the page. */
int tp_btree_fill(const struct page_change *change, void *page);

/* ---- Reading a record's bytes ---- */

typedef uint16_t __attribute__((aligned(1))) loose_u16;

static inline struct fields block_fields(const struct page_change *change)
{
    return (struct fields){change->data, change->data + change->data_bytes, false};
}

static inline bool fields_are_used_up(const struct fields *fields)
{
    return !fields->is_overrun && fields_left(fields) == 0;
}

static inline int fail_length(void)
{
    return tide_fail(-EBADMSG, "the record's length does not match its contents");
}

static inline int fail_slot(unsigned slot)
{
    return tide_fail(-EBADMSG, "slot %u does not hold what the record expects", slot);
}

#endif
