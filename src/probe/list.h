/* `lastlap probe --list`: the places in a file, and what can be recorded at each. */
#ifndef LAP_PROBE_LIST_H
#define LAP_PROBE_LIST_H

#include "base/out.h"
#include "symbols/symbols.h"

/* `place` is written as in a probe; NULL lists all functions and markers. */
int lap_probe_list(struct lap_symbols *symbols, const char *path, const char *place,
                   struct lap_out *out, struct lap_error *err);

#endif
