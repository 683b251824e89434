/* Runs each fuzz target on its seeds, and on seeded mutations of them. It needs no libFuzzer.
 * TIDEPOOL_FUZZ_RUNS sets how many mutations. */
#include "access/actions.h"
#include "tests/fuzz/fixtures.h"

static struct random stream;

static size_t mutate_blindly(uint8_t *data, size_t bytes, size_t capacity)
{
    (void)capacity;
    size_t at = random_below(&stream, bytes);
    if (bytes == 0 || random_below(&stream, 16) == 0)
        return at;
    if (random_below(&stream, 2))
        data[at] ^= 1U << random_below(&stream, 8);
    else
        data[at] = (uint8_t[]){0, 1, 0xFF, random_next(&stream)}[random_below(&stream, 4)];
    return bytes;
}

static bool run_mutation(const struct fuzz_target *target, const struct seed *seed)
{
    uint8_t *data = exact_copy(seed->data, seed->bytes);
    size_t bytes = seed->bytes;
    for (unsigned changes = 1 + random_below(&stream, 3); changes > 0; changes--)
        bytes = fuzz_mutate(target, &stream, mutate_blindly, data, bytes, bytes);
    bool is_accepted = fuzz_run(target, data, bytes);
    free(data);
    return is_accepted;
}

static void exercise(const struct fuzz_target *target)
{
    struct seeds seeds = {.scratch = scratch_path("")};
    target->make_seeds(&seeds);
    size_t accepted = 0;
    for (size_t i = 0; i < seeds.count; i++)
        accepted += fuzz_run(target, seeds.items[i].data, seeds.items[i].bytes);
    /* Otherwise the target has come to test little but its first check. */
    if (accepted <= seeds.count / 2)
        FAIL("only %zu of %zu seeds were accepted: %s", accepted, seeds.count, tide_last_error());

    stream = random_stream(0);
    uint32_t runs = test_count_from("TIDEPOOL_FUZZ_RUNS", target->quick_runs), refused = 0;
    for (uint32_t run = 0; run < runs; run++)
        refused += !run_mutation(target, &seeds.items[random_below(&stream, seeds.count)]);
    EXPECT(refused > 0);
    free_seeds(&seeds);
}

TEST(damaged_pages_do_no_harm)
{
    exercise(&page_target);
}

TEST(damaged_tables_do_no_harm)
{
    exercise(&table_target);
}

TEST(damaged_records_do_no_harm_and_reach_every_action)
{
    exercise(&record_target);
#define EXPECT_REACHED(name, function, need, kind) EXPECT(actions_made[ACTION_##name] > 0);
    FOR_EACH_ACTION(EXPECT_REACHED)
}

TEST(damaged_logs_do_no_harm)
{
    exercise(&log_target);
}

TEST(damaged_control_files_do_no_harm)
{
    exercise(&control_target);
}

TEST(damaged_traces_do_no_harm)
{
    exercise(&trace_target);
}
