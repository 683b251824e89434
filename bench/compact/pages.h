/* The pages that `bench compact` changes. */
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
    ORDER_THINNED,   /* As vacuum does once most rows are gone: with many slots unused. */
};

#define ONE_DEAD  0U
#define NONE_DEAD 101U

struct page_shape {
    struct item_sizes sizes;
    enum order order;
    unsigned dead_percent; /* Or one of those two. */
    unsigned item_count;   /* 0 means a full page. */
};

/* Gives each job a page of that shape, and items for the trial's operation to work on. */
void make_jobs(struct trial *trial, struct page_shape shape, uint64_t seed);

/* Whether two pages have the same header, line pointers, items and special area. */
bool pages_agree(const void *left, const void *right, bool items_may_move);

#endif
