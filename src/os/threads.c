#include "os/threads.h"

#include "arch/arch.h"
#include "base/macros.h"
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

static uint64_t count_sleeps(pid_t tid)
{
    char status[4096] = "";

    lap_procfs_read(tid, "status", status, sizeof status);
    return lap_procfs_number(status, "voluntary_ctxt_switches");
}

static void note_call(struct lap_interruption *thread)
{
    char text[256] = "";

    thread->sleeps = count_sleeps(thread->tid);
    lap_procfs_read(thread->tid, "syscall", text, sizeof text);

    struct lap_text rest = lap_text_of(text);
    for (size_t i = 0; i < LAP_COUNT(thread->call); i++)
        lap_parse_uint(lap_text_split(&rest, " "), &thread->call[i]);
}

bool lap_thread_interrupt(pid_t tid, struct lap_interruption *out)
{
    *out = (struct lap_interruption){tid};
    if (lap_system_call_is_fatal(SYS_ptrace) || ptrace(PTRACE_SEIZE, tid, 0, 0) < 0)
        return false;
    if (LAP_NATIVE->elf_machine == EM_AARCH64)
        note_call(out);
    return ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0;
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

/* Whether it went straight from the call that was noted to the stop, which is one more sleep. */
static bool is_noted_call(const struct lap_interruption *thread, const int64_t *words)
{
    const int64_t *sp_and_pc = &words[LAP_NATIVE->registers[LAP_NATIVE->sp].prstatus];

    return thread->call[0] == (uint64_t)words[ARM_CALL_NUMBER] &&
           memcmp(&thread->call[2], &words[1], 5 * sizeof *words) == 0 &&
           memcmp(&thread->call[7], sp_and_pc, 2 * sizeof *words) == 0 &&
           count_sleeps(thread->tid) == thread->sleeps + 1;
}

/*
 * AArch64's kernel has decided against a restart before the thread stops, so the thread is put back
 * on its `svc`. The result has overwritten the first argument, and ptrace does not show the
 * kernel's copy. So we must have seen it before, or it must be one that can have had just one
 * value.
 */
static void repeat_arm_call(const struct lap_interruption *thread, int64_t *words,
                            const struct iovec *place)
{
    const struct lap_arch_info *arch = LAP_NATIVE;
    int64_t *pc = &words[arch->registers[arch->pc].prstatus], number = words[ARM_CALL_NUMBER];
    int64_t start = *pc - (int64_t)arch->syscall.size;
    long code = ptrace(PTRACE_PEEKTEXT, thread->tid, start, 0);
    bool is_epoll = number == SYS_epoll_pwait || number == EPOLL_PWAIT2;

    if (memcmp(&code, arch->syscall.bytes, arch->syscall.size) != 0 || has_signal(thread->tid))
        return;

    bool is_noted = is_noted_call(thread, words);
    int fd = is_epoll && !is_noted ? only_epoll(thread->tid) : -1;
    if (!is_noted && fd < 0)
        return;
    words[0] = is_noted ? (int64_t)thread->call[1] : fd;
    *pc = start;
    ptrace(PTRACE_SETREGSET, thread->tid, NT_PRSTATUS, place);
}

/* Asking is how we learn that it has stopped: waitpid() could take the command's exit status. */
uint64_t lap_thread_stopped_registers(const struct lap_interruption *thread, uint64_t *registers)
{
    const struct lap_arch_info *arch = LAP_NATIVE;
    int64_t words[LAP_MAX_PRSTATUS_WORDS] = {0};
    struct iovec place = {words, arch->prstatus_words * sizeof *words};
    size_t result = arch->registers[0].prstatus;

    if (ptrace(PTRACE_GETREGSET, thread->tid, NT_PRSTATUS, &place) < 0)
        return 0;
    /* A stop makes epoll_wait() and a few others fail with EINTR. Have them start again instead. */
    if (arch->syscall_word && words[arch->syscall_word] >= 0 && words[result] == -EINTR)
        ptrace(PTRACE_POKEUSER, thread->tid, result * sizeof *words, -(long)RESTART_UNLESS_HANDLED);
    else if (arch->elf_machine == EM_AARCH64 && words[result] == -EINTR)
        repeat_arm_call(thread, words, &place);
    return lap_arch_from_prstatus(arch, words, registers);
}

void lap_thread_release(pid_t tid)
{
    siginfo_t info;

    /* If a signal came first, it stopped the thread, and must still be delivered. */
    if (ptrace(PTRACE_GETSIGINFO, tid, 0, &info) == 0)
        ptrace(PTRACE_DETACH, tid, 0, info.si_code >> 8 == PTRACE_EVENT_STOP ? 0L : info.si_signo);
}
