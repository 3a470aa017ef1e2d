/* Reads perf.data, as perf and simpleperf write it to a file or a pipe. */
#ifndef LAP_HW_PERF_READ_H
#define LAP_HW_PERF_READ_H

#include "hw/recording.h"

/* The most that compressed input of that size may expand to. */
static inline uint64_t lap_perf_expansion_limit(uint64_t size)
{
    return (UINT64_C(64) << 20) + 256 * size;
}

/* The recording's buffers point into data. Its `path` names the file in messages. */
int lap_perf_read(const uint8_t *data, size_t size, struct lap_problems *problems,
                  struct lap_hw_recording *recording, struct lap_error *err);

#endif
