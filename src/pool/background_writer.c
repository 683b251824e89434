#include "pool/background_writer.h"

#include "pool/pool.h"
#include "pool/write_back.h"

#define MOST_LOOK_AHEAD 256

static uint32_t look_ahead(const tide_pool *pool)
{
    return MIN(pool->frame_count / UNPROVEN_SHARE / 2 + 1, MOST_LOOK_AHEAD);
}

/* The caller holds pool->lock, which is let go meanwhile. Returns whether there was work. */
static bool run_round(tide_pool *pool)
{
    struct page_place places[2 * MOST_LOOK_AHEAD];
    const struct frame_queue *queues[] = {&pool->eviction.probation, &pool->eviction.regulars};
    size_t count = 0;
    for (size_t i = 0; i < LENGTH_OF(queues); i++)
        if (queues[i]->count)
            count +=
                tp_eviction_list_dirty(pool, queues[i]->head, look_ahead(pool), places + count);

    lock_release(&pool->lock);
    /* A page that fails stays dirty, and whoever needs it written next gets the error. */
    int error = tp_write_back(pool, places, count, SKIP_BUSY);
    lock_acquire(&pool->lock);
    return count > 0 && !error;
}

static void sleep_until_called(tide_pool *pool)
{
    struct background_writer *writer = &pool->writer;
    uint32_t calls = writer->calls;
    writer->is_asleep = true;
    lock_release(&pool->lock);
    while (writer->calls == calls)
        tp_futex_wait(&writer->calls, calls);
    lock_acquire(&pool->lock);
}

static void call(struct background_writer *writer)
{
    writer->is_asleep = false;
    writer->calls++;
    tp_futex_wake(&writer->calls, 1);
}

static void *run_writer(void *argument)
{
    tide_pool *pool = argument;
    struct background_writer *writer = &pool->writer;
    lock_acquire(&pool->lock);
    while (!writer->should_stop) {
        if (pool->counts.evictions < writer->next_round) {
            sleep_until_called(pool);
            continue;
        }
        writer->next_round = pool->counts.evictions + look_ahead(pool) / 4 + 1;
        if (!run_round(pool) && writer->next_round)
            writer->next_round = UINT64_MAX;
    }
    lock_release(&pool->lock);
    return NULL;
}

void tp_background_writer_nudge(tide_pool *pool, bool has_met_dirty)
{
    struct background_writer *writer = &pool->writer;
    if (has_met_dirty)
        writer->next_round = 0;
    if (writer->is_asleep && pool->counts.evictions >= writer->next_round)
        call(writer);
}

int tp_background_writer_start(tide_pool *pool)
{
    pool->writer.next_round = UINT64_MAX;
    int error = tp_thread_start(&pool->writer.thread, "tidepool-writer", run_writer, pool);
    pool->writer.is_running = !error;
    return error;
}

void tp_background_writer_stop(tide_pool *pool)
{
    if (!pool->writer.is_running)
        return;
    lock_acquire(&pool->lock);
    pool->writer.should_stop = true;
    call(&pool->writer);
    lock_release(&pool->lock);
    pthread_join(pool->writer.thread, NULL);
}
