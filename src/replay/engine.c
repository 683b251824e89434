#include "base/memory.h"
#include "replay/state.h"

#define DEFAULT_BATCH_BYTES ((size_t)32 << 20)
#define GROWN_BATCH_BYTES   ((size_t)256 << 20) /* The default can grow to this, */
#define POOL_PER_BATCH      16                  /* or to this part of the pool if that is less. */
#define MAX_BATCH_BYTES     ((size_t)16 << 30)  /* Places in a batch have 32 bits. */

#undef tp_fail_record
int tp_fail_record(int code, record_kind kind, tide_lsn lsn)
{
    char name[TIDE_WAL_KIND_NAME_BYTES];
    return tp_fail_within(code, "the %s record at " TIDE_LSN_FORMAT,
                          tide_wal_kind_name(kind_manager(kind), kind_info(kind), name),
                          TIDE_LSN_ARGS(lsn));
}

/* ---- Opening and closing ---- */

int tp_engine_check_setup(const struct engine_setup *setup)
{
    if (setup->threads > TIDE_REPLAY_MAX_THREADS)
        return tide_fail(-EINVAL, "replay can use at most %d threads, not %u",
                         TIDE_REPLAY_MAX_THREADS, setup->threads);
    if (setup->batch_bytes > MAX_BATCH_BYTES)
        return tide_fail(-EINVAL, "a batch can have at most %zu bytes, not %zu", MAX_BATCH_BYTES,
                         setup->batch_bytes);
    bool is_taken[UINT8_MAX + 1] = {false};
    for (size_t i = 0; i < setup->record_type_count; i++) {
        uint8_t manager = setup->record_types[i].manager;
        if (manager < TIDE_WAL_FIRST_CUSTOM || manager > TIDE_WAL_LAST_CUSTOM ||
            is_taken[manager] || !setup->record_types[i].apply)
            return tide_fail(-EINVAL,
                             "the record type for manager %u needs an apply function, and a "
                             "manager of its own from %d to %d",
                             manager, TIDE_WAL_FIRST_CUSTOM, TIDE_WAL_LAST_CUSTOM);
        is_taken[manager] = true;
    }
    return 0;
}

/* What reading the clock twice adds to the time between. */
static uint64_t measure_clock_cost(void)
{
    uint64_t least_ns = UINT64_MAX;
    for (int round = 0; round < 16; round++) {
        uint64_t start_ns = clock_ns();
        uint64_t spent_ns = clock_ns() - start_ns;
        least_ns = MIN(least_ns, spent_ns);
    }
    return least_ns;
}

int tp_engine_open(const struct engine_setup *setup, struct engine **out)
{
    *out = NULL;
    int result = tp_engine_check_setup(setup);
    if (result < 0)
        return result;
    struct engine *engine = tp_allocate(1, sizeof *engine);
    if (!engine)
        return -ENOMEM;
    engine->setup = *setup;
    for (size_t i = 0; i < setup->record_type_count; i++)
        engine->types[setup->record_types[i].manager] = &setup->record_types[i];
    engine->clock_cost_ns = measure_clock_cost();

    /* Each thread holds a page or two, and what it reads ahead should stay until it is used. */
    tide_pool_stats pool;
    tide_pool_get_stats(setup->pool, &pool);
    uint64_t most_threads = MAX(pool.frames / 4, 1);
    engine->setup.threads = (uint32_t)MIN(tp_crew_size(setup->threads), most_threads);
    engine->pages_per_task =
        (unsigned)MIN(most_threads / engine->setup.threads, MAX_PAGES_PER_TASK);

    size_t first_bytes = setup->batch_bytes ?: DEFAULT_BATCH_BYTES;
    size_t grown_bytes = MIN(pool.frames * TIDE_PAGE_BYTES / POOL_PER_BATCH, GROWN_BATCH_BYTES);
    for (size_t i = 0; i < MIN(engine->setup.threads, 2) && result == 0; i++)
        result = tp_batch_open(&engine->batches[i], first_bytes,
                               setup->batch_bytes ?: MAX(first_bytes, grown_bytes));
    if (result < 0)
        tp_engine_close(engine);
    else
        *out = engine;
    return result;
}

void tp_engine_close(struct engine *engine)
{
    if (!engine)
        return;
    tp_batch_close(&engine->batches[0]);
    tp_batch_close(&engine->batches[1]);
    tp_absent_free(&engine->absent);
    free(engine);
}

/* ---- Running ---- */

/* A batch that has been read, and how its reading ended. */
struct stretch {
    struct batch *batch;
    int end; /* enum batch_end, or a negative errno. */
    struct failure failure;
    const tide_wal_record *barrier;
    tide_lsn end_lsn;
};

static void read_stretch(struct engine *engine, struct batch *batch, tide_lsn until_lsn,
                         struct stretch *out)
{
    out->batch = batch;
    out->failure.code = 0;
    out->end = tp_plan_batch(engine, batch, until_lsn, &out->barrier);
    tp_failure_keep(&out->failure, MIN(out->end, 0));
    /* What comes before a record of an unknown kind is still applied. */
    int result = out->end >= 0 || out->end == -ENOTSUP ? tp_batch_seal(batch) : out->end;
    if (result < 0) {
        out->end = tp_failure_keep(&out->failure, result);
        tp_batch_clear(batch);
    }
    tide_wal_end end;
    tide_wal_reader_get_end(engine->setup.reader, &end);
    out->end_lsn = end.end_lsn;
}

static int pass_barrier(struct engine *engine, const tide_wal_record *record)
{
    int result = 0;
    uint64_t start_ns = clock_ns();
    tp_clear_error();
    if (record->manager == TIDE_WAL_XLOG)
        result = engine->setup.on_checkpoint(engine->setup.context, record);
    else if (record->manager == TIDE_WAL_DATABASE || record->manager == TIDE_WAL_TABLESPACE)
        result = tp_apply_to_folders(engine, record);
    charge_time(engine, kind_of(record), start_ns, 1);
    return result < 0 ? tp_fail_record(result, kind_of(record), record->lsn) : 0;
}

/* Finishes the stretch that is being applied. Returns a positive number for a pause. */
static int finish_stretch(struct engine *engine, const struct stretch *stretch)
{
    int result = tp_apply_finish(engine) ?: tp_failure_raise(&stretch->failure);
    if (result == 0 && stretch->end == BATCH_AT_BARRIER)
        result = pass_barrier(engine, stretch->barrier);
    if (result == 0 && engine->setup.on_progress)
        result = engine->setup.on_progress(engine->setup.context, stretch->end_lsn);
    return result;
}

int tp_engine_run(struct engine *engine, tide_lsn until_lsn)
{
    bool is_pausing = false;
    struct stretch stretch, next;
    read_stretch(engine, &engine->batches[0], until_lsn, &stretch);
    for (;;) {
        tp_apply_start(engine, stretch.batch);
        bool reads_ahead = stretch.end == BATCH_FULL && engine->setup.threads > 1 && !is_pausing;
        if (reads_ahead)
            read_stretch(engine, &engine->batches[stretch.batch == engine->batches], until_lsn,
                         &next);
        int result = finish_stretch(engine, &stretch);
        if (result < 0)
            return result;
        is_pausing |= result > 0;

        if (reads_ahead)
            stretch = next;
        else if (stretch.end == BATCH_AT_END)
            return ENGINE_AT_END;
        else if (is_pausing)
            return ENGINE_PAUSED;
        else
            read_stretch(engine, stretch.batch, until_lsn, &stretch);
    }
}

int tp_engine_check_pages(struct engine *engine)
{
    struct absent_page page = {0};
    if (!tp_absent_find_any(&engine->absent, &page))
        return 0;
    char path[PATH_MAX];
    tide_pool_block_path(engine->setup.pool, &page.id, path, sizeof path);
    return tide_fail(-EBADMSG,
                     "the record at " TIDE_LSN_FORMAT " changes block %u of %s, which is absent or "
                     "was never initialized, and no later record removes it",
                     TIDE_LSN_ARGS(page.lsn), page.id.block, path);
}

int tp_engine_finish(struct engine *engine, tide_lsn durable_lsn)
{
    tide_wal_end end;
    tide_wal_reader_get_end(engine->setup.reader, &end);
    if (end.end_lsn >= durable_lsn)
        return tp_engine_check_pages(engine);
    return tide_fail(
        -EBADMSG, "the log of %s is damaged: it was synced up to " TIDE_LSN_FORMAT ", but has %s",
        engine->setup.dir, TIDE_LSN_ARGS(durable_lsn), end.reason);
}

/* ---- The report ---- */

int tp_engine_report(struct engine *engine, tide_replay_report **out)
{
    size_t kind_count = 0;
    for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++)
        kind_count += engine->counts[kind].records > 0;
    tide_replay_report *report =
        tp_allocate(1, sizeof *report + kind_count * sizeof *report->kinds);
    *out = report;
    if (!report)
        return -ENOMEM;

    tide_replay_kind *kinds = (tide_replay_kind *)(report + 1);
    for (record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        struct kind_count count = engine->counts[kind];
        report->records += count.records;
        if (count.records)
            kinds[report->kind_count++] =
                (tide_replay_kind){kind_manager(kind), kind_info(kind), count.records, count.bytes,
                                   engine->times[kind].apply_ns};
    }
    report->kinds = kinds;
    report->threads = engine->setup.threads;
    report->changes = engine->changes;
    report->changes_discarded = engine->changes_discarded;
    tide_wal_reader_get_end(engine->setup.reader, &report->end);
    tide_pool_get_stats(engine->setup.pool, &report->pool);
    return 0;
}

void tide_replay_report_free(tide_replay_report *report)
{
    free(report);
}
