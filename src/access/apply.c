/* Runs a change's action, and holds the actions that need no knowledge of tuples. */
#include "access/actions.h"

#define SEQUENCE_MAGIC 0x1717

/* Below this, an insert's page is worth reporting to the free space map. */
#define LITTLE_SPACE_BYTES (TIDE_PAGE_BYTES / 5)

#define ACTION_ENTRY(name, function, need, kind) [ACTION_##name] = {function, kind},
static const struct {
    action_function *run;
    unsigned special_start;
} actions[] = {FOR_EACH_ACTION(ACTION_ENTRY)};

static inline int run_action(const struct page_change *change, void *page,
                             const struct apply_options *options)
{
    unsigned special_start = actions[change->action].special_start;
    if (UNLIKELY(change->flags & CHANGE_STARTS_AFRESH)) {
        if (special_start == HEAP_PAGE)
            (void)tide_page_init(page, 0);
        else
            memset(page, 0, TIDE_PAGE_BYTES);
    }
    if (UNLIKELY(tide_page_head(page)->special != special_start && special_start != ANY_PAGE))
        return tide_fail(-EBADMSG, "the page is not of the kind that the record changes");

    int result = actions[change->action].run(change, page, options);
    return result < 0 ? -EBADMSG : result; /* A page's lack of room or slots is damage here. */
}

int tp_change_apply(const struct page_change *change, void *page,
                    const struct apply_options *options)
{
    int result = run_action(change, page, options);
    return MIN(result, 0);
}

static inline bool should_stamp(const struct page_change *change, const void *page,
                                const struct apply_options *options)
{
    if (change->action == ACTION_HEAP_VISIBLE)
        return options->logs_hints;
    return !(change->flags & CHANGE_IS_IMPLIED) && !tide_page_is_new(page);
}

static inline bool has_little_space(const void *page)
{
    return tide_page_free_space(page, 1) < LITTLE_SPACE_BYTES ||
           (tide_page_slot_count(page) >= TIDE_HEAP_MAX_SLOTS &&
            tide_page_heap_free_space(page) == 0);
}

int tp_change_redo(const struct page_change *change, void *page,
                   const struct apply_options *options, int *free_bytes)
{
    if (UNLIKELY(tide_page_is_new(page) && change->need == NEEDS_PAGE))
        return -ENODATA;

    bool is_changed = false;
    if (change->lsn > tide_page_lsn(page) || change->need == NEEDS_NOTHING ||
        (change->flags & CHANGE_IS_IMPLIED)) {
        int result = run_action(change, page, options);
        if (UNLIKELY(result < 0))
            return result;
        is_changed = result != HAD_NO_EFFECT;
        if (is_changed && should_stamp(change, page, options))
            tide_page_set_lsn(page, change->lsn);
    }
    if ((change->flags & CHANGE_FREES_SPACE) ||
        ((change->flags & CHANGE_TAKES_SPACE) && is_changed && has_little_space(page)))
        *free_bytes = (int)tide_page_heap_free_space(page);
    return is_changed;
}

/* The operands are the hole and the block's flags. */
int tp_restore_image(const struct page_change *change, void *page,
                     const struct apply_options *options UNUSED)
{
    return tp_wal_expand_image(change->data, change->data_bytes, change->operands[0] & UINT16_MAX,
                               change->operands[0] >> 16, change->operands[1], page);
}

/* The main data is the relation's id, then the page's only tuple. */
int tp_rewrite_sequence(const struct page_change *change, void *page,
                        const struct apply_options *options UNUSED)
{
    (void)tide_page_init(page, sizeof(uint32_t));
    *(uint32_t *)((char *)page + tide_page_head(page)->special) = SEQUENCE_MAGIC;
    return tide_page_add(page, 1, change->main + sizeof(tide_relid),
                         change->main_bytes - sizeof(tide_relid), 0, NULL);
}

/* Copies what falls within the first `limit` bytes of each fragment: an offset, a length, and that
 * many bytes. False if a fragment does not fit the record or a page. */
static bool copy_fragments(const struct page_change *change, void *target, size_t limit)
{
    struct fields fields = block_fields(change);
    while (fields_left(&fields) > 0) {
        size_t offset = TAKE(&fields, uint16_t);
        size_t bytes = TAKE(&fields, uint16_t);
        const void *fragment = fields_skip(&fields, bytes);
        if (fields.is_overrun || offset + bytes > TIDE_PAGE_BYTES)
            return false;
        if (offset < limit)
            memcpy((char *)target + offset, fragment, MIN(bytes, limit - offset));
    }
    return true;
}

/* A delta says nothing of the free gap, which becomes zeros. */
int tp_apply_delta(const struct page_change *change, void *page,
                   const struct apply_options *options UNUSED)
{
    tide_page_header header = *tide_page_head(page);
    if (!copy_fragments(change, &header, sizeof header))
        return fail_length();
    if (header.lower > header.upper || header.upper > TIDE_PAGE_BYTES)
        return tide_fail(-EBADMSG, "the delta gives the page impossible bounds");
    (void)copy_fragments(change, page, TIDE_PAGE_BYTES);
    memset((char *)page + header.lower, 0, (size_t)(header.upper - header.lower));
    return 0;
}
