/* Where the time went in a late span, or since a hung thread's last heartbeat. */
#ifndef LAP_ANALYSIS_DELAY_H
#define LAP_ANALYSIS_DELAY_H

#include "analysis/report.h"
#include "analysis/sched.h"

/* The part's state. */
struct lap_delay {
    /* The thread and the time in question; tid is 0 if there are none. */
    int32_t tid;
    int64_t start_ns, end_ns;
    bool is_pause; /* A request changed threads, so this is only its longest pause. */

    bool has_split;
    struct lap_sched_split split;
    struct lap_sched sched;
};

/* It builds on lap_late_analysis. */
extern const struct lap_analysis lap_delay_analysis;

#endif
