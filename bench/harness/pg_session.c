/* Talks SQL to psql or to a single-user server, through their standard input and output. */
#include "bench/harness/pg_internal.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define SINGLE_PROMPT "backend> "
#define PSQL_MARKER   "tidepool-end-of-query"

static _Noreturn void die_with_errors(const struct pg_session *session)
{
    die("PostgreSQL %s failed:\n%s", session->cluster->postgres->version,
        last_lines(capture_text(session->errors)));
}

static bool ends_with(const char *text, size_t length, const char *end)
{
    return length >= strlen(end) && memcmp(text + length - strlen(end), end, strlen(end)) == 0;
}

/* Sends a request while it reads the reply, since either may fill the channel. Returns the reply
 * up to its terminator, for free(). */
static char *exchange(struct pg_session *session, const char *request, const char *terminator)
{
    size_t unsent = strlen(request), length = 0, capacity = 4 * KIB;
    char *reply = allocate(capacity, 1);
    while (unsent || !ends_with(reply, length, terminator)) {
        struct pollfd ready = {.fd = session->channel,
                               .events = unsent ? POLLIN | POLLOUT : POLLIN};
        if (TEMP_FAILURE_RETRY(poll(&ready, 1, -1)) < 0)
            die("cannot wait for PostgreSQL: %m");
        if (ready.revents == POLLOUT) {
            ssize_t sent = send(session->channel, request, unsent, MSG_DONTWAIT | MSG_NOSIGNAL);
            request += MAX(sent, 0);
            unsent -= (size_t)MAX(sent, 0);
            continue;
        }
        if (length == capacity)
            reply = reallocate(reply, capacity *= 2, 1);
        ssize_t received = recv(session->channel, reply + length, capacity - length, 0);
        if (received <= 0) {
            process_wait(session->process);
            die_with_errors(session);
        }
        length += (size_t)received;
    }
    reply[length - strlen(terminator)] = '\0';
    return reply;
}

static struct pg_session *open_session(struct pg_cluster *cluster, const char *const *arguments)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        die("cannot make a channel to PostgreSQL: %m");
    struct program program = pg_program(cluster, arguments);
    program.input = program.output = ends[1];
    program.errors = capture_open();
    struct pg_session *session = allocate_forever(sizeof *session);
    *session = (struct pg_session){.cluster = cluster,
                                   .process = process_start(&program),
                                   .channel = ends[0],
                                   .errors = program.errors};
    close(ends[1]);
    return session;
}

struct pg_session *pg_connect(struct pg_cluster *cluster)
{
    struct pg_session *session =
        open_session(cluster, WORDS("psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only",
                                    "--no-password", "--set=ON_ERROR_STOP=1"));
    pg_query(session, "set client_min_messages = warning");
    return session;
}

struct pg_session *pg_single(struct pg_cluster *cluster)
{
    /* With -j, a query ends at a semicolon and an empty line. */
    struct words line = pg_server_arguments(cluster, WORDS("postgres", "--single", "-j"));
    words_add_all(&line, WORDS("-c", "exit_on_error=on", "postgres"));
    struct pg_session *session = open_session(cluster, line.items);
    session->is_single = true;
    free(exchange(session, "", SINGLE_PROMPT));
    return session;
}

void pg_disconnect(struct pg_session *session)
{
    shutdown(session->channel, SHUT_WR);
    if (process_wait(session->process) != 0)
        die_with_errors(session);
    close(session->channel);
    close(session->errors);
}

/* Rewrites a single-user server's rows as psql would print them. It describes the columns first,
 * prints each value that is not NULL as
 *     <tab> 2: name = "value"<tab>(typeid = ...
 * and ends the description and each row with a rule. */
static void simplify_rows(char *reply)
{
    char *out = reply;
    long column = 0;
    for (char *line = reply, *next; *line; line = next) {
        char *type = strstr(line, "\t(typeid = ");
        if (strncmp(line, "\t----\n", 6) == 0) {
            if (column)
                *out++ = '\n';
            column = 0;
            next = line + 6;
            continue;
        }
        if (!type)
            break;
        next = type + strcspn(type, "\n");
        next += *next == '\n';
        char *value = memmem(line, (size_t)(type - line), " = \"", 4);
        if (!value)
            continue;
        long number = strtol(line, NULL, 10);
        for (column = MAX(column, 1); column < number; column++)
            *out++ = '|';
        size_t length = (size_t)(type - 1 - (value + 4));
        out = (char *)memmove(out, value + 4, length) + length;
    }
    *out = '\0';
}

static const char *run_query(struct pg_session *session, char *sql)
{
    char *reply;
    if (session->is_single) {
        for (char *early_end = sql; (early_end = strstr(early_end, ";\n\n"));)
            early_end[1] = ' ';
        reply = exchange(session, format_text("%s\n;\n\n", sql), SINGLE_PROMPT);
        simplify_rows(reply);
    } else {
        reply = exchange(session, format_text("%s\n;\n\\echo " PSQL_MARKER "\n", sql),
                         PSQL_MARKER "\n");
    }
    size_t length = strlen(reply);
    const char *rows = format_text("%.*s", (int)length - ends_with(reply, length, "\n"), reply);
    free(reply);
    return rows;
}

const char *pg_query(struct pg_session *session, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sql = vformat_text(format, arguments);
    va_end(arguments);
    return run_query(session, sql);
}

double pg_number(struct pg_session *session, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sql = vformat_text(format, arguments), *end;
    va_end(arguments);
    const char *rows = run_query(session, sql);
    double number = strtod(rows, &end);
    if (end == rows || *end)
        die("PostgreSQL gave \"%s\", not one number, for: %s", rows, sql);
    return number;
}
