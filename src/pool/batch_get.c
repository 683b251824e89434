/* Getting many pages at once, so that their waits for memory and for the disk overlap. */
#include "pool/buffer.h"
#include "pool/load.h"

/* How many blocks ahead of the one being latched its page, and twice that its slot, are fetched. */
#define FETCH_DISTANCE 16

struct batch {
    tide_rel *rel;
    tide_fork fork;
    tide_latch latch;
    const uint32_t *blocks;
    size_t count;
    size_t preloaded_to; /* Blocks before this one have had their chance to be read together. */
    size_t misses;       /* Counted already. */
};

static uint64_t tag_at(const struct batch *batch, size_t i)
{
    return make_tag(batch->rel->first_fork_id + batch->fork, batch->blocks[i]);
}

static bool is_named_before(const struct batch *batch, size_t i)
{
    for (size_t earlier = 0; earlier < i; earlier++)
        if (batch->blocks[earlier] == batch->blocks[i])
            return true;
    return false;
}

static NEVER_INLINE int get_slowly(struct batch *batch, size_t i, tide_buf *out)
{
    tide_rel *rel = batch->rel;
    struct fork *fork = &rel->forks[batch->fork];
    uint32_t block = batch->blocks[i];
    int result = tp_relation_check(rel, batch->fork);
    if (result)
        return result;
    if (i >= batch->preloaded_to && !(batch->latch & TIDE_LATCH_OVERWRITE)) {
        size_t count = MIN(batch->count - i, preload_limit(rel->pool));
        batch->misses += tp_preload(fork, batch->blocks + i, count, true);
        batch->preloaded_to = i + count;
    }
    result = tp_get_patiently(rel, batch->fork, block, batch->latch | TIDE_LATCH_NO_WAIT, out);
    if (result == -EAGAIN && (batch->latch & TIDE_LATCH_EXCLUSIVE) && is_named_before(batch, i))
        return tp_fail_block(-EDEADLK, fork, block, "is named twice for an exclusive latch");
    if (result == -EAGAIN)
        result = tp_get_patiently(rel, batch->fork, block, batch->latch, out);
    batch->misses += result == 0;
    return MIN(result, 0);
}

/* Returns how many it got before the first failure. */
static size_t get_in_order(struct batch *batch, tide_buf *out, int *error)
{
    const tide_pool *pool = batch->rel->pool;
    uint32_t guesses[FETCH_DISTANCE];
    size_t slots_asked = 0, pages_asked = 0, i = 0;
    for (; i < batch->count; i++) {
        for (; slots_asked < MIN(i + 2 * FETCH_DISTANCE, batch->count); slots_asked++)
            tag_table_prefetch(&pool->table, tag_at(batch, slots_asked));
        for (; pages_asked < MIN(i + FETCH_DISTANCE, batch->count); pages_asked++) {
            uint32_t index = tag_table_guess(&pool->table, tag_at(batch, pages_asked));
            guesses[pages_asked % FETCH_DISTANCE] = index;
            if (index != NO_FRAME)
                prefetch_frame(pool, index);
        }
        if (!try_hit(batch->rel, batch->fork, batch->blocks[i], batch->latch,
                     guesses[i % FETCH_DISTANCE], &out[i]) &&
            (*error = get_slowly(batch, i, &out[i])))
            break;
    }
    return i;
}

int tide_buf_get_many(tide_rel *rel, tide_fork fork, const uint32_t *blocks, size_t count,
                      tide_latch latch, tide_buf *out)
{
    struct batch batch = {rel, fork, latch, blocks, count, 0, 0};
    int error = is_allowed(rel, fork, latch) ? 0 : tp_refuse_get(rel, fork, latch);
    size_t got = error ? 0 : get_in_order(&batch, out, &error);
    tp_count_hits(&rel->pool->hits, got - MIN(got, batch.misses));
    for (size_t i = 0; error && i < count; i++) {
        if (i < got)
            tide_buf_release(&out[i]);
        out[i].page = NULL;
    }
    return error;
}

void tide_buf_preload(tide_rel *rel, tide_fork fork, const uint32_t *blocks, size_t count)
{
    uint32_t nblocks; /* Only so that the size is known. */
    if (tide_rel_nblocks(rel, fork, &nblocks))
        return;
    for (size_t done = 0, step = preload_limit(rel->pool); done < count; done += step)
        tp_preload(&rel->forks[fork], blocks + done, MIN(count - done, step), false);
}
