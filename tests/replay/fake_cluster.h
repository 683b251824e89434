/* A PostgreSQL data directory made by hand, with a log that a test writes record by record.
 * It shares no code with the library's writer, and can write what no sound writer would. */
#ifndef TIDEPOOL_TESTS_REPLAY_FAKE_CLUSTER_H
#define TIDEPOOL_TESTS_REPLAY_FAKE_CLUSTER_H

#include "cli/support.h"
#include "tests/support/harness.h"
#include "tests/support/sim_disk.h"
#include "wal/pg_control.h"

#include <string.h>
#include <tidepool/page.h>
#include <tidepool/replay.h>

#define FAKE_SEGMENT_BYTES WAL_MIN_SEGMENT_BYTES
#define FAKE_LOG_START     ((tide_lsn)FAKE_SEGMENT_BYTES)
#define FAKE_LOG_BYTES     (8 * FAKE_SEGMENT_BYTES)

#define REL(number)         ((tide_relid){TIDE_DEFAULT_TABLESPACE, 5, number})
#define PAGE(number, block) ((tide_page_id){REL(number), TIDE_FORK_MAIN, block})
#define VM_PAGE(number)     ((tide_page_id){REL(number), TIDE_FORK_VM, 0})

/* Designators for the data of a record or a block. */
#define DATA(object) .data = (const void *)&(object), .data_bytes = sizeof(object)
#define WORDS_32(...)                                                                              \
    .data = (const void *)(const uint32_t[]){__VA_ARGS__},                                         \
    .data_bytes = sizeof((uint32_t[]){__VA_ARGS__})
#define BLOCKS(...)                                                                                \
    .blocks = (const tide_wal_block[]){__VA_ARGS__},                                               \
    .block_count = sizeof((tide_wal_block[]){__VA_ARGS__}) / sizeof(tide_wal_block)

struct page {
    _Alignas(8) uint8_t bytes[TIDE_PAGE_BYTES];
};

struct fake {
    struct sim_disk *disk; /* NULL on the real file system. */
    const tide_io *io;     /* For the test's own use. */
    const char *dir;
    const char *wal_dir;
    struct pg_control control;

    uint8_t *log; /* From FAKE_LOG_START. */
    tide_lsn end_lsn, last_lsn;
    uint32_t timeline;
    uint16_t next_page_flags;

    /* What fake_replay() uses. It starts as one thread and a small pool, in place. */
    tide_replay_options options;
    tide_pool_options pool;
    tide_replay_report *report;
};

/* Each starts the log with a checkpoint, and lasts as long as the test. */
struct fake *fake_cluster(void);
struct fake *fake_cluster_on_disk(void);

/* Appends a record in memory, and returns where it starts. */
tide_lsn fake_append(struct fake *fake, const tide_wal_record *record);
#define APPEND(fake, manager_, info_, ...)                                                         \
    fake_append(fake, &(tide_wal_record){.manager = (manager_), .info = (info_), __VA_ARGS__})

/* Appends records that change nothing, up to exactly this position. */
void fake_fill_to(struct fake *fake, tide_lsn lsn);
/* Appends a record that changes nothing, with this much data. */
tide_lsn fake_append_filler(struct fake *fake, size_t data_bytes);

tide_lsn fake_append_image(struct fake *fake, tide_page_id id, const struct page *page);
/* A generic record that sets the page's last 8 bytes. */
tide_lsn fake_append_delta(struct fake *fake, tide_page_id id, uint64_t mark);
tide_lsn fake_append_truncate(struct fake *fake, tide_relid rel, uint32_t blocks);
tide_lsn fake_append_drop(struct fake *fake, tide_relid rel);

/* A place in the log in memory, to damage. */
void *fake_log_at(struct fake *fake, tide_lsn lsn);
/* Makes a changed record's checksum right again. It must lie within a page. */
void fake_reseal(struct fake *fake, tide_lsn lsn);

/* Writes the control file and the log's segments. */
void fake_save(struct fake *fake);
/* Saves, and runs tide_replay(). */
int fake_replay(struct fake *fake);

/* ---- Files, by names relative to the directory ---- */

const char *fake_path(const struct fake *fake, const char *name);
const char *fake_file_of(tide_page_id id);
void fake_write(struct fake *fake, const char *name, const void *data, size_t bytes, size_t offset);
/* A file's length, or -ENOENT. */
int64_t fake_size(const struct fake *fake, const char *name);

/* An empty page whose special area holds `mark`. */
struct page marked_page(uint64_t mark);
uint64_t mark_of(const struct page *page);

/* Writes a page with its checksum. */
void fake_put_page(struct fake *fake, tide_page_id id, struct page page);
/* Fails the test if the page is absent, or if its checksum is wrong. */
struct page fake_get_page(const struct fake *fake, tide_page_id id);

#endif
