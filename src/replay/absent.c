#include "replay/absent.h"

#include "base/error.h"
#include "base/memory.h"

#include <search.h>

/* A struct absent_page starts with its tide_page_id, so either serves as a key. */
static int compare_databases(const void *left_key, const void *right_key)
{
    const tide_page_id *left = left_key, *right = right_key;
    return COMPARE(left->rel.tablespace, right->rel.tablespace)
               ?: COMPARE(left->rel.database, right->rel.database);
}

static int compare_forks(const void *left_key, const void *right_key)
{
    const tide_page_id *left = left_key, *right = right_key;
    return compare_databases(left, right)
               ?: COMPARE(left->rel.number, right->rel.number) ?: COMPARE(left->fork, right->fork);
}

static struct absent_page *find(struct absent_pages *absent, const tide_page_id *key,
                                int (*compare)(const void *, const void *))
{
    struct absent_page **node = tfind(key, &absent->tree, compare);
    return node ? *node : NULL;
}

static int insert(struct absent_pages *absent, const struct absent_page *page)
{
    struct absent_page *copy = tp_allocate(1, sizeof *copy);
    if (!copy)
        return -ENOMEM;
    *copy = *page;
    if (tsearch(copy, &absent->tree, compare_forks))
        return 0;
    free(copy);
    return tp_fail_errno(-ENOMEM, "cannot note an absent page");
}

static void forget(struct absent_pages *absent, struct absent_page *page)
{
    tdelete(page, &absent->tree, compare_forks);
    free(page);
}

int tp_absent_note(struct absent_pages *absent, const struct absent_page *page)
{
    lock_acquire(&absent->lock);
    struct absent_page *lowest = find(absent, &page->id, compare_forks);
    int result = lowest ? 0 : insert(absent, page);
    if (lowest && page->id.block < lowest->id.block)
        *lowest = *page;
    lock_release(&absent->lock);
    return result;
}

void tp_absent_excuse(struct absent_pages *absent, const tide_page_id *first)
{
    lock_acquire(&absent->lock);
    struct absent_page *lowest = find(absent, first, compare_forks);
    if (lowest && lowest->id.block >= first->block)
        forget(absent, lowest);
    lock_release(&absent->lock);
}

void tp_absent_excuse_database(struct absent_pages *absent, uint32_t tablespace, uint32_t database)
{
    tide_page_id key = {.rel = {tablespace, database, 0}};
    lock_acquire(&absent->lock);
    for (struct absent_page *page; (page = find(absent, &key, compare_databases));)
        forget(absent, page);
    lock_release(&absent->lock);
}

static int match_anything(const void *left, const void *right)
{
    (void)left, (void)right;
    return 0;
}

bool tp_absent_find_any(struct absent_pages *absent, struct absent_page *out)
{
    lock_acquire(&absent->lock);
    struct absent_page *page = find(absent, &out->id, match_anything);
    if (page)
        *out = *page;
    lock_release(&absent->lock);
    return page != NULL;
}

void tp_absent_free(struct absent_pages *absent)
{
    tdestroy(absent->tree, free);
}
