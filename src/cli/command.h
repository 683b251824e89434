/* A command registers itself, from its own file, with its own options:
 *
 *     static uint64_t threads;
 *     static const struct cli_option options[] = {
 *         {"threads", "N", "Use N threads (default: all cores)", parse_count, &threads},
 *         {0},
 *     };
 *     COMMAND(verify, .operands = "DIR", .min_operands = 1, .max_operands = 1,
 *             .summary = "Check every page", .options = {options, pool_options}, .run = run_verify)
 */
#ifndef TIDEPOOL_CLI_COMMAND_H
#define TIDEPOOL_CLI_COMMAND_H

#include "cli/support.h"

#include <tidepool/pool.h>

/* Stores an option's value and returns NULL, or returns what is wrong with the text. */
typedef const char *option_parser(const char *text, void *target);

struct cli_option {
    const char *name;     /* NULL ends a table. */
    const char *argument; /* Its name in --help; NULL for a flag. */
    const char *help;
    option_parser *parse;
    void *target;
};

struct number_list {
    uint64_t items[32];
    size_t count;
};

#define NUMBERS(...)                                                                               \
    ((struct number_list){{__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)})

option_parser parse_flag;       /* bool */
option_parser parse_text;       /* const char *, not empty */
option_parser parse_new_folder; /* const char *, a path that is absent or an empty folder */
option_parser parse_words;      /* struct words: each use of the option adds one */
option_parser parse_files;      /* likewise, each a file that can be read */
option_parser parse_number;     /* uint64_t */
option_parser parse_count;      /* uint64_t, from 1 to INT32_MAX */
option_parser parse_threads;    /* uint64_t, from 1 to TIDE_REPLAY_MAX_THREADS */
option_parser parse_size;       /* uint64_t bytes, typed as 8G, 8gb, 8 GiB or 1.5GB; all binary */
option_parser parse_counts;     /* struct number_list, separated by commas; replaces a default */
option_parser parse_sizes;      /* likewise */

struct command {
    const char *name;
    const char *parent;   /* For a suite: the command that takes this name as an operand. */
    const char *operands; /* For --help. */
    size_t min_operands, max_operands;
    const char *summary; /* One line, without a full stop. */
    const char *details; /* Ends --help. May be NULL. */
    const struct cli_option *options[4];
    /* Returns the exit status. The operands end with NULL. */
    int (*run)(const char *const *operands);
    struct command *next;
};

void command_register(struct command *command);

#define COMMAND(identifier, ...)                                                                   \
    static struct command identifier##_command = {.name = #identifier, __VA_ARGS__};               \
    __attribute__((constructor)) static void register_##identifier##_command(void)                 \
    {                                                                                              \
        command_register(&identifier##_command);                                                   \
    }

/* All commands and suites, by name. */
const struct command *command_list(void);
/* `parent` is NULL for a command. Returns NULL if there is none. */
const struct command *command_find(const char *parent, const char *name);
bool command_has_parent(const struct command *command, const char *parent);

/* The running command's name, and its whole command line, quoted for a shell. */
const char *command_name(void);
const char *command_line(void);

/* ---- Shared options ---- */

/* Every command takes --isa. This table adds --pool, --drop-divisor and --no-sync. */
extern const struct cli_option pool_options[];
extern const struct cli_option common_options[];

extern struct pool_settings {
    struct number_list sizes; /* In bytes; empty if --pool was not given. */
    uint64_t drop_divisor;
    bool no_sync;
} pool_settings;

#define PAGE_BYTES 8192U

/* The library's defaults, with this size and those options. */
tide_pool_options pool_options_for(uint64_t pool_bytes);
/* Likewise for `replay` and `standby`, which share a default size. */
tide_pool_options recovery_pool_options(void);
/* --pool, for a command that takes one size: more are a usage error. */
uint64_t pool_size_or(uint64_t default_bytes);
/* --pool, for one that takes several, as in pool_sizes_or(NUMBERS(128 * MIB, GIB)). */
struct number_list pool_sizes_or(struct number_list default_bytes);

#endif
