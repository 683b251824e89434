#include "store/watch.h"

#include "base/error.h"
#include "base/macros.h"

#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

/* A writer in place, a copy, or rsync's rename. */
#define CHANGES (IN_MODIFY | IN_CREATE | IN_MOVED_TO)

int tp_watch_open(struct watch *watch, const char *path, bool is_optional)
{
    *watch = (struct watch){.events = -1, .stopper = eventfd(0, EFD_CLOEXEC)};
    if (watch->stopper >= 0 && (watch->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) >= 0 &&
        ((watch->folder = inotify_add_watch(watch->events, path, CHANGES)) >= 0 || is_optional))
        return 0;
    int error = tp_fail_errno(-errno, "cannot watch %s with inotify", path);
    tp_watch_close(watch);
    return error;
}

void tp_watch_close(struct watch *watch)
{
    if (watch->events >= 0)
        close(watch->events);
    if (watch->stopper >= 0)
        close(watch->stopper);
}

bool tp_watch_wait(struct watch *watch, uint32_t timeout_ms)
{
    struct pollfd files[] = {{watch->stopper, POLLIN, 0}, {watch->events, POLLIN, 0}};
    poll(files, LENGTH_OF(files), timeout_ms ? (int)MIN(timeout_ms, INT_MAX) : -1);
    char events[4096];
    while (read(watch->events, events, sizeof events) > (ssize_t)sizeof events / 2)
        continue;
    return !files[0].revents;
}

void tp_watch_stop(struct watch *watch)
{
    eventfd_write(watch->stopper, 1);
    inotify_rm_watch(watch->events, watch->folder);
}
