/* Any record on any page: the decoder, the split into changes, and each change's action.
 * The tail is the record. Its length is the tail's, and each of its changes gets the same page. */
#include "access/actions.h"
#include "tests/fuzz/fixtures.h"

uint64_t actions_made[UINT8_MAX + 1];

/* The others write whatever header or line pointers the record gives them. */
static bool keeps_pages_sound(const struct page_change *change)
{
    return change->need == NEEDS_PAGE && change->action != ACTION_DELTA;
}

/* Each part gets memory of its own, so that reading from one into the next is an overrun. */
static bool redo(struct page_change change, const struct page *before)
{
    struct page *page = exact_copy(before, sizeof *before);
    void *main_data = change.main ? exact_copy(change.main, change.main_bytes) : NULL;
    void *block_data = change.data ? exact_copy(change.data, change.data_bytes) : NULL;
    change.main = main_data;
    change.data = block_data;

    bool was_sound = is_sound(page);
    int free_bytes = FREE_SPACE_UNCHANGED;
    int result = tp_change_redo(&change, page, &(struct apply_options){0}, &free_bytes);
    EXPECT(result == 0 || result == 1 || result == -ENODATA || result == -EBADMSG);
    actions_made[change.action] += result == 1;
    if (was_sound && result < 0 && change.need != NEEDS_NOTHING)
        EXPECT(memcmp(page, before, sizeof *page) == 0);
    if (was_sound && keeps_pages_sound(&change))
        EXPECT(is_sound(page));
    free(block_data);
    free(main_data);
    free(page);
    return result == 1;
}

static bool apply(const struct wal_record_header *header, const struct page *page)
{
    struct decoded_record decoded;
    tide_wal_record *record = &decoded.record;
    if (tp_wal_decode(header, &decoded))
        return false;
    record->lsn = record->end_lsn = (tide_lsn)1 << 40;
    char name[TIDE_WAL_KIND_NAME_BYTES];
    EXPECT(*tide_wal_kind_name(record->manager, record->info, name));

    struct page_change changes[MAX_PAGE_CHANGES];
    tide_relid ids[MAX_PAGE_CHANGES];
    int count;
    (void)TOLERATE(count = tp_record_split(record, changes, ids));
    bool is_made = false;
    for (int i = 0; i < count; i++)
        is_made |= redo(changes[i], page);
    return is_made;
}

static bool run(struct fields input)
{
    struct page page = TAKE(&input, struct page);
    size_t bytes = fields_left(&input);
    if (bytes < sizeof(struct wal_record_header))
        return false;
    struct wal_record_header *header = exact_copy(input.next, bytes);
    header->total_bytes = bytes;
    bool is_made = apply(header, &page);
    free(header);
    return is_made;
}

static void add_sample(struct seeds *seeds, const struct sample *sample)
{
    if (sample->page)
        add_seed(seeds, sample->page, sizeof *sample->page, sample->bytes,
                 sample->bytes->total_bytes);
}

/* Only a store or an extension writes these, so the fixtures have none. */
static void add_delta(struct seeds *seeds)
{
    struct page page;
    EXPECT_OK(tide_page_init(&page, 8));
    const struct {
        struct wal_record_header header;
        struct wal_block_header block;
        tide_relid rel;
        uint32_t block_number;
        uint16_t fragments[6];
    } record = {
        .header.manager = TIDE_WAL_GENERIC,
        .block = {0, WAL_BLOCK_HAS_DATA, sizeof record.fragments},
        .fragments = {TIDE_PAGE_BYTES - 2, 2, 1, offsetof(tide_page_header, lower), 2, 28},
    };
    add_seed(seeds, &page, sizeof page, &record, sizeof record);
}

static void make_seeds(struct seeds *seeds)
{
    add_delta(seeds);
    sample_fixtures(seeds, add_sample);
}

const struct fuzz_target record_target = {"record", 1, make_seeds, run, 50000};
