#include "storage/layout.h"

#include "base/error.h"
#include "base/macros.h"
#include "storage/file.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* PostgreSQL 18's folder in a tablespace: its major and catalog versions. */
#define VERSION_FOLDER "PG_18_202506291"

static const char *const fork_suffixes[TIDE_FORK_COUNT] = {"", "_fsm", "_vm", "_init"};

char *tp_database_path(char out[PATH_MAX], const char *root, uint32_t tablespace, uint32_t database)
{
    char *end = root ? stpcpy(stpcpy(out, root), "/") : out;
    if (tablespace == TIDE_GLOBAL_TABLESPACE)
        sprintf(end, "global");
    else if (tablespace == TIDE_DEFAULT_TABLESPACE)
        sprintf(end, "base/%u", database);
    else
        sprintf(end, "pg_tblspc/%u/" VERSION_FOLDER "/%u", tablespace, database);
    return out;
}

char *tp_segment_path(char out[PATH_MAX], const char *root, const struct segment_name *name)
{
    char *end = strchr(tp_database_path(out, root, name->rel.tablespace, name->rel.database), '\0');
    end += sprintf(end, "/%u%s", name->rel.number, fork_suffixes[name->fork]);
    if (name->number)
        sprintf(end, ".%u", name->number);
    return out;
}

int tp_relid_check(tide_relid id)
{
    if (id.tablespace != TIDE_GLOBAL_TABLESPACE || id.database == 0)
        return 0;
    return tide_fail(-EINVAL, "the global tablespace (%u) takes database 0, not %u", id.tablespace,
                     id.database);
}

int tp_relid_compare(const tide_relid *left, const tide_relid *right)
{
    if (left->tablespace != right->tablespace)
        return COMPARE(left->tablespace, right->tablespace);
    if (left->database != right->database)
        return COMPARE(left->database, right->database);
    return COMPARE(left->number, right->number);
}

/* Reads a number spelled as we would write it, and returns the rest of the text, or NULL. */
static const char *parse_number(const char *text, uint32_t *out)
{
    if (!isdigit((unsigned char)text[0]) || (text[0] == '0' && isdigit((unsigned char)text[1])))
        return NULL;
    char *rest;
    unsigned long long number = strtoull(text, &rest, 10);
    *out = (uint32_t)number;
    return number <= UINT32_MAX ? rest : NULL;
}

static bool is_number(const char *text, uint32_t *out)
{
    const char *rest = parse_number(text, out);
    return rest && !*rest;
}

bool tp_parse_segment_name(const char *text, struct segment_name *name)
{
    const char *suffix = parse_number(text, &name->rel.number);
    for (tide_fork fork = 0; suffix && fork < TIDE_FORK_COUNT; fork++) {
        size_t length = strlen(fork_suffixes[fork]);
        if (strncmp(suffix, fork_suffixes[fork], length) != 0)
            continue;
        const char *rest = suffix + length;
        name->fork = fork;
        name->number = 0;
        if (!*rest || (*rest == '.' && is_number(rest + 1, &name->number) && name->number))
            return true;
    }
    return false;
}

enum level {
    IN_ROOT,
    IN_TABLESPACES,
    IN_TABLESPACE,
    IN_DATABASES,
    IN_DATABASE,
};

struct walk {
    const tide_io *io;
    layout_visitor *visit;
    void *argument;
    const char *path;
    enum level level;
    struct segment_name name; /* As far as the path so far tells. */
    bool has_stopped;         /* By an entry, not by the listing itself. */
};

/* Says whether an entry leads to relations, and if so moves the walk down into it. */
static bool descend(struct walk *walk, const char *entry)
{
    tide_relid *rel = &walk->name.rel;
    enum level level = walk->level++;
    if (level == IN_TABLESPACES)
        return is_number(entry, &rel->tablespace) && rel->tablespace != TIDE_DEFAULT_TABLESPACE &&
               rel->tablespace != TIDE_GLOBAL_TABLESPACE;
    if (level == IN_TABLESPACE)
        return strcmp(entry, VERSION_FOLDER) == 0;
    if (level == IN_DATABASES)
        return is_number(entry, &rel->database);
    if (strcmp(entry, "base") == 0) {
        rel->tablespace = TIDE_DEFAULT_TABLESPACE;
        walk->level = IN_DATABASES;
    } else if (strcmp(entry, "global") == 0) {
        rel->tablespace = TIDE_GLOBAL_TABLESPACE;
        walk->level = IN_DATABASE;
    }
    return walk->level != IN_TABLESPACES || strcmp(entry, "pg_tblspc") == 0;
}

static int walk_directory(struct walk *walk);

static int walk_entry(void *argument, const char *entry, bool is_directory)
{
    struct walk *parent = argument;
    struct walk walk = *parent;
    bool is_file = parent->level == IN_DATABASE;
    if (is_file ? is_directory || !tp_parse_segment_name(entry, &walk.name)
                : !descend(&walk, entry))
        return 0;
    char path[PATH_MAX];
    walk.path = path;
    int result = tp_path(path, "%s/%s", parent->path, entry);
    if (!result)
        result = is_file ? walk.visit(walk.argument, path, &walk.name) : walk_directory(&walk);
    parent->has_stopped = result != 0;
    return result;
}

static int walk_directory(struct walk *walk)
{
    int result = walk->io->list(walk->io->context, walk->path, walk_entry, walk);
    if (walk->has_stopped)
        return result;
    /* A database may be dropped meanwhile, but a tablespace that is missing is lost data. */
    if (result == -ENOENT && walk->level == IN_DATABASE)
        return 0;
    if (result)
        return tp_fail_errno(result, "cannot list %s", walk->path);
    return walk->visit(walk->argument, walk->path, NULL);
}

int tp_layout_walk(const tide_io *io, const char *root, layout_visitor *visit, void *argument)
{
    return walk_directory(
        &(struct walk){.io = io, .visit = visit, .argument = argument, .path = root});
}
