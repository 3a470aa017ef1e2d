/*
 * Cuts a recording into parts that decode on their own, and says whose each part is.
 *
 * A unit is trace that starts at a synchronisation point. Within it the CPU may have run several
 * threads, each for a stretch. Planning reads the packets but not the code, so it cannot name the
 * instruction at which a stretch starts. It counts marks instead: packets that carry an address
 * (Intel PT) or a context (CoreSight), which the decoder later counts in the same way.
 */
#ifndef LAP_HW_PLAN_H
#define LAP_HW_PLAN_H

#include "base/map.h"
#include "hw/streams.h"

struct lap_hw_unit {
    size_t lane; /* Units that share a lane come from one CPU's or thread's trace. */
    size_t size;
    uint64_t time; /* That of its AUX record: at or after its end. */
    bool after_loss;

    const struct lap_pt_piece *piece; /* Intel PT: it starts in this piece, and may go beyond. */
    size_t start;
    bool in_mid_flow;      /* It takes over from the unit before. */
    bool ends_stream;      /* None takes over from it, so it may be cut anywhere. */
    uint64_t stop_address; /* Where the next unit takes over; 0 if none does in mid-flow. */

    const struct lap_hw_fragment *fragment; /* CoreSight: what this trace unit put in a fragment. */
    const struct lap_etm_unit *etm;

    const struct lap_hw_stretch *stretches;
    size_t stretch_count;
};

struct lap_hw_stretch {
    size_t unit;
    uint64_t mark; /* The stretch starts once so many have been passed. */
    int32_t pid, tid, cpu;
    uint64_t order;  /* Sorts a thread's stretches: a time of some kind. */
    size_t sequence; /* Breaks ties. */
    bool then_lost;  /* Trace was lost between this and the thread's next stretch, or the end. */
};

/* A tid of LAP_UNKNOWN gathers what could not be attributed on one CPU. */
struct lap_hw_thread {
    int32_t pid, tid, cpu;
    const char *name;                              /* May be NULL. */
    const struct lap_hw_stretch *const *stretches; /* In the order in which they ran. */
    size_t stretch_count;
};

/* CoreSight: a time at which trace was being lost. */
struct lap_hw_loss {
    int32_t tid; /* LAP_UNKNOWN: any thread's. */
    uint64_t time;
};

struct lap_hw_plan {
    const struct lap_hw_recording *recording;
    struct lap_problems *problems;
    LAP_VEC(struct lap_hw_unit) units;
    LAP_VEC(struct lap_hw_stretch) stretches;
    LAP_VEC(struct lap_hw_thread) threads; /* By tid, with the unknown last. */
    LAP_VEC(struct lap_hw_loss) losses;

    struct lap_pt_streams streams; /* Of CoreSight, only its fragments. */
    const struct lap_hw_stretch **ordered;
    struct lap_map tasks; /* A lap_hw_task that sums up each thread, by tid. */
    struct lap_pool pool;
};

/* *out starts zeroed, and the caller frees it, also after a failure. */
int lap_hw_plan_make(const struct lap_hw_recording *recording, struct lap_problems *problems,
                     struct lap_hw_plan *out, struct lap_error *err);
void lap_hw_plan_free(struct lap_hw_plan *plan);

/*
 * For lap_hw_plan_make(): these add the units, the losses, and the stretches with their pid if it
 * is at hand.
 */
int lap_pt_plan(struct lap_hw_plan *plan, struct lap_error *err);
int lap_etm_plan(struct lap_hw_plan *plan, struct lap_error *err);

/* Whether libipt knows the recorded CPU, and finds a time in each buffer. False without libipt. */
bool lap_pt_knows_errata(const struct lap_hw_recording *recording);
bool lap_pt_has_timestamps(const struct lap_hw_recording *recording);

#endif
