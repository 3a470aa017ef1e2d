/*
 * Where a thread's time went between two moments, from a dump's kernel events: running, waiting
 * for a CPU, or asleep. Time that the events do not cover is counted as unknown.
 */
#ifndef LAP_ANALYSIS_SCHED_H
#define LAP_ANALYSIS_SCHED_H

#include "base/error.h"
#include "base/vec.h"
#include "timeline/event.h"

struct lap_sched_task {
    int32_t tid, pid; /* LAP_UNKNOWN where the events do not say. */
    char comm[17];
    bool interrupt; /* Of a waker: it was an interrupt handler, and no task. */
};

/* A part of the time that is put down to one task. */
struct lap_sched_share {
    struct lap_sched_task task;
    struct lap_sched_task last; /* Differs from `task` if the CPU changed hands unseen. */
    int64_t ns;
    uint64_t times;
};

typedef LAP_VEC(struct lap_sched_share) lap_sched_shares;

/* A time in one known state. */
struct lap_sched_stretch {
    int64_t from_ns, to_ns;
    enum lap_task_state state;
    struct lap_sched_task first, last; /* Who had the CPU; or both, who ended the sleep. */
    bool preempted;                    /* It waits since it lost the CPU, not since a wake-up. */
    const struct lap_sample *sample;   /* Where it fell asleep; may be NULL. */
};

struct lap_sched_split {
    int64_t running_ns, waiting_ns, sleeping_ns, unknown_ns;
    int64_t blocked_ns;       /* The part of the sleep that was uninterruptible. */
    lap_sched_shares holders; /* Who had the CPU during the waiting; the longest first. */
    lap_sched_shares wakers;  /* Who ended the sleeping; the longest first. */
    bool switches_only;       /* No wake-ups were recorded, so sleeping includes the wait after. */
    LAP_VEC(struct lap_sched_stretch) stretches; /* In order. */
};

/* The scheduler's events, kept in 88 bytes each. A zeroed one is empty. */
struct lap_sched {
    LAP_VEC(struct lap_sched_record) records;
    bool switches_only;
};

/* Takes every event of a timeline in order, and keeps those that it needs. */
int lap_sched_add(struct lap_sched *sched, const struct lap_event *event, struct lap_error *err);
void lap_sched_free(struct lap_sched *sched);

/* 1 with a split, to be freed; 0 if there are no scheduler events; or a lap_status. */
int lap_sched_split(const struct lap_sched *sched, int32_t tid, int64_t begin_ns, int64_t end_ns,
                    struct lap_sched_split *out, struct lap_error *err);

/* Accepts a zeroed struct. */
void lap_sched_split_free(struct lap_sched_split *split);

#define LAP_MAX_STATE_CHANGES 2

/* The threads whose state the event sets, without the idle task. Returns how many. */
size_t lap_state_changes(const struct lap_event *event,
                         const struct lap_task *tasks[LAP_MAX_STATE_CHANGES]);

/* Whether scheduler events may be missing from here on, so that no thread's state is known. */
static inline bool lap_is_kernel_loss(const struct lap_event *event)
{
    return event->class->kind == LAP_EVENT_LOSS && event->class->trace->has_tasks;
}

#endif
