/* What the log does to relations' files, and to the folders of databases and tablespaces. */
#include "pool/relation.h"
#include "replay/copy.h"
#include "replay/state.h"
#include "storage/file.h"
#include "storage/layout.h"

#define LARGE_RELATION_PAGES 128 /* Changed in one batch. */

/* ---- Relations ---- */

/* Leaves *out NULL if the relation has no files. */
static int open_if_present(tide_pool *pool, tide_relid id, struct listed_files listed,
                           tide_rel **out)
{
    int result = tp_rel_open_listed(pool, id, listed, out);
    return result == -ENOENT ? 0 : result;
}

static int drop_relation(tide_pool *pool, const struct batch_relation *relation)
{
    tide_rel *rel;
    int result = open_if_present(pool, relation->id, relation->listed, &rel);
    if (rel)
        result = tide_rel_drop(&rel, 1);
    tide_rel_close(rel);
    return result;
}

static int open_relation(tide_pool *pool, struct batch_relation *relation)
{
    const struct net_effect *effect = &relation->effect;
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++) {
        if (!(effect->made_forks >> fork & 1) && !effect->least_blocks[fork])
            continue;
        tide_rel *rel;
        int result = tp_rel_ensure_listed(pool, relation->id, fork, relation->listed, &rel);
        if (result < 0)
            return result;
        tide_rel_close(relation->rel);
        relation->rel = rel;
    }
    return relation->rel || effect->is_dropped
               ? 0
               : open_if_present(pool, relation->id, relation->listed, &relation->rel);
}

static int cut_forks(tide_rel *rel, const struct net_effect *effect)
{
    tide_tail tails[TIDE_FORK_COUNT + 1];
    int fsm_tails = 0;
    if (effect->fsm_forgets_from != NO_BLOCK)
        fsm_tails = tp_fsm_prepare_truncate(rel, effect->fsm_forgets_from, tails);
    if (fsm_tails < 0)
        return fsm_tails;
    size_t count = (size_t)fsm_tails;
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++) {
        if (effect->cut_at[fork] != NO_BLOCK)
            tails[count++] = (tide_tail){rel, fork, effect->cut_at[fork]};
    }
    return count ? tide_rel_truncate(tails, count) : 0;
}

static int take_effect(struct engine *engine, struct batch_relation *relation)
{
    const struct net_effect *effect = &relation->effect;
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++) {
        tide_page_id first = {relation->id, fork, effect->is_dropped ? 0 : effect->cut_at[fork]};
        if (first.block != NO_BLOCK)
            tp_absent_excuse(&engine->absent, &first);
    }
    tide_pool *pool = engine->setup.pool;
    int result = effect->is_dropped ? drop_relation(pool, relation) : 0;
    if (result == 0)
        result = open_relation(pool, relation);
    if (result == 0 && relation->rel)
        result = cut_forks(relation->rel, effect);
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT && result == 0; fork++) {
        if (effect->least_blocks[fork])
            result = tide_rel_extend_to(relation->rel, fork, effect->least_blocks[fork]);
    }
    return result;
}

int tp_prepare_relation(struct engine *engine, struct batch_relation *relation)
{
    int result = 0;
    lock_acquire(&relation->lock);
    if (!relation->is_prepared) {
        uint64_t start_ns = clock_ns();
        result = take_effect(engine, relation);
        if (relation->kind)
            charge_time(engine, relation->kind, start_ns, 1);
        /* Other threads may yet come for its pages, and must not change files half prepared. */
        if (result < 0) {
            tide_rel_close(relation->rel);
            relation->rel = NULL;
        }
        relation->is_prepared = true;
    }
    lock_release(&relation->lock);
    return result;
}

void tp_leave_relation(struct engine *engine, struct batch_relation *relation)
{
    tide_rel_close(relation->rel);
    if (relation->page_count < LARGE_RELATION_PAGES)
        return;
    size_t i = 0;
    while (i < engine->large_relation_count &&
           tp_relid_compare(&engine->large_relations[i], &relation->id) != 0)
        i++;
    if (i == engine->large_relation_count && i < MAX_LARGE_RELATIONS)
        engine->large_relations[engine->large_relation_count++] = relation->id;
}

static int flush_large_relation(void *argument, size_t index)
{
    struct engine *engine = argument;
    tide_rel *rel;
    int result = open_if_present(engine->setup.pool, engine->large_relations[index],
                                 (struct listed_files){0}, &rel);
    if (rel)
        result = tide_rel_flush(rel);
    tide_rel_close(rel);
    return result;
}

/* File systems let one thread at a time write to a file, so each thread takes whole relations. */
int tp_engine_write_out(struct engine *engine)
{
    tp_crew_start(&engine->crew, engine->setup.threads, engine->large_relation_count,
                  flush_large_relation, engine);
    return tp_crew_finish(&engine->crew) ?: tide_pool_checkpoint(engine->setup.pool);
}

/* ---- Databases ---- */

static int drop_database(struct engine *engine, uint32_t tablespace, uint32_t database)
{
    tp_absent_excuse_database(&engine->absent, tablespace, database);
    return tide_database_drop(engine->setup.pool, tablespace, database);
}

static int create_database(const struct engine_setup *setup, uint32_t tablespace, uint32_t database)
{
    static const char version[] = "18\n";
    char folder[PATH_MAX], path[PATH_MAX];
    tp_database_path(folder, setup->dir, tablespace, database);
    return tp_directory_make(setup->io, folder, !setup->no_sync)
               ?: tp_path(path, "%s/PG_VERSION", folder)
               ?: tp_file_replace(setup->io, path, version, sizeof version - 1, !setup->no_sync);
}

/* The template's files may be newer than the record, or gone. Later records mend that. */
static int copy_database(struct engine *engine, uint32_t tablespace, uint32_t database,
                         uint32_t from_tablespace, uint32_t from_database)
{
    const struct engine_setup *setup = &engine->setup;
    char from[PATH_MAX], to[PATH_MAX];
    struct tree_copy copy = {
        .io = setup->io,
        .from = tp_database_path(from, setup->dir, from_tablespace, from_database),
        .to = tp_database_path(to, setup->dir, tablespace, database),
        .threads = setup->threads,
        .should_sync = !setup->no_sync,
    };
    if (strcmp(from, to) == 0)
        return tide_fail(-EBADMSG, "it copies a database onto itself");
    return tide_database_drop(setup->pool, tablespace, database)
               ?: tide_pool_checkpoint(setup->pool)
               ?: tp_directory_make(setup->io, from, copy.should_sync) ?: tp_copy_tree(&copy);
}

static int apply_database(struct engine *engine, const tide_wal_record *record)
{
    struct fields fields = fields_of(record);
    uint32_t database = TAKE(&fields, uint32_t);
    uint32_t tablespace_or_count = TAKE(&fields, uint32_t);
    uint64_t more_ids = record->info == DATABASE_DROP   ? tablespace_or_count
                        : record->info == DATABASE_COPY ? 2
                                                        : 0;
    if (fields.is_overrun || fields_left(&fields) < more_ids * sizeof(uint32_t))
        return tide_fail(-EBADMSG, "its data is cut short");

    if (record->info == DATABASE_CREATE)
        return create_database(&engine->setup, tablespace_or_count, database);
    if (record->info == DATABASE_COPY) {
        uint32_t from_database = TAKE(&fields, uint32_t);
        uint32_t from_tablespace = TAKE(&fields, uint32_t);
        return copy_database(engine, tablespace_or_count, database, from_tablespace, from_database);
    }
    int result = 0;
    while (result == 0 && more_ids-- > 0)
        result = drop_database(engine, TAKE(&fields, uint32_t), database);
    return result;
}

/* ---- Tablespaces ---- */

struct tablespace {
    const struct engine_setup *setup;
    char link[PATH_MAX];   /* Or a folder, for a tablespace inside the directory. */
    char folder[PATH_MAX]; /* This version's, beneath it. */
};

static int make_link(const struct tablespace *tablespace, const char *location)
{
    const tide_io *io = tablespace->setup->io;
    tide_file_info info;
    if (io->stat(io->context, tablespace->link, &info) == 0)
        return 0;
    int result = io->stat(io->context, location, &info);
    if (result == 0) {
        io->unlink(io->context, tablespace->link); /* One that leads nowhere. */
        result = io->make_link ? io->make_link(io->context, location, tablespace->link) : -ENOSYS;
    }
    if (result < 0)
        return tp_fail_errno(result, "cannot link %s to %s", tablespace->link, location);
    return tablespace->setup->no_sync ? 0 : tp_parent_sync(io, tablespace->link);
}

static int remove_if_empty(void *argument, const char *name, bool is_directory)
{
    const struct tablespace *tablespace = argument;
    const tide_io *io = tablespace->setup->io;
    char path[PATH_MAX];
    if (is_directory && tp_path(path, "%s/%s", tablespace->folder, name) == 0)
        io->remove_directory(io->context, path);
    return 0;
}

/* It had no files when it was dropped. Like PostgreSQL, leave it if it has some now. */
static int drop_tablespace(struct tablespace *tablespace)
{
    const tide_io *io = tablespace->setup->io;
    io->list(io->context, tablespace->folder, remove_if_empty, tablespace);
    int result = io->remove_directory(io->context, tablespace->folder);
    if (result < 0 && result != -ENOENT)
        return 0;
    if (io->remove_directory(io->context, tablespace->link) == -ENOTDIR)
        io->unlink(io->context, tablespace->link);
    return tablespace->setup->no_sync ? 0 : tp_parent_sync(io, tablespace->link);
}

static int apply_tablespace(const struct engine_setup *setup, const tide_wal_record *record)
{
    if (!setup->tablespace_folder)
        return tide_fail(-ENOTSUP, "only PostgreSQL's directories have such records");
    struct fields fields = fields_of(record);
    uint32_t id = TAKE(&fields, uint32_t);
    const char *location = (const char *)fields.next;
    if (fields.is_overrun ||
        (record->info == TABLESPACE_CREATE && !memchr(location, 0, fields_left(&fields))))
        return tide_fail(-EBADMSG, "its data is cut short");
    if (record->info == TABLESPACE_CREATE && *location && *location != '/')
        return tide_fail(-EBADMSG, "its location is not an absolute path");

    struct tablespace tablespace = {.setup = setup};
    int result =
        tp_path(tablespace.link, "%s/pg_tblspc/%u", setup->dir, id)
            ?: tp_path(tablespace.folder, "%s/%s", tablespace.link, setup->tablespace_folder);
    if (result < 0 || record->info == TABLESPACE_DROP)
        return result ?: drop_tablespace(&tablespace);
    if (*location && !setup->is_copy)
        result = make_link(&tablespace, location);
    return result ?: tp_directory_make(setup->io, tablespace.folder, !setup->no_sync);
}

int tp_apply_to_folders(struct engine *engine, const tide_wal_record *record)
{
    return record->manager == TIDE_WAL_DATABASE ? apply_database(engine, record)
                                                : apply_tablespace(&engine->setup, record);
}
