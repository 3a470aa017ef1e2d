/* The two ways in which `run --kernel` records. Both write kernel/trace.dat. */
#ifndef LAP_SUPERVISE_KERNEL_H
#define LAP_SUPERVISE_KERNEL_H

#include "supervise/companion.h"

#define LAP_KERNEL_FOLDER "kernel"
#define LAP_KERNEL_FILE "trace.dat"

/* The scheduler's events, from ftrace. */
int lap_ftrace_companion_open(const struct lap_kernel_companion_options *options,
                              struct lap_companion **out, struct lap_error *err);

/* Only when each of the program's threads comes and goes, from perf, which needs no privilege. */
int lap_switch_companion_open(const struct lap_kernel_companion_options *options,
                              struct lap_companion **out, struct lap_error *err);

#endif
