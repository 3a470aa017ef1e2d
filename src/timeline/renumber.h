/*
 * A process in a pid namespace records its own ids, and the kernel's events have the outermost
 * ones. Where a dump's kernel trace relates the two, the dump is given the outer ids.
 */
#ifndef LAP_TIMELINE_RENUMBER_H
#define LAP_TIMELINE_RENUMBER_H

#include "timeline/source.h"

/* Changes the dumps' processes, and wraps the source if there is a need. */
int lap_renumber_dumps(const lap_trace_list *traces, struct lap_source **source,
                       struct lap_error *err);

#endif
