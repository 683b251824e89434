/* Finding the resident pages of some forks' tails: by looking up each block, or by one scan. */
#ifndef TIDEPOOL_POOL_SEARCH_H
#define TIDEPOOL_POOL_SEARCH_H

#include "pool/relation.h"

/* A tail, with its fork's size as the search began. */
struct target {
    struct fork *fork;
    uint32_t first_block, end_block;
    bool is_size_unknown;
};

static inline struct target make_target(struct fork *fork, uint32_t first_block)
{
    return (struct target){fork, first_block, fork->files.nblocks, !fork->files.is_size_known};
}

struct search;

/* Gets frames that may hold the targets' pages. It runs with pool->lock, and may let go of it. */
typedef void search_visitor(struct search *search, const uint32_t *indexes, size_t count);

struct search {
    tide_pool *pool;
    const struct target *targets; /* In order of fork id, each fork once. */
    size_t count;
    tide_drop_path path;
    search_visitor *visit;
    const struct target *last_match; /* Start it at `targets`. */
    bool has_scanned;                /* Out. */
    uint64_t frames_visited;         /* Out. */
};

/* Visits at least each page of the targets that is resident throughout the call. It is called, and
 * returns, with pool->lock. */
void tp_search(struct search *search);

struct fork *tp_search_find_fork(struct search *search, uint64_t tag);

/* The fork of a tag that lies in one of the targets, or NULL. */
static inline struct fork *search_match(struct search *search, uint64_t tag)
{
    const struct target *target = search->last_match;
    if (UNLIKELY(target->fork->id != tag_fork_id(tag)))
        return tp_search_find_fork(search, tag);
    return tag_block(tag) >= target->first_block ? target->fork : NULL;
}

#endif
