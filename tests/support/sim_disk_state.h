/* What the simulated disk's rules (sim_disk.c) and its calls (sim_calls.c) share. */
#ifndef TIDEPOOL_TESTS_SIM_DISK_STATE_H
#define TIDEPOOL_TESTS_SIM_DISK_STATE_H

#include "tests/support/sim_disk.h"
#include "tests/support/sim_node.h"

#include <pthread.h>

#define SIM_MAX_OPEN_FILES 8192
#define SIM_CALL_KINDS     14

struct sim_file {
    struct sim_node *node; /* NULL while this number is free. */
    char *path;
    int flags;
    int calls_in_flight;
    bool is_locked, is_lock_exclusive;
    bool is_stale; /* Opened before the last restart. */
};

/* The context of a tide_io. */
struct sim_door {
    tide_io io;
    struct sim_disk *disk;
    bool has_rules;
};

struct sim_disk {
    struct sim_door front, back;
    pthread_mutex_t mutex;  /* Guards all below, and every node and watch. */
    pthread_cond_t changed; /* A rule acted, or was removed. */
    struct sim_node *root;
    struct sim_watch *watches;
    bool has_power;
    uint64_t counts[SIM_CALL_KINDS];
    struct sim_usage usage;
    int file_limit; /* No higher number was ever open. */
    struct sim_file files[SIM_MAX_OPEN_FILES];
};

/* What the rules decided for a call. */
struct sim_verdict {
    int error;
    uint64_t max_bytes;
    int64_t size_error;
};

/* Counts a call and applies the rules. Needs the mutex, and gives it up during a pause. */
struct sim_verdict sim_judge(struct sim_door *door, const struct sim_event *event);

extern const tide_io sim_calls;

#endif
