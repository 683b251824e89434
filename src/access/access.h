/* What a log record does to each page that it names. Redo and the live path share this code.
 *
 * A record is split into one change for each page. A change stands alone: it needs the record's
 * bytes, but neither the decoded record nor any other page, so changes can be grouped by page and
 * shared among threads. Each is checked against its page, and touches no memory outside either. */
#ifndef TIDEPOOL_ACCESS_ACCESS_H
#define TIDEPOOL_ACCESS_ACCESS_H

#include <tidepool/pool.h>
#include <tidepool/wal.h>

/* What a change expects to find. */
enum page_need {
    /* The page as earlier records left it. If it is past the end or never initialized, the change
     * cannot be made, and a later truncate or drop must excuse that. */
    NEEDS_PAGE,
    /* An image or an initialization: every byte is written, so do not read the old page. */
    NEEDS_NOTHING,
    /* A map page: if it is past the end or torn, start from zeros, as tp_map_page_get() does. */
    NEEDS_MAP_PAGE,
};

struct page_change {
    uint64_t lsn;        /* The record's end. */
    const uint8_t *main; /* The record's main data. */
    const uint8_t *data; /* The block's data, or its image. */
    uint32_t block;
    uint32_t xid;
    uint32_t operands[2]; /* Facts from the rest of the record; the action gives their meaning. */
    uint16_t main_bytes;  /* Capped: no action reads further. */
    uint16_t data_bytes;
    uint8_t action; /* enum page_action */
    uint8_t flags;  /* CHANGE_*, in access/actions.h */
    uint8_t need;   /* enum page_need */
    uint8_t fork;   /* tide_fork */
};

/* A record's block references, and the two visibility-map changes that an update can imply. */
#define MAX_PAGE_CHANGES (TIDE_WAL_MAX_BLOCKS + 2)

/* Splits a heap, heap2, B-tree, sequence, generic or page-image record. ids[i] is the relation of
 * changes[i], and no page appears twice. Returns the number of changes, which is 0 for kinds that
 * change no page; or -ENOTSUP for any other kind, or -EBADMSG. The caller adds kind and position
 * to the error. */
int tp_record_split(const tide_wal_record *record, struct page_change *changes, tide_relid *ids);

struct apply_options {
    /* The cluster has checksums or wal_log_hints, so marking a page all-visible sets its LSN. */
    bool logs_hints;
    /* Compacts a pruned heap page. NULL means tide_page_compact(). */
    int (*compact)(void *context, void *page);
    void *compact_context;
};

#define FREE_SPACE_UNCHANGED (-1)

/* Redoes a change on an exclusively latched page, unless its LSN shows that it has the change,
 * and stamps the LSN. Returns 1 if the page is now dirty and 0 if not; -ENODATA, setting no error,
 * if the change NEEDS_PAGE and the page was never initialized; or -EBADMSG, which leaves a sound
 * page as it was unless the change NEEDS_NOTHING.
 *
 * Sets *free_bytes when the free space map should hear of this page, and otherwise leaves it.
 * So start it at FREE_SPACE_UNCHANGED, redo a run of changes, then call tp_fsm_set() once. */
int tp_change_redo(const struct page_change *change, void *page,
                   const struct apply_options *options, int *free_bytes);

/* The live path: makes the change whatever the page's LSN, and stamps nothing. */
int tp_change_apply(const struct page_change *change, void *page,
                    const struct apply_options *options);

#endif
