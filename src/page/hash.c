/* PostgreSQL's page hash: 32 streams of a variant of FNV-1a, each over every 32nd word. */
#include "page/lanes.h"
#include "page/layout.h"

#define STREAMS   32U
#define VECTORS   (STREAMS / LANES)
#define FNV_PRIME 16777619U

/* Part of the page format. */
static const uint32_t seeds[STREAMS] = {
    0x5b1f36e9, 0xb8525960, 0x02ab50aa, 0x1de66d2a, 0x79ff467a, 0x9bb9f8a3, 0x217e7cd2, 0x83e13d2c,
    0xf8d4474f, 0xe39eb970, 0x42c6ae16, 0x993216fa, 0x7b093b5d, 0x98daff3c, 0xf718902a, 0x0b1c9cdb,
    0xe58f764b, 0x187636bc, 0x5d7b3bb1, 0xe73de7de, 0x92bec979, 0xcca6c0b2, 0x304a0979, 0x85aa43d4,
    0x783125bb, 0x6ca8eaa2, 0xe407eac6, 0x4b5cfc3e, 0x9fbf8c76, 0x15ca20be, 0xf2ca9fd3, 0x959bd756,
};

static ALWAYS_INLINE unsigned_lanes load_words(const uint32_t *words, unsigned vector)
{
    return (unsigned_lanes)lanes_load(words + vector * LANES);
}

static ALWAYS_INLINE unsigned_lanes stir(unsigned_lanes state)
{
    return state * FNV_PRIME ^ state >> 17;
}

uint32_t KERNEL(tp_page_hash)(const void *page)
{
    const uint32_t *words = page;
    unsigned_lanes states[VECTORS];
#pragma GCC unroll 8
    for (unsigned i = 0; i < VECTORS; i++)
        states[i] = load_words(seeds, i) ^ load_words(words, i);
    /* Cancels the stored checksum, which is the low half of the third word. */
    states[0] ^= (unsigned_lanes){0, 0, tide_page_head(page)->checksum};

    for (size_t row = STREAMS; row < TIDE_PAGE_BYTES / sizeof *words; row += STREAMS) {
#pragma GCC unroll 8
        for (unsigned i = 0; i < VECTORS; i++)
            states[i] = stir(states[i]) ^ load_words(words + row, i);
    }

    /* Once for the last row, and twice more as if for rows of zeros. */
    unsigned_lanes folded = {0};
#pragma GCC unroll 8
    for (unsigned i = 0; i < VECTORS; i++)
        folded ^= stir(stir(stir(states[i])));
    uint32_t hash = 0;
    for (unsigned lane = 0; lane < LANES; lane++)
        hash ^= folded[lane];
    return hash;
}
