/* Where a scenario keeps its files: on a simulated disk, or on a small real file system. */
#ifndef TIDEPOOL_TESTS_FAULTS_SITE_H
#define TIDEPOOL_TESTS_FAULTS_SITE_H

#include "tests/support/sim_disk.h"

#include <limits.h>

extern struct site {
    struct sim_disk *disk; /* These two are NULL on the real file system. */
    const tide_io *io;
    char dir[PATH_MAX], other_dir[PATH_MAX]; /* Both are absent at first. */
} site;

/* Why this process may not mount a file system, or NULL. */
const char *site_cannot_mount(void);

/* From now on sites are real: each is a tmpfs that only this process sees. */
void site_use_real_files(void);

void site_open(void);
void site_close(void);

/* As sim_disk_restart() and sim_disk_resume(). Real files lose nothing. */
void site_restart(uint64_t seed);
void site_resume(void);

void site_remove(const char *dir);

/* Takes all but this much of the real file system's space. */
void site_fill(uint64_t bytes_left);
/* Gives that back, and returns how much was free just before. */
uint64_t site_make_room(void);

#endif
