/* The built-in traces, sized for pools of 1,000 to 15,000 frames, and the reference policies. */
#include "bench/pool/trace.h"

#include <math.h>

#define SKEWED_BLOCKS   100000
#define PHASE           50000 /* References between a trace's changes of behaviour. */
#define SCAN_BLOCKS     20000
#define LOOP_BLOCKS     6000
#define BURST           3
#define MAX_USAGE_COUNT 5

/* Close to Zipf's law: block n is used in proportion to 1 / (n + 10). */
static uint32_t skewed(uint32_t position, uint64_t *rng)
{
    (void)position;
    return (uint32_t)(10 * pow(SKEWED_BLOCKS / 10.0, (double)rng_next(rng) * 0x1p-64)) - 10;
}

static uint32_t with_scans(uint32_t position, uint64_t *rng)
{
    return position % PHASE < PHASE - SCAN_BLOCKS ? skewed(position, rng)
                                                  : SKEWED_BLOCKS + position;
}

/* Each new page is used several times in a row and never again, among skewed references. */
static uint32_t with_bursts(uint32_t position, uint64_t *rng)
{
    return position / BURST % 2 ? SKEWED_BLOCKS + position / BURST : skewed(position, rng);
}

static uint32_t shifting(uint32_t position, uint64_t *rng)
{
    return skewed(position, rng) + position / PHASE * SCAN_BLOCKS;
}

static uint32_t looping(uint32_t position, uint64_t *rng)
{
    return position % 2 ? SKEWED_BLOCKS + position / 2 % LOOP_BLOCKS : skewed(position, rng);
}

const struct trace_kind trace_kinds[] = {
    {"skewed", skewed},     {"scans", with_scans}, {"bursts", with_bursts},
    {"shifting", shifting}, {"loop", looping},     {0},
};

struct trace make_trace(const struct trace_kind *kind, uint32_t length, uint64_t seed)
{
    struct trace trace = {.blocks = allocate(length, sizeof(uint32_t)), .length = length};
    for (uint32_t i = 0; i < length; i++) {
        trace.blocks[i] = kind->block_at(i, &seed);
        trace.block_count = MAX(trace.block_count, trace.blocks[i] + 1);
    }
    return trace;
}

uint64_t clock_sweep_misses(const struct trace *trace, uint32_t frames)
{
    frames = MIN(frames, trace->block_count);
    uint32_t *block_in = allocate(frames, sizeof *block_in), hand = 0;
    uint8_t *usage = allocate(trace->block_count, 1); /* 0 if absent, or else 1 + the count. */
    uint64_t misses = 0;
    for (uint32_t i = 0; i < trace->length; i++) {
        uint32_t block = trace->blocks[i];
        if (usage[block]) {
            usage[block] = (uint8_t)(1 + MIN(usage[block], MAX_USAGE_COUNT));
            continue;
        }
        if (misses++ >= frames)
            while (--usage[block_in[hand]])
                hand = (hand + 1) % frames;
        block_in[hand] = block;
        usage[block] = 2;
        hand = (hand + 1) % frames;
    }
    free(usage);
    free(block_in);
    return misses;
}

/* A binary heap with the largest on top, from items[1]. */
struct heap {
    uint32_t *items;
    size_t count;
};

static void heap_push(struct heap *heap, uint32_t value)
{
    size_t place = ++heap->count;
    for (; place > 1 && heap->items[place / 2] < value; place /= 2)
        heap->items[place] = heap->items[place / 2];
    heap->items[place] = value;
}

static uint32_t heap_pop(struct heap *heap)
{
    uint32_t top = heap->items[1], last = heap->items[heap->count--];
    size_t place = 1;
    for (size_t child; (child = 2 * place) <= heap->count; place = child) {
        child += child < heap->count && heap->items[child + 1] > heap->items[child];
        if (heap->items[child] <= last)
            break;
        heap->items[place] = heap->items[child];
    }
    heap->items[place] = last;
    return top;
}

uint64_t optimal_misses(const struct trace *trace, uint32_t frames)
{
    /* A resident page is known by the position of its next use; the trace's length means never. */
    uint32_t *next_use = allocate(trace->length, sizeof *next_use);
    uint32_t *seen_at = allocate(trace->block_count, sizeof *seen_at);
    for (uint32_t i = trace->length; i-- > 0;) {
        uint32_t *seen = &seen_at[trace->blocks[i]];
        next_use[i] = *seen ? *seen : trace->length;
        *seen = i;
    }
    free(seen_at);

    /* Positions that have passed stay in the heap, below all that are still to come. */
    struct heap uses = {.items = allocate((size_t)trace->length + 1, sizeof(uint32_t))};
    bool *is_hit = allocate((size_t)trace->length + 1, sizeof *is_hit);
    uint64_t misses = 0;
    for (uint32_t i = 0; i < trace->length; i++) {
        if (!is_hit[i] && misses++ >= frames)
            is_hit[heap_pop(&uses)] = false;
        heap_push(&uses, next_use[i]);
        is_hit[next_use[i]] = true;
    }
    free(is_hit);
    free(uses.items);
    free(next_use);
    return misses;
}
