/* What perf needs to know of the machine. Files are opened through system.h. */
#ifndef LAP_CAPTURE_PERF_MACHINE_H
#define LAP_CAPTURE_PERF_MACHINE_H

#include "base/error.h"
#include "base/parse.h"
#include "base/vec.h"

#include <stdint.h>
#include <sys/types.h>

/* The start of a file, with a NUL in place of any final newline. False if it cannot be read. */
bool lap_machine_read(char *text, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Appends the CPUs that are online, whose ids may have gaps. */
int lap_machine_cpus(lap_id_list *out, struct lap_error *err);

/* Opens the folder of the cgroup by which perf can filter a process. -1 if there is none. */
int lap_machine_open_cgroup(pid_t pid);

#endif
