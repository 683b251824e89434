/* What a pool should hold, kept by its log hooks as a real log would keep it.
 *
 * A page's version is the tick at which it was written, or 0 for zeros. Every call is thread-safe,
 * yet hidden from ThreadSanitizer, so the model orders nothing that the pool forgot to. */
#ifndef TIDEPOOL_TESTS_TORTURE_POOL_MODEL_H
#define TIDEPOOL_TESTS_TORTURE_POOL_MODEL_H

#include "tests/pool/fixture.h"

#define RELATIONS  5 /* Numbered from 0. */
#define FORKS      2
#define MAX_BLOCKS 72

#define SIDE_DATABASE (DATABASE + 1) /* It has the last two relations. */

static inline tide_relid model_relid(uint32_t number)
{
    uint32_t database = number < RELATIONS - 2 ? DATABASE : SIDE_DATABASE;
    return (tide_relid){TIDE_DEFAULT_TABLESPACE, database, number};
}

/* Now and then they cancel an extend, truncate or drop, with -ECANCELED. */
extern const tide_log_hooks model_hooks;

/* These two need a latch, and pass over a page that a truncate or drop has claimed. The first fails
 * the test unless the page has its latest version. The second gives the next version, or 0. */
void model_expect(const tide_buf *buf, uint32_t version);
uint32_t model_write(const tide_buf *buf);

uint32_t model_version(uint32_t number, tide_fork fork, uint32_t block);

/* Counts a page's holders, and fails the test if their latches exclude each other. */
void model_note_held(const tide_buf *buf);
void model_note_released(const tide_buf *buf);

/* These need the pool to be idle. After a power cut, it must have what the last checkpoint covered
 * or something later, and the model goes on from that. */
void model_check_all(void);
void model_check_after_power_cut(void);

#endif
