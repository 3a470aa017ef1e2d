/* The options of `lastlap run --dpdk`, which reach the process as LASTLAP_DPDK. */
#ifndef LAP_DPDK_OPTIONS_H
#define LAP_DPDK_OPTIONS_H

#include "base/parse.h"
#include "dpdk/names.h"

#include <lastlap/dpdk.h>

struct lap_dpdk_settings {
    struct lap_dpdk_options options;
    struct lap_text trace_globs; /* Empty: the default, unless the program has enabled some. */
    char filter[4096];
};

/* Says which options are bad, and ignores those. *out points into the text, and into itself. */
void lap_dpdk_settings_read(const char *text, struct lap_dpdk_settings *out);

/* For `lastlap run`, which loads this library to ask. */
LAP_API lap_dpdk_options_checker lap_dpdk_check_options_;

#endif
