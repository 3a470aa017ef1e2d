/* What kernel events mean, whichever tracer recorded them. */
#ifndef LAP_KERNEL_ROLES_H
#define LAP_KERNEL_ROLES_H

#include "kernel/model.h"

#define LAP_INTERRUPT_ENTRIES                                                                      \
    "irq:irq_handler_entry,irq:softirq_entry,irq_vectors:*_entry,ipi:ipi_entry"
#define LAP_INTERRUPT_EXITS "irq:irq_handler_exit,irq:softirq_exit,irq_vectors:*_exit,ipi:ipi_exit"

/* The names of an event's fields, as the kernel has them. */
struct lap_kernel_role {
    const char *event;
    enum lap_task_action action;
    const char *tid, *comm; /* Of the task that the event names. */
    const char *own_comm, *detail, *cpu;
    enum lap_role role; /* Left out for LAP_ROLE_KERNEL. */
};

/* By a name such as "sched:sched_switch". NULL if the event means nothing in particular. */
const struct lap_kernel_role *lap_kernel_role_named(const char *name);

void lap_kernel_role_assign(const struct lap_kernel_role *role, uint16_t cpu_field,
                            struct lap_event_class *class);

#endif
