#include "bench/compact/baselines.h"

#include <stdlib.h>
#include <string.h>
#include <tidepool/page.h>

#define SHORT_RANGE  12 /* Quicksort leaves ranges of this size to insertion sort. */
#define BUCKET_BYTES 32U
#define BUCKETS      (TIDE_PAGE_BYTES / BUCKET_BYTES)

struct item {
    uint16_t slot, position, room;
};

/* ---- Sorts, each from the highest position down ---- */

static int compare_items(const void *left, const void *right)
{
    return ((const struct item *)right)->position - ((const struct item *)left)->position;
}

static void sort_generic(struct item *items, size_t count)
{
    qsort(items, count, sizeof *items, compare_items);
}

static void insertion_sort(struct item *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct item item = items[i];
        size_t place = i;
        for (; place > 0 && items[place - 1].position < item.position; place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
}

static void partition(struct item *items, size_t count)
{
    while (count > SHORT_RANGE) {
        unsigned pivot = items[(count - 1) / 2].position;
        size_t low = 0;
        size_t high = count - 1;
        for (;; low++, high--) {
            while (items[low].position > pivot)
                low++;
            while (items[high].position < pivot)
                high--;
            if (low >= high)
                break;
            struct item item = items[low];
            items[low] = items[high];
            items[high] = item;
        }
        partition(items, high + 1);
        items += high + 1;
        count -= high + 1;
    }
}

/* Like PostgreSQL's quicksort, it first looks whether there is anything to do. */
static void sort_inlined(struct item *items, size_t count)
{
    size_t sorted = 1;
    while (sorted < count && items[sorted - 1].position >= items[sorted].position)
        sorted++;
    if (sorted >= count)
        return;
    partition(items, count);
    insertion_sort(items, count);
}

static void sort_buckets(struct item *items, size_t count)
{
    uint16_t ends[BUCKETS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        ends[items[i].position / BUCKET_BYTES]++;
    for (size_t bucket = BUCKETS; bucket-- > 0;)
        ends[bucket] += ends[bucket + 1];
    struct item unsorted[TIDE_PAGE_MAX_SLOTS];
    memcpy(unsorted, items, count * sizeof *items);
    for (size_t i = count; i-- > 0;)
        items[--ends[unsorted[i].position / BUCKET_BYTES]] = unsorted[i];
    insertion_sort(items, count);
}

/* ---- The steps around the sort ---- */

/* Lists the items in slot order. Returns their number, or -1 if the page is damaged. */
static int list_items(const void *page, struct item *items)
{
    const tide_page_header *header = tide_page_head(page);
    if (header->lower > header->upper || header->special > TIDE_PAGE_BYTES)
        return -1;
    int count = 0;
    int spare_bytes = header->special - header->upper;
    for (unsigned slot = 1, last = tide_page_slot_count(page); slot <= last; slot++) {
        tide_lp lp = *tide_page_lp(page, slot);
        struct item item = {(uint16_t)slot, (uint16_t)tide_lp_position(lp),
                            (uint16_t)TIDE_PAGE_ALIGN(tide_lp_bytes(lp))};
        if (item.room == 0 || tide_lp_get_state(lp) == TIDE_LP_UNUSED)
            continue;
        if (item.position < header->upper || item.position + item.room > header->special)
            return -1;
        spare_bytes -= item.room;
        items[count++] = item;
    }
    return spare_bytes < 0 ? -1 : count;
}

/* Packs the items in the order given, taking their bytes from `source`, and trims the slots. */
static int place_items(char *page, const char *source, const struct item *items, int count)
{
    tide_page_header *header = tide_page_head(page);
    unsigned upper = header->special;
    for (const struct item *item = items; item < items + count; item++) {
        upper -= item->room;
        memmove(page + upper, source + item->position, item->room);
        *tide_page_lp(page, item->slot) += upper - item->position;
    }
    header->upper = (uint16_t)upper;

    /* Trimming spares slot 1, which compacting does not. */
    int result = tide_page_trim_slots(page);
    if (tide_page_slot_count(page) == 1 && tide_page_has_flag(page, TIDE_PAGE_HAS_FREE_SLOTS)) {
        header->lower = TIDE_PAGE_HEADER_BYTES;
        tide_page_set_flag(page, TIDE_PAGE_HAS_FREE_SLOTS, false);
    }
    return result;
}

static int compact_by_sorting(void *page, void (*sort)(struct item *items, size_t count))
{
    struct item items[TIDE_PAGE_MAX_SLOTS];
    int count = list_items(page, items);
    if (count < 0)
        return tide_page_verify(page, 0, TIDE_VERIFY_ITEMS);
    sort(items, (size_t)count);
    return place_items(page, page, items, count);
}

static int compact_qsort(void *page)
{
    return compact_by_sorting(page, sort_generic);
}

static int compact_inlined_qsort(void *page)
{
    return compact_by_sorting(page, sort_inlined);
}

static int compact_bucket_sort(void *page)
{
    return compact_by_sorting(page, sort_buckets);
}

static int compact_through_scratch(void *page)
{
    struct item items[TIDE_PAGE_MAX_SLOTS];
    int count = list_items(page, items);
    if (count < 0)
        return tide_page_verify(page, 0, TIDE_VERIFY_ITEMS);
    _Alignas(64) char scratch[TIDE_PAGE_BYTES];
    const tide_page_header *header = tide_page_head(page);
    memcpy(scratch + header->upper, (char *)page + header->upper, header->special - header->upper);
    return place_items(page, scratch, items, count);
}

const struct compaction compaction_baselines[] = {
    {"qsort", compact_qsort},
    {"inlined-qsort", compact_inlined_qsort},
    {"bucket-sort", compact_bucket_sort},
    {"scratch-page", compact_through_scratch},
    {0},
};
