/* What the library's own code may also ask of a reader. */
#ifndef TIDEPOOL_WAL_READER_H
#define TIDEPOOL_WAL_READER_H

#include "wal/format.h"

/* The bytes of the record last read, in one piece, until the next read. */
const struct wal_record_header *tp_wal_reader_bytes(const tide_wal_reader *reader);

/* Where the next record would start. */
tide_lsn tp_wal_reader_next_lsn(const tide_wal_reader *reader);

#endif
