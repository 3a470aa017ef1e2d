/*
 * How a thread whose span ran late leaves the dump to `lastlap run`.
 *
 * The thread fills in a free flag, raises it, counts it in `raised`, and wakes that futex. If no
 * one was waiting there, it takes the flag back and writes the dump itself. The supervisor marks a
 * flag once it has copied the rings, and lowers it once the dump is written.
 */
#ifndef LAP_ARENA_LATE_H
#define LAP_ARENA_LATE_H

#include <stdatomic.h>
#include <stdint.h>

enum {
    LAP_LATE_FLAGS = 4
};

enum lap_late_state {
    LAP_LATE_LOWERED,
    LAP_LATE_FILLING,
    LAP_LATE_RAISED,
    LAP_LATE_COPIED,
};

struct lap_late_flag {
    _Atomic uint32_t state;
    int32_t tid;
    uint64_t duration_ns, limit_ns;
    char name[168];
};

struct lap_late_flags {
    _Atomic uint32_t raised; /* How many there have been. */
    uint32_t reserved;
    struct lap_late_flag flags[LAP_LATE_FLAGS];
};

#endif
