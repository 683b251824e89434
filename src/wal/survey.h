/* How far a log is known to go, from its page headers alone.
 *
 * A log has no end mark, so damage looks like its end. To tell them apart, the writer stamps each
 * page that it writes with how far the log was durable just before. The stamp sits in four bytes of
 * the header that PostgreSQL leaves as padding. */
#ifndef TIDEPOOL_WAL_SURVEY_H
#define TIDEPOOL_WAL_SURVEY_H

#include "wal/segments.h"

#define WAL_MAX_STAMP_LAG_BYTES (1U << 30)

/* The low half of a record's end, made odd so that 0 says nothing. */
static inline void wal_stamp_page(struct wal_page_header *header, tide_lsn durable_lsn)
{
    bool is_near = durable_lsn + WAL_MAX_STAMP_LAG_BYTES > header->address;
    header->padding = is_near ? (uint32_t)durable_lsn | 1 : 0;
}

struct wal_survey {
    tide_lsn durable_lsn; /* The furthest stamp, or 0. */
    tide_lsn written_lsn; /* The end of the last page that is this log's, or 0. */
    uint32_t timeline;    /* Of that page's file. */
    bool met_other_system;
};

/* Looks at the newest segment in use, from the page of `from_lsn` at the earliest. It gives up
 * after `patience_bytes` in which no page is the log's. */
int tp_wal_survey(const struct wal_folder *folder, tide_lsn from_lsn, uint32_t patience_bytes,
                  struct wal_survey *out);

/* Writes again and syncs the surveyed pages that may not be durable. A sync alone would not do:
 * after one fails, Linux serves the lost bytes from its cache and takes them to be clean. */
int tp_wal_rewrite_tail(const struct wal_folder *folder, const struct wal_survey *survey);

#endif
