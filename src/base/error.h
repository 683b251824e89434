/* Ways to fail, beside the public tide_fail(). Each returns `code`, a negative errno. */
#ifndef TIDEPOOL_BASE_ERROR_H
#define TIDEPOOL_BASE_ERROR_H

#include <tidepool/base.h>

#define ERROR_MESSAGE_BYTES 768

/* "<what>: <the errno's text>" */
int tp_fail_errno(int code, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));

/* "<what>: <the last error>", or the errno's text if that was cleared and not set again. */
int tp_fail_within(int code, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));

/* Call this before a user's callback, so that tp_fail_within() cannot quote an older failure. */
void tp_clear_error(void);

/* A failure kept for later, or for another thread. All zeros means none. */
struct failure {
    int code;
    char message[ERROR_MESSAGE_BYTES];
};

/* Keeps `code` and this thread's last error, unless `code` is 0 or a failure is already kept. */
int tp_failure_keep(struct failure *failure, int code);

/* Fails on this thread as was kept, or returns 0. */
int tp_failure_raise(const struct failure *failure);

#ifdef __clang_analyzer__
/* As for tide_fail(). */
#define tp_fail_errno(code, ...)  (tp_fail_errno(code, __VA_ARGS__), (code))
#define tp_fail_within(code, ...) (tp_fail_within(code, __VA_ARGS__), (code))
#endif

#endif
