#include "bench/pool/trace.h"
#include "tests/support/harness.h"

#define LENGTH     400
#define MAX_FRAMES 12

static uint32_t next_use(const uint32_t *blocks, uint32_t position, uint32_t block)
{
    while (position < LENGTH && blocks[position] != block)
        position++;
    return position;
}

/* Either policy, by searching the frames at every step. */
static uint64_t model_misses(const uint32_t *blocks, uint32_t frames, bool is_optimal)
{
    uint32_t held[MAX_FRAMES], usage[MAX_FRAMES] = {0}, used = 0, hand = 0;
    uint64_t misses = 0;
    for (uint32_t i = 0; i < LENGTH; i++) {
        uint32_t frame = 0;
        while (frame < used && held[frame] != blocks[i])
            frame++;
        if (frame < used) {
            usage[frame] = MIN(usage[frame] + 1, 5);
            continue;
        }
        misses++;
        if (used < frames) {
            used++;
        } else if (is_optimal) {
            frame = 0;
            for (uint32_t other = 1; other < used; other++)
                if (next_use(blocks, i, held[other]) > next_use(blocks, i, held[frame]))
                    frame = other;
        } else {
            for (frame = hand; usage[frame] > 0; frame = frame + 1 < frames ? frame + 1 : 0)
                usage[frame]--;
            hand = frame + 1 < frames ? frame + 1 : 0;
        }
        held[frame] = blocks[i];
        usage[frame] = 1;
    }
    return misses;
}

TEST(the_reference_policies_match_a_model)
{
    struct random random = random_stream(0);
    for (int round = 0; round < 200; round++) {
        uint32_t blocks[LENGTH], frames = 1 + random_below(&random, MAX_FRAMES);
        struct trace trace = {blocks, LENGTH, 1 + random_below(&random, 40)};
        for (size_t i = 0; i < LENGTH; i++)
            blocks[i] = random_below(&random, 1 + random_below(&random, trace.block_count));
        EXPECT_EQUAL(clock_sweep_misses(&trace, frames), model_misses(blocks, frames, false));
        EXPECT_EQUAL(optimal_misses(&trace, frames), model_misses(blocks, frames, true));
    }
}
