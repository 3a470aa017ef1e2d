/* The files of /proc, parsed without the heap. Async-signal-safe. */
#ifndef LAP_OS_PROCFS_H
#define LAP_OS_PROCFS_H

#include "base/parse.h"
#include "os/files.h"

#include <sys/types.h>

/* Opens /proc/ID/NAME, for a process or a thread; with "" the folder itself. -1 on failure. */
int lap_procfs_open(pid_t id, const char *name, int flags);

/* lap_read_text() of /proc/ID/NAME. */
bool lap_procfs_read(pid_t id, const char *name, char *buffer, size_t size);

/* The value of the first "name: value" line, as in status and cpuinfo; empty if there is none. */
struct lap_text lap_procfs_field(const char *text, const char *name);

/* A field's last number, which in NSpid and its like is the innermost namespace's. 0 if none. */
uint64_t lap_procfs_number(const char *text, const char *name);

struct lap_procfs_stat {
    char comm[16];
    char state;
    bool is_exiting; /* It will not run in user space again, and may have been joined. */
    int32_t parent;
    int32_t wait_status; /* Of a zombie. */
    uint64_t start_ticks;
    uint64_t stack_start, arguments_start, arguments_end, environment_end; /* 0: hidden from us. */
};

/* Reads a task's `stat` file. If it cannot, the result is false and *out zeroed. */
bool lap_procfs_stat(int folder, const char *path, struct lap_procfs_stat *out);
bool lap_procfs_stat_of(pid_t id, struct lap_procfs_stat *out);

static inline bool lap_task_state_is_dead(char state)
{
    return state == 'Z' || state == 'X';
}

/*
 * The inode of a process's pid namespace; 0 if it is hidden. `proc` is a descriptor of /proc/PID,
 * or AT_FDCWD for this process.
 */
uint64_t lap_procfs_pid_namespace(int proc);

#endif
