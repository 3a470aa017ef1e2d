/* `--calls GLOBS`: hooks at the entries and exits of the functions that the globs select. */
#ifndef LAP_PROBE_CALLS_H
#define LAP_PROBE_CALLS_H

#include "probe/patch/planner.h"

/* Where `lastlap run` leaves the globs, so that `lastlap probe` can plan a module again. */
#define LAP_CALLS_VARIABLE "LASTLAP_CALLS"

/* Fails with LAP_BAD_DATA if the globs are malformed. */
int lap_calls_source_open(const char *globs, struct lap_hook_source **out, struct lap_error *err);

#endif
