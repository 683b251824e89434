/* A small store on a simulated disk or a real one, and what its tests do to it most. */
#ifndef TIDEPOOL_TESTS_STORE_FIXTURE_H
#define TIDEPOOL_TESTS_STORE_FIXTURE_H

#include "base/macros.h"
#include "tests/support/harness.h"
#include "tests/support/sim_disk.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tidepool/standby.h>

#define SEGMENT_BYTES (1U << 20)
#define LOG_PAGE      8192U
#define RELID(number) ((tide_relid){TIDE_DEFAULT_TABLESPACE, 5, number})

/* The fixture's own record type. It adds its data to each page as an item, first emptying a page
 * that lacks room, and fails if its info is INFO_FAILS_ON_SECOND and the page is the second. */
#define ITEM_MANAGER         200
#define INFO_FAILS_ON_SECOND 0x10

void add_item(void *page, const void *item, size_t bytes);

struct fixture {
    struct sim_disk *disk; /* NULL on the real file system. */
    const char *dir;
    tide_record_type type;
    tide_pool_options pool;
    tide_store_options options; /* Nothing runs at intervals or by volume. */
    tide_standby_options standby;
    tide_store *store;
    _Atomic uint64_t pageless_records_replayed;
};

/* These set the options, and open nothing. */
void fixture_simulate(struct fixture *fixture);
void fixture_on_disk(struct fixture *fixture, const char *dir);
void fixture_end(struct fixture *fixture);

int fixture_try_open(struct fixture *fixture);
void fixture_open(struct fixture *fixture);
void fixture_close(struct fixture *fixture);
void fixture_abandon(struct fixture *fixture);
/* Cuts the power, keeping nothing unsynced, and opens the store again. */
void fixture_crash_and_open(struct fixture *fixture);

tide_store_stats stats_of(tide_store *store);
void checkpoint(tide_store *store);

/* ---- Counters: pages that hold one number in their special area, and are 0 while new ---- */

/* These give a handle that the store closes. */
tide_rel *make_counters(tide_store *store, uint32_t number, uint32_t blocks);
tide_rel *open_rel(tide_store *store, uint32_t number);

int64_t *counter_in(void *page);
int64_t read_counter(tide_rel *rel, uint32_t block);
int add_to_counter(tide_store *store, tide_rel *rel, uint32_t block, int64_t amount,
                   unsigned flags);

/* ---- The log ---- */

/* Logs records without pages that have this much data in all, and does not wait. */
int log_filler(tide_store *store, size_t bytes);

/* In timeline 1. The string lasts until the next call. */
const char *segment_path(const char *wal_dir, tide_lsn lsn);
unsigned count_segments(const tide_io *io, const char *wal_dir);

/* Through the disk's back door. Writing makes the file if need be, and syncs it. */
size_t read_bytes(struct sim_disk *disk, const char *path, void *out, size_t bytes,
                  uint64_t offset);
void write_bytes(struct sim_disk *disk, const char *path, const void *data, size_t bytes,
                 uint64_t offset);
void flip_bit(struct sim_disk *disk, const char *path, uint64_t offset);

#endif
