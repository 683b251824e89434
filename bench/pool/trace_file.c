/* Reads a user's trace. */
#include "bench/pool/trace.h"

#include <unistd.h>
#include <zstd.h>

#define SPACES " \t"

struct references {
    uint64_t *blocks;
    size_t count, capacity, limit;
};

static char *decompress(const char *path, const char *data, size_t *bytes)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_inBuffer in = {data, *bytes, 0};
    ZSTD_outBuffer out = {0};
    for (size_t status = 1; status != 0 || in.pos < in.size;) {
        if (out.pos == out.size) {
            out.size = 2 * out.size + MIB;
            if (bench_shortage(out.size, 0))
                die_usage("%s is too large for this machine's memory", path);
            out.dst = reallocate(out.dst, out.size + 1, 1);
        }
        status = stream ? ZSTD_decompressStream(stream, &out, &in) : (size_t)-1;
        if (ZSTD_isError(status))
            die_usage("cannot decompress %s: %s", path, ZSTD_getErrorName(status));
        if (status != 0 && in.pos == in.size && out.pos < out.size)
            die_usage("cannot decompress %s: it is cut short", path);
    }
    ZSTD_freeDStream(stream);
    *bytes = out.pos;
    ((char *)out.dst)[out.pos] = '\0';
    return out.dst;
}

static char *read_text(const char *path)
{
    if (access(path, R_OK) != 0)
        die_usage("cannot read %s: %m", path);
    size_t bytes;
    char *text = read_file(path, &bytes);
    if (strncmp(text, "\x28\xb5\x2f\xfd", 4) == 0) {
        char *plain = decompress(path, text, &bytes);
        free(text);
        text = plain;
    }
    if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        die_usage("%s is UTF-16; save it as UTF-8", path);
    if (strlen(text) != bytes)
        die_usage("%s is neither plain text nor compressed with zstd", path);
    return text;
}

/* Returns what is wrong with the line, or NULL. */
static const char *add_line(struct references *references, char *line)
{
    char *rest;
    const char *first_field = strtok_r(line, SPACES, &rest);
    if (!first_field || *first_field == '#')
        return NULL;
    const char *count_field = strtok_r(NULL, SPACES, &rest);
    uint64_t first, count = 1;
    if (parse_number(first_field, &first) ||
        (count_field && *count_field != '#' && parse_number(count_field, &count)))
        return "expected BLOCK or FIRST_BLOCK COUNT, as whole numbers with spaces between";
    if (count > references->limit - references->count)
        return format_text("the trace passes %s references, the most that this machine can replay",
                           format_count(references->limit));

    if (references->count + count > references->capacity) {
        references->capacity = MIN(2 * (references->count + count), references->limit);
        references->blocks = reallocate(references->blocks, references->capacity, sizeof first);
    }
    for (uint64_t i = 0; i < count; i++)
        references->blocks[references->count++] = first + i;
    return NULL;
}

static int compare_blocks(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Replaces each block by its rank, so that any numbers fit in one relation. */
static struct trace renumber(const struct references *references)
{
    size_t count = references->count, distinct = 0;
    uint64_t *sorted =
        memcpy(allocate(count, sizeof *sorted), references->blocks, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_blocks);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || sorted[i] != sorted[distinct - 1])
            sorted[distinct++] = sorted[i];

    struct trace trace = {allocate(count, sizeof(uint32_t)), (uint32_t)count, (uint32_t)distinct};
    for (size_t i = 0; i < count; i++) {
        const uint64_t *place =
            bsearch(&references->blocks[i], sorted, distinct, sizeof *sorted, compare_blocks);
        trace.blocks[i] = (uint32_t)(place - sorted);
    }
    free(sorted);
    return trace;
}

struct trace read_trace(const char *path)
{
    char *text = read_text(path);
    struct references references = {
        .limit = MIN(INT32_MAX, tide_memory_available() / TRACE_BYTES_PER_REFERENCE)};
    char *line = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    for (size_t number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        const char *problem = add_line(&references, line);
        if (problem)
            die_usage("%s, line %zu: %s", path, number, problem);
        line = next;
    }
    free(text);
    if (!references.count)
        die_usage("%s has no references", path);
    struct trace trace = renumber(&references);
    free(references.blocks);
    return trace;
}
