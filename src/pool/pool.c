/* Opening, setting and closing a pool. */
#include "pool/pool.h"

#include "base/memory.h"
#include "base/options.h"
#include "pool/owner_scan.h"
#include "pool/relation.h"
#include "storage/transfer.h"

#include <inttypes.h>
#include <string.h>

#define MIN_PAGE_SIZE 4096
#define MAX_PAGE_SIZE 65536

/* The kernel reads ahead of buffered reads by itself, so ours only save system calls, and should
 * still be in the CPU's cache when they are used. */
#define BUFFERED_READ_AHEAD_BYTES (256U << 10)

static void *carve(char *base, size_t *used, size_t count, size_t size)
{
    size_t start = *used;
    *used += roundup(count * size, (size_t)CACHE_LINE);
    return base ? base + start : NULL;
}

/* Places the arrays in pool->metadata, and returns their bytes. With no memory yet, it measures. */
static size_t lay_out_metadata(tide_pool *pool)
{
    char *base = pool->metadata;
    size_t used = 0, frames = pool->frame_count;
    pool->table = tag_table_shape(pool->frame_count);
    pool->table.slots = carve(base, &used, (size_t)pool->table.slot_mask + 1, sizeof(uint32_t));
    pool->frames = carve(base, &used, roundup(frames, (size_t)FRAME_GROUP), sizeof(struct frame));
    pool->owners = carve(base, &used, roundup(frames, (size_t)OWNER_SCAN_STEP), sizeof(uint32_t));
    pool->eviction.links = carve(base, &used, frames, sizeof(uint32_t));
    pool->eviction.ghosts = carve(base, &used, frames, sizeof(uint16_t));
    pool->free.taken = carve(base, &used, howmany(frames, 64), sizeof(uint64_t));
    pool->free.full_words = carve(base, &used, howmany(frames, 64 * 64), sizeof(uint64_t));
    return used;
}

static int read_options(tide_pool_options *options, const tide_pool_options *given)
{
    *options = (tide_pool_options)TIDE_POOL_OPTIONS_INIT;
    return tp_read_options(options, sizeof *options, given, "TIDE_POOL_OPTIONS_INIT");
}

uint64_t tide_pool_memory_needed(const tide_pool_options *options)
{
    tide_pool_options settings;
    if (read_options(&settings, options) || settings.frames > TIDE_MAX_FRAMES)
        return UINT64_MAX;
    tide_pool shape = {.frame_count = (uint32_t)settings.frames};
    return settings.frames * settings.page_size + lay_out_metadata(&shape) + sizeof shape;
}

static int check_options(const tide_pool_options *options)
{
    uint32_t size = options->page_size;
    if (options->frames < 1 || options->frames > TIDE_MAX_FRAMES)
        return tide_fail(-EINVAL, "a pool has from 1 to %u frames, not %zu", TIDE_MAX_FRAMES,
                         options->frames);
    if (size < MIN_PAGE_SIZE || size > MAX_PAGE_SIZE || !powerof2(size))
        return tide_fail(-EINVAL, "the page size must be a power of two from %d to %d, not %u",
                         MIN_PAGE_SIZE, MAX_PAGE_SIZE, size);
    if (options->format && options->format->page_size && options->format->page_size != size)
        return tide_fail(-EINVAL, "the page format needs a page size of %u, not %u",
                         options->format->page_size, size);
    uint64_t needed = tide_pool_memory_needed(options);
    uint64_t available = options->overcommit ? UINT64_MAX : tide_memory_available();
    if (needed > available)
        return tide_fail(-ENOMEM,
                         "a pool of %zu frames needs %" PRIu64 " MiB of memory, but %" PRIu64
                         " MiB is available; use fewer frames, or ask to overcommit",
                         options->frames, needed >> 20, available >> 20);
    return 0;
}

static uint32_t max_read_ahead(const tide_pool_options *options)
{
    size_t pages =
        options->direct_io ? MAX_TRANSFER_PAGES : BUFFERED_READ_AHEAD_BYTES / options->page_size;
    /* Pages that are used within the newcomers' queue do not look as if they were used again. */
    pages = MIN(pages, options->frames / NEWCOMER_SHARE);
    return options->no_read_ahead ? 1 : (uint32_t)MAX(pages, 1);
}

static int map_memory(tide_pool *pool)
{
    pool->metadata_bytes = lay_out_metadata(pool);
    if (!(pool->metadata = tp_map(pool->metadata_bytes)) ||
        !(pool->pages = tp_map(pool->frame_count * page_size(pool))))
        return -ENOMEM;
    lay_out_metadata(pool);
    /* Fault these in now, so that a scan costs the same whenever it comes. */
    memset((void *)pool->owners, 0, pool->frame_count * sizeof(uint32_t));
    return 0;
}

static void free_pool(tide_pool *pool)
{
    tp_relation_table_destroy(&pool->relation_table);
    tp_unmap(pool->pages, pool->frame_count * page_size(pool));
    tp_unmap(pool->metadata, pool->metadata_bytes);
    pthread_mutex_destroy(&pool->checkpoint_lock);
    pthread_rwlock_destroy(&pool->gate);
    free(pool->relations);
    NOTE_CLOSED(pool);
    free(pool);
}

void tp_pool_shut_down(tide_pool *pool, bool is_checkpointed)
{
    tp_relations_free_all(pool);
    tp_storage_close(&pool->storage, is_checkpointed);
    free_pool(pool);
}

int tide_pool_open(const char *dir, const tide_pool_options *options, tide_pool **out)
{
    *out = NULL;
    tide_pool_options settings;
    int error = read_options(&settings, options);
    if (error || (error = check_options(&settings)))
        return error;
    tide_pool *pool = tp_allocate_aligned(CACHE_LINE, sizeof *pool);
    if (!pool)
        return -ENOMEM;
    NOTE_OPEN(pool);
    *pool = (tide_pool){
        .frame_count = (uint32_t)settings.frames,
        .page_shift = bits_to_count(settings.page_size),
        .format = settings.format ? *settings.format : (tide_page_format){0},
        .log = settings.log ? *settings.log : (tide_log_hooks){0},
        .max_read_ahead = max_read_ahead(&settings),
        .process_generation = tp_process_generation,
        .is_overcommitted = settings.overcommit,
        .relation_end = 1, /* So that no fork has the id 0. */
        .checkpoint_lock = PTHREAD_MUTEX_INITIALIZER,
        .gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
    };
    if ((error = tide_pool_set_drop_divisor(pool, settings.drop_divisor)) ||
        (error = tide_pool_set_drop_path(pool, settings.drop_path)) || (error = map_memory(pool)) ||
        (error = tp_relation_table_init(&pool->relation_table)) ||
        (error = tp_storage_open(&pool->storage, dir, &settings))) {
        free_pool(pool);
        return error;
    }
    if (!settings.no_background_writer && !tide_pool_is_read_only(pool) &&
        (error = tp_background_writer_start(pool))) {
        tp_pool_shut_down(pool, false);
        return error;
    }
    *out = pool;
    return 0;
}

static int check_nothing_held(tide_pool *pool)
{
    int error = check_process(pool);
    if (error)
        return error;
    uint32_t held = 0;
    for (uint32_t index = 0, end = frames_ever_used(pool); index < end; index++)
        held += (frame_state(frame_at(pool, index)) & HOLDERS) != 0;
    if (!held)
        return 0;
    return tide_fail(-EBUSY, "cannot close the pool on %s: %u %s still held",
                     pool->storage.directory.root, held, held == 1 ? "page is" : "pages are");
}

int tp_pool_stop(tide_pool *pool, bool should_checkpoint)
{
    int error = check_nothing_held(pool);
    if (!error && should_checkpoint)
        error = tide_pool_checkpoint(pool);
    if (!error)
        tp_background_writer_stop(pool);
    return error;
}

static int close_pool(tide_pool *pool, bool should_checkpoint)
{
    if (!pool)
        return 0;
    int error = tp_pool_stop(pool, should_checkpoint);
    if (!error)
        tp_pool_shut_down(pool, should_checkpoint);
    return error;
}

int tide_pool_close(tide_pool *pool)
{
    return close_pool(pool, true);
}

int tide_pool_abandon(tide_pool *pool)
{
    return close_pool(pool, false);
}

bool tide_pool_is_read_only(const tide_pool *pool)
{
    ASSERT_OPEN(pool);
    return pool->storage.directory.is_read_only;
}

int tide_pool_set_drop_divisor(tide_pool *pool, uint32_t divisor)
{
    ASSERT_OPEN(pool);
    if (divisor == 0)
        return tide_fail(-EINVAL, "the drop divisor must be at least 1");
    pool->drop_divisor = divisor;
    return 0;
}

int tide_pool_set_drop_path(tide_pool *pool, tide_drop_path path)
{
    ASSERT_OPEN(pool);
    if (path > TIDE_DROP_SCAN)
        return tide_fail(-EINVAL, "%u is not a drop path", path);
    pool->drop_path = path;
    return 0;
}

int tp_gate_enter(tide_pool *pool)
{
    int error = check_process(pool);
    if (error)
        return error;
    pthread_rwlock_rdlock(&pool->gate);
    error = tp_storage_check_writable(&pool->storage);
    return error ? gate_leave(pool, error) : 0;
}
