/* Cleaning up is the job of a janitor: a forked process that sleeps until our end of a pipe closes.
 * That happens however we end, and the janitor needs none of a signal handler's caution. */
#include "cli/process.h"

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <linux/fs.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_CHILDREN       256
#define STOP_TIMEOUT_MS    3000
#define EXIT_CANNOT_RUN    127
#define LINES_IN_A_MESSAGE 8

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};

/* Shared with the janitor, which reads it only after all writers have closed the pipe. */
static struct chores {
    char scratch[PATH_MAX];
    struct {
        _Atomic pid_t pid; /* 0 if free. Each child leads its own process group. */
        int stop_signal;
    } children[MAX_CHILDREN];
} * chores;

static pid_t janitor;
static _Atomic int lifeline = -1;

const char *scratch_parent_option;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static int remove_entries(const char *path)
{
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void remove_tree(const char *path)
{
    if (remove_entries(path) != 0 && errno != ENOENT)
        die("cannot remove %s: %m", path);
}

void copy_tree(const char *from, const char *to)
{
    RUN("cp", "-aT", "--", from, to);
}

int process_watch(pid_t process)
{
    return (int)syscall(SYS_pidfd_open, process, 0);
}

static void do_chores(void)
{
    for (size_t i = 0; i < MAX_CHILDREN; i++) {
        pid_t child = chores->children[i].pid;
        if (!child)
            continue;
        struct pollfd end = {.fd = process_watch(child), .events = POLLIN};
        if (kill(-child, chores->children[i].stop_signal) == 0)
            poll(&end, 1, STOP_TIMEOUT_MS);
        kill(-child, SIGKILL);
        close(end.fd);
    }
    /* Under a new name, no thread that is still running can add to it. */
    const char *doomed = format_text("%s.old", chores->scratch);
    if (rename(chores->scratch, doomed) == 0)
        for (int attempt = 0; attempt < 3 && remove_entries(doomed) != 0; attempt++)
            continue;
}

static void set_ending_signals(void (*handler)(int))
{
    for (size_t i = 0; i < LENGTH_OF(ending_signals); i++)
        signal(ending_signals[i], handler);
}

static _Noreturn void run_janitor(int pipe_end)
{
    set_ending_signals(SIG_IGN);
    dup2(pipe_end, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    char byte;
    while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
        continue;
    do_chores();
    _exit(EXIT_SUCCESS);
}

/* Safe in a signal handler. In a forked child it finds no janitor to wait for. */
static void wait_for_janitor(void)
{
    silence_failures();
    progress_clear();
    close(atomic_exchange(&lifeline, -1));
    while (waitpid(janitor, NULL, 0) < 0 && errno == EINTR)
        continue;
}

static void end_by_signal(int number)
{
    wait_for_janitor();
    signal(number, SIG_DFL);
    raise(number);
}

static pid_t fork_or_die(void)
{
    fflush(NULL);
    pid_t child = fork();
    if (child < 0)
        die("cannot start a process: %m");
    return child;
}

static void hire_janitor(void)
{
    if (chores)
        return;
    int ends[2];
    chores = mmap(NULL, sizeof *chores, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (chores == MAP_FAILED || pipe2(ends, O_CLOEXEC) != 0)
        die("cannot arrange to clean up: %m");
    signal(SIGCHLD, SIG_DFL); /* If it came to us ignored, no child could be waited for. */
    janitor = fork_or_die();
    if (janitor == 0)
        run_janitor(ends[0]);
    setpgid(janitor, janitor); /* From here, so that it is safe from Ctrl-C before there is work. */
    close(ends[0]);
    lifeline = ends[1];
    atexit(wait_for_janitor);
    struct sigaction action = {.sa_handler = end_by_signal}, old;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < LENGTH_OF(ending_signals); i++)
        if (sigaction(ending_signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(ending_signals[i], &action, NULL);
}

const char *scratch_parent(void)
{
    const char *temporary = getenv("TMPDIR");
    if (scratch_parent_option)
        return scratch_parent_option;
    return temporary && *temporary ? temporary : "/var/tmp";
}

/* Asks ext4 to place each subfolder apart, by its name. Without a journal it steps over each inode
 * freed in the last minutes, so one run's clean-up would slow the next run's creates. */
static void spread_subfolders(const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), flags;
    if (ioctl(folder, FS_IOC_GETFLAGS, &flags) == 0) {
        flags |= FS_TOPDIR_FL;
        ioctl(folder, FS_IOC_SETFLAGS, &flags);
    }
    close(folder);
}

static void make_scratch(void)
{
    char parent[PATH_MAX];
    if (!realpath(scratch_parent(), parent))
        die_usage("cannot keep scratch files in %s: %m", scratch_parent());
    char *path = format_text("%s/tidepool-XXXXXX", parent);
    if (!mkdtemp(path))
        die_usage("cannot keep scratch files in %s: %m", scratch_parent());
    snprintf(chores->scratch, sizeof chores->scratch, "%s", path);
    spread_subfolders(path);
}

const char *scratch_file(const char *format, ...)
{
    hire_janitor();
    if (!chores->scratch[0])
        make_scratch();
    va_list arguments;
    va_start(arguments, format);
    const char *name = vformat_text(format, arguments);
    va_end(arguments);
    return format_text("%s/%s", chores->scratch, name);
}

const char *scratch_unique(const char *prefix)
{
    return scratch_file("%s-%" PRIx64, prefix, now_ns());
}

/* Returns 0 in the child. The child enters itself among the chores while it still holds the pipe,
 * so the janitor cannot miss it. Its own process group keeps Ctrl-C from reaching it first. */
static pid_t fork_child(int stop_signal)
{
    hire_janitor();
    pid_t child = fork_or_die();
    if (child != 0)
        return child;
    setpgid(0, 0);
    set_ending_signals(SIG_DFL);
    for (size_t i = 0; i < MAX_CHILDREN; i++) {
        pid_t none = 0;
        if (atomic_compare_exchange_strong(&chores->children[i].pid, &none, getpid())) {
            chores->children[i].stop_signal = stop_signal ? stop_signal : SIGKILL;
            close(atomic_exchange(&lifeline, -1));
            return 0;
        }
    }
    _exit(EXIT_CANNOT_RUN);
}

pid_t process_fork(int (*body)(void *argument), void *argument)
{
    progress_clear();
    pid_t child = fork_child(SIGKILL);
    if (child != 0)
        return child;
    signal(SIGTTOU, SIG_IGN); /* It may report a failure on our terminal. */
    int status = body(argument);
    fflush(NULL);
    _exit(status);
}

static bool redirect(int file, int target)
{
    if (!file)
        file = open("/dev/null", O_RDWR | O_CLOEXEC);
    return dup2(file, target) == target && fcntl(target, F_SETFD, 0) == 0;
}

static bool become(const struct passwd *user)
{
    return setgroups(0, NULL) == 0 && setgid(user->pw_gid) == 0 && setuid(user->pw_uid) == 0;
}

pid_t process_start(const struct program *program)
{
    pid_t child = fork_child(program->stop_signal);
    if (child != 0)
        return child;
    if (redirect(program->input, STDIN_FILENO) && redirect(program->output, STDOUT_FILENO) &&
        redirect(program->errors, STDERR_FILENO) &&
        (!program->passed_file || redirect(program->passed_file, PASSED_FILE)) &&
        (!program->directory || chdir(program->directory) == 0) &&
        (!program->user || become(program->user)))
        execvpe(program->arguments[0], (char *const *)program->arguments,
                program->environment ? (char *const *)program->environment : environ);
    dprintf(STDERR_FILENO, "cannot run %s%s%s: %m\n", program->arguments[0],
            program->user ? " as " : "", program->user ? program->user->pw_name : "");
    _exit(EXIT_CANNOT_RUN);
}

int process_wait(pid_t child)
{
    /* It is reaped last, so that its number is not reused while the janitor may signal it. */
    siginfo_t end;
    if (TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child, &end, WEXITED | WNOWAIT)) != 0)
        die("cannot wait for process %d: %m", child);
    for (size_t i = 0; i < MAX_CHILDREN; i++)
        if (chores->children[i].pid == child)
            chores->children[i].pid = 0;
    waitpid(child, NULL, 0);
    return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}

int capture_open(void)
{
    int capture = memfd_create("output", MFD_CLOEXEC);
    if (capture < 0)
        die("cannot capture a program's output: %m");
    return capture;
}

char *capture_text(int capture)
{
    char *whole = read_file(format_text("/proc/self/fd/%d", capture), NULL);
    size_t length = strlen(whole);
    char *text = format_text("%.*s", (int)length - (length && whole[length - 1] == '\n'), whole);
    free(whole);
    return text;
}

const char *last_lines(const char *text)
{
    const char *start = text + strlen(text);
    for (int lines = 0; start > text; start--)
        if (start[-1] == '\n' && ++lines == LINES_IN_A_MESSAGE)
            break;
    return start;
}

const char *process_run(struct program program)
{
    program.output = capture_open();
    program.errors = capture_open();
    int status = process_wait(process_start(&program));
    const char *output = capture_text(program.output), *errors = capture_text(program.errors);
    if (status != 0)
        die("%s failed with status %d:\n%s", program.arguments[0], status,
            last_lines(*errors ? errors : output));
    close(program.output);
    close(program.errors);
    return output;
}

const char *own_executable(void)
{
    return "/proc/self/exe";
}
