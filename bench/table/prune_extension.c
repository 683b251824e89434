/* PostgreSQL's side of `bench prune`: its routine, called as a read or VACUUM (FREEZE) calls it. */
#include <postgres.h>

#include "bench/table/prune_trial.h"

#include <access/heapam.h>
#include <access/table.h>
#include <commands/vacuum.h>
#include <fmgr.h>
#include <storage/bufmgr.h>
#include <utils/builtins.h>
#include <utils/snapmgr.h>

PG_MODULE_MAGIC;

struct call {
    Relation relation;
    Buffer buffer;
    GlobalVisState *horizon;
    struct VacuumCutoffs *cutoffs; /* NULL for a read. */
};

static int prune(void *argument)
{
    const struct call *call = argument;
    PruneFreezeResult result;
    OffsetNumber position;
    if (call->cutoffs) {
        TransactionId oldest_xid = call->cutoffs->OldestXmin;
        MultiXactId oldest_multixact = call->cutoffs->OldestMxact;
        heap_page_prune_and_freeze(call->relation, call->buffer, call->horizon,
                                   HEAP_PAGE_PRUNE_FREEZE, call->cutoffs, &result,
                                   PRUNE_VACUUM_SCAN, &position, &oldest_xid, &oldest_multixact);
    } else {
        heap_page_prune_and_freeze(call->relation, call->buffer, call->horizon, 0, NULL, &result,
                                   PRUNE_ON_ACCESS, &position, NULL, NULL);
    }
    return result.ndeleted;
}

PG_FUNCTION_INFO_V1(prune_trial);
Datum prune_trial(PG_FUNCTION_ARGS)
{
    Relation relation = table_open(PG_GETARG_OID(0), AccessExclusiveLock);
    VacuumParams ages_of_zero = {0};
    struct VacuumCutoffs cutoffs;
    vacuum_get_cutoffs(relation, &ages_of_zero, &cutoffs);
    struct call call = {relation, InvalidBuffer, GlobalVisTestFor(relation),
                        PG_GETARG_BOOL(1) ? &cutoffs : NULL};
    struct prune_trial trial = {0};
    BlockNumber nblocks = RelationGetNumberOfBlocks(relation);
    for (BlockNumber block = 0; block < nblocks; block++) {
        call.buffer = ReadBuffer(relation, block);
        LockBufferForCleanup(call.buffer);
        trial_prune(&trial, BufferGetPage(call.buffer), prune, &call);
        UnlockReleaseBuffer(call.buffer);
    }
    table_close(relation, AccessExclusiveLock);
    PG_RETURN_TEXT_P(cstring_to_text(
        psprintf(UINT64_FORMAT " " UINT64_FORMAT " %u", trial.ns, trial.removed, trial.digest)));
}
