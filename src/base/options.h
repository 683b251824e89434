#ifndef TIDEPOOL_BASE_OPTIONS_H
#define TIDEPOOL_BASE_OPTIONS_H

#include <stddef.h>

/* Lays a caller's options struct, which starts with its own size, over `options`, which holds the
 * defaults. A program built against an older header gets the defaults for the fields it lacks.
 * `given` may be NULL. `initializer` names the macro that the caller should have used. */
int tp_read_options(void *options, size_t size, const void *given, const char *initializer);

#endif
