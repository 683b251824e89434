/* Reads a user's trace. */
#include "bench/pool/trace.h"

#include <zstd.h>

#define SPACES " \t"

struct references {
    uint64_t *blocks;
    size_t count, capacity, limit;
};

/* Leaves the text in `out`, for free() even on failure, with a zero byte after it. */
static int decompress(const char *name, ZSTD_inBuffer in, uint64_t memory_bytes,
                      ZSTD_outBuffer *out)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    const char *problem = NULL;
    for (size_t status = 1; !problem && (status != 0 || in.pos < in.size);) {
        if (out->pos == out->size) {
            out->size = 2 * out->size + 4 * KIB;
            if (out->size > memory_bytes) {
                problem = "it is too large for this machine's memory";
                break;
            }
            out->dst = reallocate(out->dst, out->size + 1, 1);
        }
        status = stream ? ZSTD_decompressStream(stream, out, &in) : (size_t)-1;
        if (ZSTD_isError(status))
            problem = ZSTD_getErrorName(status);
        else if (status != 0 && in.pos == in.size && out->pos < out->size)
            problem = "it is cut short";
    }
    ZSTD_freeDStream(stream);
    if (problem)
        return tide_fail(-EINVAL, "cannot decompress %s: %s", name, problem);
    ((char *)out->dst)[out->pos] = '\0';
    return 0;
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
        return "the trace passes the most references that this machine's memory can replay";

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

static int add_lines(struct references *references, const char *name, char *text, size_t bytes)
{
    if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        return tide_fail(-EINVAL, "%s is UTF-16; save it as UTF-8", name);
    if (strlen(text) != bytes)
        return tide_fail(-EINVAL, "%s is neither plain text nor compressed with zstd", name);
    char *line = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    for (size_t number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        const char *problem = add_line(references, line);
        if (problem)
            return tide_fail(-EINVAL, "%s, line %zu: %s", name, number, problem);
        line = next;
    }
    return references->count ? 0 : tide_fail(-EINVAL, "%s has no references", name);
}

int parse_trace(const char *name, char *data, size_t bytes, uint64_t memory_bytes,
                struct trace *out)
{
    struct references references = {.limit =
                                        MIN(INT32_MAX, memory_bytes / TRACE_BYTES_PER_REFERENCE)};
    int error;
    if (strncmp(data, "\x28\xb5\x2f\xfd", 4) == 0) {
        ZSTD_outBuffer text = {0};
        error = decompress(name, (ZSTD_inBuffer){data, bytes, 0}, memory_bytes / 2, &text)
                    ?: add_lines(&references, name, text.dst, text.pos);
        free(text.dst);
    } else {
        error = add_lines(&references, name, data, bytes);
    }
    if (!error)
        *out = renumber(&references);
    free(references.blocks);
    return error;
}

struct trace read_trace(const char *path)
{
    size_t bytes;
    char *data = read_file(path, &bytes);
    struct trace trace;
    if (parse_trace(path, data, bytes, tide_memory_available(), &trace) != 0)
        die_usage("%s", tide_last_error());
    free(data);
    return trace;
}
