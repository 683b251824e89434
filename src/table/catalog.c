/* The list of tables, in memory and in the catalog relation.
 *
 * The catalog is slotted pages. Block 0 has one item, the header, and later blocks have an entry
 * for each table. An entry is durable before its relation is made, and removed after it, so a crash
 * can leave only an entry without a relation, which the next open removes. */
#include "access/maps.h"
#include "access/xact_log.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "table/tables.h"

#include <search.h>
#include <string.h>

#define CATALOG_MAGIC   0x4C425454 /* "TTBL" */
#define CATALOG_VERSION 1
#define MIN_FILLFACTOR  10

static const tide_relid catalog_id = {TIDE_GLOBAL_TABLESPACE, 0, TIDE_CATALOG_NUMBER};
static const tide_tid header_place = {0, 1};

struct catalog_header {
    uint32_t magic;
    uint32_t version;
    uint32_t reserved_xid;
    uint32_t zeros[5];
};

struct catalog_entry {
    tide_relid id;
    uint32_t fillfactor;
    uint32_t frozen_xid;
    uint32_t zeros[3];
};

/* ---- The relation ---- */

/* Adds or replaces an item, or with NULL removes it. An offset of TIDE_ANY_SLOT is filled in. */
static int edit_page(void *page, tide_tid *place, const void *item, size_t bytes)
{
    if (tide_page_is_new(page))
        (void)tide_page_init(page, 0);
    if (!item) {
        tide_page_set_unused(page, place->offset);
        return tide_page_compact(page);
    }
    if (tide_page_has_slot(page, place->offset))
        return tide_page_overwrite(page, place->offset, item, bytes);
    unsigned slot = 0;
    int error = tide_page_add(page, place->offset, item, bytes, 0, &slot);
    place->offset = (uint16_t)slot;
    return error;
}

/* Gives 1 if the page has no room. The change is logged, but not yet durable. */
static int write_item(tide_tables *tables, tide_tid *place, const void *item, size_t bytes)
{
    tide_change *change;
    int error = tide_rel_extend_to(tables->catalog, TIDE_FORK_MAIN, place->block + 1)
                    ?: tide_change_begin(tables->store, &change);
    if (error)
        return error;
    void *page;
    error = tide_change_get(change, tables->catalog, TIDE_FORK_MAIN, place->block, &page);
    if (!error) {
        error = edit_page(page, place, item, bytes);
        error = error == -ENOSPC ? 1 : error;
    }
    if (!error)
        return tide_change_commit(change, TIDE_COMMIT_NO_WAIT, NULL);
    tide_change_abandon(change);
    return error;
}

int tp_catalog_set_reserved_xid(tide_tables *tables, uint32_t xid)
{
    struct catalog_header header = {CATALOG_MAGIC, CATALOG_VERSION, xid, {0}};
    tide_tid place = header_place;
    return write_item(tables, &place, &header, sizeof header);
}

static int write_entry(tide_table *table, uint32_t frozen_xid)
{
    struct catalog_entry entry = {table->relation.id, table->fillfactor, frozen_xid, {0}};
    return write_item(table->tables, &table->catalog_entry, &entry, sizeof entry);
}

static int add_entry(tide_table *table)
{
    for (tide_tables *tables = table->tables;; tables->first_free_page++) {
        table->catalog_entry = (tide_tid){tables->first_free_page, TIDE_ANY_SLOT};
        int result = write_entry(table, table->frozen_xid);
        if (result <= 0)
            return result;
    }
}

static int remove_entry(tide_tables *tables, tide_tid place)
{
    tables->first_free_page = MIN(tables->first_free_page, place.block);
    int error = write_item(tables, &place, NULL, 0);
    tables->stale_entry = error ? place : (tide_tid){0};
    return error;
}

/* Comes before each create and drop. Left there, the entry would claim a new relation of its id. */
static int remove_stale_entry(tide_tables *tables)
{
    return tables->stale_entry.offset ? remove_entry(tables, tables->stale_entry) : 0;
}

/* ---- The tree in memory. Callers hold catalog_lock. ---- */

static int compare_tables(const void *left_table, const void *right_table)
{
    tide_relid left = ((const tide_table *)left_table)->relation.id;
    tide_relid right = ((const tide_table *)right_table)->relation.id;
    return COMPARE(left.tablespace, right.tablespace) ?: COMPARE(left.database, right.database)
                                                      ?: COMPARE(left.number, right.number);
}

static tide_table *find_table(tide_tables *tables, tide_relid id)
{
    tide_table **node = tfind(&(tide_table){.relation.id = id}, &tables->tree, compare_tables);
    return node ? *node : NULL;
}

static tide_table *remember_table(tide_tables *tables, const struct catalog_entry *entry)
{
    tide_table *table = tp_allocate(1, sizeof *table);
    if (!table)
        return NULL;
    table->relation = (struct relation){NULL, entry->id, tables->store, tables->xacts};
    table->tables = tables;
    table->fillfactor = entry->fillfactor;
    table->frozen_xid = entry->frozen_xid;
    for (unsigned lane = 0; lane < INSERT_LANES; lane++)
        table->insert_blocks[lane] = NO_BLOCK;
    if (!tsearch(table, &tables->tree, compare_tables)) {
        free(table);
        (void)tide_fail(-ENOMEM, "out of memory for the list of tables");
        return NULL;
    }
    tables->table_count++;
    return table;
}

static void forget_table(tide_table *table)
{
    (void)tdelete(table, &table->tables->tree, compare_tables);
    table->tables->table_count--;
}

static void free_table(void *table)
{
    NOTE_CLOSED(table);
    tide_rel_close(((tide_table *)table)->relation.rel);
    free(table);
}

struct walk {
    void (*visit)(void *argument, tide_table *table);
    void *argument;
};

static void visit_node(const void *node, VISIT moment, void *walk)
{
    if (moment == postorder || moment == leaf) /* In this API, postorder means in order. */
        ((struct walk *)walk)->visit(((struct walk *)walk)->argument, *(tide_table *const *)node);
}

static void walk_tables(tide_tables *tables, void (*visit)(void *, tide_table *), void *argument)
{
    twalk_r(tables->tree, visit_node, &(struct walk){visit, argument});
}

/* ---- Loading ---- */

/* 1 or 0, or a negative errno. */
static int relation_exists(tide_tables *tables, tide_relid id)
{
    tide_rel *rel;
    int error = tide_rel_open(tide_store_pool(tables->store), id, &rel);
    if (!error)
        tide_rel_close(rel);
    return error == -ENOENT ? 0 : error ?: 1;
}

static int fail_damaged(uint32_t block)
{
    return tide_fail(-EBADMSG, "block %u of global/%u is not part of a catalog of tables", block,
                     TIDE_CATALOG_NUMBER);
}

static int load_header(tide_tables *tables, const void *page)
{
    size_t bytes;
    const struct catalog_header *header = tide_page_get(page, header_place.offset, &bytes);
    if (!header || bytes < sizeof *header || header->magic != CATALOG_MAGIC)
        return fail_damaged(0);
    if (header->version != CATALOG_VERSION)
        return tide_fail(-ENOTSUP, "the catalog of tables has version %u, but this library's is %u",
                         header->version, CATALOG_VERSION);
    tables->next_xid = header->reserved_xid;
    return xid_is_normal(tables->next_xid) ? 0 : fail_damaged(0);
}

static int load_entry(tide_tables *tables, const void *page, tide_tid place)
{
    size_t bytes;
    const struct catalog_entry *entry = tide_page_get(page, place.offset, &bytes);
    if (!entry)
        return 0;
    if (bytes != sizeof *entry || entry->fillfactor < MIN_FILLFACTOR || entry->fillfactor > 100 ||
        find_table(tables, entry->id))
        return fail_damaged(place.block);
    int exists = relation_exists(tables, entry->id);
    if (exists <= 0)
        return exists ?: remove_entry(tables, place);
    tide_table *table = remember_table(tables, entry);
    if (!table)
        return -ENOMEM;
    table->catalog_entry = place;
    return 0;
}

static int load_page(tide_tables *tables, uint32_t block)
{
    _Alignas(8) uint8_t page[TIDE_PAGE_BYTES];
    tide_buf buf;
    int error = tide_buf_get(tables->catalog, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf);
    if (error)
        return error;
    memcpy(page, buf.page, sizeof page);
    tide_buf_release(&buf);
    if (tide_page_is_new(page)) /* A crash can keep an extension, and lose the log before it. */
        return 0;
    if (block == header_place.block)
        return load_header(tables, page);
    if (tables->next_xid == NO_XID)
        return fail_damaged(header_place.block);
    for (unsigned slot = 1; !error && slot <= tide_page_slot_count(page); slot++)
        error = load_entry(tables, page, (tide_tid){block, (uint16_t)slot});
    return error;
}

int tp_catalog_open(tide_tables *tables, uint32_t first_xid)
{
    tide_pool *pool = tide_store_pool(tables->store);
    tables->first_free_page = header_place.block + 1;
    int error = tide_rel_open(pool, catalog_id, &tables->catalog);
    if (error == -ENOENT)
        error = tide_rel_create(pool, catalog_id, &tables->catalog);
    uint32_t nblocks = 0;
    if (!error)
        error = tide_rel_nblocks(tables->catalog, TIDE_FORK_MAIN, &nblocks);
    for (uint32_t block = 0; !error && block < nblocks; block++)
        error = load_page(tables, block);
    if (error || tables->next_xid != NO_XID)
        return error;
    tables->next_xid = first_xid;
    return tp_xacts_start_page(tables, first_xid) ?: tp_catalog_set_reserved_xid(tables, first_xid);
}

void tp_catalog_close(tide_tables *tables)
{
    tdestroy(tables->tree, free_table);
    while (!LIST_EMPTY(&tables->dropped)) {
        tide_table *table = LIST_FIRST(&tables->dropped);
        LIST_FIRST(&tables->dropped) = LIST_NEXT(table, dropped_link);
        free_table(table);
    }
    tide_rel_close(tables->catalog);
}

/* ---- The oldest id in use ---- */

static void keep_if_older(void *oldest, tide_table *table)
{
    const tide_table *known = *(tide_table **)oldest;
    if (!known || xid_precedes(table->frozen_xid, known->frozen_xid))
        *(tide_table **)oldest = table;
}

void tp_catalog_find_oldest(tide_tables *tables, tide_tables_stats *stats)
{
    tide_table *oldest = NULL;
    lock_acquire(&tables->catalog_lock);
    walk_tables(tables, keep_if_older, &oldest);
    tables->oldest_xid = oldest ? oldest->frozen_xid : tables->horizon;
    if (stats && oldest) {
        stats->table_count = tables->table_count;
        stats->oldest_table = oldest->relation.id;
    }
    lock_release(&tables->catalog_lock);
}

/* Called when a table that needed ids from `old_xid` on needs them only from `new_xid`. */
static int release_xids(tide_tables *tables, uint32_t old_xid, uint32_t new_xid)
{
    if (old_xid / XACTS_PER_FILE == new_xid / XACTS_PER_FILE)
        return 0;
    tp_catalog_find_oldest(tables, NULL);
    lock_acquire(&tables->catalog_lock);
    uint32_t needed_xid = tables->oldest_xid;
    /* Until a dropped table is closed, a call that began before the drop may hold its pages. */
    for (const tide_table *table = LIST_FIRST(&tables->dropped); table;
         table = LIST_NEXT(table, dropped_link))
        needed_xid = xid_older(needed_xid, table->frozen_xid);
    lock_release(&tables->catalog_lock);
    return tp_xacts_trim(tables, needed_xid);
}

static int fail_dropped(const tide_table *table)
{
    return tide_fail(-ESTALE, "table " RELID_FORMAT " was dropped", RELID_ARGS(table->relation.id));
}

int tp_catalog_set_frozen_xid(tide_table *table, uint32_t xid)
{
    uint32_t old_xid = table->frozen_xid;
    if (!xid_precedes(old_xid, xid))
        return 0;
    lock_acquire(&table->tables->catalog_lock);
    int error = table->is_dropped ? fail_dropped(table) : write_entry(table, xid);
    if (!error)
        table->frozen_xid = xid;
    lock_release(&table->tables->catalog_lock);
    return error ?: release_xids(table->tables, old_xid, xid);
}

/* ---- Public calls ---- */

static int create_locked(tide_tables *tables, tide_relid id, uint32_t fillfactor, tide_table **out)
{
    int error = remove_stale_entry(tables);
    if (error)
        return error;
    int exists = find_table(tables, id) ? 1 : relation_exists(tables, id);
    if (exists < 0)
        return exists;
    if (exists)
        return tide_fail(-EEXIST, "relation " RELID_FORMAT " already exists", RELID_ARGS(id));
    tide_table *table =
        remember_table(tables, &(struct catalog_entry){id, fillfactor, tables->horizon, {0}});
    if (!table)
        return -ENOMEM;
    error = add_entry(table);
    if (!error) {
        /* A crash may keep the relation's file whether or not it keeps the log. */
        error = tide_store_flush(tables->store, TIDE_LSN_ALL)
                    ?: tide_rel_create(tide_store_pool(tables->store), id, &table->relation.rel);
        struct failure failure = {0};
        if (tp_failure_keep(&failure, error)) {
            (void)remove_entry(tables, table->catalog_entry);
            (void)tp_failure_raise(&failure);
        }
    }
    if (error) {
        forget_table(table);
        free(table);
        return error;
    }
    NOTE_OPEN(table);
    table->handles = 1;
    *out = table;
    return 0;
}

int tide_table_create(tide_tables *tables, tide_relid id, const tide_table_options *options,
                      tide_table **out)
{
    ASSERT_OPEN(tables);
    tide_table_options settings = TIDE_TABLE_OPTIONS_INIT;
    *out = NULL;
    int error = tp_read_options(&settings, sizeof settings, options, "TIDE_TABLE_OPTIONS_INIT");
    if (error)
        return error;
    if (settings.fillfactor < MIN_FILLFACTOR || settings.fillfactor > 100)
        return tide_fail(-EINVAL, "the fillfactor is %u, but must be from %u to 100",
                         settings.fillfactor, MIN_FILLFACTOR);
    tide_table *table = NULL;
    lock_acquire(&tables->catalog_lock);
    error = create_locked(tables, id, settings.fillfactor, &table);
    lock_release(&tables->catalog_lock);
    if (!error)
        error = tide_store_flush(tables->store, TIDE_LSN_ALL);
    if (error)
        tide_table_close(table);
    else
        *out = table;
    return error;
}

int tide_table_open(tide_tables *tables, tide_relid id, tide_table **out)
{
    ASSERT_OPEN(tables);
    int error = 0;
    *out = NULL;
    lock_acquire(&tables->catalog_lock);
    tide_table *table = find_table(tables, id);
    if (!table)
        error = tide_fail(-ENOENT, "there is no table " RELID_FORMAT, RELID_ARGS(id));
    else if (table->handles == 0)
        error = tide_rel_open(tide_store_pool(tables->store), id, &table->relation.rel);
    if (table && !error) {
        NOTE_OPEN(table);
        table->handles++;
        *out = table;
    }
    lock_release(&tables->catalog_lock);
    return error;
}

void tide_table_close(tide_table *table)
{
    ASSERT_OPEN(table);
    if (!table)
        return;
    tide_tables *tables = table->tables;
    bool is_gone = false;
    lock_acquire(&tables->catalog_lock);
    if (--table->handles == 0) {
        tide_rel_close(table->relation.rel);
        NOTE_CLOSED(table);
        table->relation.rel = NULL;
        if ((is_gone = table->is_dropped))
            LIST_REMOVE(table, dropped_link);
    }
    lock_release(&tables->catalog_lock);
    if (!is_gone)
        return;
    (void)release_xids(tables, table->frozen_xid, tables->horizon); /* Or else the next one will. */
    free(table);
}

int tide_table_drop(tide_table *table)
{
    ASSERT_OPEN(table);
    tide_tables *tables = table->tables;
    lock_acquire(&tables->catalog_lock);
    int error = table->is_dropped ? fail_dropped(table) : remove_stale_entry(tables);
    if (!error)
        error = tide_rel_drop(&table->relation.rel, 1);
    if (!table->is_dropped && (!error || error == -ESTALE)) { /* Perhaps with its database. */
        table->is_dropped = true;
        forget_table(table);
        LIST_INSERT_HEAD(&tables->dropped, table, dropped_link);
        error = remove_entry(tables, table->catalog_entry);
    }
    lock_release(&tables->catalog_lock);
    return error;
}

static tide_table_info info_of(const tide_table *table)
{
    return (tide_table_info){table->relation.id, table->fillfactor, table->frozen_xid, {0}};
}

void tide_table_get_info(tide_table *table, tide_table_info *out)
{
    ASSERT_OPEN(table);
    *out = info_of(table);
}

tide_rel *tide_table_rel(tide_table *table)
{
    ASSERT_OPEN(table);
    return table->relation.rel;
}

static void append_info(void *end, tide_table *table)
{
    *(*(tide_table_info **)end)++ = info_of(table);
}

int tide_tables_list(tide_tables *tables, int (*visit)(void *argument, const tide_table_info *info),
                     void *argument)
{
    ASSERT_OPEN(tables);
    lock_acquire(&tables->catalog_lock);
    tide_table_info *infos = tp_allocate(tables->table_count + 1, sizeof *infos);
    tide_table_info *end = infos;
    if (infos)
        walk_tables(tables, append_info, &end);
    lock_release(&tables->catalog_lock);
    int result = infos ? 0 : -ENOMEM;
    for (const tide_table_info *info = infos; result == 0 && info < end; info++)
        result = visit(argument, info);
    free(infos);
    return result;
}
