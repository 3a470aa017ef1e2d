/* A thread's beginning, its signal mask, and its jumps out of signal handlers. */
#undef _FORTIFY_SOURCE /* It would rename longjmp() to the function that is also wrapped here. */

#include "interpose/next.h"

#include <pthread.h>
#include <setjmp.h>
#include <threads.h>
#include <ucontext.h>

__typeof__(longjmp) __longjmp_chk __attribute__((noreturn));

#define JUMPS(X) X(longjmp) X(_longjmp) X(siglongjmp) X(__longjmp_chk)
#define MASKS(X) X(pthread_sigmask) X(sigprocmask)
#define WRAPPED(X) X(pthread_create) X(thrd_create) X(setcontext) JUMPS(X) MASKS(X)
LAP_WRAPPERS(threads, WRAPPED);

/* Another library's constructor may start threads before ours has run. */
static const struct lap_hooks *hooks(void)
{
    return lap_recorder_hooks ? lap_recorder_hooks : lap_hooks_();
}

/* These two end in a jump, and so leave no frame in backtraces. */
static void *begin_pthread(void *prepared)
{
    struct lap_thread_start start = hooks()->thread_begin(prepared);

    return ((void *(*)(void *))start.function)(start.argument);
}

static int begin_thrd(void *prepared)
{
    struct lap_thread_start start = hooks()->thread_begin(prepared);

    return ((thrd_start_t)start.function)(start.argument);
}

int LAP_WRAPPER(pthread_create)(pthread_t *thread, const pthread_attr_t *attributes,
                                void *(*function)(void *), void *argument)
{
    void *prepared =
        hooks()->thread_prepare((struct lap_thread_start){(void (*)(void))function, argument});

    if (prepared && LAP_NEXT(pthread_create)(thread, attributes, begin_pthread, prepared) == 0)
        return 0;
    /* Our signal stack may have been the memory that it lacked. */
    if (prepared)
        hooks()->thread_abandon(prepared);
    return LAP_NEXT(pthread_create)(thread, attributes, function, argument);
}

int LAP_WRAPPER(thrd_create)(thrd_t *thread, thrd_start_t function, void *argument)
{
    void *prepared =
        hooks()->thread_prepare((struct lap_thread_start){(void (*)(void))function, argument});

    if (prepared && LAP_NEXT(thrd_create)(thread, begin_thrd, prepared) == thrd_success)
        return thrd_success;
    if (prepared)
        hooks()->thread_abandon(prepared);
    return LAP_NEXT(thrd_create)(thread, function, argument);
}

#define DEFINE_MASK(name)                                                                          \
    int LAP_WRAPPER(name)(int how, const sigset_t *set, sigset_t *old)                             \
    {                                                                                              \
        lap_sigmask_function *next = LAP_NEXT(name);                                               \
                                                                                                   \
        return lap_recorder_hooks ? lap_recorder_hooks->change_mask(how, set, old, next)           \
                                  : next(how, set, old);                                           \
    }

MASKS(DEFINE_MASK)

/* A signal handler that jumps may leave a hook that it interrupted, which had turned hooks off. */
#define DEFINE_JUMP(name)                                                                          \
    void LAP_WRAPPER(name)(jmp_buf target, int value)                                              \
    {                                                                                              \
        lap_inside_ = 0;                                                                           \
        LAP_TELL(jumping);                                                                         \
        LAP_NEXT(name)(target, value);                                                             \
        __builtin_unreachable();                                                                   \
    }

JUMPS(DEFINE_JUMP)

int LAP_WRAPPER(setcontext)(const ucontext_t *context)
{
    LAP_TELL(jumping);
    return LAP_NEXT(setcontext)(context);
}
