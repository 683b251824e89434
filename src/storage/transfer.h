/* Reads and writes of blocks, with neighbours merged into one request. */
#ifndef TIDEPOOL_STORAGE_TRANSFER_H
#define TIDEPOOL_STORAGE_TRANSFER_H

#include "storage/fork_files.h"

#define MAX_TRANSFER_PAGES 128

struct page_transfer {
    struct fork_files *files;
    void *page;
    uint32_t block;
    int error; /* Out. */
};

/* These take up to MAX_TRANSFER_PAGES, best in file order, and return the first error.
 * The caller keeps the blocks from being cut meanwhile. */
int tp_read_pages(struct storage *storage, struct page_transfer *pages, size_t count);
int tp_write_pages(struct storage *storage, struct page_transfer *pages, size_t count);

#endif
