/* The other processes of an incident, and what they did just before the first one failed. */
#ifndef LAP_ANALYSIS_INCIDENT_H
#define LAP_ANALYSIS_INCIDENT_H

#include "analysis/report.h"

struct lap_incident_process {
    const struct lap_trace *trace;
    struct lap_recent events; /* Its last before the failure. */
};

/* The part's state. It is empty unless the dump has peers. */
struct lap_incident_summary {
    LAP_VEC(struct lap_incident_process) processes; /* The one that failed first comes first. */
    struct lap_recent events, few_events; /* Theirs on one timeline: all, and each's last few. */
};

extern const struct lap_analysis lap_incident_analysis;

#endif
