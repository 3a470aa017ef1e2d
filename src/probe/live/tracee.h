/* Stops another process's threads with ptrace, and makes one of them call functions. */
#ifndef LAP_PROBE_LIVE_TRACEE_H
#define LAP_PROBE_LIVE_TRACEE_H

#include "arch/arch.h"
#include "base/error.h"
#include "base/vec.h"

#include <signal.h>
#include <sys/types.h>

struct lap_held_thread {
    pid_t tid;
    int signal; /* That stopped it before our request did, and that it must still get. */
    uint64_t words[LAP_MAX_PRSTATUS_WORDS]; /* What its registers will be when it goes on. */
};

/* Start with the pid set and the rest zeroed. */
struct lap_tracee {
    pid_t pid;
    LAP_VEC(struct lap_held_thread) threads;
    bool blocks_signals; /* Ours: to die during a call would take the process with us. */
    sigset_t own_mask;
};

/* Stops one more thread. Returns 1, 0 if it has ended, or a lap_status. */
int lap_tracee_hold(struct lap_tracee *tracee, pid_t tid, struct lap_error *err);
int lap_tracee_hold_all(struct lap_tracee *tracee, struct lap_error *err);

/* Lets all go on, with the registers in `words`. The tracee can be used again. */
void lap_tracee_release(struct lap_tracee *tracee);

static inline uint64_t *lap_held_register(struct lap_held_thread *thread, unsigned number)
{
    return &thread->words[LAP_NATIVE->registers[number].prstatus];
}

/* How far the kernel will move a thread back when it goes on, to repeat a system call. */
unsigned lap_held_rewind(struct lap_held_thread *thread);

struct lap_remote_call {
    uint64_t function;
    uint64_t arguments[6];
    uint64_t stack_end; /* 0: the thread's own stack. */
    uint64_t result;
};

/* The thread's signal must be 0. It handles no signal during the call, and is as before after it.
 */
int lap_tracee_call(const struct lap_tracee *tracee, struct lap_held_thread *thread,
                    struct lap_remote_call *call, struct lap_error *err);

#endif
