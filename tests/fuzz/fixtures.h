/* Seeds from PostgreSQL's own records and pages, which replay's fixtures hold. */
#ifndef TIDEPOOL_TESTS_FUZZ_FIXTURES_H
#define TIDEPOOL_TESTS_FUZZ_FIXTURES_H

#include "access/access.h"
#include "tests/fuzz/fuzz.h"

/* One change of a record. For a record that changes no page, the last three are NULL. */
struct sample {
    const tide_wal_record *record;
    const struct wal_record_header *bytes;
    const struct page_change *change;
    const tide_relid *rel;
    const struct page *page; /* As the change finds it. */
};

/* Shows a few samples of each kind of record and change. */
void sample_fixtures(struct seeds *seeds, void (*visit)(struct seeds *, const struct sample *));

/* The fixtures' transactions are all below this. */
#define FIXTURE_XID_LIMIT 4000

struct xact_log;

/* Gives those transactions a mixture of outcomes. */
void invent_outcomes(struct xact_log *xacts);

/* How often the record target has made each kind of change, by enum page_action. */
extern uint64_t actions_made[UINT8_MAX + 1];

#endif
