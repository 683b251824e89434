/* The first half of `tidepool verify`: dividing a directory's relation files into pieces to read.
 *
 * The pool ends a fork at the last whole page of its first short file, so only a look at the files
 * themselves shows what lies beyond. */
#ifndef TIDEPOOL_CLI_VERIFY_FILES_H
#define TIDEPOOL_CLI_VERIFY_FILES_H

#include <limits.h>
#include <tidepool/page.h>

/* Some blocks of one file; or, with no blocks, a fault of the file as a whole. */
struct piece {
    tide_page_id first;
    uint32_t block_count;
    uint32_t fault_count;
    char *report; /* A line for each fault, for free(). NULL if there are none. */
};

struct survey {
    const char *dir;
    tide_directory_info info;
    struct piece *pieces; /* For free(). In order of folder and file. */
    size_t piece_count;
    uint64_t file_count, page_count;
};

/* Fills in all but the first two fields. */
void survey_files(struct survey *survey, tide_pool *pool);

void report_fault(struct piece *piece, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Fills `name` with the path, within the directory, of the file that holds the block. */
char *file_name(const tide_pool *pool, tide_page_id id, char name[NAME_MAX]);

#endif
