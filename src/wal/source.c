#include "wal/source.h"

#include "base/error.h"
#include "base/memory.h"
#include "storage/file.h"

#include <stdio.h>
#include <string.h>

#define SEGMENT_NAME_CHARS 24
#define MAX_HISTORY_BYTES  (1 << 20)

/* A name is the timeline, then the position's high half, then the segment within that half. */
static uint64_t segments_per_4_gib(uint32_t segment_bytes)
{
    return ((uint64_t)1 << 32) / segment_bytes;
}

int tp_wal_segment_path(char out[PATH_MAX], const char *wal_dir, uint32_t timeline,
                        uint64_t segment, uint32_t segment_bytes)
{
    uint64_t per_4_gib = segments_per_4_gib(segment_bytes);
    return tp_path(out, "%s/%08X%08X%08X", wal_dir, timeline, (uint32_t)(segment / per_4_gib),
                   (uint32_t)(segment % per_4_gib));
}

static bool is_segment_name(const char *name)
{
    return strspn(name, "0123456789ABCDEF") == SEGMENT_NAME_CHARS && !name[SEGMENT_NAME_CHARS];
}

static uint32_t name_field(const char *name, size_t index)
{
    char digits[9] = {0};
    memcpy(digits, name + 8 * index, 8);
    return (uint32_t)strtoul(digits, NULL, 16);
}

bool tp_wal_parse_segment_name(const char *name, uint32_t segment_bytes, uint32_t *timeline,
                               uint64_t *segment)
{
    if (!is_segment_name(name))
        return false;
    *timeline = name_field(name, 0);
    *segment = name_field(name, 1) * segments_per_4_gib(segment_bytes) + name_field(name, 2);
    return true;
}

static int list_folder(struct wal_source *source, tide_entry_visitor *visit, void *argument)
{
    int result = source->io->list(source->io->context, source->dir, visit, argument);
    return result < 0 ? tp_fail_errno(result, "cannot list %s", source->dir) : 0;
}

/* ---- Timelines ---- */

static int note_timeline(struct wal_source *source, uint32_t timeline, uint64_t segment)
{
    for (size_t i = 0; i < source->timeline_count; i++) {
        if (source->timelines[i].timeline == timeline) {
            source->timelines[i].segment = MIN(source->timelines[i].segment, segment);
            return 0;
        }
    }
    struct timeline_start *grown = tp_grow(source->timelines, &source->timeline_capacity,
                                           source->timeline_count + 1, sizeof *grown);
    if (!grown)
        return -ENOMEM;
    source->timelines = grown;
    grown[source->timeline_count++] = (struct timeline_start){timeline, segment};
    return 0;
}

static int note_segment(void *argument, const char *name, bool is_directory)
{
    (void)is_directory;
    struct wal_source *source = argument;
    uint32_t timeline;
    uint64_t segment;
    if (!tp_wal_parse_segment_name(name, source->segment_bytes, &timeline, &segment))
        return 0;
    return note_timeline(source, timeline, segment);
}

/* Each line of a history names an ancestor, and the position where the next one left it. */
static int parse_history(struct wal_source *source, char *text, const char *path)
{
    uint64_t segment = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        line += strspn(line, " \t\r");
        if (*line == '\0' || *line == '#')
            continue;
        uint32_t ancestor, high, low;
        if (sscanf(line, "%9u %8X/%8X", &ancestor, &high, &low) != 3)
            return tide_fail(-EBADMSG, "%s has a line that is not a timeline and a position", path);
        int result = note_timeline(source, ancestor, segment);
        if (result < 0)
            return result;
        segment = ((tide_lsn)high << 32 | low) / source->segment_bytes;
    }
    return note_timeline(source, source->target_timeline, segment);
}

static int read_history(struct wal_source *source)
{
    char path[PATH_MAX];
    int result = tp_path(path, "%s/%08X.history", source->dir, source->target_timeline);
    if (result < 0)
        return result;
    char *text = tp_allocate(MAX_HISTORY_BYTES + 1, 1);
    if (!text)
        return -ENOMEM;
    int64_t bytes = tp_file_load(source->io, path, text, MAX_HISTORY_BYTES);
    /* A timeline without a history has no ancestors. */
    result = bytes < 0 && bytes != -ENOENT ? (int)bytes : parse_history(source, text, path);
    free(text);
    return result;
}

static int learn_timelines(struct wal_source *source)
{
    source->timeline_count = 0;
    int result =
        source->target_timeline ? read_history(source) : list_folder(source, note_segment, source);
    source->knows_timelines = result == 0;
    return result;
}

/* The segment in which a timeline begins holds its parent's last records too. */
static uint32_t timeline_of(const struct wal_source *source, uint64_t segment)
{
    uint32_t newest = 1;
    for (size_t i = 0; i < source->timeline_count; i++) {
        if (source->timelines[i].segment <= segment)
            newest = MAX(newest, source->timelines[i].timeline);
    }
    return newest;
}

/* ---- What the oldest segment says ---- */

static int keep_oldest_name(void *argument, const char *name, bool is_directory)
{
    char *oldest = argument;
    if (!is_directory && is_segment_name(name) && (!*oldest || strcmp(name + 8, oldest + 8) < 0))
        memcpy(oldest, name, SEGMENT_NAME_CHARS + 1);
    return 0;
}

static int read_oldest_header(struct wal_source *source, struct wal_long_page_header *header)
{
    char name[SEGMENT_NAME_CHARS + 1] = "";
    int result = list_folder(source, keep_oldest_name, name);
    if (result < 0)
        return result;
    if (!*name)
        return tide_fail(-ENOENT, "%s has no log segments", source->dir);
    result = tp_path(source->path, "%s/%s", source->dir, name);
    if (result < 0)
        return result;
    int64_t bytes = tp_file_load(source->io, source->path, header, sizeof *header);
    if (bytes < 0)
        return (int)bytes;
    if (bytes < (int64_t)sizeof *header || header->page.magic != WAL_PAGE_MAGIC ||
        !wal_is_segment_size(header->segment_bytes))
        return tide_fail(-EBADMSG, "%s does not start as a PostgreSQL 18 segment does",
                         source->path);
    return 0;
}

/* ---- Calls ---- */

int tp_wal_source_open(struct wal_source *source, const char *dir, const tide_io *io,
                       const tide_wal_reader_options *options, tide_lsn *start_lsn)
{
    *source = (struct wal_source){.io = io, .target_timeline = options->timeline, .file = -1};
    if (options->segment_bytes && !wal_is_segment_size(options->segment_bytes))
        return tide_fail(-EINVAL, "segment_bytes is %u, not a power of two from 1 MiB to 1 GiB",
                         options->segment_bytes);
    struct wal_long_page_header oldest = {0};
    int result = tp_absolute_path(source->dir, dir);
    if (result == 0 && !(options->start_lsn && options->system_id && options->segment_bytes))
        result = read_oldest_header(source, &oldest);
    source->system_id = options->system_id ?: oldest.system_id;
    source->segment_bytes = options->segment_bytes ?: oldest.segment_bytes;
    *start_lsn = options->start_lsn ?: oldest.page.address;
    return result;
}

static void close_file(struct wal_source *source)
{
    if (source->file >= 0)
        source->io->close(source->io->context, source->file);
    source->file = -1;
}

void tp_wal_source_close(struct wal_source *source)
{
    close_file(source);
    free(source->timelines);
}

void tp_wal_source_forget(struct wal_source *source)
{
    close_file(source);
    if (!source->target_timeline)
        source->knows_timelines = false;
}

/* An absent file is no error: source->file then stays negative. */
static int open_segment(struct wal_source *source, uint64_t segment)
{
    close_file(source);
    int result = source->knows_timelines ? 0 : learn_timelines(source);
    if (result == 0)
        result = tp_wal_segment_path(source->path, source->dir, timeline_of(source, segment),
                                     segment, source->segment_bytes);
    if (result < 0)
        return result;
    source->segment = segment;
    source->file = tp_file_open(source->io, source->path, O_RDONLY);
    return source->file == -ENOENT ? 0 : MIN(source->file, 0);
}

int64_t tp_wal_source_read(struct wal_source *source, tide_lsn lsn, void *out, size_t bytes)
{
    uint64_t segment = lsn / source->segment_bytes;
    if (source->file < 0 || source->segment != segment) {
        int result = open_segment(source, segment);
        if (source->file < 0)
            return result;
    }
    uint64_t offset = lsn % source->segment_bytes;
    return tp_file_read(source->io, source->file, source->path, out,
                        MIN(bytes, source->segment_bytes - offset), offset);
}
