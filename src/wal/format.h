/* The bytes of a log, as PostgreSQL 18 lays them out.
 *
 * A segment is a run of pages, and each page starts with a header. Records start at multiples of
 * 8 and flow across pages. A record is its header, a header for each block, a header for its own
 * data, then each block's image and data, and last its own data. Only the first is aligned. */
#ifndef TIDEPOOL_WAL_FORMAT_H
#define TIDEPOOL_WAL_FORMAT_H

#include "base/isa.h"
#include "base/macros.h"

#include <limits.h>
#include <tidepool/wal.h>
#include <time.h>

/* ---- Segments and pages ---- */

#define WAL_PAGE_BYTES        8192U
#define WAL_IMAGE_BYTES       8192U /* A relation's page. */
#define WAL_MIN_SEGMENT_BYTES (1U << 20)
#define WAL_MAX_SEGMENT_BYTES (1U << 30)
#define WAL_PAGE_MAGIC        0xD118

enum {
    WAL_PAGE_CONTINUES = 0x1, /* It starts with the rest of a record. */
    WAL_PAGE_LONG_HEADER = 0x2,
    WAL_PAGE_IMAGES_OPTIONAL = 0x4,
    WAL_PAGE_OVERWRITES = 0x8, /* It stands where the rest of a record was lost in a crash. */
    WAL_PAGE_ALL_FLAGS = 0xF,
};

struct wal_page_header {
    uint16_t magic;
    uint16_t flags;
    uint32_t timeline;
    tide_lsn address;
    uint32_t remaining_bytes; /* Of the continued record, on this page and later ones. */
    uint32_t padding;
};

/* On a segment's first page. */
struct wal_long_page_header {
    struct wal_page_header page;
    uint64_t system_id;
    uint32_t segment_bytes;
    uint32_t page_bytes;
};

static_assert(sizeof(struct wal_page_header) == 24 && sizeof(struct wal_long_page_header) == 40,
              "PostgreSQL's layout");

static inline bool wal_is_segment_size(uint32_t bytes)
{
    return powerof2(bytes) && bytes >= WAL_MIN_SEGMENT_BYTES && bytes <= WAL_MAX_SEGMENT_BYTES;
}

static inline uint32_t wal_page_header_bytes(tide_lsn page_lsn, uint32_t segment_bytes)
{
    return (page_lsn & (segment_bytes - 1)) == 0 ? sizeof(struct wal_long_page_header)
                                                 : sizeof(struct wal_page_header);
}

static inline tide_lsn wal_align(tide_lsn lsn)
{
    return (lsn + 7) & ~(tide_lsn)7;
}

/* The file that holds a position. Segments are numbered lsn / segment_bytes. */
int tp_wal_segment_path(char out[PATH_MAX], const char *wal_dir, uint32_t timeline,
                        uint64_t segment, uint32_t segment_bytes);

/* False if the name is not a segment's. */
bool tp_wal_parse_segment_name(const char *name, uint32_t segment_bytes, uint32_t *timeline,
                               uint64_t *segment);

/* ---- Records ---- */

struct wal_record_header {
    uint32_t total_bytes;
    uint32_t xid;
    tide_lsn previous_lsn;
    uint8_t info;
    uint8_t manager;
    uint16_t padding;
    uint32_t checksum; /* CRC-32C of all after this header, then of the header up to here. */
};

static_assert(sizeof(struct wal_record_header) == 24, "PostgreSQL's layout");

#define WAL_INFO_MANAGER_BITS 0xF0

/* Each part's header starts with a block id, or with one of these. */
enum {
    WAL_PART_TOP_XID = 252,    /* A uint32_t follows. */
    WAL_PART_ORIGIN = 253,     /* A uint16_t follows. */
    WAL_PART_LONG_DATA = 254,  /* A uint32_t length follows. */
    WAL_PART_SHORT_DATA = 255, /* A uint8_t length follows. */
};

/* Then an image header if it has an image, a tide_relid unless it is the same as the last block's,
 * and a uint32_t block number. */
struct wal_block_header {
    uint8_t id;
    uint8_t fork_and_flags;
    uint16_t data_bytes;
};

enum {
    WAL_BLOCK_FORK_BITS = 0x0F,
    WAL_BLOCK_HAS_IMAGE = 0x10,
    WAL_BLOCK_HAS_DATA = 0x20,
    WAL_BLOCK_WILL_INIT = 0x40,
    WAL_BLOCK_SAME_RELATION = 0x80,
};

/* Then a uint16_t hole length, if it is compressed and has a hole. */
struct __attribute__((packed)) wal_image_header {
    uint16_t bytes;
    uint16_t hole_offset;
    uint8_t flags; /* WAL_IMAGE_HAS_HOLE, TIDE_BLOCK_APPLY_IMAGE and TIDE_BLOCK_IMAGE_... */
};

#define WAL_IMAGE_HAS_HOLE   0x01U
#define WAL_IMAGE_COMPRESSED (TIDE_BLOCK_IMAGE_PGLZ | TIDE_BLOCK_IMAGE_LZ4 | TIDE_BLOCK_IMAGE_ZSTD)

/* A CRC-32C starts as WAL_CRC_START, takes in bytes, and is inverted at the end. */
#define WAL_CRC_START UINT32_MAX
DECLARE_KERNEL(uint32_t, tp_crc32c, uint32_t crc, const void *bytes, size_t count);

static inline uint32_t tp_crc32c(uint32_t crc, const void *bytes, size_t count)
{
    return DISPATCH(tp_crc32c)(crc, bytes, count);
}

/* tide_wal_restore_image() for an image apart from its block. `flags` are the block's. */
int tp_wal_expand_image(const uint8_t *image, size_t bytes, size_t hole_offset, size_t hole_bytes,
                        unsigned flags, void *page);

/* ---- Kinds that concern the log or whole files; src/access has those that change pages ---- */

enum {
    XLOG_CHECKPOINT_SHUTDOWN = 0x00, /* struct wal_checkpoint */
    XLOG_CHECKPOINT_ONLINE = 0x10,   /* struct wal_checkpoint */
    XLOG_NOOP = 0x20,
    XLOG_NEXT_OID = 0x30,
    XLOG_SWITCH = 0x40, /* The rest of the segment is unused. */
    XLOG_BACKUP_END = 0x50,
    XLOG_PARAMETER_CHANGE = 0x60,
    XLOG_RESTORE_POINT = 0x70,
    XLOG_FPW_CHANGE = 0x80,
    XLOG_END_OF_RECOVERY = 0x90, /* struct wal_end_of_recovery */
    XLOG_FPI_FOR_HINT = 0xA0,
    XLOG_FPI = 0xB0,
    XLOG_OVERWRITE_CONTRECORD = 0xD0, /* struct wal_overwrite */
    XLOG_CHECKPOINT_REDO = 0xE0,      /* An int32_t wal_level. */
};

struct wal_checkpoint {
    tide_lsn redo_lsn;
    uint32_t timeline;
    uint32_t previous_timeline;
    uint8_t full_page_writes;
    int32_t wal_level;
    uint64_t next_xid; /* With its epoch. */
    uint32_t next_oid;
    uint32_t next_multixact;
    uint32_t next_multixact_offset;
    uint32_t oldest_xid;
    uint32_t oldest_xid_database;
    uint32_t oldest_multixact;
    uint32_t oldest_multixact_database;
    int64_t time_seconds;
    uint32_t oldest_commit_ts_xid;
    uint32_t newest_commit_ts_xid;
    uint32_t oldest_active_xid;
};

static_assert(sizeof(struct wal_checkpoint) == 88, "PostgreSQL's layout");

/* The clock of records: microseconds since 2000. */
static inline int64_t wal_time_now(void)
{
    const int64_t seconds_from_1970_to_2000 = 946684800;
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return (now.tv_sec - seconds_from_1970_to_2000) * 1000000 + now.tv_nsec / 1000;
}

struct wal_end_of_recovery {
    int64_t time_microseconds;
    uint32_t timeline;
    uint32_t previous_timeline;
    int32_t wal_level;
};

struct wal_overwrite {
    tide_lsn broken_lsn; /* The record whose rest was lost. */
    int64_t time_microseconds;
};

enum {
    STORAGE_CREATE = 0x10,   /* struct wal_create */
    STORAGE_TRUNCATE = 0x20, /* struct wal_truncate */
};

struct wal_create {
    tide_relid rel;
    uint32_t fork;
};

struct wal_truncate {
    uint32_t heap_blocks; /* The maps are cut to suit a main fork of this size. */
    tide_relid rel;
    uint32_t forks; /* TRUNCATE_*, in access/maps.h */
};

/* Our own: each holds any number of its items. */
enum {
    POOL_EXTEND = 0x00,   /* tide_page_id: the fork grew to `block` blocks. */
    POOL_TRUNCATE = 0x10, /* tide_page_id: the fork was cut to `block` blocks. */
    POOL_DROP = 0x20,     /* tide_relid */
};

enum {
    CLOG_ZERO_PAGE = 0x00, /* An int64_t page of pg_xact. */
    CLOG_TRUNCATE = 0x10,  /* The first such page to keep, then more. */
};

/* These hold uint32_t ids. */
enum {
    DATABASE_COPY = 0x00,   /* Database and tablespace, then those of the template. */
    DATABASE_CREATE = 0x10, /* Database and tablespace; later records fill it. */
    DATABASE_DROP = 0x20,   /* Database, a count, and that many tablespaces. */
};

enum {
    TABLESPACE_CREATE = 0x00, /* Its id, then a path and a zero byte. */
    TABLESPACE_DROP = 0x10,   /* Its id. */
};

enum {
    TRANSACTION_COMMIT = 0x00,
    TRANSACTION_PREPARE = 0x10,
    TRANSACTION_ABORT = 0x20,
    TRANSACTION_COMMIT_PREPARED = 0x30,
    TRANSACTION_ABORT_PREPARED = 0x40,
    TRANSACTION_ASSIGNMENT = 0x50,
    TRANSACTION_INVALIDATIONS = 0x60,
    TRANSACTION_KIND_BITS = 0x70,
    TRANSACTION_HAS_PARTS = 0x80,
};

/* The bits of `info` that tell a manager's kinds apart. */
static inline uint8_t wal_kind_bits(uint8_t manager, uint8_t info)
{
    return info & (manager == TIDE_WAL_TRANSACTION ? TRANSACTION_KIND_BITS : WAL_INFO_MANAGER_BITS);
}

/* Whether tide_wal_kind_name() has a name for it. */
bool tp_wal_kind_is_known(uint8_t manager, uint8_t info);

/* A commit or abort is an int64_t time and then, with TRANSACTION_HAS_PARTS, a uint32_t of these
 * bits and those parts, in this order. A list is an int32_t count and its items. */
enum {
    OUTCOME_DATABASE = 0x001,        /* Database and tablespace. */
    OUTCOME_SUBTRANSACTIONS = 0x002, /* A list of uint32_t. */
    OUTCOME_DROPPED_FILES = 0x004,   /* A list of tide_relid. */
    OUTCOME_DROPPED_STATS = 0x100,   /* A list of 16-byte items. */
    OUTCOME_INVALIDATIONS = 0x008,   /* A list of 16-byte items; only in a commit. */
    OUTCOME_PREPARED_XID = 0x010,    /* A uint32_t. */
};

#endif
