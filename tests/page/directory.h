/* A small directory of slotted pages, to damage. */
#ifndef TIDEPOOL_TESTS_PAGE_DIRECTORY_H
#define TIDEPOOL_TESTS_PAGE_DIRECTORY_H

#include "tests/support/harness.h"

#include <tidepool/page.h>

#define SLOTTED_RELATION       ((tide_relid){TIDE_DEFAULT_TABLESPACE, 5, 7})
#define SLOTTED_SEGMENT_BLOCKS 40
#define SLOTTED_BLOCKS         100 /* Each has one item, but the last is all zeros. */

tide_pool *open_slotted_pool(const char *dir, bool has_checksums);
const char *make_slotted_directory(bool has_checksums);
void flip_byte(const char *dir, const char *name, size_t position);

#endif
