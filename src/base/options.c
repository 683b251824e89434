#include "base/options.h"

#include "base/error.h"

#include <string.h>

int tp_read_options(void *options, size_t size, const void *given, const char *initializer)
{
    if (!given)
        return 0;
    size_t given_size = *(const size_t *)given;
    if (given_size <= sizeof given_size || given_size > size)
        return tide_fail(-EINVAL,
                         "the options give their size as %zu, but this library's is %zu; "
                         "start them from %s",
                         given_size, size, initializer);
    memcpy(options, given, given_size);
    return 0;
}
