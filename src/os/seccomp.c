#include "os/seccomp.h"

#include "os/libc.h"
#include "os/procfs.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_CALLS = 512
};

enum verdict {
    UNKNOWN,
    HARMLESS,
    FATAL
};

static bool is_filtered(void)
{
    char status[4096];

    return !lap_read_text(AT_FDCWD, "/proc/self/status", status, sizeof status) ||
           lap_procfs_number(status, "Seccomp");
}

static enum verdict try_in_child(long number)
{
    /* A child that sends no SIGCHLD is reaped by no other wait, whatever that signal's action. */
    pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    int status = 0;

    if (child == 0) {
        syscall(SYS_prctl, PR_SET_DUMPABLE, 0L);
        syscall(number, -1L, -1L, -1L, -1L, -1L, -1L);
        syscall(SYS_exit_group, 0L);
    }
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, (int)__WCLONE)) < 0)
        return UNKNOWN;
    return status == 0 ? HARMLESS : FATAL;
}

bool lap_system_call_is_fatal(long number)
{
    static _Atomic char verdicts[MAX_CALLS];
    _Atomic char *verdict = &verdicts[number % MAX_CALLS];

    if (*verdict == UNKNOWN)
        *verdict = is_filtered() ? try_in_child(number) : HARMLESS;
    if (*verdict == HARMLESS)
        return false;
    errno = EPERM;
    return true;
}
