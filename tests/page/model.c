#include "tests/page/model.h"

#include "base/macros.h"

#include <string.h>

static unsigned room_of(tide_lp lp)
{
    return TIDE_PAGE_ALIGN(tide_lp_bytes(lp));
}

static bool chance(struct random *random, unsigned percent)
{
    return random_below(random, 100) < percent;
}

static unsigned random_share(struct random *random)
{
    static const unsigned percents[] = {0, 0, 1, 3, 10, 50, 90, 100};
    return percents[random_below(random, LENGTH_OF(percents))];
}

/* ---- Random pages and changes ---- */

static void give_up_item(struct random *random, struct page *page, unsigned slot)
{
    if (chance(random, 50))
        tide_page_set_unused(page, slot);
    else if (chance(random, 50))
        tide_page_set_dead(page, slot);
    else
        tide_page_set_redirect(page, slot, 1 + random_below(random, tide_page_slot_count(page)));
}

void random_page(struct random *random, struct page_limits limits, struct page *out)
{
    for (size_t at = 0; at < TIDE_PAGE_BYTES; at += sizeof(uint64_t))
        memcpy(out->bytes + at, &(uint64_t){random_next(random)}, sizeof(uint64_t));
    tide_page_header *header = tide_page_head(out);
    header->flags &= TIDE_PAGE_HAS_FREE_SLOTS | TIDE_PAGE_FULL | TIDE_PAGE_ALL_VISIBLE;
    header->size_version = TIDE_PAGE_SIZE_VERSION;
    header->lower = TIDE_PAGE_HEADER_BYTES;
    header->upper = header->special = TIDE_PAGE_BYTES - 8 * random_below(random, 3);

    unsigned most_bytes = 1 + random_below(random, 8U << random_below(random, 11));
    unsigned spread = chance(random, 50) ? 1 : most_bytes;
    unsigned wanted = chance(random, 70) ? limits.max_slots : random_below(random, 40);
    unsigned empty_percent = limits.only_items ? 0 : random_share(random);
    unsigned dead_percent = random_share(random);
    unsigned misplaced_percent = random_share(random);
    for (unsigned slot = 1; slot <= wanted; slot++) {
        unsigned bytes = most_bytes - random_below(random, spread);
        bytes = chance(random, empty_percent) ? 0 : bytes;
        if (header->lower + sizeof(tide_lp) + TIDE_PAGE_ALIGN(bytes) > header->upper)
            break;
        header->lower += sizeof(tide_lp);
        header->upper -= TIDE_PAGE_ALIGN(bytes);
        unsigned other = chance(random, misplaced_percent) ? 1 + random_below(random, slot) : slot;
        *tide_page_lp(out, slot) = *tide_page_lp(out, other);
        *tide_page_lp(out, other) =
            tide_lp_make(chance(random, 90) ? TIDE_LP_NORMAL : TIDE_LP_DEAD, header->upper, bytes);
    }
    for (unsigned slot = 1; slot <= tide_page_slot_count(out) && !limits.only_items; slot++) {
        if (!tide_page_get(out, slot, NULL) || chance(random, dead_percent))
            give_up_item(random, out, slot);
    }
}

static void choose_items(struct random *random, const struct page *page, size_t wanted,
                         struct change *out)
{
    unsigned left = 0;
    for (unsigned slot = 1; slot <= tide_page_slot_count(page); slot++)
        left += tide_page_get(page, slot, NULL) != NULL;
    for (unsigned slot = 1; slot <= tide_page_slot_count(page); slot++) {
        if (tide_page_get(page, slot, NULL) &&
            random_below(random, left--) < wanted - out->slot_count)
            out->slots[out->slot_count++] = slot;
    }
}

void random_change(struct random *random, enum change_kind kind, const struct page *page,
                   struct change *out)
{
    unsigned count = tide_page_slot_count(page);
    out->kind = kind;
    out->flags = random_below(random, 4);
    out->item_bytes = 1 + random_below(random, 8U << random_below(random, 9));
    out->slot_count = 0;
    if (kind == CHANGE_DELETE || kind == CHANGE_DELETE_KEEPING_SLOTS) {
        choose_items(random, page, random_below(random, chance(random, 60) ? 5 : count + 2), out);
    } else if (kind == CHANGE_OVERWRITE) {
        choose_items(random, page, 1, out);
        if (out->slot_count == 0)
            out->kind = CHANGE_COMPACT;
    } else if (kind == CHANGE_ADD) {
        out->slots[out->slot_count++] =
            chance(random, 30) ? 0 : 1 + random_below(random, count + 2);
        if (out->slots[0] != TIDE_ANY_SLOT && out->flags == TIDE_ADD_HEAP)
            out->flags = 0; /* A heap's slots never move. */
    }
}

int apply_change(struct page *page, const struct change *change)
{
    unsigned char item[TIDE_PAGE_BYTES];
    memset(item, ITEM_FILL, change->item_bytes);
    switch (change->kind) {
    case CHANGE_COMPACT:
        return tide_page_compact(page);
    case CHANGE_DELETE:
        return tide_page_delete(page, change->slots, change->slot_count);
    case CHANGE_DELETE_KEEPING_SLOTS:
        return tide_page_delete_keeping_slots(page, change->slots, change->slot_count);
    case CHANGE_OVERWRITE:
        return tide_page_overwrite(page, change->slots[0], item, change->item_bytes);
    case CHANGE_ADD:
        return tide_page_add(page, change->slots[0], item, change->item_bytes, change->flags, NULL);
    default:
        return tide_page_trim_slots(page);
    }
}

/* ---- The model ---- */

static bool is_unused(const struct page *page, unsigned slot)
{
    return tide_lp_get_state(*tide_page_lp(page, slot)) == TIDE_LP_UNUSED;
}

static unsigned first_unused(const struct page *page)
{
    unsigned slot = 1;
    while (slot <= tide_page_slot_count(page) && !is_unused(page, slot))
        slot++;
    return slot;
}

static void trim(struct page *page, unsigned least_slots)
{
    while (tide_page_slot_count(page) > least_slots && is_unused(page, tide_page_slot_count(page)))
        tide_page_head(page)->lower -= sizeof(tide_lp);
    tide_page_set_flag(page, TIDE_PAGE_HAS_FREE_SLOTS,
                       first_unused(page) <= tide_page_slot_count(page));
}

static void repack(struct page *page)
{
    struct page old = *page;
    tide_page_header *header = tide_page_head(page);
    header->upper = header->special;
    for (unsigned slot = 1; slot <= tide_page_slot_count(page); slot++) {
        tide_lp *lp = tide_page_lp(page, slot);
        if (tide_lp_bytes(*lp) == 0)
            continue;
        header->upper -= room_of(*lp);
        memcpy(page->bytes + header->upper, old.bytes + tide_lp_position(*lp), room_of(*lp));
        *lp = tide_lp_make(tide_lp_get_state(*lp), header->upper, tide_lp_bytes(*lp));
    }
}

static void resize_item(struct page *page, unsigned slot, size_t bytes)
{
    tide_page_header *header = tide_page_head(page);
    tide_lp *lp = tide_page_lp(page, slot);
    unsigned position = tide_lp_position(*lp);
    int freed = (int)room_of(*lp) - (int)TIDE_PAGE_ALIGN(bytes);
    memmove(page->bytes + header->upper + freed, page->bytes + header->upper,
            position - header->upper);
    header->upper += freed;
    for (unsigned other = 1; other <= tide_page_slot_count(page); other++) {
        tide_lp *moved = tide_page_lp(page, other);
        if (tide_lp_bytes(*moved) != 0 && tide_lp_position(*moved) < position)
            *moved += freed;
    }
    *lp = bytes ? tide_lp_make(tide_lp_get_state(*lp), position + freed, bytes) : 0;
}

static void remove_slot(struct page *page, unsigned slot)
{
    for (; slot < tide_page_slot_count(page); slot++)
        *tide_page_lp(page, slot) = *tide_page_lp(page, slot + 1);
    tide_page_head(page)->lower -= sizeof(tide_lp);
}

static void delete_items(struct page *page, const struct change *change)
{
    bool keeps_slots = change->kind == CHANGE_DELETE_KEEPING_SLOTS;
    bool repacks = !keeps_slots && change->slot_count > 2;
    unsigned last_slot = tide_page_slot_count(page);
    for (size_t i = change->slot_count; i-- > 0;) {
        if (!repacks)
            resize_item(page, change->slots[i], 0);
        if (!keeps_slots || change->slots[i] == last_slot)
            remove_slot(page, change->slots[i]);
    }
    if (repacks)
        repack(page);
}

static int overwrite_item(struct page *page, unsigned slot, size_t bytes)
{
    tide_page_header *header = tide_page_head(page);
    if (header->lower + TIDE_PAGE_ALIGN(bytes) > header->upper + room_of(*tide_page_lp(page, slot)))
        return -ENOSPC;
    resize_item(page, slot, bytes);
    memset(tide_page_get(page, slot, NULL), ITEM_FILL, bytes);
    return 0;
}

static int add_item(struct page *page, unsigned slot, size_t bytes, unsigned flags)
{
    tide_page_header *header = tide_page_head(page);
    unsigned next = tide_page_slot_count(page) + 1;
    bool is_any = slot == TIDE_ANY_SLOT;
    if (is_any)
        slot = tide_page_has_flag(page, TIDE_PAGE_HAS_FREE_SLOTS) ? first_unused(page) : next;
    bool is_new = slot == next || !(is_any || flags & TIDE_ADD_REUSE);
    if (slot > next)
        return -ERANGE;
    if (!is_new && !is_unused(page, slot))
        return -EEXIST;
    if ((flags & TIDE_ADD_HEAP && slot > TIDE_HEAP_MAX_SLOTS) ||
        header->lower + is_new * sizeof(tide_lp) + TIDE_PAGE_ALIGN(bytes) > header->upper)
        return -ENOSPC;

    if (is_any && is_new)
        tide_page_set_flag(page, TIDE_PAGE_HAS_FREE_SLOTS, false);
    for (unsigned later = next; is_new && later > slot; later--)
        *tide_page_lp(page, later) = *tide_page_lp(page, later - 1);
    header->lower += is_new * sizeof(tide_lp);
    header->upper -= TIDE_PAGE_ALIGN(bytes);
    *tide_page_lp(page, slot) = tide_lp_make(TIDE_LP_NORMAL, header->upper, bytes);
    memset(page->bytes + header->upper, ITEM_FILL, bytes);
    return 0;
}

int apply_change_to_model(struct page *page, const struct change *change)
{
    switch (change->kind) {
    case CHANGE_COMPACT:
        repack(page);
        trim(page, 0);
        return 0;
    case CHANGE_DELETE:
    case CHANGE_DELETE_KEEPING_SLOTS:
        delete_items(page, change);
        return 0;
    case CHANGE_OVERWRITE:
        return overwrite_item(page, change->slots[0], change->item_bytes);
    case CHANGE_ADD:
        return add_item(page, change->slots[0], change->item_bytes, change->flags);
    default:
        trim(page, 1);
        return 0;
    }
}

static struct page without_slack(const struct page *page)
{
    struct page result = *page;
    const tide_page_header *header = tide_page_head(page);
    memset(result.bytes + header->lower, 0, header->upper - header->lower);
    for (unsigned slot = 1; slot <= tide_page_slot_count(page); slot++) {
        size_t bytes;
        unsigned char *item = tide_page_get(&result, slot, &bytes);
        if (item)
            memset(item + bytes, 0, TIDE_PAGE_ALIGN(bytes) - bytes);
    }
    return result;
}

void expect_same_page(const struct page *actual, const struct page *expected)
{
    struct page left = without_slack(actual);
    struct page right = without_slack(expected);
    if (memcmp(&left, &right, sizeof left) == 0)
        return;
    size_t at = 0;
    while (left.bytes[at] == right.bytes[at])
        at++;
    FAIL("byte %zu of the page is %u, not %u", at, left.bytes[at], right.bytes[at]);
}
