#include "supervise/hold.h"

#include "arena/clock.h"
#include "base/macros.h"

#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

enum {
    STOP_WITHIN_MS = 250,
    RETRY_US = 200,
    RESTART_UNLESS_HANDLED = 514, /* The kernel's ERESTARTNOHAND. */
};

struct hold {
    lap_task_list *tasks;
    void (*work)(void *context);
    void *context;
};

#ifdef __x86_64__
static void take_registers(struct lap_proc_task *task, const struct user_regs_struct *r)
{
    const uint64_t values[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
                               r->rbp, r->rsp, r->r8,  r->r9,  r->r10, r->r11,
                               r->r12, r->r13, r->r14, r->r15, r->rip, r->eflags};

    memcpy(task->thread.registers, values, sizeof values);
    task->thread.known = (UINT64_C(1) << LAP_COUNT(values)) - 1;
    /* A stop makes epoll_wait() and a few others fail with EINTR. Have them start again instead. */
    if ((int64_t)r->orig_rax >= 0 && (int64_t)r->rax == -EINTR)
        ptrace(PTRACE_POKEUSER, task->id, offsetof(struct user_regs_struct, rax),
               -(long)RESTART_UNLESS_HANDLED);
}
#else
static void take_registers(struct lap_proc_task *task, const struct user_regs_struct *r)
{
    memcpy(task->thread.registers, r, sizeof *r);
    task->thread.known = (UINT64_C(1) << LAP_AARCH64_REGISTERS) - 1;
}
#endif

/* Asking is how we learn that it has stopped: waitpid() could take the command's exit status. */
static bool read_registers(struct lap_proc_task *task)
{
    struct user_regs_struct registers;
    struct iovec place = {&registers, sizeof registers};

    if (ptrace(PTRACE_GETREGSET, task->id, NT_PRSTATUS, &place) < 0)
        return false;
    take_registers(task, &registers);
    return true;
}

static void let_go(pid_t id)
{
    siginfo_t info;

    /* If a signal came first, it stopped the thread, and must still be delivered. */
    if (ptrace(PTRACE_GETSIGINFO, id, 0, &info) == 0)
        ptrace(PTRACE_DETACH, id, 0, info.si_code >> 8 == PTRACE_EVENT_STOP ? 0L : info.si_signo);
}

static void *hold_and_work(void *argument)
{
    const struct hold *hold = argument;
    struct lap_proc_task *tasks = hold->tasks->items;
    size_t count = hold->tasks->count, seized = 0;

    for (size_t i = 0; i < count; i++)
        if (ptrace(PTRACE_SEIZE, tasks[i].id, 0, 0) == 0)
            seized += ptrace(PTRACE_INTERRUPT, tasks[i].id, 0, 0) == 0;

    uint64_t deadline = lap_clock_ns(CLOCK_MONOTONIC) + STOP_WITHIN_MS * LAP_NS_PER_MS;
    for (size_t i = 0; seized && i < count; i++)
        while (!read_registers(&tasks[i]) && lap_clock_ns(CLOCK_MONOTONIC) < deadline)
            usleep(RETRY_US);
    hold->work(hold->context);
    for (size_t i = 0; i < count; i++)
        let_go(tasks[i].id);
    return NULL;
}

void lap_hold_tasks(lap_task_list *tasks, void (*work)(void *context), void *context)
{
    struct hold hold = {tasks, work, context};
    pthread_t tracer;

    /*
     * A task that never stopped cannot be detached, except by the end of the thread that traces it.
     */
    if (pthread_create(&tracer, NULL, hold_and_work, &hold) == 0)
        pthread_join(tracer, NULL);
    else
        work(context);
}
