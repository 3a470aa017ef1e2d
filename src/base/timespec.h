#ifndef LAP_BASE_TIMESPEC_H
#define LAP_BASE_TIMESPEC_H

#include <stdint.h>
#include <time.h>

/* A file's time may be anything, so this wraps and does not overflow. */
static inline int64_t lap_timespec_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

#endif
