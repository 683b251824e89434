/* Directories on a small simulated disk, made afresh for each input. */
#ifndef TIDEPOOL_TESTS_FUZZ_DISK_H
#define TIDEPOOL_TESTS_FUZZ_DISK_H

#include "tests/fuzz/fuzz.h"
#include "tests/support/sim_disk.h"
#include "wal/pg_control.h"

#include <tidepool/store.h>

#define DIR_PATH      "/db"
#define SEGMENT_BYTES WAL_MIN_SEGMENT_BYTES
#define SEGMENT_FILE  DIR_PATH "/pg_wal/000000010000000000000001"
#define FIRST_LSN     ((tide_lsn)SEGMENT_BYTES + sizeof(struct wal_long_page_header))
#define TABLE_ID      ((tide_relid){TIDE_DEFAULT_TABLESPACE, 5, 7})

/* It fills up, as a real one would if a record named a far block. */
struct sim_disk *small_disk(void);

/* Replaces a file, and makes its folder. Fails only if the path cannot be a file's. */
int put_file(struct sim_disk *disk, const char *path, const void *data, size_t bytes);

tide_pool_options small_pool(struct sim_disk *disk);

/* These return whether they succeeded. */
bool open_store(struct sim_disk *disk, tide_store **out);
bool replay_disk(struct sim_disk *disk);

/* The start of a log's first segment. */
struct log {
    _Alignas(8) uint8_t bytes[4 * FUZZ_MAX_BYTES];
    size_t length;
    tide_lsn last_lsn;
};

/* Starts it with a checkpoint. */
void log_start(struct log *log);
/* Gives the record the right link and checksum, and lays it over the log's pages. */
void log_append(struct log *log, struct wal_record_header *record);

void seal_pg_control(struct pg_control *control);

/* Makes a crashed PostgreSQL directory with this log. */
void put_cluster(struct sim_disk *disk, const struct log *log, bool has_checksums);

#endif
