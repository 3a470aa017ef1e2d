/* Threads that wait for each other in a circle, from what the dump says that each waits for. */
#ifndef LAP_ANALYSIS_DEADLOCK_H
#define LAP_ANALYSIS_DEADLOCK_H

#include "analysis/report.h"

/* The part's state for each thread. */
struct lap_lock_wait {
    uint64_t lock; /* Of the recorded wait that has not ended; else 0. */
    int64_t since_ns;
    size_t walk;
};

/* The part's state. */
struct lap_deadlock {
    /* Each waits for the next, and the last for the first. Empty if there is no deadlock. */
    LAP_VEC(const struct lap_report_thread *) cycle;
    size_t other_cycles;
};

extern const struct lap_analysis lap_deadlock_analysis;

/* NULL unless the thread is known to be waiting for a lock or a thread. */
static inline const struct lap_thread_wait *lap_wait_of(const struct lap_report_thread *thread)
{
    return thread && thread->state && thread->state->wait.kind ? &thread->state->wait : NULL;
}

#endif
