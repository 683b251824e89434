/* PostgreSQL's side of the pool suites: each operation is a call of buffers_extension.c. */
#include "bench/pool/side.h"

#define FIRST_WITH_DIRECT_IO 16
#define SPARE_CONNECTIONS    10

struct peer_side {
    struct side side;
    struct pg_cluster *cluster;
    struct pg_session **sessions; /* One for each thread. The first does all but their walks. */
    uint32_t session_count;
    const char *dir, *list_path;
};

static struct pg_session *session_of(struct side *side)
{
    return ((struct peer_side *)side)->sessions[0];
}

static struct outcome parse_outcome(const char *reply)
{
    char *rest;
    double ns = strtod(reply, &rest);
    return (struct outcome){ns, strtoull(rest, NULL, 10)};
}

static struct outcome make_relations(struct side *side, uint32_t count)
{
    return parse_outcome(pg_query(session_of(side), "select make_relations(%u)", count));
}

static void create(struct side *side, uint32_t relation, tide_fork fork, uint32_t blocks)
{
    pg_query(session_of(side), "select create_fork(%u, %d, %u)", relation, fork, blocks);
}

static struct outcome visit_pages(struct side *side, const struct page_ref *pages, size_t count,
                                  enum visit visit)
{
    const char *path = ((struct peer_side *)side)->list_path;
    write_file(path, pages, count * sizeof *pages);
    return parse_outcome(pg_query(session_of(side), "select visit_pages(%s, %zu, %d)",
                                  quote_text(path), count, visit));
}

static struct outcome walk_pages(struct side *side, struct walk walk)
{
    return parse_outcome(pg_query(((struct peer_side *)side)->sessions[walk.thread],
                                  "select walk_pages(%u, %u, %u, %u, %u, %d, %s, '%" PRId64 "')",
                                  walk.relation, walk.first_block, walk.pages, walk.steps,
                                  walk.width, walk.touch, walk.is_skewed ? "true" : "false",
                                  (int64_t)walk.seed));
}

static struct outcome discard(struct side *side, uint32_t relation, bool is_in_recovery)
{
    return parse_outcome(pg_query(session_of(side), "select discard_buffers(%u, %s)", relation,
                                  is_in_recovery ? "true" : "false"));
}

static struct outcome cut(struct side *side, uint32_t count)
{
    return parse_outcome(pg_query(session_of(side), "select empty_relations(%u, false)", count));
}

static struct outcome remove_relations(struct side *side, uint32_t count)
{
    return parse_outcome(pg_query(session_of(side), "select empty_relations(%u, true)", count));
}

struct outcome peer_repeat_call(struct side *side, enum call call, uint32_t relation,
                                uint32_t count)
{
    return parse_outcome(
        pg_query(session_of(side), "select repeat_call(%d, %u, %u)", call, relation, count));
}

static void checkpoint(struct side *side)
{
    pg_query(session_of(side), "checkpoint");
}

static void close_side(struct side *side)
{
    struct peer_side *self = (struct peer_side *)side;
    pg_query(session_of(side), "select forget_changes()");
    for (uint32_t i = 0; i < self->session_count; i++)
        pg_disconnect(self->sessions[i]);
    if (self->cluster->server)
        pg_stop(self->cluster);
    remove_tree(self->dir);
    free(self->sessions);
    free(self);
}

/* A single-user server has no I/O workers, so only io_uring lets it overlap its reads as we do. */
static void use_direct_io(struct pg_cluster *cluster)
{
    if (cluster->postgres->major < FIRST_WITH_DIRECT_IO)
        die_usage("PostgreSQL %s has no direct I/O", cluster->postgres->version);
    pg_set(cluster, "debug_io_direct=data");
    pg_set(cluster, "effective_io_concurrency=%d", READS_IN_FLIGHT);
    tide_io *ring;
    if (strstr(pg_run(cluster, WORDS("pg_config", "--configure")), "--with-liburing") &&
        tide_io_open(TIDE_IO_URING, &ring) == 0) {
        tide_io_close(ring);
        pg_set(cluster, "io_method=io_uring");
    }
}

static void start_sessions(struct peer_side *self, uint32_t threads)
{
    self->session_count = threads;
    self->sessions = allocate(threads, sizeof(struct pg_session *));
    if (threads > 1) {
        pg_set(self->cluster, "bgwriter_lru_maxpages=0");
        pg_set(self->cluster, "max_connections=%u", threads + SPARE_CONNECTIONS);
        pg_start(self->cluster);
    }
    for (uint32_t i = 0; i < threads; i++)
        self->sessions[i] = threads > 1 ? pg_connect(self->cluster) : pg_single(self->cluster);
}

struct side *open_peer_side(const struct postgres *peer, tide_pool_options options,
                            uint32_t threads)
{
    struct peer_side *self = allocate(1, sizeof *self);
    self->side = (struct side){.subject = peer->label,
                               .frames = (uint32_t)options.frames,
                               .make = make_relations,
                               .create = create,
                               .visit = visit_pages,
                               .walk = walk_pages,
                               .discard = discard,
                               .cut = cut,
                               .remove = remove_relations,
                               .checkpoint = checkpoint,
                               .close = close_side};
    self->dir = scratch_unique("peer");
    self->list_path = pg_shared_file("pages");

    struct pg_cluster *cluster = self->cluster = pg_create(peer, self->dir, NULL);
    /* A pool with no page format computes no checksums either. */
    pg_run(cluster, WORDS("pg_checksums", "--disable", "--no-sync"));
    pg_set(cluster, "shared_buffers=%zu", options.frames);
    pg_set(cluster, "fsync=%s", options.no_sync ? "off" : "on");
    pg_set(cluster, "max_files_per_process=4096");
    if (options.direct_io)
        use_direct_io(cluster);
    start_sessions(self, threads);
    if (pg_number(self->sessions[0],
                  "select setting from pg_settings where name = 'shared_buffers'") !=
        (double)options.frames)
        die_usage("both sides get the same pool here, so use --pool rather than shared_buffers");
    pg_load_extension(
        self->sessions[0], "bench/pool/buffers_extension.c",
        WORDS("make_relations(int) returns cstring", "create_fork(int, int, int) returns void",
              "visit_pages(cstring, int, int) returns cstring",
              "walk_pages(int, int, int, int, int, int, bool, bigint) returns cstring",
              "discard_buffers(int, bool) returns cstring",
              "empty_relations(int, bool) returns cstring",
              "repeat_call(int, int, int) returns cstring", "forget_changes() returns void"));
    return &self->side;
}
