/* Which calls a late span's time went to, and which functions' calls are not recorded any more. */
#ifndef LAP_ANALYSIS_CALL_TIMES_H
#define LAP_ANALYSIS_CALL_TIMES_H

#include "analysis/report.h"

/* A function as it was called along one path. */
struct lap_call_path {
    const char *function;
    struct lap_call_path *caller; /* NULL for the outermost that is known. */

    /* Within the late span. The time leaves out that of its recorded callees. */
    uint64_t own_ns, calls;
};

struct lap_call_turn {
    int64_t time_ns;
    struct lap_call_path *path; /* Where the thread was from then on; NULL in no recorded call. */
    bool is_entry;
};

struct lap_switched_off {
    const char *function;
    int64_t time_ns;
    uint64_t calls_per_second;
};

/* The part's state. */
struct lap_call_times {
    LAP_VEC(struct lap_call_path *) costliest; /* Those that took any of its time, most first. */
    uint64_t known_ns;                         /* How much of the span the record still covers. */
    LAP_VEC(struct lap_switched_off) switched_off;

    /* For call_times.c. */
    struct lap_call_path *current;
    int64_t first_end_ns; /* Of any span with the late one's name. */
    struct lap_map paths;
    LAP_VEC(struct lap_call_turn) turns;
};

extern const struct lap_analysis lap_call_times_analysis;

#endif
