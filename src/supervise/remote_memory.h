/* The memory of another process, as a source for the dump writer. The process goes on running. */
#ifndef LAP_SUPERVISE_REMOTE_MEMORY_H
#define LAP_SUPERVISE_REMOTE_MEMORY_H

#include "dump/proc.h"

#include <sys/types.h>

struct lap_remote_memory {
    struct lap_memory memory;
    pid_t pid;
    int fd; /* /proc/PID/mem, where process_vm_readv() is refused; else -1. */
    const lap_mapping_list *mappings;
};

/* False if it may not be read. `proc` is /proc/PID. The mappings must outlive the source. */
bool lap_remote_memory_open(struct lap_remote_memory *remote, pid_t pid, int proc,
                            const lap_mapping_list *mappings);
void lap_remote_memory_close(struct lap_remote_memory *remote);

/* Whether the process has asked not to be dumped, or has changed its user. */
bool lap_process_is_undumpable(pid_t pid, int proc);

#endif
