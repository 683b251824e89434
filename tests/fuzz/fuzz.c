#include "tests/fuzz/fuzz.h"

#define SPOT_BYTES 24 /* A page's header, or a tuple's. */

const struct fuzz_target *const fuzz_targets[] = {
    &page_target, &table_target, &record_target, &log_target, &control_target, &trace_target,
};

void add_seed(struct seeds *seeds, const void *head, size_t head_bytes, const void *tail,
              size_t tail_bytes)
{
    size_t bytes = head_bytes + tail_bytes;
    if (bytes > FUZZ_MAX_BYTES)
        return;
    uint8_t *data = allocate(bytes, 1);
    memcpy(mempcpy(data, head, head_bytes), tail, tail_bytes);
    seeds->items = reallocate(seeds->items, seeds->count + 1, sizeof *seeds->items);
    seeds->items[seeds->count++] = (struct seed){data, bytes};
}

void free_seeds(struct seeds *seeds)
{
    for (size_t i = 0; i < seeds->count; i++)
        free(seeds->items[i].data);
    free(seeds->items);
}

bool fuzz_run(const struct fuzz_target *target, const uint8_t *data, size_t bytes)
{
    return target->run((struct fields){data, data + bytes, false});
}

static size_t choose_spot(struct random *random, const uint8_t *bytes)
{
    struct page page;
    memcpy(&page, bytes, sizeof page);
    unsigned slot = 1 + random_below(random, tide_page_slot_count(&page));
    switch (random_below(random, 8)) {
    case 0:
        return 0;
    case 1:
        return TIDE_PAGE_BYTES; /* The special area. */
    case 2:
        return random_below(random, TIDE_PAGE_BYTES);
    case 3:
    case 4:
        return TIDE_PAGE_HEADER_BYTES + (slot - 1) * sizeof(tide_lp);
    default:
        return tide_lp_position(*tide_page_lp(&page, slot));
    }
}

size_t fuzz_mutate(const struct fuzz_target *target, struct random *random, byte_mutator *mutate,
                   uint8_t *data, size_t bytes, size_t capacity)
{
    size_t pages = MIN(bytes / TIDE_PAGE_BYTES, target->max_pages);
    size_t head_bytes = pages * TIDE_PAGE_BYTES;
    if (pages == 0 || (head_bytes < capacity && random_below(random, 2)))
        return head_bytes + mutate(data + head_bytes, bytes - head_bytes, capacity - head_bytes);

    uint8_t *page = data + (size_t)random_below(random, pages) * TIDE_PAGE_BYTES;
    size_t spot = choose_spot(random, page);
    mutate(page + MIN(spot, TIDE_PAGE_BYTES - SPOT_BYTES), SPOT_BYTES, SPOT_BYTES);
    return bytes;
}

bool is_sound(const struct page *page)
{
    struct page copy = *page;
    for (unsigned slot = 1; slot <= tide_page_slot_count(page); slot++) {
        tide_lp lp = *tide_page_lp(page, slot);
        if (tide_lp_get_state(lp) == TIDE_LP_UNUSED && lp != 0)
            return false;
        if (tide_lp_get_state(lp) == TIDE_LP_REDIRECT && tide_lp_bytes(lp) == 0)
            tide_page_set_dead(&copy, slot);
    }
    return !tide_page_is_new(page) && TOLERATE(tide_page_verify(&copy, 0, TIDE_VERIFY_ITEMS));
}

void *exact_copy(const void *data, size_t bytes)
{
    return memcpy(allocate(bytes, 1), data, bytes);
}

bool tolerate(const char *file, int line, const char *text, int64_t result)
{
    if (result < 0 && !*tide_last_error())
        test_fail(file, line, "%s gave %" PRId64 " and no reason", text, result);
    return result >= 0;
}
