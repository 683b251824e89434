#include "bench/tune/curve.h"

#include <math.h>
#include <tidepool/pool.h>

double worst_loss(const struct curve *curves, size_t count, uint32_t divisor)
{
    double worst = 0;
    for (const struct curve *curve = curves; curve < curves + count; curve++) {
        for (size_t i = 0; i < curve->count; i++) {
            struct point point = curve->points[i];
            double cost = point.divisor > divisor ? point.lookup : point.scan;
            worst = fmax(worst, cost / fmin(point.lookup, point.scan) - 1);
        }
    }
    return worst;
}

static double distance_from_default(uint32_t divisor)
{
    return fabs(log((double)divisor / TIDE_DEFAULT_DROP_DIVISOR));
}

uint32_t best_divisor(const struct curve *curves, size_t count)
{
    uint32_t best = LOOKUP_ALL_DIVISOR;
    for (size_t i = 0; i < curves->count; i++) {
        uint32_t divisor = curves->points[i].divisor;
        double gain = worst_loss(curves, count, best) - worst_loss(curves, count, divisor);
        if (gain > 0 || (gain == 0 && distance_from_default(divisor) < distance_from_default(best)))
            best = divisor;
    }
    return best;
}

static double lookup_handicap(struct point point)
{
    return log(point.lookup / point.scan);
}

double find_crossover(const struct curve *curve)
{
    /* Noise can make the curves cross several times. The crossing that counts is the one before
     * which looking up has gained the most. */
    size_t looked_up = 0;
    double sum = 0, least = 0;
    for (size_t i = 0; i < curve->count; i++) {
        sum += lookup_handicap(curve->points[i]);
        if (sum < least) {
            least = sum;
            looked_up = i + 1;
        }
    }
    if (looked_up == 0)
        return INFINITY;
    if (looked_up == curve->count)
        return 0;
    struct point before = curve->points[looked_up - 1], after = curve->points[looked_up];
    double way = lookup_handicap(before) / (lookup_handicap(before) - lookup_handicap(after));
    return before.divisor * pow((double)after.divisor / before.divisor, way);
}
