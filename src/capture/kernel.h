/* The two ways in which `run --kernel` records. Both write kernel/trace.dat. */
#ifndef LAP_CAPTURE_KERNEL_H
#define LAP_CAPTURE_KERNEL_H

#include "capture/capture.h"
#include "format/files.h"

/* The scheduler's events, from ftrace. */
int lap_ftrace_capture_open(const struct lap_kernel_capture_options *options,
                            struct lap_problems *problems, struct lap_capture **out,
                            struct lap_error *err);

/* Only when each of the program's threads comes and goes, from perf, which needs no privilege. */
int lap_switch_capture_open(const struct lap_kernel_capture_options *options,
                            struct lap_capture **out, struct lap_error *err);

#endif
