/* Each thread's last calls, from any source of them. */
#ifndef LAP_ANALYSIS_CALLS_H
#define LAP_ANALYSIS_CALLS_H

#include "analysis/report.h"

#define LAP_LAST_CALLS 24

struct lap_call {
    const char *function;
    int64_t time_ns;
    int64_t depth;             /* Relative to the thread's other calls. */
    enum lap_span_change fate; /* LAP_SPAN_BEGAN if it is still open, else _ENDED or _LEFT. */
    bool has_time;
};

/* The part's state for a thread. */
struct lap_last_calls {
    struct lap_call ring[LAP_LAST_CALLS];
    uint64_t total;
    int64_t depth;
    const struct lap_trace *trace;
    bool end_in_gap; /* Their source lost what followed, so they may not be the last. */
};

extern const struct lap_analysis lap_calls_analysis;

static inline size_t lap_last_calls_count(const struct lap_last_calls *calls)
{
    return LAP_MIN(calls->total, LAP_LAST_CALLS);
}

/* Oldest first. */
static inline const struct lap_call *lap_last_calls_at(const struct lap_last_calls *calls,
                                                       size_t index)
{
    return &calls->ring[(calls->total - lap_last_calls_count(calls) + index) % LAP_LAST_CALLS];
}

#endif
