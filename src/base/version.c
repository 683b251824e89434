#include <tidepool/base.h>

const char *tide_version(void)
{
    return PACKAGE_VERSION;
}
