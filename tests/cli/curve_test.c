#include "bench/tune/curve.h"
#include "tests/support/harness.h"

#include <math.h>

/* A scan costs 1, and a lookup is in proportion to the relation's size. */
static struct curve crossing_at(double divisor)
{
    struct curve curve = {0};
    for (uint32_t point = 512; point >= 8; point /= 2)
        curve.points[curve.count++] = (struct point){point, divisor / point, 1};
    return curve;
}

TEST(the_crossover_is_found_between_points)
{
    struct curve curve = crossing_at(80);
    ck_assert_double_eq_tol(find_crossover(&curve), 80, 1e-9);
    EXPECT_EQUAL(best_divisor(&curve, 1), 64);
    ck_assert_double_eq(worst_loss(&curve, 1, 64), 0);
    ck_assert_double_eq_tol(worst_loss(&curve, 1, 32), 0.25, 1e-9);
}

TEST(a_noisy_point_does_not_move_the_crossover)
{
    struct curve curve = crossing_at(20);
    curve.points[1].lookup = 1.1;
    ck_assert_double_eq_tol(find_crossover(&curve), 20, 1e-9);
}

TEST(curves_that_never_cross_have_no_crossover)
{
    struct curve lookup_wins = crossing_at(2), scan_wins = crossing_at(1000);
    ck_assert_double_eq(find_crossover(&lookup_wins), 0);
    EXPECT_EQUAL(best_divisor(&lookup_wins, 1), LOOKUP_ALL_DIVISOR);
    EXPECT(isinf(find_crossover(&scan_wins)));
    EXPECT_EQUAL(best_divisor(&scan_wins, 1), 512);
}

TEST(the_best_divisor_has_the_least_worst_loss_over_all_curves)
{
    struct curve curves[] = {crossing_at(20), crossing_at(300)};
    EXPECT_EQUAL(best_divisor(curves, 2), 64);
    ck_assert_double_eq_tol(worst_loss(curves, 2, 64), 64.0 / 20 - 1, 1e-9);
}

TEST(equal_paths_keep_the_default_divisor)
{
    struct curve curve = crossing_at(1);
    for (size_t i = 0; i < curve.count; i++)
        curve.points[i].lookup = 1;
    EXPECT_EQUAL(best_divisor(&curve, 1), 32);
}
