/* What the examples' crash tests share. */
#ifndef TIDEPOOL_TESTS_EXAMPLES_CRASHES_H
#define TIDEPOOL_TESTS_EXAMPLES_CRASHES_H

#include "tests/support/harness.h"
#include "tests/support/sim_disk.h"

struct crashes {
    struct sim_disk *disk;
    struct random dice;
    int (*open)(void);     /* Recovers. */
    void (*abandon)(void); /* Undoes a successful open, after the cut. */
    uint32_t power_cuts, process_deaths;
    uint32_t crashes_in_recovery; /* Of either kind. */
};

/* Cuts the power at one of the next calls that change the disk. */
static inline struct sim_watch *cut_within(struct crashes *crashes, uint32_t calls)
{
    return SIM_RULE(crashes->disk, .calls = SIM_CHANGES, .cuts_power = true,
                    .skip = random_below(&crashes->dice, calls));
}

/* Sometimes only the process dies, and its unsynced writes wait for a later power cut. */
static inline void restart(struct crashes *crashes)
{
    EXPECT_EQUAL(sim_disk_usage(crashes->disk).open_files, 0);
    if (random_below(&crashes->dice, 5)) {
        sim_disk_restart(crashes->disk, random_next(&crashes->dice));
        crashes->power_cuts++;
    } else {
        sim_disk_resume(crashes->disk);
        crashes->process_deaths++;
    }
}

/* Opens, with the power cut again and again until one recovery gets through. */
static inline void recover_through_cuts(struct crashes *crashes)
{
    for (uint32_t calls = 60;; calls *= 2) {
        struct sim_watch *cut = cut_within(crashes, calls);
        int error = crashes->open();
        sim_watch_remove(cut);
        if (sim_disk_has_power(crashes->disk)) {
            EXPECT_OK(error);
            return;
        }
        if (!error)
            crashes->abandon();
        crashes->crashes_in_recovery++;
        restart(crashes);
    }
}

#endif
