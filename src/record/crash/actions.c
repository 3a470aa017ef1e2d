/*
 * The program's signal actions, kept in a table while the kernel has ours.
 *
 * That is so for the fatal signals and, under `lastlap run`, for any other whose handler blocks
 * fault signals: a fault inside such a handler would kill the process without a word.
 */
#include "record/crash/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
    SIGNALS = 64,
    VERSIONS = 4,
    RESTORER_FLAG = 0x04000000, /* SA_RESTORER, which libc does not declare. */
};

/* A writer fills a version that nobody is reading, so a handler never has to wait for one. */
static struct entry {
    struct lap_sigaction versions[VERSIONS];
    _Atomic uint32_t current, writes;
} table[SIGNALS + 1];

static bool taken;
static void (*restorer)(void); /* libc's, where handlers need one to return to. */

struct lap_sigaction lap_kernel_action(int number)
{
    struct lap_sigaction action = {0};

    syscall(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask);
    return action;
}

static struct lap_sigaction with_restorer(struct lap_sigaction action)
{
    if (restorer && !(action.flags & RESTORER_FLAG && action.restorer)) {
        action.flags |= RESTORER_FLAG;
        action.restorer = restorer;
    }
    return action;
}

void lap_kernel_action_set(int number, struct lap_sigaction action)
{
    action = with_restorer(action);
    syscall(SYS_rt_sigaction, number, &action, NULL, sizeof action.mask);
}

struct lap_sigaction lap_action_of(int number)
{
    /* Acquire: pairs with the release in store(), which fills the version first. */
    uint32_t current = atomic_load_explicit(&table[number].current, memory_order_acquire);

    return table[number].versions[current % VERSIONS];
}

static void store(int number, struct lap_sigaction action)
{
    struct entry *entry = &table[number];
    uint32_t version = atomic_fetch_add(&entry->writes, 1) + 1;

    entry->versions[version % VERSIONS] = action;
    atomic_store_explicit(&entry->current, version, memory_order_release);
}

bool lap_action_is_function(const struct lap_sigaction *action)
{
    return action->plain != SIG_DFL && action->plain != SIG_IGN &&
           action->handler != lap_handler_default;
}

static bool is_fatal(int number)
{
    return LAP_SIGNAL_BIT(number) & LAP_FATAL_SIGNALS;
}

static bool is_ours(const struct lap_sigaction *action)
{
    return action->handler == lap_handler_on_fault || action->handler == lap_handler_on_other;
}

/* A child of vfork() has signal actions of its own, but shares the table with its parent. */
static bool owns_table(void)
{
    pid_t self = getpid(), owner = 0;

    return atomic_compare_exchange_strong(&lap_recorder.wiped->pid, &owner, self) || owner == self;
}

void lap_actions_forked(void)
{
    owns_table();
}

static void stand_in_for(int number, struct lap_sigaction action)
{
    bool interrupts = lap_action_is_function(&action) && !(action.flags & SA_RESTART);

    store(number, action);
    lap_kernel_action_set(
        number, (struct lap_sigaction){
                    .handler = lap_handler_on_fault,
                    .flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | (interrupts ? 0 : SA_RESTART),
                    .mask = lap_critical_signals,
                });
}

void lap_action_reset(int number)
{
    struct lap_sigaction action = lap_action_of(number);

    action.plain = SIG_DFL;
    if (owns_table())
        stand_in_for(number, action);
    else
        lap_kernel_action_set(number, action);
}

void lap_action_take(int number)
{
    struct lap_sigaction present = lap_kernel_action(number);

    if (!is_ours(&present) && owns_table())
        stand_in_for(number, present);
}

/* libc adds it to every action that it sets. Nothing on Linux raises this signal. */
static void find_restorer(void)
{
    struct lap_sigaction original = lap_kernel_action(SIGSTKFLT);
    struct sigaction action;

    if (!LAP_NATIVE->libc_sets_restorer || restorer)
        return;
    if (sigaction(SIGSTKFLT, NULL, &action) == 0 && sigaction(SIGSTKFLT, &action, NULL) == 0)
        restorer = lap_kernel_action(SIGSTKFLT).restorer;
    syscall(SYS_rt_sigaction, SIGSTKFLT, &original, NULL, sizeof original.mask);
}

void lap_actions_take_all(void)
{
    find_restorer();
    for (int number = 1; number <= SIGNALS; number++)
        if (is_fatal(number))
            lap_action_take(number);
    taken = true;
}

void lap_actions_give_back(void)
{
    for (int number = 1; taken && number <= SIGNALS; number++) {
        struct lap_sigaction action = lap_action_of(number);

        if (action.handler == lap_handler_default)
            action = (struct lap_sigaction){0};
        if (is_fatal(number) && lap_kernel_action(number).handler == lap_handler_on_fault)
            lap_kernel_action_set(number, action);
    }
    taken = false;
}

bool lap_actions_are_taken(void)
{
    return taken;
}

/* A handler that is installed after lap_start() may count on finding one to pass its fault to. */
void lap_actions_show_handler(void)
{
    for (int number = 1; taken && number <= SIGNALS; number++)
        if (is_fatal(number) && lap_action_of(number).plain == SIG_DFL)
            store(number, (struct lap_sigaction){.handler = lap_handler_default,
                                                 .flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART});
}

/* exec keeps a signal ignored, but resets one that has a handler. */
void lap_actions_make_ignored_real(bool real)
{
    for (int number = 1; taken && number <= SIGNALS; number++) {
        if (!is_fatal(number) || lap_action_of(number).plain != SIG_IGN)
            continue;
        if (!real)
            lap_action_take(number);
        else if (lap_kernel_action(number).handler == lap_handler_on_fault)
            lap_kernel_action_set(number, lap_action_of(number));
    }
}

static struct lap_sigaction from_libc(const struct sigaction *action)
{
    uint64_t unblockable = LAP_SIGNAL_BIT(SIGKILL) | LAP_SIGNAL_BIT(SIGSTOP);

    return with_restorer(
        (struct lap_sigaction){.handler = action->sa_sigaction,
                               .flags = (unsigned)action->sa_flags & ~RESTORER_FLAG,
                               .mask = lap_signals_of(&action->sa_mask) & ~unblockable});
}

static void to_libc(struct lap_sigaction action, struct sigaction *out)
{
    out->sa_sigaction = action.handler;
    out->sa_flags = (int)action.flags;
    out->sa_restorer = action.restorer;
    lap_signals_store(&out->sa_mask, action.mask);
}

static int change_fatal(int number, const struct sigaction *action, struct sigaction *old)
{
    struct lap_sigaction wanted = action ? from_libc(action) : (struct lap_sigaction){0};
    struct lap_sigaction previous = lap_kernel_action(number);

    if (is_ours(&previous))
        previous = lap_action_of(number);
    if (action && !owns_table())
        lap_kernel_action_set(number, wanted);
    else if (action)
        stand_in_for(number, is_ours(&wanted) ? lap_action_of(number) : wanted);
    if (old)
        to_libc(previous, old);
    return 0;
}

/* These go through libc, since a sanitizer there may need to delay them. */
static int change_other(int number, const struct sigaction *action, struct sigaction *old,
                        lap_sigaction_function *next)
{
    struct lap_sigaction previous = lap_action_of(number);
    struct lap_sigaction wanted = action ? from_libc(action) : (struct lap_sigaction){0};
    struct sigaction ours;

    if (taken && lap_action_is_function(&wanted) && !is_ours(&wanted) &&
        (wanted.mask & LAP_FAULT_SIGNALS) && !(wanted.flags & SA_RESETHAND) && owns_table()) {
        store(number, wanted);
        ours = *action;
        ours.sa_sigaction = lap_handler_on_other;
        ours.sa_flags |= SA_SIGINFO;
        lap_signals_store(&ours.sa_mask, wanted.mask & ~LAP_FAULT_SIGNALS);
        action = &ours;
    }

    int status = next(number, action, old);
    if (status == 0 && old && old->sa_sigaction == lap_handler_on_other) {
        /* The other flags are the kernel's: siginterrupt() changes them without us. */
        previous.flags = (previous.flags & SA_SIGINFO) | ((unsigned)old->sa_flags & ~SA_SIGINFO);
        to_libc(previous, old);
    }
    return status;
}

/*
 * Without `lastlap run`, a handler that is installed later replaces ours, and decides whether to
 * call it. But one that we are calling must not shut us out of the death that it is preparing.
 */
static void stay_in_front(int number)
{
    if (!taken || !is_fatal(number))
        return;

    LAP_CRITICAL_SECTION;
    if (lap_recorder.wrappers == LAP_WRAPPERS_PRELOADED || lap_fault_being_handled())
        lap_action_take(number);
    else
        lap_mask_expose(number);
}

int lap_actions_change(int number, const struct sigaction *action, struct sigaction *old,
                       lap_sigaction_function *next)
{
    if (number < 1 || number > SIGNALS)
        return next(number, action, old);
    if (lap_recorder.wrappers != LAP_WRAPPERS_PRELOADED) {
        int status = next(number, action, old);

        if (action)
            stay_in_front(number);
        return status;
    }
    return taken && is_fatal(number) ? change_fatal(number, action, old)
                                     : change_other(number, action, old, next);
}

sighandler_t lap_actions_replaced(int number, sighandler_t old)
{
    if (old == SIG_ERR || number < 1 || number > SIGNALS)
        return old;
    if (lap_recorder.wrappers == LAP_WRAPPERS_PRELOADED &&
        is_ours(&(struct lap_sigaction){.plain = old}))
        old = lap_action_of(number).plain;
    stay_in_front(number);
    return old;
}
