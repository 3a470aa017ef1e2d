/* Why a dump was made, in words. */
#ifndef LAP_VIEWS_REPORT_CAUSE_H
#define LAP_VIEWS_REPORT_CAUSE_H

#include "analysis/diagnosis.h"

/* Such as "SEGV_MAPERR"; NULL if unknown. */
const char *lap_cause_code_name(const struct lap_cause *cause);

/*
 * What follows the program's name: "crashed with SIGSEGV: ...". The diagnosis may be NULL. NULL
 * when out of memory.
 */
const char *lap_cause_sentence(struct lap_pool *pool, const struct lap_process *process,
                               const struct lap_cause *cause,
                               const struct lap_diagnosis *diagnosis);

#endif
