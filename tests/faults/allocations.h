/* Counts and fails the library's requests for memory and threads, on any thread. */
#ifndef TIDEPOOL_TESTS_FAULTS_ALLOCATIONS_H
#define TIDEPOOL_TESTS_FAULTS_ALLOCATIONS_H

#include <stdbool.h>
#include <stdint.h>

/* Lets `skip` requests by, and fails the next, or all the rest. */
void allocations_fail(uint64_t skip, bool is_lasting);

/* Ends that, and returns how many requests there were meanwhile. */
uint64_t allocations_mend(void);

/* What has been taken and not given back. */
struct holdings {
    int64_t blocks, mapped_bytes, threads;
};

struct holdings allocations_held(void);

#endif
