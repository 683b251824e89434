/* A real PostgreSQL data directory, through a pool much smaller than it. */
#include "bench/harness/postgres.h"
#include "tests/pool/fixture.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEGMENT_BLOCKS 131072

static const char *const fork_suffixes[] = {"", "_fsm", "_vm", "_init"};

/* Named here by PostgreSQL's documented rule, not by the code under test. */
static const char *path_of(tide_relid id, tide_fork fork, uint32_t segment)
{
    static char path[PATH_MAX];
    int length = id.tablespace == TIDE_GLOBAL_TABLESPACE ? sprintf(path, "%s/global", pool_dir)
                 : id.tablespace == TIDE_DEFAULT_TABLESPACE
                     ? sprintf(path, "%s/base/%u", pool_dir, id.database)
                     : sprintf(path, "%s/pg_tblspc/%u/PG_18_202506291/%u", pool_dir, id.tablespace,
                               id.database);
    length += sprintf(path + length, "/%u%s", id.number, fork_suffixes[fork]);
    if (segment)
        sprintf(path + length, ".%u", segment);
    return path;
}

static int64_t file_blocks(tide_relid id, tide_fork fork, uint32_t segment)
{
    struct stat info;
    return stat(path_of(id, fork, segment), &info) == 0 ? info.st_size / PAGE_BYTES : -1;
}

struct totals {
    uint64_t files, blocks;
};

static int compare_with_files(void *pointer, tide_relid id)
{
    struct totals *totals = pointer;
    tide_rel *rel;
    EXPECT_OK(tide_rel_open(pool, id, &rel));
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++) {
        uint32_t block = 0;
        for (int file, segment = 0; (file = open(path_of(id, fork, segment), O_RDONLY)) >= 0;
             segment++) {
            for (char page[PAGE_BYTES]; read(file, page, PAGE_BYTES) == PAGE_BYTES; block++) {
                tide_buf buf;
                EXPECT_OK(tide_buf_get(rel, fork, block, TIDE_LATCH_SHARED, &buf));
                EXPECT(memcmp(buf.page, page, PAGE_BYTES) == 0);
                tide_buf_release(&buf);
            }
            close(file);
            totals->files++;
        }
        EXPECT_EQUAL(nblocks_of(rel, fork), block);
        totals->blocks += block;
    }
    tide_rel_close(rel);
    return 0;
}

/* Drops every third relation, and halves each fork of the others. */
static int cut_or_drop(void *unused, tide_relid id)
{
    (void)unused;
    bool is_drop = id.number % 3 == 0;
    tide_rel *rel;
    tide_tail tails[TIDE_FORK_COUNT];
    int64_t expected[TIDE_FORK_COUNT];
    EXPECT_OK(tide_rel_open(pool, id, &rel));
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++) {
        tails[fork] = (tide_tail){rel, fork, nblocks_of(rel, fork) / 2};
        tide_buf_preload(rel, fork, &tails[fork].first_block, 1);
        bool has_no_file = is_drop || file_blocks(id, fork, 0) < 0;
        expected[fork] = has_no_file ? -1 : (int64_t)tails[fork].first_block;
    }
    EXPECT_OK(is_drop ? run_drop(rel) : tide_rel_truncate(tails, TIDE_FORK_COUNT));
    for (tide_fork fork = 0; fork < TIDE_FORK_COUNT; fork++) {
        EXPECT_EQUAL(file_blocks(id, fork, 0), expected[fork]);
        EXPECT(file_blocks(id, fork, 1) <= (is_drop ? -1 : 0));
    }
    tide_rel_close(rel);
    return 0;
}

static const char *shell_in(const char *dir, const char *command)
{
    return RUN("sh", "-c", format_text("cd \"$0\" && %s", command), dir);
}

#define FIND_RELATION_FILES                                                                        \
    "find -L base global pg_tblspc -type f -regextype posix-extended "                             \
    "-regex '.*/[0-9]+(_fsm|_vm|_init)?([.][0-9]+)?'"
#define LIST_EVERYTHING "find -L . -printf '%p %s %T@\\n' | sort"

static void make_cluster(void)
{
    scratch_parent_option = scratch_path("");
    struct pg_cluster *cluster = pg_create(pg_find(postgres_bindir()), scratch_file("data"), NULL);
    const char *tablespace = scratch_file("tablespace");
    EXPECT_OK(mkdir(tablespace, 0700));
    pg_hand_over(tablespace);
    pg_set(cluster, "fsync=off");
    pg_start(cluster);
    struct pg_session *session = pg_connect(cluster);
    pg_query(session,
             "create tablespace elsewhere location %s;"
             "create table t (a int primary key, b text);"
             "insert into t select i, md5(i::text) from generate_series(1, 50000) i;"
             "create unlogged table u tablespace elsewhere as select * from t;"
             "create index on u (b) tablespace elsewhere; vacuum;",
             quote_text(tablespace));
    const char *table = pg_query(session, "select pg_relation_filepath('t')");
    pg_disconnect(session);

    pool_dir = cluster->dir;
    EXPECT_ERROR(tide_pool_open(pool_dir, &options, &pool), -EBUSY, "PostgreSQL");
    pg_stop(cluster);
    /* A second segment without the wait: the first is padded with a hole. */
    shell_in(pool_dir, format_text("cp %s %s.1 && truncate -s %dK %s", table, table,
                                   SEGMENT_BLOCKS * 8, table));
}

POSTGRES_TEST(a_postgresql_directory_reads_cuts_and_drops_rightly)
{
    use_real_files(64);
    make_cluster();
    const char *before = shell_in(pool_dir, LIST_EVERYTHING);
    open_pool();
    struct totals totals = {0};
    EXPECT_OK(tide_pool_list_relations(pool, compare_with_files, &totals));
    EXPECT_EQUAL(totals.files, atoi(shell_in(pool_dir, FIND_RELATION_FILES " | wc -l")));
    EXPECT(totals.blocks > SEGMENT_BLOCKS + 3000);
    EXPECT_ERROR(tide_database_drop(pool, TIDE_DEFAULT_TABLESPACE, 5), -EROFS, "");
    close_pool();
    EXPECT(strcmp(shell_in(pool_dir, LIST_EVERYTHING), before) == 0);

    const char *original = pool_dir;
    pool_dir = scratch_path("copy");
    EXPECT_OK(mkdir(pool_dir, 0700));
    shell_in(original, format_text(FIND_RELATION_FILES " | xargs cp --parents -t '%s'", pool_dir));
    open_pool();
    EXPECT_OK(tide_pool_list_relations(pool, cut_or_drop, NULL));
    close_pool();
    /* What is left of each file is the start of the original. */
    shell_in(pool_dir, format_text(FIND_RELATION_FILES " -printf '%%s %%p\\n' | "
                                                       "while read -r bytes file; do cmp -n $bytes "
                                                       "$file '%s'/$file || exit; done",
                                   original));
}
