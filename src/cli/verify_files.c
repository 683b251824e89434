#include "cli/verify_files.h"

#include "cli/support.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECE_BLOCKS 2048U

struct folder {
    struct survey *survey;
    const tide_pool *pool;
    tide_relid id; /* Of any relation in it. */
    bool has_id;
    int descriptor;
};

void report_fault(struct piece *piece, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t length = piece->report ? strlen(piece->report) : 0;
    piece->report = reallocate(piece->report, length + strlen(line) + sizeof "\n", 1);
    sprintf(piece->report + length, "%s\n", line);
    piece->fault_count++;
}

char *file_name(const tide_pool *pool, tide_page_id id, char name[NAME_MAX])
{
    tide_pool_block_path(pool, &id, name, NAME_MAX);
    return name;
}

static struct piece *add_piece(struct survey *survey, tide_page_id first, uint32_t block_count)
{
    size_t count = survey->piece_count++;
    if (powerof2(count))
        survey->pieces = reallocate(survey->pieces, 2 * count + 1, sizeof(struct piece));
    survey->pieces[count] = (struct piece){.first = first, .block_count = block_count};
    survey->page_count += block_count;
    return &survey->pieces[count];
}

/* Finds the first block of a file such as 7_vm.2. False unless the pool would name it just so. */
static bool parse_name(const struct folder *folder, const char *entry, tide_page_id *out,
                       char name[NAME_MAX])
{
    if (!isdigit((unsigned char)*entry))
        return false;
    char *rest;
    out->rel = folder->id;
    out->rel.number = (uint32_t)strtoull(entry, &rest, 10);
    const char *dot = strchr(rest, '.');
    out->block =
        dot ? (uint32_t)strtoull(dot + 1, NULL, 10) * folder->survey->info.segment_blocks : 0;
    for (out->fork = *rest == '_'; out->fork < TIDE_FORK_COUNT; out->fork++) {
        if (strcmp(basename(file_name(folder->pool, *out, name)), entry) == 0)
            return true;
    }
    return false;
}

static uint64_t file_bytes(const struct folder *folder, const char *name)
{
    struct stat status;
    if (fstatat(folder->descriptor, basename(name), &status, 0) == 0)
        return (uint64_t)status.st_size;
    if (errno != ENOENT)
        die("cannot measure %s/%s: %m", folder->survey->dir, name);
    return 0;
}

static void survey_file(const struct folder *folder, const char *entry)
{
    struct survey *survey = folder->survey;
    char name[NAME_MAX];
    tide_page_id id;
    if (!parse_name(folder, entry, &id, name))
        return;
    survey->file_count++;
    uint64_t bytes = file_bytes(folder, name);
    if (bytes > 0 && id.block > 0) {
        char before[NAME_MAX];
        file_name(folder->pool, (tide_page_id){id.rel, id.fork, id.block - 1}, before);
        if (file_bytes(folder, before) < (uint64_t)survey->info.segment_blocks * TIDE_PAGE_BYTES) {
            report_fault(add_piece(survey, id, 0), "%s: short or missing, though %s has pages",
                         before, entry);
            return;
        }
    }
    for (uint64_t left = bytes / TIDE_PAGE_BYTES, count; left > 0; left -= count) {
        count = MIN(left, PIECE_BLOCKS);
        id.block += add_piece(survey, id, (uint32_t)count)->block_count;
    }
    if (bytes % TIDE_PAGE_BYTES != 0)
        report_fault(add_piece(survey, id, 0),
                     "%s, block %u: the file ends %" PRIu64 " bytes into it", name, id.block,
                     bytes % TIDE_PAGE_BYTES);
}

/* Relations come in order, so a folder's first relation stands for them all. */
static int survey_folder(void *argument, tide_relid id)
{
    struct folder *folder = argument;
    if (folder->has_id && id.tablespace == folder->id.tablespace &&
        id.database == folder->id.database)
        return 0;
    char name[NAME_MAX];
    *strrchr(file_name(folder->pool, (tide_page_id){.rel = id}, name), '/') = '\0';
    const char *path = format_text("%s/%s", folder->survey->dir, name);
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, versionsort);
    folder->id = id;
    folder->has_id = true;
    folder->descriptor = count < 0 ? -1 : open(path, O_PATH | O_CLOEXEC);
    if (folder->descriptor < 0)
        die("cannot list %s: %m", path);
    for (int i = 0; i < count; i++) {
        survey_file(folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    close(folder->descriptor);
    return 0;
}

void survey_files(struct survey *survey, tide_pool *pool)
{
    must(tide_pool_list_relations(pool, survey_folder,
                                  &(struct folder){.survey = survey, .pool = pool}));
}
