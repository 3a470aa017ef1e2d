/* The memory that events refer to, with its C value where the reference has a type. */
#ifndef LAP_ANALYSIS_REFERENCES_H
#define LAP_ANALYSIS_REFERENCES_H

#include "analysis/keep.h"
#include "analysis/typed.h"

struct lap_referenced {
    const struct lap_event *event;
    const char *field;
    const struct lap_reference *reference;
    struct lap_typed typed;
};

typedef LAP_VEC(struct lap_referenced) lap_memories;

/* Adds the references of the events, newest first and each once. False when out of memory. */
bool lap_memories_add(lap_memories *memories, const struct lap_recent *events,
                      struct lap_type_cache *types, bool full, struct lap_pool *pool);

#endif
