#include "os/procfs.h"

#include "base/macros.h"
#include "os/line.h"

#include <string.h>
#include <sys/stat.h>

/* Fields of a `stat` file, numbered as in proc(5). */
enum {
    STATE = 3,
    PARENT = 4,
    FLAGS = 9,
    START_TIME = 22,
    START_STACK = 28,
    ARG_START = 48,
    ARG_END = 49,
    ENV_END = 51,
    EXIT_CODE = 52,
};

#define KERNEL_PF_EXITING 4U

int lap_procfs_open(pid_t id, const char *name, int flags)
{
    char path[64];

    LAP_FORMAT(path, "/proc/%d/%s", id, name);
    return open(path, flags | O_CLOEXEC);
}

bool lap_procfs_read(pid_t id, const char *name, char *buffer, size_t size)
{
    return lap_read_text_and_close(lap_procfs_open(id, name, O_RDONLY), buffer, size);
}

struct lap_text lap_procfs_field(const char *text, const char *name)
{
    for (struct lap_text rest = lap_text_of(text); rest.size;) {
        struct lap_text line = lap_text_split(&rest, "\n");

        if (lap_text_is(lap_text_split(&line, ":"), name))
            return lap_text_trim(line);
    }
    return lap_text_of("");
}

uint64_t lap_procfs_number(const char *text, const char *name)
{
    uint64_t number = 0;

    for (struct lap_text rest = lap_procfs_field(text, name); rest.size;)
        lap_parse_uint(lap_text_split(&rest, "\t "), &number);
    return number;
}

bool lap_procfs_stat(int folder, const char *path, struct lap_procfs_stat *out)
{
    uint64_t fields[EXIT_CODE + 1] = {0};
    char text[1280];

    *out = (struct lap_procfs_stat){0};
    lap_read_text(folder, path, text, sizeof text);

    /* A name can hold anything, brackets and newlines too. */
    const char *before = strchr(text, '('), *after = strrchr(text, ')');
    if (!before || !after || after < before)
        return false;
    memcpy(out->comm, before + 1, LAP_MIN((size_t)(after - before - 1), sizeof out->comm - 1));

    struct lap_text rest = lap_text_trim(lap_text_of(after + 1));
    out->state = rest.start[0];
    for (size_t i = STATE; i <= EXIT_CODE; i++)
        lap_parse_uint(lap_text_split(&rest, " "), &fields[i]);
    out->is_exiting = fields[FLAGS] & KERNEL_PF_EXITING;
    out->parent = (int32_t)fields[PARENT];
    out->wait_status = (int32_t)fields[EXIT_CODE];
    out->start_ticks = fields[START_TIME];
    out->stack_start = fields[START_STACK];
    out->arguments_start = fields[ARG_START];
    out->arguments_end = fields[ARG_END];
    out->environment_end = fields[ENV_END];
    return true;
}

bool lap_procfs_stat_of(pid_t id, struct lap_procfs_stat *out)
{
    char path[48];

    /* /proc/ID/stat would add up the times of all the process's threads. */
    LAP_FORMAT(path, "/proc/%d/task/%d/stat", id, id);
    return lap_procfs_stat(AT_FDCWD, path, out);
}

uint64_t lap_procfs_pid_namespace(int proc)
{
    const char *path = proc == AT_FDCWD ? "/proc/self/ns/pid" : "ns/pid";
    struct stat namespace;

    return fstatat(proc, path, &namespace, 0) == 0 ? namespace.st_ino : 0;
}
