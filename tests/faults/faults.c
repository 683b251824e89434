#include "tests/faults/faults.h"

#include "base/macros.h"
#include "tests/faults/allocations.h"
#include "tests/faults/site.h"

#include <string.h>

#define REAL_PAGE_BYTES ((uint64_t)4096)
#define ROOMY_POINT     40

static struct sim_watch *counter, *striker;
static uint64_t filled_point;

static void arm_disk(const struct fault *fault, uint64_t point)
{
    struct sim_rule rule = fault->rule;
    rule.skip = point;
    striker = sim_disk_add_rule(site.disk, &rule);
    counter = SIM_RULE(site.disk, .calls = rule.calls, .is_lasting = true);
}

static uint64_t disarm_disk(void)
{
    sim_watch_remove(striker);
    sim_watch_remove(counter);
    return sim_watch_hits(counter);
}

static void arm_memory(const struct fault *fault, uint64_t point)
{
    allocations_fail(point, fault->rule.is_lasting);
}

/* The space that a point leaves: fine steps where one write fails, and then whole segments. */
static uint64_t room_at(uint64_t point)
{
    return point * point * REAL_PAGE_BYTES;
}

static void fill(const struct fault *fault, uint64_t point)
{
    (void)fault;
    filled_point = MIN(point, ROOMY_POINT);
    site_fill(room_at(filled_point));
}

static uint64_t make_room(void)
{
    uint64_t bytes_left = site_make_room(), points = 2;
    if (filled_point < ROOMY_POINT)
        return filled_point + 1;
    while (room_at(points - 1) + bytes_left < room_at(ROOMY_POINT))
        points++;
    return points;
}

static bool says(const char *words)
{
    return strstr(tide_last_error(), words) != NULL;
}

static bool names_file_and_cause(int code)
{
    return says(strerrordesc_np(-code)) && says(" /");
}

static bool is_io_error(int code)
{
    return code == -EIO && names_file_and_cause(code);
}

static bool is_lack_of_space(int code)
{
    return code == -ENOSPC && names_file_and_cause(code);
}

static bool is_lack_of_memory(int code)
{
    return code == -ENOMEM ? says("memory") : code == -EAGAIN && says("cannot start the thread");
}

#define NEEDS_SPACE (SIM_CREATE | SIM_WRITE | SIM_ALLOCATE | SIM_MAKE_DIRECTORY)

const struct fault simulated_faults[SIMULATED_FAULTS] = {
    {"one call fails", arm_disk, disarm_disk, {.error = -EIO}, is_io_error},
    {"the disk fails", arm_disk, disarm_disk, {.error = -EIO, .is_lasting = true}, is_io_error},
    {"the disk fills",
     arm_disk,
     disarm_disk,
     {.calls = NEEDS_SPACE, .error = -ENOSPC, .is_lasting = true},
     is_lack_of_space},
    {"one allocation fails", arm_memory, allocations_mend, {0}, is_lack_of_memory},
    {"memory runs out", arm_memory, allocations_mend, {.is_lasting = true}, is_lack_of_memory},
    {"power fails at a sync",
     arm_disk,
     disarm_disk,
     {.calls = SIM_SYNC, .cuts_power = true},
     is_io_error},
    {"power fails between syncs",
     arm_disk,
     disarm_disk,
     {.calls = SIM_CHANGES & ~SIM_SYNC, .cuts_power = true},
     is_io_error},
};

const struct fault full_file_system = {"a real disk fills", fill, make_room, {0}, is_lack_of_space};
