/* Scratch files and child processes. However the command ends, even by SIGKILL, its children are
 * stopped and its scratch folder is removed. Call these from one thread. */
#ifndef TIDEPOOL_CLI_PROCESS_H
#define TIDEPOOL_CLI_PROCESS_H

#include "cli/support.h"

#include <pwd.h>
#include <sys/types.h>

/* Where the scratch folder is made: --dir, else $TMPDIR, else /var/tmp. */
extern const char *scratch_parent_option;
const char *scratch_parent(void);

/* An absolute path in the scratch folder, which the first call makes. It lasts until exit. */
const char *scratch_file(const char *format, ...) PRINTF_LIKE(1);

/* Likewise, with a name that no run has used. Files that a benchmark makes and removes by the
 * thousand belong in a new folder each time: see spread_subfolders(). */
const char *scratch_unique(const char *prefix);

/* Removes a file or a folder, if it exists, following no link. */
void remove_tree(const char *path);
/* Copies one, with its owners and holes. `to` must not exist. */
void copy_tree(const char *from, const char *to);

#define PASSED_FILE 3

struct program {
    const char *const *arguments;   /* The first is looked up in $PATH. No shell is involved. */
    const char *const *environment; /* NULL: ours. */
    const char *directory;          /* NULL: ours. */
    const struct passwd *user;      /* NULL: ours. */
    int input, output, errors;      /* Descriptors; 0 means /dev/null. */
    int passed_file;                /* If not 0, it becomes the program's PASSED_FILE. */
    int stop_signal;                /* For clean-up; 0 means SIGKILL. */
};

pid_t process_start(const struct program *program);
/* Runs a function in a child, which exits with its result. */
pid_t process_fork(int (*body)(void *argument), void *argument);
/* Returns the exit status, or 128 plus the signal. */
int process_wait(pid_t child);
/* A descriptor that becomes readable when the process has ended, or -1 if it is gone. */
int process_watch(pid_t process);

/* Runs a program to its end, and returns its standard output without the last newline, which lasts
 * until exit. If it fails, dies with the end of its standard error. */
const char *process_run(struct program program);
#define RUN(...) process_run((struct program){.arguments = WORDS(__VA_ARGS__)})

/* A file in memory, to take a program's output; and its text, which lasts until exit. */
int capture_open(void);
char *capture_text(int capture);
/* The last few lines of a text, for a message. */
const char *last_lines(const char *text);

/* The command's own executable, to run another of its commands. */
const char *own_executable(void);

#endif
