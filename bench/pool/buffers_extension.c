/* Times PostgreSQL's buffer manager from inside a single-user server. See side.h for the calls.
 * The relations are in no catalog, like those that recovery works on. */
#include <postgres.h>

#include <access/xlog.h>
#include <access/xlogutils.h>
#include <common/relpath.h>
#include <executor/instrument.h>
#include <fmgr.h>
#include <miscadmin.h>
#include <storage/buf_internals.h>
#include <storage/smgr.h>
#include <utils/rel.h>
#if PG_VERSION_NUM >= 170000
#include <storage/read_stream.h>
#endif

#include "bench/pool/work.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

PG_MODULE_MAGIC;

#define FIRST_FILE_NUMBER 1000000
#define BASE_TABLESPACE   1663

#if PG_VERSION_NUM < 160000
#define RelFileLocator        RelFileNode
#define BufTagGetRelNumber(t) ((t)->rnode.relNode)
#if PG_VERSION_NUM < 140000
#define DropRelationBuffers(smgr, ...) DropRelFileNodeBuffers((smgr)->smgr_rnode, __VA_ARGS__)
#else
#define DropRelationBuffers DropRelFileNodeBuffers
#endif
#endif

static uint64 clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64)now.tv_sec * 1000000000 + (uint64)now.tv_nsec;
}

static Datum outcome(uint64 ns, uint64 check)
{
    return CStringGetDatum(psprintf(UINT64_FORMAT " " UINT64_FORMAT, ns, check));
}

static RelFileLocator locator_of(uint32 relation)
{
    return (RelFileLocator){BASE_TABLESPACE, MyDatabaseId, FIRST_FILE_NUMBER + relation};
}

/* With its files open and their sizes cached, as replay leaves a relation that it has touched. */
static SMgrRelation open_measured(uint32 relation)
{
    SMgrRelation smgr = smgropen(locator_of(relation), -1);
    for (ForkNumber fork = MAIN_FORKNUM; fork <= MAX_FORKNUM; fork++)
        if (smgrexists(smgr, fork))
            smgrnblocks(smgr, fork);
    return smgr;
}

PG_FUNCTION_INFO_V1(make_relations);
Datum make_relations(PG_FUNCTION_ARGS)
{
    uint32 count = PG_GETARG_UINT32(0), made = 0;
    uint64 start_ns = clock_ns();
    for (uint32 i = 0; i < count; i++) {
        CHECK_FOR_INTERRUPTS();
        smgrcreate(smgropen(locator_of(i), -1), MAIN_FORKNUM, false);
    }
    uint64 ns = clock_ns() - start_ns;
    for (uint32 i = 0; i < count; i++)
        made += smgrexists(smgropen(locator_of(i), -1), MAIN_FORKNUM);
    return outcome(ns, made);
}

PG_FUNCTION_INFO_V1(create_fork);
Datum create_fork(PG_FUNCTION_ARGS)
{
    ForkNumber fork = PG_GETARG_INT32(1);
    const char *base =
        psprintf("base/%u/%u%s%s", MyDatabaseId, FIRST_FILE_NUMBER + PG_GETARG_UINT32(0),
                 fork ? "_" : "", fork ? forkNames[fork] : "");
    uint32 blocks = PG_GETARG_UINT32(2);
    for (uint32 segment = 0; segment * RELSEG_SIZE < blocks; segment++) {
        const char *path = segment ? psprintf("%s.%u", base, segment) : base;
        off_t bytes = (off_t)Min(blocks - segment * RELSEG_SIZE, RELSEG_SIZE) * BLCKSZ;
        int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (file < 0 || ftruncate(file, bytes) != 0 || close(file) != 0)
            elog(ERROR, "cannot make %s: %m", path);
    }
    PG_RETURN_VOID();
}

WALK_INLINE uint64 touch_and_release(Buffer buffer, enum touch touch)
{
    LockBuffer(buffer, touch == TOUCH_UPDATE ? BUFFER_LOCK_EXCLUSIVE : BUFFER_LOCK_SHARE);
    uint64 word = touch_page(BufferGetPage(buffer), touch);
    if (touch == TOUCH_UPDATE)
        MarkBufferDirty(buffer);
    UnlockReleaseBuffer(buffer);
    return word;
}

static uint64 visit_page(Relation rel, const struct page_ref *page, enum visit visit,
                         BufferAccessStrategy ring)
{
    bool is_written = visit <= VISIT_WRITE_IN_ORDER;
    Buffer buffer = ReadBufferExtended(rel, (ForkNumber)page->fork, page->block,
                                       is_written ? RBM_ZERO_AND_LOCK : RBM_NORMAL, ring);
    if (visit > VISIT_UPDATE)
        return touch_and_release(buffer, TOUCH_READ);

    PageHeader header = (PageHeader)BufferGetPage(buffer);
    if (is_written) /* The least that passes the check when the page is read back. */
        header->pd_lower = header->pd_upper = header->pd_special = BLCKSZ;
    else
        LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    uint64 word = visit_word(header, page->block, visit);
    MarkBufferDirty(buffer);
    UnlockReleaseBuffer(buffer);
    return word;
}

struct page_list {
    const struct page_ref *next, *end;
};

#if PG_VERSION_NUM >= 170000
static BlockNumber next_block(ReadStream *stream, void *argument, void *unused)
{
    struct page_list *list = argument;
    return list->next < list->end ? list->next++->block : InvalidBlockNumber;
}

static uint64 read_streamed(Relation rel, struct page_list list, BufferAccessStrategy ring)
{
    ReadStream *stream =
        read_stream_begin_relation(ring ? READ_STREAM_SEQUENTIAL : READ_STREAM_DEFAULT, ring, rel,
                                   (ForkNumber)list.next->fork, next_block, &list, 0);
    uint64 sum = 0;
    for (Buffer buffer; (buffer = read_stream_next_buffer(stream, NULL)) != InvalidBuffer;) {
        CHECK_FOR_INTERRUPTS();
        sum += touch_and_release(buffer, TOUCH_READ);
    }
    read_stream_end(stream);
    return sum;
}
#endif

/* Uses a ring of buffers and a read stream where PostgreSQL's own scans and loads would. */
static uint64 visit_list(const Relation *rels, struct page_list list, enum visit visit)
{
    BufferAccessStrategy ring = NULL;
    if (visit == VISIT_READ_IN_ORDER || visit == VISIT_WRITE_IN_ORDER)
        ring = GetAccessStrategy(visit == VISIT_READ_IN_ORDER ? BAS_BULKREAD : BAS_BULKWRITE);
#if PG_VERSION_NUM >= 170000
    if (visit >= VISIT_READ_IN_ORDER)
        return read_streamed(rels[list.next->relation], list, ring);
#endif
    uint64 sum = 0;
    for (; list.next < list.end; list.next++) {
        CHECK_FOR_INTERRUPTS();
        sum += visit_page(rels[list.next->relation], list.next, visit, ring);
    }
    return sum;
}

PG_FUNCTION_INFO_V1(visit_pages);
Datum visit_pages(PG_FUNCTION_ARGS)
{
    size_t count = PG_GETARG_UINT32(1);
    struct page_ref *pages = palloc_extended(count * sizeof *pages, MCXT_ALLOC_HUGE);
    FILE *file = fopen(PG_GETARG_CSTRING(0), "re");
    if (!file || fread(pages, sizeof *pages, count, file) != count || fclose(file) != 0)
        elog(ERROR, "cannot read the list of pages: %m");

    uint32 last = 0;
    for (size_t i = 0; i < count; i++)
        last = Max(last, pages[i].relation);
    Relation *rels = palloc((last + 1) * sizeof(Relation));
    for (uint32 i = 0; i <= last; i++)
        rels[i] = CreateFakeRelcacheEntry(locator_of(i));

    uint64 start_ns = clock_ns();
    uint64 sum = visit_list(rels, (struct page_list){pages, pages + count}, PG_GETARG_INT32(2));
    uint64 ns = clock_ns() - start_ns;
    for (uint32 i = 0; i <= last; i++)
        FreeFakeRelcacheEntry(rels[i]);
    return outcome(ns, sum);
}

WALK_INLINE uint64_t touch_latched(void *rel, const uint32_t *blocks, uint32_t count,
                                   enum touch touch)
{
    uint64 sum = 0;
    for (uint32 i = 0; i < count; i++)
        sum += touch_and_release(ReadBufferExtended(rel, MAIN_FORKNUM, blocks[i], RBM_NORMAL, NULL),
                                 touch);
    return sum;
}

PG_FUNCTION_INFO_V1(walk_pages);
Datum walk_pages(PG_FUNCTION_ARGS)
{
    struct walk walk = {.relation = PG_GETARG_UINT32(0),
                        .first_block = PG_GETARG_UINT32(1),
                        .pages = PG_GETARG_UINT32(2),
                        .steps = PG_GETARG_UINT32(3),
                        .width = PG_GETARG_UINT32(4),
                        .touch = PG_GETARG_INT32(5),
                        .is_skewed = PG_GETARG_BOOL(6),
                        .seed = (uint64)PG_GETARG_INT64(7)};
    Relation rel = CreateFakeRelcacheEntry(locator_of(walk.relation));
    uint64 start_ns = clock_ns();
    uint64 sum = take_walk(walk, touch_latched, rel);
    uint64 ns = clock_ns() - start_ns;
    FreeFakeRelcacheEntry(rel);
    return outcome(ns, sum);
}

/* Counting before a drop would push its pages out of the processor's caches, so this counts the
 * pages that it left. */
static uint64 count_left(uint32 first, uint32 count)
{
    uint64 pages = 0;
    for (int i = 0; i < NBuffers; i++) {
        uint32 number = BufTagGetRelNumber(&GetBufferDescriptor(i)->tag);
        pages += number - FIRST_FILE_NUMBER - first < count;
    }
    return pages;
}

PG_FUNCTION_INFO_V1(discard_buffers);
Datum discard_buffers(PG_FUNCTION_ARGS)
{
    SMgrRelation smgr = open_measured(PG_GETARG_UINT32(0));
    ForkNumber fork = MAIN_FORKNUM;
    BlockNumber first_block = 0;
    InRecovery = PG_GETARG_BOOL(1);
    uint64 start_ns = clock_ns();
    DropRelationBuffers(smgr, &fork, 1, &first_block);
    uint64 ns = clock_ns() - start_ns;
    InRecovery = false;
    return outcome(ns, count_left(PG_GETARG_UINT32(0), 1));
}

static void cut_as_vacuum(SMgrRelation smgr)
{
    ForkNumber forks[] = {MAIN_FORKNUM, FSM_FORKNUM, VISIBILITYMAP_FORKNUM};
    BlockNumber kept[] = {0, FSM_BLOCKS_KEPT, 0};
#if PG_VERSION_NUM >= 180000
    BlockNumber sizes[lengthof(forks)];
    for (size_t i = 0; i < lengthof(forks); i++)
        sizes[i] = smgrnblocks(smgr, forks[i]);
    smgrtruncate(smgr, forks, lengthof(forks), sizes, kept);
#else
    smgrtruncate(smgr, forks, lengthof(forks), kept);
#endif
}

PG_FUNCTION_INFO_V1(empty_relations);
Datum empty_relations(PG_FUNCTION_ARGS)
{
    uint32 count = PG_GETARG_UINT32(0);
    SMgrRelation *smgrs = palloc(count * sizeof(SMgrRelation));
    for (uint32 i = 0; i < count; i++)
        smgrs[i] = open_measured(i);

    InRecovery = true;
    uint64 start_ns = clock_ns();
    for (uint32 i = 0; i < count; i++) {
        CHECK_FOR_INTERRUPTS();
        if (PG_GETARG_BOOL(1)) {
            smgrdounlinkall(&smgrs[i], 1, true);
            smgrclose(smgrs[i]);
        } else {
            cut_as_vacuum(smgrs[i]);
        }
    }
    uint64 ns = clock_ns() - start_ns;
    InRecovery = false;
    return outcome(ns, count_left(0, count));
}

/* As pg_buffercache does. */
static uint32 list_resident(uint32 relation)
{
    uint32 pages = 0;
    for (int i = 0; i < NBuffers; i++) {
        BufferDesc *buffer = GetBufferDescriptor(i);
        uint32 state = LockBufHdr(buffer);
        pages +=
            (state & BM_VALID) && BufTagGetRelNumber(&buffer->tag) == FIRST_FILE_NUMBER + relation;
        UnlockBufHdr(buffer, state);
    }
    return pages;
}

static bool make_call(enum call call, Relation rel, uint32 relation, Buffer held)
{
    struct page_ref page = {relation, MAIN_FORKNUM, call == CALL_EXTEND ? P_NEW : 1};
    if (call == CALL_FLUSH || call == CALL_CHECKPOINT || call == CALL_EXTEND)
        visit_page(rel, &page, VISIT_WRITE, NULL);
    switch (call) {
    case CALL_OPEN:
        return smgropen(locator_of(relation), -1) == rel->rd_smgr;
    case CALL_SIZE:
        return smgrnblocks(rel->rd_smgr, MAIN_FORKNUM) == CALL_BLOCKS;
    case CALL_RELATCH:
        LockBuffer(held, BUFFER_LOCK_UNLOCK);
        LockBuffer(held, BUFFER_LOCK_EXCLUSIVE);
        LockBuffer(held, BUFFER_LOCK_UNLOCK);
        LockBuffer(held, BUFFER_LOCK_SHARE);
        return true;
    case CALL_FLUSH:
        FlushRelationBuffers(rel);
        return true;
    case CALL_CHECKPOINT:
        CheckPointBuffers(CHECKPOINT_IMMEDIATE);
        return true;
    case CALL_DROP_DATABASE:
        DropDatabaseBuffers(MyDatabaseId + 1);
        return true;
    case CALL_LIST:
        return list_resident(relation) == CALL_BLOCKS;
    default:
        return true;
    }
}

PG_FUNCTION_INFO_V1(repeat_call);
Datum repeat_call(PG_FUNCTION_ARGS)
{
    enum call call = PG_GETARG_INT32(0);
    uint32 relation = PG_GETARG_UINT32(1), count = PG_GETARG_UINT32(2), right = 0;
    Relation rel = CreateFakeRelcacheEntry(locator_of(relation));
    Buffer held = ReadBuffer(rel, 0);
    LockBuffer(held, BUFFER_LOCK_SHARE);
    uint32 blocks = smgrnblocks(rel->rd_smgr, MAIN_FORKNUM);
    int64 written = pgBufferUsage.shared_blks_written;

    InRecovery = call == CALL_SIZE; /* Only then does it trust its cached size. */
    uint64 start_ns = clock_ns();
    for (uint32 i = 0; i < count; i++)
        right += make_call(call, rel, relation, held);
    uint64 ns = clock_ns() - start_ns;
    InRecovery = false;

    if (call == CALL_FLUSH || call == CALL_CHECKPOINT)
        right = Min(right, pgBufferUsage.shared_blks_written - written);
    if (call == CALL_EXTEND)
        right = smgrnblocks(rel->rd_smgr, MAIN_FORKNUM) - blocks;
    UnlockReleaseBuffer(held);
    FreeFakeRelcacheEntry(rel);
    return outcome(ns, right);
}

/* Spares the shutdown checkpoint from writing a pool of scratch pages. */
PG_FUNCTION_INFO_V1(forget_changes);
Datum forget_changes(PG_FUNCTION_ARGS)
{
    DropDatabaseBuffers(MyDatabaseId);
    PG_RETURN_VOID();
}
