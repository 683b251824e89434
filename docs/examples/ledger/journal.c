#include "journal.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FILE_PREFIX     "journal."
#define FILE_PATH_BYTES (PATH_MAX + 32)

struct frame {
    uint64_t checksum; /* Of the rest, starting from the frame's position. */
    uint64_t bytes;
    char record[JOURNAL_MAX_RECORD_BYTES];
};

#define HEADER_BYTES offsetof(struct frame, record)

static uint64_t frame_checksum(const struct frame *frame, uint64_t position)
{
    return checksum(position, &frame->bytes, sizeof frame->bytes + frame->bytes);
}

/* Turns an I/O result into 0, or the journal's lasting error. */
static int check(struct journal *journal, int64_t result)
{
    if (result < 0 && !journal->error)
        journal->error = (int)result;
    if (!journal->error)
        return 0;
    return tide_fail(journal->error, "the journal in %s failed: %s", journal->dir,
                     strerror(-journal->error));
}

static const char *path_of(const struct journal *journal, uint32_t number, char *out)
{
    snprintf(out, FILE_PATH_BYTES, "%s/" FILE_PREFIX "%u", journal->dir, number);
    return out;
}

/* Returns the bytes moved, which fall short only at the file's end, or a negative errno. */
static int64_t transfer(const tide_io *io, bool is_write, int file, void *data, size_t bytes,
                        uint64_t lsn)
{
    size_t done = 0;
    while (done < bytes) {
        struct iovec vector = {(char *)data + done, bytes - done};
        tide_io_request request = {.file = file, .vector_count = 1, .vectors = &vector};
        request.offset = lsn % (1ULL << JOURNAL_OFFSET_BITS) + done;
        (is_write ? io->write : io->read)(io->context, &request, 1);
        if (request.result < 0)
            return request.result;
        if (request.result == 0)
            return is_write ? -EIO : (int64_t)done;
        done += (size_t)request.result;
    }
    return (int64_t)done;
}

static int sync_file(struct journal *journal, int file)
{
    tide_io_request request = {.file = file};
    journal->io->sync(journal->io->context, &request, 1);
    return check(journal, request.result);
}

static int sync_directory(struct journal *journal)
{
    int file = journal->io->open(journal->io->context, journal->dir, O_RDONLY | O_DIRECTORY);
    if (file < 0)
        return check(journal, file);
    int error = sync_file(journal, file);
    journal->io->close(journal->io->context, file);
    return error;
}

/* Reads the frame at `lsn`. Gives 1, 0 where the file ends or is torn, or an error. */
static int read_frame(struct journal *journal, int file, uint64_t lsn, struct frame *frame)
{
    int64_t bytes = transfer(journal->io, false, file, frame, sizeof *frame, lsn);
    if (bytes < (int64_t)HEADER_BYTES)
        return check(journal, bytes);
    return frame->bytes <= (uint64_t)bytes - HEADER_BYTES &&
           frame->checksum == frame_checksum(frame, lsn);
}

static int replay_file(struct journal *journal, uint32_t number, journal_visitor *visit,
                       void *argument)
{
    char path[FILE_PATH_BYTES];
    int file = journal->io->open(journal->io->context, path_of(journal, number, path), O_RDONLY);
    if (file < 0)
        return check(journal, file);
    /* If only the process died, the last records may not be durable yet. Their pages will be. */
    int result = sync_file(journal, file);
    struct frame frame;
    uint64_t lsn = (uint64_t)number << JOURNAL_OFFSET_BITS;
    while (!result && (result = read_frame(journal, file, lsn, &frame)) > 0) {
        lsn += HEADER_BYTES + frame.bytes;
        result = visit(argument, frame.record, lsn);
    }
    journal->io->close(journal->io->context, file);
    return result;
}

static int note_file(void *pointer, const char *name, bool is_directory)
{
    struct journal *journal = pointer;
    if (is_directory || strncmp(name, FILE_PREFIX, strlen(FILE_PREFIX)) != 0)
        return 0;
    uint32_t number = (uint32_t)strtoul(name + strlen(FILE_PREFIX), NULL, 10);
    if (!journal->number || number < journal->oldest_number)
        journal->oldest_number = number;
    if (number > journal->number)
        journal->number = number;
    return 0;
}

int journal_replay(struct journal *journal, const tide_io *io, const char *dir,
                   journal_visitor *visit, void *argument)
{
    *journal = (struct journal){.io = io, .file = -1, .oldest_number = 1};
    snprintf(journal->dir, sizeof journal->dir, "%s", dir);
    int error = check(journal, io->list(io->context, dir, note_file, journal));
    if (!error)
        error = sync_directory(journal);
    for (uint32_t number = journal->oldest_number; number <= journal->number && !error; number++)
        error = replay_file(journal, number, visit, argument);
    return error;
}

void journal_close(struct journal *journal)
{
    if (journal->file >= 0)
        journal->io->close(journal->io->context, journal->file);
    journal->file = -1;
}

int journal_append(struct journal *journal, const void *record, size_t bytes)
{
    if (journal->error)
        return check(journal, 0);
    struct frame frame;
    frame.bytes = bytes;
    memcpy(frame.record, record, bytes);
    frame.checksum = frame_checksum(&frame, journal->end_lsn);
    int64_t result =
        transfer(journal->io, true, journal->file, &frame, HEADER_BYTES + bytes, journal->end_lsn);
    journal->end_lsn += HEADER_BYTES + bytes;
    return check(journal, result);
}

int journal_flush(struct journal *journal, uint64_t lsn)
{
    if (journal->error || journal->file < 0 || lsn <= journal->durable_lsn)
        return check(journal, 0);
    journal->durable_lsn = journal->end_lsn;
    return sync_file(journal, journal->file);
}

int journal_begin_file(struct journal *journal)
{
    int error = journal_flush(journal, journal->end_lsn);
    if (error)
        return error;
    journal_close(journal);
    char path[FILE_PATH_BYTES];
    journal->file = journal->io->open(
        journal->io->context, path_of(journal, ++journal->number, path), O_WRONLY | O_CREAT);
    journal->end_lsn = journal->durable_lsn = (uint64_t)journal->number << JOURNAL_OFFSET_BITS;
    return journal->file < 0 ? check(journal, journal->file) : sync_directory(journal);
}

/* Oldest first, and each durably, so that the files left never have a gap. */
int journal_remove_old_files(struct journal *journal)
{
    int error = check(journal, 0);
    while (journal->oldest_number < journal->number && !error) {
        char path[FILE_PATH_BYTES];
        path_of(journal, journal->oldest_number++, path);
        error = check(journal, journal->io->unlink(journal->io->context, path));
        if (!error)
            error = sync_directory(journal);
    }
    return error;
}
