/* Page images: decompressing them, and putting their holes back. */
#include "base/error.h"
#include "wal/format.h"

#include <lz4.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

/* PostgreSQL's own LZ format, which no library offers. Each bit of a control byte, from the lowest,
 * tells a literal byte from a match. A match has 4 bits of length and 12 of distance, and the
 * greatest length takes one more byte. */
static bool expand_pglz(const uint8_t *in, size_t in_bytes, uint8_t *out, size_t out_bytes)
{
    const uint8_t *end = in + in_bytes;
    size_t done = 0;
    /* A one above the control bits marks where they run out. */
    for (unsigned control = 1; in < end && done < out_bytes; control >>= 1) {
        if (control == 1)
            control = 0x100U | *in++;
        if (end - in < (control & 1 ? 2 : 1))
            return false;
        if (!(control & 1)) {
            out[done++] = *in++;
            continue;
        }
        size_t length = (in[0] & 0x0FU) + 3;
        size_t distance = (in[0] & 0xF0U) << 4 | in[1];
        in += 2;
        if (distance == 0 || distance > done || (length == 18 && in == end))
            return false;
        if (length == 18)
            length += *in++;
        /* A match may run into its own output; each copy then doubles what there is to copy. */
        const uint8_t *from = out + done - distance;
        for (length = MIN(length, out_bytes - done); length > 0; distance *= 2) {
            size_t step = MIN(length, distance);
            memcpy(out + done, from, step);
            done += step;
            length -= step;
        }
    }
    return in == end && done == out_bytes;
}

static int decompress(const uint8_t *in, size_t in_bytes, unsigned method, void *out,
                      size_t out_bytes)
{
    bool is_whole;
    if (method == TIDE_BLOCK_IMAGE_PGLZ) {
        is_whole = expand_pglz(in, in_bytes, out, out_bytes);
    } else if (method == TIDE_BLOCK_IMAGE_LZ4) {
        is_whole = LZ4_decompress_safe((const char *)in, out, (int)in_bytes, (int)out_bytes) ==
                   (int)out_bytes;
    } else {
        size_t result = ZSTD_decompress(out, out_bytes, in, in_bytes);
        if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
            return tp_fail_errno(-ENOMEM, "cannot decompress a page image");
        is_whole = result == out_bytes;
    }
    return is_whole ? 0 : tide_fail(-EBADMSG, "the page image does not decompress");
}

int tp_wal_expand_image(const uint8_t *image, size_t bytes, size_t hole_offset, size_t hole_bytes,
                        unsigned flags, void *page)
{
    unsigned method = flags & WAL_IMAGE_COMPRESSED;
    size_t kept_bytes = WAL_IMAGE_BYTES - hole_bytes;
    if (!image || hole_offset + hole_bytes > WAL_IMAGE_BYTES || (!method && bytes != kept_bytes))
        return tide_fail(-EBADMSG, "the page image is absent, or does not fit a page");

    uint8_t plain[WAL_IMAGE_BYTES];
    if (method) {
        int result = decompress(image, bytes, method, plain, kept_bytes);
        if (result < 0)
            return result;
        image = plain;
    }
    uint8_t *hole = mempcpy(page, image, hole_offset);
    memset(hole, 0, hole_bytes);
    memcpy(hole + hole_bytes, image + hole_offset, kept_bytes - hole_offset);
    return 0;
}

int tide_wal_restore_image(const tide_wal_block *block, void *page)
{
    return tp_wal_expand_image(block->image, block->image_bytes, block->hole_offset,
                               block->hole_bytes, block->flags, page);
}
