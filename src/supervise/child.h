/*
 * The command that `lastlap run` starts. It stays in the supervisor's process group, keeps the
 * descriptors and signal settings that the supervisor was given, and does not depend on it.
 */
#ifndef LAP_SUPERVISE_CHILD_H
#define LAP_SUPERVISE_CHILD_H

#include "base/error.h"
#include "supervise/hook.h"

#include <signal.h>
#include <stdbool.h>

/* The exit statuses of env(1). */
enum lap_run_exit {
    LAP_RUN_FAILED = 125,
    LAP_RUN_CANNOT_EXECUTE = 126,
    LAP_RUN_NOT_FOUND = 127,
};

struct lap_child {
    pid_t pid;
    int gate;       /* The child waits for a byte here, and answers with errno if exec fails. */
    int signals;    /* Readable when lap_child_take_signals() has work. */
    bool traceable; /* Set beforehand: Yama is to let the supervisor's other children trace it. */
    bool ended, stopped;
    bool stop_asked; /* The supervisor got SIGTSTP, and stops once the child has. */
    int wait_status;
    struct lap_dump_hook *hook; /* Set beforehand: it is told of the other children that end. */
};

/* Keeps any of descriptors 0 to 2 that is closed from being reused. The child finds it closed. */
void lap_reserve_standard_descriptors(void);

/* Forks a child that waits for lap_child_release() before it executes the command. */
int lap_child_fork(struct lap_child *child, const char *const *command, struct lap_error *err);

/* Returns 0 once the command runs, or the errno with which exec failed. */
int lap_child_release(struct lap_child *child);

/* Passes on the signals that the child has not had itself, and notes what has become of it. */
void lap_child_take_signals(struct lap_child *child);

/* A child that was never released ends without running the command. */
void lap_child_close(struct lap_child *child);

/* Returns the exit status in a wait status, or dies of its signal without leaving a core. */
int lap_end_like(int wait_status);

#endif
