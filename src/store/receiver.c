#include "store/receiver.h"

#include "storage/file.h"
#include "store/holds.h"
#include "wal/append.h"
#include "wal/reader.h"
#include "wal/record.h"
#include "wal/survey.h"

#include <stdlib.h>
#include <string.h>

#define DELIVERY_BYTES         (8U << 20) /* In a backlog, replay is given this much at a time. */
#define ROUTINE_PATIENCE_BYTES (64U << 10)
#define LAST_PATIENCE_BYTES    (1U << 20)

enum {
    PASS_CUT_SHORT = 1,
};

/* Where one reading of the folder stopped. */
struct reading {
    tide_wal_end end;
    bool found_last_record;
    bool took_records;
};

static tide_lsn received_lsn(const struct receiver *receiver)
{
    return atomic_load(&receiver->store->writer->end_lsn);
}

/* ---- Taking records ---- */

/* Best effort: a hold that stays behind keeps too much, and the folder may be read-only. */
static void move_hold(struct receiver *receiver)
{
    tide_lsn lsn = receiver->store->writer->last_lsn;
    uint64_t segment = lsn / receiver->source.segment_bytes;
    if (segment == receiver->held_segment)
        return;
    receiver->held_segment = segment;
    struct store_control control = tp_store_get_control(receiver->store);
    (void)tp_hold_write(&receiver->source, control.standby_name, lsn);
}

static int deliver(struct receiver *receiver, tide_lsn source_lsn)
{
    tide_lsn lsn = received_lsn(receiver);
    int error = tp_wal_flush(receiver->store->writer, lsn);
    if (error)
        return error;
    return receiver->on_received(receiver->context, lsn, MAX(lsn, source_lsn)) ? 0 : PASS_CUT_SHORT;
}

/* The primary may itself have been a standby, and been promoted since. */
static int follow_timeline(struct receiver *receiver, const tide_wal_record *record)
{
    if (record->manager != TIDE_WAL_XLOG || record->info != XLOG_END_OF_RECOVERY)
        return 0;
    struct fields fields = fields_of(record);
    uint32_t timeline = TAKE(&fields, struct wal_end_of_recovery).timeline;
    return timeline > receiver->store->writer->timeline
               ? tp_store_switch_timeline(receiver->store, timeline, true)
               : 0;
}

static int take_record(struct receiver *receiver, const tide_wal_record *record)
{
    struct wal_writer *writer = receiver->store->writer;
    const struct wal_record_header *header = tp_wal_reader_bytes(receiver->reader);
    int error = follow_timeline(receiver, record);
    if (error)
        return error;
    append_lock_acquire(&writer->append_lock);
    error = tp_wal_append(writer, header);
    append_lock_release(&writer->append_lock);
    receiver->last_header = *header;
    if (!error && received_lsn(receiver) != record->end_lsn)
        return tide_fail(-EBADMSG, "no store wrote the record at " TIDE_LSN_FORMAT " in %s",
                         TIDE_LSN_ARGS(record->lsn), receiver->source.path);
    return error;
}

static int fail_as_diverged(const struct receiver *receiver)
{
    return tide_fail(-EXDEV,
                     "the log in %s lacks the standby's last record, at " TIDE_LSN_FORMAT
                     ": it is damaged, or the two have taken different courses",
                     receiver->source.path, TIDE_LSN_ARGS(receiver->store->writer->last_lsn));
}

static int take_records(struct receiver *receiver, struct reading *reading)
{
    const struct wal_writer *writer = receiver->store->writer;
    const tide_wal_record *record;
    tide_wal_reader_seek(receiver->reader, writer->last_lsn);
    int result = tide_wal_read(receiver->reader, &record);
    *reading = (struct reading){.found_last_record = record != NULL};
    if (record && memcmp(tp_wal_reader_bytes(receiver->reader), &receiver->last_header,
                         sizeof receiver->last_header) != 0)
        return fail_as_diverged(receiver);

    while (!result && record && !(result = tide_wal_read(receiver->reader, &record)) && record) {
        reading->took_records = true;
        result = take_record(receiver, record);
        if (!result && record->end_lsn >= atomic_load(&writer->durable_lsn) + DELIVERY_BYTES)
            result = deliver(receiver, 0);
    }
    tide_wal_reader_get_end(receiver->reader, &reading->end);
    return result;
}

/* ---- Telling the log's end from a gap ---- */

static int check_for_gap(const struct receiver *receiver, const struct reading *reading,
                         const struct wal_survey *survey)
{
    const struct wal_folder *source = &receiver->source;
    tide_lsn stop_lsn = reading->end.missing_lsn ?: reading->end.end_lsn;
    uint64_t needed = stop_lsn / source->segment_bytes;
    if (reading->end.cause != TIDE_WAL_END_NO_SEGMENT ||
        survey->written_lsn <= (needed + 1) * source->segment_bytes)
        return 0;
    struct wal_segment_list list;
    int error = tp_wal_list_segments(source, &list);
    bool is_present = false;
    for (size_t i = 0; i < list.count; i++)
        is_present |= list.items[i].number == needed;
    free(list.items);
    if (error || is_present)
        return error;
    return tide_fail(-ENODATA,
                     "the log in %s has a gap: %s, yet later ones are there; supply it, or make a "
                     "new base copy",
                     source->path, reading->end.reason);
}

struct landmark {
    tide_lsn lsn; /* 0 if there is none. */
    struct wal_record_header header;
};

/* Finds the last of the records that start from `lsn` to before `end_lsn`. */
static int find_landmark(const struct wal_folder *folder, tide_lsn lsn, tide_lsn end_lsn,
                         struct landmark *out)
{
    const tide_wal_record *record;
    tide_wal_reader *reader = NULL;
    *out = (struct landmark){0};
    int error = tp_store_open_reader(folder, lsn, &reader);
    while (!error && !(error = tide_wal_read(reader, &record)) && record && record->lsn < end_lsn)
        *out = (struct landmark){record->lsn, *tp_wal_reader_bytes(reader)};
    tide_wal_reader_close(reader);
    return error;
}

/* A folder without the standby's last record may be only behind. Or its primary lost that record in
 * a power cut, and has since put commits where the standby has others. */
static int check_same_course(const struct receiver *receiver, const struct wal_survey *survey)
{
    const struct wal_folder *own_log = &receiver->store->writer->folder;
    struct landmark theirs, ours;
    if (!survey->durable_lsn)
        return 0;
    int error =
        find_landmark(&receiver->source, survey->durable_lsn, received_lsn(receiver), &theirs);
    if (error || !theirs.lsn || (error = find_landmark(own_log, theirs.lsn, theirs.lsn + 1, &ours)))
        return error;
    tide_lsn redo_lsn = tp_store_get_control(receiver->store).redo_lsn;
    bool is_recycled = theirs.lsn < redo_lsn - redo_lsn % own_log->segment_bytes;
    return is_recycled || memcmp(&theirs, &ours, sizeof ours) == 0 ? 0 : fail_as_diverged(receiver);
}

/* The survey was made before the reading, which should therefore have got at least as far. */
static int judge(const struct receiver *receiver, const struct reading *reading,
                 const struct wal_survey *survey, enum pass_kind kind)
{
    if (survey->met_other_system)
        return tide_fail(-EXDEV, "%s has the log of another store", receiver->source.path);
    int error = check_for_gap(receiver, reading, survey);
    if (!error && !reading->found_last_record)
        error = check_same_course(receiver, survey);
    if (error || survey->durable_lsn <= received_lsn(receiver) ||
        (kind != PASS_LAST && !receiver->is_original))
        return error;
    if (!reading->found_last_record)
        return fail_as_diverged(receiver);
    return tide_fail(
        -EBADMSG, "the log in %s is known to reach " TIDE_LSN_FORMAT ", but is damaged: %s",
        receiver->source.path, TIDE_LSN_ARGS(survey->durable_lsn), reading->end.reason);
}

static int look_beyond(struct receiver *receiver, struct reading *reading, enum pass_kind kind)
{
    tide_lsn from_lsn = reading->found_last_record ? receiver->store->writer->last_lsn : 0;
    uint32_t patience_bytes = kind == PASS_LAST ? LAST_PATIENCE_BYTES : ROUTINE_PATIENCE_BYTES;
    struct wal_survey survey;
    int result = tp_wal_survey(&receiver->source, from_lsn, patience_bytes, &survey);
    if (result || (result = take_records(receiver, reading)) ||
        (result = deliver(receiver, survey.durable_lsn)))
        return result;
    return judge(receiver, reading, &survey, kind);
}

int tp_receiver_pass(struct receiver *receiver, enum pass_kind kind)
{
    struct reading reading;
    int result = take_records(receiver, &reading);
    if (!result && !(result = deliver(receiver, 0)) &&
        (kind != PASS_ROUTINE || !reading.took_records || reading.end.cause != TIDE_WAL_END_ZEROS))
        result = look_beyond(receiver, &reading, kind);
    if (result >= 0 && kind != PASS_LAST)
        move_hold(receiver);
    return MIN(result, 0);
}

/* ---- Opening ---- */

static int find_source(struct receiver *receiver, const char *wal_dir)
{
    tide_store *store = receiver->store;
    struct wal_folder *source = &receiver->source;
    *source = store->writer->folder;
    char given[PATH_MAX], parent[PATH_MAX];
    tide_file_info info;
    int error = tp_absolute_path(given, wal_dir);
    if (error || (error = tp_path(parent, "%s/..", given)))
        return error;
    if ((error = store->io.stat(store->io.context, given, &info)) || !info.is_directory)
        return tp_fail_errno(error ?: -ENOTDIR, "cannot follow the log in %s", given);

    struct store_control control;
    /* A store's directory has no segments, so taken for a folder of them it would look idle. */
    if ((error = tp_store_control_read(&store->io, given, &control)) && error != -ENOENT)
        return error;
    bool is_store = !error;
    receiver->is_original = is_store || (strcmp(strrchr(given, '/') + 1, STORE_WAL_FOLDER) == 0 &&
                                         tp_store_control_read(&store->io, parent, &control) == 0);
    if ((error = tp_path(source->path, "%s%s", given, is_store ? "/" STORE_WAL_FOLDER : "")) ||
        !receiver->is_original)
        return error;
    if (control.system_id != source->system_id)
        return tide_fail(-EXDEV, "%s has the log of another store", source->path);
    if (strcmp(source->path, store->writer->folder.path) == 0 ||
        (control.is_standby && strcmp(control.standby_name, store->control.standby_name) == 0))
        return tide_fail(-EINVAL, "%s is the standby's own log, not its primary's", source->path);
    return 0;
}

static int load_last_header(struct receiver *receiver)
{
    const struct wal_writer *writer = receiver->store->writer;
    struct landmark last;
    int error = find_landmark(&writer->folder, writer->last_lsn, writer->last_lsn + 1, &last);
    receiver->last_header = last.header;
    if (!error && !last.lsn)
        return tide_fail(-EBADMSG, "%s has no record to go on from", writer->folder.path);
    return error;
}

int tp_receiver_open(struct receiver *receiver, const char *wal_dir)
{
    int error = find_source(receiver, wal_dir);
    if (error || (error = load_last_header(receiver)))
        return error;
    return tp_store_open_reader(&receiver->source, receiver->store->writer->last_lsn,
                                &receiver->reader);
}

void tp_receiver_close(struct receiver *receiver)
{
    tide_wal_reader_close(receiver->reader);
    receiver->reader = NULL;
}
