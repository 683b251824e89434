/* All of Tidepool. Each header below also stands alone. */
#ifndef TIDEPOOL_TIDEPOOL_H
#define TIDEPOOL_TIDEPOOL_H

#include <tidepool/base.h>
#include <tidepool/io.h>
#include <tidepool/page.h>
#include <tidepool/pool.h>
#include <tidepool/tids.h>

/* A core-only installation has none of these. */
#if __has_include(<tidepool/wal.h>)
#include <tidepool/replay.h>
#include <tidepool/standby.h>
#include <tidepool/store.h>
#include <tidepool/table.h>
#include <tidepool/wal.h>
#endif

#endif
