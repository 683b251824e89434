/* Option values as people type them, and the options that commands share. */
#include "cli/command.h"

#include <ctype.h>
#include <dirent.h>
#include <sys/stat.h>
#include <tidepool/replay.h>
#include <unistd.h>

#define DIGITS         "0123456789"
#define MIN_POOL_BYTES (128 * KIB)

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

const char *parse_flag(const char *text, void *target)
{
    (void)text;
    *(bool *)target = true;
    return NULL;
}

const char *parse_text(const char *text, void *target)
{
    *(const char **)target = text;
    return *text ? NULL : "it is empty";
}

const char *parse_new_folder(const char *text, void *target)
{
    DIR *folder = opendir(text);
    if (!folder)
        return errno == ENOENT ? parse_text(text, target) : strerror(errno);
    const struct dirent *entry;
    while ((entry = readdir(folder)) &&
           (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")))
        continue;
    const char *problem = entry ? "the folder is not empty" : parse_text(text, target);
    closedir(folder);
    return problem;
}

const char *parse_words(const char *text, void *target)
{
    words_add(target, text);
    return *text ? NULL : "it is empty";
}

const char *parse_files(const char *text, void *target)
{
    struct stat info;
    if (stat(text, &info) != 0 || access(text, R_OK) != 0)
        return format_text("cannot read it: %m");
    return S_ISDIR(info.st_mode) ? "it is a folder" : parse_words(text, target);
}

const char *parse_number(const char *text, void *target)
{
    char *end;
    errno = 0;
    *(uint64_t *)target = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*skip_spaces(text)) || *skip_spaces(end))
        return "expected a whole number, in plain digits";
    return errno ? "it is too large" : NULL;
}

const char *parse_count(const char *text, void *target)
{
    const char *problem = parse_number(text, target);
    if (problem)
        return problem;
    uint64_t count = *(uint64_t *)target;
    return count >= 1 && count <= INT32_MAX ? NULL : "it must be from 1 to 2147483647";
}

const char *parse_threads(const char *text, void *target)
{
    if (parse_count(text, target) || *(uint64_t *)target > TIDE_REPLAY_MAX_THREADS)
        return format_text("expected a whole number from 1 to %d", TIDE_REPLAY_MAX_THREADS);
    return NULL;
}

const char *parse_size(const char *text, void *target)
{
    static const char prefixes[] = "kmgt";
    text = skip_spaces(text);
    char *end;
    long double bytes = strtold(text, &end);
    bool is_plain_number = end > text && end == text + strspn(text, DIGITS ".");

    const char *unit = skip_spaces(end);
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix) {
        bytes *= (long double)(KIB << 10 * (prefix - prefixes));
        unit += strncasecmp(unit + 1, "ib", 2) == 0 ? 2 : 1;
    }
    unit += *unit == 'b' || *unit == 'B';
    if (!is_plain_number || *skip_spaces(unit))
        return "expected a size such as 128MB or 8GB";
    if (bytes > (long double)INT64_MAX)
        return "it is too large";
    *(uint64_t *)target = (uint64_t)bytes;
    return NULL;
}

static const char *parse_list(const char *text, struct number_list *list, option_parser *parse_item)
{
    list->count = 0;
    for (char *rest = format_text("%s", text), *item; (item = strsep(&rest, ","));) {
        if (list->count && item[0] == '0' && isdigit((unsigned char)item[1]))
            return "commas separate values here, so write each without them";
        uint64_t value;
        const char *problem = parse_item(item, &value);
        if (problem)
            return problem;
        size_t place = 0;
        while (place < list->count && list->items[place] != value)
            place++;
        if (place == LENGTH_OF(list->items))
            return "it has too many values";
        list->items[place] = value;
        list->count += place == list->count;
    }
    return NULL;
}

const char *parse_counts(const char *text, void *target)
{
    /* Tables print 16,384 for one number, and people type what they saw. */
    size_t digits = strspn(text, DIGITS);
    const char *rest = text + digits + (text[digits] == ',');
    if (digits >= 1 && digits <= 3 && strspn(rest, DIGITS) == 3 && !rest[3] && *rest != '0')
        return format_text("that could be one number or two; write %.*s%s, or '%.*s, %s'",
                           (int)digits, text, rest, (int)digits, text, rest);
    return parse_list(text, target, parse_count);
}

const char *parse_sizes(const char *text, void *target)
{
    return parse_list(text, target, parse_size);
}

static const char *parse_pool_size(const char *text, void *target)
{
    const char *problem = parse_size(text, target);
    if (problem)
        return problem;
    uint64_t bytes = *(uint64_t *)target;
    if (!strpbrk(text, "bBkKmMgGtT"))
        return "give each size a unit, as in 128MB";
    if (bytes < MIN_POOL_BYTES || bytes / PAGE_BYTES > TIDE_MAX_FRAMES)
        return format_text("a pool must be from %s to %s", format_size(MIN_POOL_BYTES),
                           format_size((uint64_t)TIDE_MAX_FRAMES * PAGE_BYTES));
    return NULL;
}

static const char *parse_pool_sizes(const char *text, void *target)
{
    return parse_list(text, target, parse_pool_size);
}

static const char *parse_isa(const char *text, void *target)
{
    (void)target;
    for (tide_isa isa = TIDE_ISA_BASELINE; isa <= TIDE_ISA_AVX512; isa++)
        if (strcasecmp(text, tide_isa_name(isa)) == 0)
            return tide_isa_set(isa) == 0 ? NULL : tide_last_error();
    return "expected baseline, avx2 or avx512";
}

const struct cli_option common_options[] = {
    {"isa", "LEVEL", "Run vector code as baseline, avx2 or avx512 (default: the CPU's best)",
     parse_isa, NULL},
    {0},
};

struct pool_settings pool_settings = {.drop_divisor = TIDE_DEFAULT_DROP_DIVISOR};

const struct cli_option pool_options[] = {
    {"pool", "SIZE", "The pool's size, such as 1GB; benchmarks take a list, such as 128MB,1GB",
     parse_pool_sizes, &pool_settings.sizes},
    {"drop-divisor", "N", "Drop by lookup below frames/N blocks, and otherwise scan (default: 32)",
     parse_count, &pool_settings.drop_divisor},
    {"no-sync", NULL, "Never sync files: a power cut may then lose or damage them", parse_flag,
     &pool_settings.no_sync},
    {0},
};

tide_pool_options pool_options_for(uint64_t pool_bytes)
{
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.frames = pool_bytes / PAGE_BYTES;
    options.drop_divisor = (uint32_t)pool_settings.drop_divisor;
    options.no_sync = pool_settings.no_sync;
    return options;
}

tide_pool_options recovery_pool_options(void)
{
    /* Frames take memory only once they are used. */
    return pool_options_for(pool_size_or(MIN(2 * GIB, tide_memory_available() / 4)));
}

uint64_t pool_size_or(uint64_t default_bytes)
{
    if (pool_settings.sizes.count > 1)
        die_usage("--pool takes a single size here");
    return pool_settings.sizes.count ? pool_settings.sizes.items[0] : default_bytes;
}

struct number_list pool_sizes_or(struct number_list default_bytes)
{
    return pool_settings.sizes.count ? pool_settings.sizes : default_bytes;
}
