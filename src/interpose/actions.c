/* Signal actions and signal stacks. */
#include "interpose/next.h"

/* Programs still call these, though the headers hide them or warn of them. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
/* NOLINTNEXTLINE(readability-redundant-declaration): each C library declares some of them. */
__typeof__(signal) bsd_signal, __sysv_signal, sysv_signal, ssignal;
__typeof__(sigaction) __sigaction;

#define LIKE_SIGNAL(X) X(signal) X(bsd_signal) X(ssignal) X(sysv_signal) X(__sysv_signal) X(sigset)
#define WRAPPED(X) X(sigaction) X(__sigaction) X(sigignore) X(sigaltstack) LIKE_SIGNAL(X)
LAP_WRAPPERS(actions, WRAPPED);

int LAP_WRAPPER(sigaction)(int number, const struct sigaction *action, struct sigaction *old)
{
    lap_sigaction_function *next = LAP_NEXT(sigaction);

    return lap_recorder_hooks ? lap_recorder_hooks->sigaction(number, action, old, next)
                              : next(number, action, old);
}

int LAP_WRAPPER(__sigaction)(int number, const struct sigaction *action, struct sigaction *old)
{
    return LAP_WRAPPER(sigaction)(number, action, old);
}

/* Each has its own flags and side effects, so libc does the work, and we step in front again. */
#define DEFINE_LIKE_SIGNAL(name)                                                                   \
    sighandler_t LAP_WRAPPER(name)(int number, sighandler_t handler)                               \
    {                                                                                              \
        sighandler_t old = LAP_NEXT(name)(number, handler);                                        \
                                                                                                   \
        return lap_recorder_hooks ? lap_recorder_hooks->handler_replaced(number, old) : old;       \
    }

LIKE_SIGNAL(DEFINE_LIKE_SIGNAL)

int LAP_WRAPPER(sigignore)(int number)
{
    int status = LAP_NEXT(sigignore)(number);

    if (lap_recorder_hooks)
        lap_recorder_hooks->handler_replaced(number, SIG_DFL);
    return status;
}

int LAP_WRAPPER(sigaltstack)(const stack_t *stack, stack_t *old)
{
    return lap_recorder_hooks ? lap_recorder_hooks->sigaltstack(stack, old)
                              : LAP_NEXT(sigaltstack)(stack, old);
}
