/* A run's settings, and the `bench` command. */
#include "bench/harness/results.h"

#include <ctype.h>
#include <libgen.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct bench_settings bench = {.seed = 1};

static uint64_t runs;
static struct words case_filters;
static bool wants_json, wants_csv;
static const char *plot_path;
static json_object *run_description;

static const char *parse_peer(const char *text, void *target)
{
    (void)target;
    if (bench.peer_count == LENGTH_OF(bench.peers))
        return "there are too many servers to compare";
    const struct postgres *peer = pg_find(text);
    if (strcmp(peer->label, OUR_SUBJECT) == 0 || strcmp(peer->label, "scan") == 0)
        return "that label names one of Tidepool's own columns";
    for (size_t i = 0; i < bench.peer_count; i++)
        if (strcmp(bench.peers[i]->label, peer->label) == 0)
            return format_text("two servers are called %s; label them, as in patched=BINDIR",
                               peer->label);
    bench.peers[bench.peer_count++] = peer;
    return NULL;
}

static const char *trim(const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    return format_text("%.*s", (int)(end - start), start);
}

/* Also takes a line as postgresql.conf has it: name = 'value'. */
static const char *parse_setting(const char *text, void *target)
{
    const char *equals = strchr(text, '=');
    if (!equals || !*trim(text, equals))
        return "expected NAME=VALUE";
    const char *value = trim(equals + 1, equals + strlen(equals));
    size_t length = strlen(value);
    if (length >= 2 && value[0] == '\'' && value[length - 1] == '\'')
        value = format_text("%.*s", (int)length - 2, value + 1);
    words_add(target, format_text("%s=%s", trim(text, equals), value));
    return NULL;
}

static const char *parse_plot_path(const char *text, void *target)
{
    const char *extension = strrchr(text, '.');
    if (!extension || strcasecmp(extension, ".svg") != 0)
        return "plots are SVG, so the name must end in .svg";
    struct stat info;
    bool exists = stat(text, &info) == 0;
    if (exists && S_ISDIR(info.st_mode))
        return "it is a folder";
    if (access(exists ? text : dirname(format_text("%s", text)), W_OK) != 0)
        return strerror(errno);
    return parse_text(text, target);
}

const struct cli_option bench_options[] = {
    {"postgres", "[LABEL=]BINDIR", "Also run this PostgreSQL; repeat to compare builds", parse_peer,
     NULL},
    {"pg-set", "NAME=VALUE", "Give PostgreSQL this setting; may be repeated", parse_setting,
     &pg_user_settings},
    {"dir", "DIR", "Keep scratch files on this disk (default: $TMPDIR, or /var/tmp)", parse_text,
     &scratch_parent_option},
    {"seed", "N", "Seed the random choices (default: 1)", parse_number, &bench.seed},
    {"runs", "N", "Take the median of N runs", parse_count, &runs},
    {"case", "TEXT", "Run only the cases whose names contain TEXT; may be repeated", parse_words,
     &case_filters},
    {"quick", NULL, "Do little work, for a first look", parse_flag, &bench.is_quick},
    {"json", NULL, "Print JSON", parse_flag, &wants_json},
    {"csv", NULL, "Print CSV", parse_flag, &wants_csv},
    {"plot", "FILE.svg", "Also draw the results, with gnuplot", parse_plot_path, &plot_path},
    {0},
};

const struct postgres *bench_first_peer(int major)
{
    for (size_t i = 0; i < bench.peer_count; i++)
        if (bench.peers[i]->major == major)
            return bench.peers[i];
    return NULL;
}

unsigned bench_runs(unsigned default_runs)
{
    if (runs)
        return (unsigned)runs;
    return bench.is_quick ? 1 : default_runs;
}

bool bench_wants(const char *case_name)
{
    for (size_t i = 0; i < case_filters.count; i++)
        if (strcasestr(case_name, case_filters.items[i]))
            return true;
    return case_filters.count == 0;
}

const char *bench_shortage(uint64_t memory_bytes, uint64_t disk_bytes)
{
    /* A tenth is left for the kernel's page tables and for everything else that runs. */
    uint64_t memory_free = tide_memory_available() / 10 * 9;
    if (memory_bytes > memory_free)
        return format_text("needs %s of memory, and %s can be spared", format_size(memory_bytes),
                           format_size(memory_free));
    struct statvfs disk;
    if (statvfs(scratch_parent(), &disk) != 0)
        die("cannot measure the free space in %s: %m", scratch_parent());
    uint64_t disk_free = disk.f_bavail * disk.f_frsize / 10 * 9;
    if (disk_bytes > disk_free)
        return format_text("needs %s of disk, and %s can be spared", format_size(disk_bytes),
                           format_size(disk_free));
    return NULL;
}

static json_object *describe_settings(void)
{
    json_object *settings = json_object_new_object();
    json_object *peers = json_object_new_object(), *peer_settings = json_object_new_array();
    for (size_t i = 0; i < bench.peer_count; i++)
        add_text(peers, bench.peers[i]->label, bench.peers[i]->version);
    for (size_t i = 0; i < pg_user_settings.count; i++)
        json_object_array_add(peer_settings, json_object_new_string(pg_user_settings.items[i]));

    add_text(settings, "command", command_line());
    add_text(settings, "version", tide_version());
    add_text(settings, "isa", tide_isa_name(tide_isa_get()));
    add_flag(settings, "sync", !pool_settings.no_sync);
    add_count(settings, "drop_divisor", pool_settings.drop_divisor);
    add_count(settings, "seed", bench.seed);
    add_flag(settings, "quick", bench.is_quick);
    json_object_object_add(settings, "postgres", peers);
    json_object_object_add(settings, "pg_set", peer_settings);
    return settings;
}

void bench_begin(void)
{
    if (wants_json && wants_csv)
        die_usage("choose one of --json and --csv");
    if (pg_user_settings.count && !bench.peer_count)
        die_usage("--pg-set needs --postgres");
    struct program gnuplot = {.arguments = WORDS("gnuplot", "--version")};
    if (plot_path && process_wait(process_start(&gnuplot)) != 0)
        die_usage("--plot needs gnuplot, which could not be run");

    current_suite = command_name();
    run_description = json_object_new_object();
    json_object_object_add(run_description, "machine", describe_machine());
    json_object_object_add(run_description, "settings", describe_settings());
}

json_object *bench_json(void)
{
    return wants_json ? run_description : NULL;
}

bool bench_start_text(void)
{
    static bool has_started;
    progress_clear();
    if (wants_json || wants_csv)
        return false;
    if (!has_started)
        print_text_header(run_description);
    has_started = true;
    return true;
}

void bench_flush(void)
{
    static struct table **unprinted = &all_tables;
    progress_clear();
    for (; *unprinted; unprinted = &(*unprinted)->next)
        if ((*unprinted)->cells && !(*unprinted)->is_omitted_from_text && bench_start_text())
            print_text_table(*unprinted);
    fflush(stdout);
}

void bench_end(void)
{
    const struct table *table = all_tables;
    while (table && !table->cells)
        table = table->next;
    if (!table && case_filters.count)
        die_usage("no case has a name that contains \"%s\"", case_filters.items[0]);
    bench_flush();
    if (wants_json)
        print_json(run_description);
    if (wants_csv)
        print_csv();
    if (plot_path)
        write_plot(plot_path);
}

static int run_bench(const char *const *names)
{
    struct words all = {0};
    for (const struct command *suite = command_list(); suite; suite = suite->next)
        if (command_has_parent(suite, "bench"))
            words_add(&all, suite->name);

    int status = EXIT_SUCCESS;
    bench_begin();
    for (const char *const *name = *names ? names : all.items; name && *name; name++) {
        current_suite = *name;
        progress("%s", *name);
        status |= command_find("bench", *name)->run(WORDS(NULL));
        bench_flush();
    }
    bench_end();
    return status;
}

COMMAND(bench, .operands = "[SUITE...]", .max_operands = SIZE_MAX,
        .summary = "Time parts of Tidepool, beside PostgreSQL if you name one",
        .details = "\nWith no suite named, all of them run.",
        .options = {bench_options, pool_options}, .run = run_bench)
