/* Finds the command, reads its options with argp, and runs it. */
#include "cli/command.h"

#include <argp.h>

#define MAX_OPTIONS 256
#define FIRST_KEY   0x100 /* Keys below this would be short options. */

static struct command *commands;
static const struct command *running;
static const char *typed_line = "tidepool";

void command_register(struct command *command)
{
    struct command **place = &commands;
    while (*place && strcmp((*place)->name, command->name) < 0)
        place = &(*place)->next;
    command->next = *place;
    *place = command;
}

const struct command *command_list(void)
{
    return commands;
}

bool command_has_parent(const struct command *command, const char *parent)
{
    return parent && command->parent ? strcmp(parent, command->parent) == 0
                                     : parent == command->parent;
}

const struct command *command_find(const char *parent, const char *name)
{
    const struct command *command = commands;
    while (command && !(command_has_parent(command, parent) && strcmp(command->name, name) == 0))
        command = command->next;
    return command;
}

const char *command_name(void)
{
    return running->name;
}

const char *command_line(void)
{
    return typed_line;
}

static const char *quote_for_shell(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=@_";
    if (*word && !word[strspn(word, plain)])
        return word;
    char *rest = format_text("%s", word);
    const char *quoted = format_text("'%s'", strsep(&rest, "'"));
    while (rest)
        quoted = format_text("%s\\''%s'", quoted, strsep(&rest, "'"));
    return quoted;
}

/* A line for each of the commands, or of one command's suites. */
static const char *describe_commands(const char *parent)
{
    const char *text = "";
    for (const struct command *command = commands; command; command = command->next)
        if (command_has_parent(command, parent))
            text = format_text("%s  %-9s %s\n", text, command->name, command->summary);
    return text;
}

/* A command's options and its suites', and what the user typed. */
struct invocation {
    struct argp_option argp_options[MAX_OPTIONS + 1];
    struct {
        const struct cli_option *option; /* NULL for a heading. */
        const struct command *owner;
    } entries[MAX_OPTIONS];
    int entry_count;
    struct words names, values, operands;
};

static void add_entry(struct invocation *call, const struct command *owner,
                      const struct cli_option *option)
{
    int index = call->entry_count++;
    if (index == MAX_OPTIONS)
        die("%s has too many options", running->name);
    call->entries[index].option = option;
    call->entries[index].owner = owner;
    if (option)
        call->argp_options[index] = (struct argp_option){.name = option->name,
                                                         .key = FIRST_KEY + index,
                                                         .arg = option->argument,
                                                         .doc = option->help};
    else
        call->argp_options[index].doc = format_text("For %s:", owner->name);
}

static void add_options(struct invocation *call, const struct command *owner)
{
    if (owner != running && owner->options[0])
        add_entry(call, owner, NULL);
    for (size_t i = 0; i < LENGTH_OF(owner->options); i++)
        for (const struct cli_option *option = owner->options[i]; option && option->name; option++)
            add_entry(call, owner, option);
}

/* Values are only collected here: which suites take them depends on the operands. */
static error_t collect(int key, char *value, struct argp_state *state)
{
    struct invocation *call = state->input;
    if (key == ARGP_KEY_ARG) {
        words_add(&call->operands, value);
    } else if (key >= FIRST_KEY && key < FIRST_KEY + call->entry_count) {
        words_add(&call->names, call->entries[key - FIRST_KEY].option->name);
        words_add(&call->values, value ? value : "");
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static bool will_run(const struct invocation *call, const struct command *owner)
{
    for (size_t i = 0; i < call->operands.count; i++)
        if (strcmp(call->operands.items[i], owner->name) == 0)
            return true;
    return owner == running || call->operands.count == 0;
}

static void apply_option(const struct invocation *call, const char *name, const char *value)
{
    const char *other_owners = NULL;
    bool is_taken = false;
    for (int i = 0; i < call->entry_count; i++) {
        const struct cli_option *option = call->entries[i].option;
        const struct command *owner = call->entries[i].owner;
        if (!option || strcmp(option->name, name) != 0)
            continue;
        if (!will_run(call, owner)) {
            other_owners =
                other_owners ? format_text("%s or %s", other_owners, owner->name) : owner->name;
            continue;
        }
        const char *problem = option->parse(value, option->target);
        if (problem)
            die_usage("--%s %s: %s", name, quote_for_shell(value), problem);
        is_taken = true;
    }
    if (!is_taken)
        die_usage("--%s is only for %s %s", name, running->name, other_owners);
}

static void check_operands(const struct words *operands, const char *suites)
{
    if (operands->count < running->min_operands)
        die_usage("%s needs %s; see tidepool %s --help", running->name, running->operands,
                  running->name);
    if (operands->count > running->max_operands)
        die_usage("%s did not expect %s; see tidepool %s --help", running->name,
                  quote_for_shell(operands->items[running->max_operands]), running->name);
    for (size_t i = 0; *suites && i < operands->count; i++)
        if (!command_find(running->name, operands->items[i]))
            die_usage("there is no suite %s. The suites are:\n%.*s",
                      quote_for_shell(operands->items[i]), (int)strlen(suites) - 1, suites);
}

static int run_command(int argc, char **argv)
{
    static struct invocation call;
    add_options(&call, running);
    for (const struct cli_option *option = common_options; option->name; option++)
        add_entry(&call, running, option);
    for (const struct command *suite = commands; suite; suite = suite->next)
        if (command_has_parent(suite, running->name))
            add_options(&call, suite);

    const char *suites = describe_commands(running->name);
    struct argp argp = {
        .options = call.argp_options,
        .parser = collect,
        .args_doc = running->operands,
        .doc = format_text("%s.\v%s%s%s", running->summary, *suites ? "Suites:\n" : "", suites,
                           running->details ? running->details : ""),
    };
    argv[0] = format_text("tidepool %s", running->name);
    argp_parse(&argp, argc, argv, 0, NULL, &call);

    check_operands(&call.operands, suites);
    for (size_t i = 0; i < call.names.count; i++)
        apply_option(&call, call.names.items[i], call.values.items[i]);
    return running->run(call.operands.count ? call.operands.items : WORDS(NULL));
}

static error_t choose_command(int key, char *value, struct argp_state *state)
{
    if (key == ARGP_KEY_NO_ARGS)
        argp_state_help(state, stderr, ARGP_HELP_STD_HELP | ARGP_HELP_EXIT_ERR);
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    running = command_find(NULL, value);
    if (!running)
        argp_error(state, "there is no command %s", quote_for_shell(value));
    *(int *)state->input = state->next - 1;
    state->next = state->argc; /* The rest is the command's. */
    return 0;
}

/* Takes `tidepool help [COMMAND]` and a final -h for --help. */
static void expand_help(int argc, char **argv)
{
    static char help_option[] = "--help";
    if (argc > 1 && strcmp(argv[1], "help") == 0) {
        argv[1] = argv[argc > 2 ? 2 : 1];
        argv[argc > 2 ? 2 : 1] = help_option;
    } else if (argc > 1 && strcmp(argv[argc - 1], "-h") == 0) {
        argv[argc - 1] = help_option;
    }
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        typed_line = format_text("%s %s", typed_line, quote_for_shell(argv[i]));
    expand_help(argc, argv);
    argp_program_version = format_text("tidepool %s", tide_version());
    argp_err_exit_status = EXIT_USAGE;

    struct argp argp = {
        .parser = choose_command,
        .args_doc = "COMMAND [ARGUMENT...]",
        .doc = format_text("Benchmarks and tools for the Tidepool buffer pool.\vCommands:\n%s\n"
                           "Each command has its own --help.",
                           describe_commands(NULL)),
    };
    int position = 0;
    argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &position);

    int status = run_command(argc - position, argv + position);
    progress_clear();
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the results: %m");
    return status;
}
