#include "tests/fuzz/fixtures.h"

#include "access/xact_log.h"
#include "access/xid.h"
#include "wal/pg_control.h"
#include "wal/reader.h"

#define KIND_BUCKETS 65521

struct sampler {
    struct seeds *seeds;
    void (*visit)(struct seeds *, const struct sample *);
    tide_pool *pool;
    uint32_t counts[KIND_BUCKETS];
};

/* Takes the 1st, 16th, 256th ... of a kind, to see both young pages and worn ones. */
static void offer(struct sampler *sampler, const struct sample *sample)
{
    const tide_wal_record *record = sample->record;
    uint64_t kind = (record->manager * 256U + record->info) * 64 + record->block_count;
    if (sample->change)
        kind = (kind * 256 + sample->change->action) * 256 + record->blocks[0].flags;
    if (record->manager == TIDE_WAL_HEAP2 && record->data_bytes == 2)
        kind = kind * 256 + record->data[1]; /* Which parts a prune has. */
    uint32_t count = ++sampler->counts[kind % KIND_BUCKETS];
    if (powerof2(count) && __builtin_ctz(count) % 4 == 0)
        sampler->visit(sampler->seeds, sample);
}

static void redo(struct sampler *sampler, struct sample sample)
{
    const struct page_change *change = sample.change;
    tide_rel *rel;
    tide_buf buf;
    EXPECT_OK(tide_rel_ensure(sampler->pool, *sample.rel, change->fork, &rel));
    EXPECT_OK(tide_buf_get(rel, change->fork, change->block,
                           TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, &buf));
    struct page before = *(struct page *)buf.page;
    sample.page = &before;
    if (tp_change_redo(change, buf.page, &(struct apply_options){0}, &(int){0}) == 1) {
        tide_buf_mark_dirty(&buf);
        offer(sampler, &sample);
    }
    tide_buf_release(&buf);
    tide_rel_close(rel);
}

static void sample_log(struct sampler *sampler, tide_wal_reader *reader)
{
    for (const tide_wal_record *record; tide_wal_read(reader, &record) == 0 && record;) {
        struct page_change changes[MAX_PAGE_CHANGES];
        tide_relid ids[MAX_PAGE_CHANGES];
        const struct wal_record_header *bytes = tp_wal_reader_bytes(reader);
        int count = tp_record_split(record, changes, ids);
        if (count <= 0)
            offer(sampler, &(struct sample){.record = record, .bytes = bytes});
        for (int i = 0; i < count; i++) {
            if (ids[i].tablespace <= TIDE_GLOBAL_TABLESPACE)
                redo(sampler, (struct sample){record, bytes, &changes[i], &ids[i], NULL});
        }
    }
}

static void sample_fixture(struct sampler *sampler, const char *name)
{
    const char *folder = format_text("%s/%s", sampler->seeds->scratch, name);
    run_shell("mkdir '%s' && tar -x -C '%s' -f '%s/tests/replay/fixtures/%s.tar.xz'", folder,
              folder, getenv("TIDEPOOL_SOURCE") ?: ".", name);
    const char *dir = format_text("%s/crashed", folder);

    tide_io *io;
    struct pg_control control;
    EXPECT_OK(tide_io_open(TIDE_IO_PLAIN, &io));
    EXPECT_OK(tp_pg_control_read(io, dir, &control));
    tide_io_close(io);
    tide_wal_reader_options log = TIDE_WAL_READER_OPTIONS_INIT;
    log.start_lsn = control.checkpoint.redo_lsn;
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.frames = 4096;
    options.owner = TIDE_OWNER_POSTGRES;
    options.no_sync = options.sparse_files = true;

    tide_wal_reader *reader;
    EXPECT_OK(tide_pool_open(dir, &options, &sampler->pool));
    EXPECT_OK(tide_wal_reader_open(format_text("%s/pg_wal", dir), &log, &reader));
    sample_log(sampler, reader);
    tide_wal_reader_close(reader);
    EXPECT_OK(tide_pool_abandon(sampler->pool));
    run_shell("rm -r '%s'", folder);
}

void sample_fixtures(struct seeds *seeds, void (*visit)(struct seeds *, const struct sample *))
{
    struct sampler *sampler = allocate(1, sizeof *sampler);
    sampler->seeds = seeds;
    sampler->visit = visit;
    for (const char *const *name = WORDS("heap", "btree", "files"); *name; name++)
        sample_fixture(sampler, *name);
    free(sampler);
}

void invent_outcomes(struct xact_log *xacts)
{
    for (uint32_t xid = 3; xid < FIXTURE_XID_LIMIT; xid++) {
        if (xid % 16 != 0)
            EXPECT_OK(tp_xact_log_set(xacts, xid, xid % 16 == 1 ? XACT_ABORTED : XACT_COMMITTED));
    }
}
