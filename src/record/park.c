/*
 * Stops the other threads for a crash dump, and bounds how long the dump may take.
 *
 * Both use a real-time signal whose handler is installed only at the crash, so the program is free
 * to use it until then. A thread that blocks it stops at its next tracepoints instead.
 */
#include "arena/clock.h"
#include "record/crash.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PARK_SIGNAL (SIGRTMIN + 11)

enum {
    WAIT_MS = 250,
    POLL_US = 50,
    DEADLINE_S = 20
};

static struct {
    struct lap_session *session;
    _Atomic(lap_task_list *) tasks;
    _Atomic int writing; /* Handlers that may be writing into the tasks. */
    int fatal_signal;
    int timer; /* The kernel's id, or -1. */
    struct sigaction displaced;
} parking;

static void give_up(void)
{
    sigset_t fatal;

    signal(parking.fatal_signal, SIG_DFL);
    sigemptyset(&fatal);
    sigaddset(&fatal, parking.fatal_signal);
    pthread_sigmask(SIG_UNBLOCK, &fatal, NULL);
    raise(parking.fatal_signal);
    _exit(128 + parking.fatal_signal);
}

static void on_park_signal(int number, siginfo_t *info, void *context)
{
    int saved = errno;
    struct lap_dump_thread thread;

    (void)number;
    if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &parking)
        give_up();
    lap_thread_from_context(&thread, context);
    atomic_fetch_add(&parking.writing, 1);

    lap_task_list *tasks = atomic_load(&parking.tasks);
    for (size_t i = 0; tasks && i < tasks->count; i++) {
        struct lap_dump_thread *slot = &tasks->items[i].thread;

        if (slot->tid == thread.tid) {
            memcpy(slot->registers, thread.registers, sizeof slot->registers);
            /* Release, with is_awaited(). */
            __atomic_store_n(&slot->known, thread.known, __ATOMIC_RELEASE);
        }
    }
    atomic_fetch_sub(&parking.writing, 1);
    lap_crash_wait(parking.session);
    errno = saved;
}

static void take_signal(void)
{
    /* Not blocked in its own handler, so that the deadline can reach a parked thread. */
    struct sigaction action = {.sa_sigaction = on_park_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK | SA_NODEFER};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
                             .sigev_signo = PARK_SIGNAL,
                             .sigev_value.sival_ptr = &parking};
    const struct itimerspec deadline = {.it_value.tv_sec = DEADLINE_S};

    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, PARK_SIGNAL);
    sigaction(PARK_SIGNAL, &action, &parking.displaced);
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &parking.timer) == 0)
        syscall(SYS_timer_settime, parking.timer, 0, &deadline, NULL);
    else
        parking.timer = -1;
    pthread_sigmask(SIG_SETMASK, &action.sa_mask, NULL);
}

static bool is_awaited(const struct lap_proc_task *task)
{
    /* One that blocks every signal only for a moment, as the recorder does, parks by itself. */
    return !(task->blocked >> (PARK_SIGNAL - 1) & 1) && task->state != 't' && task->state != 'T' &&
           !__atomic_load_n(&task->thread.known, __ATOMIC_ACQUIRE) &&
           !lap_crash_has_joined(task->thread.tid) &&
           syscall(SYS_tgkill, getpid(), task->thread.tid, 0) == 0;
}

void lap_park_others(struct lap_session *session, lap_task_list *tasks, int fatal_signal)
{
    uint64_t give_up_ns = lap_clock_ns(CLOCK_MONOTONIC) + WAIT_MS * LAP_NS_PER_MS;

    parking.session = session;
    parking.fatal_signal = fatal_signal;
    atomic_store(&parking.tasks, tasks);
    take_signal();
    for (size_t i = 0; i < tasks->count; i++)
        if (!lap_crash_has_joined(tasks->items[i].thread.tid))
            syscall(SYS_tgkill, getpid(), tasks->items[i].thread.tid, PARK_SIGNAL);
    for (size_t i = 0; i < tasks->count; i++)
        while (is_awaited(&tasks->items[i]) && lap_clock_ns(CLOCK_MONOTONIC) < give_up_ns)
            usleep(POLL_US);
    atomic_store(&parking.tasks, NULL);
    for (int i = 0; atomic_load(&parking.writing) && i < WAIT_MS * 1000 / POLL_US; i++)
        usleep(POLL_US);
}

void lap_park_release(void)
{
    if (parking.timer >= 0)
        syscall(SYS_timer_delete, parking.timer);
    /* Ignoring a signal discards it where it is still pending. */
    signal(PARK_SIGNAL, SIG_IGN);
    sigaction(PARK_SIGNAL, &parking.displaced, NULL);
}
