/* Why a dump was made, in words. */
#ifndef LAP_VIEWS_REPORT_CAUSE_H
#define LAP_VIEWS_REPORT_CAUSE_H

#include "base/words.h"
#include "views/report/stack.h"

/* What the signal, the registers and the stack together show. */
enum lap_diagnosis {
    LAP_DIAGNOSIS_NONE,
    LAP_DIAGNOSIS_NULL_POINTER,
    LAP_DIAGNOSIS_NULL_CALL,
    LAP_DIAGNOSIS_BAD_JUMP,
    LAP_DIAGNOSIS_CLOSED_LIBRARY,
    LAP_DIAGNOSIS_STACK_OVERFLOW,
    LAP_DIAGNOSIS_ASSERTION,
    LAP_DIAGNOSIS_EXCEPTION,
    LAP_DIAGNOSIS_HEAP,
    LAP_DIAGNOSIS_OVERRUN,
};

/* The stack is that of the cause's thread. */
enum lap_diagnosis lap_diagnose(const struct lap_process *process, const struct lap_cause *cause,
                                const struct lap_stack *stack);

/* Such as "null_pointer"; NULL for none. */
const char *lap_diagnosis_name(enum lap_diagnosis diagnosis);

static inline bool lap_cause_is(const struct lap_cause *cause, const char *kind)
{
    return cause && strcmp(cause->kind, kind) == 0;
}

/* Whether its signal was sent by another process. */
bool lap_cause_is_foreign(const struct lap_process *process, const struct lap_cause *cause);

/* Whether cause->address means anything. */
bool lap_cause_has_address(const struct lap_cause *cause);

/* Such as "SEGV_MAPERR"; NULL if unknown. */
const char *lap_cause_code_name(const struct lap_cause *cause);

/* What follows the program's name: "crashed with SIGSEGV: ...". NULL when out of memory. */
const char *lap_cause_sentence(struct lap_pool *pool, const struct lap_process *process,
                               const struct lap_cause *cause, enum lap_diagnosis diagnosis);

#endif
