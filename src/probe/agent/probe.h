/* The handler of a probe's hooks, whose data is a struct lap_program. */
#ifndef LAP_PROBE_AGENT_PROBE_H
#define LAP_PROBE_AGENT_PROBE_H

#include "probe/agent/record.h"

#define LAP_PROBE_HANDLER "lap_probe_handler"

struct lap_probe_state {
    /* If each field is just a register: which, and how much of it. */
    bool is_direct;
    uint8_t count;
    struct {
        uint8_t number, width;
    } registers[LAP_PROBE_FIELDS];

    struct lap_probe_site site;
    struct lap_probe_link link;
};

extern const struct lap_hook_handler lap_probe_handler;

#endif
