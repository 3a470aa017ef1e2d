/*
 * Stops the other threads for a crash dump, and bounds how long the dump may take.
 *
 * Both use a signal that libc keeps for itself, and leaves out of every set that a program makes.
 * So no thread blocks it, and neither sigwait() nor a signalfd can be handed it. A thread that has
 * blocked it by a bare system call stops at its next tracepoints instead.
 */
#include "arena/clock.h"
#include "os/line.h"
#include "os/procfs.h"
#include "record/crash/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
    PARK_SIGNAL = 33,
    WAIT_MS = 250,
    RUNNABLE_WAIT_MS = 5000,
    POLL_US = 50,
    DEADLINE_S = 30
};

static struct {
    struct lap_session *session;
    _Atomic(lap_task_list *) tasks;
    _Atomic int writing; /* Handlers that may be writing into the tasks. */
    int fatal_signal;
    int timer; /* The kernel's id, or -1. */
    struct lap_sigaction displaced;
} parking;

static void give_up(void)
{
    lap_kernel_action_set(parking.fatal_signal, (struct lap_sigaction){.plain = SIG_DFL});
    lap_mask_set(SIG_UNBLOCK, LAP_SIGNAL_BIT(parking.fatal_signal));
    syscall(SYS_tgkill, getpid(), lap_gettid(), parking.fatal_signal);
    syscall(SYS_exit_group, 128 + parking.fatal_signal);
}

static void report_registers(ucontext_t *context, int error)
{
    struct lap_dump_thread thread;

    lap_handler_filter(0, NULL, context);
    lap_thread_from_context(&thread, context, error);
    lap_handler_unfilter(context);
    atomic_fetch_add(&parking.writing, 1);

    lap_task_list *tasks = atomic_load(&parking.tasks);
    uint64_t known = thread.known;
    thread.known = 0;
    /* An event that it was writing is after the fault, and no loss. */
    thread.in_record = false;
    for (size_t i = 0; tasks && i < tasks->count; i++) {
        struct lap_dump_thread *slot = &tasks->items[i].thread;

        if (slot->tid == thread.tid) {
            *slot = thread;
            /* Release: is_awaited() acquires it, and the dump then reads the registers. */
            __atomic_store_n(&slot->known, known, __ATOMIC_RELEASE);
        }
    }
    atomic_fetch_sub(&parking.writing, 1);
}

static void on_park_signal(int number, siginfo_t *info, void *context)
{
    int error = errno;
    bool is_ours = (info->si_code == SI_QUEUE || info->si_code == SI_TIMER) &&
                   info->si_value.sival_ptr == &parking;

    lap_inside_++;
    if (is_ours && info->si_code == SI_TIMER)
        give_up();
    if (is_ours) {
        report_registers(context, error);
        lap_crash_wait(parking.session);
    } else if (lap_action_is_function(&parking.displaced)) {
        parking.displaced.handler(number, info, context);
    }
    lap_inside_--;
    errno = error;
}

void lap_park_begin(struct lap_session *session, int fatal_signal)
{
    /* Not blocked in its own handler, so that the deadline can reach a parked thread. */
    const struct lap_sigaction action = {.handler = on_park_signal,
                                         .flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK | SA_NODEFER,
                                         .mask = lap_critical_signals};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
                             .sigev_signo = PARK_SIGNAL,
                             .sigev_value.sival_ptr = &parking};
    const struct itimerspec deadline = {.it_value.tv_sec = DEADLINE_S};

    parking.session = session;
    parking.fatal_signal = fatal_signal;
    parking.displaced = lap_kernel_action(PARK_SIGNAL);
    lap_kernel_action_set(PARK_SIGNAL, action);
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &parking.timer) == 0)
        syscall(SYS_timer_settime, parking.timer, 0, &deadline, NULL);
    else
        parking.timer = -1;
}

static bool is_to_park(const struct lap_proc_task *task, enum lap_fate fate)
{
    return task->thread.tid != lap_gettid() && (fate == LAP_FATE_DIES || task->state == 'R');
}

/* Inside a chroot there may be no /proc to say otherwise. */
static bool may_be_runnable(const struct lap_proc_task *task)
{
    struct lap_procfs_stat stat;
    char path[48];

    LAP_FORMAT(path, "/proc/self/task/%d/stat", task->id);
    return !lap_procfs_stat(AT_FDCWD, path, &stat) || stat.state == 'R';
}

/*
 * Even one that was seen to block the signal is waited for: libc does that for a moment in
 * setuid() and pthread_create(). On a busy machine, one that only lacks a CPU is given longer.
 */
static bool is_awaited(const struct lap_proc_task *task, uint64_t begun_ns)
{
    uint64_t waited_ms = (lap_clock_ns(CLOCK_MONOTONIC) - begun_ns) / LAP_NS_PER_MS;
    bool has_time = waited_ms < WAIT_MS || (waited_ms < RUNNABLE_WAIT_MS && may_be_runnable(task));

    return has_time && task->state != 't' && task->state != 'T' &&
           !__atomic_load_n(&task->thread.known, __ATOMIC_ACQUIRE) &&
           !lap_crash_has_joined(task->thread.tid) &&
           syscall(SYS_tgkill, getpid(), task->thread.tid, 0) == 0;
}

void lap_park_others(lap_task_list *tasks, enum lap_fate fate)
{
    uint64_t begun_ns = lap_clock_ns(CLOCK_MONOTONIC);
    siginfo_t info = {.si_signo = PARK_SIGNAL, .si_code = SI_QUEUE};

    info.si_value.sival_ptr = &parking;
    atomic_store(&parking.tasks, tasks);
    for (size_t i = 0; i < tasks->count; i++)
        if (is_to_park(&tasks->items[i], fate))
            syscall(SYS_rt_tgsigqueueinfo, getpid(), tasks->items[i].thread.tid, PARK_SIGNAL,
                    &info);
    for (size_t i = 0; i < tasks->count; i++)
        while (is_to_park(&tasks->items[i], fate) && is_awaited(&tasks->items[i], begun_ns))
            usleep(POLL_US);
    atomic_store(&parking.tasks, NULL);
    for (int i = 0; atomic_load(&parking.writing) && i < WAIT_MS * 1000 / POLL_US; i++)
        usleep(POLL_US);
}

void lap_park_end(void)
{
    if (parking.timer >= 0)
        syscall(SYS_timer_delete, parking.timer);
    /* libc's handler passes over one of ours that is still pending. Ignoring discards it. */
    if (!lap_action_is_function(&parking.displaced))
        lap_kernel_action_set(PARK_SIGNAL, (struct lap_sigaction){.plain = SIG_IGN});
    lap_kernel_action_set(PARK_SIGNAL, parking.displaced);
}
