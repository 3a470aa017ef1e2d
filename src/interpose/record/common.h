/*
 * What the libraries of `lastlap run --record` share. Each kind is a library of its own, so a
 * program pays only for what is recorded, and each is preloaded in front of all others, so that it
 * also stands in front of a preloaded allocator.
 *
 * A wrapper holds nothing while it calls the true function, which may be cancelled, throw or be
 * left by longjmp(). What it does before and after is as safe as a tracepoint.
 */
#ifndef LAP_INTERPOSE_RECORD_COMMON_H
#define LAP_INTERPOSE_RECORD_COMMON_H

#include "base/macros.h"
#include "format/recorded.h"
#include "interpose/next.h"

#include <errno.h>

#define LAP_PER_THREAD __thread __attribute__((tls_model("initial-exec")))

/* Where the wrapper that uses this was called from. */
#define LAP_CALLER() lap_strip_return_address((uintptr_t)__builtin_return_address(0))
#define LAP_CALLER_FIELD(caller) LAP_INTEGER_(LAP_FIELD_CALLER_, LAP_RECORDED_CALLER, caller)

/* Each library defines this. It runs once, just before the recorder is started. */
void lap_recording_prepare(void);

extern bool lap_recording_started;

/* From this library's lap_inside_ to the recorder's. Static TLS is laid out alike in all threads.
 */
extern ptrdiff_t lap_inside_distance;

static inline bool lap_is_inside(void)
{
    return *(const int *)((uintptr_t)&lap_inside_ + (uintptr_t)lap_inside_distance) | lap_inside_;
}

/* For a call that comes before this library's constructor. False if it is still too early. */
bool lap_recording_start_early(uintptr_t caller);

static inline bool lap_may_record(uintptr_t caller)
{
    return LAP_LIKELY(!lap_is_inside()) &&
           (LAP_LIKELY(lap_recording_started) || lap_recording_start_early(caller));
}

/*
 * The definition that the code at `caller` would have been bound to without this library, also if
 * it came with a plugin and is not in the global scope. It stays loaded. NULL if there is none.
 * Not async-signal-safe.
 */
void *lap_find_next_for(uintptr_t caller, const char *name);

#endif
