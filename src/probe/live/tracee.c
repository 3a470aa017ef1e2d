#include "probe/live/tracee.h"

#include "arena/clock.h"
#include "base/macros.h"
#include "base/scope.h"
#include "base/words.h"
#include "os/procfs.h"
#include "os/threads.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

enum {
    STOP_SECONDS = 10,
    CALL_SECONDS = 60,
    LARGEST_VECTOR_STATE = 64 << 10,
    FIRST_RESTART = 512, /* The kernel's ERESTARTSYS, */
    LAST_RESTART = 516,  /* to ERESTART_RESTARTBLOCK. */
    SYSCALL_SIZE = 2,
};

/* All of a thread's state that a call could change, beyond its general registers. */
struct saved {
    uint64_t mask;
    unsigned set;
    struct iovec vectors;
};

static bool has_ended(pid_t tid)
{
    struct lap_procfs_stat stat;

    return !lap_procfs_stat_of(tid, &stat) || lap_task_state_is_dead(stat.state);
}

/* Returns 1 when the thread has stopped, 0 if it has ended, and -1 if it takes too long. */
static int wait_for_stop(pid_t tid, unsigned seconds, int *status)
{
    uint64_t deadline = lap_clock_ns(CLOCK_MONOTONIC) + seconds * LAP_NS_PER_S;
    sigset_t child;

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (bool is_late = false;;) {
        pid_t changed = waitpid(tid, status, __WALL | WNOHANG);

        if (changed)
            return changed > 0 && WIFSTOPPED(*status);
        /* A main thread that ends before the others is not reported. */
        if (is_late && has_ended(tid))
            return 0;
        if (lap_clock_ns(CLOCK_MONOTONIC) > deadline)
            return -1;
        is_late = sigtimedwait(&child, NULL, &(struct timespec){0, 10000000}) < 0;
    }
}

static bool move_words(int request, pid_t tid, uint64_t *words)
{
    struct iovec place = {words, LAP_NATIVE->prstatus_words * sizeof *words};

    return ptrace(request, tid, NT_PRSTATUS, &place) == 0;
}

static int refuse(const struct lap_tracee *tracee, pid_t tid, struct lap_error *err)
{
    char status[4096];
    int error = errno;

    lap_procfs_read(tid, "status", status, sizeof status);

    uint64_t tracer = lap_procfs_number(status, "TracerPid");
    if (tracer)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "process %d is being traced by process %d already", tracee->pid,
                        (int)tracer);
    errno = error;
    return lap_fail_errno(
        err, NULL, "cannot stop process %d with ptrace; see kernel.yama.ptrace_scope", tracee->pid);
}

/* These two return 1, 0 if the thread has ended, or a lap_status. */

static int ask_to_stop(struct lap_tracee *tracee, pid_t tid, struct lap_interruption *out,
                       struct lap_error *err)
{
    sigset_t all;

    sigfillset(&all);
    if (!tracee->blocks_signals)
        tracee->blocks_signals = sigprocmask(SIG_BLOCK, &all, &tracee->own_mask) == 0;
    if (lap_thread_interrupt(tid, out))
        return 1;

    int error = errno;
    if (error == ESRCH || has_ended(tid))
        return 0;
    errno = error;
    return refuse(tracee, tid, err);
}

/* There must be room for it among the threads. */
static int collect(struct lap_tracee *tracee, const struct lap_interruption *asked,
                   struct lap_error *err)
{
    pid_t tid = asked->tid;
    struct lap_held_thread thread = {tid};
    uint64_t registers[LAP_MAX_REGISTERS];
    int status = 0, stopped = wait_for_stop(tid, STOP_SECONDS, &status);

    if (stopped < 0)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "thread %d is in the kernel, and has not stopped in %d seconds", tid,
                        STOP_SECONDS);
    if (!stopped || !lap_thread_stopped_registers(asked, registers) ||
        !move_words(PTRACE_GETREGSET, tid, thread.words))
        return 0;
    thread.signal = status >> 16 ? 0 : WSTOPSIG(status);
    tracee->threads.items[tracee->threads.count++] = thread;
    return 1;
}

int lap_tracee_hold(struct lap_tracee *tracee, pid_t tid, struct lap_error *err)
{
    if (!LAP_VEC_RESERVE(&tracee->threads, tracee->threads.count + 1))
        return lap_fail_memory(err);

    struct lap_interruption asked;
    int status = ask_to_stop(tracee, tid, &asked, err);
    return status > 0 ? collect(tracee, &asked, err) : status;
}

static bool is_held(const struct lap_tracee *tracee, pid_t tid)
{
    LAP_VEC_FOR (thread, &tracee->threads)
        if (thread->tid == tid)
            return true;
    return false;
}

/* Asks all before it waits for any, which keeps the pause short. Returns 1 if any was new. */
static int hold_listed(struct lap_tracee *tracee, const lap_id_list *tids, struct lap_error *err)
{
    LAP_AUTO_FREE struct lap_interruption *asked = calloc(tids->count + 1, sizeof *asked);
    bool is_new = false;
    size_t count = 0;
    int status = 0;

    if (!asked || !LAP_VEC_RESERVE(&tracee->threads, tracee->threads.count + tids->count))
        return lap_fail_memory(err);
    for (size_t i = 0; i < tids->count && status >= 0; i++) {
        pid_t tid = tids->items[i];

        if (is_held(tracee, tid))
            continue;
        status = ask_to_stop(tracee, tid, &asked[count], err);
        is_new |= status > 0 || tid != tracee->pid; /* A main thread stays listed after its end. */
        count += status > 0;
    }
    for (size_t i = 0; i < count; i++) {
        int collected = collect(tracee, &asked[i], status < 0 ? NULL : err);

        status = status < 0 ? status : collected;
    }
    return status < 0 ? status : is_new;
}

/* A thread that has yet to be stopped may start another, so the list is read until it is stable. */
int lap_tracee_hold_all(struct lap_tracee *tracee, struct lap_error *err)
{
    lap_id_list tids = {0};
    int status;

    do {
        tids.count = 0;
        status = lap_threads_list(tracee->pid, &tids, err);
    } while (status >= 0 && (status = hold_listed(tracee, &tids, err)) > 0);
    LAP_VEC_FREE(&tids);
    if (status >= 0 && !tracee->threads.count)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "process %d has ended", tracee->pid);
    return status < 0 ? status : 0;
}

void lap_tracee_release(struct lap_tracee *tracee)
{
    LAP_VEC_FOR (thread, &tracee->threads) {
        move_words(PTRACE_SETREGSET, thread->tid, thread->words);
        ptrace(PTRACE_DETACH, thread->tid, 0, (long)thread->signal);
    }
    LAP_VEC_FREE(&tracee->threads);
    if (tracee->blocks_signals)
        sigprocmask(SIG_SETMASK, &tracee->own_mask, NULL);
    tracee->blocks_signals = false;
}

unsigned lap_held_rewind(struct lap_held_thread *thread)
{
    unsigned number = LAP_NATIVE->syscall_word;
    uint64_t error = -*lap_held_register(thread, 0);

    return number && (int64_t)thread->words[number] >= 0 && error >= FIRST_RESTART &&
                   error <= LAST_RESTART
               ? SYSCALL_SIZE
               : 0;
}

/* The widest set of vector registers that this processor has. */
static bool save(pid_t tid, struct saved *saved)
{
    static const unsigned sets[] = {NT_X86_XSTATE, NT_ARM_SVE, NT_PRFPREG};

    for (size_t i = 0; i < LAP_COUNT(sets); i++) {
        saved->set = sets[i];
        saved->vectors.iov_len = LARGEST_VECTOR_STATE;
        if (ptrace(PTRACE_GETREGSET, tid, (long)saved->set, &saved->vectors) == 0)
            return ptrace(PTRACE_GETSIGMASK, tid, sizeof saved->mask, &saved->mask) == 0;
    }
    return false;
}

/* The function returns to address 0, and the fault there stops the thread again. */
static bool begin_call(struct lap_held_thread *during, const struct lap_remote_call *call)
{
    const struct lap_arch_info *arch = LAP_NATIVE;
    uint64_t *sp = lap_held_register(during, arch->sp);
    /* The kernel would reset the program's handler for a fault that is blocked. */
    uint64_t mask = ~(UINT64_C(1) << (SIGSEGV - 1));

    for (size_t i = 0; i < LAP_COUNT(call->arguments); i++)
        *lap_held_register(during, arch->arguments[i]) = call->arguments[i];
    *lap_held_register(during, arch->pc) = call->function;
    *lap_held_register(during, arch->flags) = 0;
    *sp = (call->stack_end ? call->stack_end : *sp - arch->red_zone) & -UINT64_C(16);
    if (arch->syscall_word)
        during->words[arch->syscall_word] = UINT64_MAX;
    if (!arch->call_pushes)
        *lap_held_register(during, arch->link) = 0;
    else if (ptrace(PTRACE_POKEDATA, during->tid, *sp -= sizeof *sp, 0) < 0)
        return false;
    return move_words(PTRACE_SETREGSET, during->tid, during->words) &&
           ptrace(PTRACE_SETSIGMASK, during->tid, sizeof mask, &mask) == 0;
}

static int finish_call(const struct lap_tracee *tracee, struct lap_held_thread *during,
                       struct lap_error *err)
{
    for (int signal = 0, status;; signal = status >> 16 ? 0 : WSTOPSIG(status)) {
        int stopped = ptrace(PTRACE_CONT, during->tid, 0, (long)signal) == 0
                          ? wait_for_stop(during->tid, CALL_SECONDS, &status)
                          : 0;

        if (stopped < 0) {
            if (ptrace(PTRACE_INTERRUPT, during->tid, 0, 0) == 0)
                wait_for_stop(during->tid, STOP_SECONDS, &status);
            return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                            "a call in process %d did not return in %d seconds, and was given up",
                            tracee->pid, CALL_SECONDS);
        }
        if (!stopped || !move_words(PTRACE_GETREGSET, during->tid, during->words))
            return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "process %d has ended",
                            tracee->pid);
        if (status >> 16 || WSTOPSIG(status) == SIGSTOP)
            continue;
        if (WSTOPSIG(status) == SIGSEGV && !*lap_held_register(during, LAP_NATIVE->pc))
            return 0;
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "a call in process %d raised %s, and was given up", tracee->pid,
                        lap_signal_name(WSTOPSIG(status)).text);
    }
}

int lap_tracee_call(const struct lap_tracee *tracee, struct lap_held_thread *thread,
                    struct lap_remote_call *call, struct lap_error *err)
{
    LAP_AUTO_FREE void *vectors = malloc(LARGEST_VECTOR_STATE);
    struct saved saved = {.vectors.iov_base = vectors};
    struct lap_held_thread during = *thread;

    if (!vectors)
        return lap_fail_memory(err);
    if (!save(thread->tid, &saved))
        return lap_fail_errno(err, NULL, "cannot read the registers of thread %d", thread->tid);

    int status = begin_call(&during, call)
                     ? finish_call(tracee, &during, err)
                     : lap_fail_errno(err, NULL, "cannot make thread %d call", thread->tid);
    call->result = *lap_held_register(&during, LAP_NATIVE->results[0]);
    ptrace(PTRACE_SETREGSET, thread->tid, (long)saved.set, &saved.vectors);
    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof saved.mask, &saved.mask);
    move_words(PTRACE_SETREGSET, thread->tid, thread->words);
    return status;
}
