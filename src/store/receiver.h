/* Takes records from a folder of another store's segments into a standby's own log.
 *
 * Each pass starts by reading again the last record that it took. That proves that the folder still
 * continues the standby's log: a primary that lost its unsynced tail may have written another. */
#ifndef TIDEPOOL_STORE_RECEIVER_H
#define TIDEPOOL_STORE_RECEIVER_H

#include "store/state.h"

/* How hard a pass looks for log that it cannot reach. */
enum pass_kind {
    PASS_ROUTINE,  /* Not at all, if it takes records and then meets a plain end. */
    PASS_THOROUGH, /* A gap is an error; a hole in a segment that is being copied is not. */
    PASS_LAST,     /* No more will come, so any such log is an error. */
};

/* One thread at a time may use it. */
struct receiver {
    tide_store *store;
    struct wal_folder source;
    bool is_original; /* The folder is a store's own, so it is always written in order. */
    tide_wal_reader *reader;
    struct wal_record_header last_header; /* Of the last record in the standby's log. */
    uint64_t held_segment;

    /* Hears that the standby's log is durable up to `received_lsn`, and that the folder's goes at
     * least to `source_lsn`. Returns false to cut the pass short. */
    bool (*on_received)(void *context, tide_lsn received_lsn, tide_lsn source_lsn);
    void *context;
};

/* The caller has set `store` and the callback. `wal_dir` may also be the primary's directory. */
int tp_receiver_open(struct receiver *receiver, const char *wal_dir);
void tp_receiver_close(struct receiver *receiver);

int tp_receiver_pass(struct receiver *receiver, enum pass_kind kind);

#endif
