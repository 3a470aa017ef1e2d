/* The arguments and local variables of the failing threads' innermost frames. */
#ifndef LAP_ANALYSIS_VARIABLES_H
#define LAP_ANALYSIS_VARIABLES_H

#include "analysis/report.h"
#include "symbols/variables.h"

#define LAP_VARIABLE_FRAMES 8

/* The part's state for a thread. Only frames of the program's own code that have any are listed. */
struct lap_thread_variables {
    size_t count;
    struct lap_frame_variables {
        const struct lap_frame *frame;
        const struct lap_variable_value *items; /* The arguments come first. */
        size_t count;
    } frames[LAP_VARIABLE_FRAMES];
};

extern const struct lap_analysis lap_variables_analysis;

#endif
