/* `tidepool verify`: reads every page of a stopped directory through the pool, and checks it. */
#include "cli/command.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <tidepool/page.h>

#define BATCH_BLOCKS 16U   /* Read at once: few enough to be checked while still in cache. */
#define PIECE_BLOCKS 2048U /* A thread takes this many at a time. */
#define MAX_THREADS  64U

/* The end of PostgreSQL's B-tree pages. Its other indexes put an id in place of the cycle. */
struct btree_special {
    uint32_t left, right, level;
    uint16_t flags;
    uint16_t vacuum_cycle;
};

#define BTREE_MAX_CYCLE     0xff7fU
#define BTREE_WITHOUT_ITEMS 0x0cU /* A deleted page, or the metapage. */

/* Lines about damage. Each task has its own, so that they can be printed in order. */
struct findings {
    FILE *stream;
    char *text;
    size_t bytes;
};

struct relation {
    tide_relid id;
    tide_rel *handle;
    uint32_t nblocks[TIDE_FORK_COUNT];
    struct findings findings;
};

struct piece {
    const struct relation *relation;
    tide_fork fork;
    uint32_t first_block, block_count;
    struct findings findings;
};

struct survey {
    const char *dir;
    tide_directory_info info;
    bool has_checksums;
    tide_pool *pool;
    size_t thread_count;
    struct relation *relations;
    size_t relation_count;
    struct piece *pieces;
    size_t piece_count;
    uint64_t page_count;
    _Atomic uint64_t checked_pages, damaged_pages, damaged_files;
};

static uint64_t threads_option;

/* ---- Tasks on several threads ---- */

struct crew {
    struct survey *survey;
    void (*run)(struct survey *survey, size_t task);
    size_t task_count;
    _Atomic size_t next_task;
};

static void *work(void *argument)
{
    struct crew *crew = argument;
    for (size_t task; (task = crew->next_task++) < crew->task_count;)
        crew->run(crew->survey, task);
    return NULL;
}

static void run_tasks(struct crew crew)
{
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    while (started + 1 < crew.survey->thread_count &&
           pthread_create(&threads[started], NULL, work, &crew) == 0)
        started++;
    work(&crew);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static FILE *stream_of(struct findings *findings)
{
    if (!findings->stream)
        findings->stream = open_memstream(&findings->text, &findings->bytes);
    if (!findings->stream)
        die("cannot list the damage: %m");
    return findings->stream;
}

static void print_findings(struct findings *findings)
{
    if (findings->stream && fclose(findings->stream) == 0)
        fputs(findings->text, stdout);
    free(findings->text);
}

/* ---- Files ---- */

/* Fills `name` with the path, within the directory, of the file that holds the block. */
static char *file_name(const struct survey *survey, tide_page_id id, char name[NAME_MAX])
{
    tide_pool_block_path(survey->pool, &id, name, NAME_MAX);
    return name;
}

static uint64_t file_bytes(DIR *folder, const char *name)
{
    struct stat status;
    bool is_file = fstatat(dirfd(folder), name, &status, 0) == 0 && S_ISREG(status.st_mode);
    return is_file ? (uint64_t)status.st_size : 0;
}

/* A file such as 7_vm.2 must hold whole pages, and may have any only if 7_vm.1 is full. */
static void check_file(struct survey *survey, struct findings *findings, DIR *folder,
                       const char *folder_name, const char *name)
{
    int stem = (int)strspn(name, "0123456789_fsmvint");
    char *end = (char *)name + stem;
    uint64_t segment = *end == '.' ? strtoull(end + 1, &end, 10) : 0;
    uint64_t bytes = isdigit((unsigned char)*name) && !*end ? file_bytes(folder, name) : 0;
    if (bytes % TIDE_PAGE_BYTES != 0) {
        fprintf(stream_of(findings),
                "%s/%s, block %" PRIu64 ": the file ends %" PRIu64 " bytes into it\n", folder_name,
                name, segment * survey->info.segment_blocks + bytes / TIDE_PAGE_BYTES,
                bytes % TIDE_PAGE_BYTES);
        survey->damaged_pages++;
    }
    if (bytes == 0 || segment == 0)
        return;
    char before[NAME_MAX];
    snprintf(before, sizeof before, segment > 1 ? "%.*s.%" PRIu64 : "%.*s", stem, name,
             segment - 1);
    if (file_bytes(folder, before) < (uint64_t)survey->info.segment_blocks * TIDE_PAGE_BYTES) {
        fprintf(stream_of(findings), "%s/%s: short or missing, though %s has pages\n", folder_name,
                before, name);
        survey->damaged_files++;
    }
}

/* The pool ends a fork at the last whole page of its first short file, so it cannot show what lies
 * beyond. This looks at every file in the relation's folder. */
static void check_folder(struct survey *survey, struct relation *relation)
{
    char name[NAME_MAX];
    char path[PATH_MAX];
    *strrchr(file_name(survey, (tide_page_id){.rel = relation->id}, name), '/') = '\0';
    snprintf(path, sizeof path, "%s/%s", survey->dir, name);
    DIR *folder = opendir(path);
    if (!folder)
        die("cannot list %s: %m", path);
    for (const struct dirent *entry; (entry = readdir(folder));)
        check_file(survey, &relation->findings, folder, name, entry->d_name);
    closedir(folder);
}

static void measure_relation(struct survey *survey, size_t index)
{
    struct relation *relation = &survey->relations[index];
    if (index == 0 || relation->id.tablespace != relation[-1].id.tablespace ||
        relation->id.database != relation[-1].id.database)
        check_folder(survey, relation);
    int result = tide_rel_open(survey->pool, relation->id, &relation->handle);
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT && result == 0; fork++)
        result = tide_rel_nblocks(relation->handle, fork, &relation->nblocks[fork]);
    if (result < 0) {
        fprintf(stream_of(&relation->findings), "%s\n", tide_last_error());
        survey->damaged_files++;
    }
}

static int add_relation(void *argument, tide_relid id)
{
    struct survey *survey = argument;
    size_t count = survey->relation_count++;
    if (powerof2(count))
        survey->relations = reallocate(survey->relations, 2 * count + 1, sizeof(struct relation));
    survey->relations[count] = (struct relation){.id = id};
    return 0;
}

static void add_pieces(struct survey *survey, const struct relation *relation, tide_fork fork)
{
    uint32_t nblocks = relation->nblocks[fork];
    for (uint64_t first = 0; first < nblocks; first += PIECE_BLOCKS) {
        size_t count = survey->piece_count++;
        if (powerof2(count))
            survey->pieces = reallocate(survey->pieces, 2 * count + 1, sizeof(struct piece));
        survey->pieces[count] =
            (struct piece){relation, fork, (uint32_t)first,
                           .block_count = (uint32_t)MIN(PIECE_BLOCKS, nblocks - first)};
    }
    survey->page_count += nblocks;
}

/* ---- Pages ---- */

/* Other pages may keep anything below `lower`, as metapages do. */
static bool holds_items(const struct survey *survey, tide_fork fork, const void *page)
{
    if (fork == TIDE_FORK_FSM || fork == TIDE_FORK_VM)
        return false;
    const struct btree_special *btree = tide_page_special(page, sizeof *btree);
    if (btree && survey->info.owner == TIDE_OWNER_POSTGRES)
        return btree->vacuum_cycle <= BTREE_MAX_CYCLE && !(btree->flags & BTREE_WITHOUT_ITEMS);
    return tide_page_head(page)->special == TIDE_PAGE_BYTES;
}

static int check_page(const struct survey *survey, tide_fork fork, const tide_buf *buf)
{
    unsigned flags = (survey->has_checksums ? TIDE_VERIFY_CHECKSUM : 0) |
                     (holds_items(survey, fork, buf->page) ? TIDE_VERIFY_ITEMS : 0);
    return tide_page_verify(buf->page, buf->block, flags);
}

static void check_batch(struct survey *survey, struct piece *piece, uint32_t first, uint32_t count)
{
    tide_rel *rel = piece->relation->handle;
    uint32_t blocks[BATCH_BLOCKS];
    tide_buf bufs[BATCH_BLOCKS];
    for (uint32_t i = 0; i < count; i++)
        blocks[i] = first + i;
    /* If any cannot be read, getting them singly finds out which. */
    bool has_all = tide_buf_get_many(rel, piece->fork, blocks, count, TIDE_LATCH_PIN, bufs) == 0;
    for (uint32_t i = 0; i < count; i++) {
        if ((!has_all && tide_buf_get(rel, piece->fork, blocks[i], TIDE_LATCH_PIN, &bufs[i]) < 0) ||
            check_page(survey, piece->fork, &bufs[i]) < 0) {
            char name[NAME_MAX];
            file_name(survey, (tide_page_id){piece->relation->id, piece->fork, blocks[i]}, name);
            fprintf(stream_of(&piece->findings), "%s, block %u: %s\n", name, blocks[i],
                    tide_last_error());
            survey->damaged_pages++;
        }
        tide_buf_release(&bufs[i]);
    }
}

static void check_piece(struct survey *survey, size_t index)
{
    struct piece *piece = &survey->pieces[index];
    for (uint32_t done = 0; done < piece->block_count; done += BATCH_BLOCKS)
        check_batch(survey, piece, piece->first_block + done,
                    MIN(BATCH_BLOCKS, piece->block_count - done));
    progress_share("verifying", survey->checked_pages += piece->block_count, survey->page_count);
}

/* ---- The command ---- */

static size_t count_threads(void)
{
    cpu_set_t cpus;
    uint64_t cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (uint64_t)CPU_COUNT(&cpus) : 1;
    return MIN(threads_option ? threads_option : cores, MAX_THREADS);
}

static void open_directory(struct survey *survey)
{
    must(tide_directory_inspect(survey->dir, NULL, &survey->info));
    const char *format = survey->info.page_format;
    survey->has_checksums = strcmp(format, tide_page_slotted_format(true)->name) == 0;
    if (!survey->has_checksums && strcmp(format, tide_page_slotted_format(false)->name) != 0)
        die("%s does not hold slotted pages, so only the program that wrote it can check it",
            survey->dir);

    /* With no format the pool hands over damaged pages too, so each is read only once. */
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.frames = BATCH_BLOCKS * (10 + 2 * survey->thread_count);
    /* Growing the descriptor table of a process with threads makes the kernel sleep. */
    options.max_open_files = (uint32_t)(16 + 2 * survey->thread_count);
    options.read_only = true;
    options.no_read_ahead = true;
    must(tide_pool_open(survey->dir, &options, &survey->pool));
}

static void print_report(struct survey *survey)
{
    progress_clear();
    struct piece *piece = survey->pieces;
    for (size_t i = 0; i < survey->relation_count; i++) {
        struct relation *relation = &survey->relations[i];
        for (; piece < survey->pieces + survey->piece_count && piece->relation == relation; piece++)
            print_findings(&piece->findings);
        print_findings(&relation->findings);
    }
    printf("Relations:     %s\n", format_count(survey->relation_count));
    printf("Pages checked: %s\n", format_count(survey->page_count));
    printf("Damaged pages: %s\n", format_count(survey->damaged_pages));
    if (survey->damaged_files > 0)
        printf("Damaged files: %s\n", format_count(survey->damaged_files));
    if (!survey->has_checksums)
        puts("The pages have no checksums, so only their structure was checked.");
    if (!survey->info.is_clean)
        puts("The directory was not shut down cleanly, so recovery may yet mend torn pages.");
}

static int run_verify(const char *const *operands)
{
    struct survey survey = {.dir = operands[0], .thread_count = count_threads()};
    open_directory(&survey);
    must(tide_pool_list_relations(survey.pool, add_relation, &survey));
    run_tasks((struct crew){&survey, measure_relation, .task_count = survey.relation_count});
    for (size_t i = 0; i < survey.relation_count; i++)
        for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++)
            add_pieces(&survey, &survey.relations[i], fork);
    run_tasks((struct crew){&survey, check_piece, .task_count = survey.piece_count});
    print_report(&survey);

    must(tide_pool_close(survey.pool));
    free(survey.pieces);
    free(survey.relations);
    return survey.damaged_pages + survey.damaged_files > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct cli_option verify_options[] = {
    {"threads", "N", "Read with N threads (default: one for each core)", parse_count,
     &threads_option},
    {0},
};

COMMAND(verify, .operands = "DIR", .min_operands = 1, .max_operands = 1,
        .summary = "Check every page of a stopped PostgreSQL or Tidepool directory",
        .details = "Lists each damaged page by file and block, and exits with 1 if there are any. "
                   "It changes nothing.",
        .options = {verify_options}, .run = run_verify)
