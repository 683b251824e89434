/* Any file as a trace, through its parser and the reference policies. */
#include "bench/pool/trace.h"
#include "tests/fuzz/fuzz.h"

#include <zstd.h>

#define MEMORY_BYTES (256 * KIB)
#define FRAMES       4

static bool run(struct fields input)
{
    size_t bytes = fields_left(&input);
    char *data = memcpy(allocate(bytes + 1, 1), input.next, bytes);
    struct trace trace;
    bool is_read = TOLERATE(parse_trace("trace", data, bytes, MEMORY_BYTES, &trace));
    free(data);
    if (!is_read)
        return false;
    EXPECT(trace.length > 0 && trace.length <= MEMORY_BYTES / TRACE_BYTES_PER_REFERENCE);
    uint64_t least_misses = optimal_misses(&trace, FRAMES);
    EXPECT(trace.block_count <= least_misses && least_misses <= clock_sweep_misses(&trace, FRAMES));
    free(trace.blocks);
    return true;
}

static void make_seeds(struct seeds *seeds)
{
    const char *const *texts = WORDS("7\n8\n9\n7\n8\n", "7 30 0 0\n18446744073709551615 2 0 1",
                                     "\xef\xbb\xbf# note\r\n 7\t3 # more\r\n\r\n7 2\r");
    for (; *texts; texts++) {
        char packed[256];
        size_t bytes = ZSTD_compress(packed, sizeof packed, *texts, strlen(*texts), 1);
        EXPECT(!ZSTD_isError(bytes));
        add_seed(seeds, *texts, strlen(*texts), "", 0);
        add_seed(seeds, packed, bytes, packed, bytes);
    }
}

const struct fuzz_target trace_target = {"trace", 0, make_seeds, run, 5000};
