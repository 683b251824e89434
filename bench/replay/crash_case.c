#include "bench/replay/crash_case.h"

#include <math.h>

#define TPCB_SCALE_STEP             100 /* Of our scale, for each of pgbench's. */
#define TPCB_TRANSACTIONS_PER_SCALE 200

/* The length of the script up to the end of its last "checkpoint;" line; 0 if it has none. */
static size_t setup_length(const char *script)
{
    static const char word[] = "checkpoint;";
    size_t length = 0;
    for (const char *line = script; *line; line += *line == '\n') {
        const char *text = line + strspn(line, " \t");
        line += strcspn(line, "\n");
        if (strncasecmp(text, word, strlen(word)) == 0 &&
            text + strlen(word) + strspn(text + strlen(word), " \t\r") == line)
            length = (size_t)(line - script);
    }
    return length;
}

/* Runs script[start, end) from a file, so that an unclosed quote cannot swallow what we send
 * next. Blank lines stand for the earlier ones, to keep the line numbers in psql's errors. */
static void run_part(struct pg_session *session, const char *script, size_t start, size_t end)
{
    char *text = allocate(end + 1, 1);
    size_t length = 0;
    for (size_t i = 0; i < end; i++) {
        if (i >= start || script[i] == '\n')
            text[length++] = script[i];
    }
    const char *path = pg_shared_file("workload.sql");
    write_file(path, text, length);
    free(text);

    /* Within psql's quotes, \xNN stands for any byte. */
    const char *escaped = "";
    for (; *path; path++)
        escaped = format_text("%s\\x%02x", escaped, (unsigned char)*path);
    pg_query(session, "\\o /dev/null\n\\i '%s'\n\\o", escaped);
}

static void run_pgbench(const struct crash_recipe *recipe, struct pg_cluster *cluster,
                        bool is_setup)
{
    uint64_t transactions = howmany(recipe->scale * TPCB_TRANSACTIONS_PER_SCALE, recipe->clients);
    if (is_setup)
        pg_run(cluster,
               WORDS("pgbench", "--initialize", "--quiet",
                     format_text("--scale=%" PRIu64, howmany(recipe->scale, TPCB_SCALE_STEP))));
    else
        pg_run(cluster, WORDS("pgbench", "--no-vacuum", "--protocol=prepared", "--random-seed=1",
                              format_text("--client=%" PRIu64, recipe->clients),
                              format_text("--transactions=%" PRIu64, transactions)));
}

static void move(const char *from, const char *to)
{
    if (rename(from, to) != 0)
        die("cannot move %s to %s: %m", from, to);
}

/* Keeps the crashed cluster's log, and takes all else from the snapshot. */
static void go_back_to(const char *snapshot, const char *dir)
{
    move(format_text("%s/pg_wal", dir), format_text("%s/pg_wal", snapshot));
    remove_tree(dir);
    move(snapshot, dir);
}

struct pg_cluster *make_crash_case(const struct crash_recipe *recipe, const char *dir)
{
    struct pg_cluster *cluster = pg_create(recipe->postgres, dir, recipe->initdb_options);
    /* Some commands checkpoint, and a stale case still needs the log from before them. */
    words_add_all(&cluster->settings,
                  WORDS("fsync=off", "synchronous_commit=off", "wal_keep_size=1000GB"));
    pg_set(cluster, "max_connections=%" PRIu64, 100 + recipe->clients);
    words_add_all(&cluster->settings, recipe->settings);
    pg_start(cluster);
    progress("running the workload");
    struct pg_session *session = pg_connect(cluster);
    bool is_stale = recipe->is_stale && strcmp(pg_query(session, "show wal_level"), "minimal") != 0;
    pg_query(session, "\\set scale %" PRIu64, recipe->scale);

    size_t split = recipe->script ? setup_length(recipe->script) : 0;
    if (recipe->script)
        run_part(session, recipe->script, 0, split);
    else
        run_pgbench(recipe, cluster, true);
    if (!split)
        pg_query(session, "checkpoint");
    const char *snapshot = format_text("%s-snapshot", dir);
    if (is_stale) {
        copy_tree(dir, snapshot);
        remove_tree(format_text("%s/pg_wal", snapshot));
        remove_tree(format_text("%s/postmaster.pid", snapshot));
    }
    if (recipe->script)
        run_part(session, recipe->script, split, strlen(recipe->script));
    else
        run_pgbench(recipe, cluster, false);

    if (pg_number(session, "select count(*) from pg_tablespace "
                           "where pg_tablespace_location(oid) like '/%%'") > 0)
        die("the workload leaves a tablespace outside its cluster, which copies would share; use "
            "allow_in_place_tablespaces=on and LOCATION ''");
    pg_query(session, "select pg_switch_wal()"); /* Flushes the log. */
    pg_disconnect(session);
    pg_crash(cluster);
    if (is_stale)
        go_back_to(snapshot, dir);
    return cluster;
}

double recover_with_postgres(struct pg_cluster *cluster, bool syncs)
{
    /* Filling a new segment with zeros is no part of replay. */
    pg_set(cluster, "wal_init_zero=off");
    pg_set(cluster, "fsync=%s", syncs ? "on" : "off");
    pg_start(cluster);
    pg_stop(cluster);
    if (isnan(pg_log_time(cluster, "redo starts")))
        die("PostgreSQL %s found nothing to recover", cluster->postgres->version);
    /* It syncs all that the crash left before redo starts, and replay does that too. */
    const char *first_words = syncs ? "database system was interrupted" : "redo starts";
    return (pg_log_time(cluster, "ready to accept") - pg_log_time(cluster, first_words)) * 1000;
}
