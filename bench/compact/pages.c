#include "bench/compact/pages.h"

#include "cli/support.h"

#include <tidepool/page.h>

#define INDEX_SPECIAL_BYTES 16
#define UPDATE_ROUNDS       6
#define THINNED_TO_ONE_IN   10

struct maker {
    struct page_shape shape;
    uint64_t rng;
    void *page;
};

static unsigned random_size(struct maker *maker)
{
    struct item_sizes sizes = maker->shape.sizes;
    return sizes.least_bytes + rng_below(&maker->rng, sizes.most_bytes - sizes.least_bytes + 1);
}

static unsigned next_slot(struct maker *maker)
{
    return maker->shape.order == ORDER_SHUFFLED
               ? 1 + rng_below(&maker->rng, tide_page_slot_count(maker->page) + 1)
               : TIDE_ANY_SLOT;
}

/* Returns the new item's slot, or 0 if the page is full. */
static unsigned add_item(struct maker *maker, unsigned slot, unsigned flags)
{
    unsigned bytes = random_size(maker);
    tide_item item;
    if (tide_page_reserve(maker->page, slot, bytes, flags, &item) < 0)
        return 0;
    uint64_t word = rng_next(&maker->rng);
    for (unsigned at = 0; at < bytes; at += sizeof word, word++)
        memcpy((char *)item.data + at, &word, sizeof word);
    return item.slot;
}

/* Leaves a heap's worth of slots, a few with items. */
static void thin_out(struct maker *maker)
{
    for (unsigned slot = 1; slot <= TIDE_HEAP_MAX_SLOTS; slot++)
        must(tide_page_add(maker->page, slot, "", 1, 0, NULL));
    for (unsigned slot = 1; slot < TIDE_HEAP_MAX_SLOTS; slot++)
        tide_page_set_unused(maker->page, slot);
    must(tide_page_compact(maker->page));
    for (unsigned slot = 1; slot < TIDE_HEAP_MAX_SLOTS; slot++) {
        if (rng_below(&maker->rng, THINNED_TO_ONE_IN) == 0 &&
            tide_page_free_space(maker->page, 0) > TIDE_PAGE_BYTES / 2)
            add_item(maker, slot, TIDE_ADD_REUSE);
    }
}

static void fill(struct maker *maker, unsigned flags)
{
    unsigned left = maker->shape.item_count ?: TIDE_PAGE_MAX_SLOTS;
    while (left-- > 0 && add_item(maker, next_slot(maker), flags))
        continue;
}

/* Updates random rows until the page is full, and prunes the old versions but does not compact. */
static void update_rows(struct maker *maker, unsigned row_count)
{
    unsigned old_slots[TIDE_HEAP_MAX_SLOTS];
    unsigned old_count = 0;
    for (unsigned slot; (slot = add_item(maker, TIDE_ANY_SLOT, TIDE_ADD_HEAP));) {
        unsigned root = 1 + rng_below(&maker->rng, row_count);
        tide_lp lp = *tide_page_lp(maker->page, root);
        if (tide_lp_get_state(lp) == TIDE_LP_REDIRECT)
            old_slots[old_count++] = tide_lp_position(lp);
        tide_page_set_redirect(maker->page, root, slot);
    }
    while (old_count > 0)
        tide_page_set_unused(maker->page, old_slots[--old_count]);
}

/* The dead share is the room that the rows leave for their new versions. */
static void fill_and_update(struct maker *maker)
{
    unsigned row_count = 0;
    while (tide_page_free_space(maker->page, 0) >
               TIDE_PAGE_BYTES * maker->shape.dead_percent / 100 &&
           add_item(maker, TIDE_ANY_SLOT, TIDE_ADD_HEAP))
        row_count++;
    for (unsigned round = 0; round < UPDATE_ROUNDS && row_count > 0; round++) {
        must(tide_page_compact(maker->page));
        update_rows(maker, row_count);
    }
}

static void choose_dead(struct maker *maker, struct job *job)
{
    unsigned count = tide_page_slot_count(maker->page);
    unsigned wanted = MAX(1, count * maker->shape.dead_percent / 100);
    for (unsigned slot = 1; slot <= count; slot++) {
        if (rng_below(&maker->rng, count + 1 - slot) < wanted - job->slot_count)
            job->slots[job->slot_count++] = (uint16_t)slot;
    }
}

/* Lists the adds that fill the page, by making them on a copy. */
static void choose_adds(struct maker *maker, struct job *job)
{
    maker->page = memcpy(job->after, job->before, TIDE_PAGE_BYTES);
    for (;; job->slot_count++) {
        unsigned slot = next_slot(maker), added = add_item(maker, slot, slot ? 0 : TIDE_ADD_HEAP);
        if (!added)
            return;
        job->slots[job->slot_count] = (uint16_t)slot;
        job->sizes[job->slot_count] = (uint16_t)tide_lp_bytes(*tide_page_lp(maker->page, added));
    }
}

static void make_job(struct maker *maker, enum operation operation, struct job *job)
{
    bool is_heap = operation == OPERATION_REPAIR || operation == OPERATION_ADD;
    maker->page = job->before;
    job->slot_count = 0;
    must(tide_page_init(maker->page, is_heap ? 0 : INDEX_SPECIAL_BYTES));
    if (maker->shape.order == ORDER_UPDATED) {
        fill_and_update(maker);
        return;
    }
    if (maker->shape.order == ORDER_THINNED)
        thin_out(maker);
    else if (operation != OPERATION_ADD)
        fill(maker, is_heap ? TIDE_ADD_HEAP : 0);
    if (operation == OPERATION_ADD)
        choose_adds(maker, job);
    if (maker->shape.dead_percent != NONE_DEAD)
        choose_dead(maker, job);
    for (unsigned i = 0; operation == OPERATION_OVERWRITE && i < job->slot_count; i++) {
        unsigned bytes = random_size(maker);
        job->sizes[i] =
            (uint16_t)MIN(bytes, tide_lp_bytes(*tide_page_lp(maker->page, job->slots[i])));
    }
    while (operation == OPERATION_REPAIR && job->slot_count > 0)
        tide_page_set_unused(maker->page, job->slots[--job->slot_count]);
}

void make_jobs(struct trial *trial, struct page_shape shape, uint64_t seed)
{
    struct maker maker = {.shape = shape, .rng = seed};
    for (struct job *job = trial->jobs; job < trial->jobs + TRIAL_JOBS; job++)
        make_job(&maker, trial->operation, job);
}

bool pages_agree(const void *left, const void *right, bool items_may_move)
{
    size_t special = tide_page_head(left)->special;
    size_t fixed_bytes = items_may_move ? TIDE_PAGE_HEADER_BYTES : tide_page_head(left)->lower;
    if (memcmp(left, right, fixed_bytes) != 0 ||
        memcmp((const char *)left + special, (const char *)right + special,
               TIDE_PAGE_BYTES - special) != 0)
        return false;
    for (unsigned slot = 1; slot <= tide_page_slot_count(left); slot++) {
        size_t left_bytes;
        size_t right_bytes;
        const void *left_item = tide_page_get(left, slot, &left_bytes);
        const void *right_item = tide_page_get(right, slot, &right_bytes);
        bool is_same = left_item && right_item
                           ? left_bytes == right_bytes && !memcmp(left_item, right_item, left_bytes)
                           : *tide_page_lp(left, slot) == *tide_page_lp(right, slot);
        if (!is_same)
            return false;
    }
    return true;
}
