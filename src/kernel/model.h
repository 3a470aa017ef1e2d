/*
 * The task model: follows births, switches, execs and exits in time order, and says for each event
 * which tasks it is about. task_newtask, with its clone flags, is what tells a thread from a
 * process; it comes before anything else that names the child.
 */
#ifndef LAP_KERNEL_MODEL_H
#define LAP_KERNEL_MODEL_H

#include "base/error.h"
#include "base/vec.h"
#include "kernel/tasks.h"

#define LAP_MAX_CPUS 8192

enum lap_task_action {
    LAP_ACTION_NONE,
    LAP_ACTION_SWITCH,
    LAP_ACTION_SWITCH_OUT,
    LAP_ACTION_SWITCH_IN,
    LAP_ACTION_WAKE,
    LAP_ACTION_MIGRATE,
    LAP_ACTION_MENTION,
    /* From here on, things that an exited task does not do. */
    LAP_ACTION_CREATE,
    LAP_ACTION_FORK,
    LAP_ACTION_EXIT,
    LAP_ACTION_RENAME,
    LAP_ACTION_EXEC,
};

/* Masks of sched_switch's prev_state. */
struct lap_state_bits {
    uint64_t asleep, blocked, idle, dead;
};

/* An event, as pointers to the fields that roles.c names. */
struct lap_task_event {
    enum lap_task_action action;
    const struct lap_field *tid, *comm; /* Of the task that it names. */
    const struct lap_field *own_comm, *detail, *cpu;
    struct lap_state_bits bits;
};

struct lap_model_cpu {
    int32_t number;
    struct lap_tracked *current; /* A guess, to be checked against the task's own `cpu`. */
    struct lap_tracked *leaving; /* The tail of a switch still runs under its tid. */
    struct lap_tracked idle;
};

struct lap_model {
    struct lap_tasks tasks;
    LAP_VEC(struct lap_model_cpu *) cpus;
    bool complete;           /* Every task's birth is recorded. */
    bool last_switches_only; /* Of sched_switch, only each task's last is recorded. */
    bool sees_switches, sees_wakeups, sees_migrations;
    struct lap_tracked strangers[2]; /* Stand in where a tid is ambiguous. */
};

/* They hold until the next event. `named` is NULL if the event names no task. */
struct lap_event_tasks {
    struct lap_tracked *own, *named;
};

void lap_model_init(struct lap_model *model);
void lap_model_free(struct lap_model *model);

/* Lives as long as the model. NULL when out of memory. The number is below LAP_MAX_CPUS. */
struct lap_model_cpu *lap_model_cpu(struct lap_model *model, int32_t number);

struct lap_event_tasks lap_model_apply(struct lap_model *model, const struct lap_task_event *event,
                                       struct lap_model_cpu *cpu, int32_t tid, int64_t time_ns);

#endif
