/* tidepool standby */
#include "cli/command.h"

#include <ctype.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <tidepool/standby.h>
#include <unistd.h>

#define PROGRESS_INTERVAL_MS 500

static const char *wal_dir, *primary_dir, *name;
static bool starts_paused, promotes_at_once;
static uint64_t threads;

static const struct cli_option options[] = {
    {"wal-dir", "WAL", "Follow the segments in WAL: the primary's pg_wal, or a copy of it",
     parse_text, &wal_dir},
    {"from", "PRIMARY",
     "If DIR is absent or empty, make it a base copy of this store (default: the store that WAL "
     "is in); WAL defaults to its log",
     parse_text, &primary_dir},
    {"name", "NAME", "Name a new standby, in its primary's pg_wal/standbys", parse_text, &name},
    {"paused", NULL, "Start with replay paused", parse_flag, &starts_paused},
    {"promote", NULL, "Promote at once; without WAL, with only the log that DIR has", parse_flag,
     &promotes_at_once},
    {"threads", "N", "Replay on N threads (default: all cores)", parse_threads, &threads},
    {0},
};

enum ending {
    ENDING_NONE,
    ENDING_STOP,
    ENDING_PROMOTE,
};

static tide_standby *standby;
static int failure_event;

/* ---- Starting ---- */

static bool is_store(const char *dir)
{
    tide_directory_info info;
    return tide_directory_inspect(dir, NULL, &info) == 0 && info.owner == TIDE_OWNER_STORE;
}

static void make_base_copy(const char *dir, const tide_standby_options *settings)
{
    const char *from = primary_dir;
    if (!from && wal_dir)
        from = is_store(wal_dir) ? wal_dir : format_text("%s/..", wal_dir);
    if (!primary_dir && !(from && is_store(from)))
        die("%s is not a store; to make it a base copy, name the primary with --from", dir);
    progress("copying %s", from);
    must(tide_standby_create(from, dir, settings));
    progress_clear();
}

static void announce_failure(void *context, int code, const char *message)
{
    (void)context, (void)code, (void)message;
    eventfd_write(failure_event, 1);
}

static void open_standby(const char *dir)
{
    tide_pool_options pool = recovery_pool_options();
    tide_store_options store = TIDE_STORE_OPTIONS_INIT;
    tide_standby_options settings = TIDE_STANDBY_OPTIONS_INIT;
    store.pool = &pool;
    store.recovery_threads = (uint32_t)threads;
    settings.store = &store;
    settings.name = name;
    settings.starts_paused = starts_paused;
    settings.on_failure = announce_failure;
    if ((failure_event = eventfd(0, EFD_CLOEXEC)) < 0)
        die("cannot make an eventfd: %m");
    if (!is_store(dir))
        make_base_copy(dir, &settings);
    must(tide_standby_open(dir, wal_dir ?: primary_dir, &settings, &standby));
}

/* ---- Orders ---- */

/* As must(), but a standby that has failed is closed first. */
static void must_or_close(int error)
{
    if (!error)
        return;
    const char *message = format_text("%s", tide_last_error());
    (void)tide_standby_close(standby);
    die("%s", message);
}

static tide_standby_status get_status(void)
{
    tide_standby_status status;
    must_or_close(tide_standby_get_status(standby, &status));
    return status;
}

/* The text lasts until the next call. */
static const char *describe(void)
{
    static char line[256];
    tide_standby_status status = get_status();
    snprintf(line, sizeof line,
             "%s timeline=%u received=" TIDE_LSN_FORMAT " replayed=" TIDE_LSN_FORMAT
             " lag_bytes=%" PRIu64 " lag_ms=%" PRIu64 " name=%s",
             status.is_paused ? "paused" : "following", status.timeline,
             TIDE_LSN_ARGS(status.received_lsn), TIDE_LSN_ARGS(status.replayed_lsn),
             status.lag_bytes, status.lag_ms, status.name);
    return line;
}

static enum ending obey(const char *order)
{
    progress_clear();
    if (strcmp(order, "promote") == 0)
        return ENDING_PROMOTE;
    if (strcmp(order, "stop") == 0)
        return ENDING_STOP;
    if (strcmp(order, "pause") == 0) {
        tide_standby_pause(standby);
    } else if (strcmp(order, "resume") == 0) {
        tide_standby_resume(standby);
    } else if (strcmp(order, "wait") == 0 && !get_status().is_paused) {
        must_or_close(tide_standby_wait(standby, TIDE_LSN_ALL, TIDE_WAIT_FOREVER));
    } else if (strcmp(order, "wait") == 0 || strcmp(order, "status") == 0) {
        must_or_close(tide_standby_receive(standby));
    } else {
        fprintf(stderr, "tidepool: \"%s\" is not status, wait, pause, resume, promote or stop\n",
                order);
        return ENDING_NONE;
    }
    puts(describe());
    fflush(stdout);
    return ENDING_NONE;
}

static enum ending obey_signal(int signals)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) != sizeof info)
        die("cannot read a signal: %m");
    if (info.ssi_signo == SIGUSR2)
        return obey(get_status().is_paused ? "resume" : "pause");
    return info.ssi_signo == SIGUSR1 ? ENDING_PROMOTE : ENDING_STOP;
}

/* Takes one character. A word is an order, and the end of the input is none. */
static enum ending obey_input(struct pollfd *input)
{
    static char word[32];
    static size_t length;
    char character;
    if (read(input->fd, &character, 1) != 1) {
        input->fd = -1;
        character = '\n';
    }
    if (isgraph((unsigned char)character)) {
        if (length < sizeof word - 1)
            word[length++] = (char)tolower((unsigned char)character);
        return ENDING_NONE;
    }
    word[length] = '\0';
    length = 0;
    return *word ? obey(word) : ENDING_NONE;
}

static enum ending take_orders(const sigset_t *taken_signals)
{
    int signals = signalfd(-1, taken_signals, SFD_CLOEXEC);
    if (signals < 0)
        die("cannot take signals: %m");
    struct pollfd sources[] = {
        {failure_event, POLLIN, 0}, {signals, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    bool shows_progress = isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp();
    enum ending ending = obey("status");
    while (!ending) {
        int count = poll(sources, LENGTH_OF(sources), shows_progress ? PROGRESS_INTERVAL_MS : -1);
        if (count <= 0 || sources[0].revents)
            progress("%s", describe()); /* It dies if the standby has failed. */
        else
            ending = sources[1].revents ? obey_signal(signals) : obey_input(&sources[2]);
    }
    progress_clear();
    return ending;
}

/* ---- Ending ---- */

static void promote(void)
{
    tide_store *store;
    tide_store_stats stats;
    uint64_t start_ns = now_ns();
    must_or_close(tide_standby_promote(standby, &store));
    uint64_t spent_ns = now_ns() - start_ns;
    tide_store_get_stats(store, &stats);
    must(tide_store_close(store));
    printf("promoted timeline=%u end=" TIDE_LSN_FORMAT " promote_ms=%.1f\n", stats.timeline,
           TIDE_LSN_ARGS(stats.end_lsn), (double)spent_ns / 1e6);
}

static int run_standby(const char *const *operands)
{
    if (!wal_dir && !primary_dir && !promotes_at_once)
        die_usage("give --wal-dir WAL, or --from PRIMARY");

    /* An early order waits its turn, but Ctrl-C still ends a long copy or recovery. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGTTIN, SIG_IGN); /* In the background, the terminal's input just ends. */
    open_standby(operands[0]);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    if (promotes_at_once || take_orders(&signals) == ENDING_PROMOTE)
        promote();
    else
        must(tide_standby_close(standby));
    return 0;
}

COMMAND(standby, .operands = "DIR", .min_operands = 1, .max_operands = 1,
        .summary = "Follow a primary's log until promoted",
        .details = "It takes orders on standard input, and answers each with a line of status: "
                   "status, wait (until it has caught up), pause, resume, promote and stop. "
                   "SIGUSR1 promotes, SIGUSR2 pauses or resumes, and SIGINT or SIGTERM stops. "
                   "After a promotion it exits, and DIR is a store that takes writes.",
        .options = {options, pool_options}, .run = run_standby)
