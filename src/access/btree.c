/* The actions that change a B-tree page's items. */
#include "access/actions.h"

/* ---- Posting lists ---- */

static inline bool read_entry(const void *page, unsigned slot, struct leaf_entry *out)
{
    return tide_page_has_slot(page, slot) && leaf_entry_read(page, *tide_page_lp(page, slot), out);
}

static inline size_t entry_bytes(unsigned key_bytes, size_t tid_count)
{
    return TIDE_PAGE_ALIGN(key_bytes + (tid_count > 1 ? tid_count * sizeof(struct stored_tid) : 0));
}

/* Writes the key of `source` for `tid_count` heap tuples, and returns where their TIDs go. */
static struct stored_tid *start_entry(struct index_tuple *tuple, const struct leaf_entry *source,
                                      size_t tid_count)
{
    size_t bytes = entry_bytes(source->key_bytes, tid_count);
    memset((char *)tuple + bytes - 8, 0, 8); /* The padding. */
    memcpy(tuple, source->tuple, source->key_bytes);
    tuple->info =
        (uint16_t)((tuple->info & ~(INDEX_BYTES_BITS | INDEX_TID_IS_REUSED)) | (int)bytes);
    if (tid_count == 1)
        return &tuple->tid;
    tuple->info |= INDEX_TID_IS_REUSED;
    tuple->tid = stored_tid_make(source->key_bytes, (unsigned)tid_count | POSTING_FLAG);
    return (struct stored_tid *)((char *)tuple + source->key_bytes);
}

static inline bool can_enter_list(const struct leaf_entry *list, unsigned position)
{
    return position > 0 && position < list->tid_count;
}

/* A TID that falls inside a list enters it. Returns the list's last TID, which that pushes out to
 * become the new item's instead. */
static struct stored_tid enter_list(const struct leaf_entry *list, unsigned position,
                                    struct stored_tid tid)
{
    struct stored_tid last = list->tids[list->tid_count - 1];
    memmove(&list->tids[position + 1], &list->tids[position],
            (list->tid_count - position - 1) * sizeof tid);
    list->tids[position] = tid;
    return last;
}

/* ---- Inserting ---- */

static inline int insert_item(const struct page_change *change, void *page,
                              const struct fields *item, struct index_tuple **out)
{
    unsigned slot = *(const loose_u16 *)change->main;
    if (UNLIKELY(item->is_overrun || fields_left(item) < sizeof **out))
        return fail_length();
    if (UNLIKELY(slot == TIDE_ANY_SLOT))
        return fail_slot(slot);
    tide_item room;
    int error = tide_page_reserve(page, slot, fields_left(item), 0, &room);
    if (LIKELY(!error))
        *out = memcpy(room.data, item->next, fields_left(item));
    return error;
}

int tp_btree_insert(const struct page_change *change, void *page,
                    const struct apply_options *options UNUSED)
{
    struct fields item = block_fields(change);
    struct index_tuple *tuple;
    return insert_item(change, page, &item, &tuple);
}

/* The block's data is a position in the list before the new slot, then the item. */
int tp_btree_insert_posting(const struct page_change *change, void *page,
                            const struct apply_options *options UNUSED)
{
    struct fields item = block_fields(change);
    unsigned position = TAKE(&item, uint16_t);
    unsigned list_slot = *(const loose_u16 *)change->main - 1U;
    struct leaf_entry list;
    if (!read_entry(page, list_slot, &list) || !can_enter_list(&list, position))
        return fail_slot(list_slot);
    struct index_tuple *tuple = NULL;
    int error = insert_item(change, page, &item, &tuple);
    if (tuple)
        tuple->tid = enter_list(&list, position, tuple->tid);
    return error;
}

/* ---- Rebuilding a page ---- */

/* A page that is filled in slot order, aside, and then replaces the original. */
struct draft {
    size_t lower, upper;
    _Alignas(CACHE_LINE) uint8_t page[TIDE_PAGE_BYTES];
};

static inline void draft_start(struct draft *draft)
{
    draft->lower = TIDE_PAGE_HEADER_BYTES;
    draft->upper = BTREE_SPECIAL_START;
}

/* NULL if it does not fit. */
static inline struct index_tuple *draft_reserve(struct draft *draft, size_t bytes)
{
    size_t room = TIDE_PAGE_ALIGN(bytes);
    if (UNLIKELY(draft->lower + sizeof(tide_lp) + room > draft->upper))
        return NULL;
    draft->upper -= room;
    *(tide_lp *)&draft->page[draft->lower] =
        tide_lp_make(TIDE_LP_NORMAL, (unsigned)draft->upper, bytes);
    draft->lower += sizeof(tide_lp);
    return (struct index_tuple *)&draft->page[draft->upper];
}

/* Index tuples are a few whole words, so a call would cost more than the copy. */
static inline struct index_tuple *draft_add(struct draft *draft, const void *item, size_t bytes)
{
    char *copy = item && bytes % 8 == 0 ? (char *)draft_reserve(draft, bytes) : NULL;
    if (LIKELY(copy && bytes <= 32)) {
        size_t second = bytes > 8 ? 8 : 0, third = bytes > 16 ? 16 : 0;
        memcpy(copy, item, 8);
        memcpy(copy + second, (const char *)item + second, 8);
        memcpy(copy + third, (const char *)item + third, 8);
        memcpy(copy + bytes - 8, (const char *)item + bytes - 8, 8);
    } else if (copy) {
        memcpy(copy, item, bytes);
    }
    return (struct index_tuple *)copy;
}

static inline bool draft_add_slot(struct draft *draft, const void *page, unsigned slot)
{
    size_t bytes;
    const void *item = tide_page_get(page, slot, &bytes);
    return draft_add(draft, item, bytes) != NULL;
}

/* The page keeps only its special area. */
static void draft_finish(const struct draft *draft, void *page)
{
    size_t start = TIDE_PAGE_HEADER_BYTES;
    memcpy((char *)page + start, &draft->page[start], draft->lower - start);
    memset((char *)page + draft->lower, 0, draft->upper - draft->lower);
    memcpy((char *)page + draft->upper, &draft->page[draft->upper],
           BTREE_SPECIAL_START - draft->upper);
    tide_page_header *header = tide_page_head(page);
    header->flags = 0;
    header->lower = (uint16_t)draft->lower;
    header->upper = (uint16_t)draft->upper;
    header->prune_xid = NO_XID;
}

/* ---- Splitting ---- */

struct logged_item {
    const struct index_tuple *tuple;
    size_t bytes;
};

static struct logged_item take_item(struct fields *fields)
{
    struct logged_item item = {(const void *)fields->next, sizeof *item.tuple};
    if (fields_left(fields) >= item.bytes)
        item.bytes = MAX(item.bytes, TIDE_PAGE_ALIGN((size_t)item.tuple->info & INDEX_BYTES_BITS));
    (void)fields_skip(fields, item.bytes);
    return item;
}

/* Applies a posting-list split to the item that was added last. */
static bool draft_enter_list(struct draft *draft, unsigned position, struct stored_tid *tid)
{
    struct leaf_entry list;
    tide_lp lp = *(tide_lp *)&draft->page[draft->lower - sizeof lp];
    if (!leaf_entry_read(draft->page, lp, &list) || !can_enter_list(&list, position))
        return false;
    *tid = enter_list(&list, position, *tid);
    return true;
}

/* The first operand is the new right page. */
int tp_btree_split_left(const struct page_change *change, void *page,
                        const struct apply_options *options UNUSED)
{
    const struct btree_split_record *record = (const void *)change->main;
    bool gets_new_item = change_kind(change) == BTREE_SPLIT_LEFT;
    struct fields fields = block_fields(change);
    struct logged_item new_item = {0};
    if (gets_new_item || record->posting_position != 0)
        new_item = take_item(&fields);
    struct logged_item high_key = take_item(&fields);
    struct draft draft;
    draft_start(&draft);
    if (!fields_are_used_up(&fields) || !draft_add(&draft, high_key.tuple, high_key.bytes))
        return fail_length();

    struct stored_tid new_tid = new_item.tuple ? new_item.tuple->tid : (struct stored_tid){0};
    unsigned new_slot = gets_new_item ? record->new_slot : 0;
    unsigned list_slot = record->posting_position != 0 ? record->new_slot - 1U : 0;
    for (unsigned slot = btree_first_data_slot(page);; slot++) {
        if (slot == new_slot) {
            struct index_tuple *copy = draft_add(&draft, new_item.tuple, new_item.bytes);
            if (!copy)
                return fail_slot(slot);
            copy->tid = new_tid;
        }
        if (slot >= record->first_right_slot)
            break;
        if (!draft_add_slot(&draft, page, slot) ||
            (slot == list_slot && !draft_enter_list(&draft, record->posting_position, &new_tid)))
            return fail_slot(slot);
    }
    draft_finish(&draft, page);
    struct btree_special *special = btree_special(page);
    special->right = change->operands[0];
    special->flags = BTREE_INCOMPLETE_SPLIT | (record->level == 0 ? BTREE_LEAF : 0);
    special->vacuum_cycle = 0;
    return 0;
}

int tp_btree_fill(const struct page_change *change, void *page)
{
    size_t count = 0;
    struct fields fields = block_fields(change);
    for (; fields_left(&fields) > 0 && !fields.is_overrun; count++)
        (void)take_item(&fields);
    if (fields.is_overrun ||
        change->data_bytes + count * sizeof(tide_lp) > BTREE_SPECIAL_START - TIDE_PAGE_HEADER_BYTES)
        return fail_length();

    unsigned position = (unsigned)BTREE_SPECIAL_START - change->data_bytes;
    tide_page_head(page)->lower = (uint16_t)(TIDE_PAGE_HEADER_BYTES + count * sizeof(tide_lp));
    tide_page_head(page)->upper = (uint16_t)position;
    if (count > 0)
        memcpy((char *)page + position, change->data, change->data_bytes);
    fields = block_fields(change);
    for (unsigned slot = (unsigned)count; slot > 0; slot--) {
        size_t bytes = take_item(&fields).bytes;
        *tide_page_lp(page, slot) = tide_lp_make(TIDE_LP_NORMAL, position, bytes);
        position += (unsigned)bytes;
    }
    return 0;
}

/* ---- Merging equal keys ---- */

static bool draft_add_merged(struct draft *draft, const void *page, struct btree_merge merge)
{
    struct leaf_entry first, entry;
    if (merge.count < 2 || !read_entry(page, merge.first_slot, &first))
        return false;
    size_t tid_count = 0;
    for (unsigned i = 0; i < merge.count; i++) {
        if (!read_entry(page, merge.first_slot + i, &entry))
            return false;
        tid_count += entry.tid_count;
    }
    struct index_tuple *tuple = draft_reserve(draft, entry_bytes(first.key_bytes, tid_count));
    if (!tuple)
        return false;
    struct stored_tid *tids = start_entry(tuple, &first, tid_count);
    for (unsigned i = 0; i < merge.count && read_entry(page, merge.first_slot + i, &entry); i++) {
        if (entry.tid_count == 1)
            *tids = *entry.tids;
        else
            memcpy(tids, entry.tids, entry.tid_count * sizeof *tids);
        tids += entry.tid_count;
    }
    return true;
}

int tp_btree_deduplicate(const struct page_change *change, void *page,
                         const struct apply_options *options UNUSED)
{
    size_t merges_left = *(const loose_u16 *)change->main;
    const struct btree_merge *merge = (const void *)change->data;
    if (change->data_bytes != merges_left * sizeof *merge)
        return fail_length();

    struct draft draft;
    draft_start(&draft);
    for (unsigned slot = 1; slot <= tide_page_slot_count(page);) {
        if (merges_left > 0 && merge->first_slot == slot) {
            if (!draft_add_merged(&draft, page, *merge))
                return fail_slot(slot);
            slot += merge++->count;
            merges_left--;
        } else if (!draft_add_slot(&draft, page, slot++)) {
            return fail_slot(slot - 1);
        }
    }
    if (merges_left > 0)
        return fail_slot(merge->first_slot);
    draft_finish(&draft, page);
    btree_special(page)->flags &= (uint16_t)~BTREE_HAS_GARBAGE;
    return 0;
}

/* ---- Removing ---- */

/* Reads the positions that one list loses, and writes what is left of it to `tuple`, if given.
 * Returns its size, or 0 if the positions do not suit the list. */
static size_t shrink_list(const void *page, unsigned slot, struct fields *fields,
                          struct index_tuple *tuple)
{
    size_t lost_count = TAKE(fields, uint16_t);
    const loose_u16 *lost = (const void *)fields_skip(fields, lost_count * sizeof *lost);
    struct leaf_entry list;
    if (fields->is_overrun || !read_entry(page, slot, &list) || lost_count >= list.tid_count)
        return 0;
    size_t kept_count = list.tid_count - lost_count;
    for (size_t i = 0; i < lost_count; i++) {
        if (lost[i] >= list.tid_count || (i > 0 && lost[i] <= lost[i - 1]))
            return 0;
    }
    struct stored_tid *tids = tuple ? start_entry(tuple, &list, kept_count) : NULL;
    for (size_t position = 0, i = 0; tids && position < list.tid_count; position++) {
        if (i < lost_count && lost[i] == position)
            i++;
        else
            *tids++ = list.tids[position];
    }
    return entry_bytes(list.key_bytes, kept_count);
}

static int check_ascending(const void *page, const loose_u16 *slots, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (UNLIKELY(!tide_page_get(page, slots[i], NULL) || (i > 0 && slots[i] <= slots[i - 1])))
            return fail_slot(slots[i]);
    }
    return 0;
}

static int shrink_lists(void *page, const loose_u16 *slots, size_t count, struct fields positions)
{
    int error = check_ascending(page, slots, count);
    struct fields rehearsal = positions;
    for (size_t i = 0; !error && i < count; i++) {
        if (shrink_list(page, slots[i], &rehearsal, NULL) == 0)
            error = fail_slot(slots[i]);
    }
    if (!error && !fields_are_used_up(&rehearsal))
        error = fail_length();

    _Alignas(8) uint8_t tuple[TIDE_PAGE_BYTES];
    for (size_t i = 0; !error && i < count; i++) {
        size_t bytes = shrink_list(page, slots[i], &positions, (struct index_tuple *)tuple);
        error = bytes ? tide_page_overwrite(page, slots[i], tuple, bytes) : fail_slot(slots[i]);
    }
    return error;
}

int tp_btree_remove(const struct page_change *change, void *page,
                    const struct apply_options *options UNUSED)
{
    bool is_vacuum = change_kind(change) == BTREE_VACUUM;
    const struct btree_removal_record *record =
        (const void *)(change->main + (is_vacuum ? 0 : sizeof(uint32_t)));
    struct fields fields = block_fields(change);
    size_t deleted_count = record->deleted_count;
    const loose_u16 *deleted = (const void *)fields_skip(&fields, deleted_count * sizeof *deleted);
    const loose_u16 *shrunk =
        (const void *)fields_skip(&fields, record->shrunk_count * sizeof *shrunk);
    if (fields.is_overrun || deleted_count > TIDE_PAGE_MAX_SLOTS)
        return fail_length();

    /* With no list to shrink first, tide_page_delete() is check enough. */
    int error = record->shrunk_count > 0 ? check_ascending(page, deleted, deleted_count) : 0;
    if (!error)
        error = shrink_lists(page, shrunk, record->shrunk_count, fields);
    if (!error && deleted_count > 0) {
        uint16_t slots[TIDE_PAGE_MAX_SLOTS];
        memcpy(slots, deleted, deleted_count * sizeof *slots);
        error = tide_page_delete(page, slots, deleted_count);
    }
    if (error)
        return error;
    btree_special(page)->flags &= (uint16_t)~BTREE_HAS_GARBAGE;
    if (is_vacuum)
        btree_special(page)->vacuum_cycle = 0;
    return 0;
}
