/* What `run --dpdk` does before the start, and for a DPDK that is linked into a program. */
#ifndef LAP_CLI_DPDK_H
#define LAP_CLI_DPDK_H

#include "probe/patch/planner.h"

/* Refuses a bad filter among the options, and adds the source of the hooks. */
int lap_cli_add_dpdk(const char *options, struct lap_hook_source **sources, struct lap_error *err);

#endif
