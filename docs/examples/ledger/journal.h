/* The ledger's write-ahead log: numbered files of checksummed records. Each checkpoint begins a new
 * file, and removes the older ones when it ends. Recovery replays every file that is left.
 *
 * The caller keeps threads apart. After a failed write or sync, every call fails. */
#ifndef LEDGER_JOURNAL_H
#define LEDGER_JOURNAL_H

#include <limits.h>
#include <tidepool/pool.h>

#define JOURNAL_MAX_RECORD_BYTES 8192

/* A position, or LSN, is a file's number above an offset in that file. */
#define JOURNAL_OFFSET_BITS 40

struct journal {
    const tide_io *io;
    char dir[PATH_MAX];
    int file; /* Negative until the first new file. */
    uint32_t oldest_number, number;
    uint64_t end_lsn, durable_lsn;
    int error;
};

typedef int journal_visitor(void *argument, const void *record, uint64_t lsn);

/* Visits the records that an absolute `dir` holds. Begin a file before appending. */
int journal_replay(struct journal *journal, const tide_io *io, const char *dir,
                   journal_visitor *visit, void *argument);
void journal_close(struct journal *journal);

/* The record's LSN is then end_lsn. */
int journal_append(struct journal *journal, const void *record, size_t bytes);
int journal_flush(struct journal *journal, uint64_t lsn);

int journal_begin_file(struct journal *journal);
int journal_remove_old_files(struct journal *journal);

/* FNV-1a, continued from `sum`. Pages use it too. */
static inline uint64_t checksum(uint64_t sum, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        sum = (sum ^ ((const unsigned char *)data)[i]) * 0x100000001b3;
    return sum;
}

#endif
