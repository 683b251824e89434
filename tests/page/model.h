/* Random pages, random changes to them, and a slow, plain model of what each change must give. */
#ifndef TIDEPOOL_TESTS_PAGE_MODEL_H
#define TIDEPOOL_TESTS_PAGE_MODEL_H

#include "tests/page/each_isa.h"
#include "tests/support/harness.h"

#include <tidepool/page.h>

struct page {
    _Alignas(8) unsigned char bytes[TIDE_PAGE_BYTES];
};

enum change_kind {
    CHANGE_COMPACT,
    CHANGE_DELETE,
    CHANGE_DELETE_KEEPING_SLOTS,
    CHANGE_OVERWRITE,
    CHANGE_ADD,
    CHANGE_TRIM,
    CHANGE_KINDS,
};

struct change {
    enum change_kind kind;
    unsigned flags;    /* Of an add. */
    size_t item_bytes; /* Of an add or overwrite, whose item is that many of ITEM_FILL. */
    size_t slot_count; /* 1 for an add or overwrite. */
    uint16_t slots[TIDE_PAGE_MAX_SLOTS];
};

#define ITEM_FILL 0x5a

struct page_limits {
    unsigned max_slots;
    bool only_items; /* As on a B-tree page: no slot lacks an item. */
};

/* A sound page of any fullness, item sizes and item order, with holes and all four states. */
void random_page(struct random *random, struct page_limits limits, struct page *out);

/* A change that suits the page, though an add or overwrite may find no room or a used slot. */
void random_change(struct random *random, enum change_kind kind, const struct page *page,
                   struct change *out);

int apply_change(struct page *page, const struct change *change);
int apply_change_to_model(struct page *page, const struct change *change);

/* Compares every byte outside the free gap and the padding after items. */
void expect_same_page(const struct page *actual, const struct page *expected);

#endif
