/* The live path: a change is described as a log record, made by the code that redo uses, and
 * then logged. */
#ifndef TIDEPOOL_TABLE_EDIT_H
#define TIDEPOOL_TABLE_EDIT_H

#include <tidepool/store.h>

struct xact_log;

/* A relation, and where its changes go. */
struct relation {
    tide_rel *rel;
    tide_relid id;
    tide_store *store; /* NULL: changes are not logged, and pages keep their LSNs. */
    struct xact_log *xacts;
};

#define RELID_FORMAT   "%u/%u/%u"
#define RELID_ARGS(id) (id).tablespace, (id).database, (id).number

/* Puts the page's name before the last error, and returns `code`. */
int tp_fail_at(int code, const struct relation *relation, uint32_t block) __attribute__((cold));

#define EDIT_MAX_PAGES 4

struct edit {
    const struct relation *relation;
    tide_wal_record record;
    tide_wal_block blocks[EDIT_MAX_PAGES];
    tide_buf *bufs[EDIT_MAX_PAGES];
};

static inline void edit_start(struct edit *edit, const struct relation *relation, unsigned manager,
                              unsigned info, uint32_t xid, const void *main, size_t main_bytes)
{
    edit->relation = relation;
    edit->record = (tide_wal_record){
        .blocks = edit->blocks,
        .data = main,
        .data_bytes = (uint32_t)main_bytes,
        .xid = xid,
        .manager = (uint8_t)manager,
        .info = (uint8_t)info,
    };
}

/* Adds an exclusively latched page. Ids must ascend. */
static inline tide_wal_block *edit_add(struct edit *edit, unsigned id, tide_fork fork,
                                       tide_buf *buf, const void *data, size_t bytes)
{
    unsigned index = edit->record.block_count++;
    edit->bufs[index] = buf;
    edit->blocks[index] = (tide_wal_block){
        .page = {edit->relation->id, fork, buf->block},
        .id = (uint8_t)id,
        .data_bytes = (uint16_t)bytes,
        .data = data,
    };
    return &edit->blocks[index];
}

/* Makes the change and logs it. Only the first page's part may be one that can fail. */
int tp_edit_finish(struct edit *edit);

/* Likewise for a heap record that takes pages out of the visibility map. `heap_pages` are the two
 * whose map pages would get the ids from `first_id` on; either may be NULL. */
int tp_edit_finish_clearing(struct edit *edit, unsigned first_id,
                            const tide_buf *const heap_pages[2]);

/* Logs a change that is already made. */
int tp_edit_log(struct edit *edit);

#endif
