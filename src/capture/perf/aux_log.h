/*
 * What the records of a CoreSight event say about its AUX ring: where each stretch of trace lies,
 * and when trace was lost. The log forgets a stretch once the ring has overwritten it.
 *
 * A unit that cannot start, for a busy sink or the like, does not fail a system call. The kernel
 * writes a record of no size when the thread is scheduled in, and turns the event off.
 */
#ifndef LAP_CAPTURE_PERF_AUX_LOG_H
#define LAP_CAPTURE_PERF_AUX_LOG_H

#include "capture/perf/ring.h"
#include "hw/recording.h"

struct lap_aux_trace_id {
    int32_t cpu;
    uint64_t value; /* As in PERF_RECORD_AUX_OUTPUT_HW_ID. */
};

/* Zeroed is empty. Times are on CLOCK_MONOTONIC. */
struct lap_aux_log {
    LAP_VEC(struct lap_hw_aux) stretches; /* Oldest first. A loss has no size. Offsets are ends. */
    LAP_VEC(struct lap_aux_trace_id) trace_ids;
    uint64_t overwritten_ns; /* The end of the newest stretch that the ring has overwritten. */
    uint64_t failed_starts;
    bool turned_off; /* The kernel has turned the event off, or may have. */
};

/* Takes in the ring's new records. */
int lap_aux_log_read(struct lap_aux_log *log, const struct lap_perf_ring *ring,
                     struct lap_error *err);

/* Notes that trace has been missing until now. False when out of memory. */
bool lap_aux_log_add_loss(struct lap_aux_log *log, int32_t tid, int32_t cpu);

/* Whether it has a record for the newest trace of a ring that is not being written. */
bool lap_aux_log_is_complete(const struct lap_aux_log *log, const struct lap_perf_ring *ring);

void lap_aux_log_free(struct lap_aux_log *log);

#endif
