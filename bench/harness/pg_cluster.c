/* Finds PostgreSQL, and makes, starts and stops its clusters. */
#include "bench/harness/pg_internal.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define OLDEST_MAJOR 13

/* Every program gets the sockets' folder as PASSED_FILE. Its real path might be too long for a
 * socket, or hold a comma or a quote. */
#define SOCKET_FOLDER "/proc/self/fd/3"

struct words pg_user_settings;

const struct postgres *pg_find(const char *description)
{
    struct postgres *postgres = allocate_forever(sizeof *postgres);
    size_t label_length = strcspn(description, "=/");
    bool has_label = description[label_length] == '=';
    const char *typed = has_label ? description + label_length + 1 : description;
    /* A shell leaves ~ alone after "LABEL=". */
    if (strncmp(typed, "~/", 2) == 0 && getenv("HOME"))
        typed = format_text("%s%s", getenv("HOME"), typed + 1);

    char bindir[PATH_MAX];
    if (!realpath(typed, bindir) || access(format_text("%s/postgres", bindir), X_OK) != 0)
        die_usage("cannot find the program postgres in %s (%m); name PostgreSQL's bin folder",
                  typed);
    postgres->bindir = format_text("%s", bindir);

    const char *banner = RUN(format_text("%s/postgres", bindir), "--version");
    const char *version = banner + strcspn(banner, "0123456789");
    postgres->version = format_text("%.*s", (int)strcspn(version, " \n"), version);
    postgres->major = (int)strtol(version, NULL, 10);
    if (postgres->major < OLDEST_MAJOR)
        die_usage("%s has \"%s\"; PostgreSQL %d or later is needed", typed, banner, OLDEST_MAJOR);

    if (has_label && label_length)
        postgres->label = format_text("%.*s", (int)label_length, description);
    else if (postgres->major == PG_FORMAT_MAJOR)
        postgres->label = "postgres";
    else
        postgres->label = format_text("postgres%d", postgres->major);
    return postgres;
}

/* NULL unless we are root, as which PostgreSQL will not run. */
static const struct passwd *other_user(void)
{
    static struct passwd user;
    if (geteuid() != 0)
        return NULL;
    if (!user.pw_name) {
        const struct passwd *found = getpwnam("nobody");
        if (!found)
            die("PostgreSQL will not run as root, and there is no user named nobody");
        user = (struct passwd){
            .pw_name = format_text("nobody"), .pw_uid = found->pw_uid, .pw_gid = found->pw_gid};
    }
    return &user;
}

void pg_hand_over(const char *path)
{
    const struct passwd *user = other_user();
    if (user)
        RUN("chown", "-RPh", format_text("+%u:+%u", user->pw_uid, user->pw_gid), "--", path);
}

static void make_own_folder(const char *path)
{
    if (mkdir(path, 0700) != 0)
        die("cannot make %s: %m", path);
    pg_hand_over(path);
}

/* Only PostgreSQL may enter it, since its servers trust whoever connects. */
static const char *socket_folder(void)
{
    const char *path = scratch_file("sockets");
    if (access(path, F_OK) == 0)
        return path;
    if (other_user() && chmod(scratch_file("."), 0711) != 0)
        die("cannot open the scratch folder to PostgreSQL: %m");
    make_own_folder(path);
    return path;
}

const char *pg_shared_file(const char *name)
{
    socket_folder();
    const char *path = scratch_file("shared-%s", name);
    write_file(path, "", 0);
    pg_hand_over(path);
    return path;
}

/* Ours, without what could point a program at another server or translate its messages. */
static const char *const *environment_for(const struct pg_cluster *cluster)
{
    struct words variables = {0};
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "PG", 2) != 0 && strncmp(*variable, "PSQL", 4) != 0 &&
            strncmp(*variable, "LC_", 3) != 0 && strncmp(*variable, "HOME=", 5) != 0)
            words_add(&variables, *variable);
    words_add_all(&variables, WORDS("LC_ALL=C", "PGUSER=postgres", "PGDATABASE=postgres",
                                    format_text("PGHOST=%s", SOCKET_FOLDER),
                                    format_text("PGPORT=%u", cluster->port),
                                    format_text("PGDATA=%s", cluster->dir),
                                    format_text("HOME=%s", socket_folder())));
    return variables.items;
}

struct program pg_program(const struct pg_cluster *cluster, const char *const *arguments)
{
    static int sockets;
    if (!sockets)
        sockets = open(socket_folder(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (sockets < 0)
        die("cannot open the folder for PostgreSQL's sockets: %m");

    struct words line = {0};
    words_add(&line, format_text("%s/%s", cluster->postgres->bindir, arguments[0]));
    words_add_all(&line, arguments + 1);
    return (struct program){
        .arguments = line.items,
        .environment = environment_for(cluster),
        .directory = "/",
        .user = other_user(),
        .passed_file = sockets,
        /* With either, PostgreSQL gives back its shared memory. */
        .stop_signal = strcmp(arguments[0], "postgres") == 0 ? SIGQUIT : SIGTERM,
    };
}

const char *pg_run(const struct pg_cluster *cluster, const char *const *arguments)
{
    return process_run(pg_program(cluster, arguments));
}

static void check_reachable(const char *dir)
{
    struct program test = {.arguments = WORDS("test", "-w", dir), .user = other_user()};
    if (test.user && process_wait(process_start(&test)) != 0)
        die_usage("PostgreSQL runs as nobody here, who cannot reach %s; choose another --dir", dir);
}

struct pg_cluster *pg_adopt(const struct postgres *postgres, const char *dir)
{
    static unsigned next_port = 5432; /* Only part of a socket's name. */
    struct pg_cluster *cluster = allocate_forever(sizeof *cluster);
    cluster->postgres = postgres;
    cluster->dir = format_text("%s", dir);
    cluster->port = next_port++;
    cluster->log_path = pg_shared_file(format_text("%u.log", cluster->port));
    words_add_all(&cluster->settings,
                  WORDS("autovacuum=off", "checkpoint_timeout=1d", "max_wal_size=100GB", "jit=off",
                        "max_logical_replication_workers=0"));
    if (chmod(dir, 0700) != 0)
        die("cannot give %s to PostgreSQL: %m", dir);
    pg_hand_over(dir);
    check_reachable(dir);
    return cluster;
}

static struct pg_cluster *run_initdb(const struct postgres *postgres, const char *dir,
                                     const char *const *initdb_options)
{
    progress("making a PostgreSQL %s cluster", postgres->version);
    make_own_folder(dir);
    struct pg_cluster *cluster = pg_adopt(postgres, dir);
    struct words line = {0};
    words_add_all(&line, WORDS("initdb", "--username=postgres", "--auth=trust", "--data-checksums",
                               "--no-sync", "--no-locale"));
    words_add_all(&line, initdb_options);
    pg_run(cluster, line.items);
    return cluster;
}

/* Copying takes a tenth of the time of initdb, so plain clusters are copies of a first one. */
struct pg_cluster *pg_create(const struct postgres *postgres, const char *dir,
                             const char *const *initdb_options)
{
    if (initdb_options)
        return run_initdb(postgres, dir, initdb_options);
    static struct words bindirs;
    const char *original = scratch_file("initdb-%zu", words_intern(&bindirs, postgres->bindir));
    if (access(original, F_OK) != 0)
        run_initdb(postgres, original, NULL);
    copy_tree(original, dir);
    return pg_adopt(postgres, dir);
}

struct pg_cluster *pg_copy(const struct pg_cluster *cluster, const char *dir)
{
    copy_tree(cluster->dir, dir);
    remove_tree(format_text("%s/postmaster.pid", dir));
    struct pg_cluster *copy = pg_adopt(cluster->postgres, dir);
    copy->settings = (struct words){0};
    words_add_all(&copy->settings, cluster->settings.items);
    return copy;
}

void pg_set(struct pg_cluster *cluster, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    words_add(&cluster->settings, vformat_text(format, arguments));
    va_end(arguments);
}

struct words pg_server_arguments(const struct pg_cluster *cluster, const char *const *first)
{
    struct words settings = {0}, line = {0};
    words_add_all(&settings, cluster->settings.items);
    words_add_all(&settings, pg_user_settings.items);
    /* These come last, because the runner depends on them. */
    words_add_all(&settings,
                  WORDS("listen_addresses=", format_text("port=%u", cluster->port),
                        format_text("unix_socket_directories=%s", SOCKET_FOLDER),
                        format_text("data_directory=%s", cluster->dir), "logging_collector=off",
                        "log_destination=stderr", "log_min_messages=warning", "log_line_prefix=%n ",
                        "lc_messages=C"));
    words_add_all(&line, first);
    for (size_t i = 0; i < settings.count; i++)
        words_add_all(&line, WORDS("-c", settings.items[i]));
    return line;
}

const char *pg_connection_string(const struct pg_cluster *cluster)
{
    return format_text("host=%s port=%u user=postgres", SOCKET_FOLDER, cluster->port);
}

static _Noreturn void die_with_log(const struct pg_cluster *cluster)
{
    int log = open(cluster->log_path, O_RDONLY | O_CLOEXEC);
    die("PostgreSQL %s failed:\n%s", cluster->postgres->version, last_lines(capture_text(log)));
}

static bool log_has_new(struct pg_cluster *cluster, const char *words)
{
    char *log = read_file(cluster->log_path, NULL);
    const char *found = strstr(log + cluster->log_bytes_seen, words);
    if (found)
        cluster->log_bytes_seen = (size_t)(found - log) + strlen(words);
    free(log);
    return found != NULL;
}

void pg_wait_for_log(struct pg_cluster *cluster, const char *words)
{
    /* Kept open: closing one takes the kernel milliseconds, which callers may be timing. */
    static int changes;
    if (!changes)
        changes = inotify_init1(IN_CLOEXEC);
    struct pollfd events[] = {{.fd = changes, .events = POLLIN},
                              {.fd = process_watch(cluster->server), .events = POLLIN}};
    if (changes < 0 || events[1].fd < 0 ||
        inotify_add_watch(changes, cluster->log_path, IN_MODIFY) < 0)
        die("cannot watch PostgreSQL's log: %m");

    while (!log_has_new(cluster, words)) {
        if (events[1].revents)
            die_with_log(cluster);
        char ignored[4096];
        if (TEMP_FAILURE_RETRY(poll(events, LENGTH_OF(events), -1)) < 0 ||
            (events[0].revents && read(changes, ignored, sizeof ignored) < 0))
            die("cannot watch PostgreSQL's log: %m");
    }
    close(events[1].fd);
}

double pg_log_time(const struct pg_cluster *cluster, const char *words)
{
    char *log = read_file(cluster->log_path, NULL);
    const char *line = strstr(log, words);
    while (line && line > log && line[-1] != '\n')
        line--;
    double seconds = line ? strtod(line, NULL) : NAN;
    free(log);
    return seconds;
}

void pg_start(struct pg_cluster *cluster)
{
    struct program server =
        pg_program(cluster, pg_server_arguments(cluster, WORDS("postgres")).items);
    server.errors = open(cluster->log_path, O_WRONLY | O_TRUNC | O_APPEND | O_CLOEXEC);
    if (server.errors < 0)
        die("cannot write %s: %m", cluster->log_path);
    cluster->server = process_start(&server);
    cluster->log_bytes_seen = 0;
    close(server.errors);
    pg_wait_for_log(cluster, "database system is ready to accept");
}

static void end_server(struct pg_cluster *cluster, int signal_number)
{
    if (!cluster->server)
        return;
    kill(cluster->server, signal_number);
    if (process_wait(cluster->server) != 0)
        die_with_log(cluster);
    cluster->server = 0;
}

void pg_stop(struct pg_cluster *cluster)
{
    end_server(cluster, SIGINT);
}

void pg_crash(struct pg_cluster *cluster)
{
    end_server(cluster, SIGQUIT);
}
