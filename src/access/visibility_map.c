/* The visibility map. A set bit is a promise about a heap page; a clear one says nothing. */
#include "access/actions.h"
#include "access/maps.h"

/* The first operand is the heap block. */
int tp_vm_set_bits(const struct page_change *change, void *page,
                   const struct apply_options *options UNUSED)
{
    const struct visible_record *record = (const void *)change->main;
    uint32_t heap_block = change->operands[0];
    unsigned bits = record->bits & VM_ALL_BITS;
    if (vm_block_of(heap_block) != change->block || !(bits & VM_ALL_VISIBLE))
        return tide_fail(-EBADMSG, "the record's bits do not suit this visibility map page");
    if (tide_page_is_new(page))
        (void)tide_page_init(page, 0);
    if (vm_bits(page, heap_block) == bits)
        return HAD_NO_EFFECT;
    *vm_byte(page, heap_block) |= (uint8_t)(bits << vm_shift(heap_block));
    return 0;
}

/* The operands are heap blocks, or NO_BLOCK. */
int tp_vm_clear_bits(const struct page_change *change, void *page,
                     const struct apply_options *options UNUSED)
{
    unsigned bits = change->flags & VM_ALL_BITS;
    int result = HAD_NO_EFFECT;
    for (size_t i = 0; i < LENGTH_OF(change->operands); i++) {
        uint32_t heap_block = change->operands[i];
        if (heap_block != NO_BLOCK && (vm_bits(page, heap_block) & bits)) {
            *vm_byte(page, heap_block) &= (uint8_t) ~(bits << vm_shift(heap_block));
            result = 0;
        }
    }
    return result;
}

static int forget_blocks_from(tide_rel *rel, uint32_t heap_block)
{
    tide_buf buf;
    int error = tp_map_page_get(rel, TIDE_FORK_VM, vm_block_of(heap_block), &buf);
    if (error)
        return error;
    if (tide_page_is_new(buf.page))
        (void)tide_page_init(buf.page, 0);
    uint8_t *first = vm_byte(buf.page, heap_block);
    *first &= (uint8_t)((1U << vm_shift(heap_block)) - 1);
    memset(first + 1, 0, (size_t)((uint8_t *)buf.page + TIDE_PAGE_BYTES - (first + 1)));
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);
    return 0;
}

int tp_vm_prepare_truncate(tide_rel *rel, uint32_t nblocks, tide_tail *tail)
{
    uint32_t map_blocks;
    int error = tide_rel_nblocks(rel, TIDE_FORK_VM, &map_blocks);
    uint32_t kept = vm_block_of(nblocks);
    if (!error && nblocks % VM_HEAP_BLOCKS_PER_PAGE != 0 && kept++ < map_blocks)
        error = forget_blocks_from(rel, nblocks);
    *tail = (tide_tail){rel, TIDE_FORK_VM, kept};
    return error ? error : kept < map_blocks;
}
