/* Opening and closing a store's tables. */
#include "table/tables.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "store/log.h"

static void free_tables(tide_tables *tables)
{
    tp_catalog_close(tables);
    tp_store_release_xacts(tables->store);
    NOTE_CLOSED(tables);
    free(tables->running);
    free(tables);
}

int tide_tables_open(tide_store *store, const tide_tables_options *options, tide_tables **out)
{
    tide_tables_options settings = TIDE_TABLES_OPTIONS_INIT;
    *out = NULL;
    int error = tp_read_options(&settings, sizeof settings, options, "TIDE_TABLES_OPTIONS_INIT");
    if (error)
        return error;
    if (settings.max_xid_age == 0 || settings.max_xid_age > TIDE_MAX_XID_AGE)
        return tide_fail(-EINVAL, "max_xid_age is %u, but must be from 1 to %u",
                         settings.max_xid_age, TIDE_MAX_XID_AGE);
    if (!xid_is_normal(settings.first_xid))
        return tide_fail(-EINVAL, "first_xid is %u, but must be at least %u", settings.first_xid,
                         FIRST_NORMAL_XID);

    tide_tables *tables = tp_allocate_aligned(CACHE_LINE, sizeof *tables);
    if (!tables)
        return -ENOMEM;
    if (!tp_store_claim_xacts(store)) {
        free(tables);
        return tide_fail(-EBUSY, "the store's tables are already open");
    }
    NOTE_OPEN(tables);
    *tables = (tide_tables){
        .store = store,
        .xacts = tp_store_xacts(store),
        .max_xid_age = settings.max_xid_age,
    };
    TAILQ_INIT(&tables->open);
    error = tp_catalog_open(tables, settings.first_xid);
    if (error) {
        free_tables(tables);
        return error;
    }
    tables->reserved_xid = tables->next_xid;
    tables->horizon = tables->next_xid;
    tp_catalog_find_oldest(tables, NULL);
    *out = tables;
    return 0;
}

int tide_tables_close(tide_tables *tables)
{
    ASSERT_OPEN(tables);
    if (!tables)
        return 0;
    if (tables->open_count > 0)
        return tide_fail(-EBUSY, "%u transactions are still open", tables->open_count);
    /* Hands back the unused ids. If that fails, the next open merely skips them. */
    if (tables->reserved_xid != tables->next_xid)
        (void)tp_catalog_set_reserved_xid(tables, tables->next_xid);
    free_tables(tables);
    return 0;
}

void tide_tables_get_stats(tide_tables *tables, tide_tables_stats *out)
{
    ASSERT_OPEN(tables);
    *out = (tide_tables_stats){0};
    tp_catalog_find_oldest(tables, out);
    lock_acquire(&tables->txn_lock);
    out->next_xid = tables->next_xid;
    out->horizon_xid = tables->horizon;
    out->open_transactions = tables->open_count;
    uint32_t age = tables->next_xid - tables->oldest_xid;
    lock_release(&tables->txn_lock);
    out->xids_left = tables->max_xid_age - MIN(age, tables->max_xid_age);
}
