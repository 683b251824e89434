/* Every change against the model, on sound pages and on damaged ones. */
#include "tests/page/model.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct page_limits any_page = {TIDE_PAGE_MAX_SLOTS, false};

static unsigned page_count(void)
{
    const char *text = getenv("TIDEPOOL_RANDOM_PAGES");
    return text ? strtoul(text, NULL, 10) : 4000;
}

/* A page that starts or ends at memory which cannot be touched. */
static struct page *fenced_page(bool at_end)
{
    size_t fence_bytes = getpagesize();
    size_t open_bytes = fence_bytes > TIDE_PAGE_BYTES ? fence_bytes : TIDE_PAGE_BYTES;
    char *memory =
        mmap(NULL, open_bytes + 2 * fence_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED);
    EXPECT(mprotect(memory + fence_bytes, open_bytes, PROT_READ | PROT_WRITE) == 0);
    return (struct page *)(memory + fence_bytes + (at_end ? open_bytes - TIDE_PAGE_BYTES : 0));
}

/* Every level must give the same bytes, and a failure must change none. */
static int apply_at_each_level(struct page *work, struct page *page, const struct change *change)
{
    struct page before = *page;
    int first_result = 0;
    FOR_EACH_ISA(isa)
    {
        *work = before;
        int result = apply_change(work, change);
        if (isa == TIDE_ISA_BASELINE) {
            first_result = result;
            *page = *work;
        }
        EXPECT_EQUAL(result, first_result);
        EXPECT(memcmp(work, result < 0 ? &before : page, sizeof *page) == 0);
    }
    return first_result;
}

TEST_ROUNDS(changes_match_the_model, CHANGE_KINDS)
{
    struct random random = random_stream(test_round);
    struct page *work[] = {fenced_page(false), fenced_page(true)};
    struct page page;
    struct change change;
    for (unsigned i = page_count(); i > 0; i--) {
        random_page(&random, any_page, &page);
        EXPECT_OK(tide_page_verify(&page, 0, TIDE_VERIFY_ITEMS));
        random_change(&random, test_round, &page, &change);
        struct page expected = page;
        EXPECT_EQUAL(apply_at_each_level(work[i % 2], &page, &change),
                     apply_change_to_model(&expected, &change));
        expect_same_page(&page, &expected);
    }
}

TEST(a_long_life_of_changes_matches_the_model)
{
    struct random random = random_stream(0);
    struct page *work = fenced_page(true);
    struct page page;
    struct change change;
    EXPECT_OK(tide_page_init(&page, 16));
    struct page expected = page;
    for (unsigned i = 5 * page_count(); i > 0; i--) {
        unsigned kind = random_below(&random, 4 * CHANGE_KINDS);
        random_change(&random, kind < CHANGE_KINDS ? kind : CHANGE_ADD, &page, &change);
        EXPECT_EQUAL(apply_at_each_level(work, &page, &change),
                     apply_change_to_model(&expected, &change));
        expect_same_page(&page, &expected);
    }
}

static void damage(struct random *random, struct page *page)
{
    tide_page_header *header = tide_page_head(page);
    uint16_t *bounds[] = {&header->lower, &header->upper, &header->special};
    unsigned count = tide_page_slot_count(page);
    tide_lp *lp = tide_page_lp(page, 1 + random_below(random, count ? count : 1));
    switch (random_below(random, 5)) {
    case 0:
        *bounds[random_below(random, 3)] ^= 1U << random_below(random, 16);
        break;
    case 1:
        *bounds[random_below(random, 3)] = 8 * random_below(random, TIDE_PAGE_BYTES / 8 + 2);
        break;
    case 2:
        *lp ^= 1U << random_below(random, 32);
        break;
    case 3:
        *lp = *tide_page_lp(page, 1 + random_below(random, count ? count : 1));
        break;
    default:
        *lp = (tide_lp)random_next(random);
    }
}

TEST_ROUNDS(damaged_pages_are_never_overrun, CHANGE_KINDS)
{
    struct random random = random_stream(test_round);
    struct page *work[] = {fenced_page(false), fenced_page(true)};
    struct page page;
    struct change change;
    unsigned refused = 0;
    for (unsigned i = page_count(); i > 0; i--) {
        random_page(&random, any_page, &page);
        random_change(&random, test_round, &page, &change);
        for (unsigned faults = 1 + random_below(&random, 3); faults > 0; faults--)
            damage(&random, &page);
        *work[i % 2] = page;
        int verdict = tide_page_verify(work[i % 2], 0, TIDE_VERIFY_ITEMS);
        (void)tide_page_heap_free_space(work[i % 2]);
        if (apply_at_each_level(work[i % 2], &page, &change) == -EBADMSG) {
            EXPECT_EQUAL(verdict, -EBADMSG);
            refused++;
        }
    }
    EXPECT(refused > page_count() / 10);
}
