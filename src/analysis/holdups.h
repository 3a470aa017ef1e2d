/*
 * What a thread's time went to, by cause: sleeps by where they began, faults by their instruction,
 * interrupts by name, and waits for a CPU by who had it. A sleep that another thread ended leads on
 * to what that one did meanwhile.
 */
#ifndef LAP_ANALYSIS_HOLDUPS_H
#define LAP_ANALYSIS_HOLDUPS_H

#include "analysis/sched.h"
#include "analysis/stack.h"
#include "base/map.h"

enum lap_holdup_kind {
    LAP_HOLDUP_RUNNING, /* What is left of the time on a CPU. */
    LAP_HOLDUP_CPU_TAKEN,
    LAP_HOLDUP_THROTTLED, /* It was kept off a CPU that had nothing else to do. */
    LAP_HOLDUP_INTERRUPT,
    LAP_HOLDUP_MINOR_FAULTS,
    LAP_HOLDUP_MAJOR_FAULTS,
    LAP_HOLDUP_SLEEP,
    LAP_HOLDUP_LOCK, /* A futex, which may also be a condition variable's. */
    LAP_HOLDUP_IO,
    LAP_HOLDUP_BLOCKED, /* Uninterruptibly, and not known to be for I/O. */
};

struct lap_holdup {
    enum lap_holdup_kind kind;
    int64_t ns;
    uint64_t times;
    const char *name; /* Of an interrupt. */

    /* Of the longest time. */
    int64_t from_ns, to_ns;
    struct lap_sched_task task;      /* Who had the CPU, or ended the sleep. */
    const struct lap_sample *sample; /* NULL if none was kept. Of faults, the deepest. */
    struct lap_stack stack;          /* The sample's. */
    struct lap_holdup *behind;       /* What `task` did for most of that time; may be NULL. */
};

typedef LAP_VEC(struct lap_holdup) lap_holdup_list;

/* What is kept of a timeline's events beside the scheduler's. A zeroed one is empty. */
struct lap_holdup_events {
    LAP_VEC(struct lap_holdup_piece) faults, interrupts, throttlings;
    int64_t faults_from_ns; /* Earlier ones may have been overwritten. */
    bool has_samples;
    struct lap_map cpus, names;
    struct lap_pool pool;
};

/* False when out of memory. */
bool lap_holdup_events_add(struct lap_holdup_events *events, const struct lap_event *event);
void lap_holdup_events_free(struct lap_holdup_events *events);

/* By its counter, which is read about once a second: so in a longer time around this one. */
uint64_t lap_cgroup_throttled_ns(const struct lap_holdup_events *events, int64_t from_ns,
                                 int64_t to_ns);

struct lap_holdup_sources {
    const struct lap_sched *sched;
    const struct lap_holdup_events *events;
    struct lap_symbols *symbols;
    const struct lap_process *process;
};

#define LAP_MAX_HOLDUPS 16

/* The longest first. False when out of memory; the list is to be freed either way. */
bool lap_holdups_find(const struct lap_holdup_sources *sources, int32_t tid, int64_t from_ns,
                      int64_t to_ns, lap_holdup_list *out);
void lap_holdups_free(lap_holdup_list *list);

#endif
