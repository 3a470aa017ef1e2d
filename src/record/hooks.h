/*
 * What the recorder offers to this project's code that stands between a program and the system:
 * the wrappers of libc in interpose/, and the agent that patches code. All are async-signal-safe,
 * and keep errno unless they say otherwise.
 */
#ifndef LAP_RECORD_HOOKS_H
#define LAP_RECORD_HOOKS_H

#include "record/unwind/unwind.h"

#include <lastlap.h>

#include <signal.h>
#include <sys/types.h>

/* Sees each fault before the recorder and the program do. Both run with all signals blocked. */
struct lap_fault_filter {
    /*
     * Returns true if it has dealt with the signal. It may move the context from relocated code to
     * the original place, and is called for that alone, with 0 and NULL, for each parked thread.
     */
    bool (*before)(int number, siginfo_t *info, ucontext_t *context);
    void (*after)(ucontext_t *context); /* The program's handler has returned. May be NULL. */
};

/* What a new thread is to run. */
struct lap_thread_start {
    void (*function)(void);
    void *argument;
};

enum lap_ending {
    LAP_ENDING_BEGUN,  /* exit(): destructors are still to run. */
    LAP_ENDING_NOW,    /* _exit() */
    LAP_ENDING_EXEC,   /* This may fail, */
    LAP_ENDING_FAILED, /* and then the program goes on. */
};

typedef int lap_sigaction_function(int, const struct sigaction *, struct sigaction *);
typedef int lap_sigmask_function(int, const sigset_t *, sigset_t *);

/* Copies of different releases meet through this: members are only ever added, at the end. */
struct lap_hooks {
    size_t size;

    /* Up to four, which are called in order. It installs the handler, even under LAP_NO_HANDLER. */
    void (*add_filter)(const struct lap_fault_filter *filter);
    /* Whether a fault on this thread would reach the filters now. It makes no system call. */
    bool (*faults_are_caught)(void);

    /* Called before lap_start(): every module's calls of libc will come through the wrappers. */
    void (*preloaded)(void);

    /* In place of the functions of libc, with their results. `next` is the true one. */
    int (*sigaction)(int number, const struct sigaction *action, struct sigaction *old,
                     lap_sigaction_function *next);
    int (*change_mask)(int how, const sigset_t *set, sigset_t *old, lap_sigmask_function *next);
    int (*sigaltstack)(const stack_t *stack, stack_t *old);
    int (*mlockall)(int flags);

    /* signal() or the like has replaced `old`. Returns what the program takes that to have been. */
    sighandler_t (*handler_replaced)(int number, sighandler_t old);

    /* The thread is about to leave its frames by longjmp() or the like. */
    void (*jumping)(void);

    /*
     * thread_prepare() returns what to pass to a new thread, or NULL. That thread calls
     * thread_begin() with it; if there is to be none, its creator calls thread_abandon().
     */
    void *(*thread_prepare)(struct lap_thread_start start);
    struct lap_thread_start (*thread_begin)(void *prepared);
    void (*thread_abandon)(void *prepared);

    /* Between these two a new program inherits the mask and the ignored signals that it should. */
    uint64_t (*spawn_begin)(void);
    void (*spawn_end)(uint64_t begun);

    void (*ending)(enum lap_ending how, int status);
    void (*reaped)(pid_t child, int wait_status);

    /* The process is about to become this user, or with -1 to change its root folder. */
    void (*confining)(uid_t user);

    /* A C++ exception is being thrown by the caller of the caller of `wrapper`. */
    void (*throwing)(const void *exception, const struct lap_unwind_start *wrapper);
    void (*freeing_exception)(const void *exception);
    /* A Rust program has written this to standard error. */
    void (*rust_wrote)(const char *text, size_t size, const struct lap_unwind_start *wrapper);

    /*
     * The calling thread's lap_inside_ as the recorder has it, which is another variable if that is
     * linked into the executable. NULL if the recorder is of the first release.
     */
    const int *(*inside)(void);

    /* Says why the thread is about to abort() or exit. A status other than 0 then gets a dump. */
    void (*last_words)(const char *text);
};

/* Those of the process's recorder. Never NULL. The first call is not async-signal-safe. */
LAP_API const struct lap_hooks *lap_hooks_(void);

/* Not 0 while the thread is in the recorder's own longer work, which no hook should record. */
LAP_API extern __thread int lap_inside_ __attribute__((tls_model("initial-exec")));

extern const struct lap_hooks lap_own_hooks;

/*
 * interpose/rebind.c. Sends the loaded modules' calls through the wrappers that are linked into
 * this library. Returns false if it could not, as in a static program. Not async-signal-safe.
 */
bool lap_rebind(bool preloaded);

#endif
