/* What the files behind postgres.h share. */
#ifndef TIDEPOOL_BENCH_HARNESS_PG_INTERNAL_H
#define TIDEPOOL_BENCH_HARNESS_PG_INTERNAL_H

#include "bench/harness/postgres.h"

struct pg_session {
    struct pg_cluster *cluster;
    bool is_single;
    pid_t process;
    int channel; /* Its standard input and output. */
    int errors;
};

/* The build makes this table from `embedded_files`. A NULL path ends it. */
extern const struct embedded_file {
    const char *path, *text;
} embedded_files[];

/* A program of BINDIR, set up to run as the cluster's owner. */
struct program pg_program(const struct pg_cluster *cluster, const char *const *arguments);
/* The server, with these first arguments and then all the cluster's settings. */
struct words pg_server_arguments(const struct pg_cluster *cluster, const char *const *first);

#endif
