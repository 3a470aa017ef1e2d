/*
 * A live process under ptrace: what live_target.c, which looks into it, and live_run.c, which
 * starts and stops it, share.
 *
 * Threads are seized and interrupted, never sent SIGSTOP, and nothing is left in a stopped process
 * that would harm it: no breakpoint, no single-step flag and no SIGTRAP on its way.
 */
#ifndef LAP_REMOTE_LIVE_H
#define LAP_REMOTE_LIVE_H

#include "base/map.h"
#include "remote/breakpoints.h"
#include "remote/target.h"

#include <limits.h>

struct lap_live_thread {
    int32_t tid;
    bool running, stepping;
    bool takes_signal; /* It is in the kind of stop whose end can deliver one. */
    int held;          /* The signal that it stopped for, until the debugger decides. */
    int to_deliver;
    int sent;                /* Sent in the debugger's name, so not to be reported. */
    struct lap_stop pending; /* Not yet reported. */
};

struct lap_live_target {
    struct lap_target target;
    struct lap_map threads; /* By tid; the same ones as target.threads. */
    lap_id_list newborn;    /* Seen to stop before their parent told of them. */
    int folder;             /* In /proc; unlike the pid, it never comes to mean another process. */
    int memory;
    lap_breakpoints breakpoints;
    unsigned borrowers; /* Children of vfork that still run in the process's memory. */
    size_t running_count;
    bool all_run; /* No thread was told to stay stopped, so new ones run too. */
    bool news;    /* Some thread has a stop to report. */
    bool stopping, ended;
    int last_status; /* Of the last thread to end. */
    char executable[PATH_MAX];
    char name[32];
};

/* live_target.c */
int lap_live_open_memory(int32_t tid);

/* Reads what exec changes, through a thread that is alive. */
int lap_live_load_image(struct lap_live_target *live, int32_t tid, struct lap_error *err);

/* live_run.c */
int lap_live_attach(struct lap_target *target, struct lap_error *err);
void lap_live_resume(struct lap_target *target, const struct lap_action *actions, size_t count);
void lap_live_check(struct lap_target *target);
void lap_live_interrupt(struct lap_target *target);
void lap_live_kill(struct lap_target *target);
void lap_live_detach(struct lap_target *target);

static inline struct lap_live_target *lap_live_of(struct lap_target *target)
{
    return LAP_CONTAINER(target, struct lap_live_target, target);
}

#endif
