/* Vacuum's callback for an index in PostgreSQL's B-tree format. It reads the blocks in file order,
 * and asks about all of a leaf's TIDs at once. */
#include "access/btree_format.h"
#include "base/error.h"
#include "table/edit.h"

#include <string.h>
#include <tidepool/table.h>

#define MAX_LEAF_TIDS (TIDE_PAGE_BYTES / sizeof(struct stored_tid))
#define POLL_BLOCKS   64U

struct leaf {
    unsigned first_slot, entry_count;
    size_t tid_count;
    uint16_t entry_sizes[TIDE_PAGE_MAX_SLOTS]; /* In TIDs. */
    uint32_t blocks[MAX_LEAF_TIDS];
    uint16_t offsets[MAX_LEAF_TIDS];
    bool is_dead[MAX_LEAF_TIDS];
};

static int read_leaf(const void *page, struct leaf *leaf)
{
    unsigned first_slot = btree_first_data_slot(page);
    unsigned slot_count = tide_page_slot_count(page);
    size_t count = 0;
    for (unsigned slot = first_slot; slot <= slot_count; slot++) {
        struct leaf_entry entry;
        if (UNLIKELY(!leaf_entry_read(page, *tide_page_lp(page, slot), &entry) ||
                     count + entry.tid_count > MAX_LEAF_TIDS))
            return tide_fail(-EBADMSG, "slot %u has no sound index tuple", slot);
        leaf->entry_sizes[slot - first_slot] = (uint16_t)entry.tid_count;
        for (unsigned i = 0; i < entry.tid_count; i++, count++) {
            leaf->blocks[count] = stored_tid_block(entry.tids[i]);
            leaf->offsets[count] = entry.tids[i].slot;
        }
    }
    leaf->first_slot = first_slot;
    leaf->entry_count = slot_count + 1 - MIN(first_slot, slot_count + 1);
    leaf->tid_count = count;
    return 0;
}

/* Writes the record's block data, and returns its length in words. */
static size_t describe_removal(const struct leaf *leaf, struct btree_removal_record *record,
                               uint16_t *data)
{
    uint16_t shrunk[MAX_LEAF_TIDS];
    uint16_t positions[2 * MAX_LEAF_TIDS];
    size_t deleted_count = 0, shrunk_count = 0, position_count = 0;
    const bool *is_dead = leaf->is_dead;
    for (unsigned i = 0; i < leaf->entry_count; is_dead += leaf->entry_sizes[i++]) {
        unsigned size = leaf->entry_sizes[i];
        data[deleted_count] = (uint16_t)(leaf->first_slot + i);
        if (LIKELY(size == 1)) {
            deleted_count += *is_dead;
            continue;
        }
        uint16_t *lost = &positions[position_count + 1];
        unsigned lost_count = 0;
        for (unsigned position = 0; position < size; position++) {
            lost[lost_count] = (uint16_t)position;
            lost_count += is_dead[position];
        }
        if (lost_count == size) {
            deleted_count++;
        } else if (lost_count > 0) {
            shrunk[shrunk_count++] = (uint16_t)(leaf->first_slot + i);
            positions[position_count] = (uint16_t)lost_count;
            position_count += 1 + lost_count;
        }
    }
    memcpy(data + deleted_count, shrunk, shrunk_count * sizeof *data);
    memcpy(data + deleted_count + shrunk_count, positions, position_count * sizeof *data);
    *record = (struct btree_removal_record){(uint16_t)deleted_count, (uint16_t)shrunk_count};
    return deleted_count + shrunk_count + position_count;
}

static int clean_page(const struct relation *index, tide_buf *buf, const tide_tids *dead,
                      uint64_t *removed)
{
    if (tide_page_is_new(buf->page))
        return 0;
    const struct btree_special *special = tide_page_special(buf->page, sizeof *special);
    if (!special)
        return tp_fail_at(tide_fail(-EBADMSG, "it is not a B-tree page"), index, buf->block);
    if ((special->flags & (BTREE_LEAF | BTREE_DELETED | BTREE_HALF_DEAD)) != BTREE_LEAF)
        return 0;

    struct leaf leaf;
    if (read_leaf(buf->page, &leaf) != 0)
        return tp_fail_at(-EBADMSG, index, buf->block);
    size_t dead_count =
        tide_tids_contains_many(dead, leaf.blocks, leaf.offsets, leaf.tid_count, leaf.is_dead);
    if (dead_count == 0)
        return 0;

    struct btree_removal_record record;
    uint16_t data[2 * MAX_LEAF_TIDS];
    size_t words = describe_removal(&leaf, &record, data);
    struct edit edit;
    edit_start(&edit, index, TIDE_WAL_BTREE, BTREE_VACUUM, NO_XID, &record, sizeof record);
    (void)edit_add(&edit, 0, TIDE_FORK_MAIN, buf, data, words * sizeof *data);
    int error = tp_edit_finish(&edit);
    *removed += error ? 0 : dead_count;
    return error;
}

static int check_metapage(const struct relation *index, const void *page)
{
    const struct btree_meta *meta = (const void *)(tide_page_head(page) + 1);
    if (tide_page_special(page, sizeof(struct btree_special)) && meta->magic == BTREE_MAGIC)
        return 0;
    return tp_fail_at(tide_fail(-EBADMSG, "it is not a B-tree's metapage"), index,
                      BTREE_META_BLOCK);
}

int tide_pg_btree_remove(void *context, const tide_tids *dead, tide_vacuum_run *run)
{
    tide_pg_btree *btree = context;
    struct relation index = {btree->rel, tide_rel_id(btree->rel), btree->store, NULL};
    uint32_t nblocks = 0;
    int error = tide_rel_nblocks(index.rel, TIDE_FORK_MAIN, &nblocks);
    for (uint32_t block = 0; !error && block < nblocks; block++) {
        tide_buf buf;
        error = (block % POLL_BLOCKS == 0 ? tide_vacuum_poll(run) : 0)
                    ?: tide_buf_get(index.rel, TIDE_FORK_MAIN, block, TIDE_LATCH_EXCLUSIVE, &buf);
        if (error)
            break;
        error = block == BTREE_META_BLOCK ? check_metapage(&index, buf.page)
                                          : clean_page(&index, &buf, dead, &btree->tids_removed);
        tide_buf_release(&buf);
    }
    return error;
}
