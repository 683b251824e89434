/* What the tests and their PostgreSQL extension pass each other, as an array in a file. */
#ifndef TIDEPOOL_TESTS_PAGE_ORACLE_H
#define TIDEPOOL_TESTS_PAGE_ORACLE_H

#include <stddef.h>
#include <stdint.h>

struct page {
    _Alignas(8) unsigned char bytes[8192];
};

enum change_kind {
    CHANGE_COMPACT,
    CHANGE_DELETE,
    CHANGE_DELETE_KEEPING_SLOTS,
    CHANGE_OVERWRITE,
    CHANGE_ADD,
    CHANGE_TRIM,
    CHANGE_KINDS,
};

#define ITEM_FILL 0x5a

struct change {
    enum change_kind kind;
    unsigned flags;    /* Of an add. They have the same values on both sides. */
    size_t item_bytes; /* Of an add or overwrite, whose item is that many of ITEM_FILL. */
    size_t slot_count; /* 1 for an add or overwrite. */
    uint16_t slots[2048];
};

struct question {
    struct page page; /* PostgreSQL changes it, and fills in what follows `block`. */
    struct change change;
    uint32_t block;
    uint16_t checksum; /* Before the change. */
    uint16_t is_refused;
    size_t exact_space, space, heap_space; /* Likewise. */
};

#endif
