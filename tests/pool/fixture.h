/* One pool for each test, and pages that say whose they are. Helpers fail the test on any error. */
#ifndef TIDEPOOL_TESTS_POOL_FIXTURE_H
#define TIDEPOOL_TESTS_POOL_FIXTURE_H

#include "base/macros.h"
#include "tests/support/harness.h"
#include "tests/support/sim_disk.h"
#include "tests/support/task.h"

#include <tidepool/pool.h>

#define MAIN       TIDE_FORK_MAIN
#define PAGE_BYTES 8192 /* The default. */
#define DATABASE   5
#define REL_PATH   "/db/base/5/" /* On the simulated disk. */

extern struct sim_disk *disk; /* NULL with real files. */
extern const char *pool_dir;
extern tide_pool_options options;
extern tide_pool *pool;

/* These set the variables above, for a pool with no background writer, but open nothing. */
void use_sim_disk(size_t frames);
void use_real_files(size_t frames);

void open_pool(void);
void start_pool(size_t frames); /* On a simulated disk. */
void close_pool(void);          /* Also checks that no file stays open. */
void abandon_pool(void);        /* Likewise. */
void reopen_pool(void);
/* Abandons the pool, loses all that was not synced, and opens it again. */
void lose_power(void);

tide_pool_stats stats(void);

static inline tide_relid relid(uint32_t number)
{
    return (tide_relid){TIDE_DEFAULT_TABLESPACE, DATABASE, number};
}

/* Makes a relation whose main fork has this many blocks, all written at version 1. */
tide_rel *make_rel(uint32_t number, uint32_t nblocks);
/* Likewise, but checkpointed and with no page resident. */
tide_rel *make_cold_rel(uint32_t number, uint32_t nblocks);
tide_rel *open_rel(uint32_t number);
uint32_t nblocks_of(tide_rel *rel, tide_fork fork);
uint32_t resident_pages_of(uint32_t number);
int truncate_to(tide_rel *rel, uint32_t nblocks);
int discard_buffers(tide_rel *rel, unsigned flags);

/* A page is one stamp, repeated. Version 0 is all zeros. A page format owns the last stamp. */
struct stamp {
    uint32_t number, fork, block, version;
};

void stamp_page(void *page, struct stamp stamp);
/* Fails the test unless the page is whole, and is either zeros or the page that `owner` names. */
uint32_t version_of(const void *page, struct stamp owner);

/* These get the page and release it. */
int try_write(tide_rel *rel, tide_fork fork, uint32_t block, tide_latch latch, uint32_t version);
int try_read(tide_rel *rel, tide_fork fork, uint32_t block, uint32_t *version);

/* These are for the main fork, and blocks from `first` up to but not including `end`. */
void write_blocks(tide_rel *rel, uint32_t first, uint32_t end, uint32_t version);
void expect_blocks(tide_rel *rel, uint32_t first, uint32_t end, uint32_t version);
tide_buf hold(tide_rel *rel, uint32_t block, tide_latch latch);
/* The version in the file. The block must be in the relation's first segment. */
uint32_t stored_version(uint32_t number, uint32_t block);

/* Keeps a checksum in the last stamp's place, and gives a page's version as its LSN. */
extern const tide_page_format checked_format;

/* Calls to give to task_start(). */
int run_checkpoint(void *unused);
int run_drop(void *rel);
int run_truncate_to_zero(void *rel);

struct get_call {
    tide_rel *rel;
    uint32_t block;
    tide_latch latch;
    tide_buf buf; /* Out; on success the page stays held. */
};

int run_get(void *get_call);

#endif
