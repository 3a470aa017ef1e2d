#include "os/threads.h"

#include "arch/arch.h"
#include "base/scope.h"
#include "os/procfs.h"
#include "os/seccomp.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    RESTART_UNLESS_HANDLED = 514 /* The kernel's ERESTARTNOHAND. */
};

int lap_threads_list(pid_t pid, lap_id_list *out, struct lap_error *err)
{
    LAP_AUTO_CLOSE int folder = lap_procfs_open(pid, "task", O_RDONLY);
    struct lap_listing listing = {.fd = folder};

    for (int32_t tid; (tid = lap_listing_next_id(&listing));)
        if (!LAP_VEC_PUSH(out, tid))
            return lap_fail_memory(err);
    return 0;
}

bool lap_thread_interrupt(pid_t tid)
{
    return !lap_system_call_is_fatal(SYS_ptrace) && ptrace(PTRACE_SEIZE, tid, 0, 0) == 0 &&
           ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0;
}

/* Asking is how we learn that it has stopped: waitpid() could take the command's exit status. */
uint64_t lap_thread_stopped_registers(pid_t tid, uint64_t *registers)
{
    const struct lap_arch_info *arch = LAP_NATIVE;
    int64_t words[LAP_MAX_PRSTATUS_WORDS] = {0};
    struct iovec place = {words, arch->prstatus_words * sizeof *words};
    size_t result = arch->registers[0].prstatus;

    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &place) < 0)
        return 0;
    /* A stop makes epoll_wait() and a few others fail with EINTR. Have them start again instead. */
    if (arch->syscall_word && words[arch->syscall_word] >= 0 && words[result] == -EINTR)
        ptrace(PTRACE_POKEUSER, tid, result * sizeof *words, -(long)RESTART_UNLESS_HANDLED);
    return lap_arch_from_prstatus(arch, words, registers);
}

void lap_thread_release(pid_t tid)
{
    siginfo_t info;

    /* If a signal came first, it stopped the thread, and must still be delivered. */
    if (ptrace(PTRACE_GETSIGINFO, tid, 0, &info) == 0)
        ptrace(PTRACE_DETACH, tid, 0, info.si_code >> 8 == PTRACE_EVENT_STOP ? 0L : info.si_signo);
}
