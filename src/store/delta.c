#include "store/delta.h"

#include "page/lanes.h"

#define WORD_BYTES     4U
#define PAGE_WORDS     (TIDE_PAGE_BYTES / WORD_BYTES)
#define WORDS_PER_MASK 64U

/* Words from `first` up to, but not including, `end`. */
struct span {
    unsigned first, end;
};

/* A bit for each of the 64 words from `base` that lies below `word`. */
static uint64_t mask_below(unsigned base, unsigned word)
{
    if (word <= base)
        return 0;
    return word - base >= WORDS_PER_MASK ? UINT64_MAX : ((uint64_t)1 << (word - base)) - 1;
}

static uint64_t mask_of(unsigned base, struct span span)
{
    return mask_below(base, span.end) & ~mask_below(base, span.first);
}

static uint64_t mask_of_differences(const uint8_t *before, const uint8_t *after)
{
    uint64_t mask = 0;
#pragma GCC unroll 16
    for (unsigned word = 0; word < WORDS_PER_MASK; word += LANES) {
        size_t offset = word * WORD_BYTES;
        mask |= (uint64_t)lanes_bits(lanes_load(before + offset) != lanes_load(after + offset))
                << word;
    }
    return mask;
}

static uint8_t *put_fragment(uint8_t *cursor, const uint8_t *page, unsigned first, unsigned end)
{
    uint16_t header[] = {(uint16_t)(first * WORD_BYTES), (uint16_t)((end - first) * WORD_BYTES)};
    return mempcpy(mempcpy(cursor, header, sizeof header), page + header[0], header[1]);
}

size_t KERNEL(tp_page_delta)(const void *before, const void *after, uint8_t *delta)
{
    const tide_page_header *old = tide_page_head(before), *new = tide_page_head(after);
    struct span old_gap = {old->lower / WORD_BYTES, howmany(old->upper, WORD_BYTES)};
    struct span new_gap = {howmany(new->lower, WORD_BYTES), new->upper / WORD_BYTES};
    /* A word that only straddles a gap which has not moved is compared like any other. */
    if (old->lower == new->lower && old->upper == new->upper)
        old_gap = new_gap;

    uint8_t *cursor = delta;
    unsigned first = 0;
    uint64_t is_in_fragment = 0;
    for (unsigned base = 0; base < PAGE_WORDS; base += WORDS_PER_MASK) {
        uint64_t logged = ~mask_of(base, new_gap);
        if (logged)
            logged &= mask_of(base, old_gap) |
                      mask_of_differences((const uint8_t *)before + base * WORD_BYTES,
                                          (const uint8_t *)after + base * WORD_BYTES);
        /* Each edge starts or ends a fragment. */
        for (uint64_t edges = logged ^ (logged << 1 | is_in_fragment); edges; edges &= edges - 1) {
            unsigned word = base + (unsigned)__builtin_ctzll(edges);
            if (is_in_fragment)
                cursor = put_fragment(cursor, after, first, word);
            first = word;
            is_in_fragment ^= 1;
        }
    }
    if (is_in_fragment)
        cursor = put_fragment(cursor, after, first, PAGE_WORDS);
    return (size_t)(cursor - delta);
}
