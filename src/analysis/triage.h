/* Many dumps, grouped by signature. Memory grows with the groups and not with the dumps. */
#ifndef LAP_ANALYSIS_TRIAGE_H
#define LAP_ANALYSIS_TRIAGE_H

#include "analysis/signature.h"
#include "base/map.h"

#define LAP_LISTED_PROGRAMS 8
#define LAP_LISTED_VALUES 1000 /* Of all of a group's annotations. */

/* The dumps of a group that have one value of an annotation. */
struct lap_triage_value {
    struct lap_key_value annotation;
    uint64_t count;
    int64_t first_ns, last_ns;
};

struct lap_triage_group {
    struct lap_signature signature;
    uint64_t count, hosts, builds, programs;
    const char *program_names[LAP_LISTED_PROGRAMS];
    int64_t first_ns, last_ns; /* Wall time. */
    LAP_VEC(struct lap_triage_value)
    values; /* Once sorted: by key, then in the order of versions. */
    bool values_cut;

    /* Of the newest dump. */
    char *example;
    int32_t pid;
    struct lap_cause cause;
    const struct lap_diagnosis *diagnosis;
    struct lap_location where;
};

/* Start with `symbols` set and the rest zeroed. */
struct lap_triage {
    struct lap_symbols *symbols;
    uint64_t dumps;
    uint64_t skipped; /* The caller's count of inputs that could not be read. */

    LAP_VEC(struct lap_triage_group *) groups;
    struct lap_map by_hash;
    struct lap_map seen;   /* Hashes of each group with its hosts, programs and builds. */
    struct lap_map values; /* By a hash of the group, key and value: 1 + its index in the group. */
    struct lap_stack stack;
    struct lap_pool pool, scratch;
};

int lap_triage_add(struct lap_triage *triage, const char *path, const struct lap_process *process,
                   struct lap_error *err);

/* Puts the largest group first. Nothing may be added afterwards. */
void lap_triage_sort(struct lap_triage *triage);

void lap_triage_free(struct lap_triage *triage);

#endif
