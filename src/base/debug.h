/* What --enable-assertions adds beside assert(). Without it, all of this compiles to nothing. */
#ifndef TIDEPOOL_BASE_DEBUG_H
#define TIDEPOOL_BASE_DEBUG_H

#include <assert.h>
#include <stdbool.h>

#ifdef NDEBUG

#define RACE_POINT(name)    ((void)0)
#define NOTE_OPEN(handle)   ((void)0)
#define NOTE_CLOSED(handle) ((void)0)
#define ASSERT_OPEN(handle) ((void)0)

#else

/* A place where another thread's step matters. Tests delay or stop threads there. */
#define RACE_POINT(name)    (tp_race_hook ? tp_race_hook(name) : (void)0)

/* Set before any thread starts. */
extern void (*tp_race_hook)(const char *name);

/* Recently closed handles are remembered by address, so the test reads no freed memory. */
#define NOTE_OPEN(handle)   tp_handle_note_open(handle)
#define NOTE_CLOSED(handle) tp_handle_note_closed(handle)
#define ASSERT_OPEN(handle) assert(!tp_handle_is_closed(handle))

void tp_handle_note_open(const void *handle);
void tp_handle_note_closed(const void *handle);
bool tp_handle_is_closed(const void *handle);

#endif

#endif
