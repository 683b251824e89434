/* Any bytes in place of one of a directory's own files, with the right checksum if it has one.
 * The directory is then listed, replayed and, if it is a store, opened and used.
 *
 * The input is the file's bytes, then one byte that chooses the file. */
#include "storage/file.h"
#include "tests/fuzz/disk.h"
#include "wal/store_control.h"

#include <tidepool/table.h>

#define ROWS 6

enum sealing {
    AS_IS,
    AS_PAGES,
    AS_PG_CONTROL,
    AS_STORE_CONTROL,
    AS_NAME, /* The bytes are not the content but the rest of the path. */
};

static struct file {
    bool is_postgres;
    enum sealing sealing;
    const char *path;
    const char *text; /* Its seed, if the sound directory lacks it. */
    uint8_t *data;
    size_t bytes;
} files[] = {
    {true, AS_IS, .path = DIR_PATH "/PG_VERSION"},
    {true, AS_PG_CONTROL, .path = DIR_PATH "/global/pg_control"},
    {true, AS_IS, .path = SEGMENT_FILE},
    {true, AS_IS, .path = DIR_PATH "/pg_wal/00000001.history", .text = "# note\n1\t0/9000000\tx\n"},
    {true, AS_NAME, .path = DIR_PATH "/pg_wal/", .text = "000000020000000000000005"},
    {true, AS_NAME, .path = DIR_PATH "/pg_tblspc/", .text = "9/PG_18_202506291/5/8_vm.1"},
    {false, AS_IS, .path = DIR_PATH "/TIDEPOOL"},
    {false, AS_STORE_CONTROL, .path = DIR_PATH "/" STORE_CONTROL_FILE},
    {false, AS_IS, .path = SEGMENT_FILE},
    {false, AS_IS, .path = DIR_PATH "/pg_xact/0000"},
    {false, AS_PAGES, .path = DIR_PATH "/global/1"},
    {false, AS_PAGES, .path = DIR_PATH "/base/5/7"},
    {false, AS_PAGES, .path = DIR_PATH "/base/5/7_fsm"},
    {false, AS_PAGES, .path = DIR_PATH "/base/5/7_vm"},
    {false, AS_IS, .path = DIR_PATH "/pg_wal/standbys/a", .text = "format 1\nkeep 0/100000\n"},
    {false, AS_NAME, .path = DIR_PATH "/base/5/", .text = "8_fsm.1"},
    {false, AS_NAME, .path = DIR_PATH "/pg_wal/", .text = "000000010000000000000005"},
    {false, AS_NAME, .path = DIR_PATH "/pg_xact/", .text = "0001"},
};

/* ---- Using a directory ---- */

static int use_table(tide_tables *tables, tide_table *table)
{
    tide_txn *txn;
    int error = tide_txn_begin(tables, &txn);
    if (error)
        return error;
    static const uint8_t row[100];
    tide_tid tid;
    for (int i = 0; !error && i < ROWS; i++)
        error = tide_row_insert(txn, table, row, sizeof row, &tid);
    if (error || (error = tide_row_delete(txn, table, tid))) {
        tide_txn_abort(txn);
        return error;
    }
    tide_vacuum_options options = TIDE_VACUUM_OPTIONS_INIT;
    options.freeze_table_age = 0;
    return tide_txn_commit(txn, 0) ?: tide_vacuum(table, &options, NULL);
}

static int use_tables(tide_store *store)
{
    tide_tables *tables;
    tide_table *table;
    int error = tide_tables_open(store, NULL, &tables);
    if (error)
        return error;
    if (tide_table_open(tables, TABLE_ID, &table) != 0)
        error = tide_table_create(tables, TABLE_ID, NULL, &table);
    error = error ?: use_table(tables, table);
    EXPECT_OK(tide_tables_close(tables));
    return error;
}

static bool use_store(struct sim_disk *disk)
{
    tide_store *store;
    if (!open_store(disk, &store))
        return false;
    bool is_used = TOLERATE(use_tables(store));
    bool is_closed = TOLERATE(tide_store_close(store));
    if (!is_closed)
        EXPECT_OK(tide_store_abandon(store));
    return is_used && is_closed;
}

static int measure_relation(void *pool, tide_relid id)
{
    tide_rel *rel = NULL;
    int error = tide_rel_open(pool, id, &rel);
    for (tide_fork fork = 0; !error && fork < TIDE_FORK_COUNT; fork++)
        error = tide_rel_nblocks(rel, fork, &(uint32_t){0});
    tide_rel_close(rel);
    return error == -ENOENT ? 0 : error;
}

static void look_around(struct sim_disk *disk)
{
    tide_pool_options options = small_pool(disk);
    tide_directory_info info;
    tide_pool *pool;
    if (!TOLERATE(tide_directory_inspect(DIR_PATH, options.io, &info)))
        return;
    options.read_only = true;
    options.page_size = info.page_size;
    if (!TOLERATE(tide_pool_open(DIR_PATH, &options, &pool)))
        return;
    (void)TOLERATE(tide_pool_list_relations(pool, measure_relation, pool));
    EXPECT_OK(tide_pool_close(pool));
}

/* With no options, the reader learns all from the segments. */
static void read_log(struct sim_disk *disk)
{
    tide_wal_reader_options options = TIDE_WAL_READER_OPTIONS_INIT;
    options.io = sim_disk_io(disk);
    tide_wal_reader *reader;
    if (!TOLERATE(tide_wal_reader_open(DIR_PATH "/pg_wal", &options, &reader)))
        return;
    for (const tide_wal_record *record; TOLERATE(tide_wal_read(reader, &record)) && record;)
        continue;
    tide_wal_reader_close(reader);
}

/* ---- The sound directories ---- */

static void keep_file(struct sim_disk *disk, struct file *file)
{
    file->data = allocate(FUZZ_MAX_BYTES, 1);
    int64_t bytes = tp_file_load(sim_disk_backdoor(disk), file->path, file->data, FUZZ_MAX_BYTES);
    EXPECT(bytes > 0);
    file->bytes = (size_t)bytes;
    /* Leave little of a segment's zeros. */
    while (strcmp(file->path, SEGMENT_FILE) == 0 && !file->data[file->bytes - 1])
        file->bytes--;
}

static void keep_sound_files(void)
{
    static struct log log;
    if (files[0].data)
        return;
    struct sim_disk *cluster = small_disk(), *store = small_disk();
    log_start(&log);
    put_cluster(cluster, &log, true);
    EXPECT(use_store(store));
    for (struct file *file = files; file < files + LENGTH_OF(files); file++) {
        if (!file->text)
            keep_file(file->is_postgres ? cluster : store, file);
    }
    sim_disk_destroy(cluster);
    sim_disk_destroy(store);
}

/* ---- The target ---- */

static void seal(enum sealing sealing, uint8_t *data, size_t bytes)
{
    if (sealing == AS_PG_CONTROL && bytes >= sizeof(struct pg_control))
        seal_pg_control((struct pg_control *)data);
    if (sealing == AS_STORE_CONTROL && bytes >= sizeof(struct store_control) + sizeof(uint32_t)) {
        uint8_t *control = data + bytes - sizeof(struct store_control);
        uint32_t checksum = ~tp_crc32c(WAL_CRC_START, control, sizeof(struct store_control));
        memcpy(control - sizeof checksum, &checksum, sizeof checksum);
    }
    for (uint32_t block = 0; sealing == AS_PAGES && block < bytes / TIDE_PAGE_BYTES; block++)
        tide_page_seal(data + (size_t)block * TIDE_PAGE_BYTES, block);
}

static void plant(struct sim_disk *disk, const struct file *file, const uint8_t *data, size_t bytes)
{
    if (file->sealing == AS_NAME) {
        char path[PATH_MAX];
        if (tp_path(path, "%s%.*s", file->path, (int)bytes, (const char *)data) == 0)
            (void)put_file(disk, path, &(struct page){{1}}, sizeof(struct page));
        return;
    }
    uint8_t *copy = exact_copy(data, bytes);
    seal(file->sealing, copy, bytes);
    EXPECT_OK(put_file(disk, file->path, copy, bytes));
    free(copy);
    if (strcmp(file->path, SEGMENT_FILE) == 0) {
        const tide_io *io = sim_disk_backdoor(disk);
        int segment = tp_file_open(io, file->path, O_WRONLY);
        EXPECT_OK(io->resize(io->context, segment, SEGMENT_BYTES));
        io->close(io->context, segment);
    }
}

static bool run(struct fields input)
{
    if (fields_left(&input) == 0)
        return false;
    keep_sound_files();
    const struct file *chosen = &files[input.end[-1] % LENGTH_OF(files)];
    struct sim_disk *disk = small_disk();
    for (const struct file *file = files; file < files + LENGTH_OF(files); file++) {
        if (file->data && file->is_postgres == chosen->is_postgres)
            plant(disk, file, file->data, file->bytes);
    }
    plant(disk, chosen, input.next, fields_left(&input) - 1);

    look_around(disk);
    read_log(disk);
    bool is_accepted = chosen->is_postgres ? replay_disk(disk) : use_store(disk);
    EXPECT_EQUAL(sim_disk_usage(disk).open_files, 0);
    sim_disk_destroy(disk);
    return is_accepted;
}

static void make_seeds(struct seeds *seeds)
{
    keep_sound_files();
    for (size_t i = 0; i < LENGTH_OF(files); i++) {
        const struct file *file = &files[i];
        add_seed(seeds, file->text ?: (const char *)file->data,
                 file->text ? strlen(file->text) : file->bytes, &(uint8_t){i}, 1);
    }
}

const struct fuzz_target control_target = {"control", 3, make_seeds, run, 400};
