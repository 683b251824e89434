/* Any page, through every call of page.h, then through pruning and a B-tree's vacuum. */
#include "access/btree_format.h"
#include "access/xact_log.h"
#include "table/prune.h"
#include "tests/fuzz/disk.h"
#include "tests/fuzz/fixtures.h"

#include <tidepool/table.h>

#define DEAD_BLOCKS 512

/* The tail is this, then the change's slots. */
struct request {
    uint8_t kind, flags;
    uint16_t item_bytes;
    uint16_t horizon;
    uint16_t freeze_min_age;
};

/* ---- page.h ---- */

static void read_items(const struct page *page)
{
    for (unsigned slot = 0; slot <= tide_page_slot_count(page) + 1; slot++) {
        size_t bytes;
        const uint8_t *item = tide_page_get(page, slot, &bytes);
        EXPECT(!item || (item > page->bytes && item + bytes <= page->bytes + sizeof *page));
    }
    const uint8_t *special = tide_page_special(page, 16);
    EXPECT(!special || special + 16 == page->bytes + sizeof *page);
    EXPECT(tide_page_heap_free_space(page) <= tide_page_free_space(page, 1));
}

static void check_sealing(struct page *work, const struct page *page)
{
    *work = *page;
    tide_page_seal(work, 9);
    FOR_EACH_ISA(isa)
    {
        EXPECT_EQUAL(tide_page_verify(work, 9, TIDE_VERIFY_CHECKSUM), tide_page_verify(page, 9, 0));
    }
}

static void check_change(struct page *work, const struct page *page, const struct change *change)
{
    struct page first = *page;
    int result = apply_change(&first, change);
    FOR_EACH_ISA(isa)
    {
        *work = *page;
        EXPECT_EQUAL(apply_change(work, change), result);
        EXPECT(memcmp(work, result < 0 ? page : &first, sizeof *work) == 0);
    }
    if (!is_sound(page))
        return;
    EXPECT(result != -EBADMSG && is_sound(work));
    if (result == 0) {
        *work = *page;
        EXPECT_OK(apply_change_to_model(work, change));
        expect_same_page(&first, work);
    }
}

/* ---- The table layer, on a relation that no log covers ---- */

static struct sim_disk *disk;
static struct relation relation;
static tide_tids *dead;

static void open_relation(void)
{
    disk = sim_disk_create();
    tide_pool_options options = small_pool(disk);
    static tide_pool *pool;
    EXPECT_OK(tide_pool_open(DIR_PATH, &options, &pool));
    EXPECT_OK(tide_rel_create(pool, TABLE_ID, &relation.rel));
    EXPECT_OK(tide_rel_extend_to(relation.rel, TIDE_FORK_MAIN, 2));
    EXPECT_OK(tp_xact_log_open(options.io, DIR_PATH, false, &relation.xacts));
    invent_outcomes(relation.xacts);

    tide_buf buf;
    EXPECT_OK(tide_buf_get(relation.rel, TIDE_FORK_MAIN, 0, TIDE_LATCH_EXCLUSIVE, &buf));
    EXPECT_OK(tide_page_init(buf.page, sizeof(struct btree_special)));
    ((struct btree_meta *)(tide_page_head(buf.page) + 1))->magic = BTREE_MAGIC;
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);

    static const uint16_t offsets[] = {1, 2, 3, 5, 8, 13, 21, 34, 55, 89};
    EXPECT_OK(tide_tids_create(MIB, &dead));
    for (uint32_t block = 0; block < DEAD_BLOCKS; block++)
        EXPECT_OK(tide_tids_add(dead, block, offsets, LENGTH_OF(offsets)));
}

static void clean_up(struct page *work, const struct page *page, const struct request *request)
{
    if (!disk)
        open_relation();
    tide_buf buf;
    EXPECT_OK(tide_buf_get(relation.rel, TIDE_FORK_MAIN, 1, TIDE_LATCH_CLEANUP, &buf));
    void *frame = buf.page;
    memcpy(frame, page, sizeof *page);
    struct prune_rules rules = {
        .horizon = MAX(request->horizon, 3),
        .kind = request->flags & 4 ? HEAP2_PRUNE_ON_ACCESS : HEAP2_PRUNE_VACUUM_SCAN,
        .has_no_index = request->flags & 8,
        .freeze_min_age = request->freeze_min_age,
    };
    /* A sanitizer would not see an overrun from one frame into the next. */
    *work = *page;
    buf.page = work;
    if (!tide_page_is_new(page))
        (void)TOLERATE(tp_prune(&relation, &buf, &rules, &(struct prune_result){0}));
    EXPECT(is_sound(work) || !is_sound(page));
    buf.page = frame;
    tide_buf_release(&buf);

    (void)TOLERATE(tide_pg_btree_remove(&(tide_pg_btree){.rel = relation.rel}, dead, NULL));
    EXPECT(is_sound(frame) || !is_sound(page));
}

/* ---- The target ---- */

static bool run(struct fields input)
{
    struct page *page = allocate(1, sizeof *page), *work = allocate(1, sizeof *work);
    fields_take(&input, page, sizeof *page);
    struct request request = TAKE(&input, struct request);
    struct change change = {
        .kind = request.kind % CHANGE_KINDS,
        .flags = request.flags % 4,
        .item_bytes = request.item_bytes % (TIDE_PAGE_BYTES + 1),
        .slot_count = MIN(fields_left(&input) / sizeof(uint16_t), LENGTH_OF(change.slots)),
    };
    fields_take(&input, change.slots, change.slot_count * sizeof(uint16_t));

    read_items(page);
    check_sealing(work, page);
    check_change(work, page, &change);
    clean_up(work, page, &request);
    bool was_sound = is_sound(page);
    free(work);
    free(page);
    return was_sound;
}

static void add_page(struct seeds *seeds, const struct page *page)
{
    struct random random = random_stream(seeds->count);
    struct change change;
    random_change(&random, seeds->count % CHANGE_KINDS, page, &change);
    struct {
        struct request request;
        uint16_t slots[LENGTH_OF(change.slots)];
    } tail = {.request = {change.kind, change.flags, change.item_bytes, FIXTURE_XID_LIMIT, 0}};
    size_t slot_bytes = change.slot_count * sizeof(uint16_t);
    memcpy(tail.slots, change.slots, slot_bytes);
    add_seed(seeds, page, sizeof *page, &tail, sizeof tail.request + slot_bytes);
}

static void add_sample(struct seeds *seeds, const struct sample *sample)
{
    if (sample->page && is_sound(sample->page))
        add_page(seeds, sample->page);
}

static void make_seeds(struct seeds *seeds)
{
    struct random random = random_stream(0);
    for (int i = 0; i < 120; i++) {
        struct page page;
        random_page(&random, (struct page_limits){TIDE_PAGE_MAX_SLOTS, false}, &page);
        add_page(seeds, &page);
    }
    sample_fixtures(seeds, add_sample);
}

const struct fuzz_target page_target = {"page", 1, make_seeds, run, 10000};
