#include "pool/eviction.h"

#include "pool/residency.h"

#define END_OF_QUEUE UINT32_MAX

/* After so many pages were spared, uses are ignored. That bounds the time under pool->lock. */
#define PATIENCE 256

static void push(struct eviction *eviction, struct frame_queue *queue, uint32_t index)
{
    if (queue->count++)
        eviction->links[queue->tail] = index + 1;
    else
        queue->head = index;
    queue->tail = index;
    eviction->links[index] = END_OF_QUEUE;
}

static uint32_t pop(tide_pool *pool, struct frame_queue *queue)
{
    uint32_t *links = pool->eviction.links, index = queue->head;
    queue->head = links[index] - 1;
    links[index] = 0;
    if (--queue->count) {
        prefetch(&links[queue->head]);
        prefetch(frame_at(pool, queue->head));
    }
    return index;
}

static void move_head(tide_pool *pool, struct frame_queue *from, struct frame_queue *to)
{
    push(&pool->eviction, to, pop(pool, from));
}

static void forget_uses(struct frame *frame)
{
    if (frame_state(frame) & USES)
        atomic_fetch_and(&frame->state, ~USES);
}

struct ghost {
    uint16_t *slot;
    uint16_t mark; /* Never 0. */
};

static struct ghost ghost_of(const tide_pool *pool, uint64_t tag)
{
    uint32_t hash = spread(tag ^ (uint64_t)spread(tag) << 32);
    uint32_t slot = (uint32_t)((uint64_t)hash * pool->frame_count >> 32);
    return (struct ghost){&pool->eviction.ghosts[slot], (uint16_t)(spread(tag) | 1)};
}

void tp_eviction_prefetch(const tide_pool *pool, uint64_t tag)
{
    prefetch(ghost_of(pool, tag).slot);
}

void tp_eviction_admit(tide_pool *pool, uint32_t index, uint64_t tag)
{
    struct eviction *eviction = &pool->eviction;
    if (eviction->links[index])
        return;
    struct ghost ghost = ghost_of(pool, tag);
    if (pool->counts.evictions && *ghost.slot == ghost.mark) {
        *ghost.slot = 0;
        push(eviction, &eviction->regulars, index);
        return;
    }
    push(eviction, &eviction->newcomers, index);
    if (eviction->newcomers.count > pool->frame_count / NEWCOMER_SHARE) {
        forget_uses(frame_at(pool, eviction->newcomers.head));
        move_head(pool, &eviction->newcomers, &eviction->probation);
    }
}

static struct frame_queue *queue_to_shrink(tide_pool *pool)
{
    struct eviction *eviction = &pool->eviction;
    uint32_t unproven = eviction->newcomers.count + eviction->probation.count;
    if (eviction->probation.count && unproven >= pool->frame_count / UNPROVEN_SHARE)
        return &eviction->probation;
    return eviction->regulars.count ? &eviction->regulars : &eviction->probation;
}

static bool spare_if_used(tide_pool *pool, struct frame_queue *queue)
{
    struct frame *frame = frame_at(pool, queue->head);
    if (!(frame_state(frame) & USES))
        return false;
    if (queue == &pool->eviction.regulars)
        atomic_fetch_sub(&frame->state, ONE_USE); /* Without pool->lock, uses only rise. */
    else
        forget_uses(frame);
    move_head(pool, queue, &pool->eviction.regulars);
    return true;
}

struct sweep {
    bool should_skip_dirty;
    enum eviction_outcome outcome;
    uint32_t index;
};

static bool try_evict_head(tide_pool *pool, struct frame_queue *queue, uint64_t state)
{
    uint64_t tag = frame_tag(frame_at(pool, queue->head));
    struct fork *fork = fork_of_tag(pool, tag);
    if (!try_detach_page(pool, fork, queue->head, state))
        return false;
    publish_home(fork);
    struct ghost ghost = ghost_of(pool, tag);
    *ghost.slot = ghost.mark;
    pop(pool, queue);
    pool->counts.evictions++;
    return true;
}

/* True if the head settles the sweep. If not, it goes to the back of its queue. */
static bool consider_head(tide_pool *pool, struct frame_queue *queue, struct sweep *sweep)
{
    uint32_t index = queue->head;
    uint64_t obstacles = HOLDERS | IN_IO | (sweep->should_skip_dirty ? DIRTY : 0), state;
    while (state = frame_state(frame_at(pool, index)), (state & (LIVE | obstacles)) == LIVE) {
        if ((state & DIRTY) || try_evict_head(pool, queue, state)) {
            sweep->outcome = state & DIRTY ? MUST_CLEAN : EVICTED;
            sweep->index = index;
            return true;
        }
    }
    if (!(state & (LIVE | HOLDERS))) { /* Detached, and its last holder did not notice. */
        sweep->outcome = EVICTED;
        sweep->index = pop(pool, queue);
        return true;
    }
    if (state & IN_IO) {
        sweep->outcome = MUST_WAIT;
        sweep->index = index;
    }
    move_head(pool, queue, queue);
    return false;
}

static void run_sweep(tide_pool *pool, struct sweep *sweep)
{
    struct eviction *eviction = &pool->eviction;
    for (int step = 0; step < PATIENCE; step++) {
        struct frame_queue *queue = queue_to_shrink(pool);
        if (!spare_if_used(pool, queue) && consider_head(pool, queue, sweep))
            return;
    }
    struct frame_queue *first = queue_to_shrink(pool);
    struct frame_queue *second =
        first == &eviction->regulars ? &eviction->probation : &eviction->regulars;
    struct frame_queue *queues[] = {first, second, &eviction->newcomers};
    for (size_t i = 0; i < LENGTH_OF(queues); i++)
        for (uint32_t left = queues[i]->count; left > 0; left--)
            if (consider_head(pool, queues[i], sweep))
                return;
}

enum eviction_outcome tp_evict(tide_pool *pool, bool should_skip_dirty, uint32_t *index)
{
    struct sweep sweep = {should_skip_dirty, ALL_HELD, NO_FRAME};
    run_sweep(pool, &sweep);
    *index = sweep.index;
    return sweep.outcome;
}

size_t tp_eviction_list_dirty(tide_pool *pool, uint32_t index, size_t depth, struct page_place *out)
{
    size_t count = 0;
    for (size_t step = 0; step < depth; step++) {
        const struct frame *frame = frame_at(pool, index);
        uint64_t obstacles = HOLDERS | IN_IO | (step ? USES : 0);
        if ((frame_state(frame) & (LIVE | DIRTY | obstacles)) == (LIVE | DIRTY))
            out[count++] = (struct page_place){frame_tag(frame), index};
        if (pool->eviction.links[index] == END_OF_QUEUE)
            break;
        index = pool->eviction.links[index] - 1;
    }
    return count;
}
