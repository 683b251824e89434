/* Pages that a record needed and the files lack.
 *
 * After a crash the files may already show a truncate or drop that comes later in the log, so an
 * absent page is an error only if nothing excuses it by the end. A fork is excused just when its
 * lowest absent page is, so only that is kept. These calls are thread-safe. */
#ifndef TIDEPOOL_REPLAY_ABSENT_H
#define TIDEPOOL_REPLAY_ABSENT_H

#include "base/wait.h"

#include <tidepool/wal.h>

/* All zeros is empty. */
struct absent_pages {
    struct lock lock;
    void *tree; /* Of struct absent_page, for tsearch(). Guarded by `lock`. */
};

struct absent_page {
    tide_page_id id;
    tide_lsn lsn; /* Of the record that needed it. */
};

int tp_absent_note(struct absent_pages *absent, const struct absent_page *page);

/* Excuses a fork's pages from `first` on. */
void tp_absent_excuse(struct absent_pages *absent, const tide_page_id *first);
void tp_absent_excuse_database(struct absent_pages *absent, uint32_t tablespace, uint32_t database);

/* Gives one of them, or returns false. */
bool tp_absent_find_any(struct absent_pages *absent, struct absent_page *out);

void tp_absent_free(struct absent_pages *absent);

#endif
