#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_MESSAGE_BYTES];

/* Built aside, because the arguments and the cause may point into last_error. */
__attribute__((format(printf, 2, 0))) static void set_error(const char *cause, const char *format,
                                                            va_list arguments)
{
    char message[ERROR_MESSAGE_BYTES];
    int length = vsnprintf(message, sizeof message, format, arguments);
    if (cause && length >= 0 && (size_t)length < sizeof message)
        snprintf(message + length, sizeof message - (size_t)length, ": %s", cause);
    memcpy(last_error, message, strlen(message) + 1);
}

static const char *errno_text(int code)
{
    const char *text = strerrordesc_np(-code);
    return text ? text : "Unknown error";
}

const char *tide_last_error(void)
{
    return last_error;
}

int(tide_fail)(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(NULL, format, arguments);
    va_end(arguments);
    return code;
}

int(tp_fail_errno)(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(errno_text(code), format, arguments);
    va_end(arguments);
    return code;
}

int(tp_fail_within)(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(last_error[0] ? last_error : errno_text(code), format, arguments);
    va_end(arguments);
    return code;
}

void tp_clear_error(void)
{
    last_error[0] = '\0';
}

int tp_failure_keep(struct failure *failure, int code)
{
    if (code && !failure->code) {
        failure->code = code;
        memcpy(failure->message, last_error, sizeof last_error);
    }
    return code;
}

int tp_failure_raise(const struct failure *failure)
{
    return failure->code ? tide_fail(failure->code, "%s", failure->message) : 0;
}
