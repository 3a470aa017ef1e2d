/*
 * Gives each thread a signal stack, on which its own overflow can be handled. One that the program
 * sets takes its place, and the program is never told of ours.
 */
#include "record/crash/signals.h"
#include "record/footprint.h"
#include "record/writers.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    GUARD = LAP_ARENA_ALIGNMENT,
    /* The program's SA_ONSTACK handlers of other signals run on it, if it has no stack for them. */
    STACK = 256 << 10,
};

/* Kept at the top of a new thread's signal stack until the thread has read it. */
struct launch {
    struct lap_thread_start start;
    struct lap_mask mask;
};

static LAP_THREAD_LOCAL char *own_stack;
static LAP_THREAD_LOCAL stack_t diverted; /* The program's, while ours stands in. Else of size 0. */

static pthread_key_t stack_key;
static bool have_stack_key;

static int swap_stacks(const stack_t *stack, stack_t *old)
{
    return (int)syscall(SYS_sigaltstack, stack, old);
}

stack_t lap_signal_stack(void)
{
    stack_t present = {.ss_flags = SS_DISABLE};

    swap_stacks(NULL, &present);
    return present;
}

bool lap_signal_stack_is_ours(const stack_t *stack)
{
    return own_stack && stack->ss_sp == own_stack;
}

static char *map_stack(void)
{
    char *memory = lap_map_private(GUARD + STACK);

    if (!memory)
        return NULL;
    mprotect(memory, GUARD, PROT_NONE);
    return memory + GUARD;
}

static void install_own(void *unused)
{
    (void)unused;
    swap_stacks(&(stack_t){.ss_sp = own_stack, .ss_size = STACK}, NULL);
}

static void use_stack(char *stack)
{
    stack_t present = lap_signal_stack();
    /* A hook in libc may have recorded, and so got a stack, before the thread's start function. */
    bool replaces = stack != own_stack && lap_signal_stack_is_ours(&present);

    own_stack = stack;
    if (stack && (replaces || (present.ss_flags & SS_DISABLE)))
        install_own(NULL);
}

void lap_signal_stack_ensure(void **stack)
{
    if (!own_stack && !*stack)
        *stack = map_stack();
    use_stack(own_stack ? own_stack : *stack);
    lap_mask_adopt();
}

void lap_signal_stack_divert(const stack_t *programs)
{
    if (!own_stack)
        return;
    diverted = *programs;
    /* The kernel does not let go of a signal stack while the thread is running on it. */
    lap_call_on_stack(install_own, NULL, own_stack + STACK);
}

const stack_t *lap_signal_stack_diverted(void)
{
    return diverted.ss_size ? &diverted : NULL;
}

void lap_signal_stack_restore(void)
{
    if (diverted.ss_size && swap_stacks(&diverted, NULL) == 0)
        diverted.ss_size = 0;
}

int lap_signal_stack_change(const stack_t *stack, stack_t *old)
{
    stack_t present = lap_signal_stack();
    bool on_ours = lap_signal_stack_is_ours(&present) && (present.ss_flags & SS_ONSTACK);

    if (diverted.ss_size) {
        present = diverted;
        present.ss_flags |= on_ours || lap_stack_holds(&diverted, lap_frame_()) ? SS_ONSTACK : 0;
    } else if (lap_signal_stack_is_ours(&present)) {
        present = (stack_t){.ss_flags = SS_DISABLE};
    }
    if (stack && (present.ss_flags & SS_ONSTACK)) {
        errno = EPERM;
        return -1;
    }
    if (stack && swap_stacks(stack, NULL) < 0)
        return -1;
    if (stack) {
        diverted.ss_size = 0;
        use_stack(own_stack);
    }
    if (old)
        *old = present;
    return 0;
}

static void end_thread(void *stack)
{
    stack_t present = lap_signal_stack();

    /* It fails if the thread is ending inside a handler, on this very stack. */
    if (present.ss_sp == stack && swap_stacks(&(stack_t){.ss_flags = SS_DISABLE}, NULL) < 0)
        return;
    own_stack = NULL;
    lap_thread_abandon(stack);
}

static void make_key(void)
{
    have_stack_key = pthread_key_create(&stack_key, end_thread) == 0;
}

void lap_signal_stacks_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_key);
}

static struct launch *launch_in(void *stack)
{
    return (struct launch *)(void *)((char *)stack + STACK) - 1;
}

void *lap_thread_prepare(struct lap_thread_start start)
{
    int error = errno;

    /* Other libraries' constructors may start threads before the recorder has started. */
    lap_signal_stacks_prepare();
    lap_writer_make_spare();

    char *stack = have_stack_key ? map_stack() : NULL;
    if (stack)
        *launch_in(stack) = (struct launch){start, lap_own_mask};
    errno = error;
    return stack;
}

struct lap_thread_start lap_thread_begin(void *prepared)
{
    struct launch launch = *launch_in(prepared);

    lap_own_mask = launch.mask;
    if (pthread_setspecific(stack_key, prepared) == 0)
        use_stack(prepared);
    else
        lap_thread_abandon(prepared);
    lap_mask_adopt();
    return launch.start;
}

void lap_thread_abandon(void *prepared)
{
    lap_unmap((char *)prepared - GUARD, GUARD + STACK);
}
