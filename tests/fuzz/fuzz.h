/* Fuzz targets. libfuzzer.c runs them under libFuzzer, and seeded_test.c briefly in `make check`.
 *
 * An input is some whole pages, then a tail whose meaning is the target's. */
#ifndef TIDEPOOL_TESTS_FUZZ_FUZZ_H
#define TIDEPOOL_TESTS_FUZZ_FUZZ_H

#include "base/error.h"
#include "cli/support.h"
#include "tests/page/model.h"
#include "wal/record.h"

#define FUZZ_MAX_BYTES (4 * TIDE_PAGE_BYTES)

struct seeds {
    const char *scratch; /* An empty folder. */
    size_t count;
    struct seed {
        uint8_t *data;
        size_t bytes;
    } * items;
};

/* Adds the two parts as one input, unless that is too long. */
void add_seed(struct seeds *seeds, const void *head, size_t head_bytes, const void *tail,
              size_t tail_bytes);
void free_seeds(struct seeds *seeds);

struct fuzz_target {
    const char *name;
    size_t max_pages;
    void (*make_seeds)(struct seeds *seeds);
    /* Returns whether the code under test accepted the input, as it should a seed. */
    bool (*run)(struct fields input);
    uint32_t quick_runs; /* Mutations in `make check`. */
};

extern const struct fuzz_target page_target, table_target, record_target, log_target,
    control_target, trace_target;

#define FUZZ_TARGET_COUNT 6
extern const struct fuzz_target *const fuzz_targets[FUZZ_TARGET_COUNT];

bool fuzz_run(const struct fuzz_target *target, const uint8_t *data, size_t bytes);

/* Changes some bytes, of which there may be `capacity`, and returns their new count. */
typedef size_t byte_mutator(uint8_t *data, size_t bytes, size_t capacity);

/* Aims `mutate` at the tail, or at a page's header, line pointers or item headers: most of a page
 * is payload that nothing parses. */
size_t fuzz_mutate(const struct fuzz_target *target, struct random *random, byte_mutator *mutate,
                   uint8_t *data, size_t bytes, size_t capacity);

/* Whether the page is initialized and its items are in bounds and apart. Where redirects lead is up
 * to whoever makes a change, so that does not count. */
bool is_sound(const struct page *page);

/* A copy with no room around it, so that a sanitizer sees any overrun. For free(). */
void *exact_copy(const void *data, size_t bytes);

/* A call may refuse its input, but must then say why. Returns whether it succeeded. */
#define TOLERATE(call) (tp_clear_error(), tolerate(__FILE__, __LINE__, #call, call))
bool tolerate(const char *file, int line, const char *text, int64_t result);

#endif
