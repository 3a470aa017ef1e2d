/* Linked with --wrap, so that `lastlap serve --pid` resumes its threads on the simulated CPU. */
#include "capture/simulated.h"

long __wrap_ptrace(int request, pid_t tid, void *address, void *data);
pid_t __wrap_waitpid(pid_t which, int *status, int options);

long __wrap_ptrace(int request, pid_t tid, void *address, void *data)
{
    return simulated_ptrace(request, tid, address, data);
}

pid_t __wrap_waitpid(pid_t which, int *status, int options)
{
    return simulated_waitpid(which, status, options);
}
