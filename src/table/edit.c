#include "table/edit.h"

#include "access/access.h"
#include "access/maps.h"
#include "base/error.h"
#include "store/log.h"

int tp_edit_log(struct edit *edit)
{
    tide_lsn lsn;
    if (edit->relation->store)
        return tp_store_log(edit->relation->store, &edit->record, edit->bufs, &lsn);
    for (unsigned i = 0; i < edit->record.block_count; i++)
        tide_buf_mark_dirty(edit->bufs[i]);
    return 0;
}

int tp_edit_finish(struct edit *edit)
{
    static const struct apply_options options;
    struct page_change changes[MAX_PAGE_CHANGES];
    tide_relid ids[MAX_PAGE_CHANGES];
    int result = tp_record_split(&edit->record, changes, ids);
    /* Any further changes are implied ones, for map bits that are already clear. */
    for (unsigned i = 0; result >= 0 && i < edit->record.block_count; i++)
        result = tp_change_apply(&changes[i], edit->bufs[i]->page, &options);
    if (result < 0)
        return tp_fail_at(result, edit->relation, edit->bufs[0]->block);
    return tp_edit_log(edit);
}

int tp_edit_finish_clearing(struct edit *edit, unsigned first_id,
                            const tide_buf *const heap_pages[2])
{
    uint32_t map_blocks[2];
    for (unsigned i = 0; i < 2; i++)
        map_blocks[i] = heap_pages[i] ? vm_block_of(heap_pages[i]->block) : NO_BLOCK;
    bool is_shared = map_blocks[0] == map_blocks[1];

    /* Map pages are latched after heap pages, and in ascending order. */
    tide_buf maps[2] = {0};
    unsigned lower = map_blocks[1] < map_blocks[0];
    int error = 0;
    for (unsigned step = 0; !error && step < 2U - is_shared; step++) {
        unsigned i = lower ^ step;
        if (heap_pages[i])
            error = tp_map_page_get(edit->relation->rel, TIDE_FORK_VM, map_blocks[i], &maps[i]);
    }
    for (unsigned i = 0; !error && i < 2; i++) {
        tide_buf *map = &maps[is_shared ? 0 : i];
        if (heap_pages[i] && vm_bits(map->page, heap_pages[i]->block) != 0 &&
            edit->bufs[edit->record.block_count - 1] != map)
            (void)edit_add(edit, first_id + i, TIDE_FORK_VM, map, NULL, 0);
    }
    if (!error)
        error = tp_edit_finish(edit);
    tide_buf_release(&maps[0]);
    tide_buf_release(&maps[1]);
    return error;
}

int tp_fail_at(int code, const struct relation *relation, uint32_t block)
{
    return tp_fail_within(code, "block %u of relation " RELID_FORMAT, block,
                          RELID_ARGS(relation->id));
}
