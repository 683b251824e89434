/* Counts its own runs in the first page of a relation. */
#include <stdio.h>
#include <stdlib.h>
#include <tidepool/pool.h>

static void check(int error)
{
    if (error) {
        fprintf(stderr, "%s\n", tide_last_error());
        exit(1);
    }
}

int main(int argc, char **argv)
{
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.frames = 1024; /* 8 MiB */
    tide_pool *pool;
    check(tide_pool_open(argc > 1 ? argv[1] : "hello-data", &options, &pool));

    tide_rel *rel; /* The file base/1/100. */
    tide_relid id = {TIDE_DEFAULT_TABLESPACE, 1, 100};
    check(tide_rel_ensure(pool, id, TIDE_FORK_MAIN, &rel));
    check(tide_rel_extend_to(rel, TIDE_FORK_MAIN, 1)); /* New blocks are zeros. */

    tide_buf buf;
    check(tide_buf_get(rel, TIDE_FORK_MAIN, 0, TIDE_LATCH_EXCLUSIVE, &buf));
    printf("run %u\n", ++*(unsigned *)buf.page);
    tide_buf_mark_dirty(&buf);
    tide_buf_release(&buf);

    tide_rel_close(rel);
    check(tide_pool_close(pool)); /* Checkpoints first. */
}
