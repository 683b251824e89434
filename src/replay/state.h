/* What the engine's files share. */
#ifndef TIDEPOOL_REPLAY_STATE_H
#define TIDEPOOL_REPLAY_STATE_H

#include "replay/absent.h"
#include "replay/batch.h"
#include "replay/crew.h"
#include "replay/engine.h"
#include "wal/record.h"

#include <time.h>

#define MAX_PAGES_PER_TASK  64
#define MAX_LARGE_RELATIONS 64

/* Only the calling thread uses these. */
struct kind_count {
    uint64_t records, bytes;
};

struct kind_time {
    _Atomic uint64_t apply_ns;
    _Atomic uint32_t timed_changes;
};

struct engine {
    struct engine_setup setup;
    const tide_record_type *types[UINT8_MAX + 1]; /* By manager. */
    unsigned pages_per_task;
    uint64_t clock_cost_ns;

    /* With threads, one is filled while the other is applied. */
    struct batch batches[2];
    struct batch *applying;
    struct crew crew;
    struct absent_pages absent;

    /* Some relations with many changed pages, which are worth a thread each to write. */
    tide_relid large_relations[MAX_LARGE_RELATIONS];
    size_t large_relation_count;

    uint64_t changes, changes_discarded;
    struct kind_count counts[RECORD_KIND_COUNT];
    struct kind_time times[RECORD_KIND_COUNT];
};

static inline record_kind kind_of(const tide_wal_record *record)
{
    return (record_kind)(record->manager << 4 | wal_kind_bits(record->manager, record->info) >> 4);
}

static inline uint8_t kind_manager(record_kind kind)
{
    return (uint8_t)(kind >> 4);
}

static inline uint8_t kind_info(record_kind kind)
{
    return (uint8_t)(kind << 4);
}

static inline uint64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* What a sample takes beyond this was a page fault or a wait, and says nothing of other changes. */
#define TYPICAL_SAMPLE_NS 10000

/* Counts the time since `start_ns` towards a kind, as a sample that stands for `weight`. */
static inline void charge_time(struct engine *engine, record_kind kind, uint64_t start_ns,
                               unsigned weight)
{
    uint64_t spent_ns = clock_ns() - start_ns;
    spent_ns -= MIN(spent_ns, engine->clock_cost_ns);
    spent_ns += MIN(spent_ns, TYPICAL_SAMPLE_NS) * (weight - 1);
    atomic_fetch_add_explicit(&engine->times[kind].apply_ns, spent_ns, memory_order_relaxed);
}

/* Puts a record's kind and position before the last error. */
int tp_fail_record(int code, record_kind kind, tide_lsn lsn) __attribute__((cold));

#ifdef __clang_analyzer__
#define tp_fail_record(code, ...) (tp_fail_record(code, __VA_ARGS__), (code))
#endif

/* ---- plan.c ---- */

/* Why a batch takes no more. */
enum batch_end {
    BATCH_FULL,
    BATCH_AT_END, /* Of the log, or of the stretch that was asked for. */
    /* The reader's last record needs the batch to be applied before another is read. */
    BATCH_AT_BARRIER,
};

/* Reads records into an empty batch. Returns an enum batch_end, and sets *last for a barrier.
 * After a failure the batch holds the records before the one at fault. */
int tp_plan_batch(struct engine *engine, struct batch *batch, tide_lsn until_lsn,
                  const tide_wal_record **last);

/* ---- apply.c ---- */

/* Starts the other threads on a sealed batch; then joins them, and lets go of its relations. */
void tp_apply_start(struct engine *engine, struct batch *batch);
int tp_apply_finish(struct engine *engine);

/* ---- listing.c ---- */

/* Where that is quicker than asking about each, learns which files the batch's relations have. */
void tp_list_relations(const struct engine *engine, struct batch *batch);

/* ---- files.c ---- */

/* Gives a relation its net effect and opens it, unless another thread has. */
int tp_prepare_relation(struct engine *engine, struct batch_relation *relation);

/* Remembers the relation for tp_engine_write_out() if it is large, and closes it. */
void tp_leave_relation(struct engine *engine, struct batch_relation *relation);

/* Applies a database or tablespace record. No batch may be running. */
int tp_apply_to_folders(struct engine *engine, const tide_wal_record *record);

#endif
