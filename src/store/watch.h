/* Sleeps until the kernel reports a change in a folder. */
#ifndef TIDEPOOL_STORE_WATCH_H
#define TIDEPOOL_STORE_WATCH_H

#include <stdbool.h>
#include <stdint.h>

struct watch {
    int events;  /* inotify */
    int folder;  /* Its watch descriptor. */
    int stopper; /* eventfd */
};

/* With `is_optional`, a folder that the kernel does not know is one that never changes. */
int tp_watch_open(struct watch *watch, const char *path, bool is_optional);
/* The kernel can take milliseconds over this. */
void tp_watch_close(struct watch *watch);

/* Returns at once if there was a change since the last wait. A timeout of 0 means none.
 * Returns false once the watch has been stopped. */
bool tp_watch_wait(struct watch *watch, uint32_t timeout_ms);
/* Any thread may call this. */
void tp_watch_stop(struct watch *watch);

#endif
