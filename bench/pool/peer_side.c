/* PostgreSQL's side of the pool suites: each operation is a call of buffers_extension.c. */
#include "bench/pool/side.h"

#define FIRST_WITH_DIRECT_IO 16

struct peer_side {
    struct side side;
    struct pg_session *session;
    const char *dir, *list_path;
};

static struct pg_session *session_of(struct side *side)
{
    return ((struct peer_side *)side)->session;
}

static struct outcome parse_outcome(const char *reply)
{
    char *rest;
    double ns = strtod(reply, &rest);
    return (struct outcome){ns, strtoull(rest, NULL, 10)};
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
    return parse_outcome(pg_query(session_of(side),
                                  "select walk_pages(%u, %u, %u, %u, '%" PRId64 "')", walk.relation,
                                  walk.pages, walk.steps, walk.width, (int64_t)walk.seed));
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

static void checkpoint(struct side *side)
{
    pg_query(session_of(side), "checkpoint");
}

static void close_side(struct side *side)
{
    pg_query(session_of(side), "select forget_changes()");
    pg_disconnect(session_of(side));
    remove_tree(((struct peer_side *)side)->dir);
    free(side);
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

struct side *open_peer_side(const struct postgres *peer, tide_pool_options options)
{
    struct peer_side *self = allocate(1, sizeof *self);
    self->side = (struct side){.subject = peer->label,
                               .frames = (uint32_t)options.frames,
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

    struct pg_cluster *cluster = pg_create(peer, self->dir, NULL);
    /* A pool with no page format computes no checksums either. */
    pg_run(cluster, WORDS("pg_checksums", "--disable", "--no-sync"));
    pg_set(cluster, "shared_buffers=%zu", options.frames);
    pg_set(cluster, "fsync=%s", options.no_sync ? "off" : "on");
    pg_set(cluster, "max_files_per_process=4096");
    if (options.direct_io)
        use_direct_io(cluster);
    self->session = pg_single(cluster);
    if (pg_number(self->session, "select setting from pg_settings where name = 'shared_buffers'") !=
        (double)options.frames)
        die_usage("both sides get the same pool here, so use --pool rather than shared_buffers");
    pg_load_extension(self->session, "bench/pool/buffers_extension.c",
                      WORDS("create_fork(int, int, int) returns void",
                            "visit_pages(cstring, int, int) returns cstring",
                            "walk_pages(int, int, int, int, bigint) returns cstring",
                            "discard_buffers(int, bool) returns cstring",
                            "empty_relations(int, bool) returns cstring",
                            "forget_changes() returns void"));
    return &self->side;
}
