/* The span that ran late: where it paused, and its way through the threads. */
#ifndef LAP_ANALYSIS_LATE_H
#define LAP_ANALYSIS_LATE_H

#include "analysis/report.h"

/* The longest time between two of a span's events. */
struct lap_pause {
    uint64_t ns;
    int64_t end_ns;
    const struct lap_event_class *after, *before;
    int32_t tid; /* Of the event that ended it. */
};

/* The part's state. */
struct lap_late_span {
    bool found, open;
    int64_t start_ns, end_ns; /* It may start before its begin event. */
    struct lap_kept begin;
    int32_t end_tid;
    struct lap_pause pause;
    struct lap_recent events; /* The last ones within it, on the threads that it passed through. */

    /*
     * It changed threads, or overlapped others of its name, so that a thread's events need not be
     * about it. Its pause is then one between its steps.
     */
    bool is_request;
    bool changed_threads;
    struct lap_recent steps; /* The last events that carry its id, and its end. */

    struct lap_map watches, watches_by_id; /* For late.c. */
};

extern const struct lap_analysis lap_late_analysis;

#endif
