/* `tidepool verify`: reads every page of a stopped directory through the pool, and checks it. */
#include "cli/command.h"
#include "cli/verify_files.h"

#include <pthread.h>
#include <stdatomic.h>

#define BATCH_BLOCKS 16U /* Read at once: few enough to be checked while still in cache. */
#define MAX_THREADS  64U

/* The end of PostgreSQL's B-tree pages. Its other indexes put an id in place of the cycle. */
struct btree_special {
    uint32_t left, right, level;
    uint16_t flags;
    uint16_t vacuum_cycle;
};

#define BTREE_MAX_CYCLE     0xff7fU
#define BTREE_WITHOUT_ITEMS 0x0cU /* A deleted page, or the metapage. */

struct check {
    struct survey survey; /* Each piece belongs to the thread that takes it. */
    bool has_checksums;
    _Atomic size_t next_piece;
    _Atomic uint64_t checked_pages;
};

/* Each thread has a small pool of its own, which stays in its core's cache and has no one to wait
 * for. With no format the pool hands over damaged pages too, so each is read only once. */
struct reader {
    struct check *check;
    tide_pool *pool;
    tide_rel *rel;
    pthread_t thread;
};

static uint64_t threads_option;

static tide_pool *open_pool(const char *dir)
{
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.frames = 10 * BATCH_BLOCKS; /* A pool reads a tenth of itself at a time. */
    options.max_open_files = 8;
    options.read_only = true;
    options.no_read_ahead = true;
    tide_pool *pool;
    must(tide_pool_open(dir, &options, &pool));
    return pool;
}

/* Other pages may keep anything below `lower`, as metapages do. */
static bool holds_items(tide_owner owner, tide_fork fork, const void *page)
{
    if (fork == TIDE_FORK_FSM || fork == TIDE_FORK_VM)
        return false;
    const struct btree_special *btree = tide_page_special(page, sizeof *btree);
    if (btree && owner == TIDE_OWNER_POSTGRES)
        return btree->vacuum_cycle <= BTREE_MAX_CYCLE && !(btree->flags & BTREE_WITHOUT_ITEMS);
    return tide_page_head(page)->special == TIDE_PAGE_BYTES;
}

static int check_page(const struct check *check, tide_fork fork, const tide_buf *buf)
{
    bool has_items = holds_items(check->survey.info.owner, fork, buf->page);
    return tide_page_verify(buf->page, buf->block,
                            (check->has_checksums ? TIDE_VERIFY_CHECKSUM : 0) |
                                (has_items ? TIDE_VERIFY_ITEMS : 0));
}

static void check_batch(struct reader *reader, struct piece *piece, tide_page_id id, uint32_t count)
{
    uint32_t blocks[BATCH_BLOCKS];
    tide_buf bufs[BATCH_BLOCKS];
    for (uint32_t i = 0; i < BATCH_BLOCKS; i++)
        blocks[i] = id.block + i;
    /* If any cannot be read, getting them singly finds out which. */
    bool has_all =
        tide_buf_get_many(reader->rel, id.fork, blocks, count, TIDE_LATCH_PIN, bufs) == 0;
    for (tide_buf *buf = bufs; buf < bufs + count; buf++, id.block++) {
        char name[NAME_MAX];
        if ((!has_all && tide_buf_get(reader->rel, id.fork, id.block, TIDE_LATCH_PIN, buf) < 0) ||
            check_page(reader->check, id.fork, buf) < 0)
            report_fault(piece, "%s, block %u: %s", file_name(reader->pool, id, name), id.block,
                         tide_last_error());
        tide_buf_release(buf);
    }
}

/* The last relation stays open until the next is, so that a large one is measured only once. */
static void check_piece(struct reader *reader, struct piece *piece)
{
    tide_page_id id = piece->first;
    tide_rel *last_rel = reader->rel;
    if (tide_rel_open(reader->pool, id.rel, &reader->rel) < 0) {
        char name[NAME_MAX];
        report_fault(piece, "%s, blocks %u to %u: %s", file_name(reader->pool, id, name), id.block,
                     id.block + piece->block_count - 1, tide_last_error());
    }
    tide_rel_close(last_rel);
    for (uint32_t left = piece->block_count; reader->rel && left > 0;) {
        uint32_t count = MIN(left, BATCH_BLOCKS);
        check_batch(reader, piece, id, count);
        id.block += count;
        left -= count;
    }
}

static void *read_pieces(void *argument)
{
    struct reader *reader = argument;
    struct check *check = reader->check;
    for (size_t index;
         (index = atomic_fetch_add(&check->next_piece, 1)) < check->survey.piece_count;) {
        struct piece *piece = &check->survey.pieces[index];
        if (piece->block_count > 0)
            check_piece(reader, piece);
        uint64_t before = atomic_fetch_add(&check->checked_pages, piece->block_count);
        progress_share("verifying", before + piece->block_count, check->survey.page_count);
    }
    return NULL;
}

static void check_directory(struct check *check)
{
    struct reader readers[MAX_THREADS] = {0};
    size_t wanted = threads_option ? threads_option : usable_cores();
    size_t count = MAX(1, MIN(wanted, MAX_THREADS));
    for (size_t i = 0; i < count; i++)
        readers[i] = (struct reader){.check = check, .pool = open_pool(check->survey.dir)};
    survey_files(&check->survey, readers[0].pool);

    /* If a thread cannot be started, the others do its share. */
    size_t started = 1;
    while (started < count &&
           pthread_create(&readers[started].thread, NULL, read_pieces, &readers[started]) == 0)
        started++;
    read_pieces(&readers[0]);
    for (size_t i = 1; i < started; i++)
        pthread_join(readers[i].thread, NULL);
    for (size_t i = 0; i < count; i++)
        must(tide_pool_close(readers[i].pool));
}

/* Returns how many faults there were. */
static uint64_t print_report(const struct check *check)
{
    const struct survey *survey = &check->survey;
    uint64_t fault_count = 0;
    progress_clear();
    for (size_t i = 0; i < survey->piece_count; i++) {
        if (survey->pieces[i].report)
            fputs(survey->pieces[i].report, stdout);
        fault_count += survey->pieces[i].fault_count;
    }
    printf("Files:  %s\n", format_count(survey->file_count));
    printf("Pages:  %s\n", format_count(survey->page_count));
    printf("Faults: %s\n", format_count(fault_count));
    if (!check->has_checksums)
        puts("The pages have no checksums, so only their structure was checked.");
    if (!survey->info.is_clean)
        puts("The directory was not shut down cleanly, so recovery may yet mend torn pages.");
    return fault_count;
}

static int run_verify(const char *const *operands)
{
    struct check check = {.survey.dir = operands[0]};
    must(tide_directory_inspect(operands[0], NULL, &check.survey.info));
    const char *format = check.survey.info.page_format;
    check.has_checksums = strcmp(format, tide_page_slotted_format(true)->name) == 0;
    if (!check.has_checksums && strcmp(format, tide_page_slotted_format(false)->name) != 0)
        die("%s does not hold slotted pages, so only the program that wrote it can check it",
            operands[0]);

    check_directory(&check);
    uint64_t fault_count = print_report(&check);
    for (size_t i = 0; i < check.survey.piece_count; i++)
        free(check.survey.pieces[i].report);
    free(check.survey.pieces);
    return fault_count > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct cli_option verify_options[] = {
    {"threads", "N", "Read with N threads, up to 64 (default: all cores)", parse_count,
     &threads_option},
    {0},
};

COMMAND(verify, .operands = "DIR", .min_operands = 1, .max_operands = 1,
        .summary = "Check every page of a stopped PostgreSQL or Tidepool directory",
        .details = "Lists each damaged page by file and block, and exits with 1 if there are any. "
                   "It changes nothing.",
        .options = {verify_options}, .run = run_verify)
