/* Opening a relation asks the file system about each fork, and most are absent. A name that is not
 * there costs as much to look up as a dozen cost to list, so a batch that creates, truncates or
 * drops many relations of one database lists its folder instead. */
#include "replay/state.h"

#define LEAST_RELATIONS      32
#define ENTRIES_PER_RELATION 16 /* A folder with more is left unfinished, and says nothing. */

struct listing {
    struct batch *batch;
    tide_relid database; /* Its number plays no part. */
    size_t entries_left;
};

static bool is_in_database(const struct batch_relation *relation, tide_relid database)
{
    return relation->id.tablespace == database.tablespace &&
           relation->id.database == database.database;
}

/* The database that has most of the relations, if any has. */
static tide_relid leading_database(const struct batch *batch)
{
    tide_relid leader = {0};
    for (size_t i = 0, lead = 0; i < batch->relation_count; i++) {
        if (lead == 0)
            leader = batch->relations[i].id;
        lead = is_in_database(&batch->relations[i], leader) ? lead + 1 : lead - 1;
    }
    return leader;
}

static int note_file(void *argument, const char *entry, bool is_directory)
{
    (void)is_directory;
    struct listing *listing = argument;
    struct segment_name name = {.rel = listing->database};
    struct batch_relation *relation =
        tp_parse_segment_name(entry, &name) ? tp_batch_relation(listing->batch, name.rel) : NULL;
    if (relation) {
        relation->listed.forks |= (uint8_t)(1U << name.fork);
        relation->listed.is_complete &= name.number == 0;
    }
    return --listing->entries_left == 0;
}

/* Returns how many relations the database has in the batch. */
static size_t set_complete(struct batch *batch, tide_relid database, bool is_complete)
{
    size_t count = 0;
    for (size_t i = 0; i < batch->relation_count; i++) {
        if (is_in_database(&batch->relations[i], database)) {
            batch->relations[i].listed.is_complete = is_complete;
            count++;
        }
    }
    return count;
}

void tp_list_relations(const struct engine *engine, struct batch *batch)
{
    size_t acted_on = 0;
    for (size_t i = 0; i < batch->relation_count; i++)
        acted_on += batch->relations[i].kind != 0;
    if (acted_on < LEAST_RELATIONS)
        return;
    const tide_io *io = engine->setup.io;
    tide_relid database = leading_database(batch);
    struct listing listing = {batch, database,
                              ENTRIES_PER_RELATION * set_complete(batch, database, true)};
    char path[PATH_MAX];
    tp_database_path(path, engine->setup.dir, database.tablespace, database.database);
    /* If the listing fails, the lookups will say why. */
    if (io->list(io->context, path, note_file, &listing) != 0)
        set_complete(batch, database, false);
}
