/* Finds out what a path holds, from its content, and opens the right sources for it. */
#ifndef LAP_OPEN_OPEN_H
#define LAP_OPEN_OPEN_H

#include "timeline/source.h"

struct lap_symbol_paths;

struct lap_open_options {
    struct lap_problems *problems;               /* Outlives the timeline. May be NULL. */
    const struct lap_symbol_paths *symbol_paths; /* For decoding hardware trace. May be NULL. */
    bool process_only;                           /* Of a dump, open only the `process` stream. */
    bool dump_only;                   /* Of a dump, leave out the kernel and hardware trace. */
    bool without_past, without_after; /* Leave out the long history before a dump, or after it. */
};

/* Every trace under some paths, as one source. */
struct lap_timeline {
    struct lap_source *source;
    lap_trace_list traces;
    struct lap_ctf_set *ctf;
    struct lap_unpacked *unpacked; /* Packs, whose files stay reachable by path until the close. */
    LAP_VEC(struct lap_long_history {
        struct lap_past *past;
        const struct lap_trace *dump;
    })
    histories;
};

/*
 * Fails if a path gives no trace at all; a trace that fails beside others is damage. *out is zeroed
 * after a failure. options may be NULL.
 */
int lap_timeline_open(const char *const *paths, size_t count,
                      const struct lap_open_options *options, struct lap_timeline *out,
                      struct lap_error *err);

/*
 * Before the first event is read: the caller wants none before this time, so long histories need
 * not be decoded there. The time is on each trace's own clock, or else wall time or
 * lap_event_order().
 */
void lap_timeline_skip_before(struct lap_timeline *timeline, int64_t time_ns, bool on_trace_clock);

/* Accepts a zeroed struct. */
void lap_timeline_close(struct lap_timeline *timeline);

#endif
