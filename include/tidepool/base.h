/* What every part of Tidepool shares: errors, the version, and facts about the machine.
 *
 * Calls return 0 or a negative errno. Damaged data is -EBADMSG. The library never prints, exits
 * or handles a signal, and a thread needs no set-up call. */
#ifndef TIDEPOOL_BASE_H
#define TIDEPOOL_BASE_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TIDE_VERSION_MAJOR 0
#define TIDE_VERSION_MINOR 2
#define TIDE_VERSION_PATCH 0

/* clang-format off */
#ifdef __cplusplus
#define TIDE_BEGIN_API extern "C" { _Pragma("GCC visibility push(default)")
#define TIDE_END_API   _Pragma("GCC visibility pop") }
#else
#define TIDE_BEGIN_API _Pragma("GCC visibility push(default)")
#define TIDE_END_API   _Pragma("GCC visibility pop")
#endif
/* clang-format on */

TIDE_BEGIN_API

/* The running library's version, such as "0.1.0". */
const char *tide_version(void);

/* A sentence about the calling thread's last failure, naming the file, block and cause.
 * It is valid until that thread's next call into the library. */
const char *tide_last_error(void);

/* Sets that sentence and returns `code`. Callbacks use it to say why they failed.
 * tide_last_error() may be among the arguments. */
int tide_fail(int code, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));
#ifdef __clang_analyzer__ /* It cannot see what a variadic function returns. */
#define tide_fail(code, ...) (tide_fail(code, __VA_ARGS__), (code))
#endif

/* Bytes that this process can still use without swapping, within its cgroup's limit. */
uint64_t tide_memory_available(void);

/* Vector code runs at the best level that the CPU has. All levels give the same results. */
typedef enum {
    TIDE_ISA_BASELINE,
    TIDE_ISA_AVX2,
    TIDE_ISA_AVX512,
} tide_isa;

tide_isa tide_isa_get(void);

/* Sets the level for the whole process, to compare or test levels. Thread-safe.
 * Fails with -ENOTSUP if the CPU lacks it. */
int tide_isa_set(tide_isa isa);

/* "baseline", "avx2" or "avx512". */
const char *tide_isa_name(tide_isa isa);

TIDE_END_API

#endif
