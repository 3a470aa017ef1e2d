/* Lets a capture, which cannot read dumps, unwind its samples with a dump's modules. */
#ifndef LAP_CLI_UNWINDER_H
#define LAP_CLI_UNWINDER_H

#include "capture/capture.h"

extern const struct lap_sample_unwinder lap_cli_unwinder;

#endif
