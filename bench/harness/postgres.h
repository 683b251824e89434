/* Runs PostgreSQL, 13 or later, as a peer or an oracle. Its servers listen only on Unix sockets in
 * the scratch folder, and run as `nobody` if we are root. Any failure dies with PostgreSQL's own
 * message. What these calls return lasts until exit. Tests link this as librunner.la. */
#ifndef TIDEPOOL_BENCH_HARNESS_POSTGRES_H
#define TIDEPOOL_BENCH_HARNESS_POSTGRES_H

#include "cli/process.h"

#define PG_FORMAT_MAJOR 18 /* The version whose files are like ours. */

struct postgres {
    const char *bindir;
    const char *label;   /* The user's; else "postgres" for 18, and "postgres13" and so on. */
    const char *version; /* "18.6" */
    int major;
};

/* Takes "[LABEL=]BINDIR". A folder without PostgreSQL is a usage error. */
const struct postgres *pg_find(const char *description);

/* --pg-set's NAME=VALUE pairs. They overrule pg_set(). */
extern struct words pg_user_settings;

/* ---- Clusters ---- */

struct pg_cluster {
    const struct postgres *postgres;
    const char *dir;
    const char *log_path; /* Emptied at each start. Lines begin with seconds since 1970. */
    unsigned port;
    struct words settings;
    pid_t server; /* 0 while stopped. */
    size_t log_bytes_seen;
};

/* Runs initdb, with checksums, in `dir`: an absolute path that does not exist yet. The options,
 * such as WORDS("--wal-segsize=1"), may be NULL. Autovacuum and timed checkpoints are off. */
struct pg_cluster *pg_create(const struct postgres *postgres, const char *dir,
                             const char *const *initdb_options);
/* Takes on a data directory that exists, and hands it over. */
struct pg_cluster *pg_adopt(const struct postgres *postgres, const char *dir);
/* Copies a cluster's files and settings. The copy is stopped, even if the original runs. */
struct pg_cluster *pg_copy(const struct pg_cluster *cluster, const char *dir);

/* "name=value", unquoted, from the next start on. The last one for a name wins. */
void pg_set(struct pg_cluster *cluster, const char *format, ...) PRINTF_LIKE(2);

/* Returns once the server accepts connections, so after any crash recovery. */
void pg_start(struct pg_cluster *cluster);
void pg_stop(struct pg_cluster *cluster);  /* Cleanly, with a checkpoint. */
void pg_crash(struct pg_cluster *cluster); /* At once, writing nothing. */

/* Sleeps until the log has these words, past the last ones waited for. */
void pg_wait_for_log(struct pg_cluster *cluster, const char *words);
/* When the first line with these words was logged, in seconds; NAN if there is none. */
double pg_log_time(const struct pg_cluster *cluster, const char *words);

/* How another of our servers, or a program under pg_run(), reaches this one. */
const char *pg_connection_string(const struct pg_cluster *cluster);

/* As process_run(), for a program of BINDIR; its default server and $PGDATA are the cluster's. */
const char *pg_run(const struct pg_cluster *cluster, const char *const *arguments);

/* Gives a file or a tree to the user that PostgreSQL runs as. */
void pg_hand_over(const char *path);
/* Makes an empty scratch file that both we and PostgreSQL can read and write. */
const char *pg_shared_file(const char *name);

/* ---- SQL ---- */

struct pg_session;

/* psql on a running server. It takes whole scripts, with \set and \gexec. */
struct pg_session *pg_connect(struct pg_cluster *cluster);
/* `postgres --single` on a stopped cluster. The statements of one query are one transaction. */
struct pg_session *pg_single(struct pg_cluster *cluster);
/* Ends the session; a single one shuts down cleanly. */
void pg_disconnect(struct pg_session *session);

/* Returns a line for each row, with '|' between columns and no last newline. Pass any text from
 * outside through quote_text(). */
const char *pg_query(struct pg_session *session, const char *format, ...) PRINTF_LIKE(2);
/* For a query that gives one number. */
double pg_number(struct pg_session *session, const char *format, ...) PRINTF_LIKE(2);

/* ---- Extensions ---- */

/* The text of a file that an .am file adds to `embedded_files`, by its path in the source tree. */
const char *embedded_text(const char *path);

/* Compiles one C file against the server's headers with $CC or cc, once, and declares a strict
 * SQL function for each signature, such as "drop_ns(regclass, int) returns float8". `source` is an
 * embedded file, which may include others, or an absolute path. */
void pg_load_extension(struct pg_session *session, const char *source,
                       const char *const *signatures);

#endif
