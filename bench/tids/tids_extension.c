/* PostgreSQL's side of `bench tids`: its TidStore, set up as its vacuum does. */
#include <postgres.h>

#include "bench/tids/workload.h"

#include <access/tidstore.h>
#include <fmgr.h>
#include <portability/instr_time.h>
#include <utils/builtins.h>
#include <utils/memutils.h>

PG_MODULE_MAGIC;

#define BUDGET_BYTES ((size_t)1 << 30)

static double ns_since(instr_time start)
{
    instr_time now;
    INSTR_TIME_SET_CURRENT(now);
    INSTR_TIME_SUBTRACT(now, start);
    return INSTR_TIME_GET_DOUBLE(now) * 1e9;
}

static double time_adding(TidStore *store, const struct workload *workload)
{
    size_t count = (workload->block_count - 1) / workload->block_step + 1;
    uint16 *offsets = palloc_extended(count * workload->dead_slots * 2, MCXT_ALLOC_HUGE);
    for (size_t i = 0; i < count; i++)
        workload_dead_slots(workload, i * workload->block_step, offsets + i * workload->dead_slots);
    instr_time start;
    INSTR_TIME_SET_CURRENT(start);
    for (size_t i = 0; i < count; i++)
        TidStoreSetBlockOffsets(store, i * workload->block_step, offsets + i * workload->dead_slots,
                                (int)workload->dead_slots);
    double ns = ns_since(start);
    pfree(offsets);
    return ns;
}

static double time_lookups(TidStore *store, const struct workload *workload, bool is_random,
                           uint64 *found)
{
    size_t count = (size_t)workload->leaf_count * LEAF_ENTRIES;
    uint32 *blocks = palloc(count * sizeof *blocks);
    uint16 *offsets = palloc(count * sizeof *offsets);
    ItemPointerData *tids = palloc(count * sizeof *tids);
    workload_lookups(workload, is_random, blocks, offsets);
    for (size_t i = 0; i < count; i++)
        ItemPointerSet(&tids[i], blocks[i], offsets[i]);

    uint64 members = 0;
    instr_time start;
    INSTR_TIME_SET_CURRENT(start);
    for (size_t i = 0; i < count; i++)
        members += TidStoreIsMember(store, &tids[i]);
    double ns = ns_since(start);
    *found += members;
    pfree(tids);
    pfree(offsets);
    pfree(blocks);
    return ns;
}

/* Takes a workload's fields. Gives its bytes, three times in ns, and the TIDs found. */
PG_FUNCTION_INFO_V1(tids_trial);
Datum tids_trial(PG_FUNCTION_ARGS)
{
    struct workload workload = {PG_GETARG_INT64(0), PG_GETARG_INT32(1), PG_GETARG_INT32(2),
                                PG_GETARG_INT32(3), PG_GETARG_INT32(4)};
    TidStore *store = TidStoreCreateLocal(BUDGET_BYTES, true);
    uint64 found = 0;
    double add_ns = time_adding(store, &workload);
    double ordered_ns = time_lookups(store, &workload, false, &found);
    double random_ns = time_lookups(store, &workload, true, &found);
    char *result = psprintf("%zu %.0f %.0f %.0f " UINT64_FORMAT, TidStoreMemoryUsage(store), add_ns,
                            ordered_ns, random_ns, found);
    TidStoreDestroy(store);
    PG_RETURN_TEXT_P(cstring_to_text(result));
}
