/* The table from tags to frames: open addressing, at most a third full, four bytes a slot.
 *
 * Sixteen neighbouring blocks share a cache line, so a relation's slots are as dense as an array.
 * A probe steps to the next line and the next column, which reaches every slot in the end.
 *
 * Changes need pool->lock. A lookup needs nothing, but without that lock it can miss an entry that
 * a removal is moving, so only a locked lookup proves that a page is absent. */
#ifndef TIDEPOOL_POOL_TAG_TABLE_H
#define TIDEPOOL_POOL_TAG_TABLE_H

#include "pool/frame.h"

#define BLOCKS_PER_LINE    16U
#define PROBE_STEP         17U
#define PROBE_STEP_INVERSE 0xf0f0f0f1U /* Modulo 2^32. */

/* An entry is these flags, then as many bits of the hash as fit, then the frame. */
#define ENTRY_USED      0x80000000U
#define ENTRY_DISPLACED 0x40000000U /* It is not in its first slot. */
#define ENTRY_PASSED    0x20000000U /* Without it, no probe needs to go past this slot. */

struct tag_table {
    _Atomic uint32_t *slots;
    uint32_t slot_mask, slot_shift;
    uint32_t frame_mask, frame_bits;
};

/* A place in a tag's sequence of slots, and the entry that it would have there, less the frame. */
struct probe {
    uint32_t slot, signature;
};

static inline uint32_t bits_to_count(uint64_t count)
{
    return count > 1 ? 64 - (uint32_t)__builtin_clzll(count - 1) : 0;
}

/* All but the slots, of which there must be slot_mask + 1. */
static inline struct tag_table tag_table_shape(uint32_t frames)
{
    uint32_t slot_bits = bits_to_count(MAX((uint64_t)frames * 3, 4 * BLOCKS_PER_LINE));
    uint32_t frame_bits = bits_to_count(frames);
    return (struct tag_table){NULL, (uint32_t)(STATE_BIT(slot_bits) - 1), 32 - slot_bits,
                              (1U << frame_bits) - 1, frame_bits};
}

/* Fibonacci hashing: consecutive keys spread more evenly than random ones would. */
static inline uint32_t spread(uint64_t key)
{
    return (uint32_t)(key * 0x9e3779b97f4a7c15 >> 32);
}

static inline struct probe first_probe(const struct tag_table *table, uint64_t tag)
{
    uint32_t hash = spread(tag / BLOCKS_PER_LINE);
    return (struct probe){(hash >> table->slot_shift) ^ (tag_block(tag) % BLOCKS_PER_LINE),
                          ((hash << table->frame_bits) & ~(ENTRY_DISPLACED | ENTRY_PASSED)) |
                              ENTRY_USED};
}

static inline struct probe next_probe(const struct tag_table *table, struct probe probe)
{
    return (struct probe){(probe.slot + PROBE_STEP) & table->slot_mask,
                          probe.signature | ENTRY_DISPLACED};
}

static inline uint32_t slot_read(const struct tag_table *table, uint32_t slot)
{
    return atomic_load_explicit(&table->slots[slot], memory_order_relaxed);
}

static inline void slot_write(struct tag_table *table, uint32_t slot, uint32_t entry)
{
    atomic_store_explicit(&table->slots[slot], entry, memory_order_relaxed);
}

static inline void tag_table_prefetch(const struct tag_table *table, uint64_t tag)
{
    prefetch((const void *)&table->slots[first_probe(table, tag).slot]);
}

/* Some pages are in their second slot. */
static inline void tag_table_prefetch_both(const struct tag_table *table, uint64_t tag)
{
    tag_table_prefetch(table, tag);
    prefetch((const void *)&table->slots[next_probe(table, first_probe(table, tag)).slot]);
}

/* Moves on to an entry that may be the tag's, and returns its frame without touching it. */
static inline uint32_t probe_candidate(const struct tag_table *table, struct probe *probe)
{
    for (;; *probe = next_probe(table, *probe)) {
        uint32_t entry = slot_read(table, probe->slot);
        uint32_t index = (entry & ~ENTRY_PASSED) ^ probe->signature;
        if (LIKELY(index <= table->frame_mask))
            return index;
        if (!(entry & ENTRY_PASSED))
            return NO_FRAME;
    }
}

/* Nearly always the tag's frame, if it has one. */
static inline uint32_t tag_table_guess(const struct tag_table *table, uint64_t tag)
{
    struct probe probe = first_probe(table, tag);
    return probe_candidate(table, &probe);
}

static inline uint32_t tag_table_find(const struct tag_table *table, struct frame *frames,
                                      uint64_t tag)
{
    for (struct probe probe = first_probe(table, tag);; probe = next_probe(table, probe)) {
        uint32_t index = probe_candidate(table, &probe);
        if (index == NO_FRAME || frame_tag(frame_in(frames, index)) == tag)
            return index;
    }
}

static inline void tag_table_insert(struct tag_table *table, uint64_t tag, uint32_t index)
{
    struct probe probe = first_probe(table, tag);
    for (uint32_t entry; (entry = slot_read(table, probe.slot)); probe = next_probe(table, probe))
        slot_write(table, probe.slot, entry | ENTRY_PASSED);
    slot_write(table, probe.slot, probe.signature | index);
}

static inline uint32_t probes_between(const struct tag_table *table, uint32_t from, uint32_t to)
{
    return (to - from) * PROBE_STEP_INVERSE & table->slot_mask;
}

/* Later entries move back into the gap, so the table needs no tombstones and never degrades. */
static inline void tag_table_remove(struct tag_table *table, struct frame *frames, uint64_t tag,
                                    uint32_t index)
{
    struct probe probe = first_probe(table, tag);
    while (probe_candidate(table, &probe) != index)
        probe = next_probe(table, probe);

    uint32_t gap = probe.slot;
    for (uint32_t entry = slot_read(table, gap); entry & ENTRY_PASSED;) {
        probe = next_probe(table, probe);
        entry = slot_read(table, probe.slot);
        if (!(entry & ENTRY_DISPLACED))
            continue;
        uint32_t first =
            first_probe(table, frame_tag(frame_in(frames, entry & table->frame_mask))).slot;
        if (probes_between(table, first, probe.slot) >= probes_between(table, gap, probe.slot)) {
            slot_write(table, gap,
                       (gap == first ? entry & ~ENTRY_DISPLACED : entry) | ENTRY_PASSED);
            RACE_POINT("tag move");
            gap = probe.slot;
        }
    }
    slot_write(table, gap, 0);
}

#endif
