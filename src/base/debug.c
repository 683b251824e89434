#include "base/debug.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#ifndef NDEBUG

#define SLOT_BITS 12

void (*tp_race_hook)(const char *name);

/* Relaxed, so that ThreadSanitizer sees no order here that a release build lacks. A handle is noted
 * as closed before it is freed, and the allocator orders that with its address's next use. */
static _Atomic(const void *) closed_handles[1 << SLOT_BITS];

static _Atomic(const void *) *slot_of(const void *handle)
{
    return &closed_handles[(uintptr_t)handle * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS)];
}

void tp_handle_note_open(const void *handle)
{
    atomic_compare_exchange_strong_explicit(slot_of(handle), &handle, NULL, memory_order_relaxed,
                                            memory_order_relaxed);
}

void tp_handle_note_closed(const void *handle)
{
    atomic_store_explicit(slot_of(handle), handle, memory_order_relaxed);
}

bool tp_handle_is_closed(const void *handle)
{
    return handle && atomic_load_explicit(slot_of(handle), memory_order_relaxed) == handle;
}

#endif
