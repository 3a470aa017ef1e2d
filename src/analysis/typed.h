/* The memory of a LAP_REF_AS as its C type. */
#ifndef LAP_ANALYSIS_TYPED_H
#define LAP_ANALYSIS_TYPED_H

#include "base/map.h"
#include "symbols/types.h"
#include "timeline/event.h"

/* Start with `symbols` set and the rest zeroed. It must not outlive the events' source. */
struct lap_type_cache {
    struct lap_symbols *symbols;
    struct lap_map answers;
    struct lap_pool pool;
};

void lap_type_cache_free(struct lap_type_cache *cache);

/* Both are NULL for a reference that has no type or no bytes. */
struct lap_typed {
    const struct lap_value *value;
    const char *missing; /* Why there is no value. */
};

/*
 * Decodes its bytes, or without any its kept head, into the pool. Long arrays are cut unless
 * `full`. False when out of memory.
 */
bool lap_typed_decode(struct lap_type_cache *cache, const struct lap_event *event,
                      const struct lap_reference *reference, bool full, struct lap_pool *pool,
                      struct lap_typed *out);

#endif
