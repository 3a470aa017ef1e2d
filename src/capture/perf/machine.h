/* What sysfs and procfs say about the machine and its processes. */
#ifndef LAP_CAPTURE_PERF_MACHINE_H
#define LAP_CAPTURE_PERF_MACHINE_H

#include "base/error.h"
#include "base/parse.h"
#include "base/vec.h"

#include <stdint.h>
#include <sys/types.h>

/* CPU ids or thread ids. */
typedef LAP_VEC(int32_t) lap_id_list;

static inline bool lap_id_list_has(const lap_id_list *list, int32_t id)
{
    LAP_VEC_FOR (item, list)
        if (*item == id)
            return true;
    return false;
}

/* The start of a file, with a NUL in place of any final newline. False if it cannot be read. */
bool lap_machine_read(char *text, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* The value of the first "name: value" line, as in /proc/cpuinfo; empty if there is none. */
struct lap_text lap_machine_field(const char *text, const char *name);

/* Appends the CPUs that are online, whose ids may have gaps. */
int lap_machine_cpus(lap_id_list *out, struct lap_error *err);

/* Appends a process's threads: none if it has gone. */
int lap_machine_threads(pid_t pid, lap_id_list *out, struct lap_error *err);

/* Opens the folder of the cgroup by which perf can filter a process. -1 if there is none. */
int lap_machine_open_cgroup(pid_t pid);

#endif
