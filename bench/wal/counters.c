#include "bench/wal/counters.h"

static const tide_relid counters_id = {TIDE_DEFAULT_TABLESPACE, 1, 1};

static uint64_t *counter_in(void *page)
{
    return tide_page_special(page, sizeof(uint64_t));
}

static int apply_nothing(void *context, const tide_wal_record *record, const tide_wal_block *block,
                         void *page)
{
    (void)context, (void)record, (void)block, (void)page;
    return 0;
}

tide_store_options counters_options(void)
{
    static const tide_record_type type = {TIDE_WAL_FIRST_CUSTOM, NULL, apply_nothing};
    static tide_pool_options pool;
    pool = pool_options_for(pool_size_or(128 * MIB));
    tide_store_options options = TIDE_STORE_OPTIONS_INIT;
    options.pool = &pool;
    options.record_types = &type;
    options.record_type_count = 1;
    return options;
}

tide_rel *counters_create(tide_store *store)
{
    tide_rel *rel;
    must(tide_rel_create(tide_store_pool(store), counters_id, &rel));
    must(tide_rel_extend_to(rel, TIDE_FORK_MAIN, COUNTER_PAGES));
    for (uint32_t block = 0; block < COUNTER_PAGES; block++)
        counters_add(store, rel, block);
    return rel;
}

tide_lsn counters_add(tide_store *store, tide_rel *rel, uint32_t block)
{
    static const char item[TRIAL_ITEM_BYTES];
    tide_change *change;
    void *page;
    tide_lsn lsn = 0;
    must(tide_change_begin(store, &change));
    must(tide_change_get(change, rel, TIDE_FORK_MAIN, block, &page));
    if (tide_page_is_new(page)) {
        must(tide_page_init(page, sizeof(uint64_t)));
        for (unsigned i = 0; i < TRIAL_PAGE_ITEMS; i++)
            must(tide_page_add(page, TIDE_ANY_SLOT, item, sizeof item, 0, NULL));
    }
    ++*counter_in(page);
    must(tide_change_commit(change, TIDE_COMMIT_NO_WAIT, &lsn));
    return lsn;
}

uint64_t counters_sum(tide_store *store)
{
    tide_rel *rel;
    uint64_t sum = 0;
    must(tide_rel_open(tide_store_pool(store), counters_id, &rel));
    for (uint32_t block = 0; block < COUNTER_PAGES; block++) {
        tide_buf buf;
        must(tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf));
        sum += *counter_in(buf.page);
        tide_buf_release(&buf);
    }
    tide_rel_close(rel);
    return sum;
}
