/* The pages that `bench compact` cleans up. */
#ifndef TIDEPOOL_BENCH_COMPACT_PAGES_H
#define TIDEPOOL_BENCH_COMPACT_PAGES_H

#include "bench/compact/trial.h"

#include <stdbool.h>

struct item_sizes {
    unsigned least_bytes, most_bytes; /* 0 ends a list. */
};

enum order {
    ORDER_ASCENDING, /* As appending leaves them. */
    ORDER_SHUFFLED,  /* As inserts at random places in an index do. */
    ORDER_UPDATED,   /* As rounds of HOT updates and pruning do: with redirects and reused slots. */
};

struct page_shape {
    struct item_sizes sizes;
    enum order order;
    unsigned dead_percent; /* 0 means one item. */
};

/* Gives each job a full page of that shape, and items to be rid of by the trial's operation. */
void make_jobs(struct trial *trial, struct page_shape shape, uint64_t seed);

/* Whether two pages have the same header, line pointers, items and special area. */
bool pages_agree(const void *left, const void *right, bool items_may_move);

#endif
