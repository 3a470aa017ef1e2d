/*
 * Keeps fault signals deliverable on threads that block them. The kernel would not call any
 * handler for such a thread's fault, and servers' workers commonly block everything.
 *
 * The program's mask is the real one plus the `hidden` signals. The real mask also changes without
 * our knowing, by sigreturn, siglongjmp() or a bare system call. So signals are hidden only at a
 * moment when the real mask grows, and count as hidden only while it has not shrunk again. Any
 * error is then on the safe side: a handler runs for a fault that would have killed the process.
 */
#include "record/crash/signals.h"

LAP_THREAD_LOCAL struct lap_mask lap_own_mask;

static uint64_t hidden_under(uint64_t real)
{
    return (real & lap_own_mask.real) == lap_own_mask.real ? lap_own_mask.hidden : 0;
}

uint64_t lap_mask_as_seen(uint64_t real)
{
    uint64_t hidden = hidden_under(real);

    return hidden && lap_own_mask.has_witness ? (real | hidden) & ~LAP_WITNESS_SIGNAL
                                              : real | hidden;
}

/*
 * Without `lastlap run`, a handler that is installed later takes our place, and must find its
 * signal blocked when the program has asked for just that. Blocking all is another matter.
 */
static uint64_t hideable_in(uint64_t wanted)
{
    uint64_t faults = wanted & LAP_FAULT_SIGNALS;

    if (!lap_actions_are_taken())
        return 0;
    if (lap_recorder.wrappers == LAP_WRAPPERS_PRELOADED || faults == LAP_FAULT_SIGNALS)
        return faults;
    for (int number = 1; number <= SIGSYS; number++)
        if ((faults & LAP_SIGNAL_BIT(number)) &&
            (!lap_recorder.wrappers || lap_kernel_action(number).handler != lap_handler_on_fault))
            faults &= ~LAP_SIGNAL_BIT(number);
    return faults;
}

uint64_t lap_mask_hide(uint64_t wanted, uint64_t real)
{
    wanted &= LAP_BLOCKABLE_SIGNALS;

    uint64_t hidden = hideable_in(wanted);
    bool grows = ((wanted & LAP_TELLING_SIGNALS) | LAP_WITNESS_SIGNAL) & ~real;
    if (!grows)
        hidden &= hidden_under(real);
    real = hidden ? (wanted & ~hidden) | LAP_WITNESS_SIGNAL : wanted;

    /* A handler that interrupts this must not take half of it for the whole. */
    lap_own_mask.hidden = 0;
    atomic_signal_fence(memory_order_seq_cst);
    lap_own_mask.real = real & LAP_TELLING_SIGNALS;
    lap_own_mask.has_witness = !(wanted & LAP_WITNESS_SIGNAL);
    lap_own_mask.exposed = real & LAP_FAULT_SIGNALS;
    atomic_signal_fence(memory_order_seq_cst);
    lap_own_mask.hidden = hidden;
    return real;
}

void lap_mask_adopt(void)
{
    uint64_t real = lap_critical_outer_mask();

    if (hideable_in(real))
        lap_critical_set_outer_mask(lap_mask_hide(lap_mask_as_seen(real), 0));
}

void lap_mask_expose(int number)
{
    uint64_t real = lap_critical_outer_mask();

    if (hidden_under(real) & LAP_SIGNAL_BIT(number))
        lap_critical_set_outer_mask(lap_mask_hide(lap_mask_as_seen(real), real));
}

uint64_t lap_mask_make_real(void)
{
    uint64_t real = lap_mask_set(SIG_BLOCK, 0);

    if (hidden_under(real))
        lap_mask_set(SIG_SETMASK, lap_mask_as_seen(real));
    return real;
}

int lap_mask_change(int how, const sigset_t *set, sigset_t *old, lap_sigmask_function *next)
{
    uint64_t given = set ? lap_signals_of(set) : 0;
    bool known = how == SIG_BLOCK || how == SIG_UNBLOCK || how == SIG_SETMASK;
    bool blocks_faults = how != SIG_UNBLOCK && hideable_in(given);

    if ((set && !known) || !(blocks_faults || lap_own_mask.hidden || lap_own_mask.exposed))
        return next(how, set, old);

    uint64_t real = lap_mask_set(SIG_BLOCK, 0), seen = lap_mask_as_seen(real);
    uint64_t wanted = how == SIG_BLOCK ? seen | given : how == SIG_UNBLOCK ? seen & ~given : given;
    if (set)
        lap_mask_set(SIG_SETMASK, lap_mask_hide(wanted, real));
    if (old)
        lap_signals_store(old, seen);
    return 0;
}
