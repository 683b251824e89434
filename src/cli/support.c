#include "cli/support.h"

#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define PROGRESS_INTERVAL_NS 100000000

static atomic_bool is_leaving;

void silence_failures(void)
{
    is_leaving = true;
}

__attribute__((format(printf, 2, 0))) static _Noreturn void leave(int status, const char *format,
                                                                  va_list arguments)
{
    int cause = errno;
    if (atomic_exchange(&is_leaving, true))
        for (;;)
            pause();
    progress_clear();
    fflush(stdout);
    fputs("tidepool: ", stderr);
    errno = cause;
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    exit(status);
}

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    leave(EXIT_FAILURE, format, arguments);
}

void die_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    leave(EXIT_USAGE, format, arguments);
}

static void *require_memory(void *memory)
{
    if (!memory)
        die("out of memory");
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return require_memory(calloc(MAX(count, 1), size));
}

void *reallocate(void *items, size_t count, size_t size)
{
    return require_memory(reallocarray(items, MAX(count, 1), size));
}

/* The chain keeps these blocks reachable, so that leak checkers report only real leaks. */
void *allocate_forever(size_t bytes)
{
    static struct block {
        struct block *older;
        max_align_t data[];
    } * _Atomic newest;
    struct block *block = allocate(1, sizeof *block + bytes);
    block->older = atomic_exchange(&newest, block);
    return block->data;
}

char *vformat_text(const char *format, va_list arguments)
{
    char *text;
    int length = vasprintf(&text, format, arguments);
    if (length < 0)
        die("out of memory");
    char *kept = memcpy(allocate_forever((size_t)length + 1), text, (size_t)length);
    free(text);
    return kept;
}

char *format_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = vformat_text(format, arguments);
    va_end(arguments);
    return text;
}

char *format_size(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    return format_text("%g %s", round(value * 100) / 100, units[unit]);
}

char *format_count(uint64_t count)
{
    if (count < 1000)
        return format_text("%" PRIu64, count);
    return format_text("%s,%03" PRIu64, format_count(count / 1000), count % 1000);
}

char *quote_text(const char *text)
{
    char *quoted = allocate_forever(2 * strlen(text) + 3), *end = quoted;
    *end++ = '\'';
    for (; *text; *end++ = *text++)
        if (*text == '\'')
            *end++ = '\'';
    *end = '\'';
    return quoted;
}

void words_add(struct words *words, const char *word)
{
    if (powerof2(words->count)) {
        const char **items = allocate_forever((2 * words->count + 2) * sizeof *items);
        for (size_t i = 0; i < words->count; i++)
            items[i] = words->items[i];
        words->items = items;
    }
    words->items[words->count++] = word;
}

void words_add_all(struct words *words, const char *const *more)
{
    while (more && *more)
        words_add(words, *more++);
}

size_t words_intern(struct words *words, const char *word)
{
    size_t index = 0;
    while (index < words->count && strcmp(words->items[index], word) != 0)
        index++;
    if (index == words->count)
        words_add(words, format_text("%s", word));
    return index;
}

char *read_file(const char *path, size_t *bytes)
{
    FILE *file = fopen(path, "re");
    if (!file)
        die("cannot read %s: %m", path);
    char *data = NULL;
    size_t length = 0;
    for (size_t capacity = 64 * KIB; !data || !feof(file); capacity *= 2) {
        data = reallocate(data, capacity + 1, 1);
        length += fread(data + length, 1, capacity - length, file);
        if (ferror(file))
            die("cannot read %s: %m", path);
    }
    fclose(file);
    data[length] = '\0';
    if (bytes)
        *bytes = length;
    return data;
}

void write_file(const char *path, const void *data, size_t bytes)
{
    FILE *file = fopen(path, "we");
    if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file) != 0)
        die("cannot write %s: %m", path);
}

unsigned usable_cores(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
    return (unsigned)CPU_COUNT(&allowed);
}

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static atomic_bool is_progress_shown;

void progress(const char *format, ...)
{
    struct winsize terminal;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) != 0)
        return;
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    /* A line that wraps could not be replaced. */
    fprintf(stderr, "\r\033[K%.*s", terminal.ws_col ? terminal.ws_col - 1 : 79, line);
    is_progress_shown = true;
}

void progress_share(const char *what, uint64_t done, uint64_t total)
{
    static _Atomic uint64_t next_ns;
    uint64_t now = now_ns();
    if (now < next_ns)
        return;
    next_ns = now + PROGRESS_INTERVAL_NS;
    progress("%s: %.0f%%", what, done < total ? 100.0 * (double)done / (double)total : 100.0);
}

void progress_clear(void)
{
    static const char erase_line[] = "\r\033[K";
    if (atomic_exchange(&is_progress_shown, false))
        (void)!write(STDERR_FILENO, erase_line, sizeof erase_line - 1);
}
