#include "tests/support/delays.h"

#include "base/debug.h"
#include "tests/support/harness.h"

#include <stdatomic.h>
#include <unistd.h>

/* Each is "one in so many". */
#define SLOW_POINTS        5
#define SLOW_POINT_DELAYS  16
#define OTHER_POINT_DELAYS 1024
#define LONG_DELAYS        16

#define SHORT_DELAY_US 50
#define LONG_DELAY_US  2000

/* Relaxed, because a delay must not order anything. */
static _Atomic uint64_t salt, threads_seen;

static bool is_slow(const char *name)
{
    struct random hash = {atomic_load_explicit(&salt, memory_order_relaxed)};
    for (; *name; name++)
        hash.state = hash.state * 31 + (uint8_t)*name;
    return random_below(&hash, SLOW_POINTS) == 0;
}

static struct random *dice_of_thread(void)
{
    static _Thread_local struct random dice;
    if (!dice.state)
        dice = random_stream(atomic_fetch_add_explicit(&threads_seen, 1, memory_order_relaxed));
    return &dice;
}

/* It sleeps, because on a busy machine a yield would cost a whole time slice. */
void delay_at(const char *name)
{
    struct random *dice = dice_of_thread();
    uint32_t roll = random_below(dice, OTHER_POINT_DELAYS);
    if (roll == 0 || (roll % SLOW_POINT_DELAYS == 0 && is_slow(name)))
        usleep(
            random_below(dice, random_below(dice, LONG_DELAYS) ? SHORT_DELAY_US : LONG_DELAY_US));
}

void delays_vary(uint64_t variant)
{
    atomic_store_explicit(&salt, random_stream(variant).state, memory_order_relaxed);
}

void delays_start(void)
{
    delays_vary(0);
#ifndef NDEBUG
    tp_race_hook = delay_at;
#endif
}
