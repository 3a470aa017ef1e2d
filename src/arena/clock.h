/* The two clocks, and the machine that they belong to. Async-signal-safe. */
#ifndef LAP_ARENA_CLOCK_H
#define LAP_ARENA_CLOCK_H

#include "arena/layout.h"

#include <time.h>

#define LAP_NS_PER_S UINT64_C(1000000000)
#define LAP_NS_PER_MS UINT64_C(1000000)

/* The ns_per_tick of an arena whose counter is the clock. */
#define LAP_COUNTER_IS_CLOCK (UINT64_C(1) << 32 | 1)

static inline uint64_t lap_clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * LAP_NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline uint64_t lap_ticks_to_ns(uint64_t ticks, uint64_t ns_per_tick)
{
    return (uint64_t)((unsigned __int128)ticks * ns_per_tick >> 32);
}

/* Both clocks now. A counter that is read afterwards is not smaller. */
struct lap_instant lap_instant_now(uint64_t ns_per_tick);

/* Measures the counter in 100 us; LAP_COUNTER_IS_CLOCK if it cannot be trusted here. */
uint64_t lap_counter_calibrate(void);

/* Sets the architecture, boot id, host name and wall-clock offset. */
void lap_identity_set_machine(struct lap_identity *identity);

#endif
