/* Earlier ways to compact a heap page, to compare with tide_page_compact().
 *
 * Each leaves the same items in the same slots as it does, with the same bounds and flags. Those
 * that sort keep the items' order in the page, as PostgreSQL did up to version 13, so their bytes
 * can differ from its bytes. */
#ifndef TIDEPOOL_BENCH_COMPACT_BASELINES_H
#define TIDEPOOL_BENCH_COMPACT_BASELINES_H

struct compaction {
    const char *name; /* NULL ends the list. */
    int (*compact)(void *page);
};

extern const struct compaction compaction_baselines[];

#endif
