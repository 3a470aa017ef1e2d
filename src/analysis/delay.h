/* Where the time went in a late span, since a hung thread's last heartbeat, or before a snapshot.
 */
#ifndef LAP_ANALYSIS_DELAY_H
#define LAP_ANALYSIS_DELAY_H

#include "analysis/holdups.h"
#include "analysis/report.h"

/* The part's state. */
struct lap_delay {
    /* The thread and the time in question; tid is 0 if there are none. */
    int32_t tid;
    int64_t start_ns, end_ns;
    bool is_pause;    /* A request changed threads, so this is only its longest pause. */
    const char *span; /* Of a snapshot: the span that was chosen. NULL: the last second. */

    bool has_split;
    struct lap_sched_split split;
    lap_holdup_list holdups;
    uint64_t throttled_ns; /* See lap_cgroup_throttled_ns(). */

    struct lap_sched sched;
    struct lap_holdup_events events;
};

/* It builds on lap_late_analysis. */
extern const struct lap_analysis lap_delay_analysis;

#endif
