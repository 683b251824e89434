/* Berkeley DB's memory pool alone: private to the process, with no locking or logging subsystem.
 * It only reads, because version 5.3's public get ignores DB_MPOOL_DIRTY and loses the change. */
#include "bench/pool/rival.h"

#include <db.h>

#ifdef __SANITIZE_THREAD__
/* The library's own locking is not ours to check. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "deadlock:libdb-\nrace:libdb-\n";
}
#endif

struct berkeley_side {
    struct side side;
    const char *path;
    DB_ENV *environment;
    DB_MPOOLFILE *file;
};

static void must_db(int error)
{
    if (__builtin_expect(error, 0))
        die("Berkeley DB failed: %s", db_strerror(error));
}

WALK_INLINE uint64_t touch_cached(void *source, const uint32_t *blocks, uint32_t count,
                                  enum touch touch)
{
    DB_MPOOLFILE *file = source;
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        db_pgno_t number = blocks[i];
        void *page;
        must_db(file->get(file, &number, NULL, 0, &page));
        sum += touch_page(page, touch);
        must_db(file->put(file, page, DB_PRIORITY_UNCHANGED, 0));
    }
    return sum;
}

static struct outcome walk_pages(struct side *side, struct walk walk)
{
    uint64_t start_ns = now_ns();
    return outcome_since(start_ns,
                         take_walk(walk, touch_cached, ((struct berkeley_side *)side)->file));
}

static void close_side(struct side *side)
{
    struct berkeley_side *self = (struct berkeley_side *)side;
    must_db(self->file->close(self->file, 0));
    must_db(self->environment->close(self->environment, 0));
    remove_tree(self->path);
    free(self);
}

static struct side *open_side(tide_pool_options options, uint32_t pages)
{
    struct berkeley_side *self = allocate(1, sizeof *self);
    self->side = (struct side){.walk = walk_pages, .close = close_side};
    self->path = write_rival_file(pages);

    must_db(db_env_create(&self->environment, 0));
    DB_ENV *environment = self->environment;
    uint64_t bytes = options.frames * PAGE_BYTES;
    must_db(environment->set_cachesize(environment, (uint32_t)(bytes / GIB),
                                       (uint32_t)(bytes % GIB), 1));
    must_db(environment->set_mp_pagesize(environment, PAGE_BYTES));
    must_db(environment->open(environment, scratch_file("."),
                              DB_CREATE | DB_INIT_MPOOL | DB_PRIVATE | DB_THREAD, 0));
    must_db(environment->memp_fcreate(environment, &self->file, 0));
    must_db(self->file->open(self->file, self->path, DB_NOMMAP, 0, PAGE_BYTES));
    for (uint32_t block = 0; block < pages; block++)
        touch_cached(self->file, &block, 1, TOUCH_READ);
    return &self->side;
}

const struct rival berkeley_rival = {
    .subject = "berkeley-db", .open = open_side, .is_read_only = true};
