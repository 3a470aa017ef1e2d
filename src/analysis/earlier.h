/* Which events a thread has from before the time at which its history becomes complete. */
#ifndef LAP_ANALYSIS_EARLIER_H
#define LAP_ANALYSIS_EARLIER_H

#include "analysis/report.h"

struct lap_earlier_events {
    const char *name;
    uint64_t count;
    int64_t first_ns;
};

/* The part's state for each thread. */
struct lap_earlier {
    LAP_VEC(struct lap_earlier_events) names; /* By their first events. */
    struct lap_map places;                    /* In `names`, plus one, by a hash of the name. */
};

extern const struct lap_analysis lap_earlier_analysis;

#endif
