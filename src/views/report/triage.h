/* Many dumps, grouped by signature. Memory grows with the groups and not with the dumps. */
#ifndef LAP_VIEWS_REPORT_TRIAGE_H
#define LAP_VIEWS_REPORT_TRIAGE_H

#include "base/map.h"
#include "base/out.h"
#include "views/report/signature.h"

/* Start with `symbols` set and the rest zeroed. */
struct lap_triage {
    struct lap_symbols *symbols;
    uint64_t dumps;
    uint64_t skipped; /* The caller's count of inputs that could not be read. */

    LAP_VEC(struct lap_triage_group *) groups;
    struct lap_map by_hash;
    struct lap_map seen; /* Hashes of each group with its hosts, programs and builds. */
    struct lap_stack stack;
    struct lap_pool pool, scratch;
};

int lap_triage_add(struct lap_triage *triage, const char *path, const struct lap_process *process,
                   struct lap_error *err);

/* The largest group first. As JSON, one object a line. */
void lap_triage_write(struct lap_triage *triage, bool json, struct lap_out *out);

void lap_triage_free(struct lap_triage *triage);

#endif
