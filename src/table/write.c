/* Inserts, updates and deletes. A row is a tuple of one column, with no null bitmap. */
#include "access/xact_log.h"
#include "base/error.h"
#include "base/memory.h"
#include "table/tables.h"

#include <string.h>

#define HEADER_BYTES TIDE_PAGE_ALIGN(sizeof(struct tuple))
#define ONE_COLUMN   1

/* An update's record notes a kept prefix or suffix in 2 bytes, so a shorter one gains nothing. */
#define LEAST_KEPT_BYTES 3

static_assert(TIDE_MAX_ROW_BYTES == MAX_TUPLE_BYTES - HEADER_BYTES, "a row fills a page");

static int check_write(const tide_txn *txn, const tide_table *table, size_t bytes)
{
    if (UNLIKELY(bytes > TIDE_MAX_ROW_BYTES))
        return tide_fail(-EMSGSIZE, "a row of %zu bytes is too large: the limit is %u", bytes,
                         TIDE_MAX_ROW_BYTES);
    return check_same_store(txn, table);
}

/* Writes a tuple as records carry it: its shape, its padding, and its data. */
static inline uint8_t *append_tuple(uint8_t *end, unsigned flags, unsigned flags2, const void *data,
                                    size_t bytes)
{
    *(struct tuple_shape *)end = (struct tuple_shape){
        (uint16_t)(flags2 | ONE_COLUMN), (uint16_t)(flags | TUPLE_XMAX_INVALID), HEADER_BYTES};
    end += sizeof(struct tuple_shape);
    *end++ = 0;
    return bytes > 0 ? mempcpy(end, data, bytes) : end;
}

/* The first slot after `previous` that a new tuple can take. */
static inline unsigned next_free_slot(void *page, unsigned previous)
{
    unsigned count = tide_page_slot_count(page);
    if (tide_page_has_flag(page, TIDE_PAGE_HAS_FREE_SLOTS)) {
        for (unsigned slot = previous + 1; slot <= count; slot++) {
            if (*tide_page_lp(page, slot) == 0)
                return slot;
        }
        tide_page_set_flag(page, TIDE_PAGE_HAS_FREE_SLOTS, false);
    }
    return MAX(count, previous) + 1;
}

/* NULL unless the page is all-visible, which a change ends. */
static inline const tide_buf *if_all_visible(const tide_buf *buf)
{
    return tide_page_has_flag(buf->page, TIDE_PAGE_ALL_VISIBLE) ? buf : NULL;
}

/* Adds the page that gets new tuples, as block 0. */
static inline void add_target(struct edit *edit, tide_buf *buf, const uint8_t *data,
                              const uint8_t *end)
{
    tide_wal_block *block = edit_add(edit, 0, TIDE_FORK_MAIN, buf, data, (size_t)(end - data));
    if (tide_page_slot_count(buf->page) == 0) {
        edit->record.info |= HEAP_INIT_PAGE;
        block->flags = TIDE_BLOCK_WILL_INIT;
    }
}

static inline int finish(struct edit *edit, unsigned first_map_id, const tide_buf *first,
                         const tide_buf *second)
{
    if (LIKELY(!first && !second))
        return tp_edit_finish(edit);
    return tp_edit_finish_clearing(edit, first_map_id, (const tide_buf *const[]){first, second});
}

/* Records carry no command, so redo leaves 0. Nothing needs it after a crash. */
static inline void set_command(const tide_txn *txn, const tide_buf *buf, unsigned slot)
{
    struct tuple *tuple = txn->command != 0 ? heap_tuple(buf->page, slot) : NULL;
    if (tuple)
        tuple->command = txn->command;
}

/* ---- Inserting ---- */

int tide_row_insert(tide_txn *txn, tide_table *table, const void *data, size_t bytes, tide_tid *tid)
{
    tide_buf buf;
    int error = check_write(txn, table, bytes) ?: txn_prepare_write(txn);
    if (!error)
        error = tp_space_find(table, HEADER_BYTES + bytes, 0, NULL, &buf);
    if (error)
        return error;
    const tide_buf *visible = if_all_visible(&buf);
    struct insert_record record = {(uint16_t)next_free_slot(buf.page, 0),
                                   visible ? CLEARS_VISIBILITY : 0};
    uint8_t tuple[TIDE_PAGE_BYTES];
    struct edit edit;
    edit_start(&edit, &table->relation, TIDE_WAL_HEAP, HEAP_INSERT, txn->xid, &record,
               sizeof record);
    add_target(&edit, &buf, tuple, append_tuple(tuple, 0, 0, data, bytes));
    error = finish(&edit, 1, visible, NULL);
    if (!error) {
        set_command(txn, &buf, record.slot);
        if (tid)
            *tid = (tide_tid){buf.block, record.slot};
    }
    tide_buf_release(&buf);
    return error;
}

static inline size_t bytes_on_page(size_t row_bytes)
{
    return TIDE_PAGE_ALIGN(HEADER_BYTES + row_bytes) + sizeof(tide_lp);
}

/* Puts in the first row, which fits, and as many more as do. Returns how many, or an error. */
static int fill_page(tide_txn *txn, tide_table *table, tide_buf *buf, tide_row *rows, size_t count)
{
    struct {
        struct multi_insert_record head;
        uint16_t slots[TIDE_HEAP_MAX_SLOTS];
    } record;
    uint8_t tuples[TIDE_PAGE_BYTES];
    uint8_t *end = tuples;
    unsigned slot_count = tide_page_slot_count(buf->page);
    size_t room = tide_page_is_new(buf->page) ? TIDE_PAGE_BYTES - TIDE_PAGE_HEADER_BYTES
                                              : tide_page_free_space(buf->page, 0);
    size_t reserve = table_reserve_bytes(table);
    unsigned added = 0;
    for (unsigned slot = 0; added < count && slot < TIDE_HEAP_MAX_SLOTS; added++) {
        size_t bytes = rows[added].bytes;
        size_t needed = bytes_on_page(bytes);
        if (added > 0 && needed + reserve > room)
            break;
        slot = next_free_slot(buf->page, slot);
        if (slot > TIDE_HEAP_MAX_SLOTS)
            break;
        room -= slot > slot_count ? needed : needed - sizeof(tide_lp);
        record.slots[added] = (uint16_t)slot;
        rows[added].tid = (tide_tid){buf->block, (uint16_t)slot};
        if ((end - tuples) % 2 != 0)
            *end++ = 0;
        uint16_t body_bytes = (uint16_t)(HEADER_BYTES - sizeof(struct tuple) + bytes);
        end = mempcpy(end, &body_bytes, sizeof body_bytes);
        end = append_tuple(end, 0, 0, rows[added].data, bytes);
    }

    const tide_buf *visible = if_all_visible(buf);
    record.head = (struct multi_insert_record){visible ? CLEARS_VISIBILITY : 0, 0, (uint16_t)added};
    struct edit edit;
    edit_start(&edit, &table->relation, TIDE_WAL_HEAP2, HEAP2_MULTI_INSERT, txn->xid, &record,
               sizeof record.head + (slot_count > 0 ? added * sizeof *record.slots : 0));
    add_target(&edit, buf, tuples, end);
    int error = finish(&edit, 1, visible, NULL);
    for (unsigned i = 0; !error && txn->command != 0 && i < added; i++)
        set_command(txn, buf, record.slots[i]);
    return error ?: (int)added;
}

int tide_row_insert_many(tide_txn *txn, tide_table *table, tide_row *rows, size_t count)
{
    size_t longest = 0, coming_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        longest = MAX(longest, rows[i].bytes);
        coming_bytes += bytes_on_page(rows[i].bytes);
    }
    int error = check_write(txn, table, longest) ?: count > 0 ? txn_prepare_write(txn) : 0;
    for (size_t done = 0; !error && done < count;) {
        tide_buf buf;
        int result =
            tp_space_find(table, HEADER_BYTES + rows[done].bytes, coming_bytes, NULL, &buf);
        if (!result)
            result = fill_page(txn, table, &buf, rows + done, count - done);
        tide_buf_release(&buf);
        if (result < 0) {
            error = result;
            txn->must_abort |= done > 0;
        }
        for (; result > 0; result--)
            coming_bytes -= bytes_on_page(rows[done++].bytes);
    }
    return error;
}

/* ---- Deleting and updating ---- */

/* A version that is about to be deleted or replaced, on its exclusively latched page. */
struct victim {
    tide_buf buf;
    struct version version;
    uint32_t command; /* What its header will then say. */
    bool is_pair;
};

/* The transaction sees the version, so an xmax is another's, and did not commit in time. */
static int check_conflict(const tide_txn *txn, const struct tuple *tuple, tide_tid tid)
{
    if ((tuple->shape.flags & TUPLE_XMAX_INVALID) || tp_txn_began_after(txn, tuple->xmax))
        return 0;
    int status = tp_xact_log_get(txn->tables->xacts, tuple->xmax);
    if (status < 0 || status == XACT_ABORTED)
        return MIN(status, 0);
    return tide_fail(-EAGAIN, "write conflict: transaction %u has changed the row at (%u,%u)",
                     tuple->xmax, tid.block, tid.offset);
}

/* An open scan may still see a version that an earlier command made, so both commands are kept. */
static int choose_command(tide_txn *txn, struct victim *victim)
{
    const struct tuple *tuple = victim->version.tuple;
    struct command_pair pair = {tuple->command, txn->command};
    victim->is_pair = tuple->xmin == txn->xid && !(tuple->shape.flags & TUPLE_XMIN_COMMITTED) &&
                      pair.made != pair.deleted;
    victim->command = txn->command;
    if (LIKELY(!victim->is_pair))
        return 0;
    if (txn->pair_count == 0 || memcmp(&txn->pairs[txn->pair_count - 1], &pair, sizeof pair) != 0) {
        if (txn->pair_count == UINT32_MAX)
            return tide_fail(-EOVERFLOW, "the transaction has changed too many of its own rows");
        struct command_pair *pairs =
            tp_grow(txn->pairs, &txn->pair_capacity, txn->pair_count + 1, sizeof pair);
        if (!pairs)
            return -ENOMEM;
        txn->pairs = pairs;
        pairs[txn->pair_count++] = pair;
    }
    victim->command = (uint32_t)(txn->pair_count - 1);
    return 0;
}

static int claim_victim(tide_txn *txn, tide_table *table, tide_tid tid, size_t needed_bytes,
                        struct victim *victim)
{
    int error = txn_prepare_write(txn)
                    ?: tp_row_find(txn, table, tid, TIDE_LATCH_EXCLUSIVE, needed_bytes,
                                   &victim->buf, &victim->version);
    if (error)
        return error;
    error = check_conflict(txn, victim->version.tuple, tid) ?: choose_command(txn, victim);
    if (error)
        tide_buf_release(&victim->buf);
    return error;
}

static void release_victim(struct victim *victim, int error)
{
    if (!error) {
        victim->version.tuple->command = victim->command;
        victim->version.tuple->shape.flags |= victim->is_pair ? TUPLE_COMBO_COMMAND : 0;
    }
    tide_buf_release(&victim->buf);
}

int tide_row_delete(tide_txn *txn, tide_table *table, tide_tid tid)
{
    ASSERT_OPEN(txn);
    struct victim victim;
    int error = claim_victim(txn, table, tid, 0, &victim);
    if (error)
        return error;
    const tide_buf *visible = if_all_visible(&victim.buf);
    struct xmax_record record = {txn->xid, (uint16_t)victim.version.slot, XMAX_KEYS_UPDATED,
                                 visible ? CLEARS_VISIBILITY : 0};
    struct edit edit;
    edit_start(&edit, &table->relation, TIDE_WAL_HEAP, HEAP_DELETE, txn->xid, &record,
               sizeof record);
    (void)edit_add(&edit, 0, TIDE_FORK_MAIN, &victim.buf, NULL, 0);
    error = finish(&edit, 1, visible, NULL);
    release_victim(&victim, error);
    return error;
}

static inline size_t common_prefix(const uint8_t *left, const uint8_t *right, size_t limit)
{
    size_t bytes = 0;
    while (bytes + 8 <= limit && memcmp(left + bytes, right + bytes, 8) == 0)
        bytes += 8;
    while (bytes < limit && left[bytes] == right[bytes])
        bytes++;
    return bytes;
}

static inline size_t common_suffix(const uint8_t *left_end, const uint8_t *right_end, size_t limit)
{
    size_t bytes = 0;
    while (bytes + 8 <= limit && memcmp(left_end - bytes - 8, right_end - bytes - 8, 8) == 0)
        bytes += 8;
    while (bytes < limit && *(left_end - bytes - 1) == *(right_end - bytes - 1))
        bytes++;
    return bytes;
}

/* On the same page, redo can take both ends of the new row from the old. Leaves in `row` what must
 * be logged, and writes the two lengths. */
static uint8_t *keep_ends(const struct version *old, tide_row *row, struct update_record *record,
                          uint8_t *end)
{
    const uint8_t *old_data = version_data(old);
    const uint8_t *data = row->data;
    size_t limit = MIN(version_data_bytes(old), row->bytes);
    if (limit < LEAST_KEPT_BYTES)
        return end;
    uint16_t prefix = (uint16_t)common_prefix(old_data, data, limit);
    if (prefix >= LEAST_KEPT_BYTES) {
        record->old.flags |= UPDATE_KEEPS_PREFIX;
        end = mempcpy(end, &prefix, sizeof prefix);
        *row = (tide_row){data += prefix, row->bytes - prefix, row->tid};
        limit -= prefix;
    }
    uint16_t suffix =
        (uint16_t)common_suffix(old_data + version_data_bytes(old), data + row->bytes, limit);
    if (suffix >= LEAST_KEPT_BYTES) {
        record->old.flags |= UPDATE_KEEPS_SUFFIX;
        end = mempcpy(end, &suffix, sizeof suffix);
        row->bytes -= suffix;
    }
    return end;
}

/* `target` may be the victim's own page. Sets *tid if the row moves. */
static int replace(tide_txn *txn, tide_table *table, struct victim *victim, tide_buf *target,
                   tide_row row, bool has_same_keys, tide_tid *tid)
{
    bool is_same_page = target == &victim->buf;
    bool is_hot = is_same_page && has_same_keys;
    const tide_buf *old_visible = if_all_visible(&victim->buf);
    const tide_buf *new_visible = is_same_page ? NULL : if_all_visible(target);
    struct update_record record = {
        .old = {txn->xid, (uint16_t)victim->version.slot, has_same_keys ? 0 : XMAX_KEYS_UPDATED,
                (uint8_t)((old_visible ? CLEARS_VISIBILITY : 0) |
                          (new_visible ? UPDATE_CLEARS_NEW_VISIBILITY : 0))},
        .new_slot = (uint16_t)next_free_slot(target->page, 0),
    };
    uint8_t tuple[TIDE_PAGE_BYTES];
    uint8_t *end = is_same_page ? keep_ends(&victim->version, &row, &record, tuple) : tuple;
    end = append_tuple(end, TUPLE_UPDATED, is_hot ? TUPLE2_HEAP_ONLY : 0, row.data, row.bytes);

    struct edit edit;
    edit_start(&edit, &table->relation, TIDE_WAL_HEAP, is_hot ? HEAP_HOT_UPDATE : HEAP_UPDATE,
               txn->xid, &record, sizeof record);
    add_target(&edit, target, tuple, end);
    if (!is_same_page)
        (void)edit_add(&edit, 1, TIDE_FORK_MAIN, &victim->buf, NULL, 0);
    int error = finish(&edit, 2, new_visible, old_visible);
    if (error)
        return error;
    set_command(txn, target, record.new_slot);
    if (!is_hot)
        *tid = (tide_tid){target->block, record.new_slot};
    return 0;
}

int tide_row_update(tide_txn *txn, tide_table *table, tide_tid *tid, const void *data, size_t bytes,
                    unsigned flags)
{
    if (UNLIKELY(flags & ~TIDE_UPDATE_SAME_KEYS))
        return tide_fail(-EINVAL, "update flags %#x are unknown", flags);
    size_t room = TIDE_PAGE_ALIGN(HEADER_BYTES + bytes);
    struct victim victim;
    int error = check_write(txn, table, bytes) ?: claim_victim(txn, table, *tid, room, &victim);
    if (error)
        return error;
    tide_row row = {data, bytes, *tid};
    bool has_same_keys = flags & TIDE_UPDATE_SAME_KEYS;
    if (room <= tide_page_heap_free_space(victim.buf.page)) {
        error = replace(txn, table, &victim, &victim.buf, row, has_same_keys, tid);
    } else {
        tide_page_set_flag(victim.buf.page, TIDE_PAGE_FULL, true);
        tide_buf target;
        error = tp_space_find(table, room, 0, &victim.buf, &target)
                    ?: replace(txn, table, &victim, &target, row, has_same_keys, tid);
        tide_buf_release(&target);
    }
    release_victim(&victim, error);
    return error;
}
