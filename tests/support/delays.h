/* Random delays at the library's race points (src/base/debug.h), which exist only in a build with
 * assertions. TIDEPOOL_DELAYS=1 turns them on for any test program. */
#ifndef TIDEPOOL_TESTS_DELAYS_H
#define TIDEPOOL_TESTS_DELAYS_H

#include <stdint.h>

/* Call it while there is one thread. */
void delays_start(void);

/* A few points are delayed often, since a window is hit only if the rest of the code runs fast
 * meanwhile. This picks others. */
void delays_vary(uint64_t variant);

/* A race point in a test's own code, in any build. */
void delay_at(const char *name);

#endif
