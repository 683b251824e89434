/* What all of the command's code uses. Unlike the library, it exits on failure. */
#ifndef TIDEPOOL_CLI_SUPPORT_H
#define TIDEPOOL_CLI_SUPPORT_H

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h> /* MIN, MAX */
#include <tidepool/base.h>

#define LENGTH_OF(array)   (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(first) __attribute__((format(printf, first, (first) + 1)))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

#define EXIT_USAGE 2

/* Both print "tidepool: <message>", where %m is errno's text. Any thread may call them. */
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);       /* Exits with 1. */
_Noreturn void die_usage(const char *format, ...) PRINTF_LIKE(1); /* Exits with 2. */

/* For a signal handler that is about to end the process: threads that fail from now on just wait,
 * since the clean-up is what made them fail. */
void silence_failures(void);

/* Dies with tide_last_error() if a library call failed. */
static inline void must(int result)
{
    if (__builtin_expect(result < 0, 0))
        die("%s", tide_last_error());
}

/* Zeros, for free(). */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
void *reallocate(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* What these return lasts until exit, and is not to be freed. */
void *allocate_forever(size_t bytes) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
char *vformat_text(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
char *format_size(uint64_t bytes);  /* "128 MB", "1.5 GB" */
char *format_count(uint64_t count); /* "16,384" */
/* In single quotes, with those inside doubled: a literal for SQL or gnuplot. */
char *quote_text(const char *text);

/* A list of strings that ends with NULL, as argv does. All zeros is empty; it is never freed. */
struct words {
    const char **items;
    size_t count;
};

void words_add(struct words *words, const char *word);
/* `more` ends with NULL, or is NULL. */
void words_add_all(struct words *words, const char *const *more);

/* Returns the word's index, after adding a copy of it if it is new. */
size_t words_intern(struct words *words, const char *word);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A whole file, followed by a zero byte, for free(). `bytes` may be NULL. */
char *read_file(const char *path, size_t *bytes);
void write_file(const char *path, const void *data, size_t bytes);

/* How many cores this process may run on. */
unsigned usable_cores(void);

/* The monotonic clock. */
uint64_t now_ns(void);

/* One line of status on standard error, if that is a terminal. Each call replaces the last. */
void progress(const char *format, ...) PRINTF_LIKE(1);
/* "<what>: 42%". Cheap enough to call often, from any thread. */
void progress_share(const char *what, uint64_t done, uint64_t total);
/* Call this before printing results. Safe in a signal handler. */
void progress_clear(void);

#endif
