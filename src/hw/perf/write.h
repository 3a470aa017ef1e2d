/* Writes a hardware recording as a perf.data file, which perf and lastlap both read. */
#ifndef LAP_HW_PERF_WRITE_H
#define LAP_HW_PERF_WRITE_H

#include "hw/recording.h"

/*
 * fd is an empty file or a pipe, and stays the caller's. perf.data has no whole_file mappings, so
 * each is written as a plain one of `size` bytes.
 */
int lap_perf_write(const struct lap_hw_recording *recording, int fd, struct lap_error *err);

#endif
