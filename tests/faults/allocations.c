#include "tests/faults/allocations.h"

#include "base/macros.h"
#include "tests/support/harness.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* Relaxed throughout, so that counting orders nothing and hides no race. */
#define LOAD(counter)        atomic_load_explicit(&(counter), memory_order_relaxed)
#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)

static _Atomic uint64_t requests, first_failure, failures_end;
static _Atomic int64_t blocks, mapped_bytes, threads;

void allocations_fail(uint64_t skip, bool is_lasting)
{
    requests = 0;
    first_failure = skip;
    failures_end = is_lasting ? UINT64_MAX : skip + 1;
}

uint64_t allocations_mend(void)
{
    failures_end = 0;
    return requests;
}

struct holdings allocations_held(void)
{
    return (struct holdings){blocks, mapped_bytes, threads};
}

static bool should_fail(void)
{
    if (test_is_allocating)
        return false;
    uint64_t number = ADD(requests, 1);
    if (number < LOAD(first_failure) || number >= LOAD(failures_end))
        return false;
    errno = ENOMEM;
    return true;
}

static void *count_block(void *block, const void *replaced)
{
    ADD(blocks, block && !replaced);
    return block;
}

static int64_t in_whole_pages(size_t bytes)
{
    return (int64_t)roundup(bytes, (size_t)getpagesize());
}

#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t bytes)
{
    return should_fail() ? NULL : count_block(__real_malloc(bytes), NULL);
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return should_fail() ? NULL : count_block(__real_calloc(count, size), NULL);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
    return should_fail() ? NULL : count_block(__real_aligned_alloc(alignment, bytes), NULL);
}

WRAP(void *, realloc, void *block, size_t bytes)
{
    return should_fail() ? NULL : count_block(__real_realloc(block, bytes), block);
}

WRAP(void *, reallocarray, void *block, size_t count, size_t size)
{
    return should_fail() ? NULL : count_block(__real_reallocarray(block, count, size), block);
}

WRAP(void *, strdup, const char *text)
{
    return should_fail() ? NULL : count_block(__real_strdup(text), NULL);
}

WRAP(void, free, void *block)
{
    ADD(blocks, block ? -1 : 0);
    __real_free(block);
}

/* Its nodes are the C library's own, so only LeakSanitizer counts them. */
WRAP(void *, tsearch, const void *key, void **tree, int (*compare)(const void *, const void *))
{
    return tfind(key, tree, compare) ?: should_fail() ? NULL : __real_tsearch(key, tree, compare);
}

WRAP(void *, mmap, void *address, size_t bytes, int protection, int flags, int file, off_t offset)
{
    void *memory =
        should_fail() ? MAP_FAILED : __real_mmap(address, bytes, protection, flags, file, offset);
    ADD(mapped_bytes, memory == MAP_FAILED || flags & MAP_FIXED ? 0 : in_whole_pages(bytes));
    return memory;
}

WRAP(int, munmap, void *address, size_t bytes)
{
    ADD(mapped_bytes, -in_whole_pages(bytes));
    return __real_munmap(address, bytes);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument)
{
    int error = should_fail() ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
    ADD(threads, !error);
    return error;
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
    ADD(threads, -1);
    return __real_pthread_join(thread, result);
}
