/* The names of kinds of record, as pg_waldump prints them. */
#include "wal/format.h"

#include <stdio.h>

static const struct {
    const char *name;
    const char *kinds[16]; /* By the high four bits of info. */
} managers[] = {
    [TIDE_WAL_XLOG] = {"XLOG",
                       {"CHECKPOINT_SHUTDOWN", "CHECKPOINT_ONLINE", "NOOP", "NEXTOID", "SWITCH",
                        "BACKUP_END", "PARAMETER_CHANGE", "RESTORE_POINT", "FPW_CHANGE",
                        "END_OF_RECOVERY", "FPI_FOR_HINT", "FPI", NULL, "OVERWRITE_CONTRECORD",
                        "CHECKPOINT_REDO"}},
    [TIDE_WAL_TRANSACTION] = {"Transaction",
                              {"COMMIT", "PREPARE", "ABORT", "COMMIT_PREPARED", "ABORT_PREPARED",
                               "ASSIGNMENT", "INVALIDATION"}},
    [TIDE_WAL_STORAGE] = {"Storage", {NULL, "CREATE", "TRUNCATE"}},
    [TIDE_WAL_CLOG] = {"CLOG", {"ZEROPAGE", "TRUNCATE"}},
    [TIDE_WAL_DATABASE] = {"Database", {"CREATE_FILE_COPY", "CREATE_WAL_LOG", "DROP"}},
    [TIDE_WAL_TABLESPACE] = {"Tablespace", {"CREATE", "DROP"}},
    [TIDE_WAL_MULTIXACT] = {"MultiXact",
                            {"ZERO_OFF_PAGE", "ZERO_MEM_PAGE", "CREATE_ID", "TRUNCATE_ID"}},
    [TIDE_WAL_RELMAP] = {"RelMap", {"UPDATE"}},
    [TIDE_WAL_STANDBY] = {"Standby", {"LOCK", "RUNNING_XACTS", "INVALIDATIONS"}},
    [TIDE_WAL_HEAP2] = {"Heap2",
                        {"REWRITE", "PRUNE_ON_ACCESS", "PRUNE_VACUUM_SCAN", "PRUNE_VACUUM_CLEANUP",
                         "VISIBLE", "MULTI_INSERT", "LOCK_UPDATED",
                         "NEW_CID", [13] = "MULTI_INSERT+INIT"}},
    [TIDE_WAL_HEAP] = {"Heap",
                       {"INSERT", "DELETE", "UPDATE", "TRUNCATE", "HOT_UPDATE", "HEAP_CONFIRM",
                        "LOCK", "INPLACE", "INSERT+INIT", NULL, "UPDATE+INIT", NULL,
                        "HOT_UPDATE+INIT"}},
    [TIDE_WAL_BTREE] = {"Btree",
                        {"INSERT_LEAF", "INSERT_UPPER", "INSERT_META", "SPLIT_L", "SPLIT_R",
                         "INSERT_POST", "DEDUP", "DELETE", "UNLINK_PAGE", "UNLINK_PAGE_META",
                         "NEWROOT", "MARK_PAGE_HALFDEAD", "VACUUM", "REUSE_PAGE", "META_CLEANUP"}},
    [TIDE_WAL_HASH] = {"Hash", {NULL}},
    [TIDE_WAL_GIN] = {"Gin", {NULL}},
    [TIDE_WAL_GIST] = {"Gist", {NULL}},
    [TIDE_WAL_SEQUENCE] = {"Sequence", {"LOG"}},
    [TIDE_WAL_SPGIST] = {"SPGist", {NULL}},
    [TIDE_WAL_BRIN] = {"BRIN", {NULL}},
    [TIDE_WAL_COMMIT_TS] = {"CommitTs", {"ZEROPAGE", "TRUNCATE"}},
    [TIDE_WAL_REPLICATION_ORIGIN] = {"ReplicationOrigin", {"SET", "DROP"}},
    [TIDE_WAL_GENERIC] = {"Generic", {"Generic"}},
    [TIDE_WAL_LOGICAL_MESSAGE] = {"LogicalMessage", {"MESSAGE"}},
    [TIDE_WAL_LOGICAL_MESSAGE + 1] = {"Pool", {"EXTEND", "TRUNCATE", "DROP"}},
};

#define POOL_ROW (LENGTH_OF(managers) - 1)

static size_t row_of(uint8_t manager)
{
    return manager == TIDE_WAL_POOL ? POOL_ROW : manager < POOL_ROW ? manager : SIZE_MAX;
}

static const char *name_within_manager(uint8_t manager, uint8_t info)
{
    size_t row = row_of(manager);
    return row == SIZE_MAX ? NULL : managers[row].kinds[wal_kind_bits(manager, info) >> 4];
}

bool tp_wal_kind_is_known(uint8_t manager, uint8_t info)
{
    return name_within_manager(manager, info) != NULL;
}

const char *tide_wal_kind_name(uint8_t manager, uint8_t info, char out[TIDE_WAL_KIND_NAME_BYTES])
{
    size_t row = row_of(manager);
    const char *kind = name_within_manager(manager, info);
    if (kind)
        snprintf(out, TIDE_WAL_KIND_NAME_BYTES, "%s/%s", managers[row].name, kind);
    else if (row != SIZE_MAX)
        snprintf(out, TIDE_WAL_KIND_NAME_BYTES, "%s/0x%02X", managers[row].name, info);
    else
        snprintf(out, TIDE_WAL_KIND_NAME_BYTES, "%s%03u/0x%02X",
                 manager >= TIDE_WAL_FIRST_CUSTOM ? "custom" : "unknown", manager, info);
    return out;
}
