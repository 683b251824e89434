/* Where relations' files lie in a directory: PostgreSQL 18's names. */
#ifndef TIDEPOOL_STORAGE_LAYOUT_H
#define TIDEPOOL_STORAGE_LAYOUT_H

#include <limits.h>
#include <tidepool/pool.h>

/* The longest relative path below, with its NUL. A root must leave this much room. */
#define LAYOUT_PATH_BYTES 96

struct segment_name {
    tide_relid rel;
    tide_fork fork;
    uint32_t number;
};

/* What a listing showed of one relation. All zeros says nothing. */
struct listed_files {
    bool is_complete; /* It has no files but the first segments of `forks`. */
    uint8_t forks;    /* A bit for each. */
};

/* Reads a file's name into all but the tablespace and database. False if it is no segment's. */
bool tp_parse_segment_name(const char *text, struct segment_name *name);

/* These write a path under `root`, or a relative one if that is NULL, and return `out`. */
char *tp_database_path(char out[PATH_MAX], const char *root, uint32_t tablespace,
                       uint32_t database);
char *tp_segment_path(char out[PATH_MAX], const char *root, const struct segment_name *name);

/* Refuses an id that would share its files with another. */
int tp_relid_check(tide_relid id);

int tp_relid_compare(const tide_relid *left, const tide_relid *right);

/* `name` is NULL for a directory. A nonzero result ends the walk and is returned from it. */
typedef int layout_visitor(void *argument, const char *path, const struct segment_name *name);

/* Visits each segment file, and each directory on the way to one, the root included. */
int tp_layout_walk(const tide_io *io, const char *root, layout_visitor *visit, void *argument);

#endif
