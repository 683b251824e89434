/* Answers each question in a file with PostgreSQL's own page routines. */
#include <postgres.h>

#include "oracle.h"

#include <fmgr.h>
#include <storage/bufpage.h>
#include <storage/checksum.h>
#include <utils/builtins.h>

PG_MODULE_MAGIC;

static bool apply(Page page, struct change *change)
{
    char item[BLCKSZ];
    memset(item, ITEM_FILL, change->item_bytes);
    switch (change->kind) {
    case CHANGE_COMPACT:
        PageRepairFragmentation(page);
        return true;
    case CHANGE_DELETE:
        PageIndexMultiDelete(page, change->slots, (int)change->slot_count);
        return true;
    case CHANGE_DELETE_KEEPING_SLOTS:
        for (size_t i = 0; i < change->slot_count; i++)
            PageIndexTupleDeleteNoCompact(page, change->slots[i]);
        return true;
    case CHANGE_OVERWRITE:
        return PageIndexTupleOverwrite(page, change->slots[0], item, change->item_bytes);
    case CHANGE_ADD:
        return PageAddItemExtended(page, item, change->item_bytes, change->slots[0],
                                   (int)change->flags) != InvalidOffsetNumber;
    default:
        PageTruncateLinePointerArray(page);
        return true;
    }
}

PG_FUNCTION_INFO_V1(answer_questions);
Datum answer_questions(PG_FUNCTION_ARGS)
{
    static struct question question;
    Page page = (Page)question.page.bytes;
    FILE *in = fopen(text_to_cstring(PG_GETARG_TEXT_PP(0)), "re");
    FILE *out = fopen(text_to_cstring(PG_GETARG_TEXT_PP(1)), "we");
    if (!in || !out)
        elog(ERROR, "cannot open the questions or the answers: %m");
    int count = 0;
    while (fread(&question, sizeof question, 1, in) == 1) {
        question.checksum = pg_checksum_page(page, question.block);
        question.exact_space = PageGetExactFreeSpace(page);
        question.space = PageGetFreeSpace(page);
        question.heap_space = PageGetHeapFreeSpace(page);
        question.is_refused = !apply(page, &question.change);
        count += (int)fwrite(&question, sizeof question, 1, out);
    }
    fclose(in);
    PG_RETURN_INT32(fclose(out) == 0 ? count : -1);
}
