/* The actions that add heap tuples or change their headers. */
#include "access/actions.h"
#include "access/maps.h"

#define MOVED_PARTITION_SLOT 0xFFFD

/* ---- Adding tuples ---- */

/* Takes the slot and writes a header for `body_bytes` more, which the caller then fills in.
 * On failure it sets the last error and returns NULL. */
static inline struct tuple *place_tuple(const struct page_change *change, void *page, unsigned slot,
                                        struct tuple_shape shape, size_t body_bytes)
{
    tide_item item = {0};
    if (UNLIKELY(slot == TIDE_ANY_SLOT))
        (void)fail_slot(slot);
    else
        (void)tide_page_reserve(page, slot, sizeof(struct tuple) + body_bytes,
                                TIDE_ADD_REUSE | TIDE_ADD_HEAP, &item);
    if (UNLIKELY(!item.data))
        return NULL;
    struct tuple *tuple = item.data;
    tuple->xmin = change->xid;
    tuple->xmax = NO_XID;
    tuple->command = 0;
    tuple->next = stored_tid_make(change->block, slot);
    tuple->shape = shape;
    tuple->shape.flags &= (uint16_t)~TUPLE_COMBO_COMMAND;
    return tuple;
}

static inline int add_tuple(const struct page_change *change, void *page, unsigned slot,
                            const struct tuple_shape *shape, size_t body_bytes)
{
    struct tuple *tuple = place_tuple(change, page, slot, *shape, body_bytes);
    if (UNLIKELY(!tuple))
        return -EBADMSG;
    memcpy(tuple + 1, shape + 1, body_bytes);
    return 0;
}

static inline void clear_all_visible_if(void *page, unsigned flag)
{
    if (UNLIKELY(flag))
        tide_page_set_flag(page, TIDE_PAGE_ALL_VISIBLE, false);
}

int tp_heap_insert(const struct page_change *change, void *page,
                   const struct apply_options *options UNUSED)
{
    const struct insert_record *record = (const void *)change->main;
    if (UNLIKELY(change->data_bytes < sizeof(struct tuple_shape)))
        return fail_length();
    int error = add_tuple(change, page, record->slot, (const void *)change->data,
                          change->data_bytes - sizeof(struct tuple_shape));
    if (LIKELY(!error))
        clear_all_visible_if(page, record->flags & CLEARS_VISIBILITY);
    return error;
}

static inline const struct tuple_shape *take_listed_tuple(const struct page_change *change,
                                                          struct fields *fields, size_t *body_bytes)
{
    (void)fields_skip(fields, (change->data_bytes - fields_left(fields)) % 2);
    *body_bytes = TAKE(fields, uint16_t);
    return (const void *)fields_skip(fields, sizeof(struct tuple_shape) + *body_bytes);
}

/* Makes sure that no tuple can fail once the first is placed. Slots are given out in order. */
static int check_multi_insert(const struct page_change *change, const void *page,
                              const loose_u16 *slots, unsigned count)
{
    struct fields fields = block_fields(change);
    unsigned slot_count = tide_page_slot_count(page);
    unsigned previous = 0;
    size_t needed_bytes = 0;
    for (unsigned i = 0; i < count; i++) {
        size_t body_bytes;
        (void)take_listed_tuple(change, &fields, &body_bytes);
        unsigned slot = slots ? slots[i] : i + 1;
        bool is_new = slot == slot_count + 1;
        bool is_free = is_new || (tide_page_has_slot(page, slot) && *tide_page_lp(page, slot) == 0);
        if (!is_free || slot <= previous || slot > TIDE_HEAP_MAX_SLOTS)
            return fail_slot(slot);
        previous = slot;
        slot_count += is_new;
        needed_bytes +=
            TIDE_PAGE_ALIGN(sizeof(struct tuple) + body_bytes) + is_new * sizeof(tide_lp);
    }
    if (!fields_are_used_up(&fields))
        return fail_length();
    if (needed_bytes > tide_page_free_space(page, 0))
        return tide_fail(-EBADMSG, "the page has no room for the record's %u tuples", count);
    return 0;
}

int tp_heap_multi_insert(const struct page_change *change, void *page,
                         const struct apply_options *options UNUSED)
{
    const struct multi_insert_record *record = (const void *)change->main;
    const loose_u16 *slots = NULL;
    if (!(change->flags & CHANGE_STARTS_AFRESH)) {
        if (change->main_bytes < sizeof *record + record->count * sizeof *slots)
            return fail_length();
        slots = (const void *)(record + 1);
    }
    int error = check_multi_insert(change, page, slots, record->count);
    struct fields fields = block_fields(change);
    for (unsigned i = 0; !error && i < record->count; i++) {
        size_t body_bytes;
        const struct tuple_shape *shape = take_listed_tuple(change, &fields, &body_bytes);
        error = add_tuple(change, page, slots ? slots[i] : i + 1, shape, body_bytes);
    }
    if (error)
        return error;
    clear_all_visible_if(page, record->flags & CLEARS_VISIBILITY);
    if (record->flags & INSERT_SETS_ALL_FROZEN)
        tide_page_set_flag(page, TIDE_PAGE_ALL_VISIBLE, true);
    return 0;
}

/* ---- Deleting, updating and locking ---- */

static inline void set_xmax_meaning(struct tuple *tuple, unsigned meaning)
{
    unsigned flags = tuple->shape.flags & ~(unsigned)(TUPLE_XMAX_BITS | TUPLE_MOVED);
    flags |= meaning & XMAX_IS_MULTI ? TUPLE_XMAX_IS_MULTI : 0;
    flags |= meaning & XMAX_LOCK_ONLY ? TUPLE_XMAX_LOCK_ONLY : 0;
    flags |= meaning & XMAX_EXCLUSIVE ? TUPLE_XMAX_EXCLUSIVE : 0;
    flags |= meaning & XMAX_KEY_SHARE ? TUPLE_XMAX_KEY_SHARE : 0;
    tuple->shape.flags = (uint16_t)flags;
    tuple->shape.flags2 &= (uint16_t)~TUPLE2_KEYS_UPDATED;
    tuple->shape.flags2 |= meaning & XMAX_KEYS_UPDATED ? TUPLE2_KEYS_UPDATED : 0;
}

static inline void forget_command(struct tuple *tuple)
{
    tuple->command = 0;
    tuple->shape.flags &= (uint16_t)~TUPLE_COMBO_COMMAND;
}

static inline void link_tuple(struct tuple *tuple, struct stored_tid next, bool is_hot)
{
    tuple->next = next;
    tuple->shape.flags2 &= (uint16_t)~TUPLE2_HOT_UPDATED;
    tuple->shape.flags2 |= is_hot ? TUPLE2_HOT_UPDATED : 0;
}

/* What a delete and an update do to the old version, apart from its xmax and its link. */
static inline void retire_tuple(const struct page_change *change, void *page, struct tuple *tuple)
{
    const struct xmax_record *record = (const void *)change->main;
    set_xmax_meaning(tuple, record->meaning);
    forget_command(tuple);
    tide_page_head(page)->prune_xid = xid_older(tide_page_head(page)->prune_xid, change->xid);
    clear_all_visible_if(page, record->flags & CLEARS_VISIBILITY);
}

int tp_heap_delete(const struct page_change *change, void *page,
                   const struct apply_options *options UNUSED)
{
    const struct xmax_record *record = (const void *)change->main;
    struct tuple *tuple = heap_tuple(page, record->slot);
    if (UNLIKELY(!tuple))
        return fail_slot(record->slot);
    retire_tuple(change, page, tuple);
    if (record->flags & DELETE_KILLS_SPECULATIVE)
        tuple->xmin = NO_XID;
    else
        tuple->xmax = record->xmax;
    link_tuple(tuple,
               record->flags & DELETE_MOVES_PARTITION
                   ? stored_tid_make(NO_BLOCK, MOVED_PARTITION_SLOT)
                   : stored_tid_make(change->block, record->slot),
               false);
    return 0;
}

static inline void supersede_tuple(const struct page_change *change, void *page, struct tuple *old,
                                   uint32_t new_block)
{
    const struct update_record *record = (const void *)change->main;
    retire_tuple(change, page, old);
    old->xmax = record->old.xmax;
    link_tuple(old, stored_tid_make(new_block, record->new_slot),
               (change_kind(change) & HEAP_KIND_BITS) == HEAP_HOT_UPDATE);
}

/* The first operand is the new version's block. */
int tp_heap_update_old(const struct page_change *change, void *page,
                       const struct apply_options *options UNUSED)
{
    const struct update_record *record = (const void *)change->main;
    struct tuple *old = heap_tuple(page, record->old.slot);
    if (UNLIKELY(!old))
        return fail_slot(record->old.slot);
    supersede_tuple(change, page, old, change->operands[0]);
    return 0;
}

/* Most pieces of an update are a few bytes, for which a call costs more than the copy. */
static inline uint8_t *append_bytes(uint8_t *to, const uint8_t *from, size_t bytes)
{
    if (bytes > 8) {
        memmove(to, from, bytes);
    } else if (bytes >= 4) {
        memmove(to, from, 4);
        memmove(to + bytes - 4, from + bytes - 4, 4);
    } else if (bytes > 0) {
        to[0] = from[0];
        to[bytes / 2] = from[bytes / 2];
        to[bytes - 1] = from[bytes - 1];
    }
    return to + bytes;
}

/* The first operand is the old version's block, or NO_BLOCK if that is on this page too. */
int tp_heap_update(const struct page_change *change, void *page,
                   const struct apply_options *options UNUSED)
{
    const struct update_record *record = (const void *)change->main;
    struct fields fields = block_fields(change);
    size_t prefix = record->old.flags & UPDATE_KEEPS_PREFIX ? TAKE(&fields, uint16_t) : 0;
    size_t suffix = record->old.flags & UPDATE_KEEPS_SUFFIX ? TAKE(&fields, uint16_t) : 0;
    const struct tuple_shape *shape = (const void *)fields_skip(&fields, sizeof *shape);
    if (UNLIKELY(fields.is_overrun))
        return fail_length();
    size_t logged = fields_left(&fields);
    size_t bitmap = shape->data_offset - sizeof(struct tuple);
    if (UNLIKELY(bitmap > logged))
        return fail_length();

    struct tuple *old = NULL;
    const uint8_t *columns = fields.next;
    size_t column_bytes = 0;
    if (change->operands[0] == NO_BLOCK) {
        old = heap_tuple(page, record->old.slot);
        if (UNLIKELY(!old))
            return fail_slot(record->old.slot);
        size_t old_bytes = tide_lp_bytes(*tide_page_lp(page, record->old.slot));
        size_t skipped = MIN(old->shape.data_offset, old_bytes);
        columns = (const uint8_t *)old + skipped;
        column_bytes = old_bytes - skipped;
    }
    if (UNLIKELY(prefix > column_bytes || suffix > column_bytes))
        return fail_slot(record->old.slot);

    struct tuple *tuple =
        place_tuple(change, page, record->new_slot, *shape, prefix + logged + suffix);
    if (UNLIKELY(!tuple))
        return -EBADMSG;
    tuple->xmax = record->new_xmax;
    uint8_t *end = append_bytes((uint8_t *)(tuple + 1), fields.next, bitmap);
    end = append_bytes(end, columns, prefix);
    end = append_bytes(end, fields.next + bitmap, logged - bitmap);
    (void)append_bytes(end, columns + column_bytes - suffix, suffix);
    clear_all_visible_if(page, record->old.flags & UPDATE_CLEARS_NEW_VISIBILITY);
    if (old)
        supersede_tuple(change, page, old, change->block);
    return 0;
}

/* Locks a newer version of a row that is being locked. */
int tp_heap_lock_updated(const struct page_change *change, void *page,
                         const struct apply_options *options UNUSED)
{
    const struct xmax_record *record = (const void *)change->main;
    struct tuple *tuple = heap_tuple(page, record->slot);
    if (!tuple)
        return fail_slot(record->slot);
    set_xmax_meaning(tuple, record->meaning);
    tuple->xmax = record->xmax;
    return 0;
}

int tp_heap_lock(const struct page_change *change, void *page, const struct apply_options *options)
{
    int error = tp_heap_lock_updated(change, page, options);
    if (error)
        return error;
    const struct xmax_record *record = (const void *)change->main;
    struct tuple *tuple = heap_tuple(page, record->slot);
    if (!tuple) /* It overlapped its own line pointer. */
        return fail_slot(record->slot);
    forget_command(tuple);
    if (xmax_only_locks(tuple->shape.flags))
        link_tuple(tuple, stored_tid_make(change->block, record->slot), false);
    return 0;
}

/* ---- Smaller changes ---- */

/* Ends a speculative insertion, whose token stood in place of the link. */
int tp_heap_confirm(const struct page_change *change, void *page,
                    const struct apply_options *options UNUSED)
{
    unsigned slot = *(const loose_u16 *)change->main;
    struct tuple *tuple = heap_tuple(page, slot);
    if (!tuple)
        return fail_slot(slot);
    tuple->next = stored_tid_make(change->block, slot);
    return 0;
}

int tp_heap_overwrite(const struct page_change *change, void *page,
                      const struct apply_options *options UNUSED)
{
    unsigned slot = *(const loose_u16 *)change->main;
    struct tuple *tuple = heap_tuple(page, slot);
    if (!tuple || change->data_bytes == 0 ||
        tide_lp_bytes(*tide_page_lp(page, slot)) !=
            (unsigned)tuple->shape.data_offset + change->data_bytes)
        return fail_slot(slot);
    memcpy((char *)tuple + tuple->shape.data_offset, change->data, change->data_bytes);
    return 0;
}

int tp_heap_set_visible(const struct page_change *change UNUSED, void *page,
                        const struct apply_options *options UNUSED)
{
    tide_page_set_flag(page, TIDE_PAGE_ALL_VISIBLE, true);
    return 0;
}
