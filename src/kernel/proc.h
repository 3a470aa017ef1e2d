/*
 * Facts about tasks from /proc.
 *
 * Asking /proc about an event that has passed is a race, since the tid may have been reused. But
 * /proc also says when the present owner started, so the answer comes with the time that it covers.
 */
#ifndef LAP_KERNEL_PROC_H
#define LAP_KERNEL_PROC_H

#include "base/error.h"
#include "base/vec.h"
#include "kernel/tasks.h"

typedef LAP_VEC(struct lap_task_fact) lap_fact_list;

struct lap_proc {
    struct lap_task_oracle oracle;
    bool usable; /* /proc is mounted, and counts ids as this process does. */
    bool nested; /* In a pid namespace, whose ids are not those of the kernel's events. */

    int64_t clock_offset_ns; /* In a time namespace: our CLOCK_MONOTONIC less the kernel's. */
    int64_t suspended_ns;    /* CLOCK_BOOTTIME less CLOCK_MONOTONIC. */
    int64_t tick_ns;
};

/* CLOCK_MONOTONIC, which facts are on. */
int64_t lap_proc_now(void);

/* It holds no resources. */
void lap_proc_init(struct lap_proc *proc);

/* False if there is no such task. */
bool lap_proc_task(const struct lap_proc *proc, int32_t tid, struct lap_task_fact *out);

/* Replaces the list by the threads of `root` and its descendants; of all processes if that is 0. */
int lap_proc_scan(const struct lap_proc *proc, int32_t root, lap_fact_list *out,
                  struct lap_error *err);

/*
 * outer_ids.c: turns the ids in facts from this pid namespace's into the outermost one's, and drops
 * the facts whose task has gone.
 */
int lap_facts_to_outer_ids(lap_fact_list *facts, struct lap_error *err);

#endif
