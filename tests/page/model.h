/* Random pages, random changes to them, and a slow, plain model of what each change must give. */
#ifndef TIDEPOOL_TESTS_PAGE_MODEL_H
#define TIDEPOOL_TESTS_PAGE_MODEL_H

#include "tests/page/each_isa.h"
#include "tests/page/oracle.h"
#include "tests/support/harness.h"

#include <tidepool/page.h>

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
