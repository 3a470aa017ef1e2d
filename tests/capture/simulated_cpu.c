/* Single-steps the threads that are being traced, and writes what they do into their rings. */
#include "capture/simulated.h"

#include "base/macros.h"
#include "capture/perf/machine.h"
#include "os/procfs.h"

#include <err.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

/* With a buffer for each CPU, a thread moves on to the next after this many instructions. */
#define STEPS_ON_A_CPU 300

/* The kernel's own errors, which say that a system call will be made again. */
#define FIRST_RESTART 512
#define LAST_RESTART 516

struct thread {
    pid_t pid, tid;
    bool stepping;    /* The instruction at `address` is under way. */
    bool hidden;      /* The caller asked for no step. */
    bool interrupted; /* The caller waits for a stop. */
    uint64_t address, steps;
    struct lap_x86_instruction instruction;
};

static struct thread threads[256];

/* The linker sends the C library's functions here, so these ask the kernel itself. */
static long real_ptrace(int request, pid_t tid, void *address, void *data)
{
    return syscall(SYS_ptrace, request, tid, address, data);
}

static pid_t real_waitpid(pid_t which, int *status, int options)
{
    return wait4(which, status, options, NULL);
}

static struct thread *thread_of(pid_t tid)
{
    struct thread *thread = threads;
    char status[1024];
    uint64_t pid = 0;

    while (thread->tid && thread->tid != tid)
        if (++thread == threads + LAP_COUNT(threads))
            errx(1, "too many threads to simulate");
    if (!thread->tid) {
        lap_procfs_read(tid, "status", status, sizeof(status));
        lap_parse_uint(lap_procfs_field(status, "Tgid"), &pid);
        *thread = (struct thread){(pid_t)pid, tid};
    }
    return thread;
}

/* The event that gets the thread's next instruction, or NULL. Only CoreSight's set the clock. */
static struct simulated_event *event_for(const struct thread *thread)
{
    struct simulated_machine *machine = simulated_machine();
    struct simulated_event *cpus[LAP_COUNT(machine->events)];
    size_t count = 0;

    for (size_t i = 0; i < LAP_COUNT(machine->events); i++) {
        struct simulated_event *event = &machine->events[i];

        if (!event->open || !event->aux || !event->enabled || event->attr.use_clockid)
            continue;
        if (event->cpu >= 0)
            cpus[count++] = event;
        else if (event->pid == thread->tid)
            return event;
    }
    return count ? cpus[((size_t)thread->tid + thread->steps / STEPS_ON_A_CPU) % count] : NULL;
}

static void leave_all_but(const struct thread *thread, const struct simulated_event *current)
{
    struct simulated_machine *machine = simulated_machine();

    for (size_t i = 0; i < LAP_COUNT(machine->events); i++) {
        struct simulated_event *event = &machine->events[i];

        if (event->open && event != current && event->running_tid == thread->tid)
            simulated_leave(event);
    }
}

static void begin_step(struct thread *thread)
{
    struct user_regs_struct registers = {0};
    uint64_t code[2] = {0};

    real_ptrace(PTRACE_GETREGS, thread->tid, NULL, &registers);
    thread->address = registers.rip;
    if ((long long)registers.orig_rax >= 0 && -registers.rax >= FIRST_RESTART &&
        -registers.rax <= LAST_RESTART)
        thread->address -= 2;
    for (size_t i = 0; i < LAP_COUNT(code); i++)
        real_ptrace(PTRACE_PEEKTEXT, thread->tid, (void *)(thread->address + 8 * i), &code[i]);
    thread->instruction = pt_classify(thread->address, (uint8_t *)code, sizeof(code));
    thread->stepping = true;
}

/* `executed` is false if the thread stopped before its instruction. */
static void end_step(struct thread *thread, bool executed)
{
    struct user_regs_struct registers = {0};

    real_ptrace(PTRACE_GETREGS, thread->tid, NULL, &registers);
    thread->stepping = false;
    /* Each round of a `rep` instruction traps. */
    if (executed && registers.rip == thread->address &&
        thread->instruction.branch == LAP_BRANCH_NONE)
        return;
    pthread_mutex_lock(&simulated_machine()->lock);

    struct simulated_event *event = executed ? event_for(thread) : NULL;

    leave_all_but(thread, event);
    if (event) {
        simulated_enter(event, thread->pid, thread->tid);
        pt_writer_step(simulated_writer(event), thread->address, &thread->instruction,
                       registers.rip);
        event->next_address = registers.rip;
        thread->steps++;
        simulated_log(thread->tid, thread->address);
    }
    pthread_mutex_unlock(&simulated_machine()->lock);
}

long simulated_ptrace(int request, pid_t tid, void *address, void *data)
{
    bool resumes = request == PTRACE_CONT || request == PTRACE_SYSCALL;

    if (request == PTRACE_INTERRUPT)
        thread_of(tid)->interrupted = true;
    if (!resumes && request != PTRACE_SINGLESTEP)
        return real_ptrace(request, tid, address, data);

    struct thread *thread = thread_of(tid);

    if (!thread->stepping && !event_for(thread))
        return real_ptrace(request, tid, address, data);
    if (!thread->stepping)
        begin_step(thread);
    thread->hidden = resumes;
    return real_ptrace(PTRACE_SINGLESTEP, tid, address, data);
}

static bool has_step_trap_queued(pid_t tid)
{
    struct __ptrace_peeksiginfo_args first = {.nr = 1};
    siginfo_t info;

    return real_ptrace(PTRACE_PEEKSIGINFO, tid, &first, &info) == 1 && info.si_signo == SIGTRAP;
}

/* Returns whether the stop is one that the caller would have seen without the stepping. */
static bool follow(struct thread *thread, int status)
{
    int event = status >> 16;
    siginfo_t info = {0};

    if (!thread->stepping || !WIFSTOPPED(status))
        return true;
    if (event == PTRACE_EVENT_STOP && has_step_trap_queued(thread->tid))
        return false;
    if (event && event != PTRACE_EVENT_STOP)
        return true; /* In the middle of a system call. */
    if (!event && WSTOPSIG(status) == SIGTRAP)
        real_ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &info);

    bool executed = info.si_code == TRAP_TRACE || info.si_code == TRAP_BRKPT;
    bool entered_handler = info.si_code == SIGTRAP;

    end_step(thread, executed);
    return !(thread->hidden && (executed || entered_handler));
}

static int plain_resume = PTRACE_CONT;

pid_t simulated_waitpid(pid_t which, int *status, int options)
{
    for (;;) {
        pid_t tid = real_waitpid(which, status, options);

        if (tid <= 0)
            return tid;

        struct thread *thread = thread_of(tid);

        if (follow(thread, *status)) {
            thread->interrupted = false;
            return tid;
        }
        /* Any stop uses up an interrupt. A step's trap that is queued must come out first. */
        if (thread->interrupted && !thread->stepping)
            real_ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
        simulated_ptrace(thread->hidden ? plain_resume : PTRACE_SINGLESTEP, tid, NULL, NULL);
        if (options & WNOHANG) {
            raise(SIGCHLD);
            return 0;
        }
    }
}

/* A thread that is not traced stops at each system call, in case it is by then. */
static _Noreturn void step_to_the_end(pid_t pid, int ready)
{
    int status;

    plain_resume = PTRACE_SYSCALL;
    if (real_ptrace(PTRACE_SEIZE, pid, NULL,
                    (void *)(PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD)) ||
        simulated_ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) || close(ready))
        err(1, "cannot step process %d", pid);
    for (pid_t tid; (tid = simulated_waitpid(-1, &status, __WALL)) > 0;) {
        struct __ptrace_syscall_info call = {0};
        bool signalled = !(status >> 16) && WSTOPSIG(status) != (SIGTRAP | 0x80);

        real_ptrace(PTRACE_GET_SYSCALL_INFO, tid, (void *)sizeof(call), &call);
        if (!thread_of(tid)->stepping && call.op == PTRACE_SYSCALL_INFO_ENTRY)
            real_ptrace(PTRACE_SYSCALL, tid, NULL, NULL);
        else if (WIFSTOPPED(status))
            simulated_ptrace(PTRACE_SYSCALL, tid, NULL,
                             (void *)(intptr_t)(signalled ? WSTOPSIG(status) : 0));
    }
    _exit(0);
}

void simulated_cpu_start(void)
{
    pid_t pid = getpid();
    int ready[2];
    char end;

    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (pipe(ready) < 0)
        err(1, "pipe");
    if (fork() == 0)
        step_to_the_end(pid, ready[1]);
    close(ready[1]);
    if (read(ready[0], &end, 1) != 0)
        err(1, "read");
}

void simulated_cpu_wait_until_traced(void)
{
    const struct thread self = {getpid(), gettid()};

    /* The second sleep gives the stepping process a system call at which to notice. */
    while (!event_for(&self))
        usleep(1000);
    usleep(1000);
}
