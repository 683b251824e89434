/* Runs a scenario again and again, with a fault at its first point, its second, and so on.
 *
 * Each time, a step that fails must name the fault. Then the program carries on, or reopens, or
 * loses power. All that was acknowledged must be there afterwards, work must go on, and no memory,
 * thread, file or pin may be left.
 *
 *     TIDEPOOL_FAULT_POINTS=N    points to try of each fault; 0 is all, each with every sequel
 *     TIDEPOOL_FAULT_KIND=K TIDEPOOL_FAULT_POINT=P    just that one, as a failure prints it */
#ifndef TIDEPOOL_TESTS_FAULTS_SWEEP_H
#define TIDEPOOL_TESTS_FAULTS_SWEEP_H

#include "tests/faults/faults.h"
#include "tests/faults/site.h"
#include "tests/support/harness.h"

/* Returns the library's first error, holding no page. One that failed can be taken again. */
typedef int step(void);

/* Something in the site's directories, with a model of what it has acknowledged. */
struct subject {
    void (*start)(void); /* Empties the model, and opens nothing. */
    /* Once the fault is gone, checks whatever is open. It may still fail with the fault's error. */
    step *resume;
    void (*abandon)(void);
    void (*recover)(void); /* Opens it after a crash, and checks it. */
    step *work;            /* Changes it, and checkpoints. */
};

struct scenario {
    const char *name;
    const struct subject *subject;
    step *const *before; /* These steps meet no fault. */
    step *const *during;
};

void sweep(const struct scenario *scenario, const struct fault *fault, unsigned kind);

/* A step for `before`: the subject is abandoned, and the power cut. */
int crash(void);

#define STEPS(...) ((step *const[]){__VA_ARGS__, NULL})

#define SCENARIO(name, ...)                                                                        \
    static const struct scenario name = {#name, __VA_ARGS__};                                      \
    TEST_ROUNDS(name##_meets_each_fault, SIMULATED_FAULTS)                                         \
    {                                                                                              \
        sweep(&(name), &simulated_faults[test_round], test_round);                                 \
    }                                                                                              \
    TEST_UNLESS(name##_fills_a_real_disk, 1, site_cannot_mount)                                    \
    {                                                                                              \
        site_use_real_files();                                                                     \
        sweep(&(name), &full_file_system, SIMULATED_FAULTS);                                       \
    }

#endif
