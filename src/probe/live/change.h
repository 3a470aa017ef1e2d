/*
 * Adds and removes a running process's probes. The process itself keeps their texts, so there is no
 * other state. A module whose probes change is planned again as a whole.
 */
#ifndef LAP_PROBE_LIVE_CHANGE_H
#define LAP_PROBE_LIVE_CHANGE_H

#include "probe/live/process.h"
#include "probe/script/script.h"

struct lap_present_probe {
    const char *source;
    uint64_t bias; /* Of its module. */
    size_t places;
    bool is_extra;
};

typedef LAP_VEC(struct lap_present_probe) lap_present_probes;

/* One entry for each probe in each module, oldest first. They live as long as the process is open.
 */
int lap_probes_present(struct lap_probed_process *process, lap_present_probes *out,
                       struct lap_error *err);

struct lap_probe_change {
    const struct lap_script *probes; /* To add, or to remove. */
    const char *agent;               /* The path to load it from, if the process lacks it. */
    const struct lap_config *config; /* NULL if the process records already. */
    struct lap_problems *problems;
};

int lap_probes_add(struct lap_probed_process *process, const struct lap_probe_change *change,
                   struct lap_error *err);

/* A bare place or event name removes all that have it, and an empty script removes all. */
int lap_probes_remove(struct lap_probed_process *process, const struct lap_probe_change *change,
                      struct lap_error *err);

#endif
