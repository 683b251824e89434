/* The kinds of fault. Each has numbered points at which it can strike a scenario. */
#ifndef TIDEPOOL_TESTS_FAULTS_FAULTS_H
#define TIDEPOOL_TESTS_FAULTS_FAULTS_H

#include "tests/support/sim_disk.h"

#define NEVER_STRIKES (UINT64_MAX - 1) /* A point that only counts the others. */

struct fault {
    const char *name;
    void (*arm)(const struct fault *fault, uint64_t point);
    /* Returns how many points were passed, struck or not. */
    uint64_t (*disarm)(void);
    struct sim_rule rule; /* For allocations, only is_lasting counts. */
    /* Whether the last error, with this code, tells a user about the fault. */
    bool (*is_explained)(int code);
};

#define SIMULATED_FAULTS 7
extern const struct fault simulated_faults[SIMULATED_FAULTS], full_file_system;

#endif
