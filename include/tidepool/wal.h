/* Records of a write-ahead log in PostgreSQL 18's format, and a reader for them.
 *
 * A log is one stream of bytes, cut into segment files, and a position in it is an LSN. A record
 * belongs to a resource manager, names up to 33 blocks, and carries bytes for each of them and
 * bytes of its own. The reader checks and decodes records; what they mean is replay's business. */
#ifndef TIDEPOOL_WAL_H
#define TIDEPOOL_WAL_H

#include <tidepool/pool.h>

TIDE_BEGIN_API

typedef uint64_t tide_lsn;

/* printf("at " TIDE_LSN_FORMAT, TIDE_LSN_ARGS(lsn)) prints a position as PostgreSQL does. */
#define TIDE_LSN_FORMAT    "%X/%X"
#define TIDE_LSN_ARGS(lsn) (unsigned)((lsn) >> 32), (unsigned)((lsn)&0xFFFFFFFFU)

/* ---- Records ---- */

/* Resource managers, under PostgreSQL's numbers. */
enum {
    TIDE_WAL_XLOG,
    TIDE_WAL_TRANSACTION,
    TIDE_WAL_STORAGE,
    TIDE_WAL_CLOG,
    TIDE_WAL_DATABASE,
    TIDE_WAL_TABLESPACE,
    TIDE_WAL_MULTIXACT,
    TIDE_WAL_RELMAP,
    TIDE_WAL_STANDBY,
    TIDE_WAL_HEAP2,
    TIDE_WAL_HEAP,
    TIDE_WAL_BTREE,
    TIDE_WAL_HASH,
    TIDE_WAL_GIN,
    TIDE_WAL_GIST,
    TIDE_WAL_SEQUENCE,
    TIDE_WAL_SPGIST,
    TIDE_WAL_BRIN,
    TIDE_WAL_COMMIT_TS,
    TIDE_WAL_REPLICATION_ORIGIN,
    TIDE_WAL_GENERIC,
    TIDE_WAL_LOGICAL_MESSAGE,
    TIDE_WAL_FIRST_CUSTOM = 128, /* These belong to extensions and embedders. */
    TIDE_WAL_LAST_CUSTOM = 254,
    TIDE_WAL_POOL = 255, /* A store's extends, truncates and drops. */
};

#define TIDE_WAL_MAX_BLOCKS       33
#define TIDE_WAL_MAX_RECORD_BYTES (1020U << 20)

/* A block's flags. */
#define TIDE_BLOCK_WILL_INIT   0x01U /* The record builds the page anew, without reading it. */
#define TIDE_BLOCK_APPLY_IMAGE 0x02U /* Redo restores the image: the page after the change. */
#define TIDE_BLOCK_IMAGE_PGLZ  0x04U /* How the image is compressed, if it is. */
#define TIDE_BLOCK_IMAGE_LZ4   0x08U
#define TIDE_BLOCK_IMAGE_ZSTD  0x10U

/* A record's reference to one page. Its bytes are not aligned. */
typedef struct {
    tide_page_id page;
    uint8_t id; /* The block's role in the record. Ids ascend, and may skip numbers. */
    uint8_t flags;
    uint16_t data_bytes;
    const uint8_t *data;
    /* NULL, or the page's bytes less a hole of zeros. An image without TIDE_BLOCK_APPLY_IMAGE is
     * there only to check redo against. */
    const uint8_t *image;
    uint16_t image_bytes;
    uint16_t hole_offset;
    uint16_t hole_bytes;
} tide_wal_block;

/* It only points at its parts, so a record that is yet to be logged can be built on the stack. */
typedef struct {
    tide_lsn lsn;     /* Where it starts. */
    tide_lsn end_lsn; /* Past its end, rounded up to 8. Pages that it changes get this LSN. */
    const tide_wal_block *blocks;
    const uint8_t *data; /* Not aligned. */
    uint32_t data_bytes;
    uint32_t xid;
    uint32_t logged_bytes; /* Its length in the log, headers included. */
    uint8_t manager;
    uint8_t info; /* The manager's four bits, 0x00 to 0xF0: the kind, and perhaps a flag. */
    uint8_t block_count;
} tide_wal_record;

/* The record's block with this id, or NULL. */
static inline const tide_wal_block *tide_wal_find_block(const tide_wal_record *record, unsigned id)
{
    for (unsigned i = 0; i < record->block_count; i++) {
        if (record->blocks[i].id == id)
            return &record->blocks[i];
    }
    return NULL;
}

/* Expands a block's image into an 8 KiB page. Fails with -EBADMSG if it does not decompress. */
int tide_wal_restore_image(const tide_wal_block *block, void *page);

#define TIDE_WAL_KIND_NAME_BYTES 48

/* Names a kind as pg_waldump does, such as "Heap/HOT_UPDATE", and returns `out`.
 * A kind without a name here gets its number: "Gin/0x20". */
const char *tide_wal_kind_name(uint8_t manager, uint8_t info, char out[TIDE_WAL_KIND_NAME_BYTES]);

/* ---- Reading a log ---- */

/* One thread at a time may use a reader. */
typedef struct tide_wal_reader tide_wal_reader;

/* Which log, and where in it. */
typedef struct {
    size_t size; /* Of this struct; TIDE_WAL_READER_OPTIONS_INIT sets it. */
    /* Where a record starts, or the end_lsn of the one before it.
     * 0: the first record that starts in the oldest segment. */
    tide_lsn start_lsn;
    uint64_t system_id;     /* Segments of another system end the log. 0: the oldest segment's. */
    uint32_t segment_bytes; /* 0: the oldest segment's. */
    /* Its history file leads the way to it. 0: move to each newer timeline that has segments. */
    uint32_t timeline;
    const tide_io *io; /* NULL: the real file system. */
} tide_wal_reader_options;

/* clang-format off */
#define TIDE_WAL_READER_OPTIONS_INIT {sizeof(tide_wal_reader_options), 0, 0, 0, 0, NULL}
/* clang-format on */

/* Opens a folder of segments, such as a data directory's pg_wal. NULL options mean the defaults.
 * Fails with -ENOENT if something is left to the segments to say and there are none. */
int tide_wal_reader_open(const char *wal_dir, const tide_wal_reader_options *options,
                         tide_wal_reader **out);
/* NULL is allowed. */
void tide_wal_reader_close(tide_wal_reader *reader);

/* Gives the next record, which is valid until the next call, or NULL at the end of the log.
 * A log has no end mark: it ends where the bytes stop being a valid record. Calling again looks
 * there afresh, so a reader can follow a log that grows.
 * Fails on an I/O error, with -ENOMEM, or with -EBADMSG for a record that has the right checksum
 * and yet makes no sense. None of those is the end of the log. */
int tide_wal_read(tide_wal_reader *reader, const tide_wal_record **out);

/* Goes to where a record starts, or to the end_lsn of the one before, and forgets what it read. */
void tide_wal_reader_seek(tide_wal_reader *reader, tide_lsn lsn);

typedef enum {
    TIDE_WAL_END_NONE,       /* The last read gave a record. */
    TIDE_WAL_END_ZEROS,      /* Nothing was written there. */
    TIDE_WAL_END_NO_SEGMENT, /* The file is absent, or stops short. */
    TIDE_WAL_END_OLD_PAGE,   /* A page left from an earlier use of the file. */
    TIDE_WAL_END_BAD_PAGE,   /* A page header that is wrong in some other way. */
    TIDE_WAL_END_BAD_LENGTH,
    TIDE_WAL_END_BAD_LINK, /* The record does not point back at the one before. */
    TIDE_WAL_END_BAD_CHECKSUM,
} tide_wal_end_cause;

typedef struct {
    tide_lsn last_lsn; /* Where the last good record starts; 0 if there was none. */
    tide_lsn end_lsn;  /* Where it ends. */
    /* Nonzero if the log ends inside a record: the first page that fails to continue it. */
    tide_lsn missing_lsn;
    uint32_t timeline; /* Of the last page read. */
    tide_wal_end_cause cause;
    char reason[152]; /* The cause in words, with its position. */
} tide_wal_end;

/* How far the reader has come and, if the last read gave no record, why. */
void tide_wal_reader_get_end(const tide_wal_reader *reader, tide_wal_end *out);

TIDE_END_API

#endif
