/* The failover with a PostgreSQL primary and a streaming standby. Synchronous commits tell us when
 * the standby has replayed or received the log, and its own log tells us when it has taken over. */
#include "bench/failover/scenario.h"

/* Runs a statement on each table, in a transaction of its own. %1$s is the table's number. */
static const char *for_each_table(const struct scenario *scenario, const char *statement)
{
    return format_text("select format(%s, i) from generate_series(1, %u) i \\gexec\n",
                       quote_text(statement), scenario->relations);
}

static const char *creating_sql(const struct scenario *scenario)
{
    return for_each_table(scenario,
                          "create table t%1$s (a int8, b int8, c int8, d int8, e int8, f int8)");
}

static const char *filling_sql(const struct scenario *scenario)
{
    return for_each_table(scenario, format_text("insert into t%%1$s select n, 0, 0, 0, 0, 0 "
                                                "from generate_series(0, %" PRIu64 ") n",
                                                (uint64_t)scenario->pages * ROWS_PER_PAGE - 1));
}

static const char *emptying_sql(const struct scenario *scenario)
{
    if (scenario->is_truncate)
        return for_each_table(scenario, "truncate t%1$s");
    return format_text("%s%s", for_each_table(scenario, "delete from t%1$s"),
                       for_each_table(scenario, "vacuum t%1$s"));
}

/* PostgreSQL looks up the pages only of relations whose size it has cached, as a standby that has
 * followed the filling has. So the log must touch each relation before it is dropped. */
const char *scenario_as_script(const struct scenario *scenario)
{
    return format_text(scenario->is_truncate ? "%scheckpoint;\n%s%s" : "%s%scheckpoint;\n%s",
                       creating_sql(scenario), filling_sql(scenario), emptying_sql(scenario));
}

/* Commits, and waits until the standby has got as far with that commit as `level` says. */
static void testify(struct pg_session *session, const char *level)
{
    pg_query(session,
             "begin; set local synchronous_commit = %s; insert into witness values (1); commit",
             level);
}

static void check_contents(struct pg_session *session, const struct scenario *scenario)
{
    const char *found = pg_query(
        session, "select (select count(*) from witness), count(*), sum(pg_relation_size(oid)) "
                 "from pg_class where relname ~ '^t[0-9]+$'");
    if (strcmp(found, format_text("3|%u|0", scenario->relations)) != 0)
        die("PostgreSQL's promoted standby has the wrong commits, tables or bytes: %s", found);
}

double fail_over_postgres(const struct scenario *scenario, const struct postgres *peer)
{
    struct pg_cluster *primary = pg_create(peer, scratch_unique("peer-primary"), NULL);
    struct pg_cluster *standby = pg_copy(primary, scratch_unique("peer-standby"));
    words_add_all(&primary->settings, WORDS("fsync=off", "synchronous_commit=local",
                                            "synchronous_standby_names=*", "wal_keep_size=1000GB"));
    pg_set(standby, "shared_buffers=%" PRIu64, scenario->pool_bytes / PAGE_BYTES);
    pg_set(standby, "fsync=%s", pool_settings.no_sync ? "off" : "on");
    pg_set(standby, "primary_conninfo=%s", pg_connection_string(primary));
    write_file(format_text("%s/standby.signal", standby->dir), "", 0);
    pg_hand_over(standby->dir);
    pg_start(primary);
    pg_start(standby);
    struct pg_session *on_primary = pg_connect(primary), *on_standby = pg_connect(standby);

    pg_query(on_primary, "create table witness (a int);\n%s%s", creating_sql(scenario),
             filling_sql(scenario));
    testify(on_primary, "remote_apply");
    pg_query(on_standby, "select pg_wal_replay_pause()");
    pg_query(on_primary, "%s", emptying_sql(scenario));
    testify(on_primary, "on");
    pg_disconnect(on_primary);
    pg_crash(primary);

    /* A paused server would notice the order only after a sleep, and pg_promote(true) polls. */
    uint64_t start_ns = now_ns();
    pg_query(on_standby, "select pg_wal_replay_resume(), pg_promote(false)");
    pg_wait_for_log(standby, "ready to accept connections");
    pg_query(on_standby, "insert into witness values (1)");
    double ms = (double)(now_ns() - start_ns) / 1e6;

    check_contents(on_standby, scenario);
    pg_disconnect(on_standby);
    pg_crash(standby);
    remove_tree(primary->dir);
    remove_tree(standby->dir);
    return ms;
}
