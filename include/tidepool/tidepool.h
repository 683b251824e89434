/* All of Tidepool. Each header below also stands alone. */
#ifndef TIDEPOOL_TIDEPOOL_H
#define TIDEPOOL_TIDEPOOL_H

#include <tidepool/base.h>
#include <tidepool/io.h>
#include <tidepool/pool.h>

#endif
