/* File locks that end with the process that took them.
 *
 * flock(2) excludes other openers in the same process too, but a forked child shares the lock and
 * would keep it after its parent died. So a child closes its copies at once. */
#ifndef TIDEPOOL_STORAGE_PROCESS_LOCKS_H
#define TIDEPOOL_STORAGE_PROCESS_LOCKS_H

#include <stdbool.h>

int tp_process_lock(int file, bool is_exclusive);

/* Call this before closing any file that might be locked. */
void tp_process_unlock(int file);

#endif
