#include "capture/perf/machine.h"

#include "capture/perf/system.h"
#include "os/files.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#define ONLINE_CPUS "/sys/devices/system/cpu/online"

/* Eight times the most that Linux can be built for. */
#define MAX_CPU_ID 65535

bool lap_machine_read(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, path_format);
    vsnprintf(path, sizeof(path), path_format, arguments);
    va_end(arguments);
    return lap_read_text_and_close(lap_system_open(path), text, size);
}

/* The list looks like "0-3,8,10-11". */
int lap_machine_cpus(lap_id_list *out, struct lap_error *err)
{
    char list[32768];

    if (!lap_machine_read(list, sizeof(list), ONLINE_CPUS))
        return lap_fail_errno(err, ONLINE_CPUS, "cannot read");

    struct lap_text rest = lap_text_of(list);

    do {
        struct lap_text range = lap_text_split(&rest, ",");
        struct lap_text low = lap_text_split(&range, "-");
        uint64_t first, last;

        if (!lap_parse_uint(low, &first) || !lap_parse_uint(range.size ? range : low, &last) ||
            first > last || last > MAX_CPU_ID)
            return lap_fail_in(err, ONLINE_CPUS,
                               lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "not a list of CPUs"));
        for (uint64_t cpu = first; cpu <= last; cpu++)
            if (!LAP_VEC_PUSH(out, (int32_t)cpu))
                return lap_fail_memory(err);
    } while (rest.size);
    return 0;
}

static int open_under(const char *mount, struct lap_text group, const char *proof)
{
    char path[PATH_MAX], text[8];

    snprintf(path, sizeof(path), "%s%.*s", mount, (int)group.size, group.start);
    return lap_machine_read(text, sizeof(text), "%s/%s", path, proof) ? lap_system_open(path) : -1;
}

/*
 * Lines are "ID:CONTROLLERS:PATH". perf_event belongs to the unified hierarchy, whose line is the
 * last and names no controller, unless it is mounted in the old way.
 */
int lap_machine_open_cgroup(pid_t pid)
{
    char groups[16384];

    if (!lap_machine_read(groups, sizeof(groups), "/proc/%d/cgroup", pid))
        return -1;
    for (struct lap_text rest = lap_text_of(groups); rest.size;) {
        struct lap_text line = lap_text_split(&rest, "\n");

        lap_text_split(&line, ":");
        struct lap_text controllers = lap_text_split(&line, ":");

        if (lap_text_is(controllers, "perf_event"))
            return open_under("/sys/fs/cgroup/perf_event", line, "notify_on_release");
        if (controllers.size)
            continue;

        int fd = open_under("/sys/fs/cgroup", line, "cgroup.controllers");

        return fd >= 0 ? fd : open_under("/sys/fs/cgroup/unified", line, "cgroup.controllers");
    }
    return -1;
}
