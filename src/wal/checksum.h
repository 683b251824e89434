/* CRC-32C for kernels. Most records are so short that a library's set-up for its vector loop would
 * cost several times the work, so they take the CPU's own instruction, where there is one. */
#ifndef TIDEPOOL_WAL_CHECKSUM_H
#define TIDEPOOL_WAL_CHECKSUM_H

#include "wal/record.h"

#include <isa-l/crc.h>

#ifdef __SSE4_2__
#include <nmmintrin.h>

#define SHORT_BYTES 256

static ALWAYS_INLINE uint32_t short_crc(uint32_t crc, const uint8_t *bytes, size_t count)
{
    const uint8_t *end = bytes + count;
    uint64_t wide = crc, word;
    for (size_t words = count / sizeof word; words > 0; words--, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        wide = _mm_crc32_u64(wide, word);
    }
    crc = (uint32_t)wide;
    struct fields fields = {bytes, end, false};
    if (count & sizeof(uint32_t))
        crc = _mm_crc32_u32(crc, TAKE(&fields, uint32_t));
    if (count & sizeof(uint16_t))
        crc = _mm_crc32_u16(crc, TAKE(&fields, uint16_t));
    return count & 1 ? _mm_crc32_u8(crc, *fields.next) : crc;
}
#endif

static ALWAYS_INLINE uint32_t add_to_crc(uint32_t crc, const void *bytes, size_t count)
{
#ifdef __SSE4_2__
    if (LIKELY(count <= SHORT_BYTES))
        return short_crc(crc, bytes, count);
#endif
    assert(count <= INT_MAX);
    return crc32_iscsi((unsigned char *)bytes, (int)count, crc);
}

#endif
