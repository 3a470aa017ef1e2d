#include "os/threads.h"

#include "arch/arch.h"
#include "base/scope.h"
#include "os/procfs.h"
#include "os/seccomp.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    RESTART_UNLESS_HANDLED = 514, /* The kernel's ERESTARTNOHAND. */
    EPOLL_PWAIT2 = 441,           /* Older headers lack it. */
    ARM_CALL_NUMBER = 8,          /* x8 */
    MOST_FILES = 4096,            /* That are looked at while a thread is stopped. */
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

static uint64_t signals_in(const char *status, const char *name)
{
    struct lap_text field = lap_procfs_field(status, name);

    return field.size ? strtoull(field.start, NULL, 16) : 0;
}

/* Whether it has stopped for a signal, or has one waiting that it does not block. */
static bool has_signal(pid_t tid)
{
    char status[4096];
    siginfo_t info;

    if (ptrace(PTRACE_GETSIGINFO, tid, 0, &info) < 0 || info.si_code >> 8 != PTRACE_EVENT_STOP ||
        !lap_procfs_read(tid, "status", status, sizeof status))
        return true;
    return (signals_in(status, "SigPnd") | signals_in(status, "ShdPnd")) &
           ~signals_in(status, "SigBlk");
}

/* The thread's one epoll descriptor; -1 if it has several, or too many files to look through. */
static int only_epoll(pid_t tid)
{
    LAP_AUTO_CLOSE int folder = lap_procfs_open(tid, "fd", O_RDONLY);
    struct lap_listing listing = {.fd = folder};
    int found = -1, count = 0;

    for (const char *name; (name = lap_listing_next(&listing));) {
        char target[32] = "";

        if (++count > MOST_FILES)
            return -1;
        if (readlinkat(folder, name, target, sizeof target - 1) < 0 ||
            strcmp(target, "anon_inode:[eventpoll]") != 0)
            continue;
        if (found >= 0)
            return -1;
        found = (int)strtol(name, NULL, 10);
    }
    return found;
}

/*
 * AArch64's kernel has decided against a restart before the thread stops, so the thread is put back
 * on its `svc`. The result has overwritten the first argument, and ptrace does not show the
 * kernel's copy. So a call can be repeated only if that argument can have had just one value.
 */
static void repeat_epoll_wait(pid_t tid, int64_t *words, const struct iovec *place)
{
    const struct lap_arch_info *arch = LAP_NATIVE;
    int64_t *pc = &words[arch->registers[arch->pc].prstatus], number = words[ARM_CALL_NUMBER];
    int64_t call = *pc - (int64_t)arch->syscall.size;

    if ((number != SYS_epoll_pwait && number != EPOLL_PWAIT2) || has_signal(tid))
        return;

    long code = ptrace(PTRACE_PEEKTEXT, tid, call, 0);
    if (memcmp(&code, arch->syscall.bytes, arch->syscall.size) != 0)
        return;

    int fd = only_epoll(tid);
    if (fd < 0)
        return;
    words[0] = fd;
    *pc = call;
    ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, place);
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
    else if (arch->elf_machine == EM_AARCH64 && words[result] == -EINTR)
        repeat_epoll_wait(tid, words, &place);
    return lap_arch_from_prstatus(arch, words, registers);
}

void lap_thread_release(pid_t tid)
{
    siginfo_t info;

    /* If a signal came first, it stopped the thread, and must still be delivered. */
    if (ptrace(PTRACE_GETSIGINFO, tid, 0, &info) == 0)
        ptrace(PTRACE_DETACH, tid, 0, info.si_code >> 8 == PTRACE_EVENT_STOP ? 0L : info.si_signo);
}
