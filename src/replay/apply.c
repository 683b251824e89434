/* Applies a sealed batch. Each page is latched once, and takes all its changes while in cache. */
#include "replay/state.h"

#include <tidepool/page.h>

/* A batch with less work than this is not worth a thread. A relation's files count for more. */
#define CHANGES_PER_THREAD   1024
#define CHANGES_PER_RELATION 64

/* Reading the clock costs as much as a small change. So a kind's first changes are all timed, and
 * then one in so many, a prime that keeps out of step with the log's own rhythms. */
#define FULLY_TIMED_CHANGES 128
#define TIMING_STRIDE       127

/* A page with this many changes is fetched whole, rather than a cache miss at a time. */
#define BUSY_PAGE_CHANGES 8

#define PREFETCH_CHANGES 16
static_assert(PREFETCH_CHANGES <= BATCH_LOOKAHEAD, "prefetching reads past the last change");

/* One page, while its changes are made. */
struct page_visit {
    struct engine *engine;
    tide_rel *rel;
    tide_page_id id;
    tide_buf buf;
    bool is_dirty;
    int free_bytes;
    bool is_busy;
};

static tide_lsn record_lsn(const struct queued_change *queued)
{
    return queued->change.lsn - queued->record_span;
}

/* Returns -ENODATA for a page that the files lack. */
static int latch_page(struct page_visit *visit, enum page_need need)
{
    if (!visit->rel)
        return -ENODATA;
    if (need == NEEDS_MAP_PAGE)
        return tp_map_page_get(visit->rel, visit->id.fork, visit->id.block, &visit->buf);
    tide_latch latch = TIDE_LATCH_EXCLUSIVE | (need == NEEDS_NOTHING ? TIDE_LATCH_OVERWRITE : 0);
    int result = tide_buf_get(visit->rel, visit->id.fork, visit->id.block, latch, &visit->buf);
    if (result == 0 && visit->is_busy)
        prefetch_range(visit->buf.page, TIDE_PAGE_BYTES);
    return result == -ERANGE ? -ENODATA : result;
}

static void release_page(struct page_visit *visit)
{
    if (visit->is_dirty)
        tide_buf_mark_dirty(&visit->buf);
    visit->is_dirty = false;
    tide_buf_release(&visit->buf);
}

/* As tp_change_redo(). The page may have any layout after its header. */
static int redo_for_embedder(const struct engine *engine, const struct queued_change *queued,
                             void *page)
{
    const struct page_change *change = &queued->change;
    if (change->need == NEEDS_PAGE && tide_page_is_new(page))
        return -ENODATA;
    if (change->need == NEEDS_PAGE && tide_page_lsn(page) >= change->lsn)
        return 0;

    struct decoded_record decoded;
    tp_wal_decode((const void *)change->main, &decoded);
    decoded.record.lsn = record_lsn(queued);
    decoded.record.end_lsn = change->lsn;
    const tide_wal_block *block = &decoded.blocks[change->operands[0]];
    const tide_record_type *type = engine->types[decoded.record.manager];
    int result;
    if (block->flags & TIDE_BLOCK_APPLY_IMAGE) {
        result = tide_wal_restore_image(block, page);
    } else {
        if (block->flags & TIDE_BLOCK_WILL_INIT)
            memset(page, 0, TIDE_PAGE_BYTES);
        tp_clear_error();
        result = type->apply(type->context, &decoded.record, block, page);
    }
    if (result < 0)
        return result == -ENODATA ? -EBADMSG : result;
    if (!tide_page_is_new(page))
        tide_page_set_lsn(page, change->lsn);
    return 1;
}

static int trim_vm(struct page_visit *visit, uint32_t heap_blocks)
{
    tide_tail already_cut;
    release_page(visit);
    int result = visit->rel ? tp_vm_prepare_truncate(visit->rel, heap_blocks, &already_cut) : 0;
    return MIN(result, 0);
}

static ALWAYS_INLINE int make_change(struct page_visit *visit, const struct queued_change *queued)
{
    const struct page_change *change = &queued->change;
    if (UNLIKELY(change->action == ACTION_TRIM_VM))
        return trim_vm(visit, change->operands[0]);
    int result = LIKELY(visit->buf.page) ? 0 : latch_page(visit, change->need);
    if (UNLIKELY(result < 0))
        return result;
    if (UNLIKELY(change->action == ACTION_EMBEDDER))
        result = redo_for_embedder(visit->engine, queued, visit->buf.page);
    else
        result = tp_change_redo(change, visit->buf.page, &visit->engine->setup.apply,
                                &visit->free_bytes);
    visit->is_dirty |= result > 0;
    return result;
}

static NEVER_INLINE int make_timed_change(struct page_visit *visit,
                                          const struct queued_change *queued, unsigned weight)
{
    atomic_fetch_add_explicit(&visit->engine->times[queued->kind].timed_changes, weight == 1,
                              memory_order_relaxed);
    uint64_t start_ns = clock_ns();
    int result = make_change(visit, queued);
    charge_time(visit->engine, queued->kind, start_ns, weight);
    return result;
}

/* Notes an absent page, or names the page and record of any other failure. */
static NEVER_INLINE int handle_failure(struct page_visit *visit, const struct queued_change *queued,
                                       int result)
{
    if (result != -ENODATA) {
        char path[PATH_MAX];
        tide_pool_block_path(visit->engine->setup.pool, &visit->id, path, sizeof path);
        result = tp_fail_within(result, "block %u of %s", visit->id.block, path);
        return tp_fail_record(result, queued->kind, record_lsn(queued));
    }
    /* The next change may need the page latched in another way. */
    release_page(visit);
    if (queued->change.need == NEEDS_MAP_PAGE)
        return 0;
    return tp_absent_note(&visit->engine->absent,
                          &(struct absent_page){visit->id, record_lsn(queued)});
}

static int visit_page(struct page_visit *visit, const struct batch *batch,
                      const struct batch_page *page)
{
    const struct kind_time *times = visit->engine->times;
    int result = 0;
    for (size_t i = page->first_change; i < page->first_change + page->change_count; i++) {
        prefetch_range(batch_change(batch, i + PREFETCH_CHANGES), 3 * CACHE_LINE);
        const struct queued_change *queued = batch_change(batch, i);
        if (UNLIKELY(atomic_load_explicit(&times[queued->kind].timed_changes,
                                          memory_order_relaxed) < FULLY_TIMED_CHANGES))
            result = make_timed_change(visit, queued, 1);
        else if (UNLIKELY(i % TIMING_STRIDE == 0))
            result = make_timed_change(visit, queued, TIMING_STRIDE);
        else
            result = make_change(visit, queued);
        if (UNLIKELY(result < 0) && (result = handle_failure(visit, queued, result)) < 0)
            break;
    }
    release_page(visit);
    return MIN(result, 0);
}

/* The log tells which pages will be needed, so their reads can be merged and overlapped. */
static void read_ahead(const struct batch *batch, tide_rel *rel, const struct page_order *pages,
                       size_t count)
{
    uint32_t blocks[MAX_PAGES_PER_TASK];
    size_t wanted = 0;
    for (size_t i = 0; i < count; i++) {
        const struct batch_page *page = &batch->pages[pages[i].page];
        if (page->is_read)
            blocks[wanted++] = page->block;
    }
    if (wanted > 1)
        tide_buf_preload(rel, batch->pages[pages->page].fork, blocks, wanted);
}

/* These pages belong to one fork. */
static int apply_to_pages(struct engine *engine, const struct page_order *pages, size_t count)
{
    const struct batch *batch = engine->applying;
    struct batch_relation *relation = &batch->relations[batch->pages[pages->page].relation];
    int result = tp_prepare_relation(engine, relation);
    if (relation->rel)
        read_ahead(batch, relation->rel, pages, count);

    struct free_space spaces[MAX_PAGES_PER_TASK];
    size_t space_count = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        const struct batch_page *page = &batch->pages[pages[i].page];
        struct page_visit visit = {
            .engine = engine,
            .rel = relation->rel,
            .id = {relation->id, page->fork, page->block},
            .free_bytes = FREE_SPACE_UNCHANGED,
            .is_busy = page->is_read && page->change_count >= BUSY_PAGE_CHANGES,
        };
        result = visit_page(&visit, batch, page);
        if (visit.free_bytes != FREE_SPACE_UNCHANGED)
            spaces[space_count++] = (struct free_space){page->block, (uint32_t)visit.free_bytes};
    }
    return result == 0 && space_count ? tp_fsm_set_many(relation->rel, spaces, space_count)
                                      : result;
}

/* The first tasks are the relations' files, and the rest are slices of the pages. */
static int run_task(void *argument, size_t task)
{
    struct engine *engine = argument;
    struct batch *batch = engine->applying;
    if (task < batch->relation_count)
        return tp_prepare_relation(engine, &batch->relations[task]);

    size_t first = (task - batch->relation_count) * engine->pages_per_task;
    size_t end = MIN(first + engine->pages_per_task, batch->order_count);
    int result = 0;
    for (size_t next = first + 1; first < end && result == 0; next++) {
        if (next == end || batch->order[next].key >> 32 != batch->order[first].key >> 32) {
            result = apply_to_pages(engine, &batch->order[first], next - first);
            first = next;
        }
    }
    return result;
}

void tp_apply_start(struct engine *engine, struct batch *batch)
{
    size_t work = batch->sorted_count + batch->relation_count * CHANGES_PER_RELATION;
    unsigned threads = (unsigned)MIN(engine->setup.threads, 1 + work / CHANGES_PER_THREAD);
    size_t tasks = batch->relation_count + howmany(batch->order_count, engine->pages_per_task);
    engine->applying = batch;
    tp_list_relations(engine, batch);
    tp_crew_start(&engine->crew, threads, tasks, run_task, engine);
}

int tp_apply_finish(struct engine *engine)
{
    int result = tp_crew_finish(&engine->crew);
    struct batch *batch = engine->applying;
    for (size_t i = 0; i < batch->relation_count; i++)
        tp_leave_relation(engine, &batch->relations[i]);
    engine->changes += batch->change_count;
    engine->changes_discarded += batch->change_count - batch->sorted_count;
    tp_batch_clear(batch);
    return result;
}
