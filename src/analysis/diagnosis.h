/* What the signal, the registers and the stack together show of why a dump was made. */
#ifndef LAP_ANALYSIS_DIAGNOSIS_H
#define LAP_ANALYSIS_DIAGNOSIS_H

#include "analysis/stack.h"

/* Each is a constant, and is known by its address. */
struct lap_diagnosis {
    const char *name;    /* For programs: "null_pointer". */
    const char *meaning; /* For people: "null pointer dereference". */
};

extern const struct lap_diagnosis lap_stack_overflow;

/* The stack is that of the cause's thread. NULL if they show no more than the signal does. */
const struct lap_diagnosis *lap_diagnose(const struct lap_process *process,
                                         const struct lap_cause *cause,
                                         const struct lap_stack *stack);

/* Whether its signal was sent by another process. */
bool lap_cause_is_foreign(const struct lap_process *process, const struct lap_cause *cause);

/* Whether cause->address means anything. The cause may be NULL. */
bool lap_cause_has_address(const struct lap_cause *cause);

#endif
