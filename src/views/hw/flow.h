/* What each thread ran, one thread after another. */
#ifndef LAP_VIEWS_HW_FLOW_H
#define LAP_VIEWS_HW_FLOW_H

#include "base/out.h"
#include "hw/recording.h"
#include "symbols/symbols.h"

#define LAP_FLOW_MAX_JOBS 64

enum lap_flow_form {
    LAP_FLOW_INSTRUCTIONS,
    LAP_FLOW_BRANCHES,
    LAP_FLOW_CALLS,
};

struct lap_flow_options {
    enum lap_flow_form form;
    bool json;
    uint64_t last;       /* Of each thread show only so many; 0 for all. */
    const int32_t *tids; /* Only these threads, unless there are none. */
    size_t tid_count;
    const int32_t *cpus; /* Only what ran on these, unless there are none. */
    size_t cpu_count;
    unsigned jobs; /* 0: as many as there are CPUs to run on. */
    const struct lap_symbol_paths *paths;
    struct lap_problems *problems;
};

int lap_hw_show_flow(const struct lap_hw_recording *recording,
                     const struct lap_flow_options *options, struct lap_out *out,
                     struct lap_error *err);

#endif
