/* PostgreSQL's side of `bench compact`: its own page routines, on a trial's pages. */
#include <postgres.h>

#include "bench/compact/trial.h"

#include <fmgr.h>
#include <storage/bufpage.h>
#include <storage/checksum.h>
#include <utils/builtins.h>

PG_MODULE_MAGIC;

static void repair(void *page, struct job *job)
{
    PageRepairFragmentation(page);
}

static void delete_items(void *page, struct job *job)
{
    PageIndexMultiDelete(page, job->slots, job->slot_count);
}

static void delete_keeping_slots(void *page, struct job *job)
{
    for (unsigned i = 0; i < job->slot_count; i++)
        PageIndexTupleDeleteNoCompact(page, job->slots[i]);
}

static void add_items(void *page, struct job *job)
{
    for (unsigned i = 0; i < job->slot_count; i++) {
        int flags = job->slots[i] ? 0 : PAI_IS_HEAP;
        if (!PageAddItemExtended(page, job->before, job->sizes[i], job->slots[i], flags))
            elog(ERROR, "cannot add an item");
    }
}

static void overwrite_items(void *page, struct job *job)
{
    for (unsigned i = 0; i < job->slot_count; i++) {
        if (!PageIndexTupleOverwrite(page, job->slots[i], job->before, job->sizes[i]))
            elog(ERROR, "cannot overwrite an item");
    }
}

static void seal(void *page, struct job *job)
{
    ((PageHeader)page)->pd_checksum = pg_checksum_page(page, 0);
}

PG_FUNCTION_INFO_V1(compact_trial_ns);
Datum compact_trial_ns(PG_FUNCTION_ARGS)
{
    static page_operation *const operations[] = {
        [OPERATION_REPAIR] = repair,
        [OPERATION_DELETE] = delete_items,
        [OPERATION_DELETE_KEEPING_SLOTS] = delete_keeping_slots,
        [OPERATION_ADD] = add_items,
        [OPERATION_OVERWRITE] = overwrite_items,
        [OPERATION_CHECKSUM] = seal,
    };
    if (BLCKSZ != TRIAL_PAGE_BYTES)
        elog(ERROR, "this server's pages are not of 8 KiB");
    struct trial *trial = trial_map(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    if (!trial)
        elog(ERROR, "cannot map the trial: %m");
    double ns = trial_run(trial, operations[trial->operation]);
    munmap(trial, sizeof *trial);
    PG_RETURN_FLOAT8(ns);
}
