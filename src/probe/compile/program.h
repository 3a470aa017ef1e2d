/* Compiles a probe for one point, into the bytes that probe/agent/program.h describes. */
#ifndef LAP_PROBE_COMPILE_PROGRAM_H
#define LAP_PROBE_COMPILE_PROGRAM_H

#include "probe/agent/program.h"
#include "probe/compile/places.h"

/*
 * How one field or the condition has fared over all points so far. A glob or an inlined function
 * has many, and a variable may be at only some of them, so a mistake counts only if it is made at
 * all.
 */
struct lap_verdict {
    bool compiled, has_value;  /* At some point. */
    const char *absence;       /* Why it was null at one. */
    struct lap_error *mistake; /* The first; to be freed. */
};

/* The condition's comes last. A zeroed one has seen no point. */
struct lap_verdicts {
    struct lap_verdict items[LAP_PROBE_FIELDS + 1];
};

void lap_verdicts_free(struct lap_verdicts *verdicts);

/*
 * Where a parameter's type is only declared, it is not known how the arguments arrive. This moves
 * such an entry past the prologue, if the function is unoptimised and so has them in its frame
 * then.
 */
void lap_point_settle(struct lap_probe_module *module, struct lap_point *point);

/*
 * A field with a mistake is null at this point; with one in the condition, *out is NULL. The
 * program lives as long as the module. It fails only for want of memory.
 */
int lap_program_compile(struct lap_probe_module *module, const struct lap_probe *probe,
                        const struct lap_point *point, struct lap_verdicts *verdicts,
                        const struct lap_program **out, size_t *size, struct lap_error *err);

#endif
