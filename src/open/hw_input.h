/* The hardware trace that a path holds: a perf.data, an LLDB bundle, a dump or a pack. */
#ifndef LAP_OPEN_HW_INPUT_H
#define LAP_OPEN_HW_INPUT_H

#include "hw/recording.h"

/* A dump's trace gets the dump's modules and clock. The caller frees *out, also after a failure. */
int lap_hw_input_open(const char *path, struct lap_problems *problems, struct lap_hw_recording *out,
                      struct lap_error *err);

#endif
