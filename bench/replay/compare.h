/* Compares the relations and pg_xact of two PostgreSQL data directories. Tests use this too. */
#ifndef TIDEPOOL_BENCH_REPLAY_COMPARE_H
#define TIDEPOOL_BENCH_REPLAY_COMPARE_H

#include <stdint.h>

enum likeness {
    SAME_BYTES, /* Except in a page's free gap, and the padding after a heap tuple. */
    SAME_ITEMS, /* A heap page's tuples may also lie in another order. */
};

struct comparison {
    uint64_t pages;
    const char *difference; /* The first one found, or NULL. */
};

/* Both must have the same databases and files, and `actual` right checksums. What recovery does not
 * settle is left out: unlogged relations, the contents of free space maps, empty later segments,
 * and blank pages at the end of a visibility map. */
struct comparison compare_clusters(const char *expected, const char *actual,
                                   enum likeness likeness);

#endif
