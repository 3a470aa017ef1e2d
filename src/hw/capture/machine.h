/* What sysfs and procfs say about the machine and its processes. */
#ifndef LAP_HW_CAPTURE_MACHINE_H
#define LAP_HW_CAPTURE_MACHINE_H

#include "base/error.h"
#include "base/vec.h"

#include <stdint.h>
#include <sys/types.h>

/* CPU ids or thread ids. */
typedef LAP_VEC(int32_t) lap_id_list;

/* The start of a file, with a NUL in place of any final newline. False if it cannot be read. */
bool lap_machine_read(char *text, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Appends the CPUs that are online, whose ids may have gaps. */
int lap_machine_cpus(lap_id_list *out, struct lap_error *err);

/* Appends a process's threads: none if it has gone. */
int lap_machine_threads(pid_t pid, lap_id_list *out, struct lap_error *err);

/* Opens the folder of the cgroup by which perf can filter a process. -1 if there is none. */
int lap_machine_open_cgroup(pid_t pid);

#endif
