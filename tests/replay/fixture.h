/* The crashes that make-fixtures.sh keeps. */
#ifndef TIDEPOOL_TESTS_REPLAY_FIXTURE_H
#define TIDEPOOL_TESTS_REPLAY_FIXTURE_H

#include "cli/support.h"
#include "tests/support/harness.h"

/* Makes crashed/ and recovered/ in the test's folder. */
static inline void unpack_fixture(const char *name)
{
    run_shell("tar -x -C '%s' -f '%s'", scratch_path(""),
              source_path(format_text("tests/replay/fixtures/%s.tar.xz", name)));
}

#endif
