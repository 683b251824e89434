/* Step 2 of the compaction core: carrying out a list of moves. Part of a kernel. */
#ifndef TIDEPOOL_PAGE_MOVE_H
#define TIDEPOOL_PAGE_MOVE_H

#include "page/lanes.h"
#include "page/layout.h"

/* Bytes that move together. A list runs from the top of the page down and leaves no room between
 * destinations, so a move's bytes start where the next move's end. A last entry closes the list. */
struct move {
    uint16_t end;  /* Of the destination. */
    int16_t shift; /* How far up they go. */
};

#define MAX_MOVES (TIDE_PAGE_MAX_SLOTS + LANES)

/* The most that one item's copy is widened to. */
#define MAX_WIDTH 256U

/* A copy of the bytes that are to move, each at its place in the page. */
struct scratch {
    _Alignas(CACHE_LINE) char margin[MAX_WIDTH]; /* Widened copies may read from here. */
    char page[TIDE_PAGE_BYTES];
};

/* `source` may be the page itself, if no move overwrites the source of a later one. */
static ALWAYS_INLINE void move_exactly(char *page, const char *source, const struct move *moves,
                                       size_t count)
{
    for (const struct move *move = moves; move < moves + count; move++) {
        unsigned start = move[1].end;
        memmove(page + start, source + start - move->shift, move->end - start);
    }
}

/* Copies `width` bytes for each move, however short it is, so that no branch depends on a size.
 * The excess lands below, where the following moves overwrite it. */
static ALWAYS_INLINE void move_widened(char *page, const char *source, const struct move *moves,
                                       size_t count, unsigned width)
{
    const struct move *move = moves;
    for (size_t floor = moves[count].end + width; move->end >= floor; move++) {
        char *to = page + move->end;
        const char *from = source + move->end - move->shift;
        unsigned step = MIN(width, sizeof(lanes));
#pragma GCC unroll 16
        for (unsigned back = step; back <= width; back += step)
            memcpy(to - back, from - back, step);
    }
    move_exactly(page, source, move, count - (size_t)(move - moves));
}

#endif
