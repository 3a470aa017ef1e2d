/* Runs a program's operations. It uses the general registers alone, so it is safe in a bare hook.
 */
#ifndef LAP_PROBE_AGENT_EVALUATE_H
#define LAP_PROBE_AGENT_EVALUATE_H

#include "probe/agent/hook.h"
#include "probe/agent/program.h"

/* One time that a program runs. */
struct lap_hit {
    const struct lap_program *program;
    const struct lap_hook_registers *registers;
    uintptr_t bias;
    bool is_tail_call;
    bool is_blind; /* The program is for another place, so every value is null. */
};

/* The last value that the operations left, and the one before it. */
struct lap_outcome {
    uint64_t last, first;
    bool is_null;
};

/* Call it once before any evaluation. */
void lap_evaluate_init(void);

/* `code` is an offset in the program. */
void lap_evaluate(const struct lap_hit *hit, uint32_t code, struct lap_outcome *out);

#endif
