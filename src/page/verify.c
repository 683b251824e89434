/* Telling a sound page from a damaged one, and the pool's page format that does so. */
#include "page/layout.h"

#include <string.h>

#define KNOWN_FLAGS (TIDE_PAGE_HAS_FREE_SLOTS | TIDE_PAGE_FULL | TIDE_PAGE_ALL_VISIBLE)

int tp_page_fail_bounds(const void *page)
{
    const tide_page_header *header = tide_page_head(page);
    return tide_fail(-EBADMSG, "impossible page bounds: lower %u, upper %u, special %u",
                     header->lower, header->upper, header->special);
}

int tp_page_fail_no_slot(const void *page, unsigned slot)
{
    return tide_fail(-ERANGE, "no slot %u on a page of %u slots", slot, tide_page_slot_count(page));
}

int tp_page_fail_lp(const void *page, unsigned slot)
{
    static const char *const states[] = {"unused", "normal", "redirect", "dead"};
    tide_lp lp = *tide_page_lp(page, slot);
    return tide_fail(-EBADMSG, "impossible line pointer in slot %u: %s, position %u, %u bytes",
                     slot, states[tide_lp_get_state(lp)], tide_lp_position(lp), tide_lp_bytes(lp));
}

uint16_t tide_page_checksum(const void *page, uint32_t block)
{
    return (uint16_t)((DISPATCH(tp_page_hash)(page) ^ block) % UINT16_MAX + 1);
}

void tide_page_seal(void *page, uint32_t block)
{
    if (!tide_page_is_new(page))
        tide_page_head(page)->checksum = tide_page_checksum(page, block);
}

int tide_page_verify(const void *page, uint32_t block, unsigned flags)
{
    const tide_page_header *header = tide_page_head(page);
    if (tide_page_is_new(page)) {
        bool is_zeros = memcmp(page, (const char *)page + 1, TIDE_PAGE_BYTES - 1) == 0;
        return is_zeros ? 0 : tide_fail(-EBADMSG, "the page is marked as new but is not all zeros");
    }
    if (flags & TIDE_VERIFY_CHECKSUM) {
        uint16_t computed = tide_page_checksum(page, block);
        if (computed != header->checksum)
            return tide_fail(-EBADMSG, "wrong checksum: the page says %04X but sums to %04X",
                             header->checksum, computed);
    }
    if (!(flags & TIDE_VERIFY_ITEMS ? bounds_suit_items(header) : bounds_are_ordered(header)))
        return tp_page_fail_bounds(page);
    if (header->flags & ~KNOWN_FLAGS)
        return tide_fail(-EBADMSG, "unknown page flags %04X", header->flags);
    if (header->size_version != TIDE_PAGE_SIZE_VERSION)
        return tide_fail(-EBADMSG, "unknown page size and version %04X", header->size_version);
    return flags & TIDE_VERIFY_ITEMS ? DISPATCH(tp_page_check_items)(page) : 0;
}

static int verify_header(void *context, const void *page, const tide_page_id *id)
{
    (void)context;
    return tide_page_verify(page, id->block, 0);
}

static int verify_checksum(void *context, const void *page, const tide_page_id *id)
{
    (void)context;
    return tide_page_verify(page, id->block, TIDE_VERIFY_CHECKSUM);
}

static void seal(void *context, void *page, const tide_page_id *id)
{
    (void)context;
    tide_page_seal(page, id->block);
}

static uint64_t read_lsn(void *context, const void *page)
{
    (void)context;
    return tide_page_lsn(page);
}

const tide_page_format *tide_page_slotted_format(bool has_checksums)
{
    static const tide_page_format checked = {
        .name = "slotted",
        .verify = verify_checksum,
        .seal = seal,
        .lsn = read_lsn,
        .page_size = TIDE_PAGE_BYTES,
    };
    static const tide_page_format unchecked = {
        .name = "slotted-unchecked",
        .verify = verify_header,
        .lsn = read_lsn,
        .page_size = TIDE_PAGE_BYTES,
    };
    return has_checksums ? &checked : &unchecked;
}
