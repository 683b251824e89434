/* The actions that change a B-tree's shape: its links, and pages that are written anew. */
#include "access/actions.h"
#include "access/maps.h"

static uint32_t link_to(uint32_t block)
{
    return block == NO_BLOCK ? BTREE_META_BLOCK : block;
}

static void start_page(void *page, uint32_t left, uint32_t right, uint32_t level, unsigned flags)
{
    (void)tide_page_init(page, sizeof(struct btree_special));
    *btree_special(page) = (struct btree_special){left, right, level, (uint16_t)flags, 0};
}

static unsigned leaf_flag(uint32_t level)
{
    return level == 0 ? BTREE_LEAF : 0;
}

/* The operands are the siblings. */
int tp_btree_split_right(const struct page_change *change, void *page,
                         const struct apply_options *options UNUSED)
{
    const struct btree_split_record *record = (const void *)change->main;
    start_page(page, change->operands[0], link_to(change->operands[1]), record->level,
               leaf_flag(record->level));
    return tp_btree_fill(change, page);
}

/* The parent has now learnt of this page's new right sibling. */
int tp_btree_finish_split(const struct page_change *change UNUSED, void *page,
                          const struct apply_options *options UNUSED)
{
    btree_special(page)->flags &= (uint16_t)~BTREE_INCOMPLETE_SPLIT;
    return 0;
}

/* In these two, the first operand is the new sibling. */
int tp_btree_link_left(const struct page_change *change, void *page,
                       const struct apply_options *options UNUSED)
{
    btree_special(page)->left = link_to(change->operands[0]);
    return 0;
}

int tp_btree_link_right(const struct page_change *change, void *page,
                        const struct apply_options *options UNUSED)
{
    btree_special(page)->right = link_to(change->operands[0]);
    return 0;
}

int tp_btree_write_root(const struct page_change *change, void *page,
                        const struct apply_options *options UNUSED)
{
    const struct btree_new_root_record *record = (const void *)change->main;
    start_page(page, BTREE_META_BLOCK, BTREE_META_BLOCK, record->level,
               BTREE_ROOT | leaf_flag(record->level));
    return record->level > 0 ? tp_btree_fill(change, page) : 0;
}

int tp_btree_write_meta(const struct page_change *change, void *page,
                        const struct apply_options *options UNUSED)
{
    const struct btree_meta_record *record = (const void *)change->data;
    if (change->data_bytes < sizeof *record)
        return fail_length();
    start_page(page, BTREE_META_BLOCK, BTREE_META_BLOCK, 0, BTREE_META);
    struct btree_meta *meta = (struct btree_meta *)(tide_page_head(page) + 1);
    meta->magic = BTREE_MAGIC;
    meta->roots = record->roots;
    meta->heap_tuples = -1.0;
    meta->can_deduplicate = record->can_deduplicate;
    tide_page_head(page)->lower += sizeof *meta;
    return 0;
}

/* ---- Deleting a page: first its parent forgets it, then its siblings do ---- */

static struct index_tuple *pivot(const void *page, unsigned slot)
{
    tide_lp lp = tide_page_has_slot(page, slot) ? *tide_page_lp(page, slot) : 0;
    return tide_page_lp_item(page, lp, sizeof(struct index_tuple));
}

/* The child's keys pass to its right sibling, so that sibling's own pivot goes. */
int tp_btree_drop_child(const struct page_change *change, void *page,
                        const struct apply_options *options UNUSED)
{
    const struct btree_half_dead_record *record = (const void *)change->main;
    uint16_t next_slot = (uint16_t)(record->parent_slot + 1);
    const struct index_tuple *next = pivot(page, next_slot);
    if (!next || !pivot(page, record->parent_slot))
        return fail_slot(next_slot);
    uint32_t sibling = stored_tid_block(next->tid);
    int error = tide_page_delete(page, &next_slot, 1);
    struct index_tuple *kept = pivot(page, record->parent_slot);
    if (!error && kept)
        kept->tid = stored_tid_make(sibling, kept->tid.slot);
    return error;
}

/* A half-dead leaf's high key names the highest page above it that is yet to be unlinked. */
static int write_half_dead(void *page, uint32_t left, uint32_t right, uint32_t top_parent)
{
    start_page(page, left, right, 0, BTREE_HALF_DEAD | BTREE_LEAF);
    struct index_tuple key = {stored_tid_make(top_parent, 0), sizeof key | INDEX_TID_IS_REUSED};
    return tide_page_add(page, BTREE_HIGH_KEY, &key, sizeof key, 0, NULL);
}

int tp_btree_write_half_dead(const struct page_change *change, void *page,
                             const struct apply_options *options UNUSED)
{
    if (change_kind(change) == BTREE_MARK_HALF_DEAD) {
        const struct btree_half_dead_record *record = (const void *)change->main;
        return write_half_dead(page, record->left, record->right, record->top_parent);
    }
    const struct btree_unlink_record *record = (const void *)change->main;
    return write_half_dead(page, record->leaf_left, record->leaf_right, record->top_parent);
}

/* All that a deleted page holds is the transaction after which it may be reused. */
int tp_btree_write_deleted(const struct page_change *change, void *page,
                           const struct apply_options *options UNUSED)
{
    const struct btree_unlink_record *record = (const void *)change->main;
    start_page(page, record->left, record->right, record->level,
               BTREE_DELETED | BTREE_HAS_FULL_XID | leaf_flag(record->level));
    *(uint64_t *)(tide_page_head(page) + 1) = record->safe_xid;
    tide_page_head(page)->lower += sizeof record->safe_xid;
    return 0;
}
