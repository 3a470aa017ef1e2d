/*
 * What /proc says of a live process, in the dump writer's terms. Async-signal-safe. `proc` is a
 * descriptor of /proc/PID, or LAP_PROC_SELF. Where a file cannot be read, the results are empty.
 */
#ifndef LAP_DUMP_PROC_H
#define LAP_DUMP_PROC_H

#include "dump/dump.h"
#include "dump/scratch.h"

#include <fcntl.h>

#define LAP_PROC_SELF AT_FDCWD

typedef LAP_LIST(struct lap_dump_mapping) lap_mapping_list;
void lap_proc_mappings(int proc, struct lap_scratch *scratch, lap_mapping_list *out);

struct lap_proc_task {
    int32_t id; /* Its name under task/, which in another pid namespace is not thread.tid. */
    char state;
    struct lap_dump_thread thread;
};

typedef LAP_LIST(struct lap_proc_task) lap_task_list;

/* The threads that have not ended, without registers. */
void lap_proc_tasks(int proc, struct lap_scratch *scratch, lap_task_list *out);

/* Adds a blocked thread's sp, pc and system call's arguments, without disturbing it. */
void lap_proc_peek_registers(int proc, struct lap_proc_task *task);

/* Whether a thread that was peeked at may have run since it was listed. */
bool lap_proc_has_run(int proc, const struct lap_dump_thread *thread);

/* Sets the identity's executable, pid_namespace, environment and arguments. */
void lap_proc_identify(int proc, struct lap_identity *identity);

#endif
