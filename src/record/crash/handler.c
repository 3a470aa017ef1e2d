/*
 * The handler of the fatal signals. It does what the kernel would have done with the program's own
 * action, mask and signal stack. If that is to kill the process, it dumps first. If it is to call a
 * handler, it notes the fault first, and what becomes of the process decides what the fault was.
 */
#include "base/macros.h"
#include "os/valgrind.h"
#include "record/crash/signals.h"
#include "record/unwind/stack.h"

#include <alloca.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_FILTERS = 4,
    FRAME_ALIGNMENT = 64, /* Of the vector registers in a signal frame. */
    OWN_FRAMES = 2 << 10, /* More than this file's functions need of a stack. */
    HANDLER_ROOM = 16 << 10,
    PAGE = 4096,
};

struct delivery {
    int number;
    siginfo_t *info;
    ucontext_t *context;
    struct lap_sigaction action;
    int error;        /* The program's errno. */
    uint64_t mask;    /* The real one, of the code that was interrupted or that called us. */
    bool from_kernel; /* And not from a handler that has replaced ours. */
    bool is_first;    /* It does not come from inside the handler of another fault. */
    uintptr_t frames; /* When the handler is to be moved: the lowest address in use here. */
};

static const struct lap_fault_filter *_Atomic filters[MAX_FILTERS];
static bool dumps; /* Else the handler is there for the filters alone. */

bool lap_handler_filter(int number, siginfo_t *info, ucontext_t *context)
{
    for (size_t i = 0; i < MAX_FILTERS && filters[i]; i++)
        if (filters[i]->before(number, info, context))
            return true;
    return false;
}

void lap_handler_unfilter(ucontext_t *context)
{
    for (size_t i = MAX_FILTERS; i-- > 0;)
        if (filters[i] && filters[i]->after)
            filters[i]->after(context);
}

/* The thread's own instruction raised it, so it can be neither blocked nor ignored. */
static bool is_forced(const struct delivery *delivery)
{
    return delivery->info && delivery->info->si_code > 0 && delivery->number != SIGABRT &&
           !(delivery->number == SIGBUS && delivery->info->si_code == BUS_MCEERR_AO);
}

/* Returning from the handler meets the same fault again. */
static bool repeats(const struct delivery *delivery)
{
    return is_forced(delivery) && delivery->number != SIGTRAP && delivery->number != SIGSYS;
}

/* qemu-user, which has no robust futexes, takes a fault that is queued for one of its own. */
static bool can_queue_faults(void)
{
    void *head;
    size_t size;

    return syscall(SYS_get_robust_list, 0, &head, &size) == 0 || errno != ENOSYS;
}

/* With the original siginfo, for whoever reads a core or waits for the signal. */
static void send_again(const struct delivery *delivery)
{
    int number = delivery->number;

    if (!delivery->info || (delivery->info->si_code > 0 && !can_queue_faults()) ||
        syscall(SYS_rt_tgsigqueueinfo, getpid(), lap_gettid(), number, delivery->info) < 0)
        syscall(SYS_tgkill, getpid(), lap_gettid(), number);
}

/* Someone has sent a signal that the program blocks: block it in earnest, and leave it pending. */
static void postpone(const struct delivery *delivery)
{
    lap_mask_set(SIG_BLOCK, LAP_SIGNAL_BIT(delivery->number));
    lap_signals_store(&delivery->context->uc_sigmask,
                      delivery->mask | LAP_SIGNAL_BIT(delivery->number));
    lap_own_mask.exposed = true;
    /* Given a thread's id, this call sends to its whole process. */
    if (delivery->info->si_code == SI_TKILL ||
        syscall(SYS_rt_sigqueueinfo, lap_gettid(), delivery->number, delivery->info) < 0)
        send_again(delivery);
}

static void describe(const struct delivery *delivery, struct lap_failure *out)
{
    lap_failure_of_signal(out, delivery->number, delivery->info, delivery->context,
                          delivery->error);
    lap_fault_recall(out);
}

__attribute__((noinline)) static void dump(const struct delivery *delivery, enum lap_fate fate)
{
    const struct lap_failure *first = lap_fault_being_handled();
    struct lap_failure failure;

    if (!dumps)
        return;
    if (!first)
        describe(delivery, &failure);
    if (lap_crash_dump(first ? first : &failure, fate) == 0 && lap_session_if_begun())
        lap_session_end(lap_session_if_begun());
}

/* Dumps, and has the process die of the signal once we have returned. */
static void die(struct delivery *delivery)
{
    int number = delivery->number;
    /* The kernel drops what init sends itself. Another handler may need a parked thread's lock. */
    bool goes_on = !delivery->from_kernel || getpid() == 1;

    dump(delivery, goes_on ? LAP_FATE_LINGERS : LAP_FATE_DIES);
    lap_kernel_action_set(number, (struct lap_sigaction){.plain = SIG_DFL});
    if (getpid() == 1 && !repeats(delivery) && number != SIGABRT)
        syscall(SYS_exit_group, 128 + number);
    lap_mask_set(SIG_BLOCK, LAP_SIGNAL_BIT(number));
    if (delivery->from_kernel || !repeats(delivery))
        send_again(delivery);
    if (delivery->from_kernel)
        lap_signals_store(&delivery->context->uc_sigmask, delivery->mask & ~LAP_SIGNAL_BIT(number));
    else
        delivery->mask |= LAP_SIGNAL_BIT(number);
}

/* Leaves our critical section for the program's handler, and enters it again. */
static void enter_handler(struct delivery *delivery)
{
    const struct lap_sigaction *action = &delivery->action;
    const struct lap_mask outer = lap_own_mask;
    uint64_t mask = delivery->mask;

    if (delivery->from_kernel)
        mask =
            lap_mask_hide(lap_mask_as_seen(mask) | action->mask |
                              (action->flags & SA_NODEFER ? 0 : LAP_SIGNAL_BIT(delivery->number)),
                          mask);
    int *volatile error = &errno; /* Found now, since a hook on libc would record the search. */
    LAP_VALGRIND_UNMUTE();
    lap_mask_set(SIG_SETMASK, mask);
    *error = delivery->error;
    lap_inside_--;
    lap_native_call_fault_handler(action->handler, delivery->number, delivery->info,
                                  delivery->context);
    lap_inside_++;
    delivery->error = *error;
    lap_mask_set(SIG_BLOCK, lap_critical_signals);
    LAP_VALGRIND_MUTE();
    lap_own_mask = outer;
}

static void call_handler(struct delivery *delivery)
{
    int number = delivery->number;
    struct lap_handling handling;

    describe(delivery, &handling.failure);
    if (delivery->is_first)
        lap_fault_begin(&handling);
    if (delivery->action.flags & SA_RESETHAND && delivery->from_kernel)
        lap_action_reset(number);
    enter_handler(delivery);

    /* A handler that gives up has put back another action, and we must be there for what follows.
     */
    if (delivery->from_kernel && lap_actions_are_taken())
        lap_action_take(number);
    if (delivery->is_first)
        lap_fault_end(&handling, lap_action_of(number).handler != delivery->action.handler);
}

/*
 * Runs on the stack that was interrupted. With the thread off its signal stack, the kernel puts the
 * next signal's frame over ours. So all that we have there is copied here, and back at the end.
 */
static void call_handler_on_copy(void *argument)
{
    struct delivery *original = argument;
    const stack_t *stack = &original->context->uc_stack;
    char *start = (char *)original->frames;
    size_t size = (size_t)((char *)stack->ss_sp + stack->ss_size - start);
    char *copy = alloca(size + FRAME_ALIGNMENT);

    copy += (size_t)(start - copy) % FRAME_ALIGNMENT;
    lap_copy_unchecked(copy, start, size);

    ptrdiff_t distance = copy - start;
    struct delivery *delivery = (void *)((char *)original + distance);
    delivery->info = (void *)((char *)delivery->info + distance);
    delivery->context = (void *)((char *)delivery->context + distance);
    lap_native_move_context(delivery->context, distance);
    call_handler(delivery);
    lap_native_move_context(delivery->context, -distance);
    delivery->info = (void *)((char *)delivery->info - distance);
    delivery->context = (void *)((char *)delivery->context - distance);
    lap_copy_unchecked(start, copy, size);
}

/* False if that stack has overflowed, for which the kernel kills the process. */
__attribute__((noinline)) static bool call_handler_on_stack(struct delivery *delivery, uintptr_t sp)
{
    const stack_t *stack = &delivery->context->uc_stack;
    uintptr_t bottom = (uintptr_t)stack->ss_sp, top = (sp - LAP_RED_ZONE) & ~(uintptr_t)15;

    delivery->frames = LAP_MAX(lap_frame_() - 256, bottom);

    size_t needed = bottom + stack->ss_size - delivery->frames + OWN_FRAMES;
    for (size_t depth = 1; depth < needed + PAGE; depth += PAGE)
        if (!lap_memory_is_readable(top - LAP_MIN(depth, needed), 1))
            return false;
    lap_call_on_stack(call_handler_on_copy, delivery, (void *)top);
    return true;
}

/* On the stack that the kernel would have chosen for it. False if there is no room there. */
static bool run_handler(struct delivery *delivery)
{
    /* Before any change of stacks, beyond which the unwinder would not look. */
    delivery->is_first = dumps && !lap_fault_being_handled();
    if (!delivery->from_kernel) {
        call_handler(delivery);
        return true;
    }

    const stack_t stack = delivery->context->uc_stack, *diverted = lap_signal_stack_diverted();
    uintptr_t here = lap_frame_(), sp = lap_context_register(delivery->context, LAP_NATIVE->sp);
    bool switched = lap_stack_holds(&stack, here) && !lap_stack_holds(&stack, sp);
    bool on_programs = switched && !lap_signal_stack_is_ours(&stack);
    bool belongs = (delivery->action.flags & SA_ONSTACK && (on_programs || diverted)) ||
                   (diverted && lap_stack_holds(diverted, sp));

    if (switched && !belongs)
        return call_handler_on_stack(delivery, sp);

    /* If the handler aborts, our frame for that signal must not overflow a stack made for one. */
    size_t room = here - (uintptr_t)stack.ss_sp;
    bool diverts = on_programs && room < stack.ss_size - room + HANDLER_ROOM;
    int inside = lap_inside_;
    if (diverts)
        lap_signal_stack_divert(&stack);
    lap_inside_ += diverts; /* Nor has it room for hooks. */
    call_handler(delivery);
    lap_inside_ = inside;
    if (diverts)
        lap_signal_stack_restore();
    return true;
}

/* abort() goes on to restore the default action by itself, so this is our last sight of it. */
__attribute__((noinline)) static bool returns_into_abort(const struct delivery *delivery)
{
    struct lap_failure failure;

    if (delivery->number != SIGABRT)
        return false;
    describe(delivery, &failure);
    return lap_fault_is_abort(&failure);
}

/* Returns false if the signal is to kill the process. */
static bool dispatch(struct delivery *delivery)
{
    bool blocked = delivery->from_kernel && (lap_mask_as_seen(delivery->mask) & ~delivery->mask &
                                             LAP_SIGNAL_BIT(delivery->number));

    if (blocked && !is_forced(delivery)) {
        postpone(delivery);
        return true;
    }
    if (delivery->action.plain == SIG_IGN && !is_forced(delivery))
        return true;
    /* Without wrappers we would not have seen the program unblock it. */
    if (blocked && lap_recorder.wrappers != LAP_WRAPPERS_NONE)
        return false;
    return lap_action_is_function(&delivery->action) && run_handler(delivery);
}

static void deliver(struct delivery *delivery)
{
    if (delivery->from_kernel)
        delivery->mask = lap_signals_of(&delivery->context->uc_sigmask);
    else
        delivery->mask = lap_mask_set(SIG_BLOCK, lap_critical_signals);
    LAP_VALGRIND_MUTE();
    if (!dispatch(delivery))
        die(delivery);
    else if (returns_into_abort(delivery))
        dump(delivery, LAP_FATE_DIES);
    else if (delivery->context)
        lap_handler_unfilter(delivery->context);
    LAP_VALGRIND_UNMUTE();
    if (!delivery->from_kernel)
        lap_mask_set(SIG_SETMASK, delivery->mask);
}

/* `is_default`: whatever the program's action is, this call stands for SIG_DFL. */
static void handle(int number, siginfo_t *info, void *context, bool is_default)
{
    lap_inside_++;
    atomic_signal_fence(memory_order_seq_cst);

    struct delivery delivery = {number, info, context, .error = errno};
    bool is_whole = info && context && !is_default;
    if (!is_whole || !lap_handler_filter(number, info, context)) {
        delivery.from_kernel =
            is_whole && lap_kernel_action(number).handler == lap_handler_on_fault;
        if (!is_default)
            delivery.action = lap_action_of(number);
        deliver(&delivery);
    }
    errno = delivery.error;
    lap_inside_--;
}

void lap_handler_on_fault(int number, siginfo_t *info, void *context)
{
    handle(number, info, context, false);
}

void lap_handler_default(int number, siginfo_t *info, void *context)
{
    handle(number, info, context, true);
}

void lap_handler_on_other(int number, siginfo_t *info, void *context)
{
    const struct lap_sigaction action = lap_action_of(number);
    const struct lap_mask outer = lap_own_mask;
    uint64_t real = lap_signals_of(&((ucontext_t *)context)->uc_sigmask);
    uint64_t added = (action.mask | (action.flags & SA_NODEFER ? 0 : LAP_SIGNAL_BIT(number))) &
                     LAP_TELLING_SIGNALS;

    /*
     * The kernel has blocked the rest. It may have begun from another mask than the context's, that
     * of sigsuspend() or ppoll(), so what it added is all that we can be sure of.
     */
    if (added & ~real)
        lap_own_mask = (struct lap_mask){
            .hidden = (lap_mask_as_seen(real) | action.mask) & LAP_FAULT_SIGNALS,
            .real = added,
            .has_witness = !((lap_mask_as_seen(real) | added) & LAP_WITNESS_SIGNAL),
            .exposed = outer.exposed,
        };
    lap_native_call_handler(action.handler, number, info, context);
    lap_own_mask = outer;
}

static void install(void)
{
    static void *stack;

    lap_actions_take_all();
    if (!stack)
        lap_signal_stack_ensure(&stack);
    lap_mask_adopt();
}

void lap_handler_install(bool shown)
{
    dumps = true;
    install();
    if (shown && lap_recorder.wrappers == LAP_WRAPPERS_PRELOADED)
        lap_actions_show_handler();
}

void lap_handler_remove(void)
{
    dumps = false;
    if (filters[0])
        install();
    else
        lap_actions_give_back();
}

bool lap_handler_is_installed(void)
{
    return dumps;
}

bool lap_handler_is_foreign(int number, const struct sigaction *action)
{
    struct lap_sigaction own = {.handler = action->sa_sigaction};

    if (own.handler == lap_handler_on_fault)
        own = lap_action_of(number);
    return lap_action_is_function(&own);
}

void lap_handler_add_filter(const struct lap_fault_filter *filter)
{
    for (size_t i = 0; i < MAX_FILTERS && filters[i] != filter; i++) {
        const struct lap_fault_filter *none = NULL;

        if (atomic_compare_exchange_strong(&filters[i], &none, filter))
            break;
    }
    /* A breakpoint may now lie in any function of libc that the recorder calls. */
    lap_critical_signals &= ~LAP_SIGNAL_BIT(SIGTRAP);
    if (!atomic_load(&lap_recorder.started))
        return;

    LAP_CRITICAL_SECTION;
    lap_actions_give_back();
    install();
}

/* A probe asks before it has saved the vector registers. */
__attribute__((target("general-regs-only"))) bool lap_handler_catches_faults(void)
{
    return lap_recorder.wrappers == LAP_WRAPPERS_PRELOADED && filters[0] && !lap_inside_ &&
           !lap_own_mask.exposed;
}
