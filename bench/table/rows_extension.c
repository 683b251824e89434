/* PostgreSQL's side of `bench rows`: its heap routines, with no executor around them. Tuples are
 * formed once, before the clock starts. */
#include <postgres.h>

#include "bench/table/row_trial.h"

#include <access/heapam.h>
#include <access/table.h>
#include <access/tableam.h>
#include <access/xact.h>
#include <executor/spi.h>
#include <fmgr.h>
#include <storage/bufmgr.h>
#include <utils/builtins.h>
#include <utils/memutils.h>
#include <utils/snapmgr.h>

PG_MODULE_MAGIC;

struct worker {
    Oid table;
    Relation relation;
    Snapshot snapshot;
    CommandId command;
    bool is_writing;
    HeapTuple tuple;
    TupleTableSlot *slots[BULK_ROWS];
    uint64 copy[BLCKSZ / sizeof(uint64)];
};

static uint64 *number_in(HeapTuple tuple)
{
    return (uint64 *)GETSTRUCT(tuple);
}

static struct row_place place_of(ItemPointer tid)
{
    return (struct row_place){ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid)};
}

static void begin(void *context)
{
    struct worker *worker = context;
    worker->snapshot = RegisterSnapshot(GetTransactionSnapshot());
    worker->relation = table_open(worker->table, RowExclusiveLock);
    worker->command = GetCurrentCommandId(worker->is_writing);
}

static void commit(void *context)
{
    struct worker *worker = context;
    table_close(worker->relation, NoLock);
    UnregisterSnapshot(worker->snapshot);
    SPI_commit();
    SPI_start_transaction();
}

static void insert(void *context, uint64_t number, struct row_place *place)
{
    struct worker *worker = context;
    *number_in(worker->tuple) = number;
    heap_insert(worker->relation, worker->tuple, worker->command, 0, NULL);
    *place = place_of(&worker->tuple->t_self);
}

static void insert_many(void *context, uint64_t first, struct row_place *places, uint32_t count)
{
    struct worker *worker = context;
    for (uint32 i = 0; i < count; i++)
        *number_in(((HeapTupleTableSlot *)worker->slots[i])->tuple) = first + i;
    heap_multi_insert(worker->relation, worker->slots, (int)count, worker->command, 0, NULL);
    for (uint32 i = 0; i < count; i++)
        places[i] = place_of(&worker->slots[i]->tts_tid);
}

static uint64_t fetch(void *context, struct row_place place)
{
    struct worker *worker = context;
    HeapTupleData tuple;
    Buffer buffer;
    ItemPointerSet(&tuple.t_self, place.block, place.offset);
#if PG_VERSION_NUM >= 150000
    if (!heap_fetch(worker->relation, worker->snapshot, &tuple, &buffer, false))
#else
    if (!heap_fetch(worker->relation, worker->snapshot, &tuple, &buffer))
#endif
        elog(ERROR, "there is no row at (%u,%u)", place.block, place.offset);
    memcpy(worker->copy, number_in(&tuple), tuple.t_len - tuple.t_data->t_hoff);
    ReleaseBuffer(buffer);
    return worker->copy[0];
}

static uint64_t scan(void *context)
{
    struct worker *worker = context;
    TableScanDesc scan =
        table_beginscan_strat(worker->relation, worker->snapshot, 0, NULL, false, false);
    uint64 sum = 0;
    for (HeapTuple tuple; (tuple = heap_getnext(scan, ForwardScanDirection));)
        sum += *number_in(tuple);
    table_endscan(scan);
    return sum;
}

static void update(void *context, struct row_place *place)
{
    struct worker *worker = context;
    ItemPointerData tid;
    ItemPointerSet(&tid, place->block, place->offset);
    *number_in(worker->tuple) = 1;
#if PG_VERSION_NUM >= 160000
    TU_UpdateIndexes indexes;
    simple_heap_update(worker->relation, &tid, worker->tuple, &indexes);
#else
    simple_heap_update(worker->relation, &tid, worker->tuple);
#endif
    *place = place_of(&worker->tuple->t_self);
}

static void remove_row(void *context, struct row_place place)
{
    struct worker *worker = context;
    ItemPointerData tid;
    ItemPointerSet(&tid, place.block, place.offset);
    simple_heap_delete(worker->relation, &tid);
}

/* The columns are an int8 and a bytea that is stored plain. */
static void form_tuples(struct worker *worker, const struct row_trial *trial)
{
    Relation relation = table_open(worker->table, AccessShareLock);
    TupleDesc columns = CreateTupleDescCopy(RelationGetDescr(relation));
    table_close(relation, AccessShareLock);
    bytea *zeros = palloc0(trial->row_bytes);
    SET_VARSIZE(zeros, trial->row_bytes - sizeof(int64));
    worker->tuple = heap_form_tuple(columns, (Datum[]){Int64GetDatum(0), PointerGetDatum(zeros)},
                                    (bool[]){false, false});
    for (uint32 i = 0; trial->operation == ROWS_BULK_INSERT && i < BULK_ROWS; i++) {
        worker->slots[i] = MakeSingleTupleTableSlot(columns, &TTSOpsHeapTuple);
        ExecStoreHeapTuple(heap_copytuple(worker->tuple), worker->slots[i], true);
    }
}

/* A new backend would take a page fault for each buffer that it uses. */
static void map_buffers_once(void)
{
    static size_t mapped_bytes;
    for (; mapped_bytes < (size_t)NBuffers * BLCKSZ; mapped_bytes += 4096)
        (void)*(volatile char *)(BufferBlocks + mapped_bytes);
}

/* A procedure, since only that may commit. It takes the table, the trial's file and its size. */
PG_FUNCTION_INFO_V1(rows_work);
Datum rows_work(PG_FUNCTION_ARGS)
{
    static const struct row_side side = {begin, commit, insert, insert_many,
                                         fetch, scan,   update, remove_row};
    size_t bytes = PG_GETARG_INT64(2);
    struct row_trial *trial = map_shared_file(text_to_cstring(PG_GETARG_TEXT_PP(1)), bytes);
    if (!trial)
        elog(ERROR, "cannot map the trial: %m");
    SPI_connect_ext(SPI_OPT_NONATOMIC);
    struct worker *worker = palloc0(sizeof *worker);
    worker->table = PG_GETARG_OID(0);
    worker->is_writing = !is_reading(trial->operation);
    form_tuples(worker, trial);
    map_buffers_once();
    if (!row_trial_work(trial, &side, worker))
        elog(ERROR, "the other backends did not start");
    SPI_finish();
    munmap(trial, bytes);
    PG_RETURN_VOID();
}
