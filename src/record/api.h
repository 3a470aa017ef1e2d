/* What liblastlap exports for this project's own adapters, which are built with it. */
#ifndef LAP_RECORD_API_H
#define LAP_RECORD_API_H

#include "arena/schema.h"

/* This process's arena, writable; NULL before lap_start(). Async-signal-safe. */
LAP_API struct lap_arena *lap_arena_(void);

/* The arena's LAP_ANNEX_SIZE bytes for another tracer, which are claimed now; or NULL. */
LAP_API void *lap_annex_(void);

/* The id for records of that schema, or 0. Async-signal-safe. */
LAP_API uint32_t lap_add_schema_(const struct lap_schema *schema);

#endif
