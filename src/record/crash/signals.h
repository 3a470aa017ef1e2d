/*
 * The crash path: the fault is noted first, and judged later.
 *
 *   actions.c   the kernel has our handler; the program's own actions are kept in a table
 *   masks.c     fault signals are never really blocked; the program's own mask is kept beside
 *   stacks.c    each thread has a signal stack, and the program sees only one that it set itself
 *   handler.c   does for the program what the kernel would have done, and dumps if that is to kill
 *   fault.c     notes a fault before the program's handler runs, and recalls it if the process dies
 *   words.c     the program's last words
 *   crash.c     dumps, with park.c, and with what reserve.c set aside
 *
 * All of it asks the kernel directly about signals. A sanitizer or our own wrappers may stand in
 * front of libc, and would answer with what the program is meant to see.
 */
#ifndef LAP_RECORD_CRASH_SIGNALS_H
#define LAP_RECORD_CRASH_SIGNALS_H

#include "arch/signals.h"
#include "record/crash.h"
#include "record/hooks.h"

#include <errno.h>

/* Sets of signals are the kernel's: one word, with bit n - 1 for signal n. */
#define LAP_SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* The kernel kills a thread that blocks one of these when it raises it. abort() unblocks its own.
 */
#define LAP_FAULT_SIGNALS                                                                          \
    (LAP_SIGNAL_BIT(SIGSEGV) | LAP_SIGNAL_BIT(SIGBUS) | LAP_SIGNAL_BIT(SIGILL) |                   \
     LAP_SIGNAL_BIT(SIGFPE) | LAP_SIGNAL_BIT(SIGTRAP) | LAP_SIGNAL_BIT(SIGSYS))
#define LAP_FATAL_SIGNALS (LAP_FAULT_SIGNALS | LAP_SIGNAL_BIT(SIGABRT))

/* All but the two that cannot be blocked, and the two that libc keeps for its threads. */
#define LAP_BLOCKABLE_SIGNALS                                                                      \
    (~(LAP_SIGNAL_BIT(SIGKILL) | LAP_SIGNAL_BIT(SIGSTOP) | LAP_SIGNAL_BIT(32) | LAP_SIGNAL_BIT(33)))

/* Those that tell whether a mask has changed. Emulators leave some real-time signals out of it. */
#define LAP_TELLING_SIGNALS ((LAP_SIGNAL_BIT(32) - 1) & LAP_BLOCKABLE_SIGNALS & ~LAP_FAULT_SIGNALS)

/* Blocked along with hidden signals, so that the real mask changes. Nothing on Linux raises it. */
#define LAP_WITNESS_SIGNAL LAP_SIGNAL_BIT(SIGSTKFLT)

static inline uint64_t lap_signals_of(const sigset_t *set)
{
    uint64_t signals;

    __builtin_memcpy(&signals, set, sizeof signals);
    return signals;
}

static inline void lap_signals_store(sigset_t *set, uint64_t signals)
{
    __builtin_memcpy(set, &signals, sizeof signals);
}

static inline uint64_t lap_context_register(const ucontext_t *context, unsigned number)
{
    const uint64_t *words = (const void *)((const char *)context + LAP_NATIVE->context_registers);

    return words[LAP_NATIVE->registers[number].sigcontext];
}

/* actions.c. As rt_sigaction() takes it. */
struct lap_sigaction {
    union {
        sighandler_t plain;
        lap_signal_handler *handler;
    };
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

struct lap_sigaction lap_kernel_action(int number);
void lap_kernel_action_set(int number, struct lap_sigaction action);

struct lap_sigaction lap_action_of(int number); /* The program's. */
bool lap_action_is_function(const struct lap_sigaction *action);
void lap_action_reset(int number); /* As SA_RESETHAND does. */

/* Puts our handler in front of whatever the kernel has for this signal now. */
void lap_action_take(int number);
void lap_actions_take_all(void);
void lap_actions_give_back(void);
bool lap_actions_are_taken(void);
void lap_actions_show_handler(void);
void lap_actions_forked(void);
void lap_actions_make_ignored_real(bool real);
int lap_actions_change(int number, const struct sigaction *action, struct sigaction *old,
                       lap_sigaction_function *next);
sighandler_t lap_actions_replaced(int number, sighandler_t old);

/* masks.c. How a thread's real mask differs from the one that the program has set. */
struct lap_mask {
    uint64_t hidden;  /* Fault signals that only the program takes to be blocked. */
    uint64_t real;    /* This holds for as long as all of these are really blocked. */
    bool has_witness; /* We blocked one more signal, to be able to tell that. */
    bool exposed;     /* Some fault signal may really be blocked. */
};

extern LAP_THREAD_LOCAL struct lap_mask lap_own_mask;

/* The program's mask, given the real one. */
uint64_t lap_mask_as_seen(uint64_t real);

/* The program's mask is to be `wanted`. Returns the real mask to set in place of `real`. */
uint64_t lap_mask_hide(uint64_t wanted, uint64_t real);

/* Hides the fault signals that this thread has blocked by other means than the wrappers. */
void lap_mask_adopt(void);
void lap_mask_expose(int number);  /* Its handler is no longer ours. */
uint64_t lap_mask_make_real(void); /* Returns the real mask that it replaced. */
int lap_mask_change(int how, const sigset_t *set, sigset_t *old, lap_sigmask_function *next);

/* stacks.c */
void lap_signal_stacks_prepare(void);
bool lap_signal_stack_is_ours(const stack_t *stack);

/* Has further signals go to our stack, while a handler runs on the program's. Undone by sigreturn.
 */
void lap_signal_stack_divert(const stack_t *programs);
const stack_t *lap_signal_stack_diverted(void); /* The program's, or NULL. */
void lap_signal_stack_restore(void);
int lap_signal_stack_change(const stack_t *stack, stack_t *old);

void *lap_thread_prepare(struct lap_thread_start start);
struct lap_thread_start lap_thread_begin(void *prepared);
void lap_thread_abandon(void *prepared);

static inline bool lap_stack_holds(const stack_t *stack, uintptr_t address)
{
    return address - (uintptr_t)stack->ss_sp <= stack->ss_size && stack->ss_size;
}

/* handler.c. The first is for fatal signals, the second for those whose handlers block them. */
lap_signal_handler lap_handler_on_fault, lap_handler_on_other;

/* What a program that has called lap_start() finds in place of SIG_DFL, and may call. */
lap_signal_handler lap_handler_default;

void lap_handler_add_filter(const struct lap_fault_filter *filter);
bool lap_handler_catches_faults(void);
bool lap_handler_filter(int number, siginfo_t *info, ucontext_t *context);
void lap_handler_unfilter(ucontext_t *context);

/* fault.c. A fault whose handler is running. It lies on that handler's stack. */
struct lap_handling {
    struct lap_failure failure;
    const struct lap_handling *self; /* While it is whole. */
};

/* Around the program's handler, for a fault that does not come from inside such a handler. */
void lap_fault_begin(struct lap_handling *record);
void lap_fault_end(struct lap_handling *record, bool gave_up);
void lap_fault_jumping(void);
void lap_fault_forked(void);

/* The first fault, if the caller is running inside its handler. */
const struct lap_failure *lap_fault_being_handled(void);

/* If a handler has passed its fault on, by sending this or returning to it, makes it that fault. */
void lap_fault_recall(struct lap_failure *sent);

/* Puts the failure in the arena, whatever is there: the process is going to die of it. */
void lap_fault_note_fatal(const struct lap_failure *failure);

/* Whether the signal that is being handled was raised by abort(), which will raise it again. */
bool lap_fault_is_abort(const struct lap_failure *failure);

/* words.c */
enum {
    LAP_MAX_WORDS = 4096,
    LAP_MAX_THROW_FRAMES = 32
};

struct lap_words {
    char message[LAP_MAX_WORDS];
    uint64_t address; /* Where the program has it; 0 if that is not known. */
    char exception_type[256];
    uint64_t thrown_at[LAP_MAX_THROW_FRAMES];
    size_t thrown_count;
};

void lap_words_prepare(void);
void lap_words_note(const char *text);
bool lap_words_were_noted(void); /* By this thread. */
void lap_words_note_throw(const void *exception, const struct lap_unwind_start *wrapper);
void lap_words_forget_throw(const void *exception);
void lap_words_note_rust(const char *text, size_t size, const struct lap_unwind_start *wrapper);

/* What libc said before it called abort(); empty if nothing. Returns where it has it. */
uint64_t lap_words_of_abort(char *buffer, size_t size);
bool lap_words_have_panic(void);
void lap_words_forget_panic(void);

/* All that this thread has to say about aborting, or about its panic. May call into the program. */
void lap_words_gather(struct lap_words *out);

/* Copies bytes that may be a sanitizer's red zones. */
void lap_copy_unchecked(void *to, const void *from, size_t size);

#endif
