/* Sequences of page references, and what two reference policies make of them. */
#ifndef TIDEPOOL_BENCH_POOL_TRACE_H
#define TIDEPOOL_BENCH_POOL_TRACE_H

#include "bench/harness/bench.h"

struct trace {
    uint32_t *blocks; /* For free(). */
    uint32_t length;
    uint32_t block_count; /* Each block is below this. */
};

/* Memory that reading and replaying a trace takes, for each reference. */
#define TRACE_BYTES_PER_REFERENCE 32

/* Reads lines of "BLOCK" or "FIRST_BLOCK COUNT ...", plain or compressed with zstd. */
struct trace read_trace(const char *path);

/* Likewise from a file's bytes, which a zero byte must follow and which this may change. It refuses
 * a trace too long to replay in `memory_bytes`. Returns 0 or tide_fail(). */
int parse_trace(const char *name, char *data, size_t bytes, uint64_t memory_bytes,
                struct trace *out);

/* A NULL name ends the table. */
extern const struct trace_kind {
    const char *name;
    uint32_t (*block_at)(uint32_t position, uint64_t *rng);
} trace_kinds[];

struct trace make_trace(const struct trace_kind *kind, uint32_t length, uint64_t seed);

/* PostgreSQL's clock sweep, and Belady's choice of the page whose next use is furthest off. */
uint64_t clock_sweep_misses(const struct trace *trace, uint32_t frames);
uint64_t optimal_misses(const struct trace *trace, uint32_t frames);

#endif
