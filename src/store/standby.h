/* What a standby and the base copy that makes one both need. */
#ifndef TIDEPOOL_STORE_STANDBY_H
#define TIDEPOOL_STORE_STANDBY_H

#include "wal/store_control.h"

#include <tidepool/standby.h>

/* Reads and checks options. `given` may be NULL. */
int tp_standby_read_options(const tide_standby_options *given, tide_standby_options *options);

/* Takes the name given or, if that is NULL, makes a random one. */
int tp_standby_choose_name(const char *given, char name[STANDBY_NAME_BYTES]);

#endif
