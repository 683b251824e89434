/* What the two maps share. */
#include "access/maps.h"

int tp_map_page_get(tide_rel *rel, tide_fork fork, uint32_t block, tide_buf *out)
{
    int error = tide_buf_get(rel, fork, block, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, out);
    if (error != -EBADMSG)
        return error;
    /* This gives zeros, or else the page that another thread has just mended. */
    error = tide_buf_get(rel, fork, block, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_OVERWRITE, out);
    if (!error)
        tide_buf_mark_dirty(out);
    return error;
}

int tp_maps_prepare_truncate(tide_rel *rel, uint32_t nblocks, unsigned flags, tide_tail tails[3])
{
    int count = 0;
    if (flags & TRUNCATE_HEAP)
        tails[count++] = (tide_tail){rel, TIDE_FORK_MAIN, nblocks};
    int added = flags & TRUNCATE_FSM ? tp_fsm_prepare_truncate(rel, nblocks, &tails[count]) : 0;
    if (added < 0)
        return added;
    count += added;
    added = flags & TRUNCATE_VM ? tp_vm_prepare_truncate(rel, nblocks, &tails[count]) : 0;
    return added < 0 ? added : count + added;
}
