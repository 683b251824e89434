#include "bench/table/row_sides.h"

#include <pthread.h>

static struct row_trial *trial;
static const char *peer_call;

struct row_trial *row_trial_create(size_t row_count)
{
    const char *path = pg_shared_file("rows-trial");
    peer_call =
        format_text("call rows_work('t', %s, %zu)", quote_text(path), row_trial_bytes(row_count));
    trial = map_shared_file(path, row_trial_bytes(row_count));
    if (!trial)
        die("cannot map %s: %m", path);
    return trial;
}

/* ---- Our workers ---- */

struct worker {
    const struct own_table *own;
    tide_txn *txn;
    size_t row_bytes;
    uint64_t row[TIDE_PAGE_BYTES / sizeof(uint64_t)];
    tide_row bulk[BULK_ROWS];
};

static tide_tid tid_of(struct row_place place)
{
    return (tide_tid){place.block, (uint16_t)place.offset};
}

static struct row_place place_of(tide_tid tid)
{
    return (struct row_place){tid.block, tid.offset};
}

static void begin(void *context)
{
    struct worker *worker = context;
    must(tide_txn_begin(worker->own->tables, &worker->txn));
}

static void commit(void *context)
{
    struct worker *worker = context;
    must(tide_txn_commit(worker->txn, TIDE_COMMIT_NO_WAIT));
}

static void insert(void *context, uint64_t number, struct row_place *place)
{
    struct worker *worker = context;
    tide_tid tid;
    worker->row[0] = number;
    must(tide_row_insert(worker->txn, worker->own->table, worker->row, worker->row_bytes, &tid));
    *place = place_of(tid);
}

static void insert_many(void *context, uint64_t first, struct row_place *places, uint32_t count)
{
    struct worker *worker = context;
    for (uint32_t i = 0; i < count; i++)
        *(uint64_t *)worker->bulk[i].data = first + i;
    must(tide_row_insert_many(worker->txn, worker->own->table, worker->bulk, count));
    for (uint32_t i = 0; i < count; i++)
        places[i] = place_of(worker->bulk[i].tid);
}

static uint64_t fetch(void *context, struct row_place place)
{
    struct worker *worker = context;
    size_t bytes;
    must(tide_row_fetch(worker->txn, worker->own->table, tid_of(place), worker->row,
                        sizeof worker->row, &bytes));
    return worker->row[0];
}

static uint64_t scan(void *context)
{
    struct worker *worker = context;
    tide_scan *scan;
    const tide_row *row;
    uint64_t sum = 0;
    if (trial->operation == ROWS_SCAN_IN_PLACE)
        must(tide_scan_begin_in_place(worker->txn, worker->own->table, &scan));
    else
        must(tide_scan_begin(worker->txn, worker->own->table, &scan));
    for (must(tide_scan_next(scan, &row)); row; must(tide_scan_next(scan, &row)))
        sum += *(const uint64_t *)row->data;
    tide_scan_end(scan);
    return sum;
}

static void update(void *context, struct row_place *place)
{
    struct worker *worker = context;
    tide_tid tid = tid_of(*place);
    worker->row[0] = 1;
    must(tide_row_update(worker->txn, worker->own->table, &tid, worker->row, worker->row_bytes,
                         TIDE_UPDATE_SAME_KEYS));
    *place = place_of(tid);
}

static void remove_row(void *context, struct row_place place)
{
    struct worker *worker = context;
    must(tide_row_delete(worker->txn, worker->own->table, tid_of(place)));
}

static void *work(void *own)
{
    static const struct row_side side = {begin, commit, insert, insert_many,
                                         fetch, scan,   update, remove_row};
    struct worker worker = {.own = own, .row_bytes = trial->row_bytes};
    size_t stride = TIDE_PAGE_ALIGN(worker.row_bytes);
    char *bulk_data = allocate(BULK_ROWS, stride);
    for (size_t i = 0; trial->operation == ROWS_BULK_INSERT && i < BULK_ROWS; i++)
        worker.bulk[i] = (tide_row){.data = memset(bulk_data + i * stride, 0, stride),
                                    .bytes = worker.row_bytes};
    if (!row_trial_work(trial, &side, &worker))
        die("the other threads did not start");
    free(bulk_data);
    return NULL;
}

static void *work_in_peer(void *session)
{
    pg_query(session, "%s", peer_call);
    return NULL;
}

/* ---- Either side ---- */

struct row_subject row_subject_open(const struct postgres *peer, uint64_t pool_bytes)
{
    if (!peer)
        return (struct row_subject){.label = "tidepool", .own = own_table_create(pool_bytes, 100)};
    struct row_subject subject = {.label = peer->label, .cluster = peer_create(peer, pool_bytes)};
    pg_set(subject.cluster, "synchronous_commit=off");
    pg_set(subject.cluster, "wal_buffers=16MB");
    pg_set(subject.cluster, "min_wal_size=1GB");
    pg_start(subject.cluster);
    subject.session = pg_connect(subject.cluster);
    pg_load_extension(subject.session, "bench/table/rows_extension.c",
                      WORDS("rows_work() returns void"));
    pg_query(subject.session,
             "select format('create procedure rows_work(regclass, text, int8) as %%L language c',"
             "    probin) from pg_proc where proname = 'rows_work' \\gexec\n");
    return subject;
}

void row_subject_close(struct row_subject *subject)
{
    if (!subject->cluster) {
        own_table_remove(&subject->own);
        return;
    }
    for (size_t i = 0; i < TRIAL_MAX_WORKERS && subject->backends[i]; i++)
        pg_disconnect(subject->backends[i]);
    pg_disconnect(subject->session);
    pg_crash(subject->cluster);
    remove_tree(subject->cluster->dir);
}

void row_subject_reset(struct row_subject *subject, uint32_t fillfactor)
{
    if (subject->cluster)
        pg_query(subject->session,
                 "drop table if exists t;"
                 "create table t (number int8, zeros bytea) with (fillfactor = %u);"
                 "alter table t alter zeros set storage plain; checkpoint",
                 fillfactor);
    else
        own_table_renew(&subject->own, fillfactor);
}

void row_subject_run_trial(struct row_subject *subject)
{
    uint32_t count = trial->workers;
    for (uint32_t i = 0; subject->cluster && i < count; i++)
        subject->backends[i] = subject->backends[i] ?: pg_connect(subject->cluster);
    pthread_t threads[TRIAL_MAX_WORKERS];
    for (uint32_t i = 0; i < count; i++) {
        errno = subject->cluster
                    ? pthread_create(&threads[i], NULL, work_in_peer, subject->backends[i])
                    : pthread_create(&threads[i], NULL, work, &subject->own);
        if (errno)
            die("cannot start a thread: %m");
    }
    for (uint32_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    /* PostgreSQL sets no hint bit until the commit that it stands for is flushed. */
    if (subject->cluster)
        pg_query(subject->session, "set synchronous_commit = on;"
                                   "select pg_logical_emit_message(true, 'flush', '')");
    else
        must(tide_store_flush(subject->own.store, TIDE_LSN_ALL));
}

uint64_t row_subject_vacuum(struct row_subject *subject, double *ms)
{
    if (subject->cluster) {
        *ms = time_query(subject->backends[0], "vacuum t");
        return (uint64_t)pg_number(subject->session,
                                   "select reltuples::int8 from pg_class where relname = 't'");
    }
    tide_vacuum_stats stats;
    uint64_t start = now_ns();
    must(tide_vacuum(subject->own.table, NULL, &stats));
    *ms = (double)(now_ns() - start) / 1e6;
    return stats.rows_live;
}
