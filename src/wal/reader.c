/* Finds the records in a log's pages, and tells them from whatever lies past its end. */
#include "wal/reader.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "wal/record.h"
#include "wal/source.h"

#include <stdarg.h>
#include <stdio.h>

/* Small enough to stay in a core's own cache between the read and the decoding. */
#define WINDOW_BYTES (16 * WAL_PAGE_BYTES)

/* The steps below return 0, a negative errno, or one of these. */
enum {
    LOG_ENDS = 1,
    RECORD_ABANDONED,
};

struct tide_wal_reader {
    tide_wal_end end; /* The next record follows end.end_lsn. */
    /* The page that holds end.end_lsn has been checked, and is in the window up to here. */
    tide_lsn checked_lsn;
    tide_lsn window_lsn;
    size_t window_bytes;
    uint8_t *window;
    bool is_window_stale; /* It was filled before the current call. */
    bool seeks_first_record;

    const struct wal_record_header *header; /* In the window, or in `joined`. */
    uint8_t *joined;                        /* A record that spans pages, without their headers. */
    size_t joined_capacity;
    struct decoded_record decoded;

    tide_io *own_io;
    struct wal_source source;
};

__attribute__((cold, format(printf, 4, 5))) static int
end_log(tide_wal_reader *reader, tide_wal_end_cause cause, tide_lsn lsn, const char *format, ...)
{
    char what[sizeof reader->end.reason - 24];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    snprintf(reader->end.reason, sizeof reader->end.reason, "%s at " TIDE_LSN_FORMAT, what,
             TIDE_LSN_ARGS(lsn));
    reader->end.cause = cause;
    return LOG_ENDS;
}

#ifdef __clang_analyzer__
#define end_log(...) (end_log(__VA_ARGS__), LOG_ENDS)
#endif

/* ---- Pages ---- */

static tide_lsn page_of(tide_lsn lsn)
{
    return lsn & ~(tide_lsn)(WAL_PAGE_BYTES - 1);
}

static const void *window_at(const tide_wal_reader *reader, tide_lsn lsn)
{
    return reader->window + (lsn - reader->window_lsn);
}

static tide_lsn past_page_header(const tide_wal_reader *reader, tide_lsn page_lsn)
{
    return page_lsn + wal_page_header_bytes(page_lsn, reader->source.segment_bytes);
}

static int end_at_missing_bytes(tide_wal_reader *reader, tide_lsn lsn)
{
    return end_log(reader, TIDE_WAL_END_NO_SEGMENT, lsn, "segment %s %s",
                   strrchr(reader->source.path, '/') + 1,
                   reader->source.file < 0 ? "is absent" : "stops short");
}

static int check_page(tide_wal_reader *reader, tide_lsn lsn)
{
    const struct wal_long_page_header *header = window_at(reader, lsn);
    const struct wal_page_header *page = &header->page;
    bool is_long = lsn % reader->source.segment_bytes == 0;
    if (page->magic == 0 && page->address == 0)
        return end_log(reader, TIDE_WAL_END_ZEROS, lsn, "a page of zeros");
    if (page->magic != WAL_PAGE_MAGIC)
        return end_log(reader, TIDE_WAL_END_BAD_PAGE, lsn, "a page with magic number %04X",
                       page->magic);
    if (page->address != lsn)
        return end_log(reader, TIDE_WAL_END_OLD_PAGE, lsn,
                       "a recycled page, written for " TIDE_LSN_FORMAT ",",
                       TIDE_LSN_ARGS(page->address));
    if (page->flags & ~WAL_PAGE_ALL_FLAGS || is_long != !!(page->flags & WAL_PAGE_LONG_HEADER))
        return end_log(reader, TIDE_WAL_END_BAD_PAGE, lsn, "a page with flags %04X", page->flags);
    if (is_long && (header->system_id != reader->source.system_id ||
                    header->segment_bytes != reader->source.segment_bytes ||
                    header->page_bytes != WAL_PAGE_BYTES))
        return end_log(reader, TIDE_WAL_END_BAD_PAGE, lsn, "a segment of another system");
    if (page->timeline < reader->end.timeline && lsn > page_of(reader->end.end_lsn))
        return end_log(reader, TIDE_WAL_END_OLD_PAGE, lsn, "a page of the older timeline %u",
                       page->timeline);
    return 0;
}

/* Brings a page into the window and checks it. Its file may end inside it: see checked_lsn. */
static int enter_page(tide_wal_reader *reader, tide_lsn lsn)
{
    reader->checked_lsn = 0;
    if (lsn - reader->window_lsn >= reader->window_bytes) {
        int64_t bytes = tp_wal_source_read(&reader->source, lsn, reader->window, WINDOW_BYTES);
        reader->window_lsn = lsn;
        reader->window_bytes = (size_t)MAX(bytes, 0);
        if (bytes < 0)
            return (int)bytes;
    }
    tide_lsn limit = MIN(lsn + WAL_PAGE_BYTES, reader->window_lsn + reader->window_bytes);
    if (limit < past_page_header(reader, lsn))
        return end_at_missing_bytes(reader, limit);
    int result = check_page(reader, lsn);
    if (result == 0)
        reader->checked_lsn = limit;
    return result;
}

/* ---- Records ---- */

static ALWAYS_INLINE int check_link(tide_wal_reader *reader, const struct wal_record_header *header,
                                    tide_lsn lsn)
{
    tide_lsn expected = reader->end.last_lsn;
    if (LIKELY(expected ? header->previous_lsn == expected : header->previous_lsn < lsn))
        return 0;
    return end_log(reader, TIDE_WAL_END_BAD_LINK, lsn,
                   "a record that links back to " TIDE_LSN_FORMAT,
                   TIDE_LSN_ARGS(header->previous_lsn));
}

/* Takes a whole record, which ends just before `end_lsn`, as the next if it is sound. */
static ALWAYS_INLINE int accept_record(tide_wal_reader *reader,
                                       const struct wal_record_header *header, tide_lsn lsn,
                                       tide_lsn end_lsn)
{
    int result = check_link(reader, header, lsn);
    if (UNLIKELY(result != 0))
        return result;
    if (UNLIKELY(tp_wal_record_checksum(header) != header->checksum))
        return end_log(reader, TIDE_WAL_END_BAD_CHECKSUM, lsn, "a record with a wrong checksum");
    const char *fault = tp_wal_decode(header, &reader->decoded);
    if (UNLIKELY(fault))
        return tide_fail(-EBADMSG, "the record at " TIDE_LSN_FORMAT " in %s has %s",
                         TIDE_LSN_ARGS(lsn), reader->source.dir, fault);

    tide_wal_record *record = &reader->decoded.record;
    if (UNLIKELY(record->manager == TIDE_WAL_XLOG && record->info == XLOG_SWITCH))
        end_lsn = roundup(end_lsn, reader->source.segment_bytes);
    reader->header = header;
    reader->end.last_lsn = record->lsn = lsn;
    reader->end.end_lsn = record->end_lsn = wal_align(end_lsn);
    return 0;
}

static int enter_continuation(tide_wal_reader *reader, tide_lsn lsn, size_t remaining_bytes)
{
    int result = enter_page(reader, lsn);
    if (result != 0)
        return result;
    const struct wal_page_header *page = window_at(reader, lsn);
    if (page->flags & WAL_PAGE_OVERWRITES)
        return RECORD_ABANDONED;
    if (!(page->flags & WAL_PAGE_CONTINUES) || page->remaining_bytes != remaining_bytes)
        return end_log(reader, TIDE_WAL_END_BAD_PAGE, lsn,
                       "a page that does not continue the record before it");
    return 0;
}

/* Gathers a record's pieces into `joined`, and moves *lsn past them. The length is not yet to be
 * trusted, so memory grows only as pages confirm it. */
static int join_record(tide_wal_reader *reader, tide_lsn *lsn, size_t total_bytes)
{
    for (size_t done = 0;;) {
        size_t piece = MIN(total_bytes - done, page_of(*lsn) + WAL_PAGE_BYTES - *lsn);
        if (*lsn + piece > reader->checked_lsn)
            return end_at_missing_bytes(reader, reader->checked_lsn);
        uint8_t *joined = tp_grow(reader->joined, &reader->joined_capacity, done + piece, 1);
        if (!joined)
            return -ENOMEM;
        reader->joined = joined;
        memcpy(joined + done, window_at(reader, *lsn), piece);
        done += piece;
        *lsn += piece;
        if (done == total_bytes)
            return 0;

        int result = enter_continuation(reader, *lsn, total_bytes - done);
        if (result == LOG_ENDS)
            reader->end.missing_lsn = *lsn;
        if (result != 0)
            return result;
        *lsn = past_page_header(reader, *lsn);
    }
}

/* Enters the page where a record should start, and moves *lsn past the page's header. */
static int find_start(tide_wal_reader *reader, tide_lsn *lsn)
{
    for (;; *lsn += WAL_PAGE_BYTES) {
        int result = enter_page(reader, page_of(*lsn));
        tide_lsn first = past_page_header(reader, page_of(*lsn));
        if (result != 0 || *lsn > first)
            return result;

        const struct wal_page_header *page = window_at(reader, page_of(*lsn));
        if (page->flags & WAL_PAGE_CONTINUES) {
            if (!reader->seeks_first_record)
                return end_log(reader, TIDE_WAL_END_BAD_PAGE, *lsn,
                               "a page that continues no record");
            first = wal_align(first + page->remaining_bytes);
        }
        if (page_of(first) == page_of(*lsn)) {
            *lsn = first;
            return 0;
        }
    }
}

/* Reads the record that follows *lsn, however it lies on the pages. */
static int read_from(tide_wal_reader *reader, tide_lsn *lsn)
{
    int result = find_start(reader, lsn);
    if (result != 0)
        return result;
    tide_lsn start = *lsn;
    if (start + sizeof(uint32_t) > reader->checked_lsn)
        return end_at_missing_bytes(reader, reader->checked_lsn);
    uint32_t bytes = *(const uint32_t *)window_at(reader, start);
    if (bytes == 0)
        return end_log(reader, TIDE_WAL_END_ZEROS, start, "a record length of 0");
    if (bytes < sizeof(struct wal_record_header) || bytes > TIDE_WAL_MAX_RECORD_BYTES)
        return end_log(reader, TIDE_WAL_END_BAD_LENGTH, start, "a record length of %u", bytes);

    result = join_record(reader, lsn, bytes);
    if (result == 0)
        result = accept_record(reader, (const void *)reader->joined, start, *lsn);
    if (result == 0) {
        const struct wal_page_header *page = window_at(reader, page_of(*lsn - 1));
        reader->end.timeline = page->timeline;
        reader->seeks_first_record = false;
    }
    return result;
}

static void forget_bytes(tide_wal_reader *reader)
{
    reader->checked_lsn = 0;
    reader->window_bytes = 0;
    reader->is_window_stale = false;
    tp_wal_source_forget(&reader->source);
}

static NEVER_INLINE int read_carefully(tide_wal_reader *reader)
{
    for (;;) {
        reader->end.cause = TIDE_WAL_END_NONE;
        reader->end.missing_lsn = 0;
        reader->end.reason[0] = '\0';
        tide_lsn lsn = reader->end.end_lsn;
        int result;
        /* A writer that found the last record torn goes on from the page that was missing. */
        while ((result = read_from(reader, &lsn)) == RECORD_ABANDONED)
            continue;
        if (result == 0) {
            reader->is_window_stale = true;
            return 0;
        }
        /* The log may have grown since the window was filled. */
        bool should_retry = result == LOG_ENDS && reader->is_window_stale;
        forget_bytes(reader);
        if (!should_retry)
            return result;
    }
}

int tide_wal_read(tide_wal_reader *reader, const tide_wal_record **out)
{
    ASSERT_OPEN(reader);
    /* Nearly every record lies within the page of the one before. */
    int result = LOG_ENDS;
    tide_lsn lsn = reader->end.end_lsn;
    if (LIKELY(lsn + sizeof(struct wal_record_header) <= reader->checked_lsn)) {
        const struct wal_record_header *header = window_at(reader, lsn);
        tide_lsn end_lsn = lsn + header->total_bytes;
        if (LIKELY(header->total_bytes >= sizeof *header && end_lsn <= reader->checked_lsn))
            result = accept_record(reader, header, lsn, end_lsn);
    }
    if (UNLIKELY(result == LOG_ENDS))
        result = read_carefully(reader);
    *out = result == 0 ? &reader->decoded.record : NULL;
    return MIN(result, 0);
}

/* ---- The reader ---- */

const struct wal_record_header *tp_wal_reader_bytes(const tide_wal_reader *reader)
{
    return reader->header;
}

tide_lsn tp_wal_reader_next_lsn(const tide_wal_reader *reader)
{
    return MAX(reader->end.end_lsn, past_page_header(reader, page_of(reader->end.end_lsn)));
}

void tide_wal_reader_get_end(const tide_wal_reader *reader, tide_wal_end *out)
{
    ASSERT_OPEN(reader);
    *out = reader->end;
}

void tide_wal_reader_seek(tide_wal_reader *reader, tide_lsn lsn)
{
    ASSERT_OPEN(reader);
    forget_bytes(reader);
    reader->end = (tide_wal_end){.end_lsn = wal_align(lsn)};
    reader->seeks_first_record = false;
}

int tide_wal_reader_open(const char *wal_dir, const tide_wal_reader_options *options,
                         tide_wal_reader **out)
{
    *out = NULL;
    tide_wal_reader_options settings = TIDE_WAL_READER_OPTIONS_INIT;
    int result =
        tp_read_options(&settings, sizeof settings, options, "TIDE_WAL_READER_OPTIONS_INIT");
    if (result < 0)
        return result;
    tide_wal_reader *reader = tp_allocate(1, sizeof *reader);
    if (!reader)
        return -ENOMEM;
    NOTE_OPEN(reader);
    reader->source.file = -1;
    reader->window = tp_allocate_aligned(IO_ALIGNMENT, WINDOW_BYTES);
    if (!reader->window)
        result = -ENOMEM;
    else if (!settings.io)
        result = tide_io_open(TIDE_IO_PLAIN, &reader->own_io);
    tide_lsn start_lsn = 0;
    if (result == 0)
        result = tp_wal_source_open(&reader->source, wal_dir, settings.io ?: reader->own_io,
                                    &settings, &start_lsn);
    if (result < 0) {
        tide_wal_reader_close(reader);
        return result;
    }
    tide_wal_reader_seek(reader, start_lsn);
    reader->seeks_first_record = !settings.start_lsn;
    *out = reader;
    return 0;
}

void tide_wal_reader_close(tide_wal_reader *reader)
{
    if (!reader)
        return;
    ASSERT_OPEN(reader);
    tp_wal_source_close(&reader->source);
    if (reader->own_io)
        tide_io_close(reader->own_io);
    free(reader->joined);
    free(reader->window);
    NOTE_CLOSED(reader);
    free(reader);
}
