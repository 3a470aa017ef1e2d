/* The handler of a probe's hooks, whose data is a struct lap_program. */
#ifndef LAP_PROBE_AGENT_PROBE_H
#define LAP_PROBE_AGENT_PROBE_H

#include "probe/agent/record.h"

#define LAP_PROBE_HANDLER "lap_probe_handler"

struct lap_probe_state {
    /* The commonest probes skip the evaluator: each field is a register, or a member behind one. */
    enum {
        LAP_BY_EVALUATING,
        LAP_BY_REGISTERS,
        LAP_BY_LOADS,
    } way;
    uint8_t count;
    struct lap_direct_field {
        uint8_t number;
        uint8_t offset;    /* Among the record's fields. */
        uint8_t load_size; /* 0 for the register itself. */
        bool is_mapped;
        int32_t displacement;
    } fields[LAP_PROBE_FIELDS];

    struct lap_probe_site site;
    struct lap_probe_link link;
};

extern const struct lap_hook_handler lap_probe_handler;

#endif
