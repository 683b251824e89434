/* PostgreSQL's side of `bench wal`: XLogInsert, XLogFlush and generic records. */
#include <postgres.h>

#include "bench/wal/trial.h"

#include <access/generic_xlog.h>
#include <access/relation.h>
#include <access/xlog.h>
#include <access/xloginsert.h>
#include <catalog/pg_control.h>
#include <fmgr.h>
#include <storage/bufmgr.h>
#include <utils/builtins.h>

PG_MODULE_MAGIC;

static int64 *counter_in(Page page)
{
    return (int64 *)PageGetSpecialPointer(page);
}

static uint64_t append(void *context, const char *data, uint32_t bytes)
{
    XLogBeginInsert();
    XLogRegisterData((char *)data, bytes);
    return XLogInsert(RM_XLOG_ID, XLOG_NOOP);
}

static uint64_t change(void *relation, uint32_t block)
{
    GenericXLogState *state = GenericXLogStart(relation);
    Buffer buffer = ReadBuffer(relation, block);
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    ++*counter_in(GenericXLogRegisterBuffer(state, buffer, 0));
    XLogRecPtr lsn = GenericXLogFinish(state);
    UnlockReleaseBuffer(buffer);
    return lsn;
}

static void flush(void *context, uint64_t lsn)
{
    XLogFlush(lsn);
}

PG_FUNCTION_INFO_V1(wal_work);
Datum wal_work(PG_FUNCTION_ARGS)
{
    static const struct side side = {append, change, flush};
    struct trial *trial = map_shared_file(text_to_cstring(PG_GETARG_TEXT_PP(1)), sizeof *trial);
    if (!trial)
        elog(ERROR, "cannot map the trial: %m");
    Relation relation = relation_open(PG_GETARG_OID(0), RowExclusiveLock);
    if (!trial_work(trial, &side, relation))
        elog(ERROR, "the other backends did not start");
    relation_close(relation, RowExclusiveLock);
    munmap(trial, sizeof *trial);
    PG_RETURN_VOID();
}

/* Makes the pages that the table lacks, and returns the sum of all their counters. */
PG_FUNCTION_INFO_V1(wal_count_changes);
Datum wal_count_changes(PG_FUNCTION_ARGS)
{
    char item[TRIAL_ITEM_BYTES] = {0};
    Relation relation = relation_open(PG_GETARG_OID(0), AccessExclusiveLock);
    BlockNumber made = RelationGetNumberOfBlocks(relation);
    int64 sum = 0;
    for (BlockNumber block = 0; block < TRIAL_MAX_WORKERS * TRIAL_WORKER_PAGES; block++) {
        Buffer buffer = ReadBuffer(relation, block < made ? block : P_NEW);
        LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
        Page page = BufferGetPage(buffer);
        if (block >= made) {
            PageInit(page, BLCKSZ, sizeof(int64));
            for (unsigned i = 0; i < TRIAL_PAGE_ITEMS; i++)
                PageAddItem(page, (void *)item, sizeof item, InvalidOffsetNumber, false, false);
            MarkBufferDirty(buffer);
        }
        sum += *counter_in(page);
        UnlockReleaseBuffer(buffer);
    }
    relation_close(relation, AccessExclusiveLock);
    PG_RETURN_INT64(sum);
}
