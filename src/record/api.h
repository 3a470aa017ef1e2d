/* What liblastlap exports for this project's own adapters, which are built with it. */
#ifndef LAP_RECORD_API_H
#define LAP_RECORD_API_H

#include "arena/schema.h"
#include "record/unwind/unwind.h"

/* A thread has a ring for each lane that it uses, so a flood in one leaves the others alone. */
enum lap_lane {
    LAP_LANE_MAIN,
    LAP_LANE_HEAP,
    LAP_LANE_MATCHED, /* Packets that a filter has chosen. */
    LAP_LANES
};

/* A record for the library to write. With no site it only reads the clock, as lap_tick_() does. */
struct lap_emission {
    struct lap_site_ *site;
    struct lap_value_ *values; /* One for each field; or NULL, and */
    const void *packed; /* the fields as a record holds them, at most LAP_MAX_PACKED bytes. */
    size_t packed_size;
    uintptr_t frame;
    const struct lap_unwind_start *caller;
    enum lap_lane lane;
};

enum {
    LAP_MAX_PACKED = 15 << 10
};

/* Never idle and never written: what a pointer to a lane's writer starts as. */
LAP_API extern struct lap_writer_ lap_no_writer_;

/* Returns the writer to pass to lap_open_() for that lane, or NULL. Async-signal-safe. */
LAP_API struct lap_writer_ *lap_emit_with_(const struct lap_emission *emission);

static inline struct lap_writer_ *lap_emit_from_(enum lap_lane lane, struct lap_site_ *site,
                                                 struct lap_value_ *values, uintptr_t frame,
                                                 const struct lap_unwind_start *caller)
{
    return lap_emit_with_(&(struct lap_emission){site, values, NULL, 0, frame, caller, lane});
}

/* Like lap_emit_(), for fields that are packed already. */
LAP_API void lap_emit_packed_(struct lap_site_ *site, const void *fields, size_t size,
                              uintptr_t frame);

/*
 * Sends the events of that name through lap_emit_(), which from now on calls `append` after each
 * event. It is given the registers that the call preserves, by DWARF number. Async-signal-safe.
 */
typedef void lap_appender(const struct lap_site_ *site, const uint64_t *registers, uintptr_t pc);
LAP_API void lap_append_to_(const char *name, lap_appender *append);

/* This process's arena, writable; NULL before lap_start(). Async-signal-safe. */
LAP_API struct lap_arena *lap_arena_(void);

/* The arena's LAP_ANNEX_SIZE bytes for another tracer, which are claimed now; or NULL. */
LAP_API void *lap_annex_(void);

/* The id for records of that schema, or 0. Async-signal-safe. */
LAP_API uint32_t lap_add_schema_(const struct lap_schema *schema);

#endif
