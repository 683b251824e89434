/* What the two drop paths cost over a sweep of relation sizes, and what follows from that. */
#ifndef TIDEPOOL_BENCH_TUNE_CURVE_H
#define TIDEPOOL_BENCH_TUNE_CURVE_H

#include <stddef.h>
#include <stdint.h>

#define MAX_POINTS 13

/* A divisor that looks up every relation of a sweep. */
#define LOOKUP_ALL_DIVISOR 4

/* Relations grow along the curve, so the divisors fall. */
struct curve {
    size_t count;
    struct point {
        uint32_t divisor; /* The relation has frames / divisor blocks. */
        double lookup, scan;
    } points[MAX_POINTS];
};

/* The most that a drop costs above the better path, as a fraction, if the pool has this divisor. */
double worst_loss(const struct curve *curves, size_t count, uint32_t divisor);

/* The divisor with the least such loss; of equals, the nearest to the default.
 * The curves must have the same divisors. */
uint32_t best_divisor(const struct curve *curves, size_t count);

/* The N at which both paths cost the same for frames/N blocks. It is 0 if looking up is the better
 * path throughout, and infinite if scanning is. */
double find_crossover(const struct curve *curve);

#endif
