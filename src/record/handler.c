/*
 * The signal handler, and how it lives with others.
 *
 * A handler that was there before ours goes first, because it may recover, as a JVM's does; we dump
 * if it turns out not to. One that comes after ours calls us only for what it cannot handle.
 */
#include "base/macros.h"
#include "record/crash.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

static struct sigaction earlier[SIGSYS + 1];
static bool installed;

/* The signal that an earlier handler has now; stale if that one has left by siglongjmp(). */
static LAP_THREAD_LOCAL struct lap_signal handed_on;
static LAP_THREAD_LOCAL uintptr_t handed_on_frame;

static void on_signal(int number, siginfo_t *info, void *context);

static bool is_function(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

bool lap_handler_is_foreign(int number, const struct sigaction *action)
{
    return is_function(action->sa_sigaction == on_signal ? &earlier[number] : action);
}

static struct sigaction action_of(int number)
{
    struct sigaction action = {0};

    sigaction(number, NULL, &action);
    return action;
}

/* Whether this stack pointer is inside the earlier handler that was given `handed_on`. */
static bool is_in_earlier_handler(uintptr_t sp)
{
    stack_t stack;

    return handed_on.info && sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_ONSTACK) &&
           sp >= (uintptr_t)stack.ss_sp && sp < (uintptr_t)handed_on.info &&
           (uintptr_t)handed_on.info < (uintptr_t)stack.ss_sp + stack.ss_size &&
           handed_on.info->si_signo == handed_on.number;
}

/* Under `lastlap run` a program's handler can be both before and after ours, and call us back. */
__attribute__((always_inline)) static inline bool is_handed_back(const siginfo_t *info)
{
    return handed_on.info == info && lap_frame_() < handed_on_frame;
}

static void call_earlier(const struct lap_signal *signal)
{
    struct sigaction *action = &earlier[signal->number], called = *action;

    if (action->sa_flags & SA_RESETHAND)
        *action = (struct sigaction){.sa_handler = SIG_DFL};
    if (action->sa_handler == SIG_DFL)
        sigaction(signal->number, action, NULL);
    /* Another thread may have used up a handler that was to run only once. */
    if (!is_function(&called))
        return;
    if (called.sa_flags & SA_SIGINFO)
        called.sa_sigaction(signal->number, (siginfo_t *)signal->info, (void *)signal->context);
    else
        called.sa_handler(signal->number);
}

/* A handler that gives up restores the default action, or raises the signal again. */
static bool earlier_recovers(const struct lap_signal *signal, int error)
{
    sigset_t pending;

    lap_crash_note(signal);
    handed_on = *signal;
    handed_on_frame = lap_frame_();
    errno = error;
    call_earlier(signal);
    handed_on = (struct lap_signal){0};
    if (action_of(signal->number).sa_handler == SIG_DFL ||
        (signal->info->si_code > 0 && sigpending(&pending) == 0 &&
         sigismember(&pending, signal->number)))
        return false;
    lap_crash_note(NULL);
    return true;
}

/* Returning from the handler meets the same fault again. */
static bool repeats(const struct lap_signal *signal)
{
    return signal->info && signal->info->si_code > 0 && signal->number != SIGTRAP &&
           signal->number != SIGSYS && signal->number != SIGABRT;
}

/* qemu-user, which has no robust futexes, takes a fault that is queued for one of its own. */
static bool can_queue_faults(void)
{
    void *head;
    size_t size;

    return syscall(SYS_get_robust_list, 0, &head, &size) == 0 || errno != ENOSYS;
}

/* With the original siginfo, and delivered in the original context, for whoever reads a core. */
static void send_again(const struct lap_signal *signal)
{
    if (!signal->info || !can_queue_faults() ||
        syscall(SYS_rt_tgsigqueueinfo, getpid(), lap_gettid(), signal->number, signal->info) < 0)
        syscall(SYS_tgkill, getpid(), lap_gettid(), signal->number);
}

static void dump_and_die(const struct lap_signal *signal, const struct lap_signal *cause)
{
    struct sigaction present = action_of(signal->number);
    /* Whoever called us may need a lock that a parked thread holds. */
    bool called_by_later = is_function(&present) && present.sa_sigaction != on_signal;
    struct lap_critical critical = lap_critical_enter();
    int status = lap_crash_dump(cause);
    struct lap_session *session = lap_session_if_begun();

    if (status == 0 && session)
        lap_session_end(session);
    sigaction(signal->number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    /* The kernel drops what init sends itself, so init must not be left with its threads parked. */
    if (called_by_later || getpid() == 1)
        lap_crash_resume();
    if (getpid() == 1 && !repeats(signal) && signal->number != SIGABRT)
        _exit(128 + signal->number);
    if (!(called_by_later && repeats(signal)))
        send_again(signal);
    sigaddset(&critical.mask, signal->number);
    if (called_by_later)
        lap_critical_leave(&critical);
}

static bool is_abort(const struct lap_signal *signal)
{
    return signal->number == SIGABRT && signal->info->si_code == SI_TKILL &&
           signal->info->si_pid == getpid();
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    const struct lap_signal signal = {number, info, context};
    const struct sigaction *action = &earlier[number];
    struct lap_dump_thread interrupted;
    int error = errno;

    lap_thread_from_context(&interrupted, context);
    if (!info) {
        dump_and_die(&signal, &signal);
        errno = error;
        return;
    }
    if (is_in_earlier_handler(interrupted.registers[LAP_NATIVE->sp]) &&
        (number == SIGABRT || !is_function(action))) {
        /* It has called abort(), or crashed: what matters is the signal that it was given. */
        dump_and_die(&signal, &handed_on);
    } else if (!is_function(action) || is_handed_back(info)) {
        if (action->sa_handler != SIG_IGN || info->si_code > 0 || is_abort(&signal))
            dump_and_die(&signal, &signal);
    } else if ((action->sa_flags & SA_RESETHAND) || is_abort(&signal)) {
        /* These are crash reporters, and may end the process without returning. */
        lap_recorder_crash(number, info, context);
        call_earlier(&signal);
    } else if (!earlier_recovers(&signal, error)) {
        dump_and_die(&signal, &signal);
    }
    errno = error;
}

void lap_handler_before_exit(void)
{
    if (is_in_earlier_handler(lap_frame_()))
        lap_recorder_crash(handed_on.number, handed_on.info, handed_on.context);
}

void lap_handler_install(void)
{
    static void *stack;

    for (size_t i = 0; i < LAP_COUNT(fatal_signals); i++) {
        struct sigaction present = action_of(fatal_signals[i]);
        /* With the earlier handler's mask and flags, that one runs as it would without us. */
        struct sigaction ours = {.sa_sigaction = on_signal,
                                 .sa_mask = present.sa_mask,
                                 .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};

        if (present.sa_sigaction == on_signal)
            continue;
        if (is_function(&present))
            ours.sa_flags =
                SA_SIGINFO | SA_ONSTACK | (present.sa_flags & (SA_RESTART | SA_NODEFER));
        earlier[fatal_signals[i]] = present;
        sigaction(fatal_signals[i], &ours, NULL);
    }
    if (!stack)
        lap_signal_stack_ensure(&stack);
    installed = true;
}

void lap_handler_remove(void)
{
    for (size_t i = 0; installed && i < LAP_COUNT(fatal_signals); i++)
        if (action_of(fatal_signals[i]).sa_sigaction == on_signal)
            sigaction(fatal_signals[i], &earlier[fatal_signals[i]], NULL);
    installed = false;
}

bool lap_handler_is_installed(void)
{
    return installed;
}
