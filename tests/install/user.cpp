// A C++ program that uses each installed part of the library, so that each must link.
#include <cstdio>
#include <tidepool/tidepool.h>

static int use_the_core()
{
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.frames = 64;
    options.format = tide_page_slotted_format(true);
    tide_pool *pool;
    tide_tids *tids;
    if (tide_pool_open("pool", &options, &pool) || tide_tids_create(1 << 20, &tids))
        return -1;
    tide_tids_destroy(tids);
    return tide_pool_close(pool);
}

static int use_the_rest()
{
#ifdef TIDEPOOL_TABLE_H
    tide_store *store;
    tide_tables *tables;
    return tide_store_open("store", nullptr, &store) || tide_tables_open(store, nullptr, &tables) ||
           tide_tables_close(tables) || tide_store_close(store);
#else
    return 0;
#endif
}

int main()
{
    bool has_failed = use_the_core() || use_the_rest();
    std::puts(has_failed ? tide_last_error() : tide_version());
    return has_failed;
}
