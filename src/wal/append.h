/* Appending a record. A short one is encoded under the lock, straight into the ring. A long one is
 * drafted first, so that the lock is held only to copy it:
 *
 *     wal_draft_begin(), append_lock_acquire(), wal_append_draft(), append_lock_release(),
 *     wal_draft_end()
 */
#ifndef TIDEPOOL_WAL_APPEND_H
#define TIDEPOOL_WAL_APPEND_H

#include "base/memory.h"
#include "wal/encode.h"
#include "wal/writer.h"

#define WAL_SHORT_RECORD_BYTES 256U
#define WAL_CLAIM_AHEAD_BYTES  4096U

struct wal_draft {
    const tide_wal_record *record;
    const struct wal_image *images;
    size_t most_bytes;
    struct wal_record_header *encoded; /* NULL for a short record. */
    uint32_t body_checksum;
    _Alignas(CACHE_LINE) uint8_t room[3 * WAL_IMAGE_BYTES]; /* Longer ones are allocated. */
};

/* Appends an encoded record that links to last_lsn. The caller holds append_lock, and then finds
 * the record's position in last_lsn and end_lsn. */
int tp_wal_append(struct wal_writer *writer, const struct wal_record_header *record);

/* images[i] is for the record's block i. Fails only with -ENOMEM. */
static ALWAYS_INLINE int wal_draft_begin(struct wal_draft *draft, const tide_wal_record *record,
                                         const struct wal_image *images)
{
    draft->record = record;
    draft->images = images;
    draft->most_bytes = wal_encoding_bytes(record, images);
    draft->encoded = NULL;
    if (LIKELY(draft->most_bytes <= WAL_SHORT_RECORD_BYTES))
        return 0;
    draft->encoded = draft->most_bytes <= sizeof draft->room
                         ? (void *)draft->room
                         : tp_allocate_aligned(CACHE_LINE, draft->most_bytes);
    if (!draft->encoded)
        return -ENOMEM;
    draft->body_checksum = DISPATCH(tp_wal_encode)(record, images, 0, draft->encoded);
    return 0;
}

static ALWAYS_INLINE void wal_draft_end(struct wal_draft *draft)
{
    if (UNLIKELY(draft->most_bytes > sizeof draft->room))
        free(draft->encoded);
}

/* The core that wrote the ring out still shares its lines, and taking the lock waits for stores. */
static ALWAYS_INLINE void wal_claim_line(const uint8_t *address)
{
#ifdef __x86_64__
    __asm__ volatile("prefetchw %0" : : "m"(*address));
#else
    __builtin_prefetch(address, 1);
#endif
}

static ALWAYS_INLINE void wal_publish(struct wal_writer *writer, tide_lsn lsn, tide_lsn end_lsn)
{
    writer->last_lsn = lsn;
    writer->records++;
    RACE_POINT("append publish");
    atomic_store_explicit(&writer->end_lsn, end_lsn, memory_order_release);
    for (lsn = MAX(lsn, end_lsn - WAL_CLAIM_AHEAD_BYTES); lsn < end_lsn; lsn += CACHE_LINE)
        wal_claim_line(wal_ring_at(writer, lsn + WAL_CLAIM_AHEAD_BYTES));
}

/* As tp_wal_append(). */
static ALWAYS_INLINE int wal_append_draft(struct wal_writer *writer, struct wal_draft *draft)
{
    if (UNLIKELY(draft->encoded)) {
        wal_relink(draft->encoded, draft->body_checksum, writer->last_lsn);
        return tp_wal_append(writer, draft->encoded);
    }
    tide_lsn lsn = atomic_load_explicit(&writer->end_lsn, memory_order_relaxed);
    bool fits_in_place = wal_page_start(lsn - 1) == wal_page_start(lsn + draft->most_bytes) &&
                         lsn + draft->most_bytes <= writer->check_lsn &&
                         atomic_load_explicit(&writer->is_sound, memory_order_relaxed);
    struct wal_record_header *out =
        (void *)(fits_in_place ? wal_ring_at(writer, lsn) : draft->room);
    DISPATCH(tp_wal_encode)(draft->record, draft->images, writer->last_lsn, out);
    if (UNLIKELY(!fits_in_place))
        return tp_wal_append(writer, out);
    wal_publish(writer, lsn, wal_align(lsn + out->total_bytes));
    return 0;
}

#endif
