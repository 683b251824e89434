/* Step 2 of the compaction core: carrying out a list of moves. Part of a kernel. */
#ifndef TIDEPOOL_PAGE_MOVE_H
#define TIDEPOOL_PAGE_MOVE_H

#include "page/lanes.h"
#include "page/layout.h"

/* Bytes that move together. A list runs from the top of the page down and leaves no room between
 * destinations, so a move's bytes start where the next move's end. */
struct move {
    uint16_t end;  /* Of the destination. */
    int16_t shift; /* How far up they go. */
};

/* The most that one item's copy is widened to. */
#define MAX_WIDTH 256U

/* A copy of the bytes that are to move, each at its place in the page. It is aligned as a pool's
 * pages are, since a CPU stalls on loads that share their low 12 bits with a store just before. */
struct scratch {
    _Alignas(4096) char margin[4096]; /* Widened copies may read from here. */
    char page[TIDE_PAGE_BYTES];
};

/* For a constant `bytes` that is a power of two. GCC would split a memcpy() into narrow vectors. */
static ALWAYS_INLINE void copy_fixed(char *to, const char *from, size_t bytes)
{
    if (bytes < sizeof(lanes)) {
        memcpy(to, from, bytes);
        return;
    }
#pragma GCC unroll 16
    for (size_t at = 0; at < bytes; at += sizeof(lanes))
        lanes_store(to + at, lanes_load(from + at));
}

/* Aligned vectors take half the time of the string instruction that memcpy() picks at this size. */
static ALWAYS_INLINE void fill_scratch(struct scratch *scratch, const char *page)
{
    size_t lowest = tide_page_head(page)->upper / MAX_WIDTH * MAX_WIDTH;
    for (size_t at = lowest; at < TIDE_PAGE_BYTES; at += MAX_WIDTH)
        copy_fixed(scratch->page + at, page + at, MAX_WIDTH);
}

struct stride {
    lanes vectors[4];
};

static ALWAYS_INLINE struct stride stride_load(const char *from)
{
    return (struct stride){{lanes_load(from), lanes_load(from + sizeof(lanes)),
                            lanes_load(from + 2 * sizeof(lanes)),
                            lanes_load(from + 3 * sizeof(lanes))}};
}

static ALWAYS_INLINE void stride_store(char *to, struct stride stride)
{
#pragma GCC unroll 4
    for (size_t i = LENGTH_OF(stride.vectors); i-- > 0;)
        lanes_store(to + i * sizeof(lanes), stride.vectors[i]);
}

/* As memmove(), where `to` is not below `from` if they overlap. The C library's spends more on
 * choosing a method, and for a long run picks a string instruction that is slow to start. */
static ALWAYS_INLINE void copy_upwards(char *to, const char *from, size_t bytes)
{
    if (LANES < 8 || bytes < sizeof(struct stride)) {
        memmove(to, from, bytes);
        return;
    }
    struct stride first = stride_load(from);
    lanes last = lanes_load(from + bytes - sizeof last);
    for (size_t end = bytes - (uintptr_t)(to + bytes) % sizeof(lanes); end > sizeof first;) {
        end -= sizeof first;
        stride_store(to + end, stride_load(from + end));
    }
    stride_store(to, first);
    lanes_store(to + bytes - sizeof last, last);
}

/* One more entry must follow, to say where the last move starts. `source` may be the page itself,
 * if no move overwrites the source of a later one. */
static ALWAYS_INLINE void move_exactly(char *page, const char *source, const struct move *moves,
                                       size_t count)
{
    for (const struct move *move = moves; move < moves + count; move++) {
        unsigned start = move[1].end;
        copy_upwards(page + start, source + start - move->shift, move->end - start);
    }
}

/* Copies `width` bytes for each move, however short it is, so that no branch depends on a size.
 * The excess lands below, where the following moves overwrite it. What the last ones overwrite is
 * put back, so the page must have `width` bytes below `upper`. */
static ALWAYS_INLINE void move_widened(char *page, const char *source, const struct move *moves,
                                       size_t count, size_t upper, size_t width)
{
    char below[MAX_WIDTH];
    copy_fixed(below, page + upper - width, width);
#pragma GCC unroll 4
    for (const struct move *move = moves; move < moves + count; move++) {
        size_t end = move->end;
        copy_fixed(page + end - width, source + (end - (size_t)move->shift) - width, width);
    }
    copy_fixed(page + upper - width, below, width);
}

#endif
