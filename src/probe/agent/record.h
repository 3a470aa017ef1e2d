/* A program's event: its call site, and writing it into the thread's ring. */
#ifndef LAP_PROBE_AGENT_RECORD_H
#define LAP_PROBE_AGENT_RECORD_H

#include "probe/agent/evaluate.h"

#include <lastlap.h>

/* What a program needs in writable memory. It starts zeroed. */
struct lap_probe_site {
    struct lap_site_ site;
    uint16_t fixed_size; /* Of its fields, without strings, bytes, heads and frames. */
    bool has_nulls;      /* Its first field says which of the others are null. */
    bool needs_shelter;
    struct lap_site_field_ fields[LAP_PROBE_FIELDS + 2];
};

/* Async-signal-safe. */
void lap_probe_site_init(struct lap_probe_site *site, const struct lap_program *program);

/*
 * Records the event if it is on and the condition holds. Backtraces start with `return_address`.
 * Safe in a bare hook.
 */
void lap_probe_record(struct lap_probe_site *site, const struct lap_hit *hit,
                      uintptr_t return_address);

#endif
